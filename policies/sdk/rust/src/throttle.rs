//! Sets replication rates, with the `throttle` grant. The host undoes them when the run ends.

use std::collections::BTreeMap;

use crate::host::throttle as host;
pub use crate::host::throttle::{Bounds, operator_bounds};
use crate::{BrokerId, Error, Result};

/// Limits the bytes a second that each of these brokers sends and receives for the run's moves.
pub fn set(rates: impl IntoIterator<Item = (BrokerId, u64)>, reason: &str) -> Result<()> {
    let rates: Vec<_> =
        rates.into_iter().map(|(broker, bytes_per_sec)| host::Rate { broker, bytes_per_sec }).collect();
    host::set(&rates, reason).map_err(Error::host)
}

/// Lifts the run's rates from these brokers.
pub fn clear(brokers: &[BrokerId]) -> Result<()> {
    host::clear(brokers).map_err(Error::host)
}

/// The run's rates in bytes a second, within the operator's bounds.
pub fn rates() -> BTreeMap<BrokerId, u64> {
    host::rates().into_iter().map(|rate| (rate.broker, rate.bytes_per_sec)).collect()
}
