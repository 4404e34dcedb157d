//! The plan as the caller gets it: the changes, their effect, and what was out of reach.

use std::ops::Range;

use crate::balance::Outcome;
use crate::disks::Disks;
use crate::goal::brokers;
use crate::note::Troubles;
use crate::site::{Condition, Node, Role, Site};
use crate::{BrokerId, Cluster, Draft, Imbalance, Note, NoteKind, Summary, leaders, replicas};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Each changed partition's position in the cluster, and that of its replicas in `replicas`.
    changed: Vec<(usize, Range<usize>)>,
    replicas: Vec<BrokerId>,
    pub summary: Summary,
    pub notes: Vec<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

pub(crate) fn write(Draft { site, layout, troubles, replicas, leaders }: &Draft<'_>) -> Plan {
    let summary = Summary::new(site, layout, replicas, leaders);
    let mut troubles = troubles.clone();
    let (mut changed, mut ids) = (Vec::new(), Vec::new());
    for partition in layout.partitions() {
        let new = layout.of(partition);
        inspect(site, partition, new, &mut troubles);
        if new != site.original.of(partition) {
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
    let disks = Disks::new(site, layout);
    name_brokers(NoteKind::DiskOverLimit, &over, &|node| disks.is_over_limit(node));
    let listed = |node| site.goal.brokers.is_some() && site[node].role == Role::Holds;
    name_brokers(
        NoteKind::ReceivesNothing,
        "dead, cordoned or with a faulty disk, so given no replicas",
        &listed,
    );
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
        if new.iter().any(|&node| site.is_lost(partition, node)) {
            troubles.add(NoteKind::ExcludedStays, "excluded, so left in a failed log directory", partition);
        }
        return;
    }
    if site[new[0]].demoted {
        let cause = match site.kafka_refuses(new) {
            true => {
                "still led by a demoted broker, since Kafka refuses to reorder a list with a cordoned one"
            }
            false => "still led by a demoted broker, since no other replica can lead",
        };
        troubles.add(NoteKind::NoOtherLeader, cause, partition);
    }
    let old = site.original.of(partition);
    let balances = !site.goal.leaders_only && !site.goal.only_required;
    if balances && site.is_below_min_isr(partition, new) && old == new && !site.misses_goal(partition, old) {
        let (kind, cause) = match site.cluster.min_isr[partition] {
            Some(_) => (
                NoteKind::BelowMinIsr,
                "not moved, since Kafka refuses writes while it copies a partition that has fewer replicas \
                 than its min.insync.replicas",
            ),
            None => (NoteKind::MinIsrUnknown, "not moved, since min.insync.replicas could not be read"),
        };
        troubles.add(kind, cause, partition);
    }
    let copied = old != new && new.iter().any(|node| !old.contains(node));
    if copied && site.cluster.min_isr[partition].is_some() && site.is_below_min_isr(partition, old) {
        let cause = "fewer replicas than min.insync.replicas, so writes stop during a copy that Kafka's own tool starts";
        troubles.add(NoteKind::CopiedBelowMinIsr, cause, partition);
    }
    if old != new
        && site.racks(new) < site.racks(old).min(new.len())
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
            [("disk use", after.disk.unwrap_or(0.0)), ("replica counts", after.replicas)],
            "replicas",
        ),
        (
            leaders,
            &leaders::TUNING,
            [("leader traffic", after.leader_traffic.unwrap_or(0.0)), ("leader counts", after.leaders)],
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
