//! A blocking HTTP client.

use reqwest::header::HeaderMap;
use reqwest::{Client, Method};
use serde_json::Value;

use crate::{PATIENCE, block_on};

#[derive(Clone)]
pub struct Http {
    pub base: String,
    client: Client,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Response {
    pub code: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Http {
    pub fn new(base: impl Into<String>) -> Self {
        kastellan_kafka::install_cryptography();
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        Self { base: base.into(), client, headers: Vec::new() }
    }

    /// A client that also sends this header.
    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub fn token(&self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, Vec::new())
    }

    /// `None` if nothing answers.
    pub fn try_get(&self, path: &str) -> Option<Response> {
        self.try_send("GET", path, Vec::new()).ok()
    }

    /// Sends no body for null.
    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Response {
        match body {
            Value::Null => self.send("POST", path, Vec::new()),
            body => self.header("content-type", "application/json").send("POST", path, body.to_string()),
        }
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Response {
        self.try_send(method, path, body).unwrap()
    }

    pub fn try_send(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> reqwest::Result<Response> {
        let mut request =
            self.client.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.base));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        block_on(async {
            let response = request.body(body.into()).send().await?;
            let (code, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Response { code, headers, body: response.text().await? })
        })
    }
}

impl Response {
    /// Asserts the status code.
    #[track_caller]
    pub fn status(self, code: u16) -> Self {
        assert_eq!(self.code, code, "{}", self.body);
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.body) {
            Ok(json) => json,
            Err(error) => panic!("no JSON ({error}) in {}", self.body),
        }
    }
}
