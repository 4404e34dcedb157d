//! Follows a run's moves to their end, and cancels them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kastellan_model::guardrails::judge_cancel;
use kastellan_model::host::{HostResult, Level, Refusals};
use kastellan_model::{BrokerId, Metadata, PartitionId, Replicas, Scope, Timestamp, TopicName, show_brokers};
use kastellan_records::{ActionKind, Move, MoveState, Target, Write};
use serde_json::json;

use crate::actions::{Acting, Intent, LATE, each, marked};
use crate::runs::ActiveRun;
use crate::since;

fn set(brokers: &[BrokerId]) -> BTreeSet<BrokerId> {
    brokers.iter().copied().collect()
}

/// What the cluster shows of a move that was in flight. `stale` says whether a broker may still be behind.
fn observe(known: &Move, metadata: &Metadata, now: Timestamp, stale: impl FnOnce() -> bool) -> MoveState {
    let same_topic = metadata.topic(&known.partition.topic).is_some_and(|topic| topic.id == known.topic_id);
    let Some(partition) = metadata.partition(&known.partition).filter(|_| same_topic) else {
        return MoveState::Lost;
    };
    let replicas = set(&partition.replicas);
    if partition.is_moving() {
        match known.state {
            _ if set(&partition.target()) != set(&known.target) => MoveState::Lost,
            MoveState::Starting => MoveState::Copying,
            state => state,
        }
    } else if partition.replicas == known.target {
        MoveState::Done
    } else if partition.replicas == known.original {
        // So soon after it was sent, the move may yet show up.
        let may_yet_start = known.state != MoveState::Cancelling && since(known.started_at, now) < LATE;
        if may_yet_start { known.state } else { MoveState::Cancelled }
    } else if replicas == set(&known.original) {
        // Cancelled, by whichever tool, and Kafka has not restored the order.
        MoveState::Cancelling
    } else if replicas == set(&known.target) {
        MoveState::Done
    } else if replicas == &set(&known.original) | &set(&known.target) && stale() {
        // The controller has ended the move, and the broker that answered has yet to hear.
        known.state
    } else {
        MoveState::Lost
    }
}

pub(crate) fn with_state(known: &Move, state: MoveState, now: Timestamp) -> Move {
    Move { state, finished_at: (!state.in_flight()).then_some(now), ..known.clone() }
}

impl Acting<'_> {
    /// Records what has become of the run's moves, and finishes the cancels that are under way.
    pub async fn settle_moves(&self, run: &ActiveRun) -> HostResult<Refusals> {
        let metadata = self.observe_moves(run).await?;
        let cancelling = run.moves().iter().any(|known| known.state == MoveState::Cancelling);
        let min_isr = if cancelling { self.min_isr_for_cancels(&metadata).await? } else { HashMap::new() };
        let mut refusals = Refusals::new();
        let (mut cancels, mut reorders) = (Vec::new(), Vec::new());
        for known in run.moves().into_iter().filter(|known| known.state == MoveState::Cancelling) {
            let Some(partition) = metadata.partition(&known.partition) else { continue };
            match judge_cancel(
                &known.partition,
                partition,
                min_isr.get(&known.partition.topic).copied().unwrap_or(1),
            ) {
                Err(error) => refusals.push((known.partition, error)),
                Ok(()) if partition.is_moving() => cancels.push((known, partition.replicas.clone())),
                Ok(()) if set(&partition.replicas) == set(&known.original) => {
                    reorders.push((known, partition.replicas.clone()));
                }
                Ok(()) => {}
            }
        }
        if !cancels.is_empty() || !reorders.is_empty() {
            self.check_claim().await?;
            cancels.extend(reorders);
            refusals.extend(self.put_back(run, cancels).await?);
            self.observe_moves(run).await?;
        }
        Ok(refusals)
    }

    /// The config matters only where a cancel would take replicas out of the ISR.
    async fn min_isr_for_cancels(&self, metadata: &Metadata) -> HostResult<HashMap<TopicName, usize>> {
        if !metadata.partitions().any(|(_, it)| it.adding.iter().any(|broker| it.isr.contains(broker))) {
            return Ok(HashMap::new());
        }
        Ok((self.cluster.kafka()? as std::sync::Arc<dyn kastellan_model::Cluster>).min_isr(metadata).await?)
    }

    async fn observe_moves(&self, run: &ActiveRun) -> HostResult<Metadata> {
        let moves = run.moves();
        if moves.is_empty() {
            return Ok(Metadata::default());
        }
        let ids: Vec<PartitionId> = moves.iter().map(|known| known.partition.clone()).collect();
        let metadata = self.cluster.metadata(Scope::Partitions(&ids)).await?;
        let now = self.runner.now();
        let (earlier, mut doubts) = (std::mem::take(&mut run.memory().doubts), BTreeMap::new());
        let mut changed = Vec::new();
        for known in &moves {
            let stale = || {
                since(
                    *doubts.entry(known.seq).or_insert(earlier.get(&known.seq).copied().unwrap_or(now)),
                    now,
                ) < 3 * LATE
            };
            let state = observe(known, &metadata, now, stale);
            let (id, target) = (&known.partition, || show_brokers(&known.target));
            match (known.state, state) {
                (before, after) if before == after => continue,
                (_, MoveState::Lost) => {
                    let message = format!(
                        "{id} was deleted, or sent elsewhere by another tool, on its way to {}",
                        target()
                    );
                    run.note(now, Level::Warn, message);
                }
                (MoveState::Copying, MoveState::Cancelled | MoveState::Cancelling) => {
                    run.note(
                        now,
                        Level::Warn,
                        format!("another tool cancelled the move of {id} to {}", target()),
                    );
                }
                _ => {}
            }
            changed.push(with_state(known, state, now));
        }
        run.memory().doubts = doubts;
        if !changed.is_empty() {
            self.commit(Some(run), vec![Write::Moves(run.id, changed)]).await?;
        }
        Ok(metadata)
    }

    /// Cancels, and then restores the order that a cancel loses. Each move comes with its present replicas.
    async fn put_back(&self, run: &ActiveRun, moves: Vec<(Move, Replicas)>) -> HostResult<Refusals> {
        let intent = |(known, now): &(Move, Replicas)| Intent {
            kind: ActionKind::Cancel,
            target: Target::Partition(known.partition.clone()),
            before: json!(now),
            after: json!(known.original),
        };
        let actions = self.draft(run, moves.iter().map(intent).collect(), None);
        self.commit(Some(run), vec![Write::Actions(run.id, actions.clone())]).await?;

        let kafka = self.cluster.kafka()?;
        let ids: Vec<PartitionId> = moves.iter().map(|(known, _)| known.partition.clone()).collect();
        let mut outcomes = each(kafka.cancel(&ids).await, ids.len());
        let metadata = self.cluster.metadata(Scope::Partitions(&ids)).await?;
        let (mut places, mut reorders, mut unordered) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (known, _)) in moves.iter().enumerate() {
            let Some(now) = metadata.partition(&known.partition).filter(|_| outcomes[at].is_ok()) else {
                continue;
            };
            if now.replicas == known.target {
                let finished = format!("{} had just reached its target, and stays there", known.partition);
                outcomes[at] = Err(kastellan_model::ClusterError::Refused(finished));
            } else if !now.is_moving()
                && now.replicas != known.original
                && set(&now.replicas) == set(&known.original)
            {
                places.push(at);
                reorders.push((known.partition.clone(), known.original.clone()));
            }
        }
        if !reorders.is_empty() {
            for (at, outcome) in places.into_iter().zip(each(kafka.reassign(&reorders).await, reorders.len()))
            {
                // Kafka refuses any list that keeps an unregistered broker, and would for ever.
                if let Some(error) = outcome.as_ref().err().filter(|error| !error.outcome_unknown()) {
                    let (known, now) = (&moves[at].0, self.runner.now());
                    let order = show_brokers(&known.original);
                    run.note(
                        now,
                        Level::Warn,
                        format!(
                            "{} is back on its replicas, but not in the order {order}: {error}",
                            known.partition
                        ),
                    );
                    unordered.push(with_state(known, MoveState::Cancelled, now));
                }
                outcomes[at] = outcome;
            }
        }
        self.commit(Some(run), vec![marked(run, actions, &outcomes), Write::Moves(run.id, unordered)])
            .await?;
        Ok(ids
            .into_iter()
            .zip(outcomes)
            .filter_map(|(id, outcome)| Some((id, outcome.err()?.into())))
            .collect())
    }

    /// Stops following the run's moves, on a cluster that is no longer this engine's.
    pub async fn disown_moves(&self, run: &ActiveRun) -> HostResult<()> {
        let moves = [run.moves(), run.dir_moves()].concat();
        let lost = moves.iter().map(|known| with_state(known, MoveState::Lost, self.runner.now())).collect();
        self.commit(Some(run), vec![Write::Moves(run.id, lost)]).await
    }

    /// Cancels those of the run's moves that `chosen` picks, where that loses no data and stops no writes.
    pub async fn cancel_moves(
        &self,
        run: &ActiveRun,
        chosen: impl Fn(&Move) -> bool,
    ) -> HostResult<Refusals> {
        let metadata = self.observe_moves(run).await?;
        let min_isr = self.min_isr_for_cancels(&metadata).await?;
        let now = self.runner.now();
        let (mut refusals, mut cancelling) = (Refusals::new(), Vec::new());
        for known in run.moves().iter().filter(|known| known.state != MoveState::Cancelling && chosen(known))
        {
            let Some(partition) = metadata.partition(&known.partition) else { continue };
            // One that was sent and has not shown up cannot be cancelled yet, and must not be forgotten.
            if !partition.is_moving() && partition.replicas == known.original {
                continue;
            }
            match judge_cancel(
                &known.partition,
                partition,
                min_isr.get(&known.partition.topic).copied().unwrap_or(1),
            ) {
                Ok(()) => cancelling.push(with_state(known, MoveState::Cancelling, now)),
                Err(error) => refusals.push((known.partition.clone(), error)),
            }
        }
        if !cancelling.is_empty() {
            self.commit(Some(run), vec![Write::Moves(run.id, cancelling)]).await?;
        }
        refusals.extend(self.settle_moves(run).await?);
        refusals.extend(self.cancel_dir_moves(run, chosen).await?);
        Ok(refusals)
    }
}
