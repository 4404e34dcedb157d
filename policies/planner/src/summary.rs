//! The figures of a plan: what it costs, and each broker's load before and after.
//!
//! A sum over partitions leaves out those whose figure is unknown, and a count beside it says how many they
//! are. If that leaves nothing, the sum is `None`.

use serde::{Deserialize, Serialize};

use crate::BrokerId;
use crate::dirs::Placement;
use crate::layout::Layout;
use crate::loads::{self, Weights};
use crate::resource::{Resource, Vector};
use crate::site::{Node, Site};
use crate::targets::Shares;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub partitions_changed: u64,
    /// Those of them that the goal, a loss, a mark or a limit called for, as against balance or rack spread.
    pub partitions_required: u64,
    /// From one broker to another, as are the bytes.
    pub replicas_copied: u64,
    pub leaders_changed: u64,
    pub bytes_to_copy: Option<u64>,
    pub copies_of_unknown_size: u64,
    /// The part of `bytes_to_copy` that goes to another rack than its leader's; `None` without racks.
    pub bytes_across_racks: Option<u64>,
    /// What the brokers that are below their share lack.
    pub bytes_for_even_disks: Option<u64>,
    pub replicas_between_dirs: u64,
    pub bytes_between_dirs: u64,
    #[serde(rename = "imbalance_percent_before")]
    pub before: Imbalance,
    #[serde(rename = "imbalance_percent_after")]
    pub after: Imbalance,
    pub worst_failure_before: Option<Failure>,
    pub worst_failure_after: Option<Failure>,
    /// What followers fetch from leaders in other racks.
    pub replication_across_racks_bytes_per_sec_before: Option<u64>,
    pub replication_across_racks_bytes_per_sec_after: Option<u64>,
    pub brokers: Vec<BrokerChange>,
}

/// The worst broker's distance from its share, in percent. A count that is off by less than one is even.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Imbalance {
    pub disk: Option<f64>,
    pub replicas: f64,
    pub leaders: f64,
    pub leader_traffic: Option<f64>,
    /// These three count only what is above the share.
    pub inbound: Option<f64>,
    pub outbound: Option<f64>,
    pub failover: Option<f64>,
    /// Of the log directories inside a broker; `None` if no broker has several.
    pub dirs: Option<f64>,
}

impl Imbalance {
    /// Of the figures between brokers that are known.
    pub fn worst(&self) -> f64 {
        Resource::ALL.into_iter().filter_map(|resource| self.of(resource)).fold(0.0, f64::max)
    }

    pub(crate) fn of(&self, resource: Resource) -> Option<f64> {
        match resource {
            Resource::Disk => self.disk,
            Resource::Replicas => Some(self.replicas),
            Resource::Inbound => self.inbound,
            Resource::Work => None,
            Resource::Leaders => Some(self.leaders),
            Resource::Produce => self.leader_traffic,
            Resource::Outbound => self.outbound,
            Resource::Failover => self.failover,
        }
    }
}

/// The loss of one broker that leaves another sending most, for its capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub lost: BrokerId,
    pub heir: BrokerId,
    pub outbound_bytes_per_sec: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BrokerChange {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub alive: bool,
    pub before: Load,
    pub after: Load,
    /// Empty if it has only one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dirs: Vec<DirChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirChange {
    pub path: String,
    /// Of its volume.
    pub total_bytes: Option<u64>,
    /// Of the replicas in it.
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub replicas_after: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub bytes: Option<u64>,
    pub replicas: u64,
    pub replicas_of_unknown_size: u64,
    pub leaders: u64,
    pub leader_bytes_per_sec: Option<u64>,
    pub leaders_of_unknown_traffic: u64,
    pub inbound_bytes_per_sec: Option<u64>,
    pub replicas_of_unknown_traffic: u64,
    pub outbound_bytes_per_sec: Option<u64>,
    /// What producers write to them, or what consumers read, is unknown.
    pub leaders_of_unknown_outbound: u64,
    /// Its outbound traffic after the worst loss of another broker.
    pub failover_bytes_per_sec: Option<u64>,
    /// Measured before, and estimated after.
    pub cpu_percent: Option<f64>,
}

impl Summary {
    pub(crate) fn new(site: &Site<'_>, layout: &Layout, shares: &Shares, placement: &Placement) -> Self {
        let (before, after) = (Loads::new(site, &site.original), Loads::new(site, layout));
        let holders = shares.0.iter().zip(&before.sums).filter(|(share, _)| share.takes_part(Resource::Disk));
        let lacking: f64 =
            holders.map(|(share, load)| (share.fair[Resource::Disk] - load[Resource::Disk]).max(0.0)).sum();
        let dirs = placement.imbalance_percent;
        let mut summary = Self {
            bytes_for_even_disks: before.is_known(Resource::Disk).then_some(lacking.round() as u64),
            replicas_between_dirs: placement.replicas_moved,
            bytes_between_dirs: placement.bytes_moved,
            before: before.imbalance(shares, dirs.map(|it| it.0)),
            after: after.imbalance(shares, dirs.map(|it| it.1)),
            worst_failure_before: before.worst_failure(site),
            worst_failure_after: after.worst_failure(site),
            replication_across_racks_bytes_per_sec_before: before.across_racks,
            replication_across_racks_bytes_per_sec_after: after.across_racks,
            brokers: (site.nodes().zip(&site.brokers).zip(&placement.changes))
                .map(|((node, broker), dirs)| BrokerChange {
                    id: broker.id,
                    rack: broker.rack.clone(),
                    alive: broker.alive,
                    before: Load { cpu_percent: broker.cpu_percent, ..before.of(site, node) },
                    after: after.of(site, node),
                    dirs: dirs.clone(),
                })
                .collect(),
            ..Self::default()
        };
        let is_over: Vec<_> = (site.hosts.iter().zip(&before.sums))
            .map(|(host, load)| {
                load[Resource::Disk] > host.limit
                    || Resource::ALL.iter().any(|&it| load[it] > host.limits[it])
            })
            .collect();
        let (racks, mut bytes, mut across) = (true_racks(site), 0u64, 0u64);
        for partition in layout.partitions() {
            let (old, new) = (site.original.of(partition), layout.of(partition));
            if old == new && !placement.dirs.contains_key(&partition) {
                continue;
            }
            let required = old != new
                && (site.misses_goal(partition, old)
                    || site[old[0]].demoted
                    || site.cluster.usual_orders.contains_key(&partition)
                    || old.iter().any(|node| is_over[node.index()]));
            summary.partitions_changed += 1;
            summary.partitions_required +=
                u64::from(required || placement.required.binary_search(&partition).is_ok());
            summary.leaders_changed += u64::from(old[0] != new[0]);
            let (size, source) = (site.cluster.sizes[partition] as u64, site.acting_leader(partition, old));
            for node in new.iter().filter(|node| !old.contains(node)) {
                summary.replicas_copied += 1;
                summary.copies_of_unknown_size += u64::from(!site.cluster.size_known[partition]);
                bytes = bytes.saturating_add(size);
                across = across.saturating_add(if racks[node.index()] == racks[source.index()] {
                    0
                } else {
                    size
                });
            }
        }
        summary.bytes_to_copy = known_part(bytes, summary.copies_of_unknown_size);
        summary.bytes_across_racks = summary.bytes_to_copy.and(has_racks(site).then_some(across));
        summary
    }
}

fn known_part(sum: u64, unknown: u64) -> Option<u64> {
    (sum > 0 || unknown == 0).then_some(sum)
}

fn has_racks(site: &Site<'_>) -> bool {
    site.brokers.iter().any(|broker| broker.rack.is_some())
}

/// A number for each broker's rack, even if the plan ignores racks.
fn true_racks(site: &Site<'_>) -> Vec<usize> {
    let mut numbers = std::collections::BTreeMap::new();
    site.brokers.iter().enumerate().map(|(at, broker)| *numbers.entry(&broker.rack).or_insert(at)).collect()
}

struct Loads {
    sums: Vec<Vector>,
    /// How many partitions each of those leaves out.
    unknown: Vec<Vector>,
    inheritances: Vec<Option<(Node, f64)>>,
    /// With each partition led by a replica that is not down.
    acting: Vec<Vector>,
    across_racks: Option<u64>,
    is_known: [bool; Resource::ALL.len()],
}

impl Loads {
    fn new(site: &Site<'_>, layout: &Layout) -> Self {
        let (cluster, racks, weights) = (site.cluster, true_racks(site), Weights::default());
        let (mut sums, inheritances) =
            (loads::planned(site, layout, &weights), loads::inheritances(site, layout, &weights));
        loads::inherit(&mut sums, &inheritances);
        let (mut unknown, mut across) = (vec![Vector::default(); sums.len()], 0.0);
        for partition in layout.partitions() {
            let row = layout.of(partition);
            let (no_size, no_traffic) = (!cluster.size_known[partition], !cluster.traffic_known[partition]);
            for node in row {
                unknown[node.index()][Resource::Disk] += f64::from(no_size);
                unknown[node.index()][Resource::Inbound] += f64::from(no_traffic);
                across +=
                    cluster.traffic[partition] * f64::from(racks[node.index()] != racks[row[0].index()]);
            }
            let unknown = &mut unknown[row[0].index()];
            unknown[Resource::Produce] += f64::from(no_traffic);
            unknown[Resource::Outbound] += f64::from(no_traffic || !cluster.consumed_known[partition]);
        }
        unknown.iter_mut().for_each(|it| it[Resource::Failover] = it[Resource::Outbound]);
        let is_known = Resource::ALL.map(|resource| {
            sums.iter().any(|it| it[resource] > 0.0) || unknown.iter().all(|it| it[resource] == 0.0)
        });
        let has_cpu = site.processors.iter().any(Option::is_some);
        Self {
            acting: if has_cpu { loads::acting(site, layout) } else { Vec::new() },
            across_racks: (has_racks(site) && is_known[Resource::Inbound as usize]).then_some(across as u64),
            sums,
            unknown,
            inheritances,
            is_known,
        }
    }

    fn is_known(&self, resource: Resource) -> bool {
        self.is_known[resource as usize]
    }

    fn of(&self, site: &Site<'_>, node: Node) -> Load {
        let (sum, unknown) =
            (|it| self.sums[node.index()][it] as u64, |it| self.unknown[node.index()][it] as u64);
        let known = |it| known_part(sum(it), unknown(it)).filter(|_| self.is_known(it));
        let processor = site.processors[node.index()];
        Load {
            bytes: known(Resource::Disk),
            replicas: sum(Resource::Replicas),
            replicas_of_unknown_size: unknown(Resource::Disk),
            leaders: sum(Resource::Leaders),
            leader_bytes_per_sec: known(Resource::Produce),
            leaders_of_unknown_traffic: unknown(Resource::Produce),
            inbound_bytes_per_sec: known(Resource::Inbound),
            replicas_of_unknown_traffic: unknown(Resource::Inbound),
            outbound_bytes_per_sec: known(Resource::Outbound),
            leaders_of_unknown_outbound: unknown(Resource::Outbound),
            failover_bytes_per_sec: known(Resource::Failover),
            cpu_percent: processor.map(|it| it.percent_at(self.acting[node.index()][Resource::Work])),
        }
    }

    fn imbalance(&self, shares: &Shares, dirs: Option<f64>) -> Imbalance {
        let percent = |resource| shares.imbalance_percent(&self.sums, resource);
        let known = |resource| self.is_known(resource).then(|| percent(resource));
        Imbalance {
            disk: known(Resource::Disk),
            replicas: percent(Resource::Replicas),
            leaders: percent(Resource::Leaders),
            leader_traffic: known(Resource::Produce),
            inbound: known(Resource::Inbound),
            outbound: known(Resource::Outbound),
            failover: known(Resource::Failover),
            dirs,
        }
    }

    fn worst_failure(&self, site: &Site<'_>) -> Option<Failure> {
        let sent = |heir: Node| self.sums[heir.index()][Resource::Failover];
        let strain = |heir: Node| sent(heir) / site[heir].lead_capacity;
        let failures = site.nodes().filter_map(|heir| Some((self.inheritances[heir.index()]?.0, heir)));
        let (lost, heir) = failures.max_by(|a, b| strain(a.1).total_cmp(&strain(b.1)))?;
        Some(Failure { lost: site[lost].id, heir: site[heir].id, outbound_bytes_per_sec: sent(heir) as u64 })
    }
}
