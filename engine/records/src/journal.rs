//! All that the engine needs to keep its promises across a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use kastellan_model::Timestamp;

use crate::{
    Action, ActionKind, ActionOutcome, ClusterRecord, Event, FindingChange, FindingRecord, Lease, Move,
    Notice, Run, RunId, RunStatus, Setting, StoreResult,
};

#[async_trait]
pub trait Journal: Send + Sync {
    /// All of the writes or none; durable once it returns.
    async fn commit(&self, writes: Vec<Write>) -> StoreResult<()>;

    /// False while the disk is full. Only what stops or undoes something is committed then.
    async fn has_room(&self) -> bool {
        true
    }

    async fn value(&self, key: &Key) -> StoreResult<Option<Arc<[u8]>>>;

    /// The bytes that a job's runs have stored.
    async fn job_bytes(&self, job: &str) -> StoreResult<u64>;

    /// The open findings of a cluster that have this among their [policies](FindingRecord::policies).
    async fn policy_findings(&self, cluster: &str, policy: &str) -> StoreResult<Vec<FindingRecord>>;

    /// What a new process starts from.
    async fn recover(&self) -> StoreResult<Recovered>;
}

#[derive(Clone, Debug)]
pub enum Write {
    CreateRun(Run),
    Status(RunId, Box<RunStatus>),
    /// `None` deletes.
    Value(Key, Option<Arc<[u8]>>),
    /// Actions and moves replace those with the same number.
    Actions(RunId, Vec<Action>),
    Moves(RunId, Vec<Move>),
    Events(RunId, Vec<Event>),
    Lease {
        cluster: String,
        lease: Lease,
    },
    DropLease {
        cluster: String,
        setting: Setting,
    },
    Findings(Box<FindingChange>),
    Cluster(String, Box<ClusterRecord>),
    Slot {
        job: String,
        schedule: String,
        until: Timestamp,
    },
    Notice {
        notice: Notice,
        webhooks: Vec<String>,
    },
    /// An operator allows a store that was restored from a backup to act.
    AcceptRestore,
    /// Replaces the id that names this store in the ledgers of its clusters.
    Instance(String),
}

/// Whether the writes must wait while the disk is full. The others stop a run, undo a lease, keep moves in flight
/// throttled, or record what has happened.
pub fn is_new_work(writes: &[Write]) -> bool {
    let undoing = writes.iter().any(|write| matches!(write, Write::Lease { lease, .. } if lease.released));
    let about_to_be_sent =
        |action: &Action| action.outcome == ActionOutcome::Pending && action.error.is_none();
    let is_change = |action: &Action| !matches!(action.kind, ActionKind::Cancel | ActionKind::Throttle);
    writes.iter().any(|write| match write {
        Write::CreateRun(_) | Write::Value(_, Some(_)) | Write::Findings(_) | Write::Slot { .. } => true,
        Write::Actions(_, actions) => {
            !undoing && actions.iter().any(|it| about_to_be_sent(it) && is_change(it))
        }
        _ => false,
    })
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key {
    Part(RunId, Part),
    /// What a policy stored for its run.
    File(RunId, String),
    /// What a policy stored for its job.
    Job(String, String),
    /// By digest.
    Component(String),
}

/// The large parts of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Part {
    Settings,
    /// The settings of the policy that the run has continued as.
    StageSettings,
    State,
    Report,
    /// The bytes copied over time.
    Pace,
    /// The summary of a dry run.
    Preview,
    /// The changes that await approval, and those that have it.
    Proposed,
    Approved,
    /// What the host does itself as the run's first step.
    Task,
    /// What a rollback keeps of the settings that the run's moves were made with.
    RollbackSettings,
    /// Where a rollback found the partitions that it moves back.
    Premises,
    /// The replica lists that were last reordered for a moment, to move their leaders.
    Reordered,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Settings => "settings",
            Self::StageSettings => "stage-settings",
            Self::State => "state",
            Self::Report => "report",
            Self::Pace => "pace",
            Self::Preview => "preview",
            Self::Proposed => "proposed",
            Self::Approved => "approved",
            Self::Task => "task",
            Self::RollbackSettings => "rollback-settings",
            Self::Premises => "premises",
            Self::Reordered => "reordered",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Recovered {
    /// Names this store in the ledgers of its clusters.
    pub instance: String,
    /// The store is a backup, and no operator has yet allowed it to act.
    pub restored: bool,
    pub last_run: i64,
    pub runs: Vec<LiveRun>,
    pub leases: Vec<(String, Lease)>,
    pub clusters: BTreeMap<String, ClusterRecord>,
    /// By job: its schedule, and the instant up to which that has been dealt with.
    pub slots: BTreeMap<String, (String, Timestamp)>,
    pub components: BTreeSet<String>,
}

/// A run that is unfinished, or still has a lease.
#[derive(Clone, Debug)]
pub struct LiveRun {
    pub run: Run,
    pub last_action: u64,
    pub last_event: u64,
    pub pending_actions: Vec<Action>,
    pub moves_in_flight: Vec<Move>,
}

impl LiveRun {
    pub fn new(run: Run) -> Self {
        Self { run, last_action: 0, last_event: 0, pending_actions: Vec::new(), moves_in_flight: Vec::new() }
    }
}
