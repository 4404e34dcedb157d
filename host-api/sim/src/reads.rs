//! Answers reads, each at the cost of its scope.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kastellan_model::{Broker, LogDir, Metadata, OffsetSpec, PartitionId, ReplicaLog, Scope, Storage, Topic};

use crate::state::{Node, State, TopicState};

/// A topic, and the positions of its partitions in scope unless they all are.
struct Selected<'a> {
    topic: &'a TopicState,
    only: Option<Vec<usize>>,
}

impl Selected<'_> {
    fn positions(&self) -> impl Iterator<Item = usize> {
        let all = if self.only.is_none() { self.topic.logs.len() } else { 0 };
        (0..all).chain(self.only.iter().flatten().copied())
    }
}

impl State {
    fn select_visible(&self, scope: Scope<'_>) -> Vec<Selected<'_>> {
        let mut selected = self.select(scope);
        selected.retain(|selected| !selected.topic.hidden);
        selected
    }

    /// By topic name, then partition.
    fn select(&self, scope: Scope<'_>) -> Vec<Selected<'_>> {
        let whole = |topic| Selected { topic, only: None };
        match scope {
            Scope::All => self.topics.values().map(whole).collect(),
            Scope::Nothing => Vec::new(),
            Scope::Topics(names) => {
                let found: BTreeMap<_, _> =
                    names.iter().filter_map(|name| self.topics.get_key_value(name)).collect();
                found.into_values().map(whole).collect()
            }
            Scope::Partitions(ids) => {
                let mut sorted: Vec<&PartitionId> = ids.iter().collect();
                sorted.sort_unstable();
                sorted.dedup();
                self.select_sorted(&sorted)
            }
            Scope::Moving => self.select_sorted(&self.moving.iter().collect::<Vec<_>>()),
            Scope::OutOfSync => self.select_sorted(&self.out_of_sync.iter().collect::<Vec<_>>()),
        }
    }

    fn select_sorted(&self, ids: &[&PartitionId]) -> Vec<Selected<'_>> {
        let of_topic = |ids: &[&PartitionId]| {
            let topic = self.topics.get(&ids[0].topic)?;
            let only: Vec<usize> = ids.iter().filter_map(|id| topic.position(id.partition)).collect();
            (!only.is_empty()).then_some(Selected { topic, only: Some(only) })
        };
        ids.chunk_by(|a, b| a.topic == b.topic).filter_map(of_topic).collect()
    }

    pub fn metadata(&self, scope: Scope<'_>) -> Metadata {
        let topic = |Selected { topic, only }: Selected<'_>| {
            let (layout, Some(only)) = (&topic.layout, only) else { return topic.layout.clone() };
            let partitions = only.into_iter().map(|at| layout.partitions[at].clone()).collect();
            Arc::new(Topic {
                name: layout.name.clone(),
                id: layout.id.clone(),
                internal: layout.internal,
                partitions,
            })
        };
        let topics: Vec<Arc<Topic>> = self.select_visible(scope).into_iter().map(topic).collect();
        let listed = |node: &Node| {
            if node.broker.alive || (node.registered && !self.rest.zookeeper) {
                return Some(node.broker.clone());
            }
            // All that is left of such a broker is its id in replica lists.
            let id = node.broker.id;
            let named = topics.iter().flat_map(|topic| &topic.partitions).any(|it| it.replicas.contains(&id));
            named.then_some(Broker { id, rack: None, alive: false, address: None })
        };
        Metadata {
            cluster_id: self.rest.cluster_id.clone().unwrap_or_else(|| "simulated".to_owned()),
            brokers: self.nodes_by_id().filter_map(listed).collect(),
            topics,
        }
    }

    pub fn storage(&self, scope: Scope<'_>) -> Storage {
        let mut storage = Storage::default();
        // Where each directory that shows its replicas is in the answer.
        let mut listed: Vec<Option<u32>> = vec![None; self.dirs.len()];
        for node in self.nodes_by_id().filter(|node| node.broker.alive && !node.dirs_unknown) {
            for &at in &node.dirs {
                let (dir, volume) = (&self.dirs[at], &self.volumes[self.dirs[at].volume]);
                listed[at] = u32::try_from(storage.dirs.len()).ok().filter(|_| !dir.offline);
                let total_bytes = volume.total_bytes.filter(|_| !dir.offline);
                storage.dirs.push(LogDir {
                    broker: dir.broker,
                    path: dir.path.clone(),
                    total_bytes,
                    usable_bytes: total_bytes.map(|_| volume.room().round() as u64),
                    offline: dir.offline,
                    cordoned: dir.cordoned,
                });
            }
        }
        let selected =
            if matches!(scope, Scope::All) { self.select(scope) } else { self.select_visible(scope) };
        let copies = self.copying.all().filter(|_| !selected.is_empty());
        let copies: HashMap<_, _> =
            copies.map(|(id, broker, future, copy)| ((id, broker, future), copy)).collect();
        let between_dirs = copies.keys().any(|&(.., future)| future);
        for selected in selected {
            let topic = selected.topic;
            let replicas = selected.positions().map(|at| topic.layout.partitions[at].replicas.len());
            let mut logs = Vec::with_capacity(replicas.sum());
            for at in selected.positions() {
                let (id, partition) = (topic.id(at), &topic.layout.partitions[at]);
                // Only its logs tell of a hidden topic, so they are listed whether or not their size is known.
                let Some(oldest) = topic.logs[at].size_bytes().or(topic.hidden.then_some(0)) else {
                    continue;
                };
                for &broker in &partition.replicas {
                    let mut add = |dir: usize, bytes: u64, future: bool| {
                        logs.extend(listed[dir].map(|dir| ReplicaLog {
                            partition: id.partition,
                            broker,
                            dir,
                            bytes,
                            future,
                        }));
                    };
                    let partial = if partition.isr.contains(&broker) {
                        None
                    } else {
                        copies.get(&(&id, broker, false))
                    };
                    if let Some(dir) =
                        self.dir_of(&id, broker).filter(|_| !partition.offline.contains(&broker))
                    {
                        let size_bytes =
                            oldest.saturating_sub(self.lacking_bytes(&id, broker).round() as u64);
                        add(dir, partial.map_or(size_bytes, |copy| copy.copied_bytes.round() as u64), false);
                    }
                    if between_dirs && let Some(copy) = copies.get(&(&id, broker, true)) {
                        add(copy.dir, copy.copied_bytes.round() as u64, true);
                    }
                }
            }
            if !logs.is_empty() {
                storage.topics.insert(topic.layout.name.clone(), logs);
            }
        }
        storage
    }

    pub fn offsets(&self, scope: Scope<'_>, spec: OffsetSpec) -> HashMap<PartitionId, i64> {
        let mut offsets = HashMap::new();
        for selected in self.select_visible(scope) {
            let topic = selected.topic;
            for at in selected.positions().filter(|&at| topic.layout.partitions[at].leader.is_some()) {
                let offset = match spec {
                    OffsetSpec::Earliest => topic.logs[at].start_offset(self.now),
                    OffsetSpec::Latest => topic.logs[at].end_offset(self.now),
                    OffsetSpec::At(time) => topic.logs[at].offset_at(self.seconds_at(time), self.now),
                };
                offsets.extend(offset.map(|offset| (topic.id(at), offset)));
            }
        }
        offsets
    }
}
