//! The policy's settings.

use kastellan_sdk::run::Severity;
use kastellan_sdk::{BrokerId, Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::finding::Code;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Report a topic whose replication factor is lower than this.
    #[schemars(range(min = 1))]
    pub min_replication_factor: usize,
    /// Report a topic whose `min.insync.replicas`, or number of replicas, is lower than this.
    #[schemars(range(min = 1))]
    pub min_insync_replicas: usize,
    /// Report more leader changes than this per partition, on average, in the last hour. A rolling restart
    /// causes two. Up to ten changes in the whole cluster are never reported.
    #[schemars(range(min = 0))]
    pub max_leader_changes_per_partition: f64,
    /// Report more controller elections than this in the last hour.
    pub max_controller_changes: u32,
    /// Report a broker that dropped out of an ISR in more than this many samples of the last hour.
    pub max_isr_shrinks: u32,
    /// The codes of the findings that should not be reported.
    pub ignore: Vec<Code>,
    /// Do not check the replication factor, racks and configs of these topics, and accept that ACLs hide
    /// them. `*` matches any text.
    pub ignore_topics: Vec<String>,
    /// Also report which partitions would go offline or refuse writes if some brokers stopped now.
    pub drill: Option<Loss>,
    /// Fail the run if a finding has this severity or a higher one, or if something could not be read. Use it
    /// in CI. Default: findings do not fail the run.
    pub fail_on: Option<Severity>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Loss {
    /// The id of one broker or dedicated controller to treat as stopped.
    pub broker: Option<BrokerId>,
    /// The ids of several brokers or dedicated controllers to treat as stopped together.
    pub brokers: Vec<BrokerId>,
    /// Treat every broker in this rack as stopped.
    pub rack: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            min_replication_factor: 3,
            min_insync_replicas: 2,
            // A rolling restart moves each leader away and back.
            max_leader_changes_per_partition: 3.0,
            max_controller_changes: 3,
            max_isr_shrinks: 3,
            ignore: Vec::new(),
            ignore_topics: Vec::new(),
            drill: None,
            fail_on: None,
        }
    }
}

impl Settings {
    /// Tells by its name whether a topic is outside `ignore_topics`.
    pub fn judged_topics(&self) -> impl Fn(&str) -> bool + use<> {
        let ignored: Vec<WildMatch> =
            self.ignore_topics.iter().map(|pattern| WildMatch::new(pattern)).collect();
        move |name| !ignored.iter().any(|pattern| pattern.matches(name))
    }

    pub fn check(&self) -> Result<()> {
        if self
            .drill
            .as_ref()
            .is_some_and(|loss| loss.broker.is_none() && loss.brokers.is_empty() && loss.rack.is_none())
        {
            bail!("drill: name a `broker`, some `brokers` or a `rack` to lose");
        }
        Ok(())
    }
}
