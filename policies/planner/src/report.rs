//! The plan as the caller gets it: the changes, their effect, and what was out of reach.

use std::ops::Range;

use serde::Serialize;

use crate::balance::{Outcome, imbalance_percent};
use crate::goal::brokers;
use crate::layout::Layout;
use crate::note::Troubles;
use crate::repair::Repair;
use crate::site::{Condition, Node, Role, Site};
use crate::targets::Tally;
use crate::{BrokerId, Cluster, Note, NoteKind, leaders, replicas};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Each changed partition's position in the cluster, and that of its replicas in `replicas`.
    changed: Vec<(usize, Range<usize>)>,
    replicas: Vec<BrokerId>,
    pub summary: Summary,
    pub notes: Vec<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Change<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub replicas: &'a [BrokerId],
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.changed.is_empty()
    }

    /// In the order of `cluster`, which must be the one that was planned for.
    pub fn changes<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = Change<'a>> {
        self.changed.iter().map(|(partition, replicas)| Change {
            topic: &cluster.topic_of(*partition).name,
            partition: cluster.numbers[*partition],
            replicas: &self.replicas[replicas.clone()],
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    pub partitions_changed: u64,
    /// Those of them that the goal, a mark or a full disk called for, as against balance or rack spread.
    pub partitions_required: u64,
    pub replicas_copied: u64,
    pub leaders_changed: u64,
    pub bytes_to_copy: u64,
    /// What the brokers that are below their share lack.
    pub bytes_for_even_disks: u64,
    #[serde(rename = "imbalance_percent_before")]
    pub before: Imbalance,
    #[serde(rename = "imbalance_percent_after")]
    pub after: Imbalance,
    pub brokers: Vec<BrokerChange>,
}

/// The worst broker's distance from its share, in percent. A count that is off by less than one is even.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Imbalance {
    pub disk: f64,
    pub replicas: f64,
    pub leaders: f64,
    pub leader_traffic: f64,
}

impl Imbalance {
    pub fn worst(&self) -> f64 {
        self.disk.max(self.replicas).max(self.leaders).max(self.leader_traffic)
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
    pub bytes: u64,
    pub replicas: u64,
    pub leaders: u64,
    pub leader_bytes_per_sec: u64,
}

struct Loads {
    replicas: Tally,
    leaders: Tally,
}

impl Loads {
    fn new(site: &Site<'_>, layout: &Layout) -> Self {
        let empty = Tally::filled(site.hosts.len(), 0.0);
        let mut loads = Self { replicas: empty.clone(), leaders: empty };
        for partition in layout.partitions() {
            let row = layout.of(partition);
            loads.leaders.add(row[0].index(), site.cluster.traffic[partition]);
            row.iter().for_each(|node| loads.replicas.add(node.index(), site.cluster.sizes[partition]));
        }
        loads
    }

    fn of(&self, node: Node) -> Load {
        Load {
            bytes: self.replicas.weight[node.index()] as u64,
            replicas: self.replicas.count[node.index()] as u64,
            leaders: self.leaders.count[node.index()] as u64,
            leader_bytes_per_sec: self.leaders.weight[node.index()] as u64,
        }
    }

    fn imbalance(&self, replicas: &Outcome, leaders: &Outcome) -> Imbalance {
        Imbalance {
            disk: imbalance_percent(&self.replicas.weight, &replicas.fair.weight, &replicas.nodes, false),
            replicas: imbalance_percent(&self.replicas.count, &replicas.fair.count, &replicas.nodes, true),
            leaders: imbalance_percent(&self.leaders.count, &leaders.fair.count, &leaders.nodes, true),
            leader_traffic: imbalance_percent(
                &self.leaders.weight,
                &leaders.fair.weight,
                &leaders.nodes,
                false,
            ),
        }
    }
}

pub(crate) fn write(
    site: &Site<'_>,
    layout: &Layout,
    repair: Repair<'_>,
    replicas: &Outcome,
    leaders: &Outcome,
) -> Plan {
    let (before, after) = (Loads::new(site, &site.original), Loads::new(site, layout));
    let lack =
        |node: &Node| (replicas.fair.weight[node.index()] - before.replicas.weight[node.index()]).max(0.0);
    let mut summary = Summary {
        bytes_for_even_disks: replicas.nodes.iter().map(lack).sum::<f64>().round() as u64,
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
        ..Summary::default()
    };

    let Repair { disks, mut troubles, .. } = repair;
    let (mut changed, mut ids) = (Vec::new(), Vec::new());
    for partition in layout.partitions() {
        let (old, new) = (site.original.of(partition), layout.of(partition));
        inspect(site, partition, new, &mut troubles);
        if old != new {
            let copies = new.iter().filter(|node| !old.contains(node)).count() as u64;
            let bytes = (site.cluster.sizes[partition] as u64).saturating_mul(copies);
            let unfit = |&node: &Node| {
                site[node].role == Role::Leaves || before.replicas.weight[node.index()] > site[node].limit
            };
            summary.partitions_changed += 1;
            summary.partitions_required +=
                u64::from(old.len() != new.len() || site[old[0]].demoted || old.iter().any(unfit));
            summary.replicas_copied += copies;
            summary.leaders_changed += u64::from(old[0] != new[0]);
            summary.bytes_to_copy = summary.bytes_to_copy.saturating_add(bytes);
            changed.push((partition, ids.len()..ids.len() + new.len()));
            ids.extend(new.iter().map(|&node| site[node].id));
        }
    }

    let is_cramped = |node: &Node| replicas.fair.weight[node.index()] > site[*node].limit;
    let is_cramped = !site.goal.leaders_only && replicas.nodes.iter().any(is_cramped);
    let uneven = uneven(site, &summary.after, replicas, leaders, is_cramped, &mut troubles);
    let mut notes = troubles.into_notes(site.cluster);
    let mut name_brokers = |kind, cause: &str, concerns: &dyn Fn(Node) -> bool| {
        let ids: Vec<_> = site.nodes().filter(|&node| concerns(node)).map(|node| site[node].id).collect();
        if !ids.is_empty() && !site.goal.leaders_only {
            notes.push(Note { kind, message: format!("{}: {cause}", brokers(&ids)) });
        }
    };
    let over = format!("more than {}% of the disk stays in use", site.goal.max_disk_percent);
    name_brokers(NoteKind::DiskOverLimit, &over, &|node| disks.is_over_limit(node));
    let listed = |node| site.goal.brokers.is_some() && site[node].role == Role::Holds;
    name_brokers(NoteKind::ReceivesNothing, "dead or cordoned, so given no replicas", &listed);
    notes.extend(uneven);
    notes.sort_by_key(|note| note.kind);
    Plan { changed, replicas: ids, summary, notes }
}

/// Notes what is amiss with a partition's planned replicas.
fn inspect(site: &Site<'_>, partition: usize, new: &[Node], troubles: &mut Troubles) {
    if site.conditions[partition] == Condition::Excluded {
        let removed = |&node: &Node| {
            site[node].role == Role::Leaves && site.goal.remove_brokers.contains(&site[node].id)
        };
        if new.iter().any(removed) || site[new[0]].demoted {
            troubles.add(
                NoteKind::ExcludedStays,
                "excluded, so left on a broker that is removed or demoted",
                partition,
            );
        }
        return;
    }
    if site[new[0]].demoted {
        troubles.add(
            NoteKind::NoOtherLeader,
            "still led by a demoted broker, since no other replica can lead",
            partition,
        );
    }
    let old = site.original.of(partition);
    let racks =
        |row: &[Node]| (0..row.len()).filter(|&at| site.in_rack(&row[..at], site[row[at]].rack) == 0).count();
    if old != new
        && racks(new) < racks(old).min(new.len())
        && old.iter().all(|node| site.brokers[node.index()].rack.is_some())
    {
        troubles.add(
            NoteKind::RackLost,
            "spread over fewer racks than before, since no broker is left in one",
            partition,
        );
    }
}

/// Says which figures miss their tolerance, and blames the partitions that make that certain.
fn uneven(
    site: &Site<'_>,
    after: &Imbalance,
    replicas: &Outcome,
    leaders: &Outcome,
    is_cramped: bool,
    troubles: &mut Troubles,
) -> Option<Note> {
    let mut misses = Vec::new();
    let stages = [
        (
            replicas,
            &replicas::TUNING,
            [("disk use", after.disk), ("replica counts", after.replicas)],
            "replicas",
        ),
        (
            leaders,
            &leaders::TUNING,
            [("leader traffic", after.leader_traffic), ("leader counts", after.leaders)],
            "leaders",
        ),
    ];
    let blames = [
        (NoteKind::PartitionTooBig, "bigger than a broker's whole share, so disks cannot be even"),
        (NoteKind::PartitionTooBusy, "busier than a broker's whole share, so leader traffic cannot be even"),
    ];
    for ((outcome, tuning, figures, items), (kind, cause)) in stages.into_iter().zip(blames) {
        if !outcome.triggered {
            continue;
        }
        for ((name, percent), tolerance) in
            figures.into_iter().zip([tuning.weight_tolerance, tuning.count_tolerance])
        {
            if percent > tolerance * 100.0 {
                misses.push(format!("{name} off by {percent:.1}%"));
            }
        }
        if figures[0].1 > tuning.weight_tolerance * 100.0 {
            outcome.oversized.iter().for_each(|&partition| troubles.add(kind, cause, partition));
        }
        if outcome.topic_excess > 0 {
            misses.push(format!("{} {items} beyond their topic's even spread", outcome.topic_excess));
        }
    }
    let (kind, cause) = match site.goal.max_bytes {
        Some(_) => (NoteKind::Capped, "within the cap on bytes, the plan leaves"),
        None if is_cramped => (NoteKind::Cramped, "for want of room on the disks, the plan leaves"),
        None if site.conditions.contains(&Condition::Degraded) => {
            (NoteKind::OutOfSync, "with some replicas out of sync, the plan leaves")
        }
        None => {
            (NoteKind::Uneven, "the partitions that may move are too few or too unequal to do better than")
        }
    };
    (!misses.is_empty()).then(|| Note { kind, message: format!("{cause} {}", misses.join(", ")) })
}
