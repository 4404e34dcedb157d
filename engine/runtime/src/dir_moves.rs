//! Follows a run's moves between two directories of a broker to their end, and cancels them.

use kastellan_model::host::{HostResult, Level, Refusals};
use kastellan_model::{Metadata, PartitionId, Scope, Storage, Timestamp};
use kastellan_records::{ActionKind, DirChange, Move, MoveState, Target, Write};
use serde_json::json;

use crate::actions::{Acting, Intent, LATE};
use crate::moves::with_state;
use crate::runs::ActiveRun;
use crate::since;

/// What the cluster shows of a move that was in flight.
fn observe(
    known: &Move,
    change: &DirChange,
    metadata: &Metadata,
    storage: &Storage,
    now: Timestamp,
) -> MoveState {
    let (id, broker) = (&known.partition, change.broker);
    let same_topic = metadata.topic(&id.topic).is_some_and(|topic| topic.id == known.topic_id);
    if !same_topic || !metadata.partition(id).is_some_and(|partition| partition.replicas.contains(&broker)) {
        return MoveState::Lost;
    }
    if storage.dirs.iter().all(|dir| dir.broker != broker) {
        // A cancel cannot reach a dead broker, and no run waits for one.
        let given_up = known.state == MoveState::Cancelling && !metadata.is_alive(broker);
        return if given_up { MoveState::Lost } else { known.state };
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

impl Acting<'_> {
    /// Records what has become of the moves, and finishes the cancels that are under way.
    pub async fn settle_dir_moves(&self, run: &ActiveRun) -> HostResult<Refusals> {
        self.observe_dir_moves(run).await?;
        let mut cancelling = run.dir_moves();
        cancelling.retain(|known| known.state == MoveState::Cancelling);
        if cancelling.is_empty() {
            return Ok(Refusals::new());
        }
        self.check_claim().await?;
        let (kafka, mut refusals) = (self.cluster.kafka()?, Refusals::new());
        for Move { partition, between_dirs, .. } in cancelling {
            let Some(DirChange { broker, from, to }) = between_dirs else { continue };
            let target = Target::Replica { partition: partition.clone(), broker };
            let intent = Intent { kind: ActionKind::Cancel, target, before: json!(to), after: json!(from) };
            // Kafka drops the copy when it is given the directory that the replica is in.
            let send = async { Ok(vec![kafka.set_log_dir(&partition, broker, &from).await]) };
            let outcome = self.perform(run, vec![intent], send).await?.pop();
            refusals.extend(outcome.and_then(Result::err).map(|error| (partition, error.into())));
        }
        self.observe_dir_moves(run).await?;
        Ok(refusals)
    }

    async fn observe_dir_moves(&self, run: &ActiveRun) -> HostResult<()> {
        let moves = run.dir_moves();
        let mut ids: Vec<PartitionId> = moves.iter().map(|known| known.partition.clone()).collect();
        ids.dedup();
        if ids.is_empty() {
            return Ok(());
        }
        let metadata = self.cluster.metadata(Scope::Partitions(&ids)).await?;
        let storage = self.cluster.kafka()?.storage(Scope::Partitions(&ids)).await?;
        let (now, mut changed) = (self.runner.now(), Vec::new());
        for known in &moves {
            let Some(change) = &known.between_dirs else { continue };
            let state = observe(known, change, &metadata, &storage, now);
            if state == MoveState::Lost {
                let (id, DirChange { broker, to, .. }) = (&known.partition, change);
                let message = format!(
                    "the move of {id} to {to} on broker {broker} is no longer followed: the broker is down, or the \
                     replica was deleted or sent elsewhere"
                );
                run.note(now, Level::Warn, message);
            }
            changed.extend((state != known.state).then(|| with_state(known, state, now)));
        }
        if changed.is_empty() {
            return Ok(());
        }
        self.commit(Some(run), vec![Write::Moves(run.id, changed)]).await
    }

    pub async fn cancel_dir_moves(
        &self,
        run: &ActiveRun,
        chosen: impl Fn(&Move) -> bool,
    ) -> HostResult<Refusals> {
        self.observe_dir_moves(run).await?;
        let now = self.runner.now();
        let cancelling: Vec<Move> = (run.dir_moves().iter())
            .filter(|known| known.state != MoveState::Cancelling && chosen(known))
            .map(|known| with_state(known, MoveState::Cancelling, now))
            .collect();
        if !cancelling.is_empty() {
            self.commit(Some(run), vec![Write::Moves(run.id, cancelling)]).await?;
        }
        self.settle_dir_moves(run).await
    }
}
