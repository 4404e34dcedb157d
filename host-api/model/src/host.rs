//! What a policy may ask of its host during one step: the imports of `wit/`, in the model's types.
//! The WIT documents each call.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::hooks::{HookCall, HookKind, HookReply, HookRequest};
use crate::{
    BrokerId, Capacities, ClusterError, ConfigChange, ConfigResource, Configs, Endpoint, Hidden, Marks,
    Metadata, MetadataVersion, Nodes, PartitionId, Quorum, Quota, QuotaChange, Reading, Region, Replicas,
    Scope, Series, Storage, Timestamp, Traffic,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCode {
    Denied,
    Guardrail,
    Blocked,
    Busy,
    Unreachable,
    NotFound,
    Invalid,
    Unsupported,
    Unknown,
    Limit,
    Cluster,
}

impl ErrorCode {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Guardrail => "guardrail",
            Self::Blocked => "blocked",
            Self::Busy => "busy",
            Self::Unreachable => "unreachable",
            Self::NotFound => "not-found",
            Self::Invalid => "invalid",
            Self::Unsupported => "unsupported",
            Self::Unknown => "unknown",
            Self::Limit => "limit",
            Self::Cluster => "cluster",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct HostError {
    pub code: ErrorCode,
    pub message: String,
}

impl HostError {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl From<ClusterError> for HostError {
    fn from(error: ClusterError) -> Self {
        let code = match error {
            ClusterError::Unreachable(_) => ErrorCode::Unreachable,
            ClusterError::Unauthorized(_) | ClusterError::Refused(_) => ErrorCode::Cluster,
            ClusterError::NotFound(_) => ErrorCode::NotFound,
            ClusterError::Unsupported(_) => ErrorCode::Unsupported,
            ClusterError::Unknown(_) => ErrorCode::Unknown,
        };
        Self::new(code, error.to_string())
    }
}

pub type HostResult<T> = Result<T, HostError>;

/// The partitions that a call left as they were.
pub type Refusals = Vec<(PartitionId, HostError)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Why new changes are refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewFinding {
    pub code: String,
    pub subject: String,
    pub severity: String,
    pub message: String,
    pub remedy: String,
}

/// Findings that a run could not look for. `None` stands for any.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unchecked {
    pub code: Option<String>,
    pub subject: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum StorageScope {
    Run,
    Job,
    /// All runs of the policy on the cluster.
    Policy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MoveInFlight {
    pub partition: PartitionId,
    pub original: Replicas,
    pub target: Replicas,
    pub started: Timestamp,
    pub cancelling: bool,
}

/// An operator's bounds on a run's rates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RateBounds {
    pub min_bytes_per_sec: Option<u64>,
    pub max_bytes_per_sec: Option<u64>,
}

impl RateBounds {
    pub fn clamp(self, bytes_per_sec: u64) -> u64 {
        bytes_per_sec.max(self.min_bytes_per_sec.unwrap_or(0)).min(self.max_bytes_per_sec.unwrap_or(u64::MAX))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetentionLimit {
    pub ms: Option<u64>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaOverride {
    pub quota: Quota,
    pub beneath: Option<f64>,
    pub until: Timestamp,
}

/// The host bounds and cleans what it keeps of a policy's text. A caller must let each future finish: an
/// action that is dropped halfway is left for the next start to settle.
#[async_trait]
pub trait Host: Send + Sync {
    /// True once the step must end as [`Fault::Abandoned`](crate::policy::Fault::Abandoned). The sandbox asks
    /// after every host call and at every tick, and does not return to the guest.
    fn abandoned(&self) -> bool;

    fn settings(&self, omit: &[String]) -> String;
    fn info(&self, key: &str) -> Option<String>;
    fn now(&self) -> Timestamp;
    fn utc_offset_secs(&self) -> i32;
    fn blocked(&self) -> Option<Block>;
    fn window_closes(&self) -> Option<Timestamp>;
    fn wake_on(&self, event: &str);
    fn log(&self, level: Level, message: &str);
    fn progress(&self, json: &str);
    fn finding(&self, finding: NewFinding);
    fn not_checked(&self, findings: Vec<Unchecked>);

    async fn get(&self, scope: StorageScope, key: &str) -> HostResult<Option<Vec<u8>>>;
    /// `None` deletes.
    async fn put(&self, scope: StorageScope, key: &str, value: Option<Vec<u8>>) -> HostResult<()>;

    async fn metadata(&self, scope: Scope<'_>) -> HostResult<Metadata>;
    async fn storage(&self, scope: Scope<'_>) -> HostResult<Storage>;
    async fn hidden(&self) -> HostResult<Hidden>;
    fn marks(&self) -> Marks;
    fn regions(&self) -> Vec<Region>;
    /// Without those of the regions.
    fn capacities(&self) -> Capacities;
    /// Whether the topic is protected, or outside the topics that the job's grants are limited to.
    fn off_limits(&self, topic: &str) -> bool;
    /// By partition number; NaN or absent where unknown.
    fn partition_bytes_in(&self, topic: &str) -> Vec<f64>;
    async fn traffic(&self, measure: Duration) -> HostResult<Traffic>;

    async fn latest(&self, metric: &str) -> HostResult<Vec<Reading>>;
    async fn history(&self, metric: &str, subjects: &[String], since: Timestamp) -> HostResult<Vec<Series>>;
    async fn produce_latency(&self) -> HostResult<BTreeMap<BrokerId, Duration>>;

    async fn elect(&self, partitions: Vec<PartitionId>) -> HostResult<Refusals>;

    async fn check_moves(&self, targets: Vec<(PartitionId, Replicas)>, resize: bool) -> HostResult<Refusals>;
    async fn start_moves(&self, targets: Vec<(PartitionId, Replicas)>, resize: bool) -> HostResult<Refusals>;
    async fn cancel_moves(&self, partitions: Vec<PartitionId>) -> HostResult<Refusals>;
    fn moves_in_flight(&self) -> Vec<MoveInFlight>;
    async fn set_log_dir(&self, partition: PartitionId, broker: BrokerId, dir: String) -> HostResult<()>;
    async fn cordon(&self, broker: BrokerId) -> HostResult<()>;
    async fn remove_log_dir(&self, broker: BrokerId, dir: String) -> HostResult<()>;

    async fn set_rates(&self, rates: Vec<(BrokerId, u64)>, reason: &str) -> HostResult<()>;
    async fn clear_rates(&self, brokers: Vec<BrokerId>) -> HostResult<()>;
    fn rates(&self) -> BTreeMap<BrokerId, u64>;
    fn operator_bounds(&self) -> RateBounds;

    async fn configs(
        &self,
        resources: &[ConfigResource],
        keys: &[&str],
    ) -> HostResult<Vec<HostResult<Configs>>>;
    async fn set_configs(&self, change: ConfigChange) -> HostResult<()>;

    async fn estimate_retention(&self, topic: &str, limit: RetentionLimit) -> HostResult<Option<u64>>;
    async fn lower_retention(&self, topic: &str, limit: RetentionLimit, period: Duration)
    -> HostResult<bool>;
    async fn restore_retention(&self, topic: &str) -> HostResult<()>;

    async fn quotas(&self) -> HostResult<Vec<Quota>>;
    fn quota_overrides(&self) -> Vec<QuotaOverride>;
    async fn set_quotas(&self, changes: Vec<QuotaChange>) -> HostResult<()>;
    async fn override_quota(&self, quota: Quota, period: Duration) -> HostResult<()>;

    async fn await_approval(&self, question: &str) -> HostResult<()>;

    async fn hook_kind(&self, hook: &str) -> HostResult<HookKind>;
    async fn read_hook(&self, hook: &str, request: HookRequest) -> HostResult<HookReply>;
    async fn start_hook(&self, hook: &str, id: &str, request: HookRequest) -> HostResult<()>;
    /// With its output.
    async fn hook_call(&self, id: &str) -> HostResult<Option<(HookCall, String)>>;

    async fn nodes(&self) -> HostResult<Nodes>;
    async fn check_stops(&self, groups: Vec<Vec<BrokerId>>) -> HostResult<Vec<HostResult<()>>>;
    /// Answers how many leaders have moved, as does the next.
    async fn move_leaders_away(&self, broker: BrokerId) -> HostResult<usize>;
    async fn give_leaders_back(&self, broker: BrokerId) -> HostResult<usize>;

    async fn quorum(&self) -> HostResult<Quorum>;
    async fn add_voter(&self, id: BrokerId, endpoints: Vec<Endpoint>) -> HostResult<()>;
    async fn remove_voter(&self, id: BrokerId) -> HostResult<()>;
    async fn metadata_version(&self) -> HostResult<MetadataVersion>;
    async fn finalize_metadata_version(&self, level: i16) -> HostResult<()>;
}
