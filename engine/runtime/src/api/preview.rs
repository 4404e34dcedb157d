//! What a dry run foresees.

use std::collections::BTreeMap;

use kastellan_model::BrokerId;
use kastellan_model::host::RateBounds;
use kastellan_records::{Action, RunError};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Preview {
    #[schema(required)]
    pub duration_secs: f64,
    /// Some of that time is spent outside the run's windows.
    #[schema(required)]
    pub waits_for_window: bool,
    /// The operator's bounds under which it would take that long.
    #[schema(required)]
    pub throttle_bounds: RateBounds,
    #[schema(required)]
    pub bytes_to_copy: u64,
    /// Moves that `bytes_to_copy` and the duration leave out.
    #[schema(required)]
    pub moves_of_unknown_size: u64,
    /// By kind.
    #[schema(required)]
    pub action_counts: BTreeMap<String, u64>,
    /// Empty if no replica or leader changes.
    #[schema(required)]
    pub brokers: Vec<BrokerChange>,
    /// Of the brokers that have several, and on which they change.
    #[schema(required)]
    pub dirs: Vec<DirChange>,
    /// The part of the copies between brokers that goes to another rack than its leader's.
    pub bytes_across_racks: Option<u64>,
    /// What followers fetch from leaders in other racks.
    pub replication_across_racks_bytes_per_sec_before: Option<u64>,
    pub replication_across_racks_bytes_per_sec_after: Option<u64>,
    pub worst_failure_before: Option<Failure>,
    pub worst_failure_after: Option<Failure>,
    /// The brokers' traffic leaves out what is unknown of these.
    #[schema(required)]
    pub partitions_of_unknown_traffic: u64,
    /// What cannot be undone, in words.
    #[schema(required)]
    pub irreversible: Vec<String>,
    /// For an approval: the changes that it would allow. A dry run has them as its actions.
    #[schema(required)]
    pub changes: Vec<Action>,
    /// For an approval: how the dry run failed, if it did.
    pub error: Option<RunError>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BrokerChange {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub before: Load,
    pub after: Load,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Load {
    pub replicas: u64,
    pub leaders: u64,
    /// Of the replicas whose size is known.
    pub size_bytes: u64,
    /// What producers send to it.
    pub leader_bytes_per_sec: Option<u64>,
    /// What it writes, as leader or follower.
    pub inbound_bytes_per_sec: Option<u64>,
    /// What it sends to consumers and followers, and that after the worst loss of another broker.
    pub outbound_bytes_per_sec: Option<u64>,
    pub failover_bytes_per_sec: Option<u64>,
    /// Measured before, and estimated after.
    pub cpu_percent: Option<f64>,
}

/// The bytes of the replicas in one log directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = PreviewDir)]
pub struct DirChange {
    pub broker: BrokerId,
    pub path: String,
    pub bytes_before: u64,
    pub bytes_after: u64,
}

/// The loss of one broker that leaves another sending most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = WorstFailure)]
pub struct Failure {
    pub lost: BrokerId,
    pub heir: BrokerId,
    pub outbound_bytes_per_sec: u64,
}

impl Preview {
    pub(crate) fn count(&mut self, change: &dyn crate::gate::Change) {
        *self.action_counts.entry(change.entry().kind.name().to_owned()).or_default() += 1;
        let loss = change.loss().filter(|loss| self.irreversible.last() != Some(loss));
        self.irreversible.extend(loss);
    }
}
