//! A read of the cluster's partitions, as the flat columns that cross into a guest at the cost of a copy.

use std::sync::Arc;
use std::time::Duration;

use kastellan_model::{BrokerId, Partition, PartitionId, Scope, Storage, Topic};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::Answer;
use crate::bindings::wit::metadata;
use crate::guest::Guest;

const INTERNAL: u8 = 1;
const OFF_LIMITS: u8 = 2;

const IN_SYNC: u8 = 1;
const ADDING: u8 = 2;
const REMOVING: u8 = 4;
const OFFLINE: u8 = 8;
const ELIGIBLE: u8 = 16;

/// Built in one pass, since the model's partitions are too large to stay in the processor's cache for several.
#[derive(Debug, Default, PartialEq)]
pub struct Layout {
    whole_cluster: bool,
    topics: Vec<TopicRow>,
    partitions: Vec<i32>,
    leaders: Vec<i32>,
    replica_counts: Vec<u16>,
    replicas: Vec<i32>,
    replica_flags: Vec<u8>,
}

#[derive(Debug, PartialEq)]
struct TopicRow {
    name: Arc<str>,
    id: Option<Arc<str>>,
    internal: bool,
    partitions: std::ops::Range<usize>,
}

impl Layout {
    fn new(topics: &[Arc<Topic>], whole_cluster: bool) -> Self {
        let count = topics.iter().map(|topic| topic.partitions.len()).sum();
        let mut layout = Self {
            whole_cluster,
            topics: Vec::with_capacity(topics.len()),
            partitions: Vec::with_capacity(count),
            leaders: Vec::with_capacity(count),
            replica_counts: Vec::with_capacity(count),
            replicas: Vec::with_capacity(count * 3),
            replica_flags: Vec::with_capacity(count * 3),
        };
        for topic in topics {
            let start = layout.partitions.len();
            topic.partitions.iter().for_each(|partition| layout.push(partition));
            layout.topics.push(TopicRow {
                name: topic.name.clone(),
                id: topic.id.clone(),
                internal: topic.internal,
                partitions: start..layout.partitions.len(),
            });
        }
        layout
    }

    fn push(&mut self, partition: &Partition) {
        let count = u16::try_from(partition.replicas.len()).unwrap_or(u16::MAX);
        self.partitions.push(partition.index);
        self.leaders.push(partition.leader.map_or(-1, |leader| leader.0));
        self.replica_counts.push(count);
        let (isr, adding, removing) = (&*partition.isr, &*partition.adding, &*partition.removing);
        let (offline, eligible) = (&*partition.offline, &*partition.eligible);
        for broker in &partition.replicas[..count.into()] {
            let flag = |list: &[BrokerId], flag| if list.iter().any(|it| it == broker) { flag } else { 0 };
            self.replicas.push(broker.0);
            let moves = flag(adding, ADDING) | flag(removing, REMOVING);
            let health = flag(isr, IN_SYNC) | flag(offline, OFFLINE) | flag(eligible, ELIGIBLE);
            self.replica_flags.push(moves | health);
        }
    }

    /// What it costs the host, which counts towards the guest's memory.
    fn bytes(&self) -> usize {
        let names: usize = self.topics.iter().map(|topic| topic.name.len() + size_of::<TopicRow>()).sum();
        names + self.partitions.len() * 10 + self.replicas.len() * 5
    }

    fn rows(&self) -> impl Iterator<Item = (&TopicRow, &[i32])> {
        self.topics.iter().map(|topic| (topic, &self.partitions[topic.partitions.clone()]))
    }

    fn ids(&self) -> Vec<PartitionId> {
        let mut ids = Vec::with_capacity(self.partitions.len());
        for (topic, numbers) in self.rows() {
            ids.extend(numbers.iter().map(|&number| PartitionId::new(topic.name.clone(), number)));
        }
        ids
    }

    fn sizes(&self, storage: &Storage) -> Vec<i64> {
        let mut sizes = vec![-1; self.partitions.len()];
        for (topic, numbers) in self.rows() {
            for log in storage.topics.get(&topic.name).into_iter().flatten() {
                if let Ok(at) = numbers.binary_search(&log.partition) {
                    let size = &mut sizes[topic.partitions.start + at];
                    *size = i64::try_from(log.bytes).unwrap_or(i64::MAX).max(*size);
                }
            }
        }
        sizes
    }

    fn placement(&self, storage: &Storage) -> metadata::Placement {
        let mut by_broker = Vec::from_iter(0..storage.dirs.len());
        by_broker.sort_by_key(|&dir| storage.dirs[dir].broker);
        let mut numbers = vec![0; by_broker.len()];
        (0..).zip(by_broker).for_each(|(number, dir)| numbers[dir] = number);
        let mut placement = metadata::Placement {
            dirs: super::metadata::log_dirs(storage),
            replica_dirs: vec![-1; self.replicas.len()],
            replica_sizes: vec![-1; self.replicas.len()],
            moving: Vec::new(),
        };
        let mut start = 0;
        for topic in &self.topics {
            let mut logs = storage.topics.get(&topic.name).map_or(&[][..], Vec::as_slice);
            for at in topic.partitions.clone() {
                let (number, end) = (self.partitions[at], start + usize::from(self.replica_counts[at]));
                logs = &logs[logs.partition_point(|log| log.partition < number)..];
                for log in logs.iter().take_while(|log| log.partition == number) {
                    let Some(slot) = (start..end).find(|&slot| self.replicas[slot] == log.broker.0) else {
                        continue;
                    };
                    if log.future || placement.replica_dirs[slot] < 0 {
                        placement.replica_dirs[slot] = numbers.get(log.dir as usize).copied().unwrap_or(-1);
                    }
                    match log.future {
                        true => placement.moving.push(slot as u32),
                        false => placement.replica_sizes[slot] = i64::try_from(log.bytes).unwrap_or(i64::MAX),
                    }
                }
                start = end;
            }
        }
        placement
    }
}

impl Guest {
    async fn read_storage<T>(
        &mut self,
        this: &Resource<Layout>,
        read: fn(&Layout, &Storage) -> T,
    ) -> Answer<T> {
        let host = self.host()?;
        let layout = self.table.get(this)?;
        let ids = (!layout.whole_cluster).then(|| layout.ids());
        let storage = self.answer(host.storage(ids.as_deref().map_or(Scope::All, Scope::Partitions))).await?;
        let layout = self.table.get(this)?;
        Ok(storage.map(|storage| read(layout, &storage)))
    }

    pub(super) async fn read_layout(&mut self, scope: Scope<'_>) -> Answer<Resource<Layout>> {
        let host = self.host()?;
        let layout = match self.answer(host.metadata(scope)).await? {
            Ok(metadata) => Layout::new(&metadata.topics, matches!(scope, Scope::All)),
            Err(error) => return Ok(Err(error)),
        };
        self.reserve(layout.bytes()).await?;
        Ok(Ok(self.table.push(layout)?))
    }
}

impl metadata::HostLayout for Guest {
    async fn topics(&mut self, this: Resource<Layout>) -> Result<Vec<String>> {
        Ok(self.table.get(&this)?.topics.iter().map(|topic| String::from(&*topic.name)).collect())
    }

    async fn topic_ids(&mut self, this: Resource<Layout>) -> Result<Vec<String>> {
        Ok(self
            .table
            .get(&this)?
            .topics
            .iter()
            .map(|topic| topic.id.as_deref().unwrap_or("").to_owned())
            .collect())
    }

    async fn topic_flags(&mut self, this: Resource<Layout>) -> Result<Vec<u8>> {
        let host = self.host()?;
        let flags = |it: &TopicRow| {
            u8::from(it.internal) * INTERNAL + u8::from(host.off_limits(&it.name)) * OFF_LIMITS
        };
        Ok(self.table.get(&this)?.topics.iter().map(flags).collect())
    }

    async fn partition_counts(&mut self, this: Resource<Layout>) -> Result<Vec<u32>> {
        let counts = self.table.get(&this)?.topics.iter().map(|topic| u32::try_from(topic.partitions.len()));
        Ok(counts.collect::<Result<_, _>>()?)
    }

    async fn partitions(&mut self, this: Resource<Layout>) -> Result<Vec<i32>> {
        Ok(self.table.get(&this)?.partitions.clone())
    }

    async fn leaders(&mut self, this: Resource<Layout>) -> Result<Vec<i32>> {
        Ok(self.table.get(&this)?.leaders.clone())
    }

    async fn replica_counts(&mut self, this: Resource<Layout>) -> Result<Vec<u16>> {
        Ok(self.table.get(&this)?.replica_counts.clone())
    }

    async fn sizes(&mut self, this: Resource<Layout>) -> Answer<Vec<i64>> {
        self.read_storage(&this, Layout::sizes).await
    }

    async fn replica_placement(&mut self, this: Resource<Layout>) -> Answer<metadata::Placement> {
        self.read_storage(&this, Layout::placement).await
    }

    async fn sustained_traffic(
        &mut self,
        this: Resource<Layout>,
        measure_ms: u64,
    ) -> Answer<metadata::Traffic> {
        let host = self.host()?;
        let traffic = self.answer(host.traffic(Duration::from_millis(measure_ms))).await?;
        let layout = self.table.get(&this)?;
        Ok(traffic.map(|traffic| {
            let rates = layout
                .rows()
                .flat_map(|(topic, numbers)| numbers.iter().copied().map(traffic.of_topic(&topic.name)));
            let (produced, consumed) =
                rates.map(|it| (it.bytes_in.unwrap_or(f64::NAN), it.bytes_out.unwrap_or(f64::NAN))).unzip();
            metadata::Traffic { produced, consumed }
        }))
    }

    async fn bytes_in_per_sec(&mut self, this: Resource<Layout>) -> Result<Vec<f64>> {
        let host = self.host()?;
        let layout = self.table.get(&this)?;
        let mut column = Vec::with_capacity(layout.partitions.len());
        for (topic, numbers) in layout.rows() {
            let rates = host.partition_bytes_in(&topic.name);
            let rate = |&number: &i32| usize::try_from(number).ok().and_then(|at| rates.get(at).copied());
            column.extend(numbers.iter().map(|number| rate(number).unwrap_or(f64::NAN)));
        }
        Ok(column)
    }

    async fn replicas(&mut self, this: Resource<Layout>) -> Result<Vec<i32>> {
        Ok(self.table.get(&this)?.replicas.clone())
    }

    async fn replica_flags(&mut self, this: Resource<Layout>) -> Result<Vec<u8>> {
        Ok(self.table.get(&this)?.replica_flags.clone())
    }

    async fn drop(&mut self, this: Resource<Layout>) -> Result<()> {
        let layout = self.table.delete(this)?;
        self.release(layout.bytes());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use kastellan_model::{ReplicaLog, Replicas};

    use super::*;

    fn brokers(ids: &[i32]) -> Replicas {
        ids.iter().copied().map(BrokerId).collect()
    }

    #[test]
    fn columns_hold_a_move_a_missing_leader_and_the_largest_known_size() {
        let moving = Partition {
            index: 2,
            leader: Some(BrokerId(1)),
            replicas: brokers(&[4, 2, 1]),
            isr: brokers(&[1, 2]),
            adding: brokers(&[4]),
            removing: brokers(&[1]),
            ..Partition::default()
        };
        let offline = Partition {
            index: 5,
            replicas: brokers(&[3]),
            offline: brokers(&[3]),
            eligible: brokers(&[3]),
            ..Partition::default()
        };
        let topic = Topic { name: "a".into(), id: None, internal: false, partitions: vec![moving, offline] };
        let layout = Layout::new(&[Arc::new(topic)], false);
        assert_eq!(layout.leaders, [1, -1]);
        assert_eq!(layout.replica_counts, [3, 1]);
        assert_eq!(layout.replica_flags, [ADDING, IN_SYNC, IN_SYNC | REMOVING, OFFLINE | ELIGIBLE]);

        let log =
            |partition, bytes| ReplicaLog { partition, broker: BrokerId(1), dir: 0, bytes, future: false };
        let logs = vec![log(0, 99), log(2, 7), log(2, 3)];
        assert_eq!(layout.sizes(&Storage { dirs: Vec::new(), topics: [("a".into(), logs)].into() }), [7, -1]);
    }
}
