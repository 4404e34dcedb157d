//! Picks the few brokers that a replica is offered to, since asking all of them would take too long.

use wide::f32x8;

use super::gauges::Gauges;
use crate::site::{Node, Site};

/// All brokers of a lane this small are asked, and all lanes if there are this few.
const FEW: usize = 4;

struct Lane {
    nodes: Vec<Node>,
    /// Those that charge least for an average replica. Empty in a small lane.
    eager: Vec<Node>,
}

/// Knuth's linear congruential generator, always from the same seed.
#[derive(Default)]
pub struct Dice(u64);

impl Dice {
    #[inline(always)]
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (((self.0 >> 32) * bound as u64) >> 32) as usize
    }
}

pub struct Offers {
    lanes: Vec<Lane>,
    lane_of: Vec<Option<usize>>,
    dice: Dice,
}

impl Offers {
    pub fn new(site: &Site<'_>) -> Self {
        let mut lane_of = vec![None; site.hosts.len()];
        for (at, lane) in site.lanes.iter().enumerate() {
            lane.nodes.iter().for_each(|node| lane_of[node.index()] = Some(at));
        }
        let lanes = site.lanes.iter().map(|lane| Lane { nodes: lane.nodes.clone(), eager: Vec::new() });
        Self { lanes: lanes.collect(), lane_of, dice: Dice::default() }
    }

    /// `typical` is what an average replica adds to a dial.
    pub fn rank(&mut self, gauges: &Gauges, typical: f32x8) {
        let charge = |node: &Node| {
            let dial = &gauges.dials[node.index()];
            (dial.penalty(dial.at + typical) - dial.penalty(dial.at)).reduce_add()
        };
        for lane in self.lanes.iter_mut().filter(|lane| lane.nodes.len() > FEW) {
            let mut ranked: Vec<_> = lane.nodes.iter().map(|node| (charge(node), *node)).collect();
            ranked.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            let bar = (ranked[0].0 + ranked[ranked.len() * 3 / 4].0) / 2.0;
            let count = ranked.partition_point(|&(charge, _)| charge <= bar).max(ranked.len().div_ceil(10));
            lane.eager = ranked[..count].iter().map(|&(_, node)| node).collect();
        }
    }

    /// Adds to `asked` the brokers for a partition that is on `row`: `count` from each large lane.
    #[inline(always)]
    pub fn pick(&mut self, row: &[Node], count: usize, asked: &mut Vec<Node>) {
        if self.lanes.len() <= FEW {
            return (0..self.lanes.len()).for_each(|lane| self.pick_in(lane, count, asked));
        }
        for node in row {
            self.lane_of[node.index()].into_iter().for_each(|lane| self.pick_in(lane, count, asked));
        }
        for _ in 0..count {
            let other = self.dice.below(self.lanes.len());
            self.pick_in(other, 1, asked);
        }
    }

    #[inline(always)]
    fn pick_in(&mut self, lane: usize, count: usize, asked: &mut Vec<Node>) {
        let Lane { nodes, eager } = &self.lanes[lane];
        if eager.is_empty() {
            return nodes.iter().for_each(|&node| asked.push(node));
        }
        for _ in 0..count {
            // An unusual replica may suit a broker that does not want an average one.
            let among = if self.dice.below(4) == 0 { nodes } else { eager };
            asked.push(among[self.dice.below(among.len())]);
        }
    }
}
