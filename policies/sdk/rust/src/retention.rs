//! Lowers a topic's retention for a while. That deletes data for good, so it needs the `retention` grant.

use std::time::Duration;

use crate::host::retention as host;
pub use crate::host::retention::Limit;
use crate::types::millis;
use crate::{Error, Result};

/// Judges the change as [`lower`] would, and estimates the bytes that would go from one replica of each partition.
pub fn estimate(topic: &str, limit: Limit) -> Result<Option<u64>> {
    host::estimate(topic, limit).map_err(Error::host)
}

/// Answers whether it lowered a limit. The host restores it after `period`, or when the run ends.
pub fn lower(topic: &str, limit: Limit, period: Duration) -> Result<bool> {
    host::lower(topic, limit, millis(period)).map_err(Error::host)
}

pub fn restore(topic: &str) -> Result<()> {
    host::restore(topic).map_err(Error::host)
}
