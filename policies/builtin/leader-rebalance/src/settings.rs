//! The settings as users write them.

use std::collections::BTreeSet;

use kastellan_input::Span;
use kastellan_sdk::{BrokerId, Result, Value, bail};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Give a broker its leaders back only if other brokers lead more than this percentage of the partitions
    /// that prefer it. With 0, every misplaced leader is given back.
    #[schemars(range(min = 0, max = 100))]
    pub imbalance_percent: f64,
    /// Elect leaders only for these topics. `*` matches any text. Default: all.
    pub topics: Vec<String>,
    /// Elect leaders only for these partitions, written as `orders-0` or as a table of `topic` and
    /// `partition`. A number alone means that partition of every topic. Default: all.
    pub partitions: Vec<PartitionName>,
    /// Elect leaders only for the topics that have a replica on one of these brokers. Default: all.
    pub brokers: Vec<BrokerId>,
    /// How long a preferred replica must stay in the ISR before it is elected. It applies only when a
    /// schedule or an event starts the run. Default: 5m.
    settle: Option<Span>,
    /// The most partitions that change their leader in one batch.
    #[schemars(range(min = 1, max = 5000))]
    pub batch_size: u32,
    /// The pause between two batches of elections. Default: 1s.
    batch_interval: Option<Span>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            imbalance_percent: 10.0,
            topics: Vec::new(),
            partitions: Vec::new(),
            brokers: Vec::new(),
            settle: None,
            batch_size: 100,
            batch_interval: None,
        }
    }
}

impl Settings {
    pub fn validate(&self) -> Result<()> {
        if !(0.0..=100.0).contains(&self.imbalance_percent) {
            bail!("imbalance_percent: {} is not between 0 and 100", self.imbalance_percent);
        }
        if !(1..=5000).contains(&self.batch_size) {
            bail!("batch_size: {} is not between 1 and 5000", self.batch_size);
        }
        Ok(())
    }

    pub fn settle_ms(&self) -> u64 {
        self.settle.map_or(300_000, millis)
    }

    pub fn batch_interval_ms(&self) -> u64 {
        self.batch_interval.map_or(1_000, millis)
    }

    /// The only topics that need reading, if the settings spell them out.
    pub fn named_topics(&self) -> Option<Vec<&str>> {
        let of_partitions = self.partitions.iter().map(|name| name.topic.as_deref());
        let mut names: BTreeSet<_> = of_partitions.clone().flatten().collect();
        let by_partitions = !names.is_empty() && of_partitions.clone().all(|topic| topic.is_some());
        let by_topics = !self.topics.is_empty() && !self.topics.iter().any(|name| name.contains(['*', '?']));
        names.extend(self.topics.iter().map(String::as_str).filter(|name| !name.contains(['*', '?'])));
        (by_partitions || by_topics).then(|| names.into_iter().collect())
    }
}

fn millis(span: Span) -> u64 {
    span.0.as_millis().try_into().unwrap_or(u64::MAX)
}

/// "orders-0", "orders:0", {"topic": "orders", "partition": 0}, or a number for that partition of every topic.
#[derive(Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct PartitionName {
    pub topic: Option<String>,
    pub partition: i32,
}

impl TryFrom<Value> for PartitionName {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text =
            |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        let (topic, number) = match &value {
            Value::Object(_) => {
                (Some(value["topic"].as_str().unwrap_or_default().to_owned()), text(&value["partition"]))
            }
            _ => match text(&value).rsplit_once(['-', ':']) {
                Some((topic, number)) => (Some(topic.to_owned()), number.to_owned()),
                None => (None, text(&value)),
            },
        };
        let partition = number.parse().ok().filter(|number| *number >= 0 && topic.as_deref() != Some(""));
        let partition =
            partition.ok_or_else(|| format!("{value} is not a partition; write it as \"orders-0\""))?;
        Ok(Self { topic, partition })
    }
}
