//! Elects leaders, with the `elect` grant.

use crate::types::refusals;
use crate::{PartitionId, Refusal, Result, host};

/// Makes each partition's first replica its leader. One that leads already is a success.
pub fn preferred(partitions: &[PartitionId]) -> Result<Vec<Refusal>> {
    refusals(host::elect::preferred(partitions))
}
