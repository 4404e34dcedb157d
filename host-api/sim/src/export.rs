//! Writes the simulated cluster's state as a snapshot.

use std::collections::{BTreeSet, HashMap};

use kastellan_model::{BrokerId, Partition, PartitionId};

use crate::copying::Transfer;
use crate::seed::DEFAULT_DIR;
use crate::snapshot::{self, Snapshot};
use crate::state::{Dir, Node, State, TopicState};

/// The moves between directories.
type Futures<'a> = HashMap<(&'a PartitionId, BrokerId), &'a Transfer>;

impl State {
    pub fn snapshot(&self) -> Snapshot {
        let futures = self.copying.all().filter(|&(_, _, future, _)| future);
        let futures = futures.map(|(id, broker, _, copy)| ((id, broker), copy)).collect();
        Snapshot {
            taken_at: Some(self.time()),
            brokers: self.nodes_by_id().map(|node| self.broker_snapshot(node)).collect(),
            topics: self.topics.values().map(|topic| self.topic_snapshot(topic, &futures)).collect(),
            quotas: self.quotas.list().ok(),
            groups: self.groups().ok().map(|groups| groups.into_iter().map(Into::into).collect()),
            ..self.rest.clone()
        }
    }

    fn broker_snapshot(&self, node: &Node) -> snapshot::Broker {
        let dirs = || node.dirs.iter().map(|&dir| &self.dirs[dir]);
        let volumes: BTreeSet<usize> = dirs().map(|dir| dir.volume).collect();
        let volumes = || volumes.iter().map(|&volume| &self.volumes[volume]);
        let disk_bytes =
            volumes().try_fold(0u64, |sum, volume| Some(sum.saturating_add(volume.total_bytes?)));
        let log_dir = |dir: &Dir| {
            let volume = &self.volumes[dir.volume];
            let used_bytes = volume.total_bytes.map(|_| volume.used_bytes.round() as u64);
            snapshot::LogDir {
                path: dir.path.clone(),
                total_bytes: volume.total_bytes,
                used_bytes,
                offline: dir.offline,
                cordoned: dir.cordoned,
            }
        };
        let plain = dirs().all(|dir| dir.path == DEFAULT_DIR && !dir.offline && !dir.cordoned);
        snapshot::Broker {
            id: node.broker.id,
            rack: node.broker.rack.clone(),
            alive: node.broker.alive,
            address: node.broker.address.clone(),
            disk_bytes,
            disk_used_bytes: disk_bytes
                .map(|_| volumes().map(|volume| volume.used_bytes).sum::<f64>().round() as u64),
            log_dirs: if plain { Vec::new() } else { dirs().map(log_dir).collect() },
            configs: node.configs.clone(),
            static_configs: node.static_configs.clone(),
            configs_unknown: node.configs_unknown,
            unreachable: node.unreachable,
            log_dirs_unknown: node.dirs_unknown,
            unregistered: !node.registered,
        }
    }

    fn topic_snapshot(&self, topic: &TopicState, futures: &Futures<'_>) -> snapshot::Topic {
        let partition = |(at, partition): (usize, &Partition)| {
            let (id, log) = (topic.id(at), &topic.logs[at]);
            let replica_log = |&broker: &BrokerId| {
                let (node, dir) = (self.node(broker)?, self.dir_of(&id, broker)?);
                let copy = partition
                    .adding
                    .contains(&broker)
                    .then(|| self.copying.replica(topic.serial, id.partition, broker));
                let smaller = self.lacking_bytes(&id, broker) > 0.0;
                let size_bytes = copy.flatten().map(|copy| copy.copied_bytes);
                let size_bytes = size_bytes.or_else(|| smaller.then(|| self.replica_bytes(&id, broker)));
                let future = futures.get(&(&id, broker));
                let log = snapshot::ReplicaLog {
                    broker,
                    dir: (dir != node.dirs[0] || self.dirs[dir].offline).then(|| self.dirs[dir].path.clone()),
                    size_bytes: size_bytes.map(|bytes| bytes.round() as u64),
                    future_dir: future.map(|copy| self.dirs[copy.dir].path.clone()),
                    future_bytes: future.map(|copy| copy.copied_bytes.round() as u64),
                };
                log.says_anything().then_some(log)
            };
            snapshot::Partition {
                size_bytes: log.size_bytes(),
                bytes_in_per_sec: log.known_traffic(),
                sustained_bytes_in_per_sec: log
                    .sustained()
                    .bytes_in
                    .filter(|&it| Some(it) != log.known_traffic()),
                bytes_out_per_sec: log.sustained().bytes_out,
                start_offset: log.start_offset(self.now),
                end_offset: log.end_offset(self.now),
                records: log.describe(self.now),
                logs: partition.replicas.iter().filter_map(replica_log).collect(),
                ..partition.into()
            }
        };
        snapshot::Topic {
            name: topic.layout.name.clone(),
            id: topic.layout.id.as_deref().map(str::to_owned),
            internal: topic.layout.internal.then_some(true),
            configs: topic.configs.clone(),
            configs_unknown: topic.configs_unknown,
            hidden: topic.hidden,
            partitions: topic.layout.partitions.iter().enumerate().map(partition).collect(),
        }
    }
}
