//! An OAuth token endpoint on loopback, which knows one client and issues it an unsigned token for `admin`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use openssl::base64::encode_block;
use serde_json::{Value, json};

pub fn token() -> String {
    let part = |json: Value| {
        encode_block(json.to_string().as_bytes()).replace('+', "-").replace('/', "_").replace('=', "")
    };
    let claims = json!({"sub": "admin", "exp": chrono::Utc::now().timestamp() + 3_600});
    format!("{}.{}.", part(json!({"alg": "none"})), part(claims))
}

/// Gives its URL. It serves until the tests end.
pub fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
    url
}

fn answer(mut stream: TcpStream) {
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> =
        reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap();
    let mut form = vec![0; header("content-length: ").parse().unwrap()];
    reader.read_exact(&mut form).unwrap();
    let known = header("authorization: Basic ") == encode_block(b"ops:client-secret")
        && form == b"grant_type=client_credentials&scope=kafka+admin";
    let (status, body) = match known {
        true => ("200 OK", json!({"access_token": token()}).to_string()),
        false => ("401 Unauthorized", json!({"error": "invalid_client"}).to_string()),
    };
    write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        .unwrap();
}
