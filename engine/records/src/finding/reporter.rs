//! Who reports findings, and who is configured to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reporter {
    /// `None` for an ad-hoc run.
    pub job: Option<String>,
    /// A job's run with the settings of the config. Any other run is a one-off, which nothing will repeat.
    pub as_configured: bool,
    pub policy: String,
    /// A digest of the component, settings, grants and windows, which decide what a run looks at.
    pub scope: String,
    /// It has stored values from earlier runs, so what it sees depends on more than `scope`.
    pub has_stored_values: bool,
}

impl Reporter {
    pub(super) fn name(&self, cluster: &str) -> String {
        self.job.clone().unwrap_or_else(|| format!("{}@{cluster}", self.policy))
    }

    /// A job stays the same reporter when its settings are edited. One-offs are the same if they were asked the same.
    pub(super) fn is(&self, other: &Self) -> bool {
        (&self.job, self.as_configured, &self.policy) == (&other.job, other.as_configured, &other.policy)
            && (self.as_configured || self.scope == other.scope)
    }

    /// Whether this one would see all that `other` does.
    pub(super) fn speaks_for(&self, other: &Self) -> bool {
        let stateless = !self.has_stored_values && !other.has_stored_values;
        self.is(other) || stateless && (&self.policy, &self.scope) == (&other.policy, &other.scope)
    }
}

/// What the config has.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// Each cluster's id in Kafka, if it is known.
    pub clusters: BTreeMap<String, Option<String>>,
    pub jobs: BTreeMap<String, RosterJob>,
}

#[derive(Clone, Debug)]
pub struct RosterJob {
    pub clusters: Vec<String>,
    pub policy: String,
    /// It runs again and again with no trigger.
    pub scheduled: bool,
}

impl Roster {
    pub(super) fn jobs_of(&self, cluster: &str, policy: &str) -> impl Iterator<Item = (&String, &RosterJob)> {
        self.jobs
            .iter()
            .filter(move |(_, job)| job.clusters.iter().any(|it| it == cluster) && job.policy == policy)
    }

    /// `None` for a one-off, and for a job that is gone or has another cluster or policy.
    pub(super) fn job(&self, cluster: &str, reporter: &Reporter) -> Option<&RosterJob> {
        let job = self.jobs.get(reporter.job.as_ref()?)?;
        (reporter.as_configured
            && job.clusters.iter().any(|it| it == cluster)
            && job.policy == reporter.policy)
            .then_some(job)
    }
}
