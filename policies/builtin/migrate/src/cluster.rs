//! Reads the cluster into the plain values that a migration works with.

use std::collections::BTreeMap;

use kastellan_sdk::{
    BrokerId, Code, Columns, Error, PartitionId, Refusal, Result, configs, metadata, metrics,
};

use crate::plan::is_same_dir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replica {
    pub broker: BrokerId,
    pub in_sync: bool,
    pub adding: bool,
    pub removing: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    pub broker: BrokerId,
    pub dir: String,
    pub bytes: u64,
    /// The copy that is being made in another directory of the same broker.
    pub future: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    /// Empty where unknown.
    pub topic_id: String,
    pub leader: Option<BrokerId>,
    pub replicas: Vec<Replica>,
    pub bytes_in_per_sec: Option<f64>,
    /// Only those of brokers that answered.
    pub logs: Vec<Log>,
}

impl Partition {
    pub fn is_moving(&self) -> bool {
        self.replicas.iter().any(|replica| replica.adding || replica.removing)
    }

    /// Where it will be once any move has ended.
    pub fn target(&self) -> Vec<BrokerId> {
        self.replicas.iter().filter(|replica| !replica.removing).map(|replica| replica.broker).collect()
    }

    pub fn is_on(&self, brokers: &[BrokerId]) -> bool {
        !self.is_moving() && self.replicas.iter().map(|replica| &replica.broker).eq(brokers)
    }

    pub fn is_in_sync(&self, broker: BrokerId) -> bool {
        self.replicas.iter().any(|replica| replica.broker == broker && replica.in_sync)
    }

    pub fn log_on(&self, broker: BrokerId) -> Option<&Log> {
        self.logs.iter().find(|log| log.broker == broker && !log.future)
    }

    /// Whether the broker is copying its replica to this directory of its own.
    pub fn is_copying_to(&self, broker: BrokerId, dir: &str) -> bool {
        self.logs.iter().any(|log| log.broker == broker && log.future && is_same_dir(&log.dir, dir))
    }

    /// What a new replica has to copy.
    pub fn size(&self) -> Option<u64> {
        let leader = self.leader.and_then(|leader| self.log_on(leader));
        leader.map(|log| log.bytes).or_else(|| self.logs.iter().map(|log| log.bytes).max())
    }
}

/// A partition with replicas that should be in sync and are not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lag {
    pub leader: Option<BrokerId>,
    pub behind: Vec<BrokerId>,
    pub moving: bool,
}

/// Whether each known broker is alive.
pub fn brokers() -> Result<BTreeMap<BrokerId, bool>> {
    Ok(metadata::brokers()?.into_iter().map(|broker| (broker.id, broker.alive)).collect())
}

/// How many replicas each broker holds. Reads the whole cluster.
pub fn replica_counts() -> Result<BTreeMap<BrokerId, u32>> {
    let mut counts = BTreeMap::new();
    metadata::all()?.columns().replicas.iter().for_each(|broker| *counts.entry(*broker).or_default() += 1);
    Ok(counts)
}

/// One answer an id, with its logs; `None` for a partition that does not exist.
pub fn partitions<'a>(ids: impl IntoIterator<Item = &'a PartitionId>) -> Result<Vec<Option<Partition>>> {
    let ids: Vec<_> = ids.into_iter().cloned().collect();
    let layout = metadata::of_partitions(&ids)?;
    let mut logs = vec![Vec::new(); layout.len()];
    for log in unless_unknown(metadata::logs(&ids))? {
        if let Some(partition) = layout.partition(&log.partition) {
            let log = Log { broker: log.broker, dir: log.dir, bytes: log.size_bytes, future: log.future };
            logs[partition.index()].push(log);
        }
    }
    let replica = |(&broker, flags): (&BrokerId, &u8)| Replica {
        broker,
        in_sync: flags & Columns::IN_SYNC != 0,
        adding: flags & Columns::ADDING != 0,
        removing: flags & Columns::REMOVING != 0,
    };
    let read = |id| {
        layout.partition(id).map(|partition| Partition {
            topic_id: partition.topic().id().unwrap_or_default().to_owned(),
            leader: partition.leader(),
            replicas: partition.replicas().iter().zip(partition.replica_flags()).map(replica).collect(),
            bytes_in_per_sec: partition.bytes_in_per_sec(),
            logs: std::mem::take(&mut logs[partition.index()]),
        })
    };
    Ok(ids.iter().map(read).collect())
}

/// The size of each of a topic's partitions, by number.
pub fn topic_sizes(topic: &str) -> Result<Vec<Option<u64>>> {
    let layout = metadata::of_topics(&[topic])?;
    layout.partitions().map(|partition| unless_unknown(partition.size_bytes())).collect()
}

pub fn lagging() -> Result<Vec<Lag>> {
    let layout = metadata::out_of_sync()?;
    // A retired broker keeps its partitions of the probe's topic.
    let partitions = layout.partitions().filter(|it| it.topic().name() != metrics::PROBE_TOPIC);
    let lags = partitions.map(|partition| Lag {
        leader: partition.leader(),
        behind: partition.lagging().collect(),
        moving: partition.is_moving(),
    });
    Ok(lags.collect())
}

pub fn produce_latency_ms() -> Result<BTreeMap<BrokerId, f64>> {
    Ok(metrics::produce_latency()?.into_iter().map(|latency| (latency.broker, latency.ms)).collect())
}

/// Bytes a second that each broker's clients leave of its capacity, where both are known.
pub fn spare_capacity() -> BTreeMap<BrokerId, u64> {
    let mut spare = BTreeMap::new();
    for region in metadata::regions() {
        let Some(capacity) = region.broker_capacity_bytes_per_sec else { continue };
        spare.extend(region.brokers.iter().map(|broker| (*broker, capacity)));
    }
    if !spare.is_empty() {
        for reading in metrics::latest("broker.bytes_in_per_sec").unwrap_or_default() {
            if let Some(left) = reading.subject.parse().ok().and_then(|broker| spare.get_mut(&broker)) {
                *left = left.saturating_sub(reading.value as u64);
            }
        }
    }
    spare
}

pub fn is_tiered(topic: &str) -> Result<bool> {
    const KEY: &str = "remote.storage.enable";
    let configs = configs::get(configs::Resource::Topic(topic), &[KEY])?;
    Ok(configs.value(KEY).is_some_and(|on| on.eq_ignore_ascii_case("true")))
}

pub fn by_partition(refusals: Vec<Refusal>) -> BTreeMap<PartitionId, Error> {
    refusals.into_iter().map(|refusal| (refusal.partition, refusal.error)).collect()
}

/// A snapshot may have no sizes, and a move needs none.
fn unless_unknown<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|error| if error.code == Code::Unknown { Ok(T::default()) } else { Err(error) })
}
