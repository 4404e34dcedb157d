//! Problems of a cluster, which runs and the health watch report.
//!
//! A cluster has at most one open finding for a code and a subject. Each reporter that sees it has a [`Sighting`]
//! on it, and it is open for as long as one of those stands. A [`Check`] adds and withdraws sightings, and a
//! [`Sweep`] withdraws those that nobody is left to check.

mod check;
mod reporter;
mod sweep;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use kastellan_model::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::check::Check;
pub use self::reporter::{Reporter, Roster, RosterJob};
pub use self::sweep::Sweep;
use crate::{Notice, RunId};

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

/// A finding as it is shown. The texts are those of the most severe report, and of those the latest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub cluster: String,
    /// Whose report is shown: a job, or `POLICY@CLUSTER` for an ad-hoc run.
    pub job: String,
    /// All who report it, named as in `job`.
    #[serde(default)]
    pub reported_by: Vec<String>,
    pub code: String,
    pub subject: String,
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
    /// The run whose report is shown; null if it is from the server's health watch.
    pub run: Option<RunId>,
    #[schema(value_type = String, format = DateTime)]
    pub first_seen_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last_seen_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub resolved_at: Option<Timestamp>,
    /// It was closed because nothing checks it any more, so the problem may still be there.
    #[serde(default)]
    pub expired: bool,
}

/// What tells one finding of a cluster from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FindingKey {
    pub code: String,
    pub subject: String,
}

/// What a run says of a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observation {
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
}

/// One reporter's last report of a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Sighting {
    reporter: Reporter,
    observation: Observation,
    run: RunId,
    seen_at: Timestamp,
    /// The newest run that saw it or could not check it. Only a newer one withdraws it.
    held_by: RunId,
    held_at: Timestamp,
    /// The jobs with other settings that have run since, and have not seen it.
    #[serde(default)]
    missed_by: BTreeSet<String>,
}

/// A finding as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingRecord {
    pub cluster: String,
    /// Kafka's own, by which the finding follows a cluster that is renamed.
    cluster_id: Option<String>,
    pub key: FindingKey,
    first_seen_at: Timestamp,
    /// Empty exactly if it is resolved.
    sightings: Vec<Sighting>,
    /// The last one of each job and of the ad-hoc runs, so that a token for one job can see it once it is resolved.
    withdrawn: Vec<Sighting>,
    pub resolved_at: Option<Timestamp>,
    #[serde(default)]
    expired: bool,
}

impl FindingRecord {
    fn shown_sightings(&self) -> &[Sighting] {
        if self.resolved_at.is_some() { &self.withdrawn } else { &self.sightings }
    }

    pub fn severity(&self) -> Severity {
        self.shown_sightings().iter().map(|it| it.observation.severity).max().unwrap_or(Severity::Info)
    }

    /// The jobs whose tokens may see it.
    pub fn jobs(&self) -> BTreeSet<&str> {
        self.shown_sightings().iter().filter_map(|it| it.reporter.job.as_deref()).collect()
    }

    /// The policies whose runs can resolve it.
    pub fn policies(&self) -> BTreeSet<&str> {
        self.sightings.iter().map(|it| it.reporter.policy.as_str()).collect()
    }

    /// With nothing that others than `jobs` have said. No `jobs` means everyone.
    pub fn shown(&self, jobs: Option<&[String]>) -> Option<Finding> {
        let is_visible = |it: &&Sighting| {
            jobs.is_none_or(|jobs| it.reporter.job.as_ref().is_some_and(|job| jobs.contains(job)))
        };
        let visible = self.shown_sightings().iter().filter(is_visible);
        let worst = visible.clone().max_by_key(|it| (it.observation.severity, it.seen_at, it.run))?;
        let names: BTreeSet<String> = visible.clone().map(|it| it.reporter.name(&self.cluster)).collect();
        let Observation { severity, message, remedy } = worst.observation.clone();
        Some(Finding {
            cluster: self.cluster.clone(),
            job: worst.reporter.name(&self.cluster),
            reported_by: names.into_iter().collect(),
            code: self.key.code.clone(),
            subject: self.key.subject.clone(),
            severity,
            message,
            remedy,
            run: Some(worst.run).filter(|&run| run != Check::NO_RUN),
            first_seen_at: self.first_seen_at,
            last_seen_at: visible.map(|it| it.seen_at).max()?,
            resolved_at: self.resolved_at,
            expired: self.expired,
        })
    }

    /// Resolves the finding if no sighting is left.
    fn withdraw(&mut self, at: Timestamp, goes: impl FnMut(&mut Sighting) -> bool) {
        for sighting in self.sightings.extract_if(.., goes) {
            self.withdrawn.retain(|earlier| earlier.reporter.job != sighting.reporter.job);
            self.withdrawn.push(sighting);
        }
        self.resolved_at = self.sightings.is_empty().then_some(at);
    }

    /// The same, for sightings that no check has disproved.
    fn expire(&mut self, at: Timestamp, goes: impl FnMut(&mut Sighting) -> bool) {
        self.withdraw(at, goes);
        self.expired = self.resolved_at.is_some();
    }

    /// Whether the id is known to be another cluster's.
    fn is_foreign_to(&self, cluster_id: Option<&String>) -> bool {
        self.cluster_id.as_ref().zip(cluster_id).is_some_and(|(own, other)| own != other)
    }
}

/// A change to some open findings. In one transaction, a store takes out those that [`reads`](Self::reads) names,
/// and puts in what [`apply`](Self::apply) makes of them.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a write boxes it whole")]
pub enum FindingChange {
    Check(Check),
    Sweep(Sweep),
}

#[derive(Debug, Default)]
pub struct ChangedFindings {
    pub records: Vec<FindingRecord>,
    /// Each with the webhooks that it goes to.
    pub notices: Vec<(Notice, Vec<String>)>,
}

/// Open findings by cluster and key.
type OpenFindings = BTreeMap<(String, FindingKey), FindingRecord>;

impl FindingChange {
    /// By cluster and key.
    pub fn reads(&self) -> BTreeSet<(&str, &FindingKey)> {
        match self {
            Self::Check(check) => check.keys().map(|key| (check.cluster.as_str(), key)).collect(),
            Self::Sweep(sweep) => sweep.reads.iter().map(|(cluster, key)| (cluster.as_str(), key)).collect(),
        }
    }

    pub fn apply(&self, open: Vec<FindingRecord>) -> ChangedFindings {
        match self {
            Self::Check(check) => check.apply(open),
            Self::Sweep(sweep) => ChangedFindings { records: sweep.apply(open), notices: Vec::new() },
        }
    }
}
