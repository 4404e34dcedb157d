//! The receiving end of a webhook or a hook, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::Value;

use crate::wait_for;

pub struct Receiver(TcpListener);

#[derive(Debug)]
pub struct Received {
    /// The request line, and then the headers.
    pub head: Vec<String>,
    pub body: String,
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Default for Receiver {
    fn default() -> Self {
        Self::new()
    }
}

impl Receiver {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    /// Of a webhook.
    pub fn config(&self, name: &str, more: &str) -> String {
        format!("[webhooks.{name}]\nurl = '{}/secret-path'\n{more}\n", self.url())
    }

    /// Answers the next call. Headers may follow the `status`.
    pub fn reply(&self, status: &str, body: &str) -> Received {
        let (socket, _) = wait_for("a call", || self.0.accept().ok());
        socket.set_nonblocking(false).unwrap();
        let mut reader = BufReader::new(&socket);
        let head = (&mut reader).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
        let mut received = Received { head, body: String::new() };
        let length = received.header("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_string(&mut received.body).unwrap();
        let length = body.len();
        write!(&socket, "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}")
            .unwrap();
        received
    }

    /// Answers the next call with `status`, and gives its idempotency key and body.
    pub fn answer(&self, status: u16) -> (String, Value) {
        let received = self.reply(&format!("{status} X"), "");
        (received.header("idempotency-key").unwrap().to_owned(), received.json())
    }

    /// Gives how many calls were waiting.
    pub fn drop_waiting(&self) -> usize {
        std::iter::from_fn(|| self.0.accept().ok()).count()
    }
}
