//! What the brokers keep on disk.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::{BrokerId, Metadata, PartitionId, TopicName};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Storage {
    /// Every directory of every broker that answered.
    pub dirs: Vec<LogDir>,
    /// Each list is sorted by partition. A replica whose size is unknown is absent.
    pub topics: HashMap<TopicName, Vec<ReplicaLog>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogDir {
    pub broker: BrokerId,
    pub path: String,
    /// Of the file system, which several directories may share.
    pub total_bytes: Option<u64>,
    pub usable_bytes: Option<u64>,
    pub offline: bool,
    /// Listed in the broker's `cordoned.log.dirs`: Kafka puts no new replica there.
    pub cordoned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplicaLog {
    pub partition: i32,
    pub broker: BrokerId,
    /// An index into [`Storage::dirs`].
    pub dir: u32,
    pub bytes: u64,
    /// The copy that is being made in another directory of the same broker.
    pub future: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disk {
    pub total_bytes: u64,
    pub used_bytes: u64,
}

/// One file system of a broker. It is what fills up, whatever room the broker's others have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    pub broker: BrokerId,
    /// Indexes into [`Storage::dirs`]; never empty.
    pub dirs: Vec<u32>,
    pub total_bytes: u64,
    pub used_bytes: u64,
}

impl Storage {
    pub fn logs(&self, id: &PartitionId) -> &[ReplicaLog] {
        let logs = self.topics.get(&id.topic).map_or(&[][..], Vec::as_slice);
        let start = logs.partition_point(|log| log.partition < id.partition);
        let end = logs.partition_point(|log| log.partition <= id.partition);
        &logs[start..end]
    }

    /// The largest replica: what a new one has to copy.
    pub fn size(&self, id: &PartitionId) -> Option<u64> {
        self.logs(id).iter().map(|log| log.bytes).max()
    }

    pub fn size_on(&self, id: &PartitionId, broker: BrokerId) -> Option<u64> {
        self.logs(id).iter().find(|log| log.broker == broker && !log.future).map(|log| log.bytes)
    }

    /// The directory of a broker's replica or, with `future`, of the copy that it is making in another one.
    pub fn dir_of(&self, id: &PartitionId, broker: BrokerId, future: bool) -> Option<&str> {
        let log = self.logs(id).iter().find(|log| log.broker == broker && log.future == future)?;
        Some(&self.dirs.get(log.dir as usize)?.path)
    }

    /// Whether Kafka refuses every list of replicas that names this broker, as all its working directories
    /// are cordoned.
    pub fn is_cordoned(&self, broker: BrokerId) -> bool {
        let mut working = self.dirs.iter().filter(|dir| dir.broker == broker && !dir.offline).peekable();
        working.peek().is_some() && working.all(|dir| dir.cordoned)
    }

    /// The logs of topics that `metadata` leaves out, by topic name. Both must be of `Scope::All`. A topic that
    /// was created or deleted between the two reads is here too.
    pub fn hidden(&self, metadata: &Metadata) -> BTreeMap<&TopicName, &[ReplicaLog]> {
        let hidden =
            self.topics.iter().filter(|(name, logs)| !logs.is_empty() && metadata.topic(name).is_none());
        hidden.map(|(name, logs)| (name, logs.as_slice())).collect()
    }

    /// Each broker's volumes together. It says nothing of whether one of them is full.
    pub fn disks(&self) -> BTreeMap<BrokerId, Disk> {
        let mut disks = BTreeMap::new();
        for volume in self.volumes() {
            let disk = disks.entry(volume.broker).or_insert(Disk { total_bytes: 0, used_bytes: 0 });
            disk.total_bytes += volume.total_bytes;
            disk.used_bytes += volume.used_bytes;
        }
        disks
    }

    /// The working volumes whose space is known, by broker.
    pub fn volumes(&self) -> Vec<Volume> {
        // Kafka does not name volumes. Directories on one repeat its size, and its free space but for what
        // was written between the two readings.
        const SAME_VOLUME_BYTES: u64 = 1 << 20;
        // So do a new broker's empty volumes, which are told apart by its peers' directories of the same names.
        const OTHER_VOLUME_BYTES: u64 = 1 << 30;
        let mut by_broker: BTreeMap<BrokerId, Vec<Space<'_>>> = BTreeMap::new();
        for (at, dir) in (0..).zip(&self.dirs).filter(|(_, dir)| !dir.offline) {
            let (Some(total), Some(usable)) = (dir.total_bytes, dir.usable_bytes) else { continue };
            by_broker.entry(dir.broker).or_default().push(Space { at, path: &dir.path, total, usable });
        }
        let pairs = by_broker
            .values()
            .flat_map(|dirs| dirs.iter().flat_map(move |a| dirs.iter().map(move |b| (a, b))));
        let apart: HashSet<(&str, &str)> = pairs
            .filter(|(a, b)| !a.is_within(OTHER_VOLUME_BYTES, b))
            .map(|(a, b)| (a.path, b.path))
            .collect();
        let repeats = |a: &Space<'_>, b: &Space<'_>| {
            a.is_within(SAME_VOLUME_BYTES, b) && !apart.contains(&(a.path, b.path))
        };
        let mut volumes = Vec::new();
        for (&broker, dirs) in &by_broker {
            let mut own: Vec<(&Space<'_>, Vec<u32>)> = Vec::new();
            for dir in dirs {
                match own.iter_mut().find(|(first, _)| repeats(first, dir)) {
                    Some((_, shared)) => shared.push(dir.at),
                    None => own.push((dir, vec![dir.at])),
                }
            }
            volumes.extend(own.into_iter().map(|(space, dirs)| Volume {
                broker,
                dirs,
                total_bytes: space.total,
                used_bytes: space.total.saturating_sub(space.usable),
            }));
        }
        volumes
    }
}

/// What a directory says of its volume.
struct Space<'a> {
    at: u32,
    path: &'a str,
    total: u64,
    usable: u64,
}

impl Space<'_> {
    fn is_within(&self, bytes: u64, other: &Self) -> bool {
        self.total == other.total && self.usable.abs_diff(other.usable) <= bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each broker's total, when its directories of 100 GiB have this much free.
    fn totals_gib(free_gib: &[[u64; 2]]) -> Vec<u64> {
        let dirs = (1..).zip(free_gib).flat_map(|(broker, free)| {
            (0..).zip(free).map(move |(at, free): (u8, _)| LogDir {
                broker: BrokerId(broker),
                path: format!("/data/{at}"),
                total_bytes: Some(100 << 30),
                usable_bytes: Some(free << 30),
                offline: false,
                cordoned: false,
            })
        });
        let storage = Storage { dirs: dirs.collect(), ..Storage::default() };
        storage.disks().values().map(|disk| disk.total_bytes >> 30).collect()
    }

    #[test]
    fn directories_on_one_volume_count_once_and_a_new_brokers_empty_volumes_each() {
        assert_eq!(totals_gib(&[[40, 40], [99, 99]]), [100, 100]);
        assert_eq!(totals_gib(&[[40, 55], [99, 99]]), [200, 200]);
    }
}
