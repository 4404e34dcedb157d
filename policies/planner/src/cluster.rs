//! What the planner is told about a cluster.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct BrokerId(pub i32);

impl fmt::Display for BrokerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Broker {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub region: Option<String>,
    pub alive: bool,
    /// Gets no replicas, and keeps those that it has.
    pub cordoned: bool,
    /// Kafka refuses every list of replicas that names it, so its partitions can change only by leaving it.
    pub cordoned_in_kafka: bool,
    /// Gets no leaders, and gives up those that it has.
    pub demoted: bool,
    pub disk_bytes: Option<u64>,
    /// Space taken by anything but the cluster's partitions.
    pub other_bytes: u64,
    /// The parts of `disk_bytes`, if it has several. A new replica must fit on one of them.
    pub volumes: Vec<Volume>,
}

/// A working file system of a broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Volume {
    pub total_bytes: u64,
    pub used_bytes: u64,
    /// Takes no new replica.
    pub cordoned: bool,
}

impl Broker {
    /// A live broker of which nothing else is known.
    pub fn new(id: BrokerId) -> Self {
        Self {
            id,
            rack: None,
            region: None,
            alive: true,
            cordoned: false,
            cordoned_in_kafka: false,
            demoted: false,
            disk_bytes: None,
            other_bytes: 0,
            volumes: Vec::new(),
        }
    }
}

/// Whether a plan may change a topic. An excluded topic still counts towards its brokers' load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Included,
    Excluded,
}

#[derive(Clone, Copy, Debug)]
pub struct Partition<'a> {
    pub number: i32,
    /// The preferred leader first. A broker that the cluster does not list counts as dead.
    pub replicas: &'a [BrokerId],
    pub out_of_sync: &'a [BrokerId],
    /// The replicas in a failed log directory. They are replaced, and their brokers get no more.
    pub lost: &'a [BrokerId],
    /// Its `min.insync.replicas`. With fewer replicas than that, or if it is unknown, it moves only if it must.
    pub min_isr: Option<u16>,
    pub size_bytes: Option<u64>,
    pub bytes_in_per_sec: Option<f64>,
    /// Someone is moving it to `replicas`, so it is left alone.
    pub moving: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Topic {
    pub name: String,
    pub scope: Scope,
    pub partitions: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReplicaState {
    InSync,
    Behind,
    Lost,
}

/// Partitions are kept as columns, since there may be a million replicas.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub(crate) brokers: Vec<Broker>,
    pub(crate) topics: Vec<Topic>,
    pub(crate) numbers: Vec<i32>,
    /// Zero where unknown.
    pub(crate) sizes: Vec<f64>,
    pub(crate) size_known: Vec<bool>,
    /// Zero where unknown.
    pub(crate) traffic: Vec<f64>,
    pub(crate) traffic_known: Vec<bool>,
    pub(crate) min_isr: Vec<Option<u16>>,
    pub(crate) moving: Vec<bool>,
    pub(crate) replica_counts: Vec<u32>,
    pub(crate) replicas: Vec<BrokerId>,
    pub(crate) states: Vec<ReplicaState>,
    /// The brokers that have a lost replica.
    pub(crate) faulty: BTreeSet<BrokerId>,
}

impl Cluster {
    pub fn new(brokers: Vec<Broker>) -> Self {
        Self { brokers, ..Self::default() }
    }

    /// Adds a topic, whose partitions are then added through the result.
    pub fn add_topic(&mut self, name: impl Into<String>, scope: Scope) -> TopicBuilder<'_> {
        let start = self.numbers.len();
        self.topics.push(Topic { name: name.into(), scope, partitions: start..start });
        TopicBuilder(self)
    }

    pub(crate) fn topic_of(&self, partition: usize) -> &Topic {
        &self.topics[self.topics.partition_point(|topic| topic.partitions.end <= partition)]
    }

    pub(crate) fn name_of(&self, partition: usize) -> String {
        format!("{}-{}", self.topic_of(partition).name, self.numbers[partition])
    }
}

pub struct TopicBuilder<'a>(&'a mut Cluster);

impl TopicBuilder<'_> {
    pub fn add(&mut self, partition: Partition<'_>) {
        let cluster = &mut *self.0;
        let traffic = partition.bytes_in_per_sec.unwrap_or(0.0);
        cluster.numbers.push(partition.number);
        cluster.sizes.push(partition.size_bytes.unwrap_or(0) as f64);
        cluster.size_known.push(partition.size_bytes.is_some());
        cluster.traffic.push(if traffic > 0.0 { traffic.min(u64::MAX as f64) } else { 0.0 });
        cluster.traffic_known.push(partition.bytes_in_per_sec.is_some());
        cluster.min_isr.push(partition.min_isr);
        cluster.moving.push(partition.moving);
        cluster.replica_counts.push(partition.replicas.len() as u32);
        cluster.replicas.extend_from_slice(partition.replicas);
        cluster.states.extend(partition.replicas.iter().map(|id| match id {
            _ if partition.lost.contains(id) => ReplicaState::Lost,
            _ if partition.out_of_sync.contains(id) => ReplicaState::Behind,
            _ => ReplicaState::InSync,
        }));
        cluster.faulty.extend(partition.lost);
        if let Some(topic) = cluster.topics.last_mut() {
            topic.partitions.end += 1;
        }
    }
}
