//! Swaps: two brokers trade items, which shifts the difference in weight and leaves their counts alone.

use super::Board;
use super::state::{MIN_STEP, State};
use crate::site::Node;

/// How many items each side puts forward, of those that cost something to move and of those that do not.
const OFFERS: usize = 48;
/// How many brokers that have something to trade are tried for one swap.
const PARTNERS: usize = 4;
const SWAPS_PER_BROKER: usize = 4;
/// A pass may look at this many items beyond what one sweep does.
const EXTRA_WORK: usize = 200_000;

#[derive(Clone, Copy)]
struct Offer {
    topic: usize,
    item: usize,
    weight: f64,
    cost: f64,
}

struct Swap {
    change: f64,
    partner: Node,
    given: Offer,
    taken: Offer,
}

type Shelves = [Vec<(u32, u32)>];

impl<B: Board> State<'_, B> {
    pub fn swap(&mut self, aim: f64) {
        let off = |state: &Self, node| state.weight.off(node, aim).max(state.count.off(node, aim));
        let mut nodes: Vec<_> =
            self.targets.nodes.iter().copied().filter(|&node| off(self, node) > 1.0).collect();
        if nodes.is_empty() || self.weight.gap() == 0.0 {
            return;
        }
        nodes.sort_by(|&a, &b| off(self, b).total_cmp(&off(self, a)));
        let mut shelves = self.shelves(0..self.targets.topics());
        let mut work = self.board.positions().len() + EXTRA_WORK;
        for node in nodes {
            for _ in 0..SWAPS_PER_BROKER {
                self.turn += 1;
                let Some(swap) = self.best_swap(&shelves, node, &mut work) else { break };
                let Swap { partner, given, taken, .. } = swap;
                if !self.exchange((given.topic, given.item), (taken.topic, taken.item)) {
                    continue;
                }
                shelves[partner.index()].push((given.topic as u32, given.item as u32));
                shelves[node.index()].push((taken.topic as u32, taken.item as u32));
                if off(self, node) <= 1.0 {
                    break;
                }
            }
        }
    }

    /// Lets `item` go back to `home` if another of its topic would do better to move in its stead.
    pub fn trade_places(&mut self, topic: usize, item: usize, home: Node) {
        /// How far to either side it looks, in items for each broker.
        const REACH: usize = 16;
        let (away, items, reach) = (self.at(item), self.board.items(topic), REACH * self.nodes());
        let near = item.saturating_sub(reach).max(items.start)..(item + reach).min(items.end);
        let (weight, refund) = (self.weight_of(item), self.board.price(item));
        let mut best = (-MIN_STEP, None);
        for other in
            near.filter(|&other| self.board.positions()[other] == home && self.board.is_movable(other))
        {
            let shifted = weight - self.weight_of(other);
            let strain = self.weight.strain(away, -shifted) + self.weight.strain(home, shifted);
            let unease = refund * (self.board.unease(item, home) - self.board.unease(other, home));
            let cost = self.cost(other, away) - self.cost(other, home) - refund;
            let change = self.pulls.weight * strain + cost + unease;
            // Under a weak pull, trading down always pays. It would leave the receivers with only the topic's
            // smallest partitions, and so unable to take their share of its traffic.
            if change < best.0
                && strain < 0.0
                && (self.may_spend || cost <= 0.0)
                && self.board.allows(other, away)
            {
                best = (change, Some(other));
            }
        }
        if let (_, Some(other)) = best {
            self.exchange((topic, item), (topic, other));
        }
    }

    /// Each item goes where the other is, unless the first move spoils the second.
    fn exchange(&mut self, (topic, item): (usize, usize), (other_topic, other): (usize, usize)) -> bool {
        let (here, there) = (self.at(item), self.at(other));
        self.apply(topic, item, there);
        let allowed = self.board.allows(other, here);
        if allowed {
            self.apply(other_topic, other, here)
        } else {
            self.apply(topic, item, here)
        };
        allowed
    }

    fn best_swap(&self, shelves: &Shelves, node: Node, work: &mut usize) -> Option<Swap> {
        let contrast = |other: Node| (self.weight.of(other).error - self.weight.of(node).error).abs();
        let mut partners: Vec<_> =
            self.targets.nodes.iter().copied().filter(|&other| other != node).collect();
        partners.sort_by(|&a, &b| contrast(b).total_cmp(&contrast(a)));
        let (mut best, mut tried) = (None::<Swap>, 0);
        for partner in partners {
            if *work == 0 || tried >= PARTNERS && best.is_some() || tried >= 4 * PARTNERS {
                break;
            }
            let gives = self.offers(shelves, node, partner, work);
            let takes = if gives.is_empty() { Vec::new() } else { self.offers(shelves, partner, node, work) };
            tried += usize::from(!takes.is_empty());
            *work = work.saturating_sub(gives.len() * takes.len() / 16);
            for &given in &gives {
                for &taken in &takes {
                    let shifted = given.weight - taken.weight;
                    let strain = self.weight.strain(node, -shifted) + self.weight.strain(partner, shifted);
                    let change = self.pulls.weight * strain + given.cost + taken.cost;
                    if change < best.as_ref().map_or(-MIN_STEP, |best| best.change)
                        && (given.topic == taken.topic
                            || !self.is_full(given.topic, partner) && !self.is_full(taken.topic, node))
                    {
                        best = Some(Swap { change, partner, given, taken });
                    }
                }
            }
        }
        best
    }

    /// A sample of the items that could go from one broker to the other.
    fn offers(&self, shelves: &Shelves, from: Node, to: Node, work: &mut usize) -> Vec<Offer> {
        const MAX_LOOKS: usize = 2048;
        let shelf = &shelves[from.index()];
        let (front, back) = shelf.split_at(self.turn.wrapping_mul(7919) % shelf.len().max(1));
        let (mut offers, mut room) = (Vec::new(), [OFFERS; 2]);
        *work = work.saturating_sub(shelf.len().min(MAX_LOOKS));
        for (topic, item) in back.iter().chain(front).take(MAX_LOOKS).map(|&(t, i)| (t as usize, i as usize))
        {
            if self.at(item) == from
                && let Some(cost) = self.added_cost(item, to)
                && room[usize::from(cost > 0.0)] > 0
            {
                room[usize::from(cost > 0.0)] -= 1;
                offers.push(Offer { topic, item, weight: self.weight_of(item), cost });
            }
        }
        offers
    }
}
