//! Sampled figures, by name. A figure that is missing is unknown, never zero.

use crate::host::metrics as host;
pub use crate::host::metrics::{Latency, Reading, Series};
use crate::{Error, Result};

/// The topic behind [`produce_latency`]. It holds nothing worth keeping, and has a partition on every broker.
pub const PROBE_TOPIC: &str = "__kastellan_probe";

pub fn latest(metric: &str) -> Result<Vec<Reading>> {
    host::latest(metric).map_err(Error::host)
}

/// No subjects means all of them.
pub fn history(metric: &str, subjects: &[String], since_ms: u64) -> Result<Vec<Series>> {
    host::history(metric, subjects, since_ms).map_err(Error::host)
}

/// Each live broker's slowest recent answer to a probe. Needs the `throttle` grant.
pub fn produce_latency() -> Result<Vec<Latency>> {
    host::produce_latency().map_err(Error::host)
}
