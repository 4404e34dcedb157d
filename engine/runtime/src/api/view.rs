//! Runs, jobs, clusters and leases as the API and the command line show them.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use kastellan_model::hooks::{CallState, HookCall};
use kastellan_model::host::RateBounds;
use kastellan_model::{BrokerId, Grants, Guardrail, Mark};
use kastellan_records::{
    Action, Event, Lease, LeaseKind, Rollout, Run, RunError, RunId, RunState, Stage, Trigger,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::Preview;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub id: RunId,
    pub state: RunState,
    /// Why it waits, or was paused, skipped or cancelled.
    pub reason: Option<String>,
    pub job: Option<String>,
    pub cluster: String,
    pub policy: String,
    pub digest: String,
    /// The policy that it has continued as.
    pub continued_as: Option<Stage>,
    pub trigger: Trigger,
    /// The event that started it, in words.
    #[serde(default)]
    pub event: Option<String>,
    pub requested_by: Option<String>,
    pub approved_by: Option<String>,
    /// What came with the last approval.
    #[serde(default)]
    pub approval_comment: Option<String>,
    pub dry_run: bool,
    pub rollback_of: Option<RunId>,
    /// The run whose rest it finishes, or the dry run that it runs for real.
    #[serde(default)]
    pub retry_of: Option<RunId>,
    /// Whoever asked for it cannot approve it.
    #[serde(default)]
    pub needs_second_person: bool,
    /// For a job with several clusters.
    #[serde(default)]
    pub rollout: Option<Rollout>,
    /// The scheduled instant that it stands for.
    pub slot: Option<DateTime<Utc>>,
    pub created_at: DateTime<Utc>,
    pub start_at: Option<DateTime<Utc>>,
    pub started_at: Option<DateTime<Utc>>,
    pub next_step_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    pub steps: u64,
    pub progress: Option<Value>,
    /// The nodes that it waits to be told have been restarted.
    #[serde(default)]
    pub awaited_restarts: Vec<BrokerId>,
    pub error: Option<RunError>,
}

impl From<&Run> for RunSummary {
    fn from(Run { id, spec, status }: &Run) -> Self {
        let progress =
            if status.phase.is_ending() { status.progress_at_rest() } else { status.progress.clone() };
        let paused = status.paused.clone().filter(|_| status.state == RunState::Paused);
        Self {
            id: *id,
            state: status.state,
            reason: paused.or_else(|| status.reason.clone()),
            job: spec.job.clone(),
            cluster: spec.cluster.clone(),
            policy: spec.policy.clone(),
            digest: spec.digest.clone(),
            continued_as: status.stage.clone(),
            trigger: spec.trigger,
            event: spec.event.clone(),
            awaited_restarts: (status.calls.values())
                .filter(|call| !status.phase.is_ending() && call.state != CallState::Succeeded)
                .filter_map(HookCall::awaited_node)
                .collect(),
            requested_by: spec.requested_by.clone(),
            approved_by: status.approval.given_by.clone(),
            approval_comment: status.approval.comment.clone(),
            rollout: spec.rollout,
            dry_run: spec.dry_run,
            rollback_of: spec.rollback_of,
            retry_of: spec.retry_of,
            needs_second_person: spec.second_person,
            slot: spec.slot,
            created_at: spec.created_at,
            start_at: spec.start_at,
            started_at: status.started_at,
            next_step_at: status.next_step_at,
            finished_at: status.finished_at,
            steps: status.steps,
            progress: progress.and_then(|json| serde_json::from_str(json.get()).ok()),
            error: status.error.clone(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunView {
    #[serde(flatten)]
    pub summary: RunSummary,
    pub settings: Value,
    pub grants: Grants,
    pub relax: Vec<Guardrail>,
    /// By broker id, in bytes a second, within `throttle_bounds`.
    pub throttle: BTreeMap<String, u64>,
    pub throttle_bounds: RateBounds,
    /// How the copying went, at up to some hundreds of moments.
    pub copied: Vec<CopyPoint>,
    pub report: Value,
    /// Of a dry run, or of what awaits approval.
    pub preview: Option<Preview>,
    /// The first of them.
    pub actions: Vec<Action>,
    pub action_count: u64,
    /// The last lines.
    pub log: Vec<Event>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct CopyPoint {
    pub at: DateTime<Utc>,
    pub bytes_done: u64,
}

impl RunView {
    /// With the parts that are stored apart left empty.
    pub(crate) fn bare(run: &Run) -> Self {
        let rate = |(broker, &rate): (&BrokerId, &u64)| (broker.to_string(), run.status.bounds.clamp(rate));
        Self {
            summary: run.into(),
            settings: Value::Null,
            grants: run.spec.grants.clone(),
            relax: run.spec.relax.iter().copied().collect(),
            throttle: run.status.rates.iter().map(rate).collect(),
            throttle_bounds: run.status.bounds,
            copied: Vec::new(),
            report: Value::Null,
            preview: None,
            actions: Vec::new(),
            action_count: 0,
            log: Vec::new(),
        }
    }
}

/// What an ended run has done, and what can follow it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct RunOutcome {
    /// The kind of its failure, in words.
    pub label: Option<String>,
    /// What it has changed, by its journal, in sentences. Empty for a dry run.
    pub done: Vec<String>,
    /// Whether it has made any change that outlasts it, or may have.
    pub has_changed: bool,
    /// Null if a new run with its settings makes no sense.
    pub retry: Option<Offer>,
    /// Null if it has done nothing that can be undone.
    pub rollback: Option<Offer>,
    /// The later runs that retry it or roll it back, oldest first.
    pub followed_by: Vec<RunSummary>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    /// Why the server would refuse this caller a real run.
    pub refused: Option<String>,
    /// Why it would refuse a dry run.
    pub dry_run_refused: Option<String>,
}

/// What a run's next step would start from; for a failed run, what the failed step started from.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SavedStep {
    pub settings: Value,
    pub state: Option<Vec<u8>>,
    pub files: BTreeMap<String, Vec<u8>>,
    pub job_values: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobView {
    pub name: String,
    pub policy: String,
    /// The first of `clusters`.
    pub cluster: String,
    /// In the order of their runs.
    #[serde(default)]
    pub clusters: Vec<String>,
    /// The same, in the stages that follow one another.
    #[serde(default)]
    pub stages: Vec<Vec<String>>,
    #[serde(default)]
    pub max_parallel_clusters: usize,
    pub schedule: Option<String>,
    /// The events that start it, in words.
    #[serde(default)]
    pub events: Vec<String>,
    /// How long an event must last before it starts the job; null for a job with no events.
    #[serde(default)]
    pub hold_secs: Option<f64>,
    /// The least time between two starts by events.
    #[serde(default)]
    pub cool_down_secs: Option<f64>,
    /// It also starts when the regions of a cluster change.
    #[serde(default)]
    pub on_region_change: bool,
    /// A run that fails keeps the job from the clusters that it has yet to reach.
    #[serde(default)]
    pub stop_on_failure: bool,
    /// The guardrails that do not apply to its runs.
    #[serde(default)]
    pub relax: Vec<kastellan_model::Guardrail>,
    /// The topics that its restarts may take offline.
    #[serde(default)]
    pub accept_offline: Vec<String>,
    pub timezone: String,
    pub windows: String,
    pub window_open: bool,
    /// The next five that fall inside its windows.
    pub next_starts: Vec<DateTime<Utc>>,
    pub settings: Value,
    /// The settings that a trigger may set.
    pub trigger_settings: Vec<String>,
    /// Those that the config adds to a built-in policy's own.
    pub grants: Grants,
    /// All that its runs get. Null in a list of jobs, and while its policy cannot be loaded.
    #[serde(default)]
    pub effective_grants: Option<Grants>,
    pub needs_approval: bool,
    /// The clusters on which it does, by its own rule or by theirs.
    #[serde(default)]
    pub approval_on: Vec<String>,
    /// Those of them on which the approver must be someone other than who asked.
    #[serde(default)]
    pub second_person_on: Vec<String>,
    /// Newest first.
    pub recent_runs: Vec<RunSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ClusterView {
    pub name: String,
    /// Kafka's own id, once the cluster has answered.
    pub id: Option<String>,
    pub simulated: bool,
    /// Why new changes are refused, if they are.
    pub frozen: Option<String>,
    /// The key of the config that freezes it, if one does.
    pub frozen_by_key: Option<String>,
    pub restored: bool,
    pub needs_approval: bool,
    /// By broker id.
    pub marks: BTreeMap<String, Vec<Mark>>,
    /// The run whose turn it is to move data.
    pub mover: Option<RunId>,
    pub leases: usize,
    pub pending_leases: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LeaseState {
    Held,
    /// Released, and not yet undone.
    Pending,
    /// In the ledger, from another Kastellan.
    Foreign,
    /// Held, but someone else has changed or removed its value.
    Replaced,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LeaseView {
    pub cluster: String,
    pub kind: LeaseKind,
    pub resource: String,
    pub key: String,
    /// What the cluster holds now; null if nothing is set.
    pub value: Option<String>,
    /// What is left when the lease ends; null if the value is then inherited.
    pub original: Option<String>,
    pub state: LeaseState,
    /// Why it is pending or replaced, who holds it, or which override it is for.
    pub note: Option<String>,
    pub run: Option<RunId>,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl LeaseView {
    pub(crate) fn new(cluster: &str, lease: &Lease, state: LeaseState, note: Option<String>) -> Self {
        Self {
            cluster: cluster.to_owned(),
            kind: lease.kind,
            resource: lease.setting.resource.to_string(),
            key: lease.setting.key.clone(),
            value: if lease.displaced { lease.original.clone() } else { Some(lease.value.clone()) },
            original: lease.original.clone(),
            state,
            note,
            run: lease.run.filter(|_| state != LeaseState::Foreign),
            created_at: lease.created_at,
            expires_at: lease.expires_at,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct LeaseList {
    pub items: Vec<LeaseView>,
    /// Another Kastellan that holds the cluster.
    pub held_by: Option<String>,
    /// Why the ledger could not be read, so that the list may be short.
    pub ledger_error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Released {
    pub undone: Vec<LeaseView>,
    pub abandoned: Vec<LeaseView>,
    /// Those that could not be undone yet, and those that were not chosen.
    pub remaining: Vec<LeaseView>,
    pub notes: Vec<String>,
}
