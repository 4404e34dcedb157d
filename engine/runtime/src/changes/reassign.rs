//! Starts moves between brokers.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use async_trait::async_trait;
use kastellan_model::guardrails::{MoveFacts, MoveJudge};
use kastellan_model::host::{ErrorCode, HostError, HostResult, Refusals};
use kastellan_model::{
    BrokerId, ClusterResult, GrantKind, Outcomes, PartitionId, Replicas, TopicName, show_brokers,
};
use kastellan_records::{Action, ActionKind, Move, MoveState, Target};

use super::elect::Elect;
use super::log_dir::LogDir;
use super::{invalid, values};
use crate::Runner;
use crate::gate::{self, Admitted, Batch, Change, Entry, Gate, Need, Request, Sent, Sight, Verdict, Wire};
use crate::leases::MAX_OWN_LIST_BYTES;
use crate::moves;
use crate::runs::ActiveRun;
use crate::text::some_of;

fn busy(message: String) -> HostError {
    HostError::new(ErrorCode::Busy, message)
}

/// What a move adds to its topic's list of throttled senders.
fn list_bytes(known: &Move) -> usize {
    let senders = known.original.iter().copied().chain(known.destinations());
    senders.map(|broker| format!("{}:{broker},", known.partition.partition).len()).sum()
}

pub(crate) struct StartMoves {
    targets: Vec<(PartitionId, Replicas)>,
    /// Whether the number of a partition's replicas may change.
    resize: bool,
    /// From the judging: what it read, and the directories that it chose for new replicas.
    judged: Option<(MoveFacts, Vec<LogDir>)>,
}

impl StartMoves {
    pub fn new(targets: Vec<(PartitionId, Replicas)>, resize: bool) -> Self {
        Self { targets, resize, judged: None }
    }

    async fn facts(&self, run: &ActiveRun) -> HostResult<MoveFacts> {
        moves::facts(run, self.targets.iter().map(|(id, _)| id.clone()).collect()).await
    }

    /// Judges the targets as a whole plan, and changes nothing.
    pub async fn rehearse(self, runner: &Runner, run: &ActiveRun) -> HostResult<Refusals> {
        gate::authorize(run, &self.needs())?;
        self.check(run)?;
        let facts = self.facts(run).await?;
        let copies = |(id, target): &(PartitionId, Replicas)| {
            let now = facts.metadata.partition(id);
            now.is_some_and(|now| target.iter().any(|broker| !now.originals().contains(broker)))
        };
        if self.targets.iter().any(copies) {
            run.flights.expect_copies();
            Gate::enter_locally(runner, &run.cluster).await.leases().refuse_if_held().await?;
        }
        let (rules, marks) = (run.guardrails(), run.cluster.marks());
        let mut judge = MoveJudge::new(&rules, &marks, &facts);
        self.targets.iter().for_each(|(id, target)| judge.count_freed(id, target));
        let refusal = |(id, target): (PartitionId, Replicas)| {
            judge.admit(&id, &target, self.resize).err().map(|error| (id, error))
        };
        Ok(self.targets.into_iter().filter_map(refusal).collect())
    }
}

#[async_trait]
impl Request for StartMoves {
    type Change = Reassign;

    fn needs(&self) -> Vec<Need<'_>> {
        Need::topics(GrantKind::Reassign, self.targets.iter().map(|(id, _)| &*id.topic))
    }

    fn check(&self, _: &ActiveRun) -> HostResult<bool> {
        if self.targets.is_sorted_by(|a, b| a.0 < b.0) {
            return Ok(true);
        }
        let mut seen = BTreeSet::new();
        match self.targets.iter().find(|(id, _)| !seen.insert(id)) {
            Some((id, _)) => Err(invalid(format!("{id} is given two targets"))),
            None => Ok(true),
        }
    }

    async fn judge(&mut self, gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Verdict<Reassign>> {
        let facts = self.facts(run).await?;
        let others = moves::of_other_tools(gate.runner, run, &facts.moving);
        if !others.is_empty() {
            // Another tool is waited for, but another Kastellan is not.
            gate.leases().refuse_if_held().await?;
        }
        let (rules, marks) = (run.guardrails(), gate.cluster.marks());
        let mut admission = Admission::new(run, &facts, MoveJudge::new(&rules, &marks, &facts), others);
        let mut verdict = Verdict::from(Vec::new());
        for (id, target) in std::mem::take(&mut self.targets) {
            match admission.admit(&id, target, self.resize, gate.runner) {
                Ok(admitted) => verdict.changes.extend(admitted.map(Reassign)),
                Err(error) => verdict.refused.push((id, error)),
            }
        }
        let steered =
            admission.judge.steered.into_iter().map(|(id, broker, to)| LogDir::place(id, broker, to));
        let steered = steered.collect();
        self.judged = Some((facts, steered));
        Ok(verdict)
    }

    async fn prepare(&mut self, admitted: &Admitted<'_>, verdict: &mut Verdict<Reassign>) -> HostResult<()> {
        let (Admitted { gate, run }, Verdict { changes, refused }) = (admitted, verdict);
        let copies = |it: &Reassign| it.0.destinations().next().is_some();
        let Some((facts, steered)) = self.judged.take().filter(|_| changes.iter().any(copies)) else {
            return Ok(());
        };
        match moves::begin_copying(gate, run).await {
            Err(error) if error.code == ErrorCode::Busy => {
                refused.extend(
                    changes.extract_if(.., |it| copies(it)).map(|it| (it.0.partition, error.clone())),
                );
                return Ok(());
            }
            begun => begun?,
        }
        let mut unplaced = admitted.send_first(steered).await?;
        unplaced.dedup_by(|a, b| a.0 == b.0);
        changes.retain(|it| unplaced.iter().all(|(id, _)| *id != it.0.partition));
        refused.extend(unplaced);
        let moves: Vec<Move> = changes.iter().map(|it| it.0.clone()).collect();
        gate.leases().sync_throttles(run, &moves, "for the moves about to start").await?;
        gate.leases().keep_writable(run, &moves, &facts).await?;
        // Setting the throttles takes a while, in which another Kastellan may have taken over and lifted them.
        gate.leases().check_claim().await
    }

    async fn conclude(&mut self, _: &Gate<'_>, run: &ActiveRun, sent: &[Sent<Reassign>]) -> HostResult<()> {
        let started = sent.iter().filter(|it| it.outcome.is_ok());
        run.flights.forget_placements(&started.map(|it| &it.change.0.partition).collect());
        Ok(())
    }
}

/// Sorts one call's targets into the moves to send, the refused, and those with nothing to do.
struct Admission<'a> {
    facts: &'a MoveFacts,
    judge: MoveJudge<'a>,
    to_copy: kastellan_model::Storage,
    own: BTreeMap<PartitionId, Move>,
    others: BTreeMap<BrokerId, Vec<PartitionId>>,
    list_bytes: HashMap<TopicName, usize>,
}

impl<'a> Admission<'a> {
    fn new(
        run: &ActiveRun,
        facts: &'a MoveFacts,
        judge: MoveJudge<'a>,
        others: BTreeMap<BrokerId, Vec<PartitionId>>,
    ) -> Self {
        let mut to_copy = facts.storage.clone();
        run.trims.subtract_remains(&mut to_copy);
        let (mut own, mut listed) = (BTreeMap::new(), HashMap::new());
        for known in run.flights.between_brokers() {
            *listed.entry(known.partition.topic.clone()).or_default() += list_bytes(&known);
            own.insert(known.partition.clone(), known);
        }
        Self { facts, judge, to_copy, own, others, list_bytes: listed }
    }

    fn admit(
        &mut self,
        id: &PartitionId,
        target: Replicas,
        resize: bool,
        runner: &Runner,
    ) -> HostResult<Option<Move>> {
        let metadata = &self.facts.metadata;
        let (Some(topic), Some(partition)) = (metadata.topic(&id.topic), metadata.partition(id)) else {
            return self.judge.admit(id, &target, resize).map(|()| None);
        };
        match self.own.get(id) {
            Some(known) if known.state == MoveState::Cancelling => {
                return Err(busy(format!("{id} is being cancelled")));
            }
            Some(known) if known.target != target => {
                let message =
                    format!("{id}: it is moving to {}; cancel that first", show_brokers(&known.target));
                return Err(HostError::new(ErrorCode::Guardrail, message));
            }
            // Only one that was journaled and may never have been sent is sent again.
            Some(known) if known.state != MoveState::Starting || partition.replicas != known.original => {
                return Ok(None);
            }
            None if partition.is_moving() => {
                return Err(busy(format!("{id} is being moved by another run or tool")));
            }
            None if partition.replicas == target => return Ok(None),
            _ => {}
        }
        let new = Move {
            seq: self.own.get(id).map_or(0, |known| known.seq),
            topic_id: topic.id.clone(),
            size_bytes: self.to_copy.size(id),
            ..Move::starting(id.clone(), partition.replicas.clone(), target, runner.now())
        };
        if new.destinations().next().is_some() {
            self.judge.judge_cap(id)?;
            let mut brokers = new.destinations().chain(partition.leader);
            if let Some((broker, theirs)) = brokers.find_map(|it| self.others.get_key_value(&it)) {
                let theirs = some_of(theirs);
                return Err(busy(format!("waiting for another tool's moves on broker {broker}: {theirs}")));
            }
            let listed = self.list_bytes.entry(id.topic.clone()).or_default();
            *listed += list_bytes(&new);
            if *listed > MAX_OWN_LIST_BYTES {
                let topic = &id.topic;
                return Err(busy(format!(
                    "topic {topic} has as many moves as Kafka's throttle lists can hold"
                )));
            }
        }
        self.judge.admit(id, &new.target, resize).map(|()| Some(new))
    }
}

pub(crate) struct Reassign(Move);

#[async_trait]
impl Change for Reassign {
    fn entry(&self) -> Entry {
        let Move { partition, original, target, .. } = &self.0;
        Entry::new(ActionKind::Reassign, Target::Partition(partition.clone()), original, target)
    }

    fn read(action: &Action) -> Option<Self> {
        let (original, target) = values(action)?;
        Some(Self(Move::starting(action.target.partition()?.clone(), original, target, action.at)))
    }

    fn before_send(&mut self, seq: u64, batch: &mut Batch<'_>) {
        moves::journal_start(&mut self.0, seq, batch);
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let targets: Vec<_> =
            changes.iter().map(|it| (it.0.partition.clone(), it.0.target.clone())).collect();
        wire.kafka.reassign(&targets).await
    }

    fn after_send(&self, outcome: &ClusterResult<()>, batch: &mut Batch<'_>) {
        moves::journal_answer(&self.0, outcome, batch);
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(Some(sight.metadata.partition(&self.0.partition).is_some_and(|now| now.target() == self.0.target)))
    }

    /// The election of its first replica, which a dry run may not need.
    fn implies(&self) -> Vec<Entry> {
        let (partition, preferred) = (self.0.partition.clone(), self.0.target.first().copied());
        vec![Elect { partition, leader: None, preferred }.entry()]
    }

    /// A rollback plans the way back from the record of the move, which knows whether it finished.
    fn is_revertible(&self) -> bool {
        false
    }
}
