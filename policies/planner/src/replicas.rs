//! Balances replicas: bytes, counts and topic spread, for the fewest bytes copied.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::balance::{self, Board, Effort, Outcome, Tuning};
use crate::disks::Disks;
use crate::layout::Layout;
use crate::shares::{Class, Rack};
use crate::site::{Lane, Node, Role, Site};
use crate::targets::{Demand, Tally, Targets, heaviest_useful};

pub const TUNING: Tuning = Tuning {
    weight_tolerance: 0.01,
    count_tolerance: 0.02,
    first_weight_pull: 1.0,
    first_count_pull: MOVE_COST,
    max_weight_pull: 800.0,
    max_count_pull: 200.0,
};

/// What a move costs besides its bytes, in average replicas.
const MOVE_COST: f64 = 0.02;
/// How much of a move's cost is waived when it takes along a leadership that has to move anyway.
const LEADER_BIAS: f64 = 0.15;

/// Improves `layout`, in which the hard rules are met already. `base` is where the data is.
pub fn balance<'a>(site: &'a Site<'a>, base: &Layout, layout: &mut Layout, disks: &mut Disks<'a>) -> Outcome {
    let (weights, oversized) = weights(site, layout);
    let targets = targets(site, layout, &weights);
    let mut board = Replicas::new(site, base, layout.clone(), disks.clone(), &weights, &targets);
    let effort = match site.goal {
        goal if goal.leaders_only => Effort::None,
        goal if goal.only_required => Effort::Above(f64::INFINITY),
        goal => Effort::above(goal.trigger_percent),
    };
    let verdict = balance::run(&mut board, &targets, &TUNING, effort);
    if verdict.improved {
        (*layout, *disks) = (board.layout, board.disks);
    }
    let fair = if oversized.is_empty() { targets } else { self::targets(site, layout, &site.cluster.sizes) };
    Outcome::new(verdict, fair, oversized)
}

/// Each partition's size, as far as it matters to balance, and the partitions that are bigger than that.
fn weights(site: &Site<'_>, layout: &Layout) -> (Vec<f64>, Vec<usize>) {
    let sizes = &site.cluster.sizes;
    let (mut weights, mut oversized) = (sizes.clone(), Vec::new());
    for zone in (0..site.zones).map(|zone| zone as u16) {
        let receives = |node: Node| site[node].zone == zone && site[node].role == Role::Receives;
        let capacities = site.nodes().filter(|&node| receives(node)).map(|node| site[node].capacity);
        let largest = capacities.clone().fold(0.0, f64::max) / capacities.sum::<f64>();
        let held: Vec<_> = layout
            .partitions()
            .map(|p| layout.of(p).iter().filter(|&&node| receives(node)).count())
            .collect();
        let present = layout.partitions().filter(|&p| held[p] > 0);
        let limit = heaviest_useful(present.clone().map(|p| (sizes[p], held[p])), largest);
        for partition in present.filter(|&p| sizes[p] > limit) {
            weights[partition] = weights[partition].min(limit);
            oversized.push(partition);
        }
    }
    (weights, oversized)
}

/// A zone, how many replicas are on its receiving brokers, and the racks of the partition's other replicas.
type ClassKey = (u16, usize, Vec<u16>);

fn targets(site: &Site<'_>, layout: &Layout, weights: &[f64]) -> Targets {
    let mut demand = Demand::new(site.hosts.len());
    let mut classes = BTreeMap::<ClassKey, usize>::new();
    for topic in &site.cluster.topics {
        for partition in topic.partitions.clone() {
            let row = layout.of(partition);
            let fixed = site.is_fixed(partition, row);
            let zone_of =
                |&node: &Node| (!fixed && site[node].role == Role::Receives).then_some(site[node].zone);
            for (at, node) in row.iter().enumerate() {
                let Some(zone) = zone_of(node) else {
                    demand.fixed.add(node.index(), weights[partition]);
                    continue;
                };
                if row[..at].iter().all(|earlier| zone_of(earlier) != Some(zone)) {
                    let others = row.iter().filter(|&node| zone_of(node) != Some(zone));
                    let mut racks: Vec<_> = others.map(|&node| site[node].rack).collect();
                    racks.sort_unstable();
                    let class = (classes.entry((zone, row.len() - racks.len(), racks)))
                        .or_insert_with_key(|key| demand.add_class(class(site, key)));
                    demand.add(*class, weights[partition]);
                }
            }
        }
        demand.end_topic();
    }
    let capacity: Vec<_> = site.hosts.iter().map(|host| host.capacity).collect();
    demand.share(&capacity, &Tally::filled(capacity.len(), f64::INFINITY))
}

/// With the widest spread, racks fill level by level, and only the top level leaves a choice.
fn class(site: &Site<'_>, (zone, replicas, other_racks): &ClassKey) -> Class {
    let lanes = || site.lanes.iter().filter(|lane| lane.zone == *zone);
    let up_to = |lane: &Lane, level: usize| {
        level
            .saturating_sub(other_racks.iter().filter(|&&rack| rack == lane.rack).count())
            .min(lane.nodes.len())
    };
    let highest = replicas + other_racks.len();
    let top = (1..highest).find(|&level| lanes().map(|lane| up_to(lane, level)).sum::<usize>() >= *replicas);
    let top = top.unwrap_or(highest);
    let rack = |lane: &Lane| Rack {
        nodes: lane.nodes.clone(),
        min: up_to(lane, top - 1) as f64,
        max: up_to(lane, top) as f64,
    };
    Class { replicas: *replicas as f64, racks: lanes().map(rack).collect() }
}

/// Follows how many of its leaderships each broker keeps, so that it sheds them in step with its replicas.
/// A leadership that leaves with its replica needs no further change.
struct Pace {
    /// Leaderships kept, less those due for the replicas that it has left.
    lag: Vec<f64>,
    leaders_per_replica: Vec<f64>,
    kept_in_topic: Vec<u32>,
    topic_cap: u32,
}

struct Replicas<'a, 's> {
    site: &'s Site<'s>,
    base: &'a Layout,
    layout: Layout,
    disks: Disks<'s>,
    weights: &'a [f64],
    per_mean_weight: f64,
    partition_of: Vec<u32>,
    movable: Vec<bool>,
    /// Partitions that may be missing from a broker that has their data.
    disturbed: Vec<bool>,
    pace: Pace,
}

impl<'a, 's> Replicas<'a, 's> {
    fn new(
        site: &'s Site<'s>,
        base: &'a Layout,
        layout: Layout,
        disks: Disks<'s>,
        weights: &'a [f64],
        targets: &Targets,
    ) -> Self {
        let nodes = site.hosts.len();
        let fair_leaders = weights.len() as f64 / targets.nodes.len() as f64;
        let leaders_per_replica: Vec<_> =
            targets.fair.count.iter().map(|count| fair_leaders / count.max(1.0)).collect();
        let mut lag = vec![0.0; nodes];
        let mut partition_of = Vec::with_capacity(layout.nodes.len());
        let mut movable = Vec::with_capacity(layout.nodes.len());
        let mut total = 0.0;
        for partition in layout.partitions() {
            let row = layout.of(partition);
            let stable = site.is_stable(partition, row) && !site.is_fixed(partition, row);
            for &node in row {
                partition_of.push(partition as u32);
                movable.push(
                    stable && site[node].role == Role::Receives && !site.is_last_source(partition, node),
                );
                lag[node.index()] +=
                    f64::from(node == base.of(partition)[0]) - leaders_per_replica[node.index()];
                total += weights[partition];
            }
        }
        Self {
            per_mean_weight: if total > 0.0 { layout.nodes.len() as f64 / total } else { 0.0 },
            disturbed: layout
                .partitions()
                .map(|partition| layout.of(partition) != base.of(partition))
                .collect(),
            pace: Pace { lag, leaders_per_replica, kept_in_topic: vec![0; nodes], topic_cap: 0 },
            site,
            base,
            layout,
            disks,
            weights,
            partition_of,
            movable,
        }
    }

    #[inline(always)]
    fn partition(&self, slot: usize) -> usize {
        self.partition_of[slot] as usize
    }

    #[inline(always)]
    fn keeps_spread(&self, slot: usize, zone: u16, rack: u16) -> bool {
        let (site, row) = (self.site, self.layout.of(self.partition(slot)));
        let from = &site[self.layout.nodes[slot]];
        from.zone == zone && (from.rack == rack || site.in_rack(row, rack) < site.in_rack(row, from.rack))
    }
}

impl Board for Replicas<'_, '_> {
    fn items(&self, topic: usize) -> Range<usize> {
        self.layout.slots(self.site.cluster.topics[topic].partitions.clone())
    }

    fn positions(&self) -> &[Node] {
        &self.layout.nodes
    }

    #[inline(always)]
    fn weight(&self, slot: usize) -> f64 {
        self.weights[self.partition(slot)]
    }

    #[inline(always)]
    fn is_movable(&self, slot: usize) -> bool {
        self.movable[slot]
    }

    #[inline(always)]
    fn price(&self, slot: usize) -> f64 {
        self.weight(slot) * self.per_mean_weight + MOVE_COST
    }

    #[inline(always)]
    fn is_free_at(&self, slot: usize, node: Node) -> bool {
        self.base.of(self.partition(slot)).contains(&node)
    }

    #[inline(always)]
    fn shortlist(&self, slot: usize) -> &[Node] {
        let partition = self.partition(slot);
        if self.disturbed[partition] { self.base.of(partition) } else { &[] }
    }

    fn lanes(&self) -> &[Lane] {
        &self.site.lanes
    }

    #[inline(always)]
    fn may_use(&self, slot: usize, lane: &Lane) -> bool {
        self.keeps_spread(slot, lane.zone, lane.rack)
    }

    #[inline(always)]
    fn allows(&self, slot: usize, to: Node) -> bool {
        let (partition, host) = (self.partition(slot), &self.site[to]);
        let size = self.site.cluster.sizes[partition];
        let copies = || self.is_free_at(slot, self.layout.nodes[slot]) && !self.is_free_at(slot, to);
        self.disks.has_room(partition, to)
            && host.role == Role::Receives
            && !self.layout.of(partition).contains(&to)
            && self.keeps_spread(slot, host.zone, host.rack)
            && (self.disks.can_afford(size) || !copies())
            && !self.site.lags(partition, to)
    }

    fn relocate(&mut self, slot: usize, to: Node) {
        let partition = self.partition(slot);
        let home = self.base.of(partition);
        let from = std::mem::replace(&mut self.layout.nodes[slot], to);
        self.disks.remove(partition, from, home);
        self.disks.add(partition, to, home);
        self.disturbed[partition] = true;
        let pace = &mut self.pace;
        for (node, step) in [(from, -1), (to, 1)] {
            let (index, leads) = (node.index(), node == home[0]);
            pace.lag[index] += f64::from(step) * (f64::from(leads) - pace.leaders_per_replica[index]);
            if leads {
                pace.kept_in_topic[index] = pace.kept_in_topic[index].saturating_add_signed(step);
            }
        }
    }

    fn room(&self, node: Node) -> f64 {
        self.disks.room(node)
    }

    fn enter_topic(&mut self, topic: usize) {
        let partitions = self.site.cluster.topics[topic].partitions.clone();
        self.pace.topic_cap = partitions.len().div_ceil(self.site.hosts.len()) as u32 + 1;
        self.pace.kept_in_topic.fill(0);
        for partition in partitions {
            let leader = self.base.of(partition)[0];
            let kept = !self.disturbed[partition] || self.layout.of(partition).contains(&leader);
            self.pace.kept_in_topic[leader.index()] += u32::from(kept);
        }
    }

    #[inline(always)]
    fn unease(&self, slot: usize, node: Node) -> f64 {
        if self.base.of(self.partition(slot))[0] != node {
            return 0.0;
        }
        let arriving = u32::from(self.layout.nodes[slot] != node);
        if self.pace.kept_in_topic[node.index()] + arriving > self.pace.topic_cap {
            return LEADER_BIAS;
        }
        LEADER_BIAS * ((self.pace.lag[node.index()] + f64::from(arriving) - 0.5) / 2.0).clamp(-1.0, 1.0)
    }
}
