//! What webhooks are told.

use kastellan_model::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Finding, RunId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoticeKind {
    Failure,
    Approval,
    Finding,
    Resolved,
    Started,
    Succeeded,
    /// A cluster is frozen, or unfrozen.
    Freeze,
}

impl NoticeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Failure => "failure",
            Self::Approval => "approval",
            Self::Finding => "finding",
            Self::Resolved => "resolved",
            Self::Started => "started",
            Self::Succeeded => "succeeded",
            Self::Freeze => "freeze",
        }
    }

    pub fn subscribers(self, all: &Subscribers) -> Vec<String> {
        all.get(self.name()).cloned().unwrap_or_default()
    }
}

/// The names of the webhooks that get each kind of notice, by its name.
pub type Subscribers = std::collections::BTreeMap<String, Vec<String>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub at: Timestamp,
    pub cluster: String,
    pub job: Option<String>,
    pub run: Option<RunId>,
    pub message: String,
    /// The most severe of the findings that have opened, become more severe, or been resolved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}
