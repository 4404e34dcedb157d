//! The shapes that the HTTP API and `kastellan status` show. `null` always means unknown.

use kastellan_model::{BrokerId, Mark, QuotaEntity, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A figure that may be an estimate. Plain numbers in these views are always measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Figure {
    pub value: f64,
    /// False for an estimate.
    pub measured: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    /// No sample has finished yet.
    #[default]
    Unknown,
    Healthy,
    /// A broker is down or does not answer, a log directory has failed, or a partition is under-replicated.
    Degraded,
    /// A partition is offline or refuses writes with `acks=all`, or there is no controller.
    Critical,
    /// The last attempt to sample failed; the figures are from `sampled_at`.
    Unreachable,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClusterSummary {
    pub name: String,
    pub health: Health,
    /// Why the last attempt to sample failed.
    pub error: Option<String>,
    /// What the last sample could not read.
    pub problems: Vec<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub sampled_at: Option<Timestamp>,
    /// How long the last sample took, with saving its history.
    pub sample_ms: Option<u64>,
    pub cluster_id: Option<String>,
    /// The active KRaft controller.
    pub controller: Option<BrokerId>,
    pub brokers: Option<usize>,
    pub live_brokers: Option<usize>,
    /// Those of the live brokers that do not answer Kastellan.
    #[serde(default)]
    #[schema(required)]
    pub silent_brokers: Vec<BrokerId>,
    /// On the brokers that described their directories; `problems` names any other.
    pub failed_log_dirs: Vec<FailedLogDir>,
    pub topics: Option<usize>,
    pub partitions: Option<usize>,
    pub offline_partitions: Option<usize>,
    /// Partitions that have a leader, and refuse writes with `acks=all`.
    pub under_min_isr_partitions: Option<usize>,
    pub under_replicated_partitions: Option<usize>,
    pub moving_partitions: Option<usize>,
    /// Partitions whose leader is not their first replica.
    pub not_preferred_partitions: Option<usize>,
    pub groups: Option<usize>,
    /// Of all replicas on live brokers.
    pub log_bytes: Option<u64>,
    pub bytes_in_per_sec: Option<Figure>,
    pub bytes_out_per_sec: Option<Figure>,
    pub messages_in_per_sec: Option<Figure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FailedLogDir {
    pub broker: BrokerId,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LogDirView {
    pub path: String,
    /// Kafka has taken it offline, and its replicas with it.
    pub failed: bool,
    /// Listed in the broker's `cordoned.log.dirs`.
    pub cordoned: bool,
    /// The broker's directories that share a file system have the same number.
    pub volume: Option<u32>,
    /// These two are of its volume.
    pub used_bytes: Option<u64>,
    pub total_bytes: Option<u64>,
    /// The size of its replicas.
    pub log_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BrokerView {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub address: Option<String>,
    pub alive: bool,
    /// Kafka counts it as alive, but it does not answer Kastellan.
    #[serde(default)]
    #[schema(required)]
    pub silent: bool,
    /// When a sample first found it down.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub down_since: Option<Timestamp>,
    pub controller: bool,
    pub marks: Vec<Mark>,
    pub regions: Vec<String>,
    pub leaders: usize,
    /// The partitions whose first replica it is.
    pub preferred_leaders: usize,
    pub replicas: usize,
    pub out_of_sync_replicas: usize,
    /// The size of its replicas.
    pub log_bytes: Option<u64>,
    /// These two sum its working volumes, each of which fills by itself.
    pub disk_used_bytes: Option<u64>,
    pub disk_total_bytes: Option<u64>,
    /// Of its fullest volume.
    pub fullest_disk_percent: Option<f64>,
    /// Empty if they are unknown.
    pub log_dirs: Vec<LogDirView>,
    pub bytes_in_per_sec: Option<Figure>,
    pub bytes_out_per_sec: Option<Figure>,
    pub messages_in_per_sec: Option<Figure>,
    pub replication_in_bytes_per_sec: Option<Figure>,
    pub replication_out_bytes_per_sec: Option<Figure>,
    /// Its process's use of the processors that it has; needs Prometheus.
    pub cpu_percent: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BrokerDetail {
    #[serde(flatten)]
    pub broker: BrokerView,
    /// The topics with a replica here, busiest first; `topics_total` counts them all.
    pub topics: Vec<TopicShare>,
    pub topics_total: usize,
    /// The first partitions whose replica here is out of sync; `out_of_sync_replicas` counts them all.
    pub out_of_sync: Vec<PartitionView>,
}

/// One topic's part of one broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TopicShare {
    pub topic: String,
    pub leaders: usize,
    pub replicas: usize,
    pub log_bytes: Option<u64>,
    pub bytes_in_per_sec: Option<Figure>,
    /// Of the broker's `log_bytes`.
    pub log_percent: Option<f64>,
    /// Of the bytes produced to the broker.
    pub bytes_in_percent: Option<f64>,
}

/// The percentages are CMAK's: counted over in-sync replicas, and truncated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TopicView {
    pub name: String,
    pub internal: bool,
    pub partitions: usize,
    /// Of its first partition.
    pub replication_factor: usize,
    /// These two differ if its partitions do.
    pub min_replication_factor: usize,
    pub max_replication_factor: usize,
    /// The brokers in any of its in-sync sets.
    pub brokers: usize,
    pub spread_percent: usize,
    pub skew_percent: usize,
    pub leader_skew_percent: usize,
    pub under_replicated_percent: usize,
    pub preferred_percent: usize,
    /// The brokers that `skew_percent` counts.
    pub skewed_brokers: usize,
    /// The brokers that `leader_skew_percent` counts.
    pub leader_skewed_brokers: usize,
    /// Partitions whose leader is not their first replica.
    pub not_preferred_partitions: usize,
    pub offline_partitions: usize,
    pub under_replicated_partitions: usize,
    /// Unknown if the cluster will not list its moves.
    pub moving_partitions: Option<usize>,
    /// Of one replica of each partition. Unknown if the size of any partition is.
    pub size_bytes: Option<u64>,
    /// The same over the partitions whose size is known. Sorting by `size_bytes` uses it.
    pub size_bytes_at_least: Option<u64>,
    /// The sum of its partitions' end offsets.
    pub end_offsets: Option<i64>,
    pub bytes_in_per_sec: Option<Figure>,
    pub bytes_out_per_sec: Option<Figure>,
    pub messages_in_per_sec: Option<Figure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PartitionView {
    pub topic: String,
    pub partition: i32,
    pub leader: Option<BrokerId>,
    pub replicas: Vec<BrokerId>,
    pub isr: Vec<BrokerId>,
    pub adding: Vec<BrokerId>,
    pub removing: Vec<BrokerId>,
    pub size_bytes: Option<u64>,
    pub start_offset: Option<i64>,
    pub end_offset: Option<i64>,
    pub bytes_in_per_sec: Option<Figure>,
    pub messages_in_per_sec: Option<Figure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GroupView {
    pub id: String,
    /// `classic`, `consumer` (KIP-848), `streams` or `share`.
    pub protocol: String,
    pub state: String,
    pub members: Option<u32>,
    /// Records not yet read, over the partitions with a commit. Unknown without a commit, or if the end of
    /// one of those partitions is.
    pub lag: Option<u64>,
    /// Records that were deleted before the group read them.
    pub lost: Option<u64>,
    #[serde(flatten)]
    pub partial: PartialLag,
    pub topics: Vec<GroupTopic>,
}

/// What is known of a lag even when some partitions do not tell theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PartialLag {
    /// The sum over the partitions whose lag is known. Sorting by `lag` uses it.
    pub lag_at_least: Option<u64>,
    /// The same for `lost`.
    pub lost_at_least: Option<u64>,
    /// Partitions with a commit whose end offset cannot be read, as when they are offline.
    pub unknown_partitions: usize,
    /// Partitions on which the group has no commit, and so no known lag.
    pub uncommitted_partitions: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GroupTopic {
    pub topic: String,
    pub lag: Option<u64>,
    pub lost: Option<u64>,
    #[serde(flatten)]
    pub partial: PartialLag,
}

/// A group's position in one partition of a topic that it reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GroupPartition {
    pub topic: String,
    pub partition: i32,
    /// `null` while the partition is offline.
    pub leader: Option<BrokerId>,
    /// `null` if the group has no commit here.
    pub committed_offset: Option<i64>,
    pub end_offset: Option<i64>,
    pub lag: Option<u64>,
    pub lost: Option<u64>,
}

/// A group, and a page of its partitions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GroupDetail {
    pub group: GroupView,
    pub items: Vec<GroupPartition>,
    pub next: Option<String>,
    /// How many partitions match, on all pages.
    pub total: usize,
    #[schema(value_type = String, format = DateTime)]
    pub sampled_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RegionView {
    /// `all` for the one region of a cluster that declares none.
    pub name: String,
    pub brokers: Vec<BrokerId>,
    pub live_brokers: usize,
    pub logical_clusters: Vec<String>,
    /// For a broker that has no capacity of its own in the config.
    pub broker_capacity_bytes_per_sec: u64,
    /// The config gives some broker no capacity, so the region's is a guess.
    pub capacity_is_default: bool,
    /// Of the live brokers.
    pub capacity_bytes_per_sec: u64,
    /// Its parts, one for each live broker.
    pub capacities: Vec<BrokerCapacity>,
    pub bytes_in_per_sec: Option<Figure>,
    pub disk_used_bytes: Option<u64>,
    pub disk_total_bytes: Option<u64>,
    /// Of the fullest volume whose size is known.
    pub fullest_disk_percent: Option<f64>,
}

/// What can be produced to one broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BrokerCapacity {
    pub broker: BrokerId,
    pub rack: Option<String>,
    pub bytes_per_sec: u64,
    /// The config gives none, so it is a guess.
    pub is_default: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuotaView {
    /// Names by kind (`user`, `client-id` or `ip`); `null` is the default.
    #[schema(value_type = std::collections::BTreeMap<String, Option<String>>)]
    pub entity: QuotaEntity,
    /// The entity in words, such as `user alice, default client-id`.
    pub subject: String,
    pub key: String,
    /// For each broker.
    pub value: f64,
    /// Whether a client is being held to it now. Unknown unless the brokers' metrics tell.
    pub throttled: Option<bool>,
}

/// A client's traffic as the brokers charge it to a quota.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClientView {
    pub user: Option<String>,
    pub client_id: Option<String>,
    /// Both in words.
    pub subject: String,
    pub request: ClientRequest,
    /// Over all brokers.
    pub bytes_per_sec: Option<f64>,
    /// The mean delay of a request, on the broker that delays it most.
    pub throttle_ms: f64,
    /// The brokers that delay it.
    pub brokers: Vec<BrokerId>,
    /// The metrics of some live broker could not be read, so the rate and the delay may be higher.
    pub partial: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ClientRequest {
    Produce,
    Fetch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ThrottledClients {
    /// False if the brokers' metrics do not tell, in which case `items` says nothing.
    pub known: bool,
    /// Most delayed first.
    pub items: Vec<ClientView>,
    /// The live brokers whose metrics could not be read, and which may be throttling other clients. Empty if the
    /// config names no Prometheus endpoint.
    pub unread_brokers: Vec<BrokerId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ControllerChange {
    /// When a sample first saw it.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// `null` while the quorum had no leader.
    pub controller: Option<BrokerId>,
    pub previous: Option<BrokerId>,
    pub epoch: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SeriesView {
    pub metric: String,
    pub subject: String,
    #[schema(value_type = String, format = DateTime)]
    pub start: Timestamp,
    pub step_ms: u64,
    /// `null` where there is no sample.
    pub values: Vec<Option<f64>>,
    pub measured: bool,
    /// The end of the span that was asked for. The values end at their last sample, which may be earlier.
    #[schema(value_type = String, format = DateTime)]
    pub until: Timestamp,
    /// False if the figure is unknown now, as for a broker that is down or a cluster that does not answer.
    pub current: bool,
}
