//! The cluster model: what a cluster is, what can be asked of one, and what a policy may ask of its host.

mod clock;
mod cluster;
mod configs;
mod error;
mod fence;
mod grants;
mod hidden;
mod ids;
mod metadata;
mod metrics;
mod nodes;
mod quorum;
mod quotas;
mod storage;

pub mod guardrails;
pub mod hooks;
pub mod host;
pub mod policy;

pub use clock::{Clock, SystemClock, Timestamp, VirtualClock};
pub use cluster::{
    Batch, Cluster, ClusterWriter, Group, Ledger, LedgerRecord, OWN_TOPICS, OffsetSpec, Outcomes,
    PROBE_TOPIC, Pings, ProbeNeeds, Scope,
};
pub use configs::{ConfigChange, ConfigEntry, ConfigResource, ConfigSource, Configs, entries, keys};
pub use error::{ClusterError, ClusterResult};
pub use fence::{Fence, Pass, REQUEST_TIME};
pub use grants::{ApprovalRule, GrantKind, Grants, Guardrail, Guardrails, TopicPatterns};
pub use hidden::Hidden;
pub use ids::{BrokerId, PartitionId, Replicas, TopicName, show_brokers, some_of};
pub use metadata::{Broker, Capacities, Capacity, Mark, Marks, Metadata, Partition, Region, Topic};
pub use metrics::{MetricName, Metrics, NoMetrics, Rates, Reading, Series, Traffic};
pub use nodes::{Node, NodeState, Nodes};
pub use quorum::{Endpoint, MetadataVersion, Quorum, Voter};
pub use quotas::{Quota, QuotaChange, QuotaEntity, QuotaName};
pub use storage::{Disk, LogDir, ReplicaLog, Storage, Volume};
