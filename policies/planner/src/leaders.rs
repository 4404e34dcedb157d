//! Balances preferred leaders: counts, traffic and topic spread, for the fewest changes.

use std::ops::Range;

use crate::balance::{self, Board, Effort, Outcome, Tuning};
use crate::layout::Layout;
use crate::shares::{Class, Rack};
use crate::site::{Condition, Node, Role, Site};
use crate::targets::{Demand, Tally, heaviest_useful};

pub const TUNING: Tuning = Tuning {
    weight_tolerance: 0.02,
    count_tolerance: 0.01,
    first_weight_pull: 0.05,
    first_count_pull: 1.0,
    max_weight_pull: 500.0,
    max_count_pull: 4000.0,
};

/// Picks each partition's leader from `layout`. `base` has today's leaders first.
pub fn balance(site: &Site<'_>, base: &Layout, layout: &Layout, triggered: bool) -> (Vec<Node>, Outcome) {
    let required = required(site, base, layout);
    let mut takes_part = vec![false; site.hosts.len()];
    for partition in layout.partitions() {
        for &node in layout.of(partition) {
            takes_part[node.index()] |= may_lead(site, node);
        }
    }
    let (weights, oversized) = weights(site, &required, &takes_part);
    let (demand, held) = demand(site, layout, &required, &takes_part, &weights);
    let alike = vec![1.0; site.hosts.len()];
    // A broker can lead only what it holds. The search allows for that, but the report does not excuse it.
    let reachable = demand.share(&alike, &held);
    let reorderable =
        layout.partitions().map(|partition| may_reorder(site, base, layout, partition)).collect();
    let mut board = Leaders { site, base, layout, leaders: required.clone(), reorderable, weights: &weights };
    let effort = Effort::above(site.goal.trigger_percent.filter(|_| !triggered));
    let verdict = balance::run(&mut board, &reachable, &TUNING, effort);
    let demand = if oversized.is_empty() {
        demand
    } else {
        self::demand(site, layout, &required, &takes_part, &site.cluster.traffic).0
    };
    let fair = demand.share(&alike, &Tally::filled(alike.len(), f64::INFINITY));
    (if verdict.improved { board.leaders } else { required }, Outcome::new(verdict, fair, oversized))
}

#[inline(always)]
fn may_lead(site: &Site<'_>, node: Node) -> bool {
    let host = &site[node];
    host.alive && !host.demoted && host.role != Role::Leaves
}

/// Whether the partition may get another leader for the sake of balance.
#[inline(always)]
fn may_reorder(site: &Site<'_>, base: &Layout, layout: &Layout, partition: usize) -> bool {
    let row = layout.of(partition);
    site.conditions[partition].may_change()
        && site.cluster.min_isr[partition].is_some()
        && !site.kafka_refuses(row)
        && (!site.goal.only_required || row != base.of(partition) || site[row[0]].demoted)
}

/// Today's leaders, except for those that lose their replica or are demoted.
fn required(site: &Site<'_>, base: &Layout, layout: &Layout) -> Vec<Node> {
    let mut led = vec![0u32; site.hosts.len()];
    let mut leaders: Vec<_> = base.partitions().map(|partition| base.of(partition)[0]).collect();
    for leader in &leaders {
        led[leader.index()] += 1;
    }
    for (partition, leader) in leaders.iter_mut().enumerate() {
        let (old, row) = (*leader, layout.of(partition));
        let gives_way = site[old].demoted || !row.contains(&old);
        if gives_way && site.conditions[partition].may_change() && !site.kafka_refuses(row) {
            let rank = |&&node: &&Node| {
                let fit = may_lead(site, node) && !site.lags(partition, node);
                let unfit = (!fit).then(|| (node != old, site.lags(partition, node)));
                (unfit, site[node].zone != site[old].zone, led[node.index()])
            };
            *leader = *row.iter().min_by_key(rank).unwrap_or(&old);
            led[old.index()] -= 1;
            led[leader.index()] += 1;
        }
    }
    leaders
}

/// Each partition's traffic, as far as it matters to balance, and the partitions that have more than that.
fn weights(site: &Site<'_>, leaders: &[Node], takes_part: &[bool]) -> (Vec<f64>, Vec<usize>) {
    let traffic = &site.cluster.traffic;
    let (mut weights, mut oversized) = (traffic.clone(), Vec::new());
    for zone in (0..site.zones).map(|zone| zone as u16) {
        let counts = |node: Node| takes_part[node.index()] && site[node].zone == zone;
        let largest = 1.0 / site.nodes().filter(|&node| counts(node)).count() as f64;
        let present = (0..leaders.len()).filter(|&partition| counts(leaders[partition]));
        let limit = heaviest_useful(present.clone().map(|partition| (traffic[partition], 1)), largest);
        for partition in present.filter(|&partition| traffic[partition] > limit) {
            weights[partition] = limit;
            oversized.push(partition);
        }
    }
    (weights, oversized)
}

/// What is to be shared out, and how much of it each broker has a replica of.
fn demand(
    site: &Site<'_>,
    layout: &Layout,
    leaders: &[Node],
    takes_part: &[bool],
    weights: &[f64],
) -> (Demand, Tally) {
    let nodes = site.hosts.len();
    let mut demand = Demand::new(nodes);
    let mut class_of_zone = vec![None; site.zones];
    let mut held = Tally::filled(nodes, 0.0);
    for topic in &site.cluster.topics {
        for partition in topic.partitions.clone() {
            let (leader, weight) = (leaders[partition], weights[partition]);
            if site.conditions[partition] == Condition::Excluded
                || site.kafka_refuses(layout.of(partition))
                || !takes_part[leader.index()]
            {
                demand.fixed.add(leader.index(), weight);
                continue;
            }
            let zone = site[leader].zone;
            let class = class_of_zone[usize::from(zone)].get_or_insert_with(|| {
                let nodes = site.nodes().filter(|&node| takes_part[node.index()] && site[node].zone == zone);
                demand.add_class(Class {
                    replicas: 1.0,
                    racks: vec![Rack { nodes: nodes.collect(), min: 0.0, max: 1.0 }],
                })
            });
            demand.add(*class, weight);
            for node in layout.of(partition).iter().filter(|&&node| site[node].zone == zone) {
                held.add(node.index(), weight);
            }
        }
        demand.end_topic();
    }
    (demand, held)
}

struct Leaders<'a> {
    site: &'a Site<'a>,
    base: &'a Layout,
    layout: &'a Layout,
    leaders: Vec<Node>,
    reorderable: Vec<bool>,
    weights: &'a [f64],
}

impl Board for Leaders<'_> {
    fn items(&self, topic: usize) -> Range<usize> {
        self.site.cluster.topics[topic].partitions.clone()
    }

    fn positions(&self) -> &[Node] {
        &self.leaders
    }

    #[inline(always)]
    fn weight(&self, partition: usize) -> f64 {
        self.weights[partition]
    }

    #[inline(always)]
    fn is_movable(&self, partition: usize) -> bool {
        self.reorderable[partition] && may_lead(self.site, self.leaders[partition])
    }

    #[inline(always)]
    fn price(&self, _: usize) -> f64 {
        1.0
    }

    #[inline(always)]
    fn is_free_at(&self, partition: usize, node: Node) -> bool {
        self.base.of(partition)[0] == node
    }

    #[inline(always)]
    fn shortlist(&self, partition: usize) -> &[Node] {
        self.layout.of(partition)
    }

    #[inline(always)]
    fn allows(&self, partition: usize, to: Node) -> bool {
        let (site, from) = (self.site, self.leaders[partition]);
        to != from
            && self.layout.of(partition).contains(&to)
            && may_lead(site, to)
            && site[to].zone == site[from].zone
            && (!site.lags(partition, to) || self.is_free_at(partition, to))
    }

    fn relocate(&mut self, partition: usize, to: Node) {
        self.leaders[partition] = to;
    }
}
