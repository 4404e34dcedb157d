//! All that is asked of a store. `engine/store/tests/conformance` holds every store to it.

use std::collections::BTreeSet;

use async_trait::async_trait;
use kastellan_model::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Action, Event, Finding, FindingRecord, Journal, Move, Notice, Run, RunId, RunState, Severity, StoreResult,
};

#[async_trait]
pub trait Store: Journal + History + Findings + Outbox + Samples + Upkeep {
    /// Deletes the components that no unfinished run pins. Only before any run is created.
    async fn prune_components(&self) -> StoreResult<()> {
        let unfinished = self.runs(&RunFilter { live: true, ..RunFilter::default() }, u32::MAX).await?;
        self.retain_components(&unfinished.iter().flat_map(Run::pinned_digests).collect()).await
    }
}

impl<T: Journal + History + Findings + Outbox + Samples + Upkeep> Store for T {}

/// Reads what the journal has committed.
#[async_trait]
pub trait History: Send + Sync {
    async fn run(&self, id: RunId) -> StoreResult<Option<Run>>;

    async fn run_by_idempotency_key(&self, key: &str) -> StoreResult<Option<Run>>;

    /// Newest first.
    async fn runs(&self, filter: &RunFilter, limit: u32) -> StoreResult<Vec<Run>>;

    /// In order, from the one numbered above `after`. So too for events and moves.
    async fn actions(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Action>>;

    async fn events(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Event>>;

    async fn moves(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Move>>;

    /// How many actions a run has, and the number of its last event.
    async fn counts(&self, run: RunId) -> StoreResult<(u64, u64)>;

    /// By name.
    async fn files(&self, run: RunId) -> StoreResult<Vec<FileInfo>>;

    /// What a job's runs have stored, by key.
    async fn job_values(&self, job: &str) -> StoreResult<Vec<(String, Vec<u8>)>>;
}

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub job: Option<String>,
    pub cluster: Option<String>,
    pub policy: Option<String>,
    pub state: Option<RunState>,
    /// Only runs that have not ended.
    pub live: bool,
    /// Only these jobs' runs and these clusters' runs, for a caller who may not see all.
    pub among_jobs: Option<Vec<String>>,
    pub among_clusters: Option<Vec<String>>,
    /// The cursor: only runs older than this one.
    pub before: Option<RunId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FileInfo {
    pub name: String,
    pub size_bytes: u64,
}

#[async_trait]
pub trait Findings: Send + Sync {
    /// The open findings of a cluster, most severe first and then by code and subject; or the resolved ones,
    /// latest first. Each is as it is [shown](FindingRecord::shown) to `jobs`.
    async fn findings(
        &self,
        cluster: &str,
        jobs: Option<&[String]>,
        resolved: bool,
        skip: u64,
        limit: u32,
    ) -> StoreResult<Vec<Finding>>;

    /// Those of every cluster.
    async fn open_findings(&self) -> StoreResult<Vec<FindingRecord>>;

    /// Open findings by cluster and severity.
    async fn finding_counts(&self) -> StoreResult<Vec<(String, Severity, u64)>>;
}

/// Notices that webhooks have yet to accept.
#[async_trait]
pub trait Outbox: Send + Sync {
    /// Oldest first.
    async fn due_deliveries(&self, now: Timestamp, limit: u32) -> StoreResult<Vec<Delivery>>;

    /// Counts an attempt, and makes the delivery due again at `at`.
    async fn retry_delivery(&self, id: i64, at: Timestamp) -> StoreResult<()>;

    /// It was accepted, or is given up.
    async fn end_delivery(&self, id: i64) -> StoreResult<()>;

    /// One for each webhook that has notices waiting, by its name.
    async fn backlogs(&self) -> StoreResult<Vec<Backlog>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backlog {
    pub webhook: String,
    pub notices: u64,
    /// Of the notice that has been tried most often.
    pub failed_attempts: u64,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: i64,
    pub webhook: String,
    pub attempts: u32,
    pub notice: Notice,
}

/// The sampler's history: blocks of bytes that only it can read, by series and time.
#[async_trait]
pub trait Samples: Send + Sync {
    /// False on a standby, which reads the leader's.
    fn takes_samples(&self) -> bool;

    /// Replaces any block of the same series and start. After a failure, some may have been written.
    async fn put_samples(&self, cluster: &str, blocks: &[SampleBlock]) -> StoreResult<()>;

    /// One series' blocks that start at or after `from_ms`, oldest first.
    async fn samples(&self, cluster: &str, series: &str, from_ms: i64) -> StoreResult<Vec<SampleBlock>>;

    /// The same, for every series that begins with `prefix`, in the order of their names' bytes.
    async fn samples_under(&self, cluster: &str, prefix: &str, from_ms: i64)
    -> StoreResult<Vec<SampleBlock>>;

    /// Deletes the blocks that start before `before_ms`, of every series that begins with `prefix`.
    async fn prune_samples(&self, cluster: &str, prefix: &str, before_ms: i64) -> StoreResult<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SampleBlock {
    pub series: String,
    pub start_ms: i64,
    pub data: Vec<u8>,
}

#[async_trait]
pub trait Upkeep: Send + Sync {
    /// Deletes what ended before `before`, and says how many runs went. A run that still has a lease stays.
    async fn prune(&self, before: Timestamp) -> StoreResult<u64>;

    /// Deletes every component but those with these digests.
    async fn retain_components(&self, digests: &BTreeSet<&str>) -> StoreResult<()>;

    /// Fails while the store is full. Only commits that are not [new work](crate::is_new_work) are taken then.
    async fn check_room(&self) -> StoreResult<()>;

    /// Later calls fail.
    async fn close(&self);
}
