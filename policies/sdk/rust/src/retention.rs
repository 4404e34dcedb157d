//! Trims a topic. That deletes data for good, so it needs the `retention` grant.

use std::time::Duration;

use crate::host::retention as host;
pub use crate::host::retention::Limit;
use crate::types::millis;
use crate::{Error, Result};

/// Judges the change as [`lower`] would, and estimates the bytes that would go from one replica of each partition.
pub fn estimate(topic: &str, limit: Limit) -> Result<Option<u64>> {
    host::estimate(topic, limit).map_err(Error::host)
}

/// Deletes the records that the limit does not keep and every group has read, and answers whether any went. On a
/// tiered topic it lowers the local retention instead, for `period` or until the run ends.
pub fn lower(topic: &str, limit: Limit, period: Duration) -> Result<bool> {
    host::lower(topic, limit, millis(period)).map_err(Error::host)
}

pub fn restore(topic: &str) -> Result<()> {
    host::restore(topic).map_err(Error::host)
}
