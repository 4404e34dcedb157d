//! The nodes and partitions at one step, and whether those that are behind make progress.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::metrics::PROBE_TOPIC;
use kastellan_sdk::nodes::{self, Node};
use kastellan_sdk::{BrokerId, Layout, Partition, PartitionId, Result, metadata};
use serde::{Deserialize, Serialize};

/// Reading the logs' sizes asks every broker.
const MEASURE_EVERY_MS: u64 = 5_000;

pub struct Survey {
    pub nodes: Vec<Node>,
    pub layout: Layout,
    /// By broker: the partitions that have a leader, and whose ISR it is not in.
    behind: BTreeMap<BrokerId, Vec<PartitionId>>,
}

impl Survey {
    pub fn read() -> Result<Self> {
        Ok(Self::of(nodes::all()?, metadata::all()?))
    }

    pub fn of(nodes: Vec<Node>, layout: Layout) -> Self {
        let mut behind: BTreeMap<BrokerId, Vec<PartitionId>> = BTreeMap::new();
        for partition in users_partitions(&layout).filter(|it| it.leader().is_some()) {
            for &broker in partition.replicas().iter().filter(|&&id| !partition.is_in_sync(id)) {
                behind.entry(broker).or_default().push(partition.id());
            }
        }
        Self { nodes, layout, behind }
    }

    pub fn node(&self, id: BrokerId) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }

    pub fn name(&self, id: BrokerId) -> String {
        let is_controller = self.node(id).is_some_and(|node| !node.broker);
        format!("{} {id}", if is_controller { "controller" } else { "broker" })
    }

    pub fn behind(&self, id: BrokerId) -> &[PartitionId] {
        self.behind.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn is_healthy(&self, id: BrokerId) -> bool {
        self.node(id).is_some_and(Node::is_up) && self.behind(id).is_empty()
    }

    /// The brokers that hold a replica of any partition that this one holds.
    pub fn partners(&self, id: BrokerId) -> BTreeSet<BrokerId> {
        let own = users_partitions(&self.layout).filter(|it| it.replicas().contains(&id));
        own.flat_map(|it| it.replicas().iter().copied()).collect()
    }
}

fn users_partitions(layout: &Layout) -> impl Iterator<Item = Partition<'_>> {
    layout.topics().filter(|topic| topic.name() != PROBE_TOPIC).flat_map(|topic| topic.partitions())
}

/// Times how long some nodes have made no progress.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stall {
    /// How many of them are up, how many replicas they have behind, and how large those are.
    seen: Option<(usize, usize, u64)>,
    since_ms: u64,
    measured_ms: u64,
}

impl Stall {
    pub fn measure(&mut self, survey: &Survey, ids: &[BrokerId], now_ms: u64) -> Result<u64> {
        let nodes = || ids.iter().filter_map(|&id| survey.node(id));
        let live: Vec<BrokerId> = nodes().filter(|node| node.is_up()).map(|node| node.id).collect();
        let behind: Vec<PartitionId> = live.iter().flat_map(|&id| survey.behind(id)).cloned().collect();
        let mut bytes = self.seen.map_or(0, |seen| seen.2);
        if !behind.is_empty() && now_ms >= self.measured_ms + MEASURE_EVERY_MS {
            let lags = |log: &metadata::ReplicaLog| {
                live.contains(&log.broker)
                    && survey.layout.partition(&log.partition).is_some_and(|it| !it.is_in_sync(log.broker))
            };
            bytes = metadata::logs(&behind)?.into_iter().filter(lags).map(|log| log.size_bytes).sum();
            self.measured_ms = now_ms;
        }
        // Kafka tells nothing of how far a broker has recovered its logs, so all of that time counts as progress.
        let seen = Some((live.len(), behind.len(), bytes));
        if std::mem::replace(&mut self.seen, seen) != seen || nodes().any(Node::is_starting) {
            self.since_ms = now_ms;
        }
        Ok(now_ms.saturating_sub(self.since_ms))
    }
}
