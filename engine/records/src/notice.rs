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
}

impl NoticeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Failure => "failure",
            Self::Approval => "approval",
            Self::Finding => "finding",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub at: Timestamp,
    pub cluster: String,
    pub job: Option<String>,
    pub run: RunId,
    pub message: String,
    /// The most severe of the findings that the run has opened, or made more severe.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}
