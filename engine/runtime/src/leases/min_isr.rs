//! Keeps a partition writable while it moves. Kafka asks for `min.insync.replicas` in-sync replicas, or for all
//! of them if there are fewer, and counts those that are being added. So a partition with too few replicas takes
//! writes at rest, and would refuse them for the whole copy.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_model::guardrails::{MoveFacts, why_min_isr_is_fixed};
use kastellan_model::host::HostResult;
use kastellan_model::{ConfigResource, Metadata, TopicName, keys};
use kastellan_records::{Lease, LeaseKind, Move, Setting};

use super::LeaseTable;
use super::Leases;
use super::{Want, Wanted};
use crate::runs::ActiveRun;

fn setting(topic: &TopicName) -> Setting {
    Setting::config(ConfigResource::Topic(topic.clone()), keys::MIN_ISR)
}

/// Why the lease's value must not be written now.
pub(super) fn why_not_write(lease: &Lease, metadata: &Metadata) -> Option<String> {
    why_min_isr_is_fixed(metadata.topic(lease.setting.topic()?).filter(|_| lease.kind == LeaseKind::MinIsr)?)
}

/// Why the lease must not be undone now.
pub(super) fn why_not_undo(lease: &Lease, metadata: &Metadata) -> Option<String> {
    let topic = metadata.topic(lease.setting.topic()?).filter(|_| lease.kind == LeaseKind::MinIsr)?;
    let copying = topic.partitions.iter().find(|partition| !partition.adding.is_empty());
    copying
        .map(|partition| format!("{}-{} is still being copied, and may need it", topic.name, partition.index))
        .or_else(|| why_min_isr_is_fixed(topic))
}

/// A topic's `min.insync.replicas` beneath any lease. An inherited value is only known to be higher.
pub(crate) fn min_isr_beneath(leases: &LeaseTable, topic: &TopicName, shown: usize) -> usize {
    match leases.get(&setting(topic)).filter(|lease| lease.value == shown.to_string()) {
        Some(lease) => lease.original.as_ref().and_then(|it| it.parse().ok()).unwrap_or(shown + 1),
        None => shown,
    }
}

impl Leases<'_> {
    /// Leases the config of each topic at the value that is in effect now for its partitions among `moves`.
    pub async fn keep_writable(&self, run: &ActiveRun, moves: &[Move], facts: &MoveFacts) -> HostResult<()> {
        let mut least: BTreeMap<&TopicName, &Move> = BTreeMap::new();
        for known in moves.iter().filter(|known| known.destinations().next().is_some()) {
            let topic = &known.partition.topic;
            let fewest = least.get(topic).map(|it| it.original.len()).or(facts.min_isr.get(topic).copied());
            if Some(known.original.len()) < fewest && !facts.min_isr_fixed.contains_key(topic) {
                least.insert(topic, known);
            }
        }
        let want = |(topic, known): (&TopicName, &Move)| {
            let held = self.table().get(&setting(topic));
            let held = held.filter(|lease| lease.topic_id == known.topic_id && !lease.displaced);
            // Moves in flight may need a lower value still.
            let lower = held.as_ref().and_then(|lease| lease.value.parse().ok()).unwrap_or(usize::MAX);
            let want = Want {
                setting: setting(topic),
                kind: LeaseKind::MinIsr,
                value: Wanted::Exactly(known.original.len().min(lower).to_string()),
                topic_id: known.topic_id.clone(),
                expires_at: None,
            };
            (!held.is_some_and(|lease| want.is_met_by(&lease, run))).then_some(want)
        };
        let wants = least.into_iter().filter_map(want).collect();
        self.hold(
            run,
            wants,
            &facts.metadata,
            "keeps partitions with fewer replicas writable while they move",
        )
        .await
    }

    /// Undoes the run's leases on the topics that it no longer moves.
    pub async fn restore_min_isr(&self, run: &ActiveRun) -> HostResult<()> {
        let moving: BTreeSet<TopicName> =
            run.flights.between_brokers().into_iter().map(|it| it.partition.topic).collect();
        let unneeded = |lease: &Lease| {
            (lease.kind, lease.run, lease.released) == (LeaseKind::MinIsr, Some(run.id), false)
                && lease.setting.topic().is_some_and(|topic| !moving.contains(topic))
        };
        if !self.table().any(unneeded) {
            return Ok(());
        }
        self.release(unneeded).await?;
        self.undo().await
    }
}
