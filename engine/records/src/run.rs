//! A run: what was asked, and how far it has come.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use kastellan_model::hooks::HookCall;
use kastellan_model::host::RateBounds;
use kastellan_model::{BrokerId, Grants, Guardrail, Timestamp, TopicPatterns};
use kastellan_schedule::Windows;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

/// Counts up from 1, and is written as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, example = "42")]
pub struct RunId(pub i64);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for RunId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim().parse().map(Self).map_err(|_| format!("{text:?} is not a run's id, which is a number"))
    }
}

impl From<RunId> for String {
    fn from(id: RunId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for RunId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    #[default]
    Queued,
    /// In a step, or with moves in flight.
    Running,
    Waiting,
    AwaitingApproval,
    Paused,
    CleaningUp,
    Succeeded,
    Failed,
    Cancelled,
    Skipped,
}

impl RunState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled | Self::Skipped)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::AwaitingApproval => "awaiting-approval",
            Self::Paused => "paused",
            Self::CleaningUp => "cleaning-up",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
        }
    }
}

impl fmt::Display for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Trigger {
    Schedule,
    Http,
    #[default]
    Cli,
    /// A finding, a new broker or a change of regions.
    Event,
    Rollback,
}

impl Trigger {
    pub fn name(self) -> &'static str {
        match self {
            Self::Schedule => "schedule",
            Self::Http => "http",
            Self::Cli => "cli",
            Self::Event => "event",
            Self::Rollback => "rollback",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    PolicyError,
    /// The settings do not fit this cluster, as when they name a broker that it does not have.
    BadSettings,
    /// The policy has stopped short of its goal, as after a stalled move.
    Incomplete,
    Trap,
    TimeLimit,
    MemoryLimit,
    /// Too many host calls or log lines, too much state, or too long a delay.
    Limit,
    Denied,
    Guardrail,
    ClusterUnreachable,
    /// Kafka refused a call, or does not offer what it needs.
    ClusterError,
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PolicyError => "policy error",
            Self::BadSettings => "wrong settings",
            Self::Incomplete => "could not finish",
            Self::Trap => "the policy crashed",
            Self::TimeLimit => "the policy reached its time limit",
            Self::MemoryLimit => "the policy reached its memory limit",
            Self::Limit => "over a limit",
            Self::Denied => "permission denied",
            Self::Guardrail => "refused by a guardrail",
            Self::ClusterUnreachable => "cluster unreachable",
            Self::ClusterError => "cluster error",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RunError {
    pub kind: FailureKind,
    pub message: String,
}

impl fmt::Display for RunError {
    /// A failure of no particular kind gets no label, since it need not be a fault of the policy.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            FailureKind::PolicyError => f.write_str(&self.message),
            kind => write!(f, "{kind}: {}", self.message),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub spec: Arc<RunSpec>,
    pub status: RunStatus,
}

impl Run {
    /// A store takes one run for an id, for a job's slot, and for an idempotency key.
    pub(crate) fn is_duplicate_of(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.spec, &other.spec);
        self.id == other.id
            || own.job.is_some()
                && own.unique_slot().is_some()
                && (&own.job, own.unique_slot()) == (&theirs.job, theirs.unique_slot())
            || own.idempotency_key.is_some() && own.idempotency_key == theirs.idempotency_key
    }

    /// The components that must be kept until the run has finished.
    pub fn pinned_digests(&self) -> impl Iterator<Item = &str> {
        let stage = self.status.stage.iter().map(|stage| &stage.digest);
        [&self.spec.digest].into_iter().chain(self.spec.handovers.values()).chain(stage).map(String::as_str)
    }
}

/// Fixed when the run is created.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSpec {
    pub job: Option<String>,
    pub cluster: String,
    pub policy: String,
    pub digest: String,
    /// The digests of the policies that the run may continue as, by name.
    pub handovers: BTreeMap<String, String>,
    pub trigger: Trigger,
    /// The event that started it, in words.
    pub event: Option<String>,
    /// The trigger has changed some of the job's settings.
    pub altered_by_trigger: bool,
    pub requested_by: Option<String>,
    /// The sign-on provider's id for that person, which outlasts a change of name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requester_subject: Option<String>,
    pub created_at: Timestamp,
    pub slot: Option<Timestamp>,
    pub start_at: Option<Timestamp>,
    pub idempotency_key: Option<String>,
    pub dry_run: bool,
    pub windows: Windows,
    pub grants: Grants,
    pub relax: BTreeSet<Guardrail>,
    /// The topics that a restart may take offline.
    pub accept_offline: TopicPatterns,
    pub needs_approval: bool,
    /// It waits for no approval, not even for one that a change always needs. Only a simulation's runs have this.
    pub approved_in_advance: bool,
    pub second_person: bool,
    pub cleanup_deadline_secs: u64,
    pub preempt: bool,
    pub rollback_of: Option<RunId>,
    /// The ended run whose settings it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<RunId>,
    /// Its first step is the host's own. With no digest, that is its only step.
    pub has_task: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// It carries out a plan that holds only while its partitions are where they were.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_premises: bool,
    /// What another product's API, through which it was started, keeps of the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub foreign_request: Option<serde_json::Value>,
}

/// A run's place among those that one start of a job has made, one for each of its clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Rollout {
    /// The runs have the ids from `first` to `last`, in the order of their clusters.
    pub first: RunId,
    pub last: RunId,
    /// Counts from 0, like `stage`.
    pub position: usize,
    /// It starts once the runs of all earlier stages have ended.
    pub stage: usize,
    pub max_parallel: usize,
    pub stop_on_failure: bool,
}

impl RunSpec {
    /// A slot has one run, or one rollout, whose first run stands for it.
    pub fn unique_slot(&self) -> Option<Timestamp> {
        self.slot.filter(|_| self.rollout.is_none_or(|rollout| rollout.position == 0))
    }

    /// Whose stored values the run shares. A job that is pointed at another cluster starts with none.
    pub fn storage_owner(&self) -> String {
        let owner = self.job.clone().unwrap_or_else(|| format!("{}@{}", self.policy, self.cluster));
        format!("{}/{owner}", self.cluster)
    }

    /// Whose values all runs of its policy on its cluster share. No job's name has a star.
    pub fn shared_storage_owner(&self) -> String {
        format!("{}/*{}", self.cluster, self.policy)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunStatus {
    pub phase: Phase,
    /// What users are shown, and search by: see [`shown_state`](Self::shown_state).
    pub state: RunState,
    /// Why it waits, or was skipped or cancelled.
    pub reason: Option<String>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub steps: u64,
    pub next_step_at: Option<Timestamp>,
    pub wake_on: BTreeSet<String>,
    /// Set once the run has continued as another policy.
    pub stage: Option<Stage>,
    pub progress: Option<Arc<RawValue>>,
    /// Why it is paused, if it is.
    pub paused: Option<String>,
    pub approval: Approval,
    /// In bytes a second, as the policy asked for them.
    pub rates: BTreeMap<BrokerId, u64>,
    pub bounds: RateBounds,
    /// An operator has released its throttles, which stay off until it is resumed.
    pub throttles_released: bool,
    /// When it was paused because its moves could not be kept throttled. They are cancelled until it is resumed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_at: Option<Timestamp>,
    /// Where the run has moved a replica between directories.
    pub log_dir_brokers: BTreeSet<BrokerId>,
    /// The topics that it has trimmed in a step that was not kept, so that the repeated step hears of it.
    pub untold_trims: BTreeSet<String>,
    /// By the ids that its policy gave them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub calls: BTreeMap<String, HookCall>,
    /// It restarts nodes or changes voters, and so keeps the mover's turn between its steps.
    pub keeps_turn: bool,
    /// The replica lists in its [`Part::Reordered`](crate::Part::Reordered) may have to be put back in order.
    pub reordered: bool,
    /// How many moves it has sent to Kafka, in steps that were kept or not.
    pub moves_started: u64,
    /// The size of the run's files, counting each write.
    pub file_bytes: u64,
    pub error: Option<RunError>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stage {
    pub policy: String,
    pub digest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    pub given_by: Option<String>,
    pub given_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// Where a run is in its life. A pause is no phase: like a freeze, it only keeps the run from making new changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum Phase {
    #[default]
    Queued,
    /// A dry run, which is played on a copy of its cluster.
    Rehearsing,
    Working,
    AwaitingApproval,
    CleaningUp {
        outcome: RunState,
        /// When moves that are still in flight are cancelled.
        deadline: Timestamp,
    },
    Ended {
        outcome: RunState,
    },
}

impl Phase {
    /// It takes no more steps.
    pub fn is_ending(self) -> bool {
        matches!(self, Self::CleaningUp { .. } | Self::Ended { .. })
    }
}

impl RunStatus {
    pub fn shown_state(&self, copying: bool) -> RunState {
        match self.phase {
            Phase::Ended { outcome } => outcome,
            Phase::CleaningUp { .. } => RunState::CleaningUp,
            _ if self.paused.is_some() => RunState::Paused,
            Phase::AwaitingApproval => RunState::AwaitingApproval,
            Phase::Queued => RunState::Queued,
            _ if self.reason.is_none() && (copying || self.next_step_at.is_none()) => RunState::Running,
            Phase::Working | Phase::Rehearsing => RunState::Waiting,
        }
    }

    /// Its progress without the figures that hold only while it takes steps.
    pub fn progress_at_rest(&self) -> Option<Arc<RawValue>> {
        self.progress_without(&["bytes_per_sec", "seconds_left", "partitions"])
    }

    pub fn progress_without(&self, keys: &[&str]) -> Option<Arc<RawValue>> {
        let progress = self.progress.as_ref()?;
        let Ok(mut figures) = serde_json::from_str::<BTreeMap<String, &RawValue>>(progress.get()) else {
            return Some(progress.clone());
        };
        figures.retain(|key, _| !keys.contains(&key.as_str()));
        serde_json::value::to_raw_value(&figures).ok().map(Arc::from)
    }

    /// The nodes that its hooks have taken down, or may at any moment.
    pub fn nodes_away(&self) -> impl Iterator<Item = BrokerId> {
        self.calls.values().filter_map(HookCall::node_away)
    }

    /// False, with nothing changed, if the run is ending already.
    pub fn begin_ending(&mut self, outcome: RunState, deadline: Timestamp) -> bool {
        let begins = !self.phase.is_ending();
        if begins {
            (self.phase, self.reason, self.next_step_at) =
                (Phase::CleaningUp { outcome, deadline }, None, None);
        }
        begins
    }

    pub fn end(&mut self, outcome: RunState, now: Timestamp) {
        (self.phase, self.state) = (Phase::Ended { outcome }, outcome);
        (self.finished_at, self.reason) = (Some(now), None);
    }
}
