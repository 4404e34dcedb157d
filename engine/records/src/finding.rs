//! Problems that runs report, and what webhooks are told.

use kastellan_model::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::RunId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }

    /// A word that is not known here counts as a warning.
    pub fn from_name(name: &str) -> Self {
        [Self::Info, Self::Critical].into_iter().find(|known| known.name() == name).unwrap_or(Self::Warning)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub cluster: String,
    pub job: String,
    pub code: String,
    pub subject: String,
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
    /// The last run that reported it, or could not check it.
    pub run: RunId,
    #[schema(value_type = String, format = DateTime)]
    pub first_seen_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last_seen_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub resolved_at: Option<Timestamp>,
}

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
    /// The most severe of the findings that the run has opened.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}
