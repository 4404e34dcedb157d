//! What the planner is told about a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use crate::resource::Terms;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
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
    /// Its working log directories, if it has several.
    pub dirs: Vec<Dir>,
    /// The most bytes a second that can be produced to it.
    pub max_produce: Option<u64>,
    /// The most bytes a second that its network carries each way.
    pub max_network: Option<u64>,
    /// Its sustained use of its processors.
    pub cpu_percent: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dir {
    pub path: String,
    /// An index into the broker's volumes; `None` if the space is unknown.
    pub volume: Option<usize>,
    pub state: DirState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirState {
    Open,
    /// Keeps its replicas, and takes no more.
    Cordoned,
    /// Is to be emptied.
    Removed,
}

/// A replica on a broker that has several directories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Log {
    /// An index into the broker's directories.
    pub dir: u16,
    pub bytes: u64,
    /// It is being copied to `dir` from another directory.
    pub is_arriving: bool,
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
            dirs: Vec::new(),
            max_produce: None,
            max_network: None,
            cpu_percent: None,
        }
    }
}

/// Whether a plan may change a topic. An excluded topic still counts towards its brokers' load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Included,
    Excluded,
}

#[derive(Clone, Copy, Debug, Default)]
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
    /// What its consumers read.
    pub bytes_out_per_sec: Option<f64>,
    /// In the order of `replicas`, or empty if no broker has several directories.
    pub logs: &'a [Option<Log>],
    /// The order that its replicas had before a demotion that is now over. Empty if there is none.
    pub usual_order: &'a [BrokerId],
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
    /// Zero where unknown.
    pub(crate) consumed: Vec<f64>,
    pub(crate) consumed_known: Vec<bool>,
    pub(crate) min_isr: Vec<Option<u16>>,
    pub(crate) moving: Vec<bool>,
    pub(crate) replica_counts: Vec<u32>,
    pub(crate) replicas: Vec<BrokerId>,
    pub(crate) states: Vec<ReplicaState>,
    /// One entry a replica, as far as any is known.
    pub(crate) logs: Vec<Option<Log>>,
    /// By partition.
    pub(crate) usual_orders: BTreeMap<usize, Vec<BrokerId>>,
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

    /// What the partition weighs when it has this many replicas.
    #[inline(always)]
    pub(crate) fn terms(&self, partition: usize, replicas: usize) -> Terms {
        let produced = self.traffic[partition];
        let sent = self.consumed[partition] + produced * (replicas - 1) as f64;
        Terms { count: 1.0, size: self.sizes[partition], written: produced, produced, sent }
    }

    pub(crate) fn topic_of(&self, partition: usize) -> &Topic {
        &self.topics[self.topics.partition_point(|topic| topic.partitions.end <= partition)]
    }

    pub(crate) fn name_of(&self, partition: usize) -> String {
        format!("{}-{}", self.topic_of(partition).name, self.numbers[partition])
    }
}

/// Bytes a second. They keep the squares of sums, and their inverses, within `f32`.
const MIN_RATE: f64 = 1e-3;
const MAX_RATE: f64 = 1e13;

pub struct TopicBuilder<'a>(&'a mut Cluster);

impl TopicBuilder<'_> {
    #[inline(always)]
    pub fn add(&mut self, partition: Partition<'_>) {
        let cluster = &mut *self.0;
        let rate = |rate: Option<f64>| match rate {
            Some(rate) if rate > MAX_RATE => MAX_RATE,
            Some(rate) if rate >= MIN_RATE => rate,
            _ => 0.0,
        };
        if !partition.usual_order.is_empty() {
            cluster.usual_orders.insert(cluster.numbers.len(), partition.usual_order.to_vec());
        }
        if !partition.logs.is_empty() {
            cluster.logs.resize(cluster.replicas.len(), None);
            cluster.logs.extend(partition.logs.iter().take(partition.replicas.len()));
        }
        cluster.numbers.push(partition.number);
        cluster.sizes.push(partition.size_bytes.unwrap_or(0) as f64);
        cluster.size_known.push(partition.size_bytes.is_some());
        cluster.traffic.push(rate(partition.bytes_in_per_sec));
        cluster.consumed.push(rate(partition.bytes_out_per_sec));
        cluster.consumed_known.push(partition.bytes_out_per_sec.is_some());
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
