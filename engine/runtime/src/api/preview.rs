//! What a dry run foresees.

use std::collections::BTreeMap;

use kastellan_model::BrokerId;
use kastellan_records::{Action, RunError};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Preview {
    #[schema(required)]
    pub duration_secs: f64,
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
    /// What cannot be undone, in words.
    #[schema(required)]
    pub irreversible: Vec<String>,
    /// For an approval: the changes that it would allow. A dry run has them as its actions.
    #[schema(required)]
    pub changes: Vec<Action>,
    /// For an approval: how the dry run failed, if it did.
    pub error: Option<RunError>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BrokerChange {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub before: Load,
    pub after: Load,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Load {
    pub replicas: u64,
    pub leaders: u64,
    /// Of the replicas whose size is known.
    pub size_bytes: u64,
}

impl Preview {
    pub(crate) fn count(&mut self, change: &dyn crate::gate::Change) {
        *self.action_counts.entry(change.entry().kind.name().to_owned()).or_default() += 1;
        let loss = change.loss().filter(|loss| self.irreversible.last() != Some(loss));
        self.irreversible.extend(loss);
    }
}
