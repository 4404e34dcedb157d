//! The snapshot format: a cluster at one moment. `docs/reference/snapshots.md` describes each key.

mod capture;
mod check;
mod lines;
pub(crate) mod written;

use std::collections::BTreeMap;

use kastellan_input::lenient;
use kastellan_model::{
    BrokerId, Capacities, ClusterError, Marks, PartitionId, Quota, Region, Replicas, Timestamp, TopicName,
};
use serde::{Deserialize, Serialize};

pub use check::SnapshotError;
pub(crate) use check::check_topic_name;

pub const VERSION: u32 = 1;

/// Kafka's way to write that a partition has no leader.
pub const NO_LEADER: BrokerId = BrokerId(-1);

pub type ConfigValues = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    #[serde(deserialize_with = "lenient::number")]
    pub version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_at: Option<Timestamp>,
    pub brokers: Vec<Broker>,
    pub topics: Vec<Topic>,
    /// What a topic inherits.
    #[serde(deserialize_with = "written::config_values", skip_serializing_if = "BTreeMap::is_empty")]
    pub topic_defaults: ConfigValues,
    /// The dynamic default for all brokers.
    #[serde(deserialize_with = "written::config_values", skip_serializing_if = "BTreeMap::is_empty")]
    pub cluster_configs: ConfigValues,
    /// What a broker inherits when nothing sets a key.
    #[serde(deserialize_with = "written::config_values", skip_serializing_if = "BTreeMap::is_empty")]
    pub broker_defaults: ConfigValues,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum: Option<Quorum>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata_version: Option<kastellan_model::MetadataVersion>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub marks: Marks,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<Region>,
    #[serde(deserialize_with = "written::capacities", skip_serializing_if = "BTreeMap::is_empty")]
    pub capacities: Capacities,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quotas: Option<Vec<Quota>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<Series>,
    /// A move ends only once its whole target is in sync, as on Kafka 3.8 to 4.2.
    #[serde(skip_serializing_if = "is_default")]
    pub moves_wait_for_all_replicas: bool,
    /// Eligible leader replicas are enabled. A partition that has some implies it.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub elr: bool,
    /// The cluster runs in ZooKeeper mode, and so has no quorum.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub zookeeper: bool,
    /// Why `quorum` or `groups` is missing. The simulated cluster fails the read in the same way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum_error: Option<ReadError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups_error: Option<ReadError>,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            version: VERSION,
            cluster_id: None,
            taken_at: None,
            brokers: Vec::new(),
            topics: Vec::new(),
            topic_defaults: ConfigValues::new(),
            cluster_configs: ConfigValues::new(),
            broker_defaults: ConfigValues::new(),
            quorum: None,
            metadata_version: None,
            marks: Marks::new(),
            regions: Vec::new(),
            capacities: Capacities::new(),
            quotas: None,
            groups: None,
            metrics: Vec::new(),
            moves_wait_for_all_replicas: false,
            elr: false,
            zookeeper: false,
            quorum_error: None,
            groups_error: None,
        }
    }
}

/// How a read failed, with its message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReadError {
    Unauthorized(String),
    Unreachable(String),
}

impl ReadError {
    /// The error of a read whose `key` the snapshot lacks.
    pub(crate) fn replay(recorded: Option<&Self>, key: &str) -> ClusterError {
        match recorded.cloned() {
            Some(Self::Unauthorized(message)) => ClusterError::Unauthorized(message),
            Some(Self::Unreachable(message)) => ClusterError::Unreachable(message),
            None => ClusterError::Unknown(format!("the snapshot has no {key} key")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Broker {
    #[serde(deserialize_with = "written::broker")]
    pub id: BrokerId,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "written::rack")]
    pub rack: Option<String>,
    #[serde(default = "yes", deserialize_with = "lenient::boolean")]
    pub alive: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub disk_bytes: Option<u64>,
    /// By default, the sum of its replicas.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub disk_used_bytes: Option<u64>,
    /// Where these give sizes, they outrank `disk_bytes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log_dirs: Vec<LogDir>,
    /// Its own dynamic configs.
    #[serde(
        default,
        deserialize_with = "written::config_values",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub configs: ConfigValues,
    /// From `server.properties`.
    #[serde(
        default,
        deserialize_with = "written::config_values",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub static_configs: ConfigValues,
    /// The configs could not be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub configs_unknown: bool,
    /// Kafka counts it as alive, but it did not answer when asked for its configs.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub unreachable: bool,
    /// It is alive, but did not describe its log directories.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub log_dirs_unknown: bool,
    /// It is down, and the controller has forgotten it. Any other dead broker is fenced but registered.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub unregistered: bool,
}

impl Broker {
    pub fn new(id: BrokerId) -> Self {
        Self {
            id,
            rack: None,
            alive: true,
            address: None,
            disk_bytes: None,
            disk_used_bytes: None,
            log_dirs: Vec::new(),
            configs: ConfigValues::new(),
            static_configs: ConfigValues::new(),
            configs_unknown: false,
            unreachable: false,
            log_dirs_unknown: false,
            unregistered: false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogDir {
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub total_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub used_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub offline: bool,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub cordoned: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub name: TopicName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// By default, true for Kafka's own topics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub internal: Option<bool>,
    /// Its overrides.
    #[serde(
        default,
        deserialize_with = "written::config_values",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub configs: ConfigValues,
    /// The configs could not be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub configs_unknown: bool,
    /// ACLs keep it out of the metadata. Only the log directories show it.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub hidden: bool,
    #[serde(default)]
    pub partitions: Vec<Partition>,
}

/// The lists that are nearly always empty are boxed, since a cluster can have half a million of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    #[serde(deserialize_with = "lenient::number")]
    pub partition: i32,
    #[serde(deserialize_with = "written::brokers")]
    pub replicas: Replicas,
    /// By default the first live replica in sync; [`NO_LEADER`] or `null` for none.
    #[serde(default, deserialize_with = "written::leader", skip_serializing_if = "Option::is_none")]
    pub leader: Option<BrokerId>,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::number")]
    pub leader_epoch: i32,
    /// By default, the live replicas that are not being added.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "written::optional_replicas"
    )]
    pub isr: Option<Replicas>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty", deserialize_with = "written::brokers")]
    pub adding: Box<[BrokerId]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty", deserialize_with = "written::brokers")]
    pub removing: Box<[BrokerId]>,
    /// Those on dead brokers, or in directories that `logs` names and that have failed, need not be listed.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty", deserialize_with = "written::brokers")]
    pub offline: Box<[BrokerId]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty", deserialize_with = "written::brokers")]
    pub eligible: Box<[BrokerId]>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub size_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub bytes_in_per_sec: Option<f64>,
    /// What plans go by, if it differs from `bytes_in_per_sec`.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub sustained_bytes_in_per_sec: Option<f64>,
    /// What its consumers read.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub bytes_out_per_sec: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub start_offset: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub end_offset: Option<i64>,
    /// From `start_offset` on. By default, `size_bytes` is spread evenly over the offsets.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub records: Box<[Records]>,
    /// The replicas that are not whole copies at rest in their broker's first working directory.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub logs: Box<[ReplicaLog]>,
}

/// Records in a row that are alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Records {
    #[serde(deserialize_with = "lenient::number")]
    pub count: u32,
    /// Of each, as stored. A marker has its own size.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub bytes: Option<f64>,
    /// They are transaction markers.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub marker: bool,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub age_ms: Option<u64>,
}

impl Records {
    const MARKER_BYTES: f64 = 78.0;

    pub(crate) fn record_bytes(&self) -> f64 {
        if self.marker { Self::MARKER_BYTES } else { self.bytes.unwrap_or(f64::NAN) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplicaLog {
    #[serde(deserialize_with = "written::broker")]
    pub broker: BrokerId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dir: Option<String>,
    /// Of a replica that is smaller than the others, or how much one that is being added has copied.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub size_bytes: Option<u64>,
    /// The directory that it is moving to, and how much is there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub future_dir: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub future_bytes: Option<u64>,
}

impl ReplicaLog {
    pub(crate) fn says_anything(&self) -> bool {
        self.dir.is_some() || self.size_bytes.is_some() || self.future_dir.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quorum {
    #[serde(default)]
    pub leader: Option<BrokerId>,
    #[serde(default, deserialize_with = "lenient::number")]
    pub epoch: i32,
    #[serde(default, deserialize_with = "written::brokers")]
    pub voters: Vec<BrokerId>,
    /// The voters that are down or behind the leader. A dead broker need not be listed.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty", deserialize_with = "written::brokers")]
    pub lagging: Vec<BrokerId>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty", deserialize_with = "written::brokers")]
    pub caught_up_unknown: Vec<BrokerId>,
    /// Its voters can change.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub dynamic: bool,
    /// The nodes that have caught up and have no vote.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty", deserialize_with = "written::brokers")]
    pub observers: Vec<BrokerId>,
    /// By the voter's id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub endpoints: BTreeMap<String, Vec<kastellan_model::Endpoint>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub members: Option<u32>,
    #[serde(default)]
    pub committed: Vec<Commit>,
    /// What its live members hold and ask for, with a commit or without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assigned: Vec<PartitionId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subscribed: Vec<TopicName>,
    /// Its members do not show what they ask for, so it may read any topic.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::boolean")]
    pub topics_unknown: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub topic: TopicName,
    #[serde(deserialize_with = "lenient::number")]
    pub partition: i32,
    #[serde(deserialize_with = "lenient::number")]
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub metric: String,
    #[serde(default)]
    pub subject: String,
    /// By default, the last of `values`.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional_number")]
    pub latest: Option<f64>,
    #[serde(default)]
    pub measured: bool,
    /// By default, the series ends as the simulation begins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Timestamp>,
    #[serde(default = "one_minute_ms", deserialize_with = "lenient::number")]
    pub step_ms: u64,
    /// `None` where there is no sample.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Option<f64>>,
}

fn one_minute_ms() -> u64 {
    60_000
}

fn yes() -> bool {
    true
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
