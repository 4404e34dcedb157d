//! The bodies of the routes about where replicas are, and about moves and throttles that another tool has left.

use kastellan_model::{BrokerId, ConfigResource, Partition, PartitionId, Replicas, Storage};
use kastellan_runtime::ReplicaId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PartitionCondition {
    /// Between brokers, by any tool.
    Moving,
    /// Not led by its first replica.
    NotPreferred,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Placement {
    #[serde(flatten)]
    pub id: PartitionId,
    pub leader: Option<BrokerId>,
    /// While the partition moves: its target, then the replicas that it leaves.
    #[schema(value_type = Vec<BrokerId>)]
    pub replicas: Replicas,
    #[schema(value_type = Vec<BrokerId>)]
    pub isr: Replicas,
    #[schema(value_type = Vec<BrokerId>)]
    pub adding: Replicas,
    #[schema(value_type = Vec<BrokerId>)]
    pub removing: Replicas,
    /// Only if asked for. A replica whose broker did not answer is left out.
    pub log_dirs: Vec<ReplicaDir>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReplicaDir {
    pub broker: BrokerId,
    pub dir: String,
    /// Where the broker is copying the replica to.
    pub future_dir: Option<String>,
}

impl Placement {
    pub(crate) fn new(id: PartitionId, partition: &Partition, storage: &Storage) -> Self {
        let Partition { leader, replicas, isr, adding, removing, .. } = partition.clone();
        let dir = |broker, future| storage.dir_of(&id, broker, future).map(str::to_owned);
        let replica_dir =
            |&broker| Some(ReplicaDir { broker, dir: dir(broker, false)?, future_dir: dir(broker, true) });
        let log_dirs = replicas.iter().filter_map(replica_dir).collect();
        Self { id, leader, replicas, isr, adding, removing, log_dirs }
    }

    pub fn is_moving(&self) -> bool {
        !(self.adding.is_empty() && self.removing.is_empty())
    }

    /// Where the partition will be once any move has ended.
    pub fn target(&self) -> Replicas {
        self.replicas.iter().copied().filter(|broker| !self.removing.contains(broker)).collect()
    }

    pub fn is_preferred(&self) -> bool {
        self.leader.as_ref() == self.replicas.first()
    }

    pub fn dir_on(&self, broker: BrokerId) -> Option<&ReplicaDir> {
        self.log_dirs.iter().find(|replica| replica.broker == broker)
    }
}

/// Replication throttles: those of every live broker, and those of these topics.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ThrottleScope {
    pub topics: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Throttles {
    pub items: Vec<ThrottleValue>,
    /// A move is running that may need them.
    pub moving: bool,
    /// The brokers that were read.
    pub brokers: Vec<BrokerId>,
    /// The brokers whose throttles are unknown.
    pub down: Vec<BrokerId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ThrottleValue {
    /// As in a lease, such as `broker 1` or `topic orders`.
    pub resource: String,
    pub key: String,
    pub value: String,
}

impl ThrottleValue {
    pub(crate) fn new(resource: &ConfigResource, key: &str, value: &str) -> Self {
        Self { resource: resource.to_string(), key: key.to_owned(), value: value.to_owned() }
    }
}

/// Moves that another tool has started.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ForeignMoves {
    /// Between brokers.
    pub partitions: Vec<PartitionId>,
    /// Between one broker's directories.
    pub replicas: Vec<ReplicaId>,
}
