//! How many replicas, or leaders, of the topic at hand each broker has.

use crate::site::Node;
use crate::targets::Spread;

pub struct Crowd<'a> {
    spread: &'a Spread,
    caps: &'a [u32],
    counts: Vec<u32>,
    /// How many are above their caps, over all topics.
    pub excess: u64,
}

impl<'a> Crowd<'a> {
    pub fn new(spread: &'a Spread, brokers: usize) -> Self {
        Self { spread, caps: &[], counts: vec![0; brokers], excess: 0 }
    }

    /// Turns to a topic that is on these brokers. Returns how many of them are above their caps.
    #[inline(always)]
    pub fn enter(&mut self, topic: usize, nodes: impl Iterator<Item = Node>) -> u64 {
        self.caps = self.spread.caps(topic);
        self.counts.fill(0);
        let mut excess = 0;
        for node in nodes {
            self.counts[node.index()] += 1;
            excess += u64::from(self.is_crowded(node));
        }
        excess
    }

    #[inline(always)]
    pub fn is_crowded(&self, node: Node) -> bool {
        self.counts[node.index()] > self.caps[node.index()]
    }

    #[inline(always)]
    pub fn is_full(&self, node: Node) -> bool {
        self.counts[node.index()] >= self.caps[node.index()]
    }

    #[inline(always)]
    pub fn shift(&mut self, from: Node, to: Node) {
        self.excess -= u64::from(self.is_crowded(from));
        self.counts[from.index()] -= 1;
        self.counts[to.index()] += 1;
        self.excess += u64::from(self.is_crowded(to));
    }
}

/// What it costs to have one more of a topic on a broker than its cap.
#[derive(Clone, Copy)]
pub struct Crowding {
    /// Of what it would cost to move that one.
    times: f32,
    plus: f32,
}

impl Crowding {
    /// Just enough for a move.
    pub const FIRM: Self = Self { times: 1.1, plus: 0.02 };
    /// It only chooses between moves.
    pub const MILD: Self = Self { times: 0.3, plus: 0.0 };

    pub fn harden(&mut self, growth: f32) {
        *self = Self { times: (self.times * growth).min(3.0), plus: (self.plus * growth).min(30.0) };
    }

    #[inline(always)]
    pub fn of(self, cost: f32) -> f32 {
        cost * self.times + self.plus
    }
}
