//! Sampled figures, as policies read them.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Broker, BrokerId, ClusterResult, Timestamp, TopicName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub subject: String,
    pub value: f64,
    /// False for an estimate.
    pub measured: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub subject: String,
    pub start: Timestamp,
    pub step_ms: u64,
    /// NaN where there is no sample.
    pub values: Vec<f64>,
    pub measured: bool,
}

impl Series {
    /// Of the points that have a sample.
    pub fn mean(&self) -> Option<f64> {
        let known = self.values.iter().filter(|value| !value.is_nan());
        let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        (count > 0.0).then_some(sum / count)
    }
}

/// What is produced to a partition and consumed from it, in bytes a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates {
    pub bytes_in: Option<f64>,
    pub bytes_out: Option<f64>,
}

/// Sustained traffic. Each topic's partitions are sorted by number.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traffic(pub HashMap<TopicName, Vec<(i32, Rates)>>);

impl Traffic {
    pub fn of(&self, topic: &str, partition: i32) -> Rates {
        self.of_topic(topic)(partition)
    }

    /// Finds the topic once for all its partitions.
    pub fn of_topic(&self, topic: &str) -> impl Fn(i32) -> Rates {
        let all = self.0.get(topic).map_or(&[][..], Vec::as_slice);
        |partition| all.binary_search_by_key(&partition, |it| it.0).map(|at| all[at].1).unwrap_or_default()
    }
}

/// A metric that policies may read. `docs/reference/metrics.md` says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetricName {
    pub name: &'static str,
    pub has_history: bool,
}

impl MetricName {
    pub const ALL: &[Self] = &[
        Self::kept("cluster.bytes_in_per_sec"),
        Self::kept("cluster.bytes_out_per_sec"),
        Self::kept("cluster.messages_in_per_sec"),
        Self::kept("cluster.offline_partitions"),
        Self::kept("cluster.under_replicated_partitions"),
        Self::kept("cluster.leader_changes"),
        Self::kept("cluster.isr_shrinks"),
        Self::kept("cluster.controller_changes"),
        Self::kept("broker.bytes_in_per_sec"),
        Self::kept("broker.bytes_out_per_sec"),
        Self::kept("broker.messages_in_per_sec"),
        Self::kept("broker.replication_in_bytes_per_sec"),
        Self::kept("broker.replication_out_bytes_per_sec"),
        Self::kept("broker.cpu_percent"),
        Self::kept("broker.log_bytes"),
        Self::kept("broker.disk_used_bytes"),
        Self::kept("broker.leaders"),
        Self::kept("broker.out_of_sync_replicas"),
        Self::kept("broker.leaders_gained"),
        Self::kept("broker.isr_shrinks"),
        Self::latest_only("broker.down_secs"),
        Self::kept("log_dir.disk_used_bytes"),
        Self::latest_only("controller.voter"),
        Self::kept("topic.bytes_in_per_sec"),
        Self::kept("topic.bytes_out_per_sec"),
        Self::kept("topic.messages_in_per_sec"),
        Self::kept("topic.size_bytes"),
        Self::kept("group.lag"),
        Self::latest_only("client.produce_bytes_per_sec"),
        Self::latest_only("client.fetch_bytes_per_sec"),
        Self::latest_only("client.produce_throttle_ms"),
        Self::latest_only("client.fetch_throttle_ms"),
        Self::kept("region.bytes_in_per_sec"),
    ];

    const fn kept(name: &'static str) -> Self {
        Self { name, has_history: true }
    }

    const fn latest_only(name: &'static str) -> Self {
        Self { name, has_history: false }
    }
}

/// What is missing is unknown: an unsampled metric has no readings.
#[async_trait]
pub trait Metrics: Send + Sync {
    /// The metrics that it may have readings of.
    fn names(&self) -> Vec<String> {
        Vec::new()
    }

    async fn latest(&self, metric: &str) -> ClusterResult<Vec<Reading>>;

    /// No subjects means all of them.
    async fn history(
        &self,
        metric: &str,
        subjects: &[String],
        since: Timestamp,
    ) -> ClusterResult<Vec<Series>>;

    /// Bytes produced a second, by partition number; NaN or absent where unknown.
    fn partition_bytes_in(&self, topic: &str) -> Vec<f64>;

    /// If the samples cover less than `measure`, it first watches the cluster for that long.
    async fn traffic(&self, _measure: Duration) -> ClusterResult<Traffic> {
        Ok(Traffic::default())
    }

    /// Brokers that were seen once and are gone, with the rack that they had.
    fn missing_brokers(&self) -> Vec<Broker>;

    /// Dead brokers with no replica that an operator has called gone for good. Kafka may still list them.
    fn forgotten_brokers(&self) -> Vec<BrokerId> {
        Vec::new()
    }
}

/// For a cluster that nothing samples.
pub struct NoMetrics;

#[async_trait]
impl Metrics for NoMetrics {
    async fn latest(&self, _: &str) -> ClusterResult<Vec<Reading>> {
        Ok(Vec::new())
    }

    async fn history(&self, _: &str, _: &[String], _: Timestamp) -> ClusterResult<Vec<Series>> {
        Ok(Vec::new())
    }

    fn partition_bytes_in(&self, _: &str) -> Vec<f64> {
        Vec::new()
    }

    fn missing_brokers(&self) -> Vec<Broker> {
        Vec::new()
    }
}
