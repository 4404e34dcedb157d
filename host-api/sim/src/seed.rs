//! Turns a snapshot into the simulated cluster's state.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kastellan_model::{Broker, BrokerId, Partition, PartitionId, Replicas, Timestamp, Topic};

use crate::configs::ThrottleLists;
use crate::copying::{Copying, UNTHROTTLED_BYTES_PER_SEC};
use crate::dirs::CORDONED_DIRS;
use crate::event::HEALTHY_PRODUCE_LATENCY;
use crate::logs::Log;
use crate::quotas::Quotas;
use crate::snapshot::{self, NO_LEADER, Snapshot};
use crate::state::{Dir, DirIndex, Node, State, TopicState, Volume};

pub(crate) const TOPIC_ID_PREFIX: &str = "simulated-";
/// The log directory of a broker for which the snapshot names none.
pub const DEFAULT_DIR: &str = "/var/lib/kafka/data";
const KAFKAS_TOPICS: [&str; 3] = ["__consumer_offsets", "__transaction_state", "__share_group_state"];

/// Which directory holds a replica for which none is named.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Placement {
    /// Its broker's first that works.
    Existing,
    /// The one that the broker chooses.
    New,
}

impl State {
    pub fn new(mut snapshot: Snapshot, now: Timestamp) -> Self {
        let brokers = std::mem::take(&mut snapshot.brokers);
        let topics = std::mem::take(&mut snapshot.topics);
        // Kafka has eligible leader replicas only where the feature is on.
        snapshot.elr |= topics.iter().flat_map(|topic| &topic.partitions).any(|it| !it.eligible.is_empty());
        let mut state = Self {
            began: now,
            now: 0.0,
            reachable: true,
            quotas: Quotas::new(snapshot.quotas.take()),
            rest: snapshot,
            nodes: Vec::new(),
            node_of: HashMap::default(),
            dirs: Vec::new(),
            volumes: Vec::new(),
            topics: BTreeMap::new(),
            topics_made: 0,
            last_topic_id: 0,
            offsets_to_assume: Vec::new(),
            moving: BTreeSet::new(),
            out_of_sync: BTreeSet::new(),
            held_back: BTreeSet::new(),
            placed: HashMap::new(),
            asked_dirs: HashMap::new(),
            lacking: HashMap::new(),
            lost: BTreeSet::new(),
            refused_writes: BTreeSet::new(),
            copying: Copying::default(),
            timers: BTreeSet::new(),
        };
        let stated_use: Vec<_> = brokers.into_iter().flat_map(|broker| state.add_broker(broker)).collect();
        topics.into_iter().for_each(|topic| state.add_topic(topic, Placement::Existing));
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
            log_dirs.push(snapshot::LogDir { path, ..snapshot::LogDir::default() });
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
            let snapshot::LogDir { path, offline, cordoned, .. } = dir;
            self.dirs.push(Dir { broker: broker.id, path, volume, offline, cordoned, logs: 0 });
        }
        let home = dirs.iter().copied().find(|&dir| !self.dirs[dir].offline).unwrap_or(dirs[0]);
        // The directories' own flags outrank the config that they follow from.
        let cordon_in_config = dirs.iter().all(|&dir| !self.dirs[dir].cordoned)
            && [&broker.configs, &broker.static_configs].iter().any(|it| it.contains_key(CORDONED_DIRS));
        self.node_of.insert(broker.id, self.nodes.len());
        self.nodes.push(Node {
            broker: Broker { id: broker.id, rack: broker.rack, alive: broker.alive, address: broker.address },
            dirs,
            home,
            dirs_unknown: broker.log_dirs_unknown,
            registered: !broker.unregistered,
            configs: broker.configs,
            static_configs: broker.static_configs,
            configs_unknown: broker.configs_unknown,
            unreachable: broker.unreachable,
            produce_latency: HEALTHY_PRODUCE_LATENCY,
            slowest_produce: HEALTHY_PRODUCE_LATENCY,
            copy_bytes_per_sec: UNTHROTTLED_BYTES_PER_SEC,
        });
        self.reread_limits(self.nodes.len() - 1);
        if cordon_in_config {
            self.reread_cordon(self.nodes.len() - 1);
        }
        volumes.into_iter().filter_map(|(volume, _, used)| Some((volume, used?))).collect()
    }

    pub fn add_topic(&mut self, mut topic: snapshot::Topic, placement: Placement) {
        topic.partitions.sort_by_key(|partition| partition.partition);
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        let mut logs = Vec::with_capacity(topic.partitions.len());
        let mut unsettled = Vec::new();
        let described = topic.partitions.iter().any(|partition| !partition.records.is_empty());
        for given in topic.partitions {
            let id = PartitionId::new(topic.name.clone(), given.partition);
            let log = Log::new(&given, self.now);
            let partition = self.place_replicas(&id, &given, log.disk_bytes(), placement);
            logs.push(log);
            let changes_dir = given.logs.iter().any(|log| log.future_dir.is_some());
            if changes_dir || partition.is_moving() || partition.isr.len() < partition.replicas.len() {
                unsettled.push((id, given.logs));
            }
            partitions.push(partition);
        }
        let internal = topic.internal.unwrap_or_else(|| KAFKAS_TOPICS.contains(&&*topic.name));
        let number = topic.id.as_ref().and_then(|id| id.strip_prefix(TOPIC_ID_PREFIX)?.parse().ok());
        self.last_topic_id = self.last_topic_id.max(number.unwrap_or(0));
        let layout = Topic { name: topic.name.clone(), id: topic.id.map(Arc::from), internal, partitions };
        self.topics_made += 1;
        let state = TopicState {
            serial: self.topics_made,
            layout: Arc::new(layout),
            logs,
            throttled: ThrottleLists::of(&topic.configs),
            configs: topic.configs,
            configs_unknown: topic.configs_unknown,
            hidden: topic.hidden,
        };
        self.topics.insert(topic.name.clone(), state);
        self.charge_topic(&topic.name, 1.0);
        self.review_writes(&topic.name, None);
        if described {
            self.schedule_retention(&topic.name, self.now);
        }
        for (id, logs) in unsettled {
            self.resume(&id, &logs);
        }
    }

    fn stated_dir(&self, given: &snapshot::Partition, broker: BrokerId) -> Option<DirIndex> {
        let node = self.node(broker)?;
        let path = given.logs.iter().find(|log| log.broker == broker).and_then(|log| log.dir.as_ref());
        // A failed directory does not list its logs.
        let lost = node.broker.alive && given.offline.contains(&broker);
        let failed = || node.dirs.iter().copied().find(|&dir| lost && self.dirs[dir].offline);
        Some(path.and_then(|path| self.dir_at(node, path)).or_else(failed).unwrap_or(node.home))
    }

    /// Fills in the defaults, and takes the disk space of each replica that is not still being copied.
    fn place_replicas(
        &mut self,
        id: &PartitionId,
        given: &snapshot::Partition,
        size_bytes: f64,
        placement: Placement,
    ) -> Partition {
        let (mut live, mut offline) = (Replicas::new(), Replicas::new());
        for &broker in &given.replicas {
            // Kafka's own metadata names a dead broker only in its replica lists.
            if !self.node_of.contains_key(&broker) {
                self.add_broker(snapshot::Broker { alive: false, ..snapshot::Broker::new(broker) });
            }
            let dir = match placement {
                Placement::Existing => self.stated_dir(given, broker),
                Placement::New => self.dir_for_new_replica(id, broker),
            };
            let Some(dir) = dir else { continue };
            self.place(id, dir);
            let mut works = self.is_alive(broker) && !self.dirs[dir].offline;
            if works && given.offline.contains(&broker) {
                self.lost.insert((id.clone(), broker));
                works = false;
            }
            if works { &mut live } else { &mut offline }.push(broker);
            if !given.adding.contains(&broker) || given.isr.as_ref().is_some_and(|isr| isr.contains(&broker))
            {
                let own = given.logs.iter().find(|log| log.broker == broker).and_then(|log| log.size_bytes);
                let own = own.map_or(size_bytes, |bytes| size_bytes.min(bytes as f64));
                self.grow_dir(dir, own);
                if own < size_bytes {
                    self.lacking.insert((id.clone(), broker), size_bytes - own);
                }
            }
        }
        let isr = given.isr.clone().unwrap_or_else(|| {
            let settled = |broker: &BrokerId| !given.adding.contains(broker);
            let in_sync: Replicas = live.iter().copied().filter(settled).collect();
            if in_sync.is_empty() && given.eligible.is_empty() {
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
            offline,
            eligible: given.replicas.iter().copied().filter(|it| given.eligible.contains(it)).collect(),
        }
    }

    /// Takes up the moves in flight. Nothing says why a live replica lags, so it goes on lagging.
    fn resume(&mut self, id: &PartitionId, logs: &[snapshot::ReplicaLog]) {
        let Ok(partition) = self.partition(id).cloned() else { return };
        let stuck: Vec<_> =
            partition.lagging().filter(|broker| !partition.offline.contains(broker)).collect();
        self.held_back.extend(stuck.into_iter().map(|broker| (id.clone(), broker)));
        for &broker in partition.adding.iter().filter(|broker| !partition.isr.contains(broker)) {
            let copied = logs.iter().find(|log| log.broker == broker).and_then(|log| log.size_bytes);
            self.start_replica_copy(id, broker, copied.unwrap_or(0) as f64);
        }
        let settled = |broker| !partition.adding.contains(broker) || partition.isr.contains(broker);
        for log in logs.iter().filter(|log| partition.replicas.contains(&log.broker) && settled(&log.broker))
        {
            let named = log.future_dir.as_ref().and_then(|path| self.named_dir(log.broker, path).ok());
            if let Some(dir) = named.filter(|&dir| Some(dir) != self.dir_of(id, log.broker)) {
                self.start_copy(id, dir, true, log.future_bytes.unwrap_or(0) as f64);
            }
        }
        self.index(id, &partition);
    }
}
