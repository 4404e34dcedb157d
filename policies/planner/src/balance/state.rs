//! The running totals of a search, and the exact effect of one move on them.

use std::collections::BTreeMap;

use super::gauge::{Gauge, WHOLE};
use super::{Board, Tuning};
use crate::site::Node;
use crate::targets::{Tally, Targets};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Pulls {
    pub weight: f64,
    pub count: f64,
}

/// A move must gain this much, or rounding could make two undo each other for ever.
pub const MIN_STEP: f64 = 1e-6;

pub struct State<'a, B> {
    pub board: &'a mut B,
    pub targets: &'a Targets,
    pub weight: Gauge,
    pub count: Gauge,
    pub pulls: Pulls,
    /// Whether a move may add to the cost.
    pub may_spend: bool,
    /// Makes the average item weigh 1.
    unit: f64,
    /// Items by broker, for topics too long to count when asked.
    long_topics: BTreeMap<usize, Vec<u32>>,
    /// Varies where samples start.
    pub turn: usize,
}

impl<'a, B: Board> State<'a, B> {
    pub fn new(board: &'a mut B, targets: &'a Targets, tuning: &Tuning) -> Self {
        let nodes = targets.fair.count.len();
        let mut loads = Tally::filled(nodes, 0.0);
        for (item, node) in board.positions().iter().enumerate() {
            loads.add(node.index(), board.weight(item));
        }
        let total: f64 = loads.weight.iter().sum();
        let unit = if total > f64::EPSILON { board.positions().len() as f64 / total } else { 0.0 };
        let mut long_topics = BTreeMap::new();
        for topic in (0..targets.topics()).filter(|&topic| board.items(topic).len() > nodes.max(256)) {
            let counts = long_topics.entry(topic).or_insert(vec![0; nodes]);
            board.positions()[board.items(topic)].iter().for_each(|node| counts[node.index()] += 1);
        }
        let Targets { fair, nodes, .. } = targets;
        Self {
            weight: Gauge::new(&loads.weight, &fair.weight, unit, nodes, tuning.weight_tolerance, 0.0),
            count: Gauge::new(&loads.count, &fair.count, 1.0, nodes, tuning.count_tolerance, WHOLE),
            pulls: Pulls::default(),
            may_spend: true,
            turn: 0,
            board,
            targets,
            unit,
            long_topics,
        }
    }

    pub fn nodes(&self) -> usize {
        self.count.readings.len()
    }

    #[inline(always)]
    pub fn at(&self, item: usize) -> Node {
        self.board.positions()[item]
    }

    #[inline(always)]
    pub fn weight_of(&self, item: usize) -> f64 {
        self.board.weight(item) * self.unit
    }

    #[inline(always)]
    pub fn cost(&self, item: usize, node: Node) -> f64 {
        if self.board.is_free_at(item, node) { 0.0 } else { self.board.price(item) }
    }

    /// What the move adds to the cost, if it is allowed.
    #[inline(always)]
    pub fn added_cost(&self, item: usize, to: Node) -> Option<f64> {
        let added = self.board.allows(item, to).then(|| self.cost(item, to) - self.cost(item, self.at(item)));
        added.filter(|&added| self.may_spend || added <= 0.0)
    }

    /// What it does to the penalty when a broker gains (`sign` 1) or loses (-1) an item.
    #[inline(always)]
    pub fn strain(&self, node: Node, weight: f64, sign: f64) -> f64 {
        self.pulls.weight * self.weight.strain(node, sign * weight)
            + self.pulls.count * self.count.strain(node, sign)
    }

    /// Moves the item, and says what that did to the penalty.
    pub fn apply(&mut self, topic: usize, item: usize, to: Node) -> f64 {
        let (from, weight) = (self.at(item), self.weight_of(item));
        let change = self.strain(from, weight, -1.0) + self.strain(to, weight, 1.0);
        for (node, sign) in [(from, -1.0), (to, 1.0)] {
            self.weight.add(node, sign * weight);
            self.count.add(node, sign);
        }
        if let Some(counts) = self.long_topics.get_mut(&topic) {
            counts[from.index()] -= 1;
            counts[to.index()] += 1;
        }
        self.board.relocate(item, to);
        change
    }

    /// Whether the topic has as many items on the broker as it may.
    pub fn is_full(&self, topic: usize, node: Node) -> bool {
        let count = match self.long_topics.get(&topic) {
            Some(counts) => counts[node.index()],
            None => self.board.positions()[self.board.items(topic)].iter().filter(|&&at| at == node).count()
                as u32,
        };
        self.targets.profile(topic).is_none_or(|profile| count >= profile.cap[node.index()])
    }

    pub fn count_topic(&self, topic: usize, counts: &mut [u32]) {
        counts.fill(0);
        for node in &self.board.positions()[self.board.items(topic)] {
            counts[node.index()] += 1;
        }
    }

    /// Each broker's movable items, with their topics.
    pub fn shelves(&self, topics: impl Iterator<Item = usize>) -> Vec<Vec<(u32, u32)>> {
        let mut shelves = vec![Vec::new(); self.nodes()];
        for topic in topics {
            for item in self.board.items(topic).filter(|&item| self.board.is_movable(item)) {
                shelves[self.at(item).index()].push((topic as u32, item as u32));
            }
        }
        shelves
    }

    pub fn topic_excess(&self) -> u64 {
        let mut counts = vec![0u32; self.nodes()];
        let mut excess = 0;
        for topic in 0..self.targets.topics() {
            let Some(profile) = self.targets.profile(topic) else { continue };
            counts.fill(0);
            for &node in &self.board.positions()[self.board.items(topic)] {
                counts[node.index()] += 1;
                excess += u64::from(
                    counts[node.index()] > profile.cap[node.index()] && self.count.of(node).step > 0.0,
                );
            }
        }
        excess
    }

    pub fn has_moved_items(&self) -> bool {
        (0..self.board.positions().len()).any(|item| self.cost(item, self.at(item)) > 0.0)
    }

    pub fn error(&self, aim: f64) -> f64 {
        self.weight.excess(aim) + self.count.excess(aim)
    }

    pub fn imbalance_percent(&self) -> f64 {
        self.weight.percent().max(self.count.percent())
    }

    /// Whether the pulls are so strong that the size of single items is what holds moves back.
    pub fn is_coarse(&self) -> bool {
        self.targets.nodes.iter().any(|&node| {
            self.pulls.weight * self.weight.of(node).step + self.pulls.count * self.count.of(node).step > 0.02
        })
    }
}
