//! Requests to the engine.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kastellan_config::{ApprovalRule, JobConfig};
use kastellan_model::{BrokerId, Grants, Guardrail, PartitionId, Timestamp, TopicPatterns};
use kastellan_records::{RunId, RunSpec, Trigger};
use kastellan_schedule::Windows;

pub type Settings = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug)]
pub enum PolicySource {
    Name(String),
    /// A component that is not in the catalog. It starts read-only, whatever it calls itself.
    Component(Arc<[u8]>),
}

/// Who asks for a run, and how.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub trigger: Trigger,
    pub requested_by: Option<String>,
    /// The sign-on provider's id for that person. Two people may have one name, and a name may change.
    pub subject: Option<String>,
    /// The same caller's same key gives the run that it made before.
    pub idempotency_key: Option<String>,
}

impl Origin {
    /// One caller's key means nothing to another, nor for another job.
    pub(crate) fn stored_key(&self, job: Option<&str>) -> Option<String> {
        let caller = match &self.subject {
            Some(subject) => serde_json::json!({ "subject": subject }),
            None => serde_json::json!(self.requested_by),
        };
        self.idempotency_key.as_ref().map(|key| serde_json::json!([[caller, job], key]).to_string())
    }
}

#[derive(Clone, Debug)]
pub struct Fleet {
    pub stages: Vec<Vec<String>>,
    pub max_parallel: usize,
    pub stop_on_failure: bool,
}

/// The engine takes this at its word: the caller has checked that whoever asks may have these grants.
#[derive(Clone, Debug)]
pub struct RunRequest {
    pub policy: PolicySource,
    /// If there are any, the policy must have one of them, and so must each that it continues as, unless built in.
    pub digests: Vec<String>,
    /// May be left out where there is only one.
    pub cluster: Option<String>,
    /// Makes one run for each of these clusters, of which `cluster` is the first.
    pub fleet: Option<Fleet>,
    pub job: Option<String>,
    pub settings: Settings,
    /// The settings are not those that the job has in the config.
    pub altered_by_trigger: bool,
    /// With this, a setting that takes a file may name one, relative to it. Never for a remote caller.
    pub base_dir: Option<PathBuf>,
    /// On top of a built-in policy's own; a kind named here is limited to the topics named here.
    pub grants: Grants,
    /// With this, the run is refused if it would have a grant, a built-in policy's own included, beyond it.
    pub grant_ceiling: Option<Grants>,
    pub relax: BTreeSet<Guardrail>,
    /// The topics that a restart may take offline.
    pub accept_offline: TopicPatterns,
    pub windows: Windows,
    pub approval: ApprovalRule,
    pub cleanup_deadline: Duration,
    pub dry_run: bool,
    pub start_at: Option<Timestamp>,
    /// Makes the run that is moving data give way to this one.
    pub preempt: bool,
    pub origin: Origin,
    pub slot: Option<Timestamp>,
    /// The event that starts it, in words.
    pub event: Option<String>,
    pub rollback_of: Option<RunId>,
    /// Each of these partitions may be moved only from these replicas, however long the run has waited.
    pub starts_from: Vec<(PartitionId, Vec<BrokerId>)>,
    /// Kept with the run.
    pub foreign_request: Option<serde_json::Value>,
}

impl RunRequest {
    pub fn new(policy: PolicySource, settings: Settings) -> Self {
        Self {
            policy,
            digests: Vec::new(),
            cluster: None,
            fleet: None,
            job: None,
            settings,
            altered_by_trigger: false,
            base_dir: None,
            grants: Grants::default(),
            grant_ceiling: None,
            relax: BTreeSet::new(),
            windows: Windows::default(),
            approval: ApprovalRule::None,
            cleanup_deadline: JobConfig::DEFAULT_CLEANUP_DEADLINE,
            dry_run: false,
            start_at: None,
            preempt: false,
            origin: Origin::default(),
            slot: None,
            event: None,
            accept_offline: TopicPatterns::default(),
            rollback_of: None,
            starts_from: Vec::new(),
            foreign_request: None,
        }
    }

    /// With what an earlier run was allowed, and when.
    pub(crate) fn like(spec: &RunSpec, policy: &str, settings: Settings) -> Self {
        Self {
            cluster: Some(spec.cluster.clone()),
            grants: spec.grants.clone(),
            relax: spec.relax.clone(),
            accept_offline: spec.accept_offline.clone(),
            windows: spec.windows.clone(),
            approval: match (spec.needs_approval, spec.second_person) {
                (_, true) => ApprovalRule::SecondPerson,
                (true, _) => ApprovalRule::Manual,
                _ => ApprovalRule::None,
            },
            cleanup_deadline: Duration::from_secs(spec.cleanup_deadline_secs),
            ..Self::new(PolicySource::Name(policy.to_owned()), settings)
        }
    }

    pub fn for_job(name: &str, job: &JobConfig) -> Self {
        Self {
            digests: job.digests.clone(),
            cluster: job.clusters().next().cloned(),
            fleet: job.clusters().nth(1).map(|_| Fleet {
                stages: job.stages.clone(),
                max_parallel: job.max_parallel_clusters,
                stop_on_failure: job.stop_on_failure,
            }),
            job: Some(name.to_owned()),
            base_dir: Some(job.base_dir.clone()),
            grants: job.grants.clone(),
            relax: job.relax.clone(),
            accept_offline: job.accept_offline.clone(),
            windows: job.windows.clone(),
            approval: job.approval,
            cleanup_deadline: job.cleanup_deadline,
            ..Self::new(PolicySource::Name(job.policy.clone()), job.settings.clone())
        }
    }
}

/// What a trigger may add to a job.
#[derive(Clone, Debug, Default)]
pub struct JobTrigger {
    /// Only this one of the job's clusters.
    pub cluster: Option<String>,
    /// Merged over the job's own; only those that the job allows.
    pub settings: Settings,
    pub dry_run: bool,
    pub start_at: Option<Timestamp>,
    pub preempt: bool,
    pub origin: Origin,
}

/// How an ended run is started again.
#[derive(Clone, Debug, Default)]
pub struct Retry {
    pub dry_run: bool,
    /// It waits for approval, even if the ended run did not.
    pub needs_approval: bool,
    /// As in [`RunRequest`]. A job's run has the job's grants.
    pub grant_ceiling: Option<Grants>,
    pub origin: Origin,
}

/// Which leases an operator wants undone.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeaseChoice {
    /// Those of unfinished runs too, which are paused, and quota overrides that have not yet ended.
    pub all: bool,
    /// Only this run's, as with `all`.
    pub run: Option<RunId>,
    /// Takes the cluster, and its leases, from the Kastellan that holds it.
    pub take_over: bool,
    /// Ends the quota overrides that other Kastellans have made, as `all` with `take_over` does.
    pub foreign_overrides: bool,
    /// Forgets the released leases that cannot be undone, such as those of a broker that is gone for good.
    pub abandon: bool,
}
