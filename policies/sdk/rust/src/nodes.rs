//! Brokers and controllers, for a policy that restarts them.

use crate::host::nodes as host;
pub use crate::host::nodes::Node;
use crate::{BrokerId, Error, Result};

impl Node {
    pub fn is_up(&self) -> bool {
        self.state == "up"
    }

    /// A broker recovers its logs in this state.
    pub fn is_starting(&self) -> bool {
        self.state == "starting"
    }
}

/// By id. Asks each live broker.
pub fn all() -> Result<Vec<Node>> {
    host::all().map_err(Error::host)
}

/// For each group: whether its nodes may stop together now. The error is [`Busy`](crate::Code::Busy) if waiting can
/// help.
pub fn check_stop(groups: &[Vec<BrokerId>]) -> Result<Vec<Result<()>>> {
    let verdicts = host::check_stop(groups).map_err(Error::host)?;
    Ok(verdicts.into_iter().map(|refusal| refusal.map(Error::host).map_or(Ok(()), Err)).collect())
}

/// Has other in-sync replicas lead what the broker leads, and answers how many did. No replica list changes.
pub fn move_leaders_away(broker: BrokerId) -> Result<u32> {
    host::move_leaders_away(broker).map_err(Error::host)
}

/// Elects the broker wherever it is the preferred replica and in sync, unless it is demoted.
pub fn give_leaders_back(broker: BrokerId) -> Result<u32> {
    host::give_leaders_back(broker).map_err(Error::host)
}
