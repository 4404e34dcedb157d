//! The KRaft quorum: its voters, with the `voters` grant, and its `metadata.version`, with the `features` grant.

use crate::host::quorum as host;
pub use crate::host::quorum::{Levels, Member, Membership};
use crate::{BrokerId, Error, Result};

pub fn describe() -> Result<Membership> {
    host::describe().map_err(Error::host)
}

/// Each endpoint is written as `CONTROLLER://host:9093`. It is [`Busy`](crate::Code::Busy) until that is safe.
pub fn add_voter(id: BrokerId, endpoints: &[String]) -> Result<()> {
    host::add_voter(id, endpoints).map_err(Error::host)
}

pub fn remove_voter(id: BrokerId) -> Result<()> {
    host::remove_voter(id).map_err(Error::host)
}

pub fn metadata_version() -> Result<Levels> {
    host::metadata_version().map_err(Error::host)
}

/// Raises `metadata.version`, for good. It always waits for an approval of its own.
pub fn finalize(level: i16) -> Result<()> {
    host::finalize(level).map_err(Error::host)
}
