//! Watches the cluster between steps, for the events that a policy has asked to be woken by.

use std::collections::BTreeSet;
use std::time::Duration;

use kastellan_model::{BrokerId, PartitionId, Scope, Timestamp};

use super::ActiveRun;
use crate::{Runner, since};

const OUT_OF_SYNC: &str = "out-of-sync";
const BROKERS: &str = "brokers";

pub(crate) const WAKE_EVENTS: [&str; 2] = [OUT_OF_SYNC, BROKERS];

const WATCH_EVERY: Duration = Duration::from_secs(1);

/// On a large cluster, reading takes at most one part in this many of the time.
const REST: u32 = 10;

#[derive(Default)]
pub(crate) struct Watch {
    seen: Option<Seen>,
    next_at: Option<Timestamp>,
}

struct Seen {
    alive: BTreeSet<BrokerId>,
    lagging: BTreeSet<(PartitionId, BrokerId)>,
}

impl Runner {
    pub(super) fn watch_due(&self, run: &ActiveRun) -> Option<Timestamp> {
        let watch = &run.memory().watch;
        // A simulation needs a first look, and after that looks whenever anything happens.
        let polling = !self.simulated || watch.next_at.is_none();
        (polling && !run.status().wake_on.is_empty()).then(|| watch.next_at.unwrap_or_else(|| self.now()))
    }

    /// Makes the next step due if a wanted event has happened since the last look.
    pub(super) async fn watch(&self, run: &ActiveRun) {
        let (status, started) = (run.status(), self.now());
        if status.wake_on.is_empty() {
            run.memory().watch = Watch::default();
            return;
        }
        if !self.simulated && run.memory().watch.next_at.is_some_and(|at| started < at) {
            return;
        }
        let scope = if status.wake_on.contains(OUT_OF_SYNC) { Scope::OutOfSync } else { Scope::Nothing };
        let answer = run.cluster.metadata(scope).await;
        let mut memory = run.memory();
        memory.watch.next_at = Some(self.after(WATCH_EVERY.max(since(started, self.now()) * REST)));
        // The next step will find out for itself that the cluster does not answer.
        let Ok(metadata) = answer else { return };
        let lagging =
            metadata.partitions().flat_map(|(id, it)| it.lagging().map(move |broker| (id.clone(), broker)));
        let alive = metadata.brokers.iter().filter(|broker| broker.alive).map(|broker| broker.id);
        let now = Seen { alive: alive.collect(), lagging: lagging.collect() };
        if let Some(before) = &memory.watch.seen {
            let brokers_changed = status.wake_on.contains(BROKERS) && before.alive != now.alive;
            memory.nudged |= brokers_changed || !now.lagging.is_subset(&before.lagging);
        }
        memory.watch.seen = Some(now);
    }
}
