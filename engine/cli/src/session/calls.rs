//! Requests to the engine, and what its refusals mean for a command.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::body::Bytes;
use axum::http::{Method, StatusCode};
use kastellan_http::List;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Session;
use super::transport::{Call, NoAnswer, Transport};
use crate::exit::bad_input;

const JSON: &str = "application/json";

/// The engine refuses, because of the state that a run or the cluster is in: a freeze, say.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Conflict(pub String);

impl Session {
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        parse(path, &self.download(path).await?)
    }

    /// The items of every page.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Vec<T>> {
        let List { mut items, mut next } = self.get(path).await?;
        while let Some(cursor) = next {
            let joint = if path.contains('?') { '&' } else { '?' };
            let page: List<T> = self.get(&format!("{path}{joint}cursor={}", escape(&cursor))).await?;
            next = page.next.filter(|_| !page.items.is_empty());
            items.extend(page.items);
        }
        Ok(items)
    }

    pub async fn download(&self, path: &str) -> anyhow::Result<Vec<u8>> {
        Ok(self.send(Call { method: Method::GET, path, content: None, idempotency_key: None }).await?.into())
    }

    /// Carries an idempotency key, since it is sent again if the data folder changes hands.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> anyhow::Result<T> {
        let (content, key) =
            (Some((JSON, serde_json::to_vec(body)?.into())), format!("{:032x}", fastrand::u128(..)));
        parse(
            path,
            &self.send(Call { method: Method::POST, path, content, idempotency_key: Some(&key) }).await?,
        )
    }

    pub async fn upload<T: DeserializeOwned>(&self, path: &str, component: Vec<u8>) -> anyhow::Result<T> {
        let content = Some(("application/wasm", component.into()));
        parse(path, &self.send(Call { method: Method::PUT, path, content, idempotency_key: None }).await?)
    }

    /// Posts, and writes an answer that may be too large for memory.
    pub async fn post_into(&self, path: &str, out: &mut dyn Write) -> anyhow::Result<()> {
        let call = Call { method: Method::POST, path, content: None, idempotency_key: None };
        let mut answer = self.transport().open(&call).await?;
        if !answer.status.is_success() {
            return Err(refusal(answer.status, &answer.whole().await?));
        }
        while let Some(chunk) = answer.chunk().await? {
            out.write_all(&chunk)?;
        }
        Ok(())
    }

    async fn send(&self, call: Call<'_>) -> anyhow::Result<Bytes> {
        const MOST_HANDOVERS: usize = 10;
        const MOST_WAITS: usize = 30;
        let mut answer = self.send_to_leader(&call).await;
        for _ in 0..MOST_HANDOVERS {
            // A command lets go of the folder when its own work is done, and this one takes over. A server is
            // expected back, and must find the folder free.
            let gone = answer.as_ref().is_err_and(|error| error.is::<NoAnswer>()) && !self.is_served();
            let Some(folder) = self.folder.as_ref().filter(|_| gone) else { break };
            *self.transport.lock() = Arc::new(Transport::to_folder(&self.target, folder).await?);
            answer = self.send_to_leader(&call).await;
        }
        for _ in 0..MOST_WAITS {
            // Being told to slow down must not end the following of a run.
            if call.method != Method::GET || !matches!(answer, Ok((StatusCode::TOO_MANY_REQUESTS, _))) {
                break;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
            answer = self.send_to_leader(&call).await;
        }
        match answer? {
            (status, body) if status.is_success() => Ok(body),
            (status, body) => Err(refusal(status, &body)),
        }
    }
}

fn parse<T: DeserializeOwned>(path: &str, body: &[u8]) -> anyhow::Result<T> {
    serde_json::from_slice(body)
        .with_context(|| format!("the answer to {path} is not Kastellan's, or is another release's"))
}

fn refusal(status: StatusCode, body: &[u8]) -> anyhow::Error {
    #[derive(Deserialize)]
    struct Problem {
        detail: String,
    }
    let detail = serde_json::from_slice(body)
        .map_or_else(|_| format!("the server answered {status}"), |it: Problem| it.detail);
    match status {
        StatusCode::UNAUTHORIZED => {
            bad_input(format_args!("{detail} (a token is read from KASTELLAN_TOKEN)"))
        }
        StatusCode::CONFLICT => Conflict(detail).into(),
        StatusCode::TOO_MANY_REQUESTS => anyhow!(detail),
        _ if status.is_client_error() => bad_input(detail),
        _ => anyhow!(detail),
    }
}

/// A name as one part of a path or query.
pub fn escape(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(name, RESERVED).to_string()
}
