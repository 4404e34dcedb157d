//! `metadata`, but for the layout's columns.

use std::num::NonZeroU64;

use kastellan_model::{
    Broker, BrokerId, Capacity, Mark, PartitionId, Region, ReplicaLog, Scope, Storage, TopicName,
};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::{Answer, Layout, broker_numbers, partition_ids};
use crate::bindings::wit::{metadata, types};
use crate::guest::Guest;

pub struct MarkedBroker {
    broker: Broker,
    marks: Vec<Mark>,
}

impl metadata::Host for Guest {
    async fn brokers(&mut self) -> Answer<Vec<Resource<MarkedBroker>>> {
        let host = self.host()?;
        let brokers = match self.answer(host.metadata(Scope::Nothing)).await? {
            Ok(metadata) => metadata.brokers,
            Err(error) => return Ok(Err(error)),
        };
        let mut marks = host.marks();
        let handles = brokers.into_iter().map(|broker| {
            let marks = marks.remove(&broker.id).into_iter().flatten().collect();
            self.table.push(MarkedBroker { broker, marks })
        });
        Ok(Ok(handles.collect::<Result<_, _>>()?))
    }

    async fn regions(&mut self) -> Result<Vec<Resource<Region>>> {
        let regions = self.ask(|host| host.regions())?;
        Ok(regions.into_iter().map(|region| self.table.push(region)).collect::<Result<_, _>>()?)
    }

    async fn capacities(&mut self) -> Result<Vec<metadata::Capacity>> {
        let (mut all, regions) = self.ask(|host| (host.capacities(), host.regions()))?;
        for region in regions {
            let Some(rate) = region.broker_capacity_bytes_per_sec.and_then(NonZeroU64::new) else { continue };
            for &broker in &region.brokers {
                all.entry(broker).or_default().produce_bytes_per_sec.get_or_insert(rate);
            }
        }
        let lower = |(broker, capacity): (BrokerId, Capacity)| metadata::Capacity {
            broker: broker.0,
            produce: capacity.produce_bytes_per_sec.map(u64::from),
            network: capacity.network_bytes_per_sec.map(u64::from),
        };
        Ok(all.into_iter().map(lower).collect())
    }

    async fn disks(&mut self) -> Answer<Vec<metadata::Disk>> {
        let host = self.host()?;
        Ok(self.answer(host.storage(Scope::Nothing)).await?.map(|storage| disks(&storage)))
    }

    async fn log_dirs(&mut self) -> Answer<Vec<metadata::LogDir>> {
        let host = self.host()?;
        Ok(self.answer(host.storage(Scope::Nothing)).await?.map(|storage| log_dirs(&storage)))
    }

    async fn all(&mut self) -> Answer<Resource<Layout>> {
        self.read_layout(Scope::All).await
    }

    async fn of_topics(&mut self, topics: Vec<String>) -> Answer<Resource<Layout>> {
        let topics: Vec<TopicName> = topics.into_iter().map(Into::into).collect();
        self.read_layout(Scope::Topics(&topics)).await
    }

    async fn of_partitions(&mut self, partitions: Vec<types::PartitionId>) -> Answer<Resource<Layout>> {
        self.read_layout(Scope::Partitions(&partition_ids(partitions))).await
    }

    async fn out_of_sync(&mut self) -> Answer<Resource<Layout>> {
        self.read_layout(Scope::OutOfSync).await
    }

    async fn moving(&mut self) -> Answer<Resource<Layout>> {
        self.read_layout(Scope::Moving).await
    }

    async fn logs(&mut self, partitions: Vec<types::PartitionId>) -> Answer<Vec<metadata::ReplicaLog>> {
        let host = self.host()?;
        let mut partitions = partition_ids(partitions);
        partitions.sort_unstable();
        partitions.dedup();
        Ok(self.answer(host.storage(Scope::Partitions(&partitions))).await?.map(|storage| {
            let logs = partitions.iter().flat_map(|id| storage.logs(id).iter().map(move |log| (id, log)));
            logs.map(|(id, log)| replica_log(&storage, id, log)).collect()
        }))
    }

    async fn hidden_logs(&mut self) -> Answer<metadata::Hidden> {
        let host = self.host()?;
        Ok(self.answer(host.hidden()).await?.map(|hidden| {
            let mut topics = Vec::from_iter(&hidden.storage.topics);
            topics.sort_unstable_by_key(|(name, _)| *name);
            let logs = topics.into_iter().flat_map(|(name, logs)| logs.iter().map(move |log| (name, log)));
            let logs = logs.map(|(name, log)| {
                replica_log(&hidden.storage, &PartitionId::new(name.clone(), log.partition), log)
            });
            metadata::Hidden { logs: logs.collect(), unread: hidden.unread.iter().map(|id| id.0).collect() }
        }))
    }

    async fn voters(&mut self) -> Answer<Vec<metadata::Voter>> {
        let host = self.host()?;
        Ok(self.answer(host.quorum()).await?.map(|quorum| {
            quorum.voters.iter().map(|it| metadata::Voter { id: it.id.0, caught_up: it.caught_up }).collect()
        }))
    }

    async fn controller(&mut self) -> Answer<Option<i32>> {
        let host = self.host()?;
        Ok(self.answer(host.quorum()).await?.map(|quorum| quorum.leader.map(|id| id.0)))
    }
}

fn replica_log(storage: &Storage, id: &PartitionId, log: &ReplicaLog) -> metadata::ReplicaLog {
    metadata::ReplicaLog {
        partition: id.into(),
        broker: log.broker.0,
        dir: storage.dirs.get(log.dir as usize).map(|dir| dir.path.clone()).unwrap_or_default(),
        size_bytes: log.bytes,
        future: log.future,
    }
}

/// By broker, and otherwise in the order of the answer.
pub(super) fn log_dirs(storage: &Storage) -> Vec<metadata::LogDir> {
    let dirs = storage.dirs.iter().map(|dir| metadata::LogDir {
        broker: dir.broker.0,
        path: dir.path.clone(),
        volume: None,
        total_bytes: None,
        used_bytes: None,
        offline: dir.offline,
        cordoned: dir.cordoned,
    });
    let mut dirs: Vec<_> = dirs.collect();
    for (number, volume) in (0..).zip(storage.volumes()) {
        for at in volume.dirs {
            let dir = &mut dirs[at as usize];
            (dir.volume, dir.total_bytes, dir.used_bytes) =
                (Some(number), Some(volume.total_bytes), Some(volume.used_bytes));
        }
    }
    dirs.sort_by_key(|dir| dir.broker);
    dirs
}

/// One for each broker that answered, whether or not it knows its space.
fn disks(storage: &Storage) -> Vec<metadata::Disk> {
    let known = storage.disks();
    let brokers: std::collections::BTreeSet<_> = storage.dirs.iter().map(|dir| dir.broker).collect();
    let disks = brokers.into_iter().map(|broker| metadata::Disk {
        broker: broker.0,
        total_bytes: known.get(&broker).map(|disk| disk.total_bytes),
        used_bytes: known.get(&broker).map(|disk| disk.used_bytes),
    });
    disks.collect()
}

impl metadata::HostBroker for Guest {
    async fn id(&mut self, this: Resource<MarkedBroker>) -> Result<i32> {
        Ok(self.table.get(&this)?.broker.id.0)
    }

    async fn rack(&mut self, this: Resource<MarkedBroker>) -> Result<Option<String>> {
        Ok(self.table.get(&this)?.broker.rack.clone())
    }

    async fn alive(&mut self, this: Resource<MarkedBroker>) -> Result<bool> {
        Ok(self.table.get(&this)?.broker.alive)
    }

    async fn marks(&mut self, this: Resource<MarkedBroker>) -> Result<Vec<String>> {
        Ok(self.table.get(&this)?.marks.iter().cloned().map(String::from).collect())
    }

    async fn drop(&mut self, this: Resource<MarkedBroker>) -> Result<()> {
        self.table.delete(this)?;
        Ok(())
    }
}

impl metadata::HostRegion for Guest {
    async fn name(&mut self, this: Resource<Region>) -> Result<String> {
        Ok(self.table.get(&this)?.name.clone())
    }

    async fn brokers(&mut self, this: Resource<Region>) -> Result<Vec<i32>> {
        Ok(broker_numbers(&self.table.get(&this)?.brokers))
    }

    async fn broker_capacity_bytes_per_sec(&mut self, this: Resource<Region>) -> Result<Option<u64>> {
        Ok(self.table.get(&this)?.broker_capacity_bytes_per_sec)
    }

    async fn logical_clusters(&mut self, this: Resource<Region>) -> Result<Vec<String>> {
        Ok(self.table.get(&this)?.logical_clusters.clone())
    }

    async fn drop(&mut self, this: Resource<Region>) -> Result<()> {
        self.table.delete(this)?;
        Ok(())
    }
}
