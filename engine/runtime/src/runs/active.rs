//! A run that the engine holds in memory. Memory changes only after the journal has.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kastellan_model::host::Level;
use kastellan_model::{BrokerId, PartitionId, Timestamp, TopicName};
use kastellan_records::{
    Action, ActionOutcome, Event, LiveRun, Move, Run, RunId, RunSpec, RunState, RunStatus, StoreResult, Write,
};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::watch::Watch;
use super::{Changes, Program};
use crate::Runner;
use crate::cluster::ManagedCluster;
use crate::trim::Remains;

/// Lines that wait for a store that is failing; more are dropped.
const UNWRITTEN_EVENTS: usize = 10_000;

/// Once a log is this long, only the host adds to it, so that no policy can fill the disk.
const POLICY_EVENTS: u64 = 50_000;

pub(crate) struct ActiveRun {
    pub id: RunId,
    pub spec: Arc<RunSpec>,
    pub cluster: Arc<ManagedCluster>,
    status: Mutex<Arc<RunStatus>>,
    updating: tokio::sync::Mutex<()>,
    memory: Mutex<Memory>,
    /// Wakes the task that drives the run.
    pub wake: Notify,
}

#[derive(Default)]
pub(crate) struct Memory {
    pub last_action: u64,
    /// By number, the actions that have no outcome.
    pub pending: BTreeMap<u64, Action>,
    /// Those in flight between brokers.
    pub moves: BTreeMap<PartitionId, Move>,
    /// Those in flight between two directories of a broker.
    pub dir_moves: BTreeMap<(PartitionId, BrokerId), Move>,
    last_event: u64,
    /// They go with the run's next commit.
    unwritten: Vec<Event>,

    // The rest is lost in a restart, harmlessly.
    pub program: Option<Program>,
    pub approved: Option<Arc<Changes>>,
    /// The next step is due now.
    pub nudged: bool,
    /// Why the run was blocked at its last step.
    pub last_block: Option<&'static str>,
    /// Nothing is tried before this, after a failure to reach the cluster or the store.
    pub retry_at: Option<Timestamp>,
    pub unreachable_since: Option<Timestamp>,
    pub preempted_by: Option<RunId>,
    /// The run whose turn this one last asked for.
    pub behind: Option<RunId>,
    /// By number, the moves that Kafka has ended but still shows on both lists, and since when.
    pub doubts: BTreeMap<u64, Timestamp>,
    /// It has had a plan checked that copies data.
    pub means_to_copy: bool,
    /// The directories that its policy has chosen for replicas that do not exist yet.
    pub placed: HashMap<(PartitionId, BrokerId), String>,
    /// The id that each topic had when a trim of it was last estimated.
    pub estimated: HashMap<TopicName, Option<Arc<str>>>,
    pub remains: Remains,
    pub watch: Watch,
    pub conflicts: Vec<Timestamp>,
    pub next_point_at: Option<Timestamp>,
    pub driven: bool,
}

impl Memory {
    fn follow_moves(&mut self, moves: Vec<Move>) {
        for known in moves {
            let id = known.partition.clone();
            match (known.between_dirs.as_ref().map(|change| change.broker), known.state.in_flight()) {
                (None, true) => self.moves.insert(id, known),
                (None, false) => self.moves.remove(&id),
                (Some(broker), true) => self.dir_moves.insert((id, broker), known),
                (Some(broker), false) => self.dir_moves.remove(&(id, broker)),
            };
        }
    }
}

impl ActiveRun {
    pub fn new(live: LiveRun, cluster: Arc<ManagedCluster>) -> Self {
        let mut memory = Memory {
            last_action: live.last_action,
            last_event: live.last_event,
            pending: live.pending_actions.into_iter().map(|action| (action.seq, action)).collect(),
            ..Memory::default()
        };
        memory.follow_moves(live.moves_in_flight);
        let Run { id, spec, status } = live.run;
        let (updating, wake) = Default::default();
        Self {
            id,
            spec,
            cluster,
            status: Mutex::new(Arc::new(status)),
            updating,
            memory: Mutex::new(memory),
            wake,
        }
    }

    pub fn status(&self) -> Arc<RunStatus> {
        self.status.lock().clone()
    }

    pub fn record(&self) -> Run {
        Run { id: self.id, spec: self.spec.clone(), status: (*self.status()).clone() }
    }

    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock()
    }

    pub fn moves(&self) -> Vec<Move> {
        self.memory().moves.values().cloned().collect()
    }

    pub fn dir_moves(&self) -> Vec<Move> {
        self.memory().dir_moves.values().cloned().collect()
    }

    /// The partitions that it has in flight, between brokers or between directories.
    pub fn in_flight(&self) -> BTreeSet<PartitionId> {
        let memory = self.memory();
        memory.moves.keys().chain(memory.dir_moves.keys().map(|(id, _)| id)).cloned().collect()
    }

    pub fn is_copying(&self) -> bool {
        let memory = self.memory();
        !memory.dir_moves.is_empty()
            || memory.moves.values().any(|known| known.destinations().next().is_some())
    }

    pub fn has_turn(&self) -> bool {
        self.cluster.state().mover == Some(self.id)
    }

    pub fn nudge(&self) {
        let mut memory = self.memory();
        (memory.nudged, memory.retry_at) = (true, None);
        self.wake.notify_one();
    }

    /// Adds a line of the host's to the run's log.
    pub fn note(&self, at: Timestamp, level: Level, message: String) {
        self.log(at, level, false, message);
    }

    pub fn log(&self, at: Timestamp, level: Level, from_policy: bool, message: String) {
        if level >= Level::Warn && !self.spec.dry_run {
            tracing::warn!(run = %self.id, from_policy, "{message}");
        } else {
            tracing::debug!(run = %self.id, from_policy, "{message}");
        }
        let mut memory = self.memory();
        if memory.unwritten.len() < UNWRITTEN_EVENTS && (!from_policy || memory.last_event < POLICY_EVENTS) {
            memory.unwritten.push(Event { seq: 0, at, level, from_policy, message });
        }
    }

    pub async fn commit(&self, runner: &Runner, writes: Vec<Write>) -> StoreResult<()> {
        runner.commit(&self.cluster, Some(self), writes).await
    }

    /// Commits a change of status together with `writes`.
    pub async fn update(
        &self,
        runner: &Runner,
        writes: Vec<Write>,
        change: impl FnOnce(&mut RunStatus),
    ) -> StoreResult<()> {
        let always = |status: &mut RunStatus| {
            change(status);
            true
        };
        self.update_if(runner, writes, always).await.map(drop)
    }

    /// As [`update`](Self::update), unless `change` answers false; then nothing is written.
    pub async fn update_if(
        &self,
        runner: &Runner,
        mut writes: Vec<Write>,
        change: impl FnOnce(&mut RunStatus) -> bool,
    ) -> StoreResult<bool> {
        let _updating = self.updating.lock().await;
        let mut status = (*self.status()).clone();
        if !change(&mut status) {
            return Ok(false);
        }
        status.state = state_of(&status, self.is_copying());
        writes.push(Write::Status(self.id, Box::new(status.clone())));
        self.commit(runner, writes).await?;
        *self.status.lock() = Arc::new(status);
        Ok(true)
    }
}

/// A run's state follows from the rest of its status.
fn state_of(status: &RunStatus, copying: bool) -> RunState {
    match status.ending {
        Some(ending) if status.finished_at.is_some() => ending.state,
        Some(_) => RunState::CleaningUp,
        None if status.paused.is_some() => RunState::Paused,
        None if status.approval.awaited => RunState::AwaitingApproval,
        None if status.started_at.is_none() => RunState::Queued,
        None if status.reason.is_none() && (copying || status.next_step_at.is_none()) => RunState::Running,
        None => RunState::Waiting,
    }
}

impl Runner {
    /// Commits the writes with the run's unwritten log, and then follows them in memory.
    pub(crate) async fn commit(
        &self,
        cluster: &ManagedCluster,
        run: Option<&ActiveRun>,
        mut writes: Vec<Write>,
    ) -> StoreResult<()> {
        let followed = |write: &&Write| {
            matches!(
                write,
                Write::Actions(..) | Write::Moves(..) | Write::Lease { .. } | Write::DropLease { .. }
            )
        };
        let to_follow: Vec<Write> = writes.iter().filter(followed).cloned().collect();
        let events = run.map(ActiveRun::take_events).unwrap_or_default();
        writes.extend(run.filter(|_| !events.is_empty()).map(|run| Write::Events(run.id, events.clone())));
        if writes.is_empty() {
            return Ok(());
        }
        if let Err(error) = self.journal.commit(writes).await {
            run.inspect(|run| drop(run.memory().unwritten.splice(..0, events)));
            return Err(error);
        }
        let mut former_owners = BTreeSet::new();
        for write in to_follow {
            match (write, run) {
                (Write::Actions(_, actions), Some(run)) => run.follow_actions(actions),
                (Write::Moves(_, moves), Some(run)) => run.memory().follow_moves(moves),
                (Write::Lease { lease, .. }, _) => {
                    let former = cluster.state().leases.insert(lease.setting.clone(), lease);
                    former_owners.extend(former.and_then(|lease| lease.run));
                }
                (Write::DropLease { setting, .. }, _) => {
                    let mut state = cluster.state();
                    former_owners.extend(state.leases.remove(&setting).and_then(|lease| lease.run));
                    state.obstacles.remove(&setting);
                    state.ledger_behind = true;
                }
                _ => {}
            }
        }
        former_owners.into_iter().filter_map(|id| self.active_run(id)).for_each(|owner| self.retire(&owner));
        Ok(())
    }
}

impl ActiveRun {
    fn take_events(&self) -> Vec<Event> {
        let mut memory = self.memory();
        let mut events = std::mem::take(&mut memory.unwritten);
        for event in &mut events {
            memory.last_event += 1;
            event.seq = memory.last_event;
        }
        events
    }

    fn follow_actions(&self, actions: Vec<Action>) {
        let pending = &mut self.memory().pending;
        for action in actions {
            if action.outcome == ActionOutcome::Pending {
                pending.insert(action.seq, action);
            } else {
                pending.remove(&action.seq);
            }
        }
    }
}
