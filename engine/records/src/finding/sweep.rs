//! Closes the findings that nothing checks any more, and moves those of a cluster that was renamed.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;
use std::time::Duration;

use kastellan_model::Timestamp;

use super::{FindingKey, FindingRecord, OpenFindings, Roster, Sighting};

/// How long a sighting stands that no schedule renews. Over a day, so that a daily trigger is in time.
pub(super) const LIFETIME: Duration = Duration::from_secs(25 * 3_600);

#[derive(Clone, Debug)]
pub struct Sweep {
    at: Timestamp,
    roster: Option<Roster>,
    pub(super) reads: BTreeSet<(String, FindingKey)>,
}

impl Sweep {
    /// `None` if it would change none of `open`. With no roster, as in a command that may have been given no
    /// config, only the sightings of one-off runs expire.
    pub fn of(open: &[FindingRecord], roster: Option<Roster>, at: Timestamp) -> Option<Self> {
        let mut sweep = Self { at, roster, reads: BTreeSet::new() };
        for record in open {
            let swept = sweep.sweep(record.clone());
            if swept != *record {
                sweep
                    .reads
                    .extend([(record.cluster.clone(), record.key.clone()), (swept.cluster, swept.key)]);
            }
        }
        (!sweep.reads.is_empty()).then_some(sweep)
    }

    pub(super) fn apply(&self, open: Vec<FindingRecord>) -> Vec<FindingRecord> {
        let (mut records, mut kept) = (Vec::new(), OpenFindings::new());
        for record in open {
            let mut swept = self.sweep(record.clone());
            // Its place under the new name was not read, and may be taken. The next sweep moves it.
            if !self.reads.contains(&(swept.cluster.clone(), swept.key.clone())) {
                swept = record;
            }
            match kept.entry((swept.cluster.clone(), swept.key.clone())) {
                _ if swept.resolved_at.is_some() => records.push(swept),
                Entry::Occupied(known) => merge(known.into_mut(), swept),
                Entry::Vacant(place) => drop(place.insert(swept)),
            }
        }
        records.extend(kept.into_values());
        records
    }

    fn sweep(&self, mut record: FindingRecord) -> FindingRecord {
        let is_old = |it: &Sighting| (self.at - it.held_at).to_std().is_ok_and(|age| age >= LIFETIME);
        let Some(roster) = &self.roster else {
            record.expire(self.at, |it| !it.reporter.as_configured && is_old(it));
            return record;
        };
        let Some(cluster) = name_of(&record, roster) else {
            // A cluster that has not answered yet may be this one under a new name.
            let may_return = record.cluster_id.is_some() && roster.clusters.values().any(Option::is_none);
            record.expire(self.at, |it| !may_return || is_old(it));
            return record;
        };
        record.expire(self.at, |it| match roster.job(&cluster, &it.reporter) {
            Some(job) => !job.scheduled && is_old(it),
            None if it.reporter.as_configured
                && roster.jobs_of(&cluster, &it.reporter.policy).count() == 0 =>
            {
                true
            }
            None => is_old(it),
        });
        FindingRecord { cluster, ..record }
    }
}

/// What the config calls the finding's cluster.
fn name_of(record: &FindingRecord, roster: &Roster) -> Option<String> {
    if roster.clusters.get(&record.cluster).is_some_and(|id| !record.is_foreign_to(id.as_ref())) {
        return Some(record.cluster.clone());
    }
    let renamed = roster.clusters.iter().find(|(_, id)| id.is_some() && **id == record.cluster_id);
    renamed.map(|(name, _)| name.clone())
}

/// A run under the cluster's new name may have reported the finding again before the sweep.
fn merge(into: &mut FindingRecord, other: FindingRecord) {
    into.first_seen_at = into.first_seen_at.min(other.first_seen_at);
    for sighting in other.sightings {
        match into.sightings.iter_mut().find(|it| it.reporter.is(&sighting.reporter)) {
            Some(known) if known.run < sighting.run => *known = sighting,
            Some(_) => {}
            None => into.sightings.push(sighting),
        }
    }
    into.withdrawn.extend(other.withdrawn);
}
