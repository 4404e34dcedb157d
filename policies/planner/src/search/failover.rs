//! What each broker would inherit from each other one.
//!
//! A broker's outbound traffic plus any one inheritance must stay within its `Failover` share. That ties every pair
//! to the broker's own load, so the share is split: the broker keeps a *reserve* free, and each inheritance must fit
//! into it. A move then touches two pairs, and the reserves are renegotiated between sweeps.

use super::gauges::Gauges;
use crate::resource::Resource;
use crate::site::Node;

/// The table of pairs takes 12 bytes for each. With more brokers, one's loss is too small a part to plan for.
const MAX_BROKERS: usize = 1_500;

#[derive(Clone, Copy, Default)]
struct Pair {
    handed: f32,
    price: f32,
    /// Added to `handed`: the price as a shift, less the reserve.
    offset: f32,
}

pub struct Failover {
    brokers: usize,
    /// By heir, then by leader. Empty if nothing is planned for.
    pairs: Vec<Pair>,
    /// The most that each broker should send after a loss.
    allowed: Vec<f64>,
    half_stiffness: f32,
}

impl Failover {
    pub fn new(gauges: &Gauges) -> Self {
        let brokers = gauges.loads.len();
        let is_planned = brokers <= MAX_BROKERS && gauges.stiffness[Resource::Failover] > 0.0;
        Self {
            brokers,
            pairs: vec![Pair::default(); if is_planned { brokers * brokers } else { 0 }],
            allowed: gauges.bands.iter().map(|band| band.high[Resource::Failover]).collect(),
            half_stiffness: 0.0,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, leader: Node, heir: Node, sent: f32) {
        if let Some(pair) = self.pairs.get_mut(heir.index() * self.brokers + leader.index()) {
            pair.handed += sent;
        }
    }

    /// What a partition adds to the penalty in this pair. `counted` is how much of it the pair has already.
    #[inline(always)]
    pub fn strain(&self, leader: Node, heir: Node, sent: f32, counted: f32) -> f32 {
        let Some(pair) = self.pairs.get(heir.index() * self.brokers + leader.index()) else { return 0.0 };
        let positive = |value: f32| if value > 0.0 { value } else { 0.0 };
        let without = pair.handed + pair.offset - counted;
        let (with, without) = (positive(without + sent), positive(without));
        self.half_stiffness * (with - without) * (with + without)
    }

    pub fn largest_inheritance(&self, heir: usize) -> f64 {
        let pairs = self.pairs.get(heir * self.brokers..(heir + 1) * self.brokers).unwrap_or_default();
        pairs.iter().fold(0.0, |most: f32, pair| if pair.handed > most { pair.handed } else { most }).into()
    }

    /// Moves each standing price halfway to what the pair now charges.
    pub fn reprice(&mut self) {
        for pair in &mut self.pairs {
            let beyond = pair.handed + pair.offset;
            let charged = if beyond > 0.0 { beyond * 2.0 * self.half_stiffness } else { 0.0 };
            pair.price = (pair.price + charged) / 2.0;
            // Denormal numbers are slow.
            pair.price = if pair.price > 1e-30 { pair.price } else { 0.0 };
        }
    }

    /// Sets each reserve where the broker and its pairs together pay least.
    pub fn negotiate(&mut self, gauges: &mut Gauges) {
        const MAX_STEPS: usize = 6;
        let stiffness = gauges.stiffness[Resource::Failover] as f32;
        let (softness, max_price) = (1.0 / stiffness, gauges.max_price(Resource::Failover) as f32);
        self.half_stiffness = stiffness / 2.0;
        for (heir, pairs) in self.pairs.chunks_mut(self.brokers.max(1)).enumerate() {
            if self.allowed[heir].is_infinite() {
                pairs.iter_mut().for_each(|pair| pair.offset = -f32::MAX / 2.0);
                continue;
            }
            let mut largest = 0.0;
            for pair in pairs.iter_mut() {
                pair.offset = if pair.price < max_price { pair.price } else { max_price } * softness;
                largest =
                    if pair.handed + pair.offset > largest { pair.handed + pair.offset } else { largest };
            }
            let spare = (self.allowed[heir] - gauges.shifted(heir, Resource::Failover)) as f32;
            let mut reserve = (spare + largest) / 2.0;
            for _ in (0..MAX_STEPS).take_while(|_| largest > spare) {
                let over = pairs.iter().map(|pair| pair.handed + pair.offset).filter(|&it| it > reserve);
                let (sum, count) = over.fold((spare, 1.0), |(sum, count), it| (sum + it, count + 1.0));
                if sum / count <= reserve {
                    break;
                }
                reserve = sum / count;
            }
            for pair in pairs {
                let furthest = max_price * softness - pair.handed;
                pair.offset = if pair.offset - reserve < furthest { pair.offset - reserve } else { furthest };
            }
            gauges.bands[heir].high[Resource::Failover] = self.allowed[heir] - f64::from(reserve);
        }
    }
}
