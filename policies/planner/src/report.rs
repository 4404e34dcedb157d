//! The plan as the caller gets it: the changes, their effect, and what was out of reach.

use std::ops::Range;

use kastellan_input::Percent;

use crate::disks::Disks;
use crate::goal::brokers;
use crate::note::Troubles;
use crate::resource::{Carrier, Resource};
use crate::search::Spending;
use crate::site::{Condition, Node, Role, Site};
use crate::{BrokerId, Cluster, Draft, Imbalance, Load, Note, NoteKind, Summary, dirs};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Each changed partition's position in the cluster, and those of its `replicas` and its `dirs`.
    changed: Vec<(usize, Range<usize>, Range<usize>)>,
    replicas: Vec<BrokerId>,
    dirs: Vec<(BrokerId, String)>,
    pub summary: Summary,
    pub notes: Vec<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub replicas: &'a [BrokerId],
    /// The directory of each replica that is new on a broker with several, or that changes directory.
    pub dirs: &'a [(BrokerId, String)],
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.changed.is_empty()
    }

    /// In the order of `cluster`, which must be the one that was planned for.
    pub fn changes<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = Change<'a>> {
        self.changed.iter().map(|(partition, replicas, dirs)| Change {
            topic: &cluster.topic_of(*partition).name,
            partition: cluster.numbers[*partition],
            replicas: &self.replicas[replicas.clone()],
            dirs: &self.dirs[dirs.clone()],
        })
    }
}

pub(crate) fn write(draft: &Draft<'_>) -> Plan {
    let Draft { site, layout, targets, .. } = draft;
    let mut troubles = draft.troubles.clone();
    let disks = Disks::new(site, layout);
    let placement = dirs::place(site, layout, disks.budget_after(layout), &draft.withdrawn, &mut troubles);
    let summary = Summary::new(site, layout, targets.ideal(), &placement);
    let (mut changed, mut ids, mut dirs) = (Vec::new(), Vec::new(), Vec::new());
    let mut named = placement.dirs.iter().peekable();
    for partition in layout.partitions() {
        let new = layout.of(partition);
        inspect(site, partition, new, draft.withdrawn.get(partition) == Some(&true), &mut troubles);
        let own = named.next_if(|&(&it, _)| it == partition).map_or(&[][..], |(_, own)| own);
        if new != site.original.of(partition) || !own.is_empty() {
            changed.push((partition, ids.len()..ids.len() + new.len(), dirs.len()..dirs.len() + own.len()));
            ids.extend(new.iter().map(|&node| site[node].id));
            let path = |node: Node, dir: u16| site.brokers[node.index()].dirs[usize::from(dir)].path.clone();
            dirs.extend(own.iter().map(|&(node, dir)| (site[node].id, path(node, dir))));
        }
    }

    let uneven = uneven(draft, &summary.after, &mut troubles);
    let mut notes = troubles.into_notes(site.cluster);
    let mut name_brokers = |kind, cause: &str, concerns: &dyn Fn(Node) -> bool| {
        let ids: Vec<_> = site.nodes().filter(|&node| concerns(node)).map(|node| site[node].id).collect();
        if !ids.is_empty() {
            notes.push(Note { kind, message: format!("{}: {cause}", brokers(&ids)) });
        }
    };
    if !site.goal.leaders_only {
        let over = format!("more than {}% of the disk stays in use", site.goal.max_disk_percent);
        name_brokers(NoteKind::DiskOverLimit, &over, &|node| disks.is_over_limit(node));
        let listed = |node| site.goal.brokers.is_some() && site[node].role == Role::Holds;
        name_brokers(
            NoteKind::ReceivesNothing,
            "dead, cordoned or with a faulty disk, so given no replicas",
            &listed,
        );
    }
    let after = |node: Node| &summary.brokers[node.index()].after;
    let is_over = |node: Node, figure: fn(&Load) -> Option<u64>, resource| {
        site[node].alive && figure(after(node)).is_some_and(|load| load as f64 > site[node].limits[resource])
    };
    let is_overloaded = |node| {
        is_over(node, |it| it.inbound_bytes_per_sec, Resource::Inbound)
            || is_over(node, |it| it.leader_bytes_per_sec, Resource::Produce)
            || is_over(node, |it| it.outbound_bytes_per_sec, Resource::Outbound)
    };
    name_brokers(NoteKind::OverCapacity, "the traffic stays above the declared capacity", &is_overloaded);
    name_brokers(NoteKind::OverCapacity, "the loss of another broker would overload the network", &|node| {
        !is_overloaded(node) && is_over(node, |it| it.failover_bytes_per_sec, Resource::Outbound)
    });
    let over = format!("more than {}% of the processors stay in use", site.goal.max_cpu_percent);
    name_brokers(NoteKind::CpuOverLimit, &over, &|node| {
        after(node).cpu_percent.is_some_and(|percent| percent > site.goal.max_cpu_percent + 0.01)
    });
    notes.extend(uneven);
    notes.sort_by_key(|note| note.kind);
    Plan { changed, replicas: ids, dirs, summary, notes }
}

/// Notes what is amiss with a partition's planned replicas. Whatever has withdrawn its change says why.
fn inspect(site: &Site<'_>, partition: usize, new: &[Node], is_withdrawn: bool, troubles: &mut Troubles) {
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
    if site[new[0]].demoted && !is_withdrawn {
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
    Draft { site, targets, outcome, layout, .. }: &Draft<'_>,
    after: &Imbalance,
    troubles: &mut Troubles,
) -> Option<Note> {
    let is_sought = |carrier| match carrier {
        Carrier::Replica => outcome.triggered == Spending::Copies,
        Carrier::Leader => outcome.triggered >= Spending::Reorders,
    };
    let miss = |resource: Resource| {
        let row = resource.row();
        after.of(resource).filter(|&percent| is_sought(row.carrier) && percent > row.tolerance * 100.0)
    };
    let missed = Resource::ALL.into_iter().filter_map(|it| Some((it.row().name, miss(it)?)));
    let of_dirs = after.dirs.filter(|&percent| {
        site.goal.even_dirs && percent > site.goal.trigger_percent.unwrap_or(0.0).max(dirs::TOLERANCE * 100.0)
    });
    let missed = missed.chain(of_dirs.map(|percent| ("log directories", percent)));
    let mut misses: Vec<_> =
        missed.map(|(name, percent)| format!("{name} off by {}", Percent(percent))).collect();
    for ((carrier, items), excess) in
        [(Carrier::Replica, "replicas"), (Carrier::Leader, "leaders")].into_iter().zip(outcome.topic_excess)
    {
        if excess > 0 && is_sought(carrier) {
            misses.push(format!("{excess} {items} beyond their topic's even spread"));
        }
    }
    let is_busy = miss(Resource::Produce).or(miss(Resource::Outbound)).is_some();
    for (partition, counted) in &targets.weights.oversized {
        let whole = site.cluster.terms(*partition, layout.of(*partition).len());
        if miss(Resource::Disk).is_some() && whole.size > counted.size {
            let cause = "bigger than a broker's whole share, so disks cannot be even";
            troubles.add(NoteKind::PartitionTooBig, cause, *partition);
        }
        if is_busy && (whole.produced > counted.produced || whole.sent > counted.sent) {
            let cause = "busier than a broker's whole share, so traffic cannot be even";
            troubles.add(NoteKind::PartitionTooBusy, cause, *partition);
        }
    }
    let (kind, cause) = match site.goal.max_bytes {
        Some(_) => (NoteKind::Capped, "within the cap on bytes, the plan leaves"),
        None if targets.is_cramped && !site.goal.leaders_only => {
            (NoteKind::Cramped, "for want of room on the disks, the plan leaves")
        }
        None if targets.is_limited => {
            (NoteKind::Limited, "within the limits on traffic and processors, the plan leaves")
        }
        None if site.conditions.contains(&Condition::Degraded) => {
            (NoteKind::OutOfSync, "with some replicas out of sync, the plan leaves")
        }
        None => (
            NoteKind::Uneven,
            "the partitions are too few or too unequal in size for a perfect balance, so the plan leaves",
        ),
    };
    (!misses.is_empty()).then(|| Note { kind, message: format!("{cause} {}", misses.join(", ")) })
}
