//! The policy's settings, and the method of measuring that they come to.

use std::collections::BTreeSet;

use kastellan_sdk::input::{Rate, Span};
use kastellan_sdk::{Result, Value, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::logi;
use crate::series::{DAY_MS, MINUTE_MS};

/// About what a gigabit link carries.
pub const DEFAULT_BROKER_CAPACITY: u64 = 120 << 20;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// How much producers can write to one broker, if the config gives no capacity for the broker or its
    /// region. The default is only a guess, so run a load test. Default: 120MiB/s.
    pub broker_capacity: Option<Rate>,
    /// How many minutes in a row the traffic is averaged over to find a peak, so that one spike does not
    /// count. The minutes must have no gap in their samples. Default: 10.
    #[schemars(range(min = 1, max = 1440))]
    pub duration: Option<u32>,
    /// How far back to look for peaks. Beyond 15 days the history is hourly, and so are the peaks. Default:
    /// 7d.
    pub lookback: Option<Span>,
    /// Capacity to set aside for new topics. A reservation shrinks as the topic's real traffic arrives.
    pub reservations: Vec<Reservation>,
    /// The peak write rate of a topic that you plan to create. The report names the best region for it.
    pub new_topic_peak: Option<Rate>,
    /// How many brokers a region should be able to lose and still carry its peak traffic.
    pub spare_brokers: u32,
    /// A disk counts as full when this percentage of it is used.
    #[schemars(range(min = 1, max = 100))]
    pub disk_full_percent: u8,
    /// Warn if the traffic will reach the capacity, or a disk will be full, within this many days.
    pub warn_days: u32,
    /// For users of Logi-KafkaManager: its `REGION_CAPACITY_CONFIG`, as a JSON array, as text or as a file.
    #[schemars(extend("type" = ["string", "array", "null"]))]
    pub region_capacity_config: Option<Value>,
    /// The `clusterId` of this cluster in `region_capacity_config`. It is not needed if there is only one
    /// entry, or if the cluster's name is that number.
    pub logi_cluster_id: Option<i64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reservation {
    /// The name of the new topic.
    pub topic: String,
    /// The highest write rate that you expect for the topic.
    pub peak: Rate,
    /// The region that will hold the topic. Default: the only region, or where the topic's leaders are.
    pub region: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            broker_capacity: None,
            duration: None,
            lookback: None,
            reservations: Vec::new(),
            new_topic_peak: None,
            spare_brokers: 1,
            disk_full_percent: 85,
            warn_days: 14,
            region_capacity_config: None,
            logi_cluster_id: None,
        }
    }
}

/// What the settings, Logi-KafkaManager's config and the defaults come to, in that order of precedence.
#[derive(Debug, PartialEq)]
pub struct Method {
    pub broker_capacity: Option<u64>,
    pub duration: u32,
    pub lookback_ms: u64,
}

impl Method {
    pub fn window_ms(&self) -> u64 {
        u64::from(self.duration) * MINUTE_MS
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        if self.broker_capacity.is_some_and(|rate| rate.0 == 0) {
            bail!("broker_capacity: must be above 0");
        }
        let mut topics = BTreeSet::new();
        for (at, Reservation { topic, .. }) in self.reservations.iter().enumerate() {
            if topic.is_empty() || !topics.insert(topic) {
                bail!("reservations[{at}].topic: {topic:?} is empty or is reserved twice");
            }
        }
        match (&self.region_capacity_config, self.logi_cluster_id) {
            (None, Some(_)) => bail!("logi_cluster_id: it has no use without region_capacity_config"),
            // Which entry applies may depend on the cluster's name, which is not known yet.
            (Some(config), None) => logi::read(config).map(drop),
            _ => self.method("").map(drop),
        }
    }

    pub fn method(&self, cluster: &str) -> Result<Method> {
        let entry = match &self.region_capacity_config {
            Some(config) => logi::choose(logi::read(config)?, self.logi_cluster_id, cluster)?,
            None => logi::Entry::default(),
        };
        let lookback_ms = self.lookback.map(|span| u64::try_from(span.0.as_millis()).unwrap_or(u64::MAX));
        let method = Method {
            broker_capacity: self
                .broker_capacity
                .map(|rate| rate.0)
                .or(entry.max_capacity_unit_b.map(Into::into)),
            duration: self.duration.or(entry.duration.map(Into::into)).unwrap_or(10),
            lookback_ms: lookback_ms.or(entry.latest_time_unit_ms.map(Into::into)).unwrap_or(7 * DAY_MS),
        };
        if method.lookback_ms < method.window_ms() {
            bail!(
                "lookback: it is shorter than the {} minutes of `duration`, so it can hold no peak",
                method.duration
            );
        }
        Ok(method)
    }
}
