//! What one step of a run, or one look of the health watch, does to the findings of its cluster.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kastellan_model::Timestamp;

use super::{
    ChangedFindings, Finding, FindingKey, FindingRecord, Observation, Reporter, Roster, Severity, Sighting,
};
use crate::{Notice, NoticeKind, RunId, Subscribers};

const FINDINGS_PER_NOTICE: usize = 20;

/// Each set of settings is a reporter, so without a bound a script could grow one finding without end.
const MOST_ONE_OFFS: usize = 16;

#[derive(Clone, Debug)]
pub struct Check {
    pub cluster: String,
    pub cluster_id: Option<String>,
    pub run: RunId,
    pub at: Timestamp,
    pub reporter: Reporter,
    pub roster: Roster,
    pub webhooks: Subscribers,
    pub reported: BTreeMap<FindingKey, Observation>,
    /// What the step could not look for.
    pub unchecked: BTreeSet<FindingKey>,
    /// What the whole run, which has succeeded, looked for and did not report.
    pub absent: BTreeSet<FindingKey>,
    /// What is known to be over, whoever has reported it.
    pub disproved: BTreeSet<FindingKey>,
}

impl Check {
    /// The health watch is no run.
    pub const NO_RUN: RunId = RunId(0);

    /// Whether the run has left this open finding out so far, and its silence would count against it.
    pub fn omits(&self, record: &FindingRecord) -> bool {
        let knows = self.knows(record);
        let counted = |it: &Sighting| self.job().is_some_and(|job| it.missed_by.contains(job)) && !knows;
        let counts = |it: &Sighting| it.held_by < self.run && self.judges(it, knows) && !counted(it);
        !self.reported.contains_key(&record.key)
            && (record.is_foreign_to(self.cluster_id.as_ref()) || record.sightings.iter().any(counts))
    }

    pub fn is_empty(&self) -> bool {
        self.keys().next().is_none()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &FindingKey> {
        self.reported.keys().chain(&self.unchecked).chain(&self.absent).chain(&self.disproved)
    }

    pub(super) fn apply(&self, open: Vec<FindingRecord>) -> ChangedFindings {
        let (mut records, mut by_key) = (Vec::new(), BTreeMap::new());
        for mut record in open {
            if record.is_foreign_to(self.cluster_id.as_ref()) {
                record.expire(self.at, |_| true);
                records.push(record);
            } else {
                record.cluster_id = record.cluster_id.or(self.cluster_id.clone());
                by_key.insert(record.key.clone(), record);
            }
        }
        let mut news = Vec::new();
        for (key, observation) in &self.reported {
            let before = by_key.get(key).map(FindingRecord::severity);
            let mut record = by_key.remove(key).unwrap_or_else(|| self.new_record(key));
            self.report(&mut record, observation);
            if before < Some(record.severity()) {
                news.extend(record.shown(None).map(|finding| (finding, before)));
            }
            records.push(record);
        }
        let mut resolved = Vec::new();
        for (key, mut record) in by_key {
            if self.disproved.contains(&key) {
                record.withdraw(self.at, |_| true);
            } else if self.unchecked.contains(&key) {
                self.hold(&mut record);
            } else {
                self.miss(&mut record);
            }
            resolved
                .extend(record.resolved_at.and_then(|_| record.shown(None)).map(|finding| (finding, None)));
            records.push(record);
        }
        let notices = [self.notice(NoticeKind::Finding, news), self.notice(NoticeKind::Resolved, resolved)];
        ChangedFindings { records, notices: notices.into_iter().flatten().collect() }
    }

    /// Its name, if this is a job's run as the config has it.
    fn job(&self) -> Option<&String> {
        self.roster.job(&self.cluster, &self.reporter).and(self.reporter.job.as_ref())
    }

    /// Whether its settings have shown this finding before, and so do not leave it out.
    fn knows(&self, record: &FindingRecord) -> bool {
        record.sightings.iter().any(|it| self.reporter.speaks_for(&it.reporter))
    }

    /// Whether this run has a say in a sighting. It has none in that of a job with other settings.
    fn judges(&self, sighting: &Sighting, knows: bool) -> bool {
        let theirs = &sighting.reporter;
        let inherits = match self.job() {
            Some(_) => self.roster.job(&self.cluster, theirs).is_none(),
            // A command may have been given no config, so to a one-off no job is gone.
            None => knows && !theirs.as_configured,
        };
        self.reporter.speaks_for(theirs) || inherits && theirs.policy == self.reporter.policy
    }

    fn new_record(&self, key: &FindingKey) -> FindingRecord {
        FindingRecord {
            cluster: self.cluster.clone(),
            cluster_id: self.cluster_id.clone(),
            key: key.clone(),
            first_seen_at: self.at,
            sightings: Vec::new(),
            withdrawn: Vec::new(),
            resolved_at: None,
            expired: false,
        }
    }

    fn report(&self, record: &mut FindingRecord, observation: &Observation) {
        let mut held_by = self.run;
        record.sightings.retain_mut(|it| {
            if self.reporter.is(&it.reporter) {
                held_by = held_by.max(it.held_by);
                return false;
            }
            if self.reporter.speaks_for(&it.reporter) {
                it.observation = observation.clone();
            }
            if self.judges(it, true) {
                it.held_by = it.held_by.max(self.run);
            }
            true
        });
        record.sightings.push(Sighting {
            reporter: self.reporter.clone(),
            observation: observation.clone(),
            run: self.run,
            seen_at: self.at,
            held_by,
            held_at: self.at,
            missed_by: BTreeSet::new(),
        });
        let one_offs = record.sightings.iter().filter(|it| !it.reporter.as_configured).count();
        let mut surplus = 0..one_offs.saturating_sub(MOST_ONE_OFFS);
        record.withdraw(self.at, |it| match self.job() {
            // A job takes over from the reporters that will not run again.
            Some(_) => self.judges(it, true) && self.roster.job(&self.cluster, &it.reporter).is_none(),
            None => !it.reporter.as_configured && surplus.next().is_some(),
        });
    }

    fn hold(&self, record: &mut FindingRecord) {
        let knows = self.knows(record);
        for sighting in record.sightings.iter_mut().filter(|it| self.judges(it, knows)) {
            (sighting.held_by, sighting.held_at) = (sighting.held_by.max(self.run), self.at);
        }
    }

    fn miss(&self, record: &mut FindingRecord) {
        let knows = self.knows(record);
        record.withdraw(self.at, |it| {
            if it.held_by >= self.run || !self.judges(it, knows) {
                return false;
            }
            // This job's settings may leave it out, and those of another may not.
            it.missed_by.extend(self.job().cloned());
            let mut jobs = self.roster.jobs_of(&self.cluster, &self.reporter.policy);
            knows || jobs.all(|(name, job)| !job.scheduled || it.missed_by.contains(name))
        });
    }

    /// A finding that has become more severe comes with the severity that it had.
    fn notice(
        &self,
        kind: NoticeKind,
        mut news: Vec<(Finding, Option<Severity>)>,
    ) -> Option<(Notice, Vec<String>)> {
        news.sort_by_key(|(finding, _)| Reverse(finding.severity));
        let (worst, before) = news.first()?;
        let was = before.map(|severity| format!(" (was {})", severity.name())).unwrap_or_default();
        let more = if news.len() > 1 { format!(" ({} findings in all)", news.len()) } else { String::new() };
        let label = if kind == NoticeKind::Resolved { "resolved" } else { worst.severity.name() };
        let notice = Notice {
            kind,
            at: self.at,
            cluster: self.cluster.clone(),
            job: Some(self.reporter.name(&self.cluster)),
            run: Some(self.run).filter(|&run| run != Self::NO_RUN),
            message: format!("{label}{was}: {}: {}{more}", worst.subject, worst.message),
            findings: some_of_each_code(news.into_iter().map(|(finding, _)| finding)),
        };
        Some((notice, kind.subscribers(&self.webhooks)))
    }
}

/// Keeps their order. The many topics that a dead broker harms must not crowd out the broker itself.
fn some_of_each_code(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut seen: BTreeMap<String, usize> = BTreeMap::new();
    let rank = |(at, finding): (usize, Finding)| {
        let earlier = seen.entry(finding.code.clone()).and_modify(|count| *count += 1).or_default();
        (*earlier, at, finding)
    };
    let mut ranked: Vec<_> = findings.enumerate().map(rank).collect();
    ranked.sort_by_key(|&(earlier, ..)| earlier);
    ranked.truncate(FINDINGS_PER_NOTICE);
    ranked.sort_by_key(|&(_, at, _)| at);
    ranked.into_iter().map(|(.., finding)| finding).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_names_the_dead_broker_however_many_topics_it_harms() {
        let finding = |code: &str| {
            let at = "2026-01-01T00:00:00Z";
            serde_json::from_value(serde_json::json!({
                "cluster": "a", "job": "j", "code": code, "subject": "", "severity": "info", "message": "",
                "remedy": "", "first_seen_at": at, "last_seen_at": at,
            }))
            .unwrap()
        };
        let kept = some_of_each_code(["under-min-isr"; 50].into_iter().chain(["broker-down"]).map(finding));
        assert_eq!((kept.len(), kept[19].code.as_str()), (20, "broker-down"));
    }
}
