//! A policy as the engine sees it, with no knowledge of WebAssembly.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::host::Host;

/// Above this, a component brings an interpreter and takes seconds to compile.
pub const LARGE_COMPONENT_BYTES: usize = 4 << 20;

/// What a policy says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Description {
    pub name: String,
    pub version: String,
    #[serde(default)]
    pub description: String,
    /// A JSON Schema.
    #[serde(default)]
    pub settings: Option<serde_json::Value>,
    /// The kinds of action that it needs. Text, since a newer policy may name a kind unknown here.
    #[serde(default)]
    pub grants: Vec<String>,
    /// The top-level settings for which the command line and the config accept a file's path.
    #[serde(default)]
    pub files: Vec<String>,
}

/// The bounds of one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Time in the guest's own code.
    pub guest_time: Duration,
    /// Time from start to end, host calls included. A host call under way is never interrupted.
    pub wall_time: Duration,
    pub memory_bytes: usize,
    pub state_bytes: usize,
    pub report_bytes: usize,
    pub host_calls: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            guest_time: Duration::from_secs(30),
            wall_time: Duration::from_secs(300),
            memory_bytes: 512 << 20,
            state_bytes: 1 << 20,
            report_bytes: 16 << 20,
            host_calls: 100_000,
        }
    }
}

/// What a step answers. Reports and settings are JSON text that the engine has yet to check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done { report: String },
    Again { delay: Duration, state: Vec<u8> },
    ContinueAs { policy: String, settings: String },
    Failed { code: String, message: String, report: Option<String> },
}

/// How a call into a policy ends with no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Trap(String),
    #[error("{0}")]
    TimeLimit(String),
    #[error("{0}")]
    MemoryLimit(String),
    /// Too many host calls, or too much state or report.
    #[error("{0}")]
    Limit(String),
    /// The host ended the step: see [`Host::abandoned`].
    #[error("the step was abandoned")]
    Abandoned,
}

#[async_trait]
pub trait Policy: Send + Sync {
    fn description(&self) -> &Description;

    /// The inner error is the policy's own complaint.
    async fn validate(&self, settings: &str, limits: Limits) -> Result<Result<(), String>, Fault>;

    async fn step(&self, host: Arc<dyn Host>, state: Option<&[u8]>, limits: Limits)
    -> Result<Outcome, Fault>;
}

/// Turns a component's bytes into a policy.
#[async_trait]
pub trait Compiler: Send + Sync {
    /// Checks the component and instantiates it once. Never blocks the calling thread.
    async fn compile(&self, component: Arc<[u8]>) -> Result<Arc<dyn Policy>, String>;
}
