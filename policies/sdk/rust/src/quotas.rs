//! Reads client quotas, and changes them with the `quotas` grant.

use std::time::Duration;

use crate::host::quotas as host;
pub use crate::host::quotas::{ActiveOverride, Change, Entity, EntityPart, Quota, overrides};
use crate::types::millis;
use crate::{Error, Result};

/// What Kafka holds now, overrides included.
pub fn current() -> Result<Vec<Quota>> {
    host::current().map_err(Error::host)
}

/// A lasting change. Under an override, it changes what comes back when that ends.
pub fn set(changes: &[Change]) -> Result<()> {
    host::set(changes).map_err(Error::host)
}

/// A lease that outlives the run and ends after `period`.
pub fn set_override(quota: &Quota, period: Duration) -> Result<()> {
    host::set_override(quota, millis(period)).map_err(Error::host)
}
