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
    /// A topic with fewer replicas is reported.
    #[schemars(range(min = 1))]
    pub min_replication_factor: usize,
    /// A topic with a lower `min.insync.replicas` is reported.
    #[schemars(range(min = 1))]
    pub min_insync_replicas: usize,
    /// More changes of leader than this in the last hour, for each partition, are reported.
    #[schemars(range(min = 0))]
    pub max_leader_changes_per_partition: f64,
    /// More controller elections than this in the last hour are reported.
    pub max_controller_changes: u32,
    /// A broker that fell out of sync in more samples than this in the last hour is reported.
    pub max_isr_shrinks: u32,
    /// The codes of findings to leave out.
    pub ignore: Vec<Code>,
    /// Topics whose replication factor, racks and configs are not judged. `*` stands for any text.
    pub ignore_topics: Vec<String>,
    /// Also says what would go offline or stop taking writes if these brokers were lost.
    pub drill: Option<Loss>,
    /// Fails the run if a finding has this severity or a higher one.
    pub fail_on: Option<Severity>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Loss {
    /// One broker, or dedicated controller, to lose.
    pub broker: Option<BrokerId>,
    /// Several to lose together.
    pub brokers: Vec<BrokerId>,
    /// A rack to lose.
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
