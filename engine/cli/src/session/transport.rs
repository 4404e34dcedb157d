//! Carries one request to an engine: over the network, over the data folder's socket, or within this process.

use std::time::Duration;

use anyhow::Context;
use axum::body::{Body, Bytes};
use axum::http::{HeaderValue, Method, Request, StatusCode, header};
use kastellan_server::{Folder, Node, USER_HEADER};
use tower::ServiceExt;

use crate::exit::bad_input;

const TOKEN_VARIABLE: &str = "KASTELLAN_TOKEN";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough to compile an upload, or to undo every lease of a large cluster.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);

pub enum Transport {
    /// `others` are tried in turn when it does not answer.
    Server {
        client: reqwest::Client,
        url: String,
        token: Option<HeaderValue>,
        others: Vec<String>,
    },
    Socket {
        client: reqwest::Client,
        holder_serves: bool,
    },
    Own(Node),
    /// In this process, on a database that another process leads.
    Standby(Node),
}

pub struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub content: Option<(&'static str, Bytes)>,
    pub idempotency_key: Option<&'a str>,
}

/// The engine is not there, or went away before it had answered.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoAnswer(pub(super) String);

fn client() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(ANSWER_TIMEOUT);
    builder.redirect(reqwest::redirect::Policy::none())
}

impl Transport {
    /// Takes a list, separated by commas.
    pub fn server(addresses: &str) -> anyhow::Result<Self> {
        let mut addresses = addresses.split(',').map(|it| it.trim().trim_end_matches('/'));
        let address = addresses.next().unwrap_or_default();
        let others = addresses.filter(|it| !it.is_empty()).map(str::to_owned).collect();
        let url = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
        let parsed = reqwest::Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let parsed = parsed.ok_or_else(|| {
            bad_input(format_args!("--server {address:?} is not a URL such as http://127.0.0.1:7717"))
        })?;
        let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
        let token = token.map(|token| HeaderValue::try_from(format!("Bearer {}", token.trim()))).transpose();
        let mut token = token
            .map_err(|_| bad_input(format_args!("{TOKEN_VARIABLE} holds characters that no token has")))?;
        token.iter_mut().for_each(|token| token.set_sensitive(true));
        let mut builder = client();
        if matches!(parsed.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        if parsed.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        Ok(Self::Server {
            client: builder.build().context("cannot set up an HTTP client")?,
            url,
            token,
            others,
        })
    }

    /// The same list, from its second server on.
    pub fn next_server(&self) -> Option<anyhow::Result<Self>> {
        let Self::Server { url, others, .. } = self else { return None };
        (!others.is_empty()).then(|| Self::server(&format!("{},{url}", others.join(","))))
    }

    pub fn url(&self) -> &str {
        if let Self::Server { url, .. } = self { url } else { "http://localhost" }
    }

    pub fn servers(&self) -> usize {
        if let Self::Server { others, .. } = self { others.len() + 1 } else { 1 }
    }

    /// A token that was meant for TLS is not sent without it.
    pub fn may_lead_to(&self, leader: &str) -> bool {
        !matches!(self, Self::Server { url, .. } if url.starts_with("https:") && !leader.starts_with("https:"))
    }

    /// `None` unless a process listens on the folder's socket.
    pub async fn socket(folder: &Folder) -> anyhow::Result<Option<Self>> {
        if tokio::net::UnixStream::connect(folder.socket()).await.is_err() {
            return Ok(None);
        }
        let client = client().tls_certs_only([]).no_proxy().unix_socket(folder.socket()).build()?;
        Ok(Some(Self::Socket { client, holder_serves: folder.holder().is_none_or(|holder| holder.serves) }))
    }

    pub async fn send(&self, call: &Call<'_>) -> anyhow::Result<(StatusCode, Bytes)> {
        let answer = self.open(call).await?;
        Ok((answer.status, answer.whole().await?))
    }

    pub async fn open(&self, call: &Call<'_>) -> anyhow::Result<Answer> {
        let base = self.url();
        let mut request = Request::builder().method(call.method.clone()).uri(format!("{base}{}", call.path));
        if let Some((content_type, _)) = call.content {
            request = request.header(header::CONTENT_TYPE, content_type);
        }
        if let Some(key) = call.idempotency_key {
            request = request.header("idempotency-key", key);
        }
        request = match self {
            Self::Server { token: Some(token), .. } => request.header(header::AUTHORIZATION, token),
            Self::Server { token: None, .. } => request,
            Self::Socket { .. } | Self::Own(_) | Self::Standby(_) => request.header(USER_HEADER, user()),
        };
        let request =
            request.body(call.content.as_ref().map(|(_, body)| body.clone()).unwrap_or_default())?;
        let (client, whom) = match self {
            Self::Server { client, url, .. } => (client, url.as_str()),
            Self::Socket { client, .. } => (client, "the process that holds the data folder"),
            Self::Own(node) | Self::Standby(node) => {
                let (head, body) = node.local_router().oneshot(request.map(Body::from)).await?.into_parts();
                let body = axum::body::to_bytes(body, usize::MAX).await?;
                let response = axum::http::Response::new(body).into();
                return Ok(Answer { status: head.status, response, whom: "this process".to_owned() });
            }
        };
        let response = client.execute(request.try_into()?).await.map_err(|error| no_answer(whom, error))?;
        Ok(Answer { status: response.status(), response, whom: whom.to_owned() })
    }
}

/// One whose body has yet to be read.
pub struct Answer {
    pub status: StatusCode,
    response: reqwest::Response,
    whom: String,
}

impl Answer {
    pub async fn whole(self) -> anyhow::Result<Bytes> {
        self.response.bytes().await.map_err(|error| no_answer(&self.whom, error))
    }

    pub async fn chunk(&mut self) -> anyhow::Result<Option<Bytes>> {
        self.response.chunk().await.map_err(|error| no_answer(&self.whom, error))
    }
}

fn no_answer(whom: &str, error: reqwest::Error) -> anyhow::Error {
    NoAnswer(format!("no answer from {whom}: {}", anyhow::Error::from(error).root_cause())).into()
}

/// Who is at the keyboard, for the history.
fn user() -> String {
    let name = ["SUDO_USER", "USER", "LOGNAME"].iter().find_map(|variable| std::env::var(variable).ok());
    let name = name.filter(|name| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic()));
    name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}
