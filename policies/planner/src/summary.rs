//! The figures of a plan: what it costs, and each broker's load before and after.
//!
//! A sum over partitions leaves out those whose figure is unknown, and a count beside it says how many they
//! are. If that leaves nothing, the sum is `None`.

use serde::Serialize;

use crate::BrokerId;
use crate::balance::{Outcome, imbalance_percent};
use crate::layout::Layout;
use crate::site::{Node, Site};
use crate::targets::Tally;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    pub partitions_changed: u64,
    /// Those of them that the goal, a loss, a mark or a full disk called for, as against balance or rack spread.
    pub partitions_required: u64,
    pub replicas_copied: u64,
    pub leaders_changed: u64,
    pub bytes_to_copy: Option<u64>,
    pub copies_of_unknown_size: u64,
    /// What the brokers that are below their share lack.
    pub bytes_for_even_disks: Option<u64>,
    #[serde(rename = "imbalance_percent_before")]
    pub before: Imbalance,
    #[serde(rename = "imbalance_percent_after")]
    pub after: Imbalance,
    pub brokers: Vec<BrokerChange>,
}

/// The worst broker's distance from its share, in percent. A count that is off by less than one is even.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Imbalance {
    pub disk: Option<f64>,
    pub replicas: f64,
    pub leaders: f64,
    pub leader_traffic: Option<f64>,
}

impl Imbalance {
    /// Of the figures that are known.
    pub fn worst(&self) -> f64 {
        self.disk.into_iter().chain(self.leader_traffic).fold(self.replicas.max(self.leaders), f64::max)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BrokerChange {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub before: Load,
    pub after: Load,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Load {
    pub bytes: Option<u64>,
    pub replicas: u64,
    pub replicas_of_unknown_size: u64,
    pub leaders: u64,
    pub leader_bytes_per_sec: Option<u64>,
    pub leaders_of_unknown_traffic: u64,
}

impl Summary {
    pub(crate) fn new(site: &Site<'_>, layout: &Layout, replicas: &Outcome, leaders: &Outcome) -> Self {
        let (before, after) = (Loads::new(site, &site.original), Loads::new(site, layout));
        let held = &before.replicas.tally.weight;
        let lack = |node: &Node| (replicas.fair.weight[node.index()] - held[node.index()]).max(0.0);
        let lacking = replicas.nodes.iter().map(lack).sum::<f64>().round() as u64;
        let mut summary = Self {
            bytes_for_even_disks: before.replicas.is_known().then_some(lacking),
            before: before.imbalance(replicas, leaders),
            after: after.imbalance(replicas, leaders),
            brokers: (site.nodes().zip(&site.brokers))
                .map(|(node, broker)| BrokerChange {
                    id: broker.id,
                    rack: broker.rack.clone(),
                    before: before.of(node),
                    after: after.of(node),
                })
                .collect(),
            ..Self::default()
        };
        let mut bytes = 0u64;
        for partition in layout.partitions() {
            let (old, new) = (site.original.of(partition), layout.of(partition));
            if old == new {
                continue;
            }
            let copies = new.iter().filter(|node| !old.contains(node)).count() as u64;
            let is_full = |&node: &Node| held[node.index()] > site[node].limit;
            let required =
                site.misses_goal(partition, old) || site[old[0]].demoted || old.iter().any(is_full);
            summary.partitions_changed += 1;
            summary.partitions_required += u64::from(required);
            summary.replicas_copied += copies;
            summary.copies_of_unknown_size += copies * u64::from(!site.cluster.size_known[partition]);
            summary.leaders_changed += u64::from(old[0] != new[0]);
            bytes = bytes.saturating_add((site.cluster.sizes[partition] as u64).saturating_mul(copies));
        }
        summary.bytes_to_copy = known_part(bytes, summary.copies_of_unknown_size);
        summary
    }
}

fn known_part(sum: u64, unknown: u64) -> Option<u64> {
    (sum > 0 || unknown == 0).then_some(sum)
}

/// Replicas and their bytes, or leaders and their traffic, by broker.
struct Sums {
    tally: Tally,
    unknown: Vec<u64>,
}

impl Sums {
    fn new(brokers: usize) -> Self {
        Self { tally: Tally::filled(brokers, 0.0), unknown: vec![0; brokers] }
    }

    #[inline(always)]
    fn add(&mut self, node: Node, weight: f64, known: bool) {
        self.tally.add(node.index(), weight);
        self.unknown[node.index()] += u64::from(!known);
    }

    fn is_known(&self) -> bool {
        self.tally.weight.iter().any(|&weight| weight > 0.0) || self.unknown.iter().all(|&count| count == 0)
    }

    fn weight(&self, node: Node) -> Option<u64> {
        known_part(self.tally.weight[node.index()] as u64, self.unknown[node.index()])
            .filter(|_| self.is_known())
    }

    /// Of the weights, and of the counts.
    fn imbalance(&self, Outcome { fair, nodes, .. }: &Outcome) -> (Option<f64>, f64) {
        let weight = imbalance_percent(&self.tally.weight, &fair.weight, nodes, false);
        (self.is_known().then_some(weight), imbalance_percent(&self.tally.count, &fair.count, nodes, true))
    }
}

struct Loads {
    replicas: Sums,
    leaders: Sums,
}

impl Loads {
    fn new(site: &Site<'_>, layout: &Layout) -> Self {
        let (cluster, brokers) = (site.cluster, site.hosts.len());
        let mut loads = Self { replicas: Sums::new(brokers), leaders: Sums::new(brokers) };
        for partition in layout.partitions() {
            let row = layout.of(partition);
            loads.leaders.add(row[0], cluster.traffic[partition], cluster.traffic_known[partition]);
            for &node in row {
                loads.replicas.add(node, cluster.sizes[partition], cluster.size_known[partition]);
            }
        }
        loads
    }

    fn of(&self, node: Node) -> Load {
        Load {
            bytes: self.replicas.weight(node),
            replicas: self.replicas.tally.count[node.index()] as u64,
            replicas_of_unknown_size: self.replicas.unknown[node.index()],
            leaders: self.leaders.tally.count[node.index()] as u64,
            leader_bytes_per_sec: self.leaders.weight(node),
            leaders_of_unknown_traffic: self.leaders.unknown[node.index()],
        }
    }

    fn imbalance(&self, replicas: &Outcome, leaders: &Outcome) -> Imbalance {
        let ((disk, replicas), (leader_traffic, leaders)) =
            (self.replicas.imbalance(replicas), self.leaders.imbalance(leaders));
        Imbalance { disk, replicas, leaders, leader_traffic }
    }
}
