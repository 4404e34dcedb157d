//! Moves and reorders replicas, with the `reassign` grant.

use serde::{Deserialize, Serialize};

use crate::host::reassign as host;
pub use crate::host::reassign::{Move, in_flight};
use crate::types::refusals;
use crate::{BrokerId, Error, PartitionId, Refusal, Result};

/// Where a partition should be. As JSON, it is an entry of Kafka's reassignment file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    #[serde(flatten)]
    pub partition: PartitionId,
    pub replicas: Vec<BrokerId>,
}

impl Target {
    pub fn new(partition: PartitionId, replicas: impl Into<Vec<BrokerId>>) -> Self {
        Self { partition, replicas: replicas.into() }
    }
}

fn lower(targets: &[Target]) -> Vec<host::Target> {
    let lower = |it: &Target| host::Target { partition: it.partition.clone(), replicas: it.replicas.clone() };
    targets.iter().map(lower).collect()
}

/// Judges a whole plan against the grants and guardrails, and changes nothing.
pub fn check(targets: &[Target], resize: bool) -> Result<Vec<Refusal>> {
    refusals(host::check(&lower(targets), resize))
}

/// Starts moves. A change of order alone applies at once and copies nothing. The replication factor may change
/// only with `resize`. Repeating a target is harmless.
pub fn start(targets: &[Target], resize: bool) -> Result<Vec<Refusal>> {
    refusals(host::start(&lower(targets), resize))
}

/// Puts moves of this run back on their original replicas, in their original order.
pub fn cancel(partitions: &[PartitionId]) -> Result<Vec<Refusal>> {
    refusals(host::cancel(partitions))
}

/// Asks a broker to keep a replica in `dir`. Called before [`start`], it saves a second copy.
pub fn set_log_dir(partition: &PartitionId, broker: BrokerId, dir: &str) -> Result<()> {
    host::set_log_dir(partition, broker, dir).map_err(Error::host)
}

/// Marks a broker so that it gets no replicas until an operator restores it.
pub fn cordon(broker: BrokerId) -> Result<()> {
    host::cordon(broker).map_err(Error::host)
}

/// Marks a log directory so that no run puts a replica there until an operator restores its broker. Called when the
/// directory is empty, it also cordons it in Kafka, if Kafka can do that.
pub fn remove_log_dir(broker: BrokerId, dir: &str) -> Result<()> {
    host::remove_log_dir(broker, dir).map_err(Error::host)
}
