//! Turns a snapshot into the simulated cluster's state, and back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kastellan_model::{Broker, BrokerId, Partition, PartitionId, Replicas, Timestamp, Topic};

use crate::configs::ThrottleLists;
use crate::copying::{Copying, UNTHROTTLED_BYTES_PER_SEC};
use crate::event::HEALTHY_PRODUCE_LATENCY;
use crate::logs::Log;
use crate::quotas::Quotas;
use crate::snapshot::{self, NO_LEADER, Snapshot};
use crate::state::{Dir, Node, State, TopicState, Volume};

const DEFAULT_DIR: &str = "/var/lib/kafka/data";
const KAFKAS_TOPICS: [&str; 3] = ["__consumer_offsets", "__transaction_state", "__share_group_state"];

impl State {
    pub fn new(mut snapshot: Snapshot, now: Timestamp) -> Self {
        let brokers = std::mem::take(&mut snapshot.brokers);
        let topics = std::mem::take(&mut snapshot.topics);
        let mut state = Self {
            began: now,
            now: 0.0,
            reachable: true,
            quotas: Quotas::new(snapshot.quotas.take()),
            rest: snapshot,
            nodes: Vec::new(),
            node_of: BTreeMap::new(),
            dirs: Vec::new(),
            volumes: Vec::new(),
            topics: BTreeMap::new(),
            topics_made: 0,
            moving: BTreeSet::new(),
            out_of_sync: BTreeSet::new(),
            held_back: BTreeSet::new(),
            placed: HashMap::new(),
            copying: Copying::default(),
            timers: BTreeSet::new(),
        };
        let stated_use: Vec<_> = brokers.into_iter().flat_map(|broker| state.add_broker(broker)).collect();
        topics.into_iter().for_each(|topic| state.add_topic(topic));
        // A disk also holds what is not Kafka's, so a stated figure outranks the sum of the replicas.
        for (volume, used_bytes) in stated_use {
            state.volumes[volume].used_bytes = used_bytes as f64;
        }
        state
    }

    /// Gives the volumes whose use the snapshot states.
    pub fn add_broker(&mut self, broker: snapshot::Broker) -> Vec<(usize, u64)> {
        let mut log_dirs = broker.log_dirs;
        if log_dirs.is_empty() {
            let path = DEFAULT_DIR.to_owned();
            log_dirs.push(snapshot::LogDir { path, total_bytes: None, used_bytes: None, offline: false });
        }
        // Directories with no sizes of their own share the broker's disk.
        let sized = log_dirs.iter().any(|dir| dir.total_bytes.is_some());
        let mut volumes: Vec<(usize, Option<u64>, Option<u64>)> = Vec::new();
        let mut dirs = Vec::new();
        for dir in log_dirs {
            let (total, used) = if sized {
                (dir.total_bytes, dir.used_bytes)
            } else {
                (broker.disk_bytes, broker.disk_used_bytes)
            };
            let same_volume = |&&(_, size, taken): &&(usize, Option<u64>, Option<u64>)| {
                !sized || (size == total && taken.zip(used).is_some_and(|(a, b)| a.abs_diff(b) <= 1 << 20))
            };
            let volume = volumes.iter().find(same_volume).map(|&(volume, ..)| volume).unwrap_or_else(|| {
                volumes.push((self.volumes.len(), total, used));
                self.volumes.push(Volume { total_bytes: total, used_bytes: 0.0 });
                self.volumes.len() - 1
            });
            dirs.push(self.dirs.len());
            self.dirs.push(Dir { broker: broker.id, path: dir.path, volume, offline: dir.offline });
        }
        self.node_of.insert(broker.id, self.nodes.len());
        self.nodes.push(Node {
            broker: Broker { id: broker.id, rack: broker.rack, alive: broker.alive, address: broker.address },
            dirs,
            configs: broker.configs,
            static_configs: broker.static_configs,
            configs_unknown: broker.configs_unknown,
            unreachable: broker.unreachable,
            produce_latency: HEALTHY_PRODUCE_LATENCY,
            slowest_produce: HEALTHY_PRODUCE_LATENCY,
            copy_bytes_per_sec: UNTHROTTLED_BYTES_PER_SEC,
        });
        self.reread_limits(self.nodes.len() - 1);
        volumes.into_iter().filter_map(|(volume, _, used)| Some((volume, used?))).collect()
    }

    pub fn add_topic(&mut self, mut topic: snapshot::Topic) {
        topic.partitions.sort_by_key(|partition| partition.partition);
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        let mut logs = Vec::with_capacity(topic.partitions.len());
        let mut unsettled = Vec::new();
        for given in topic.partitions {
            let id = PartitionId::new(topic.name.clone(), given.partition);
            let partition = self.place_replicas(&id, &given);
            logs.push(Log::new(&given, self.now));
            if partition.is_moving() || partition.isr.len() < partition.replicas.len() {
                unsettled.push((id, given.logs));
            }
            partitions.push(partition);
        }
        let internal = topic.internal.unwrap_or_else(|| KAFKAS_TOPICS.contains(&&*topic.name));
        let layout = Topic { name: topic.name.clone(), id: topic.id.map(Arc::from), internal, partitions };
        self.topics_made += 1;
        let state = TopicState {
            serial: self.topics_made,
            layout: Arc::new(layout),
            logs,
            throttled: ThrottleLists::of(&topic.configs),
            configs: topic.configs,
            configs_unknown: topic.configs_unknown,
        };
        self.topics.insert(topic.name.clone(), state);
        self.charge_topic(&topic.name, 1.0);
        for (id, logs) in unsettled {
            self.resume(&id, &logs);
        }
    }

    /// Fills in the defaults, and takes the disk space of each replica that is not still being copied.
    fn place_replicas(&mut self, id: &PartitionId, given: &snapshot::Partition) -> Partition {
        let mut live = Replicas::new();
        for &broker in &given.replicas {
            // Kafka's own metadata names a dead broker only in its replica lists.
            if !self.node_of.contains_key(&broker) {
                self.add_broker(snapshot::Broker { alive: false, ..snapshot::Broker::new(broker) });
            }
            let Some(node) = self.node(broker) else { continue };
            if node.broker.alive {
                live.push(broker);
            }
            let path = given.logs.iter().find(|log| log.broker == broker).and_then(|log| log.dir.as_ref());
            let elsewhere =
                path.and_then(|path| node.dirs.iter().copied().find(|&dir| self.dirs[dir].path == *path));
            let dir = elsewhere.unwrap_or(node.dirs[0]);
            if elsewhere.is_some() {
                self.placed.insert((id.clone(), broker), dir);
            }
            if !given.adding.contains(&broker) || given.isr.as_ref().is_some_and(|isr| isr.contains(&broker))
            {
                self.grow_dir(dir, given.size_bytes.unwrap_or(0) as f64);
            }
        }
        let isr = given.isr.clone().unwrap_or_else(|| {
            let settled = |broker: &BrokerId| !given.adding.contains(broker);
            let in_sync: Replicas = live.iter().copied().filter(settled).collect();
            if in_sync.is_empty() {
                given.replicas.iter().copied().filter(settled).take(1).collect()
            } else {
                in_sync
            }
        });
        let leader = match given.leader {
            Some(NO_LEADER) => None,
            Some(leader) if live.contains(&leader) && isr.contains(&leader) => Some(leader),
            _ => live.iter().copied().find(|broker| isr.contains(broker)),
        };
        Partition {
            index: given.partition,
            leader,
            leader_epoch: given.leader_epoch,
            replicas: given.replicas.clone(),
            isr,
            adding: given.adding.iter().copied().collect(),
            removing: given.removing.iter().copied().collect(),
            ..Partition::default()
        }
    }

    /// Takes up a move in flight. Nothing says why a live replica lags, so it goes on lagging.
    fn resume(&mut self, id: &PartitionId, logs: &[snapshot::ReplicaLog]) {
        let Ok(partition) = self.partition(id).cloned() else { return };
        let stuck: Vec<_> = partition.lagging().filter(|&broker| self.is_alive(broker)).collect();
        self.held_back.extend(stuck.into_iter().map(|broker| (id.clone(), broker)));
        for &broker in partition.adding.iter().filter(|broker| !partition.isr.contains(broker)) {
            let copied = logs.iter().find(|log| log.broker == broker).and_then(|log| log.size_bytes);
            self.start_replica_copy(id, broker, copied.unwrap_or(0) as f64);
        }
        self.index(id, &partition);
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            taken_at: Some(self.time()),
            brokers: self.node_of.values().map(|&at| self.broker_snapshot(&self.nodes[at])).collect(),
            topics: self.topics.values().map(|topic| self.topic_snapshot(topic)).collect(),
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
            }
        };
        let plain = dirs().all(|dir| dir.path == DEFAULT_DIR && !dir.offline);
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
        }
    }

    fn topic_snapshot(&self, topic: &TopicState) -> snapshot::Topic {
        let partition = |(at, partition): (usize, &Partition)| {
            let (id, log) = (topic.id(at), &topic.logs[at]);
            let replica_log = |&broker: &BrokerId| {
                let dir = self.placed.get(&(id.clone(), broker)).map(|&dir| self.dirs[dir].path.clone());
                let copy = partition
                    .adding
                    .contains(&broker)
                    .then(|| self.copying.replica(topic.serial, id.partition, broker));
                let size_bytes = copy.flatten().map(|copy| copy.copied_bytes.round() as u64);
                (dir.is_some() || size_bytes.is_some()).then_some(snapshot::ReplicaLog {
                    broker,
                    dir,
                    size_bytes,
                })
            };
            snapshot::Partition {
                size_bytes: log.size_bytes(),
                bytes_in_per_sec: log.known_traffic(),
                start_offset: log.start_offset(self.now),
                end_offset: log.end_offset(self.now),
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
            partitions: topic.layout.partitions.iter().enumerate().map(partition).collect(),
        }
    }
}
