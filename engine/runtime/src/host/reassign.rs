//! Starting and cancelling moves between brokers, and cordons.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kastellan_model::guardrails::{MoveFacts, MoveJudge, why_min_isr_is_fixed};
use kastellan_model::host::{ErrorCode, HostError, HostResult, Refusals};
use kastellan_model::{BrokerId, GrantKind, Mark, PartitionId, Replicas, Scope, TopicName, show_brokers};
use kastellan_records::{ActionKind, Move, MoveState, Target, Write};
use serde_json::{Value, json};

use super::{StepHost, invalid};
use crate::actions::{Acting, Intent, each, marked, unjournaled};
use crate::leases::MAX_OWN_LIST_BYTES;
use crate::moves::with_state;
use crate::text::some_of;

type Targets = Vec<(PartitionId, Replicas)>;

fn busy(message: String) -> HostError {
    HostError::new(ErrorCode::Busy, message)
}

/// What a move adds to its topic's list of throttled senders.
fn list_bytes(known: &Move) -> usize {
    let senders = known.original.iter().copied().chain(known.destinations());
    senders.map(|broker| format!("{}:{broker},", known.partition.partition).len()).sum()
}

fn intent(known: &Move) -> Intent {
    let target = Target::Partition(known.partition.clone());
    Intent { kind: ActionKind::Reassign, target, before: json!(known.original), after: json!(known.target) }
}

impl StepHost {
    fn may_move(&self, targets: &Targets) -> HostResult<()> {
        self.granted(GrantKind::Reassign, targets.iter().map(|(id, _)| &*id.topic))?;
        let mut seen = BTreeSet::new();
        match targets.iter().find(|(id, _)| !seen.insert(id)) {
            Some((id, _)) => Err(invalid(format!("{id} is given two targets"))),
            None => Ok(()),
        }
    }

    pub(super) async fn facts(&self, mut ids: Vec<PartitionId>) -> HostResult<MoveFacts> {
        let (cluster, kafka) = (&self.run.cluster, self.run.cluster.kafka()?);
        let (mut metadata, moving) =
            futures::try_join!(cluster.metadata(Scope::Partitions(&ids)), cluster.metadata(Scope::Moving))?;
        self.add_missing_brokers(&mut metadata);
        let mut in_flight = self.run.in_flight();
        in_flight.extend(moving.partitions().map(|(id, _)| id));
        ids.extend(in_flight.into_iter().filter(|id| metadata.partition(id).is_none()));
        let (storage, mut min_isr) = futures::try_join!(
            kafka.storage(Scope::Partitions(&ids)),
            (&*kafka as &dyn kastellan_model::Cluster).min_isr(&metadata)
        )?;
        let mut short = Vec::new();
        for topic in &metadata.topics {
            let Some(value) = min_isr.get_mut(&topic.name) else { continue };
            if topic.partitions.iter().any(|partition| partition.min_isr(*value) < *value) {
                short.push(topic.name.clone());
            }
            *value = cluster.min_isr_beneath(&topic.name, *value);
        }
        let short =
            if short.is_empty() { Vec::new() } else { cluster.metadata(Scope::Topics(&short)).await?.topics };
        let min_isr_fixed = short
            .iter()
            .filter_map(|topic| Some((topic.name.clone(), why_min_isr_is_fixed(topic)?)))
            .collect();
        let placed = self.run.memory().placed.clone();
        Ok(MoveFacts { metadata, moving, storage, min_isr, min_isr_fixed, placed })
    }

    pub(super) async fn check_plan(&self, targets: Targets, resize: bool) -> HostResult<Refusals> {
        self.may_move(&targets)?;
        let facts = self.facts(targets.iter().map(|(id, _)| id.clone()).collect()).await?;
        let (rules, marks) = (self.guardrails(), self.run.cluster.state().record.marks.clone());
        let copies = |(id, target): &(PartitionId, Replicas)| {
            facts
                .metadata
                .partition(id)
                .is_some_and(|now| target.iter().any(|it| !now.originals().contains(it)))
        };
        if targets.iter().any(copies) {
            self.run.memory().means_to_copy = true;
            self.runner.act_locally(&self.run.cluster).await.refuse_if_held().await?;
        }
        let mut judge = MoveJudge::new(&rules, &marks, &facts);
        targets.iter().for_each(|(id, target)| judge.count_freed(id, target));
        Ok(targets
            .into_iter()
            .filter_map(|(id, target)| Some((id.clone(), judge.admit(&id, &target, resize).err()?)))
            .collect())
    }

    pub(super) async fn start(&self, targets: Targets, resize: bool) -> HostResult<Refusals> {
        self.may_move(&targets)?;
        let acting = self.begin_change().await?;
        let facts = self.facts(targets.iter().map(|(id, _)| id.clone()).collect()).await?;
        if !self.moves_of_other_tools(&facts).is_empty() {
            // Another tool is waited for, but another Kastellan is not.
            acting.refuse_if_held().await?;
        }
        let (rules, marks) = (self.guardrails(), self.run.cluster.state().record.marks.clone());
        let mut judge = MoveJudge::new(&rules, &marks, &facts);
        let (mut moves, mut refusals) = self.admit(&mut judge, &facts, targets, resize);
        if moves.is_empty() {
            return Ok(refusals);
        }
        self.approved(&moves.iter().map(intent).collect::<Vec<_>>()).await?;
        let copies = |known: &Move| known.destinations().next().is_some();
        if moves.iter().any(copies) {
            match self.runner.take_turn(&self.run) {
                Ok(()) => {
                    acting.claim().await?;
                    refusals.extend(self.steer(&acting, judge.steered, &mut moves).await?);
                    acting.sync_throttles(&self.run, &moves, "for the moves about to start").await?;
                    acting.keep_writable(&self.run, &moves, &facts).await?;
                }
                Err(error) => refusals
                    .extend(moves.extract_if(.., |it| copies(it)).map(|it| (it.partition, error.clone()))),
            }
        }
        if !moves.is_empty() {
            refusals.extend(self.send(&acting, moves).await?);
        }
        Ok(refusals)
    }

    /// Sorts the targets into the moves to send and the refused. Those with nothing to do are in neither.
    fn admit(
        &self,
        judge: &mut MoveJudge<'_>,
        facts: &MoveFacts,
        targets: Targets,
        resize: bool,
    ) -> (Vec<Move>, Refusals) {
        let mut to_copy = facts.storage.clone();
        self.run.memory().remains.subtract_from(&mut to_copy);
        let own = self.run.memory().moves.clone();
        let others = self.moves_of_other_tools(facts);
        let mut listed: HashMap<TopicName, usize> = HashMap::new();
        own.values()
            .for_each(|known| *listed.entry(known.partition.topic.clone()).or_default() += list_bytes(known));

        let mut admit = |id: &PartitionId, target: Replicas| -> HostResult<Option<Move>> {
            let (Some(topic), Some(partition)) =
                (facts.metadata.topic(&id.topic), facts.metadata.partition(id))
            else {
                return judge.admit(id, &target, resize).map(|()| None);
            };
            match own.get(id) {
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
                seq: own.get(id).map_or(0, |known| known.seq),
                partition: id.clone(),
                topic_id: topic.id.clone(),
                original: partition.replicas.clone(),
                target,
                size_bytes: to_copy.size(id),
                state: MoveState::Starting,
                started_at: self.runner.now(),
                finished_at: None,
                between_dirs: None,
            };
            if new.destinations().next().is_some() {
                judge.judge_cap(id)?;
                if let Some((broker, theirs)) =
                    new.destinations().chain(partition.leader).find_map(|it| others.get_key_value(&it))
                {
                    return Err(busy(format!(
                        "waiting for another tool's moves on broker {broker}: {}",
                        some_of(theirs)
                    )));
                }
                let listed = listed.entry(id.topic.clone()).or_default();
                *listed += list_bytes(&new);
                if *listed > MAX_OWN_LIST_BYTES {
                    return Err(busy(format!(
                        "topic {} has as many moves as Kafka's throttle lists can hold",
                        id.topic
                    )));
                }
            }
            judge.admit(id, &new.target, resize).map(|()| Some(new))
        };
        let (mut moves, mut refusals) = (Vec::new(), Refusals::new());
        for (id, target) in targets {
            match admit(&id, target) {
                Ok(admitted) => moves.extend(admitted),
                Err(error) => refusals.push((id, error)),
            }
        }
        (moves, refusals)
    }

    /// By the brokers that send or receive them.
    fn moves_of_other_tools(&self, facts: &MoveFacts) -> BTreeMap<BrokerId, Vec<PartitionId>> {
        let mut runs = if facts.moving.topics.is_empty() { Vec::new() } else { self.runner.active_runs() };
        runs.retain(|run| run.cluster.name == self.run.cluster.name && !run.memory().moves.is_empty());
        let mut others: BTreeMap<BrokerId, Vec<PartitionId>> = BTreeMap::new();
        for (id, partition) in facts.moving.partitions().filter(|(_, partition)| !partition.adding.is_empty())
        {
            if !runs.iter().any(|run| run.memory().moves.contains_key(&id)) {
                for broker in partition.adding.iter().copied().chain(partition.leader) {
                    others.entry(broker).or_default().push(id.clone());
                }
            }
        }
        others
    }

    async fn send(&self, acting: &Acting<'_>, mut moves: Vec<Move>) -> HostResult<Refusals> {
        let run = &*self.run;
        // Setting the throttles takes a while, in which an operator may have stepped in.
        self.unblocked()?;
        moves.iter_mut().for_each(|known| known.started_at = self.runner.now());
        let actions = acting.draft(run, moves.iter().map(intent).collect(), None);
        for (known, action) in moves.iter_mut().zip(&actions).filter(|(known, _)| known.seq == 0) {
            known.seq = action.seq;
        }
        acting
            .commit(
                Some(run),
                vec![Write::Actions(run.id, actions.clone()), Write::Moves(run.id, moves.clone())],
            )
            .await?;
        let targets: Targets =
            moves.iter().map(|known| (known.partition.clone(), known.target.clone())).collect();
        let outcomes = each(run.cluster.kafka()?.reassign(&targets).await, targets.len());
        let sent: BTreeSet<_> =
            targets.iter().zip(&outcomes).filter(|(_, it)| it.is_ok()).map(|(it, _)| &it.0).collect();
        run.memory().placed.retain(|(id, _), _| !sent.contains(id));
        let now = self.runner.now();
        let after = |(known, outcome): (&Move, &kastellan_model::ClusterResult<()>)| {
            let reorder = known.original.len() == known.target.len() && known.destinations().next().is_none();
            let state = match outcome {
                Ok(()) if reorder => MoveState::Done,
                Ok(()) => MoveState::Copying,
                // It may yet land, and its time to do so starts now.
                Err(error) if error.outcome_unknown() => return Move { started_at: now, ..known.clone() },
                Err(_) => MoveState::Cancelled,
            };
            with_state(known, state, now)
        };
        let moves = moves.iter().zip(&outcomes).map(after).collect();
        acting.commit(Some(run), vec![marked(run, actions, &outcomes), Write::Moves(run.id, moves)]).await?;
        Ok(targets
            .into_iter()
            .zip(outcomes)
            .filter_map(|((id, _), outcome)| Some((id, outcome.err()?.into())))
            .collect())
    }

    pub(super) async fn cancel(&self, ids: Vec<PartitionId>) -> HostResult<Refusals> {
        self.granted(GrantKind::Reassign, [])?;
        let ids = BTreeSet::from_iter(ids);
        let acting = self.runner.act(&self.run.cluster).await?;
        let mut refusals = acting.cancel_moves(&self.run, |known| ids.contains(&known.partition)).await?;
        refusals.retain(|(id, _)| ids.contains(id));
        Ok(refusals)
    }

    pub(super) async fn cordon_broker(&self, broker: BrokerId) -> HostResult<()> {
        self.granted_everywhere(GrantKind::Reassign)?;
        if self
            .run
            .cluster
            .state()
            .record
            .marks
            .get(&broker)
            .is_some_and(|marks| marks.contains(&Mark::Cordoned))
        {
            return Ok(());
        }
        let acting = self.begin_change().await?;
        let cordon = Intent {
            kind: ActionKind::Cordon,
            target: Target::Broker(broker),
            before: Value::Null,
            after: json!(Mark::Cordoned),
        };
        self.approved(std::slice::from_ref(&cordon)).await?;
        let mark = self.run.cluster.update(&*self.runner.journal, |record| {
            record.marks.entry(broker).or_default().insert(Mark::Cordoned);
        });
        mark.await.map_err(unjournaled)?;
        acting.perform(&self.run, vec![cordon], async { Ok(vec![Ok(())]) }).await.map(drop)
    }
}
