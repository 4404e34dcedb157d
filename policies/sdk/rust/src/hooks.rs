//! Calls the commands and HTTP endpoints that the job is granted.

use serde::de::DeserializeOwned;

use crate::host::hooks as host;
pub use crate::host::hooks::{Call, Reply, Request};
use crate::{BrokerId, Context, Error, Result, bail};

impl Request {
    pub fn empty() -> Self {
        Self::path("")
    }

    /// For a broker or a dedicated controller.
    pub fn broker(id: BrokerId) -> Self {
        Self { broker: Some(id), ..Self::empty() }
    }

    /// Below the hook's URL, with any query.
    pub fn path(path: impl Into<String>) -> Self {
        Self { broker: None, path: path.into(), body: None }
    }

    #[must_use]
    pub fn with_body(self, body: impl Into<String>) -> Self {
        Self { body: Some(body.into()), ..self }
    }
}

impl Reply {
    /// Fails unless the reply is [`ok`](Self::ok).
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.ok {
            bail!("the hook answered with status {}", self.status);
        }
        serde_json::from_str(&self.output).context("cannot read the hook's answer")
    }
}

impl Call {
    pub fn is_under_way(&self) -> bool {
        matches!(self.state.as_str(), "running" | "awaited")
    }

    pub fn has_succeeded(&self) -> bool {
        self.state == "succeeded"
    }
}

/// `read-only`, `restart` or `change`. Fails unless the hook is granted.
pub fn kind(hook: &str) -> Result<String> {
    host::kind(hook).map_err(Error::host)
}

/// Calls a read-only hook, and waits for it.
pub fn read(hook: &str, request: &Request) -> Result<Reply> {
    host::read(hook, request).map_err(Error::host)
}

/// Starts a hook that changes something, once for each `id` in a run, and answers how that call stands.
pub fn start(hook: &str, id: &str, request: &Request) -> Result<Call> {
    host::start(hook, id, request).map_err(Error::host)
}

/// The host brings the next step forward whenever a call changes.
pub fn status(id: &str) -> Result<Option<Call>> {
    host::status(id).map_err(Error::host)
}
