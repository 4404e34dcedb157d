//! Calls to hooks, as policies make them and as a run remembers them.

use serde::{Deserialize, Serialize};

use crate::{BrokerId, Timestamp};

/// All that a policy may say in a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HookRequest {
    pub broker: Option<BrokerId>,
    /// Below the hook's URL, with any query.
    pub path: String,
    pub body: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookReply {
    /// An exit code, or an HTTP status.
    pub status: i32,
    /// Set unless the exit code is 0 or the status is 2xx.
    pub failure: Option<String>,
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookKind {
    ReadOnly,
    /// It stops the node that it is called for, so the guardrails judge it.
    Restart,
    Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallState {
    /// Journaled, and not known to have been started.
    Launching,
    Running,
    /// A person or another tool does the work, and has yet to report it.
    Awaited,
    Succeeded,
    Failed,
    /// It may or may not have done its work.
    Unknown,
}

/// A call to a hook that changes something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookCall {
    pub hook: String,
    /// That of its action.
    pub seq: u64,
    /// Its idempotency key.
    pub key: String,
    pub state: CallState,
    pub status: Option<i32>,
    /// Why it has failed, or is unknown.
    pub failure: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub restart: Option<Restart>,
}

/// What has been seen of the node that a call restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restart {
    pub node: BrokerId,
    /// Before Kafka 4.0, a broker that also votes passes for a dedicated controller while it is fenced.
    pub is_broker: bool,
    pub down_at: Option<Timestamp>,
    pub back_at: Option<Timestamp>,
    /// There was a gap in the watching while the hook ran, in which it may have stopped and started unseen.
    pub unwatched: bool,
    /// An operator has said that it was restarted, though it was not seen to stop.
    pub reported: bool,
}

impl HookCall {
    pub fn is_under_way(&self) -> bool {
        matches!(self.state, CallState::Launching | CallState::Running | CallState::Awaited)
    }

    /// The node that it has taken down, or may take down at any moment.
    pub fn node_away(&self) -> Option<BrokerId> {
        self.restart.filter(|it| it.back_at.is_none() && self.state != CallState::Failed).map(|it| it.node)
    }

    /// The node whose restart an operator could report.
    pub fn awaited_node(&self) -> Option<BrokerId> {
        let is_unseen = self.restart.is_some_and(|it| it.down_at.is_none() && !it.reported);
        self.node_away().filter(|_| self.state == CallState::Awaited || !self.is_under_way() && is_unseen)
    }
}
