//! The last step: compares the whole plan with the cluster, and reports what it finds there.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::run::{self, Severity};
use kastellan_sdk::storage::{self, Scope};
use kastellan_sdk::{BrokerId, PartitionId, Result};
use serde::Serialize;

use crate::cluster;
use crate::context::Context;
use crate::plan::{self, Assignment};
use crate::progress::{self, Progress};
use crate::state::State;
use crate::words;

/// How many partitions a report names. `unfinished.json` has them all.
const MAX_NAMED: usize = 100;

pub struct Ending {
    pub report: Report,
    pub failed: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub summary: String,
    pub partitions: u32,
    pub moved: u32,
    pub reordered: u32,
    pub unchanged: u32,
    /// Partitions of `deleted_topics`.
    pub skipped: u32,
    pub failed: u32,
    pub leaders_elected: u32,
    pub bytes_copied: u64,
    /// The replicas that `bytes_copied` leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copies_of_unknown_size: Option<u32>,
    pub duration_secs: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trimmed: Option<Trimmed>,
    /// Why each of these topics moved whole.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub not_trimmed: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub deleted_topics: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub leaders_not_elected: Vec<Unelected>,
}

/// Bytes are those of one replica of each partition.
#[derive(Clone, Debug, Serialize)]
pub struct Trimmed {
    pub topics: u32,
    pub bytes_estimated: u64,
    pub bytes_deleted: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    #[serde(flatten)]
    pub id: PartitionId,
    pub replicas: Vec<BrokerId>,
    pub target: Vec<BrokerId>,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Unelected {
    #[serde(flatten)]
    pub id: PartitionId,
    pub reason: String,
}

/// `stop` is why the run ends before its plan does.
pub fn verify(context: &Context, state: &State, stop: Option<String>) -> Result<Ending> {
    let entries = state.queue.all()?;
    let seen = cluster::partitions(entries.iter().map(|entry| &entry.id))?;
    let trims = &state.trims;
    let mut report = Report {
        partitions: state.tally.planned,
        unchanged: state.tally.planned.saturating_sub(state.queue.total),
        leaders_elected: state.tally.elected,
        bytes_copied: state.tally.bytes_copied,
        copies_of_unknown_size: Some(state.tally.copies_of_unknown_size).filter(|&count| count > 0),
        duration_secs: context.now_ms.saturating_sub(state.checked_ms) / 1000,
        trimmed: (trims.topics > 0 || trims.bytes_gone > 0).then_some(Trimmed {
            topics: trims.topics,
            bytes_estimated: trims.bytes_estimated,
            bytes_deleted: trims.bytes_gone,
        }),
        not_trimmed: trims.refused.clone(),
        ..Report::default()
    };
    let mut unfinished = Vec::new();
    for (entry, partition) in entries.into_iter().zip(seen) {
        let Some(partition) = partition.filter(|partition| plan::is_same_topic(&entry, partition)) else {
            report.skipped += 1;
            report.deleted_topics.insert(entry.id.topic);
            continue;
        };
        // A broker that does not answer now was seen to have the replica in place when its move ended.
        let known = |broker| partition.log_on(broker).is_some() || state.failures.contains_key(&entry.id);
        let astray = entry
            .dirs
            .iter()
            .any(|(broker, dir)| known(*broker) && !plan::is_in_dir(&partition, *broker, dir));
        if astray || !partition.is_on(&entry.target) {
            let fallback = match &stop {
                Some(_) => "the run stopped first",
                None if state.tally.failed as usize > state.failures.len() => "see the run's log",
                None => "something else changed it after its move",
            };
            let reason = state.failures.get(&entry.id).map_or(fallback, String::as_str).to_owned();
            let replicas = partition.replicas.iter().map(|replica| replica.broker).collect();
            report.failures.push(Failure {
                id: entry.id.clone(),
                replicas,
                target: entry.target.clone(),
                reason,
            });
            let PartitionId { topic, partition } = entry.id;
            unfinished.push(Assignment { topic, partition, replicas: entry.target, dirs: entry.dirs });
        } else if entry.moves() {
            report.moved += 1;
        } else if entry.original != entry.target {
            report.reordered += 1;
        } else {
            report.unchanged += 1;
        }
    }
    let tally = &state.tally;
    for (own, others) in
        [(&mut report.moved, tally.moved_by_others), (&mut report.reordered, tally.reordered_by_others)]
    {
        let others = others.min(*own);
        *own -= others;
        report.unchanged += others;
    }
    report.failed = unfinished.len() as u32;
    report
        .failures
        .sort_by_cached_key(|failure| (!state.failures.contains_key(&failure.id), failure.id.clone()));
    report.summary = summary(&report, state, stop.as_deref(), context.dry_run);
    report.failures.truncate(MAX_NAMED);
    if !unfinished.is_empty() {
        storage::put_bytes(Scope::Run, "unfinished.json", &plan::to_json(unfinished)?)?;
    }
    for (id, reason) in &state.unelected {
        let message = format!("{id} is not led by its preferred replica: {reason}");
        let remedy = "Run leader-rebalance once that has changed.";
        run::finding("leader-not-elected", &id.to_string(), Severity::Warning, &message, remedy);
        report.leaders_not_elected.push(Unelected { id: id.clone(), reason: reason.clone() });
    }
    let totals = progress::totals(state, "verify", report.summary.clone());
    run::progress(Progress { done: state.queue.total - report.failed, ..totals });
    Ok(Ending { failed: report.failed > 0, report })
}

fn summary(report: &Report, state: &State, stop: Option<&str>, is_dry_run: bool) -> String {
    let [moved, reordered, trimmed_verb] = match is_dry_run {
        true => ["would move", "would reorder", "would trim"],
        false => ["moved", "reordered", "trimmed"],
    };
    let bytes = words::known_bytes(report.bytes_copied, report.copies_of_unknown_size.is_none());
    let mut parts = Vec::new();
    if report.moved > 0 || report.reordered == 0 {
        // A dry run's preview has its duration, with the waits before the first move.
        let took = (!is_dry_run).then(|| format!(" in {}", words::duration(report.duration_secs * 1000)));
        parts.push(format!(
            "{moved} {} ({bytes}){}",
            words::count(report.moved, "partition"),
            took.unwrap_or_default()
        ));
    }
    if report.reordered > 0 {
        parts.push(format!("{reordered} the replicas of {}", words::count(report.reordered, "partition")));
    }
    let mut add = |count: u32, what: &str| parts.extend((count > 0).then(|| format!("{count} {what}")));
    add(report.unchanged, "already in place");
    add(report.skipped, &format!("skipped (deleted: {})", words::list(&report.deleted_topics, ", ")));
    add(state.tally.not_elected, "not led by the preferred replica");
    if let Some(trimmed) = &report.trimmed {
        parts.push(format!("{trimmed_verb} about {}", words::bytes(trimmed.bytes_deleted)));
    }
    if !report.not_trimmed.is_empty() {
        parts.push(format!("not trimmed: {}", words::list(report.not_trimmed.keys(), ", ")));
    }
    let done = parts.join(", ");
    if report.failures.is_empty() {
        return done;
    }
    let named = report.failures.iter().map(|failure| format!("{}: {}", failure.id, failure.reason));
    let stop = stop.map_or(String::new(), |why| format!("{why}; "));
    let failed = words::count(report.failures.len(), "partition");
    let missed = if is_dry_run { "would not end" } else { "did not end" };
    format!("{stop}{failed} {missed} as planned: {}; {done}", words::list(named, "; "))
}
