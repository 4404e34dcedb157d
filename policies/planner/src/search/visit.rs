//! One partition's turn: it takes whichever costs least of staying, reordering, and moving one replica.

use wide::f32x8;

use super::{Search, Spending};
use crate::resource::{Resource, Terms, Vector};
use crate::site::{Node, Role};

/// What a copy costs besides its bytes. Like all costs, it is in average replicas copied.
const COPY_COST: f32 = 0.02;
/// For taking leadership from a broker that keeps its replica.
pub const REORDER_COST: f32 = 0.015;
/// For being in the plan at all.
const CHANGE_COST: f32 = 0.002;
/// The part of a copy's cost that is waived if the replica leaves a directory that is too full. It chooses between moves.
const DIR_BIAS: f32 = 0.3;
/// A change must gain this much, or rounding could make two undo each other for ever.
const MIN_GAIN: f32 = 1e-4;
/// In average partitions.
const HEAVY: f64 = 5.0;
const NEVER: f32 = f32::INFINITY;

/// A broker that has the partition or is offered it, and what that adds to the objective.
#[derive(Clone, Copy, Default)]
struct Seat {
    node: Node,
    zone: u16,
    rack: u16,
    /// How many of the partition's replicas are in its rack.
    beside: u16,
    /// The data is there today.
    is_home: bool,
    /// For holding a replica.
    holding: f32,
    /// For leading it too.
    leading: f32,
}

/// Kept between turns, so that none allocates.
#[derive(Default)]
pub struct Scratch {
    seats: Vec<Seat>,
    asked: Vec<Node>,
}

/// The positions of the leader and of its heir, and what the choice adds to the objective.
#[derive(Clone, Copy)]
struct Order {
    leader: usize,
    heir: usize,
    value: f32,
}

/// The partition at hand.
struct Turn<'a> {
    partition: usize,
    home: &'a [Node],
    /// Its first two replicas now.
    leader: Node,
    heir: Option<Node>,
    terms: Terms,
    held: f32x8,
    led: f32x8,
    copy_cost: f32,
    reorder_cost: f32,
}

/// How a set of seats differs from where the partition is today.
#[derive(Clone, Copy)]
struct Change {
    keeps_leader: bool,
    keeps_all: bool,
}

impl Change {
    #[inline(always)]
    fn of(turn: &Turn<'_>, seats: &[Seat]) -> Self {
        let mut change = Self { keeps_leader: false, keeps_all: seats.len() == turn.home.len() };
        for seat in seats {
            change.keeps_leader |= seat.node == turn.home[0];
            change.keeps_all &= seat.is_home;
        }
        change
    }

    /// The cost of this leader, with the best of heirs.
    #[inline(always)]
    fn cost(self, turn: &Turn<'_>, leader: Node) -> f32 {
        let is_new = leader != turn.home[0];
        CHANGE_COST * f32::from(is_new | !self.keeps_all)
            + turn.reorder_cost * f32::from(is_new & self.keeps_leader)
    }
}

#[inline(always)]
fn least(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

impl Search<'_, '_> {
    /// Whether a turn is likely to do much: the partition is heavy, or has to give way to others of its topic.
    #[inline(always)]
    pub fn is_pressing(&self, partition: usize) -> bool {
        let row = self.layout.of(partition);
        let terms = self.site.cluster.terms(partition, row.len());
        row.iter().fold(self.leader_crowd.is_crowded(row[0]), |any, &node| {
            any | self.replica_crowd.is_crowded(node)
        }) | (terms.size > self.mean.size * HEAVY)
            | (terms.produced > self.mean.produced * HEAVY)
            | (terms.sent > self.mean.sent * HEAVY)
    }

    pub fn visit(&mut self, partition: usize, may_move: bool, scratch: &mut Scratch) {
        let Scratch { seats, asked } = scratch;
        let home = self.base.of(partition);
        // With the usual lengths known, the compiler unrolls every loop over the replicas.
        match (self.layout.of(partition).len(), home.len()) {
            (3, 3) => self.take_turn(partition, may_move, &home[..3], &mut [Seat::default(); 3], asked),
            (2, 2) => self.take_turn(partition, may_move, &home[..2], &mut [Seat::default(); 2], asked),
            (replicas, _) => {
                seats.resize(replicas, Seat::default());
                self.take_turn(partition, may_move, home, seats, asked);
            }
        }
    }

    #[inline(always)]
    fn take_turn(
        &mut self,
        partition: usize,
        may_move: bool,
        home: &[Node],
        seats: &mut [Seat],
        asked: &mut Vec<Node>,
    ) {
        let row = &self.layout.of(partition)[..seats.len()];
        let terms = self.targets.weights.of(self.site, partition, row.len());
        let (held, led) = self.gauges.steps(&terms);
        let turn = Turn {
            partition,
            home,
            leader: row[0],
            heir: row.get(1).copied(),
            copy_cost: self.site.cluster.sizes[partition] as f32 / (self.mean.size as f32 + 1.0) + COPY_COST,
            reorder_cost: self.reorder_cost,
            terms,
            held,
            led,
        };
        for (at, &node) in row.iter().enumerate() {
            let without = self.gauges.dials[node.index()].at - if at == 0 { held + led } else { held };
            let mut seat = self.seat(&turn, node, without, true);
            seat.leading = self.leading(&turn, node, without);
            seat.beside = self.site.in_rack(row, seat.rack) as u16;
            seats[at] = seat;
        }
        let change = Change::of(&turn, seats);
        let present = Order { leader: 0, heir: 1, value: self.value_of(&turn, seats, change, 0, 1) };
        let mut best = (None, self.best_order(&turn, seats, change, present));
        if may_move
            && (self.spending == Spending::Copies || !change.keeps_all)
            && let Some((at, mut seat)) = self.best_offer(&turn, seats, change, asked, best.1.value)
        {
            seat.leading = self.leading(&turn, seat.node, self.gauges.dials[seat.node.index()].at);
            let old = std::mem::replace(&mut seats[at], seat);
            let to_beat =
                Order { value: best.1.value - (seat.holding - old.holding), leader: usize::MAX, heir: 0 };
            let order = self.best_order(&turn, seats, Change::of(&turn, seats), to_beat);
            if order.leader != usize::MAX {
                best = (Some((at, seat.node)), order);
            }
        }
        if best.0.is_some() || best.1.value < present.value {
            self.apply(&turn, best.0, best.1);
        }
    }

    /// `without` is the broker's dial without this partition. The seat cannot lead until that is worked out too.
    #[inline(always)]
    fn seat(&self, turn: &Turn<'_>, node: Node, without: f32x8, is_there: bool) -> Seat {
        let (dial, host) = (&self.gauges.dials[node.index()], &self.site[node]);
        let is_home = turn.home.iter().fold(false, |found, &it| found | (it == node));
        let is_crowded =
            if is_there { self.replica_crowd.is_crowded(node) } else { self.replica_crowd.is_full(node) };
        let holding = (dial.penalty(without + turn.held) - dial.penalty(without)).reduce_add()
            + turn.copy_cost
                * (f32::from(!is_home)
                    + DIR_BIAS * self.tilt.against(self.site, turn.partition, node, is_there))
            + self.crowding.of(turn.copy_cost) * f32::from(is_crowded);
        Seat { node, zone: host.zone, rack: host.rack, beside: 0, is_home, holding, leading: NEVER }
    }

    #[inline(always)]
    fn leading(&self, turn: &Turn<'_>, node: Node, without: f32x8) -> f32 {
        let (host, leader) = (&self.site[node], &self.site[turn.leader]);
        let is_crowded = if node == turn.leader {
            self.leader_crowd.is_crowded(node)
        } else if host.may_lead
            && leader.alive
            && host.zone == leader.zone
            && (!self.site.lags(turn.partition, node) || node == turn.home[0])
        {
            self.leader_crowd.is_full(node)
        } else {
            return NEVER;
        };
        let (dial, following) = (&self.gauges.dials[node.index()], without + turn.held);
        (dial.penalty(following + turn.led) - dial.penalty(following)).reduce_add()
            + self.crowding.of(turn.reorder_cost) * f32::from(is_crowded)
    }

    /// What these two as leader and heir add to the objective.
    #[inline(always)]
    fn value_of(&self, turn: &Turn<'_>, seats: &[Seat], change: Change, leader: usize, heir: usize) -> f32 {
        let (first, second) = (seats[leader].node, seats.get(heir).map(|seat| seat.node));
        let sent = turn.terms.sent as f32;
        let counted = sent * f32::from((first == turn.leader) & (second == turn.heir));
        let failover = second.map_or(0.0, |second| self.failover.strain(first, second, sent, counted));
        let is_only_change =
            change.keeps_all & (first == turn.home[0]) & (second != turn.home.get(1).copied());
        seats[leader].leading + change.cost(turn, first) + failover + CHANGE_COST * f32::from(is_only_change)
    }

    /// `best`, unless an order is clearly better. Of equal ones, the nearest to that of `seats`.
    #[inline(always)]
    fn best_order(&self, turn: &Turn<'_>, seats: &[Seat], change: Change, mut best: Order) -> Order {
        for leader in 0..seats.len() {
            let floor = seats[leader].leading + change.cost(turn, seats[leader].node);
            let next = usize::from(leader == 0);
            for heir in next..seats.len().max(2) {
                if floor >= best.value - MIN_GAIN {
                    break;
                }
                let may_inherit = |node| self.site[node].may_lead && !self.site.lags(turn.partition, node);
                if heir == next || heir != leader && may_inherit(seats[heir].node) {
                    let value = self.value_of(turn, seats, change, leader, heir);
                    if value < best.value - MIN_GAIN {
                        best = Order { leader, heir, value };
                    }
                }
            }
        }
        best
    }

    /// The most promising broker for one of the replicas, judged without the heir. `to_beat` is the best order's value.
    #[inline(always)]
    fn best_offer(
        &mut self,
        turn: &Turn<'_>,
        seats: &[Seat],
        change: Change,
        asked: &mut Vec<Node>,
        to_beat: f32,
    ) -> Option<(usize, Seat)> {
        asked.clear();
        if !change.keeps_all {
            turn.home.iter().for_each(|&node| asked.push(node));
        }
        let count = if self.is_pressing(turn.partition) { 3 } else { 1 };
        self.offers.pick(self.layout.of(turn.partition), count, asked);
        let (mut lowest, mut best) = (to_beat - MIN_GAIN, None);
        for &node in asked.iter() {
            let rack = self.site[node].rack;
            let (mut is_seated, mut beside) = (false, 0);
            for seat in seats {
                is_seated |= seat.node == node;
                beside += u16::from(seat.rack == rack);
            }
            if is_seated {
                continue;
            }
            let without = self.gauges.dials[node.index()].at;
            let new = self.seat(turn, node, without, false);
            for (at, old) in seats.iter().enumerate() {
                if (old.zone != new.zone) | ((old.rack != rack) & (old.beside <= beside)) {
                    continue;
                }
                let order = if at == 0 || node == turn.home[0] || old.node == turn.home[0] {
                    let keeps_leader =
                        node == turn.home[0] || change.keeps_leader && old.node != turn.home[0];
                    let cost = |node| turn.reorder_cost * f32::from(keeps_leader & (node != turn.home[0]));
                    let others =
                        seats.iter().filter(|it| it.node != old.node).map(|it| it.leading + cost(it.node));
                    others.fold(self.leading(turn, node, without) + cost(node), least)
                } else {
                    least(seats[0].leading + change.cost(turn, seats[0].node) - CHANGE_COST, to_beat)
                };
                let value = new.holding - old.holding + order;
                if value < lowest && self.allows(turn, old, &new) {
                    (lowest, best) = (value, Some((at, new)));
                }
            }
        }
        best
    }

    /// The hard rules, but for the racks and the limits on traffic.
    fn allows(&self, turn: &Turn<'_>, old: &Seat, new: &Seat) -> bool {
        let (site, partition) = (self.site, turn.partition);
        let may_copy = self.spending == Spending::Copies
            && !self.puts_off_copies
            && self.disks.can_afford(site.cluster.sizes[partition]);
        site[old.node].role == Role::Receives
            && site[new.node].role == Role::Receives
            && (may_copy || new.is_home || !old.is_home)
            && self.disks.has_room(partition, new.node)
            && !site.is_last_source(partition, old.node)
            && !site.lags(partition, new.node)
    }

    #[inline(never)]
    fn apply(&mut self, turn: &Turn<'_>, moved: Option<(usize, Node)>, order: Order) {
        let (site, slots) = (self.site, self.layout.slots_of(turn.partition));
        let nothing = Terms::default();
        let (held, led) = (Vector::of(&turn.terms, &nothing), Vector::of(&nothing, &turn.terms));
        let leader = moved.filter(|&(at, _)| at == order.leader).map(|(_, node)| node);
        let leader = leader.unwrap_or(self.layout.nodes[slots.start + order.leader]);
        if site.has_limits {
            let gains = |node: Node| {
                let mut gain = if moved.is_some_and(|(_, to)| to == node) { held } else { Vector::default() };
                gain.add(&led, f64::from(node == leader && node != turn.leader));
                (node, gain)
            };
            let overloads = |(node, gain): (Node, Vector)| {
                let (load, limits) = (&self.gauges.loads[node.index()], &site[node].limits);
                Resource::ALL.into_iter().any(|it| gain[it] > 0.0 && load[it] + gain[it] > limits[it])
            };
            if moved.map(|(_, node)| node).into_iter().chain([leader]).map(gains).any(overloads) {
                return;
            }
        }

        let row = &mut self.layout.nodes[slots];
        let is_reordered = |row: &[Node]| row[0] != turn.home[0] && row.contains(&turn.home[0]);
        self.reordered -= usize::from(is_reordered(row));
        if let Some((at, to)) = moved {
            let from = std::mem::replace(&mut row[at], to);
            self.disks.remove(turn.partition, from, turn.home);
            self.disks.add(turn.partition, to, turn.home);
            self.gauges.add(from, &held, turn.held, -1.0);
            self.gauges.add(to, &held, turn.held, 1.0);
            self.replica_crowd.shift(from, to);
            let copies = f32::from(turn.home.contains(&from)) - f32::from(turn.home.contains(&to));
            self.copied += f64::from(turn.copy_cost * copies);
            self.copies = self.copies.saturating_add_signed(copies as isize);
            self.tilt.add(site, turn.partition, from, -1.0);
            self.tilt.add(site, turn.partition, to, 1.0);
        }
        if leader != turn.leader {
            self.gauges.add(turn.leader, &led, turn.led, -1.0);
            self.gauges.add(leader, &led, turn.led, 1.0);
            self.leader_crowd.shift(turn.leader, leader);
        }
        if let Some(old_heir) = turn.heir {
            let heir = row[order.heir];
            row.swap(0, order.leader);
            row.swap(1, if order.heir == 0 { order.leader } else { order.heir });
            if row.len() > 3 {
                crate::layout::sort_followers(site, turn.home, leader, &mut row[2..]);
            }
            self.failover.add(turn.leader, old_heir, -turn.terms.sent as f32);
            self.failover.add(leader, heir, turn.terms.sent as f32);
        }
        self.reordered += usize::from(is_reordered(row));
    }
}
