//! Cancels a move, between brokers or between directories.

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use kastellan_model::guardrails::judge_cancel;
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, GrantKind, Metadata, Outcomes, Partition, PartitionId, Replicas,
    Scope, TopicName, show_brokers,
};
use kastellan_records::{Action, ActionKind, DirChange, Move, MoveState, Target};

use super::values;
use crate::clusters::ManagedCluster;
use crate::gate::{Batch, Change, Consent, Entry, Gate, Need, Request, Sight, Upkeep, Verdict, Wire, each};
use crate::moves::same_set;
use crate::runs::ActiveRun;

/// Refuses a cancel that could lose data, or would stop writes.
pub(crate) struct CancelJudge(HashMap<TopicName, usize>);

impl CancelJudge {
    pub async fn new(cluster: &ManagedCluster, metadata: &Metadata) -> HostResult<Self> {
        // The config matters only where a cancel would take replicas out of the ISR.
        let matters = metadata.partitions().any(|(_, it)| it.adding.iter().any(|new| it.isr.contains(new)));
        Ok(Self(if matters { cluster.kafka()?.min_isr(metadata).await? } else { HashMap::new() }))
    }

    pub fn judge(&self, id: &PartitionId, partition: &Partition) -> HostResult<()> {
        judge_cancel(id, partition, self.0.get(&id.topic).copied().unwrap_or(1))
    }
}

/// The moves that other tools have started. A run cancels its own as upkeep.
pub(crate) struct CancelOthers {
    pub partitions: Vec<PartitionId>,
    pub replicas: Vec<(PartitionId, BrokerId)>,
}

#[async_trait]
impl Request for CancelOthers {
    type Change = Cancel;

    fn needs(&self) -> Vec<Need<'_>> {
        let ids = self.partitions.iter().chain(self.replicas.iter().map(|(id, _)| id));
        Need::topics(GrantKind::Reassign, ids.map(|id| &*id.topic))
    }

    async fn judge(&mut self, gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Verdict<Cancel>> {
        gate.leases().refuse_if_held().await?;
        let metadata = gate.cluster.metadata(Scope::Partitions(&self.partitions)).await?;
        let (judge, rules) = (CancelJudge::new(gate.cluster, &metadata).await?, run.guardrails());
        let runs = gate.runner.runs.on(gate.cluster);
        let owners: HashMap<PartitionId, _> =
            runs.iter().flat_map(|run| run.flights.partitions().into_iter().map(|id| (id, run.id))).collect();
        let is_free = |id: &PartitionId| match owners.get(id) {
            Some(run) => Err(HostError::new(
                ErrorCode::Guardrail,
                format!("{id}: run {run} moves it; cancel that run"),
            )),
            None => rules.judge_topic(&id.topic),
        };
        let mut verdict = Verdict::from(Vec::new());
        for (id, now) in metadata.partitions().filter(|(_, partition)| partition.is_moving()) {
            match is_free(&id).and_then(|()| judge.judge(&id, now)) {
                Ok(()) => {
                    let known = Move::starting(id, now.originals(), now.target(), gate.runner.now());
                    verdict.changes.push(Cancel::of(known, now.replicas.clone()));
                }
                Err(error) => verdict.refused.push((id, error)),
            }
        }
        let ids: Vec<PartitionId> = self.replicas.iter().map(|(id, _)| id.clone()).collect();
        if !ids.is_empty() {
            let storage = gate.cluster.kafka()?.storage(Scope::Partitions(&ids)).await?;
            for (id, broker) in BTreeSet::from_iter(self.replicas.drain(..)) {
                let dir = |future| storage.dir_of(&id, broker, future).map(str::to_owned);
                let Some((from, to)) = dir(false).zip(dir(true)) else { continue };
                match is_free(&id) {
                    Ok(()) => verdict.changes.push(Cancel::BetweenDirs(id, DirChange { broker, from, to })),
                    Err(error) => verdict.refused.push((id, error)),
                }
            }
        }
        Ok(verdict)
    }
}

pub(crate) enum Cancel {
    /// Kafka's cancel loses the order of the replicas, so that is restored afterwards.
    BetweenBrokers {
        /// Its number is 0 if it is another tool's.
        known: Move,
        replicas: Replicas,
        /// Set by the sending: the move is cancelled, and Kafka refuses its original order.
        unordered: bool,
    },
    BetweenDirs(PartitionId, DirChange),
}

impl Cancel {
    /// `replicas` are those that the partition has now.
    pub fn of(known: Move, replicas: Replicas) -> Self {
        match known.between_dirs {
            Some(change) => Self::BetweenDirs(known.partition, change),
            None => Self::BetweenBrokers { known, replicas, unordered: false },
        }
    }
}

/// Gives each move's outcome, and whether it is that of a reordering.
async fn put_back(moves: &[&Move], wire: &Wire<'_>) -> ClusterResult<Vec<(ClusterResult<()>, bool)>> {
    if moves.is_empty() {
        return Ok(Vec::new());
    }
    let ids: Vec<PartitionId> = moves.iter().map(|known| known.partition.clone()).collect();
    let cancelled = each(wire.kafka.cancel(&ids).await, ids.len());
    let mut outcomes: Vec<_> = cancelled.into_iter().map(|outcome| (outcome, false)).collect();
    let metadata = wire.kafka.metadata(Scope::Partitions(&ids)).await?;
    let (mut places, mut reorders) = (Vec::new(), Vec::new());
    for (at, Move { partition: id, original, target, .. }) in moves.iter().enumerate() {
        let Some(now) = metadata.partition(id).filter(|it| outcomes[at].0.is_ok() && !it.is_moving()) else {
            continue;
        };
        if now.replicas == *target {
            outcomes[at].0 =
                Err(ClusterError::Refused(format!("{id} had just reached its target, and stays there")));
        } else if now.replicas != *original && same_set(&now.replicas, original) {
            places.push(at);
            reorders.push((id.clone(), original.clone()));
        }
    }
    if !reorders.is_empty() {
        for (at, outcome) in
            places.into_iter().zip(each(wire.kafka.reassign(&reorders).await, reorders.len()))
        {
            outcomes[at] = (outcome, true);
        }
    }
    Ok(outcomes)
}

impl Upkeep for Cancel {}

#[async_trait]
impl Change for Cancel {
    fn entry(&self) -> Entry {
        match self {
            Self::BetweenBrokers { known, replicas, .. } => Entry::new(
                ActionKind::Cancel,
                Target::Partition(known.partition.clone()),
                replicas,
                &known.original,
            ),
            Self::BetweenDirs(partition, DirChange { broker, from, to }) => {
                let replica = Target::Replica { partition: partition.clone(), broker: *broker };
                Entry::new(ActionKind::Cancel, replica, to, from)
            }
        }
    }

    fn read(action: &Action) -> Option<Self> {
        let partition = action.target.partition()?.clone();
        if let Target::Replica { broker, .. } = action.target {
            let (to, from) = values(action)?;
            return Some(Self::BetweenDirs(partition, DirChange { broker, from, to }));
        }
        let (replicas, original): (Replicas, _) = values(action)?;
        Some(Self::of(Move::starting(partition, original, replicas.clone(), action.at), replicas))
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let between_brokers = changes.iter().filter_map(|change| match change {
            Self::BetweenBrokers { known, .. } => Some(known),
            Self::BetweenDirs(..) => None,
        });
        let mut answers = put_back(&between_brokers.collect::<Vec<_>>(), wire).await?.into_iter();
        let mut outcomes = Vec::new();
        for change in changes {
            match change {
                Self::BetweenBrokers { unordered, .. } => {
                    outcomes.extend(answers.next().map(|(outcome, reordering)| {
                        *unordered = reordering && outcome.as_ref().is_err_and(|it| !it.outcome_unknown());
                        outcome
                    }))
                }
                // Kafka drops the copy when it is given the directory that the replica is in.
                Self::BetweenDirs(id, it) => {
                    outcomes.push(wire.kafka.set_log_dir(id, it.broker, &it.from).await)
                }
            }
        }
        Ok(outcomes)
    }

    /// Kafka refuses any list that keeps an unregistered broker, and would for ever.
    fn after_send(&self, outcome: &ClusterResult<()>, batch: &mut Batch<'_>) {
        let (Self::BetweenBrokers { known, unordered: true, .. }, Err(error)) = (self, outcome) else {
            return;
        };
        let (id, order) = (&known.partition, show_brokers(&known.original));
        batch.warn(format!("{id} is back on its replicas, but not in the order {order}: {error}"));
        if known.seq != 0 {
            batch.save_move(known.with_state(MoveState::Cancelled, batch.now));
        }
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(match self {
            Self::BetweenBrokers { known, .. } => {
                let now = sight.metadata.partition(&known.partition);
                Some(now.is_some_and(|now| !now.is_moving() && now.replicas == known.original))
            }
            Self::BetweenDirs(id, change) => {
                let dir = |future| sight.storage.dir_of(id, change.broker, future);
                dir(false).map(|now| now == change.from && dir(true).is_none())
            }
        })
    }

    fn consent(&self) -> Consent {
        Consent::Free
    }

    fn is_revertible(&self) -> bool {
        false
    }
}
