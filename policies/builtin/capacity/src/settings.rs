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
    /// What can be produced to one broker, where its region does not say. 120MiB/s, a guess, by default.
    pub broker_capacity: Option<Rate>,
    /// A peak is the highest mean of this many consecutive minutes; 10 by default.
    #[schemars(range(min = 1, max = 1440))]
    pub duration: Option<u32>,
    /// How far back to look for peaks; 7d by default.
    pub lookback: Option<Span>,
    /// The declared peaks of new topics. Each shrinks as the topic's real traffic arrives.
    pub reservations: Vec<Reservation>,
    /// Also names the best region for a new topic with this peak.
    pub new_topic_peak: Option<Rate>,
    /// How many brokers a region should be able to lose and still carry its peak.
    pub spare_brokers: u32,
    /// A disk counts as full at this share of its size.
    #[schemars(range(min = 1, max = 100))]
    pub disk_full_percent: u8,
    /// Traffic or a disk that will be full within this many days is reported.
    pub warn_days: u32,
    /// Logi-KafkaManager's REGION_CAPACITY_CONFIG: the array, its text or its file.
    #[schemars(extend("type" = ["string", "array", "null"]))]
    pub region_capacity_config: Option<Value>,
    /// Which `clusterId` in `region_capacity_config` this cluster is.
    pub logi_cluster_id: Option<i64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reservation {
    pub topic: String,
    pub peak: Rate,
    /// By default, wherever the topic's leaders are.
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
