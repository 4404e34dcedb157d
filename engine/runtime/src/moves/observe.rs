//! What the cluster shows of the moves that a run has in flight.

use std::collections::BTreeMap;

use kastellan_model::host::{HostResult, Level};
use kastellan_model::{Metadata, Partition, Scope, Storage, Timestamp, show_brokers};
use kastellan_records::{DirChange, Move, MoveState, Write};

use super::same_set;
use crate::gate::{Gate, LATE};
use crate::runs::ActiveRun;
use crate::since;

/// `stale` says whether the broker that answered may still be behind the controller.
fn between_brokers(
    known: &Move,
    partition: &Partition,
    now: Timestamp,
    stale: impl FnOnce() -> bool,
) -> MoveState {
    let replicas = &partition.replicas;
    if partition.is_moving() {
        match known.state {
            _ if !same_set(&partition.target(), &known.target) => MoveState::Lost,
            MoveState::Starting => MoveState::Copying,
            state => state,
        }
    } else if *replicas == known.target {
        MoveState::Done
    } else if *replicas == known.original {
        // So soon after it was sent, the move may yet show up.
        let may_yet_start = known.state != MoveState::Cancelling && since(known.started_at, now) < LATE;
        if may_yet_start { known.state } else { MoveState::Cancelled }
    } else if same_set(replicas, &known.original) {
        // Cancelled, by whichever tool, and Kafka has not restored the order.
        MoveState::Cancelling
    } else if same_set(replicas, &known.target) {
        MoveState::Done
    } else if same_set(replicas, &[&known.original[..], &known.target].concat()) && stale() {
        // The controller has ended the move, and the broker that answered has yet to hear.
        known.state
    } else {
        MoveState::Lost
    }
}

fn between_dirs(
    known: &Move,
    change: &DirChange,
    alive: bool,
    storage: &Storage,
    now: Timestamp,
) -> MoveState {
    let (id, broker) = (&known.partition, change.broker);
    if storage.dirs.iter().all(|dir| dir.broker != broker) {
        // A cancel cannot reach a dead broker, and no run waits for one.
        return if known.state == MoveState::Cancelling && !alive { MoveState::Lost } else { known.state };
    }
    match (storage.dir_of(id, broker, false), storage.dir_of(id, broker, true)) {
        (_, Some(copy)) if copy == change.to && known.state == MoveState::Starting => MoveState::Copying,
        (_, Some(copy)) if copy == change.to => known.state,
        (Some(dir), None) if dir == change.to => MoveState::Done,
        // So soon after it was sent, the move may yet show up.
        _ if known.state == MoveState::Starting && since(known.started_at, now) < LATE => known.state,
        (Some(dir), None) if dir == change.from => MoveState::Cancelled,
        _ => MoveState::Lost,
    }
}

/// What the run's log says of a move that has ended in a way that the run did not ask for.
fn surprise(known: &Move, state: MoveState) -> Option<String> {
    let id = &known.partition;
    let goal = match &known.between_dirs {
        Some(DirChange { broker, to, .. }) => format!("{to} on broker {broker}"),
        None => show_brokers(&known.target),
    };
    match (known.state, state) {
        (_, MoveState::Lost) if known.between_dirs.is_some() => Some(format!(
            "the move of {id} to {goal} is no longer followed: the broker is down, or the replica was deleted or \
             sent elsewhere"
        )),
        (_, MoveState::Lost) => {
            Some(format!("{id} was deleted, or sent elsewhere by another tool, on its way to {goal}"))
        }
        (MoveState::Cancelling, MoveState::Done) => {
            Some(format!("{id} reached {goal} before it could be cancelled, and stays there"))
        }
        (MoveState::Copying, MoveState::Cancelled) if known.between_dirs.is_some() => Some(format!(
            "the move of {id} to {goal} was dropped by the broker, or cancelled by another tool"
        )),
        (MoveState::Copying, MoveState::Cancelled | MoveState::Cancelling) => {
            Some(format!("another tool cancelled the move of {id} to {goal}"))
        }
        _ => None,
    }
}

/// Journals each move's new state, and gives the metadata of their partitions.
pub(super) async fn observe(gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Metadata> {
    let (moves, ids) = (run.flights.all(), Vec::from_iter(run.flights.partitions()));
    if moves.is_empty() {
        return Ok(Metadata::default());
    }
    let metadata = gate.cluster.metadata(Scope::Partitions(&ids)).await?;
    let mut storage = Storage::default();
    if moves.iter().any(|known| known.between_dirs.is_some()) {
        storage = gate.cluster.kafka()?.storage(Scope::Partitions(&ids)).await?;
    }
    let now = gate.runner.now();
    let (earlier, mut on_both_lists) = (run.flights.on_both_lists(), BTreeMap::new());
    let mut changed = Vec::new();
    for known in &moves {
        let stale = || {
            let first_seen = earlier.get(&known.seq).copied().unwrap_or(now);
            on_both_lists.insert(known.seq, first_seen);
            since(first_seen, now) < 3 * LATE
        };
        let same_topic = metadata.topic(&known.partition.topic).is_some_and(|it| it.id == known.topic_id);
        let state = match (metadata.partition(&known.partition).filter(|_| same_topic), &known.between_dirs) {
            (Some(partition), None) => between_brokers(known, partition, now, stale),
            (Some(partition), Some(change)) if partition.replicas.contains(&change.broker) => {
                between_dirs(known, change, metadata.is_alive(change.broker), &storage, now)
            }
            _ => MoveState::Lost,
        };
        if state != known.state {
            surprise(known, state).into_iter().for_each(|message| run.note(now, Level::Warn, message));
            changed.push(known.with_state(state, now));
        }
    }
    run.flights.set_on_both_lists(on_both_lists);
    if !changed.is_empty() {
        gate.commit(Some(run), vec![Write::Moves(run.id, changed)]).await?;
    }
    Ok(metadata)
}
