//! A problem that a run reports.

use serde::{Deserialize, Serialize};

use crate::run;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

/// A finding as a value, for a policy that decides first and reports afterwards, or lists its findings in its report.
///
/// `Code` can be the policy's own enum, or `String` for a finding that is stored and read back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding<Code = &'static str> {
    /// The kind of problem, such as `under-replicated`.
    pub code: Code,
    /// What has the problem, such as `topic orders`. Left out of JSON, it is the cluster.
    #[serde(default = "cluster")]
    pub subject: String,
    pub severity: Severity,
    pub message: String,
    /// What an operator can do about it.
    pub remedy: String,
}

/// The subject of a finding that is about the cluster as a whole.
pub const CLUSTER: &str = "cluster";

fn cluster() -> String {
    CLUSTER.to_owned()
}

impl<Code: AsRef<str>> Finding<Code> {
    /// The arguments are those of [`run::finding`].
    pub fn new(
        code: Code,
        subject: impl ToString,
        severity: Severity,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { code, subject: subject.to_string(), severity, message: message.into(), remedy: remedy.into() }
    }

    pub fn is_critical(&self) -> bool {
        self.severity == Severity::Critical
    }

    /// Reports it to the host, as [`run::finding`] does.
    pub fn publish(&self) {
        run::finding(self.code.as_ref(), &self.subject, self.severity, &self.message, &self.remedy);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    #[test]
    fn a_stored_finding_with_no_subject_is_about_the_cluster() {
        let stored = json!({ "code": "uneven", "severity": "info", "message": "m", "remedy": "r" });
        let read: Finding<String> = serde_json::from_value(stored).unwrap();
        assert_eq!(read, Finding::new("uneven".to_owned(), "cluster", Severity::Info, "m", "r"));
    }
}
