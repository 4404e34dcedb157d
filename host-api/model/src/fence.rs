//! Keeps a server that may no longer be the leader from changing a cluster. Kafka takes no fencing token, so the
//! check is made here, as late as it can be.

use std::time::Duration;

use async_trait::async_trait;

use crate::ClusterResult;

/// How long a broker may take to answer a request.
pub const REQUEST_TIME: Duration = Duration::from_secs(12);

/// Held for as long as its request is under way.
pub type Pass = Box<dyn Send + Sync>;

#[async_trait]
pub trait Fence: Send + Sync {
    /// Asked just before each request that changes something. It may wait, and fails once the lead is lost.
    async fn pass(&self, what: &str) -> ClusterResult<Pass>;
}
