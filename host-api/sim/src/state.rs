//! All that the simulated cluster holds, and the passing of time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use kastellan_model::{
    Broker, BrokerId, ClusterError, ClusterResult, Partition, PartitionId, Timestamp, Topic, TopicName,
};
use rustc_hash::FxBuildHasher;

use crate::configs::ThrottleLists;
use crate::copying::Copying;
use crate::logs::Log;
use crate::quotas::Quotas;
use crate::snapshot::{ConfigValues, Snapshot};

/// Seconds since the simulation began.
pub(crate) type Seconds = f64;

/// A broker's place in [`State::nodes`].
pub(crate) type NodeIndex = usize;

/// A directory's place in [`State::dirs`].
pub(crate) type DirIndex = usize;

pub(crate) struct State {
    pub began: Timestamp,
    pub now: Seconds,
    pub reachable: bool,
    /// What is left of the snapshot once its brokers, topics and quotas are taken out.
    pub rest: Snapshot,
    /// Never shrinks, so that an index stays good.
    pub nodes: Vec<Node>,
    /// Asked for each replica of a large cluster, several times.
    pub node_of: HashMap<BrokerId, NodeIndex, FxBuildHasher>,
    pub dirs: Vec<Dir>,
    pub volumes: Vec<Volume>,
    pub topics: BTreeMap<TopicName, TopicState>,
    pub topics_made: u32,
    /// The highest number in an id that the simulation gave a topic, this one or the one that the snapshot is of.
    pub last_topic_id: u64,
    /// The topics that are given offsets, if they have none, as soon as anything depends on those.
    pub offsets_to_assume: Vec<TopicName>,
    pub moving: BTreeSet<PartitionId>,
    pub out_of_sync: BTreeSet<PartitionId>,
    /// Replicas that make no progress until an event says so.
    pub held_back: BTreeSet<(PartitionId, BrokerId)>,
    /// Where a replica is, if not in its broker's [`Node::home`].
    pub placed: HashMap<(PartitionId, BrokerId), DirIndex>,
    /// Where a replica that a broker does not have yet is to be made.
    pub asked_dirs: HashMap<(PartitionId, BrokerId), DirIndex>,
    /// The oldest bytes of a log that a replica never had, as they were deleted before it was made.
    pub lacking: HashMap<(PartitionId, BrokerId), f64>,
    /// Replicas that the snapshot calls offline, on a live broker of which it shows no failed directory.
    pub lost: BTreeSet<(PartitionId, BrokerId)>,
    /// The partitions that have refused writes at any time.
    pub refused_writes: BTreeSet<PartitionId>,
    pub copying: Copying,
    pub quotas: Quotas,
    /// By the millisecond at which each is due.
    pub timers: BTreeSet<(u64, Timer)>,
}

pub(crate) struct Node {
    pub broker: Broker,
    /// Never empty.
    pub dirs: Vec<DirIndex>,
    /// The first of them that worked when the simulation began.
    pub home: DirIndex,
    pub dirs_unknown: bool,
    pub registered: bool,
    pub configs: ConfigValues,
    pub static_configs: ConfigValues,
    pub configs_unknown: bool,
    pub unreachable: bool,
    pub produce_latency: Duration,
    pub slowest_produce: Duration,
    pub copy_bytes_per_sec: f64,
}

pub(crate) struct Dir {
    pub broker: BrokerId,
    pub path: String,
    pub volume: usize,
    pub offline: bool,
    pub cordoned: bool,
    /// How many it holds, those on their way from another directory included.
    pub logs: usize,
}

pub(crate) struct Volume {
    pub total_bytes: Option<u64>,
    pub used_bytes: f64,
}

impl Volume {
    pub fn room(&self) -> f64 {
        self.total_bytes.map_or(f64::INFINITY, |total| total as f64 - self.used_bytes)
    }
}

pub(crate) struct TopicState {
    /// Tells topics apart faster than their names do.
    pub serial: u32,
    pub layout: Arc<Topic>,
    /// One for each of the layout's partitions.
    pub logs: Vec<Log>,
    pub configs: ConfigValues,
    pub configs_unknown: bool,
    /// ACLs keep Kastellan from describing it.
    pub hidden: bool,
    pub throttled: ThrottleLists,
}

impl TopicState {
    pub fn position(&self, partition: i32) -> Option<usize> {
        self.layout.partitions.binary_search_by_key(&partition, |partition| partition.index).ok()
    }

    pub fn id(&self, at: usize) -> PartitionId {
        PartitionId::new(self.layout.name.clone(), self.layout.partitions[at].index)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// The replicas of brokers that have returned are in sync again.
    CatchUp,
    Retention(TopicName),
    /// A node that was restarted is up again.
    Return(BrokerId),
}

impl State {
    pub fn seconds_at(&self, time: Timestamp) -> Seconds {
        (time - self.began).as_seconds_f64()
    }

    pub fn time(&self) -> Timestamp {
        let passed = TimeDelta::try_milliseconds((self.now * 1e3).round() as i64);
        passed.and_then(|passed| self.began.checked_add_signed(passed)).unwrap_or(self.began)
    }

    pub fn set_timer(&mut self, due: Seconds, timer: Timer) {
        self.timers.insert(((due * 1e3).ceil() as u64, timer));
    }

    pub fn assume_offsets(&mut self) {
        for name in std::mem::take(&mut self.offsets_to_assume) {
            let logs = self.topics.get_mut(&name).into_iter().flat_map(|topic| &mut topic.logs);
            logs.for_each(|log| log.assume_offsets(self.now));
            self.review_writes(&name, None);
        }
    }

    /// When something next changes by itself.
    pub fn next_change(&mut self) -> Seconds {
        let timer = self.timers.first().map_or(f64::INFINITY, |(due_ms, _)| *due_ms as f64 / 1e3);
        timer.min(self.next_copy_change())
    }

    /// Rates are constant between two changes, so jumping from one to the next is exact.
    pub fn advance_to(&mut self, end: Seconds) {
        while self.now < end {
            let until = self.next_change().clamp(self.now, end);
            self.copy_until(until);
            while self.timers.first().is_some_and(|(due_ms, _)| *due_ms as f64 / 1e3 <= self.now) {
                match self.timers.pop_first() {
                    Some((_, Timer::CatchUp)) => self.catch_up(),
                    Some((_, Timer::Retention(topic))) => self.enforce_retention(&topic),
                    Some((_, Timer::Return(node))) => self.end_restart(node),
                    None => {}
                }
            }
        }
    }

    pub fn node(&self, id: BrokerId) -> Option<&Node> {
        self.node_of.get(&id).map(|&at| &self.nodes[at])
    }

    pub fn nodes_by_id(&self) -> impl Iterator<Item = &Node> {
        let mut nodes: Vec<&Node> = self.node_of.values().map(|&at| &self.nodes[at]).collect();
        nodes.sort_unstable_by_key(|node| node.broker.id);
        nodes.into_iter()
    }

    pub fn node_index(&self, id: BrokerId) -> ClusterResult<NodeIndex> {
        self.node_of
            .get(&id)
            .copied()
            .ok_or_else(|| ClusterError::NotFound(format!("there is no broker {id}")))
    }

    pub fn live_node_index(&self, id: BrokerId) -> ClusterResult<NodeIndex> {
        let at = self.node_of.get(&id).copied().filter(|&at| self.nodes[at].broker.alive);
        at.ok_or_else(|| ClusterError::Unreachable(format!("broker {id} is down")))
    }

    pub fn is_alive(&self, id: BrokerId) -> bool {
        self.node(id).is_some_and(|node| node.broker.alive)
    }

    pub fn topic(&self, name: &str) -> ClusterResult<&TopicState> {
        self.topics.get(name).ok_or_else(|| ClusterError::NotFound(format!("there is no topic {name}")))
    }

    pub fn find(&self, id: &PartitionId) -> ClusterResult<(&TopicState, usize)> {
        let found = self.topics.get(&id.topic).and_then(|topic| Some((topic, topic.position(id.partition)?)));
        found.ok_or_else(|| ClusterError::NotFound(format!("there is no partition {id}")))
    }

    pub fn partition(&self, id: &PartitionId) -> ClusterResult<&Partition> {
        self.find(id).map(|(topic, at)| &topic.layout.partitions[at])
    }

    pub fn partition_ids(&self, keep: impl Fn(&Partition) -> bool) -> Vec<PartitionId> {
        let mut ids = Vec::new();
        for (name, topic) in &self.topics {
            let kept = topic.layout.partitions.iter().filter(|partition| keep(partition));
            ids.extend(kept.map(|partition| PartitionId::new(name.clone(), partition.index)));
        }
        ids
    }

    pub fn log_mut(&mut self, id: &PartitionId) -> ClusterResult<&mut Log> {
        let topic = self.topics.get_mut(&id.topic);
        let log = topic.and_then(|topic| topic.position(id.partition).map(|at| &mut topic.logs[at]));
        log.ok_or_else(|| ClusterError::NotFound(format!("there is no partition {id}")))
    }

    pub fn check_visible(&self, name: &str) -> ClusterResult<()> {
        if self.topics.get(name).is_some_and(|topic| topic.hidden) {
            return Err(ClusterError::Unauthorized(format!("ACLs deny access to topic {name}")));
        }
        Ok(())
    }
}
