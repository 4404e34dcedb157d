//! The settings as users write them.

use kastellan_input::Span;
use kastellan_sdk::{BrokerId, Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The name of the hook that restarts one node. The job needs a grant for that hook.
    pub hook: String,
    /// The ids of the brokers and dedicated controllers to restart. Default: all.
    pub brokers: Option<Vec<BrokerId>>,
    /// The most brokers that restart at the same time. Brokers that share a partition never do.
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub max_parallel: usize,
    /// Restart this many nodes, and then wait for an approval before the rest. With 0, the run does not wait.
    #[serde(default)]
    pub canary: usize,
    /// How long a restarted node must stay up and in sync before it gets its leaders back. Default: 30s.
    settle: Option<Span>,
    /// Fail the run when a node, or the cluster, has made no progress for this long. Default: 10m.
    timeout: Option<Span>,
    /// After an upgrade, raise `metadata.version` to the highest level that all brokers support. This cannot
    /// be undone, so it always waits for an approval.
    #[serde(default)]
    pub finalize: bool,
}

fn one() -> usize {
    1
}

fn millis(span: Span) -> u64 {
    span.0.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        if self.max_parallel == 0 {
            bail!("max_parallel: it must be at least 1");
        } else if self.timeout_ms() == 0 {
            bail!("timeout: it must be above 0");
        } else if self.brokers.as_ref().is_some_and(Vec::is_empty) && !self.finalize {
            bail!(
                "brokers: the list is empty, so no node is left to restart; leave it out to restart every node"
            );
        }
        Ok(())
    }

    pub fn settle_ms(&self) -> u64 {
        self.settle.map_or(30_000, millis)
    }

    pub fn timeout_ms(&self) -> u64 {
        self.timeout.map_or(600_000, millis)
    }
}
