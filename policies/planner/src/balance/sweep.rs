//! Single moves: every item in turn goes wherever it gains most.

use super::Board;
use super::floors::{Floor, Floors};
use super::state::{MIN_STEP, Pulls, State};
use crate::site::Node;
use crate::targets::Profile;

/// The part of a move's price that is waived or added for each item by which it evens out its topic.
/// Together with the board's own bias it stays below the price, so it only chooses between moves.
const TOPIC_BIAS: f64 = 0.1;
/// How many items on a crowded broker are compared to pick the one that leaves.
const CANDIDATES: usize = 6;

/// The topic at hand.
struct Focus<'a> {
    topic: usize,
    profile: &'a Profile,
    counts: &'a mut [u32],
}

impl Focus<'_> {
    /// The bias against a broker's `nth` item of the topic.
    #[inline(always)]
    fn bias(nth: u32, ideal: f32) -> f64 {
        TOPIC_BIAS * (f64::from(nth) - 0.5 - f64::from(ideal)).clamp(-1.5, 1.5)
    }

    #[inline(always)]
    fn bias_at(&self, node: Node, arriving: u32) -> f64 {
        Self::bias(self.counts[node.index()] + arriving, self.profile.ideal[node.index()])
    }

    #[inline(always)]
    fn has_room(&self, node: Node) -> bool {
        self.counts[node.index()] < self.profile.cap[node.index()]
    }

    fn is_crowded(&self, node: Node) -> bool {
        self.counts[node.index()] > self.profile.cap[node.index()]
    }
}

impl<B: Board> State<'_, B> {
    /// Visits every item once, while the pulls rise evenly to `last`.
    pub fn sweep(&mut self, last: Pulls) {
        let (first, targets) = (self.pulls, self.targets);
        let per_item = 1.0 / self.board.positions().len() as f64;
        let mut counts = vec![0; self.nodes()];
        let (mut floors, mut stale) = (self.floors(), 0);
        for topic in 0..targets.topics() {
            let Some(profile) = targets.profile(topic) else { continue };
            self.count_topic(topic, &mut counts);
            self.board.enter_topic(topic);
            let mut focus = Focus { topic, profile, counts: &mut counts };
            for item in self.board.items(topic) {
                if item % 16 == 0 {
                    let progress = item as f64 * per_item;
                    self.pulls.weight = first.weight + (last.weight - first.weight) * progress;
                    self.pulls.count = first.count + (last.count - first.count) * progress;
                }
                if !self.board.is_movable(item) {
                    continue;
                }
                if let Some((_, to)) = self.best_move(&focus, &floors, item, -MIN_STEP) {
                    self.shift(&mut focus, item, to);
                    stale += 1;
                    if stale * 8 > self.nodes() {
                        self.refresh(&mut floors);
                        stale = 0;
                    }
                } else if let Some(home) = self.capped_home(&focus, item) {
                    self.trade_places(topic, item, home);
                }
            }
        }
        self.pulls = last;
    }

    /// Where a moved item came from, if its topic is at its cap there or here. Only a trade can then change
    /// which item moves.
    #[inline(always)]
    fn capped_home(&self, focus: &Focus<'_>, item: usize) -> Option<Node> {
        let shortlist = self.board.shortlist(item);
        if shortlist.is_empty() || self.board.is_free_at(item, self.at(item)) {
            return None;
        }
        let is_full = !focus.has_room(self.at(item));
        let blocked = |&node: &Node| {
            (is_full || !focus.has_room(node))
                && self.board.is_free_at(item, node)
                && self.board.allows(item, node)
        };
        shortlist.iter().copied().find(blocked)
    }

    /// Brings topics under their caps, whatever that costs. Returns whether some are still above.
    pub fn spread_topics(&mut self) -> bool {
        let targets = self.targets;
        let mut counts = vec![0; self.nodes()];
        let (mut floors, mut any_crowded) = (self.floors(), false);
        for topic in 0..targets.topics() {
            let Some(profile) = targets.profile(topic) else { continue };
            self.count_topic(topic, &mut counts);
            let mut focus = Focus { topic, profile, counts: &mut counts };
            let crowded = |&item: &usize| focus.is_crowded(self.at(item)) && self.board.is_movable(item);
            let mut items: Vec<_> = self.board.items(topic).filter(crowded).collect();
            if items.is_empty() {
                continue;
            }
            self.board.enter_topic(topic);
            self.refresh(&mut floors);
            items.sort_by_key(|&item| self.at(item));
            let groups: Vec<_> =
                items.chunk_by(|&a, &b| self.at(a) == self.at(b)).map(<[_]>::to_vec).collect();
            let stuck: Vec<_> =
                groups.into_iter().filter_map(|items| self.thin_out(&mut focus, &floors, items)).collect();
            for node in stuck {
                while focus.is_crowded(node) && self.chain_topic(topic, node) {
                    self.count_topic(topic, focus.counts);
                }
                any_crowded |= focus.is_crowded(node);
            }
        }
        any_crowded
    }

    /// Takes back moves, the dearest first, wherever both brokers stay within `aim`.
    pub fn take_back(&mut self, aim: f64) {
        let mut paid = Vec::new();
        for topic in 0..self.targets.topics() {
            let returnable = |&item: &usize| {
                let (from, weight) = (self.at(item), self.weight_of(item));
                self.board.is_movable(item)
                    && self.cost(item, from) > 0.0
                    && self.can_bear(from, weight, -1.0, aim)
            };
            paid.extend(
                self.board.items(topic).filter(returnable).map(|item| (self.board.price(item), topic, item)),
            );
        }
        paid.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, topic, item) in paid {
            let weight = self.weight_of(item);
            if !self.can_bear(self.at(item), weight, -1.0, aim) {
                continue;
            }
            let home = self.board.shortlist(item).iter().find(|&&to| {
                self.board.is_free_at(item, to)
                    && self.can_bear(to, weight, 1.0, aim)
                    && self.board.allows(item, to)
                    && !self.is_full(topic, to)
            });
            if let Some(&to) = home {
                self.apply(topic, item, to);
            }
        }
    }

    fn can_bear(&self, node: Node, weight: f64, sign: f64, aim: f64) -> bool {
        self.weight.can_bear(node, sign * weight, aim) && self.count.can_bear(node, sign, aim)
    }

    /// Moves some of one broker's `items` away. Returns the broker if it is still crowded.
    fn thin_out(&mut self, focus: &mut Focus<'_>, floors: &Floors, mut items: Vec<usize>) -> Option<Node> {
        let node = self.at(*items.first()?);
        while focus.is_crowded(node) {
            if items.is_empty() {
                return Some(node);
            }
            let start = items.len().saturating_sub(CANDIDATES);
            let moves = (start..items.len())
                .filter_map(|at| Some((at, self.best_move(focus, floors, items[at], f64::MAX)?)));
            // Of moves that pay, the best for its price, or the lightest would always go; of the rest, the cheapest.
            let rank = |&(at, (change, _)): &(usize, (f64, Node))| {
                if change < 0.0 { change / self.board.price(items[at]) } else { change }
            };
            match moves.min_by(|a, b| rank(a).total_cmp(&rank(b))) {
                Some((at, (_, to))) => self.shift(focus, items.swap_remove(at), to),
                None => items.truncate(start),
            }
        }
        None
    }

    fn shift(&mut self, focus: &mut Focus<'_>, item: usize, to: Node) {
        focus.counts[self.at(item).index()] -= 1;
        focus.counts[to.index()] += 1;
        self.apply(focus.topic, item, to);
    }

    /// The item's best move and what it does to the objective, if that is less than `below`.
    #[inline(always)]
    fn best_move(&self, focus: &Focus<'_>, floors: &Floors, item: usize, below: f64) -> Option<(f64, Node)> {
        let board = &*self.board;
        let (from, weight, price) = (self.at(item), self.weight_of(item), board.price(item));
        let shortlist = board.shortlist(item);
        let paid = !shortlist.is_empty() && !board.is_free_at(item, from);
        let charge = if paid { 1.0 } else { board.unease(item, from) };
        let leaving = self.strain(from, weight, -1.0) - price * (charge + focus.bias_at(from, 0));
        let (mut least, mut best) = (below - leaving, None);

        for &to in shortlist.iter().filter(|&&to| to != from) {
            let strain = self.strain(to, weight, 1.0) + price * focus.bias_at(to, 1);
            let free = board.is_free_at(item, to);
            let arriving = strain + price * if free { board.unease(item, to) } else { 1.0 };
            if arriving < least
                && (free || paid || self.may_spend)
                && focus.has_room(to)
                && board.allows(item, to)
            {
                (least, best) = (arriving, Some(to));
            }
        }

        let cheapest = price * (1.0 + Focus::bias(1, focus.profile.largest_ideal));
        let promising = |floor: &Floor, least| {
            floor.strain(self.pulls, weight) + cheapest < least && board.weight(item) <= floor.room
        };
        if (paid || self.may_spend) && promising(&floors.floor, least) {
            for (lane, groups) in board.lanes().iter().zip(&floors.parts) {
                if !promising(&groups.floor, least) || !board.may_use(item, lane) {
                    continue;
                }
                for group in &groups.parts {
                    if !promising(&group.floor, least) {
                        continue;
                    }
                    for &to in &group.parts {
                        let strain = self.strain(to, weight, 1.0);
                        if strain + cheapest < least {
                            let arriving = strain + price * (1.0 + focus.bias_at(to, 1));
                            if arriving < least && focus.has_room(to) && board.allows(item, to) {
                                (least, best) = (arriving, Some(to));
                            }
                        }
                    }
                }
            }
        }
        best.map(|to| (least + leaving, to))
    }
}
