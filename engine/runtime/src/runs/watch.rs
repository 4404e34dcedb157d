//! Watches the cluster between steps, for the events that a policy has asked to be woken by.

use std::collections::BTreeSet;

use kastellan_model::{BrokerId, PartitionId, Scope, Timestamp};
use parking_lot::Mutex;

use super::ActiveRun;
use crate::{Runner, since};

const OUT_OF_SYNC: &str = "out-of-sync";
const BROKERS: &str = "brokers";

pub(crate) const WAKE_EVENTS: [&str; 2] = [OUT_OF_SYNC, BROKERS];

/// On a large cluster, reading takes at most one part in this many of the time.
const REST: u32 = 10;

/// Empty until the first look.
#[derive(Default)]
pub(super) struct Watch(Mutex<Option<Looked>>);

struct Looked {
    seen: Option<Seen>,
    next_at: Option<Timestamp>,
}

struct Seen {
    alive: BTreeSet<BrokerId>,
    lagging: BTreeSet<(PartitionId, BrokerId)>,
}

pub(super) fn due(runner: &Runner, run: &ActiveRun) -> Option<Timestamp> {
    let next_at = run.watch.0.lock().as_ref().map_or(Some(runner.now()), |looked| looked.next_at);
    next_at.filter(|_| !run.status().wake_on.is_empty())
}

/// Makes the next step due if a wanted event has happened since the last look.
pub(super) async fn look(runner: &Runner, run: &ActiveRun) {
    let status = run.status();
    if status.wake_on.is_empty() {
        *run.watch.0.lock() = None;
        return;
    }
    if due(runner, run).is_some_and(|at| runner.now() < at) {
        return;
    }
    let scope = if status.wake_on.contains(OUT_OF_SYNC) { Scope::OutOfSync } else { Scope::Nothing };
    let started = runner.now();
    // The next step will find out for itself that the cluster does not answer.
    let now = run.cluster.metadata(scope).await.ok().map(|metadata| {
        let lagging =
            metadata.partitions().flat_map(|(id, it)| it.lagging().map(move |broker| (id.clone(), broker)));
        let alive = metadata.brokers.iter().filter(|broker| broker.alive).map(|broker| broker.id);
        Seen { alive: alive.collect(), lagging: lagging.collect() }
    });
    let mut watch = run.watch.0.lock();
    let before = watch.take().and_then(|looked| looked.seen);
    if let Some((before, now)) = before.as_ref().zip(now.as_ref()) {
        let brokers_changed = status.wake_on.contains(BROKERS) && before.alive != now.alive;
        if brokers_changed || !now.lagging.is_subset(&before.lagging) {
            run.alarm.step_soon();
        }
    }
    let rest = since(started, runner.now()) * REST;
    let next_at = runner.polling.wake_events.map(|every| runner.after(every.max(rest)));
    *watch = Some(Looked { seen: now.or(before), next_at });
}
