//! Chains: a surplus is handed on from broker to broker until it reaches one with room.

use super::Board;
use super::state::{MIN_STEP, State};
use crate::site::Node;

/// How many moves one search for a topic, or all those of a pass over counts, may consider.
const WORK: usize = 400_000;

#[derive(Clone, Copy)]
struct Link {
    topic: usize,
    item: usize,
    from: Node,
    to: Node,
    /// The cost of the chain up to here, with a guess at how much it upsets the weights.
    total: f64,
}

type Shelves = [Vec<(u32, u32)>];

impl<B: Board> State<'_, B> {
    /// Takes one item of the topic off `node`, though every broker that it could go to is at its cap.
    pub fn chain_topic(&mut self, topic: usize, node: Node) -> bool {
        let shelves = self.shelves(std::iter::once(topic));
        let chain =
            self.find_chain(&shelves, node, &mut { WORK }, |_, _| true, |end| !self.is_full(topic, end));
        chain.is_some_and(|chain| self.follow(&chain, f64::INFINITY))
    }

    /// Evens out counts between brokers that share no item.
    pub fn chain_counts(&mut self, aim: f64) {
        let is_off = |state: &Self, node| state.count.off(node, aim) > 1.0;
        let mut nodes = self.targets.nodes.clone();
        if !nodes.iter().any(|&node| is_off(self, node)) {
            return;
        }
        nodes.sort_by(|&a, &b| self.count.of(b).error.total_cmp(&self.count.of(a).error));
        let mut shelves = self.shelves(0..self.targets.topics());
        let mut work = WORK;
        for start in nodes {
            while work > 0 {
                let helps = |end| {
                    let strain = self.count.strain(start, -1.0) + self.count.strain(end, 1.0);
                    (is_off(self, start) || is_off(self, end)) && strain < -MIN_STEP
                };
                if !self.targets.nodes.iter().any(|&end| end != start && helps(end)) {
                    break;
                }
                let chain =
                    self.find_chain(&shelves, start, &mut work, |topic, to| !self.is_full(topic, to), helps);
                let Some(chain) = chain.filter(|chain| self.follow(chain, -MIN_STEP)) else { break };
                for link in chain {
                    shelves[link.to.index()].push((link.topic as u32, link.item as u32));
                }
            }
        }
    }

    /// One of the shortest chains, last link first.
    fn find_chain(
        &self,
        shelves: &Shelves,
        start: Node,
        work: &mut usize,
        admits: impl Fn(usize, Node) -> bool,
        ends: impl Fn(Node) -> bool,
    ) -> Option<Vec<Link>> {
        let mut links: Vec<Option<Link>> = vec![None; self.nodes()];
        let mut settled = vec![false; self.nodes()];
        let mut frontier = vec![start];
        while !frontier.is_empty() {
            frontier.iter().for_each(|node| settled[node.index()] = true);
            let mut reached = Vec::new();
            for from in frontier {
                let (so_far, arrived) =
                    links[from.index()].map_or((0.0, 0.0), |l| (l.total, self.weight_of(l.item)));
                for (topic, item) in shelves[from.index()].iter().map(|&(t, i)| (t as usize, i as usize)) {
                    *work = work.checked_sub(1)?;
                    if self.at(item) != from {
                        continue;
                    }
                    let upset = self.pulls.weight * self.weight.strain(from, arrived - self.weight_of(item));
                    let lanes = self.board.lanes().iter().filter(|lane| self.board.may_use(item, lane));
                    for &to in self.board.shortlist(item).iter().chain(lanes.flat_map(|lane| &lane.nodes)) {
                        *work = work.saturating_sub(1);
                        let Some(cost) = self.added_cost(item, to).filter(|_| !settled[to.index()]) else {
                            continue;
                        };
                        let landing = self.pulls.weight * self.weight.strain(to, self.weight_of(item));
                        let link = Link { topic, item, from, to, total: so_far + upset + cost };
                        let known = links[to.index()];
                        let worse = |known: Link| {
                            let known_landing =
                                self.pulls.weight * self.weight.strain(to, self.weight_of(known.item));
                            known.total + known_landing > link.total + landing
                        };
                        if known.is_none_or(worse) && admits(topic, to) {
                            reached.extend(known.is_none().then_some(to));
                            links[to.index()] = Some(link);
                        }
                    }
                }
            }
            let last = reached.iter().filter(|&&node| ends(node)).filter_map(|node| links[node.index()]);
            let total = |link: &Link| link.total + self.strain(link.to, self.weight_of(link.item), 1.0);
            if let Some(last) = last.min_by(|a, b| total(a).total_cmp(&total(b))) {
                return Some(std::iter::successors(Some(last), |link| links[link.from.index()]).collect());
            }
            frontier = reached;
        }
        None
    }

    /// Makes the moves, and takes them back if one spoils another or the objective changes by `below` or more.
    fn follow(&mut self, chain: &[Link], below: f64) -> bool {
        let (mut done, mut change) = (0, 0.0);
        for link in chain {
            let Some(cost) = self.added_cost(link.item, link.to) else { break };
            change += cost + self.apply(link.topic, link.item, link.to);
            done += 1;
        }
        let kept = done == chain.len() && change < below;
        if !kept {
            for link in chain[..done].iter().rev() {
                self.apply(link.topic, link.item, link.from);
            }
        }
        kept
    }
}
