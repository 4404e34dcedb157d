//! What is to be shared out: the partitions, in classes that the rules treat alike.

use std::collections::BTreeMap;

use super::pour::{self, Class, Rack, Vessels};
use crate::layout::Layout;
use crate::loads::Weights;
use crate::resource::{Carrier, Resource, Terms};
use crate::site::{Condition, Lane, Node, Role, Site};

/// How many partitions of each class a topic has.
pub type Mix = Vec<(usize, u32)>;

/// Of replicas, or of leaders.
pub struct Demand {
    carrier: Carrier,
    pub classes: Vec<Class>,
    /// For one replica of each of a class's partitions.
    pub amounts: Vec<Terms>,
    /// For each class of leaders, the most that one of its partitions would hand to an heir.
    pub busiest: Vec<f64>,
    /// What cannot move, by broker.
    pub fixed: Vec<Terms>,
    /// The most that each broker can take, if there is such a bound.
    pub ceiling: Option<Vec<Terms>>,
    mix: Mix,
    /// Numbered as they were met.
    pub mixes: BTreeMap<Mix, u32>,
    /// By topic; `None` for one with nothing to place.
    pub mix_of: Vec<Option<u32>>,
}

/// A zone, how many replicas are on its receiving brokers, and the racks of the partition's other replicas.
type ClassKey = (u16, usize, Vec<u16>);

impl Demand {
    fn new(site: &Site<'_>, carrier: Carrier) -> Self {
        Self {
            carrier,
            classes: Vec::new(),
            amounts: Vec::new(),
            busiest: Vec::new(),
            fixed: vec![Terms::default(); site.hosts.len()],
            ceiling: None,
            mix: Mix::new(),
            mixes: BTreeMap::new(),
            mix_of: Vec::new(),
        }
    }

    pub fn of_replicas(site: &Site<'_>, layout: &Layout, weights: &Weights) -> Self {
        let mut demand = Self::new(site, Carrier::Replica);
        let mut classes = BTreeMap::<ClassKey, usize>::new();
        for topic in &site.cluster.topics {
            // Nearly every partition has all its replicas free in one zone, as many as the one before it.
            let mut last = None;
            for partition in topic.partitions.clone() {
                let row = layout.of(partition);
                let (terms, fixed) = (weights.of(site, partition, row.len()), site.is_fixed(partition, row));
                let zone_of =
                    |&node: &Node| (!fixed && site[node].role == Role::Receives).then_some(site[node].zone);
                if let Some((zone, replicas, class)) = last
                    && replicas == row.len()
                    && row.iter().all(|node| zone_of(node) == Some(zone))
                {
                    demand.add(class, &terms);
                    continue;
                }
                for (at, node) in row.iter().enumerate() {
                    let Some(zone) = zone_of(node) else {
                        demand.fixed[node.index()].add(&terms);
                        continue;
                    };
                    if row[..at].iter().all(|earlier| zone_of(earlier) != Some(zone)) {
                        let others = row.iter().filter(|&node| zone_of(node) != Some(zone));
                        let mut racks: Vec<_> = others.map(|&node| site[node].rack).collect();
                        racks.sort_unstable();
                        let is_whole = racks.is_empty();
                        let class = *(classes.entry((zone, row.len() - racks.len(), racks)))
                            .or_insert_with_key(|key| demand.add_class(replica_class(site, key)));
                        demand.add(class, &terms);
                        last = is_whole.then_some((zone, row.len(), class));
                    }
                }
            }
            demand.end_topic();
        }
        demand
    }

    /// Unless `may_copy`, a broker can lead only what it holds.
    pub fn of_leaders(site: &Site<'_>, layout: &Layout, weights: &Weights, may_copy: bool) -> Self {
        let mut demand = Self::new(site, Carrier::Leader);
        let mut takes_part: Vec<_> =
            site.hosts.iter().map(|it| may_copy && it.role == Role::Receives).collect();
        layout.nodes.iter().for_each(|node| takes_part[node.index()] = true);
        site.nodes().for_each(|node| takes_part[node.index()] &= site[node].may_lead);
        let mut class_of_zone = vec![None; site.zones];
        let mut held = demand.fixed.clone();
        for topic in &site.cluster.topics {
            for partition in topic.partitions.clone() {
                let row = layout.of(partition);
                let (terms, zone) = (weights.of(site, partition, row.len()), site[row[0]].zone);
                if site.conditions[partition] == Condition::Excluded
                    || site.kafka_refuses(row)
                    || !takes_part[row[0].index()]
                {
                    demand.fixed[row[0].index()].add(&terms);
                    continue;
                }
                let class = *class_of_zone[usize::from(zone)].get_or_insert_with(|| {
                    let nodes = site.nodes().filter(|&it| takes_part[it.index()] && site[it].zone == zone);
                    let racks = vec![Rack { nodes: nodes.collect(), min: 0.0, max: 1.0 }];
                    demand.add_class(Class { replicas: 1.0, racks })
                });
                demand.add(class, &terms);
                if row.len() > 1 && terms.sent > demand.busiest[class] {
                    demand.busiest[class] = terms.sent;
                }
                for node in row.iter().filter(|&&node| site[node].zone == zone) {
                    held[node.index()].add(&terms);
                }
            }
            demand.end_topic();
        }
        const ANY: Terms =
            Terms { count: f64::MAX, size: f64::MAX, written: f64::MAX, produced: f64::MAX, sent: f64::MAX };
        for node in site.nodes().filter(|&node| may_copy && site[node].role == Role::Receives) {
            held[node.index()] = ANY;
        }
        demand.ceiling = Some(held);
        demand
    }

    fn add_class(&mut self, class: Class) -> usize {
        self.classes.push(class);
        self.amounts.push(Terms::default());
        self.busiest.push(0.0);
        self.classes.len() - 1
    }

    #[inline(always)]
    fn add(&mut self, class: usize, terms: &Terms) {
        self.amounts[class].add(terms);
        match self.mix.iter_mut().find(|(known, _)| *known == class) {
            Some((_, count)) => *count += 1,
            None => self.mix.push((class, 1)),
        }
    }

    fn end_topic(&mut self) {
        self.mix.sort_unstable();
        let next = self.mixes.len() as u32;
        let known = self.mixes.get(&self.mix).copied();
        let mut number = || known.unwrap_or_else(|| *self.mixes.entry(self.mix.clone()).or_insert(next));
        self.mix_of.push((!self.mix.is_empty()).then(&mut number));
        self.mix.clear();
    }

    pub fn column(&self, sums: &[Terms], resource: Resource) -> Vec<f64> {
        let row = resource.row();
        let terms = if self.carrier == Carrier::Replica { &row.held } else { &row.led };
        sums.iter().map(|sum| terms.times(sum)).collect()
    }

    pub fn ceiling(&self, resource: Resource) -> Vec<f64> {
        let unbounded = || vec![f64::INFINITY; self.fixed.len()];
        self.ceiling.as_ref().map_or_else(unbounded, |ceiling| self.column(ceiling, resource))
    }

    /// Each broker's share of a resource, with what cannot move.
    pub fn share(&self, resource: Resource, capacity: &[f64]) -> Vec<f64> {
        let mut loads = self.column(&self.fixed, resource);
        let vessels = Vessels { capacity, fixed: &loads, ceiling: &self.ceiling(resource) };
        let held = pour::pour(&self.classes, &self.column(&self.amounts, resource), &vessels);
        held.iter().for_each(|row| pour::add(&mut loads, row, 1.0));
        loads
    }

    /// Whether each broker takes part.
    pub fn members(&self) -> Vec<bool> {
        let mut members = vec![false; self.fixed.len()];
        let nodes = self.classes.iter().flat_map(|class| &class.racks).flat_map(|rack| &rack.nodes);
        nodes.for_each(|node| members[node.index()] = true);
        members
    }

    /// Whether load can pass between the zone's racks, because enough of its partitions have a choice of rack.
    pub fn racks_share_load(&self, site: &Site<'_>, zone: u16) -> bool {
        const ENOUGH: f64 = 0.05;
        let (mut all, mut choosy) = (0.0, 0.0);
        for (class, amount) in self.classes.iter().zip(&self.amounts) {
            if class.racks.first().is_some_and(|rack| site[rack.nodes[0]].zone == zone) {
                let has_choice = class.racks.iter().map(|rack| rack.max).sum::<f64>() > class.replicas;
                all += amount.count;
                choosy += if has_choice { amount.count } else { 0.0 };
            }
        }
        choosy > all * ENOUGH
    }
}

/// With the widest spread, racks fill level by level, and only the top level leaves a choice.
fn replica_class(site: &Site<'_>, (zone, replicas, other_racks): &ClassKey) -> Class {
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
