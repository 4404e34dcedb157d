//! Reads brokers, topics, replicas and disks.

use crate::host::metadata as host;
pub use crate::host::metadata::{Capacity, Disk, Hidden, LogDir, Placement, ReplicaLog, Traffic, Voter};
use crate::types::strings;
use crate::{BrokerId, Error, Layout, PartitionId, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub id: BrokerId,
    /// Unknown for a dead broker on some versions of Kafka.
    pub rack: Option<String>,
    pub alive: bool,
    /// Gets no replicas.
    pub cordoned: bool,
    /// Gets no leaders.
    pub demoted: bool,
}

impl Broker {
    /// A live broker with no marks, for tests.
    pub fn new(id: BrokerId, rack: Option<&str>) -> Self {
        Self { id, rack: rack.map(str::to_owned), alive: true, cordoned: false, demoted: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Region {
    pub name: String,
    pub brokers: Vec<BrokerId>,
    pub broker_capacity_bytes_per_sec: Option<u64>,
    pub logical_clusters: Vec<String>,
}

impl LogDir {
    /// A working directory of unknown size, for tests.
    pub fn new(broker: BrokerId, path: &str) -> Self {
        let (volume, total_bytes, used_bytes) = (None, None, None);
        Self {
            broker,
            path: path.to_owned(),
            volume,
            total_bytes,
            used_bytes,
            offline: false,
            cordoned: false,
        }
    }
}

/// Live brokers and known dead ones, by id.
pub fn brokers() -> Result<Vec<Broker>> {
    let read = |broker: host::Broker| {
        let marks = broker.marks();
        let marked = |mark: &str| marks.iter().any(|it| it == mark);
        Broker {
            id: broker.id(),
            rack: broker.rack(),
            alive: broker.alive(),
            cordoned: marked("cordoned"),
            demoted: marked("demoted"),
        }
    };
    Ok(host::brokers().map_err(Error::host)?.into_iter().map(read).collect())
}

pub fn regions() -> Vec<Region> {
    let read = |region: host::Region| Region {
        name: region.name(),
        brokers: region.brokers(),
        broker_capacity_bytes_per_sec: region.broker_capacity_bytes_per_sec(),
        logical_clusters: region.logical_clusters(),
    };
    host::regions().into_iter().map(read).collect()
}

/// What the config declares, by broker. One for which it declares nothing is left out.
pub fn capacities() -> Vec<Capacity> {
    host::capacities()
}

/// The broker and the path of each log directory that is to stay empty.
pub fn removed_log_dirs() -> Result<Vec<(BrokerId, String)>> {
    let of_broker = |broker: host::Broker| {
        let (id, marks) = (broker.id(), broker.marks());
        marks.into_iter().filter_map(move |mark| Some((id, mark.strip_prefix("removed-dir:")?.to_owned())))
    };
    Ok(host::brokers().map_err(Error::host)?.into_iter().flat_map(of_broker).collect())
}

/// Live brokers only.
pub fn disks() -> Result<Vec<Disk>> {
    host::disks().map_err(Error::host)
}

/// By broker. One that is down or does not answer is left out.
pub fn log_dirs() -> Result<Vec<LogDir>> {
    host::log_dirs().map_err(Error::host)
}

/// Every partition.
pub fn all() -> Result<Layout> {
    Layout::read(host::all())
}

/// Unknown topics are left out.
pub fn of_topics(topics: &[impl AsRef<str>]) -> Result<Layout> {
    Layout::read(host::of_topics(&strings(topics)))
}

/// Unknown partitions are left out.
pub fn of_partitions(partitions: &[PartitionId]) -> Result<Layout> {
    Layout::read(host::of_partitions(partitions))
}

/// The partitions with a replica that is neither in sync nor being added.
pub fn out_of_sync() -> Result<Layout> {
    Layout::read(host::out_of_sync())
}

/// The partitions that any run or tool is moving.
pub fn moving() -> Result<Layout> {
    Layout::read(host::moving())
}

/// Each copy of these partitions on a broker's disk.
pub fn logs(partitions: &[PartitionId]) -> Result<Vec<ReplicaLog>> {
    host::logs(partitions).map_err(Error::host)
}

/// The logs of the topics that ACLs hide, and the brokers that could not be asked. Reads every log.
pub fn hidden_logs() -> Result<Hidden> {
    host::hidden_logs().map_err(Error::host)
}

/// The KRaft quorum, by id. [`Code::Unsupported`](crate::Code::Unsupported) in ZooKeeper mode.
pub fn voters() -> Result<Vec<Voter>> {
    host::voters().map_err(Error::host)
}

/// The active KRaft controller; `None` if the quorum has none.
pub fn controller() -> Result<Option<BrokerId>> {
    host::controller().map_err(Error::host)
}
