//! The course of a search: in which order partitions take their turns, how the penalty hardens, and when it ends.
//!
//! In the first sweep, each broker has to be only as far towards its bands as the sweep is through the load. So every
//! topic gives its part, and one sweep comes close. After each *epoch*, some turns for each broker, prices follow the
//! loads, and the penalty of a resource that is still uneven gets stiffer.

use super::offers::Dice;
use super::visit::{REORDER_COST, Scratch};
use super::{ENOUGH, Search, Spending, Standing};
use crate::disks::Disks;
use crate::layout::Layout;
use crate::resource::{Resource, Terms, Vector};

const EPOCH_TURNS_PER_BROKER: usize = 64;
/// A search is paced for this many turns, but no fewer and no more sweeps than these.
const TURNS: f64 = 1e6;
const SWEEPS: (f64, f64) = (4.0, 300.0);
/// From this many partitions on, a sweep takes long enough to be sparing with them.
const LARGE: usize = 50_000;
/// The penalty gets this many times as stiff over that time, and no stiffer.
const HARDENING: f64 = 60.0;
/// The most partitions that should change their leader though it keeps its replica, as a part of all.
const MAX_REORDERED: f64 = 0.078;

/// The layout that came nearest to even.
pub struct Best<'s> {
    pub layout: Layout,
    pub disks: Disks<'s>,
    pub standing: Standing,
    rank: Rank,
}

/// The error, whether too many partitions are reordered, and the cost.
type Rank = (f64, bool, f64);

struct Pace {
    /// Of each epoch.
    turns: usize,
    growth: f64,
    /// How many the search is paced for.
    epochs: usize,
    /// How many times as stiff as at first each resource is.
    hardness: Vector,
}

/// What the first sweep has yet to deal with.
struct Backlog {
    /// By broker.
    beyond: Vec<Vector>,
    seen: Terms,
}

impl<'s> Search<'_, 's> {
    pub fn run(&mut self) -> Best<'s> {
        let (site, partitions) = (self.site, self.layout.partitions().len());
        let (mut topics, mut dice) = (Vec::from_iter(0..site.cluster.topics.len()), Dice::default());
        (1..topics.len()).for_each(|at| topics.swap(at, dice.below(at + 1)));
        let freedoms: Vec<_> = self.layout.partitions().map(|partition| self.freedom(partition)).collect();
        let turns = (site.hosts.len() * EPOCH_TURNS_PER_BROKER).min(partitions);
        let epochs = (TURNS / partitions as f64).clamp(SWEEPS.0, SWEEPS.1) * partitions as f64 / turns as f64;
        let (growth, hardness) = (HARDENING.powf(1.0 / epochs), Vector::from_fn(|_| 1.0));
        let mut pace = Pace { turns, growth, epochs: epochs as usize, hardness };
        let slice = (site.hosts.len() * 2).max(partitions / 256).min(turns);

        // Where replicas are dropped, the choice of which may do all that is needed.
        self.puts_off_copies = self.layout.nodes.len() < self.base.nodes.len();
        let mut backlog = Backlog { beyond: self.gauges.beyond(), seen: Terms::default() };
        self.defer(&backlog);
        self.renegotiate();
        let (mut best, mut scratch) = (self.keep(), Scratch::default());
        let (mut turn, mut gained_at, mut even_at) = (0, 0, None);
        for &topic in topics.iter().cycle() {
            self.enter(topic);
            for partition in site.cluster.topics[topic].partitions.clone() {
                // On a large cluster, a part of the light partitions is enough to make up for what a sweep has left.
                let mut is_due = || {
                    let is_changed = self.layout.of(partition) != self.base.of(partition);
                    self.is_pressing(partition) || dice.below(if is_changed { 2 } else { 6 }) == 0
                };
                if let Some(may_move) =
                    freedoms[partition].filter(|_| partitions < LARGE || turn < partitions || is_due())
                {
                    self.visit(partition, may_move, &mut scratch);
                }
                turn += 1;
                if turn <= partitions {
                    backlog.seen.add(&self.targets.weights.of(
                        site,
                        partition,
                        self.layout.of(partition).len(),
                    ));
                    if turn % slice == 0 || turn == partitions {
                        self.defer(&backlog);
                        self.redraw();
                    }
                }
                if turn % pace.turns != 0 {
                    continue;
                }
                let (epoch, standing, rank) = (turn / pace.turns, self.standing(ENOUGH), self.rank());
                if rank < best.rank {
                    gained_at = if rank.0 < best.rank.0 * 0.9 { epoch } else { gained_at };
                    best = self.keep();
                }
                if standing.error() == 0.0 && !self.reorders_too_many() {
                    even_at.get_or_insert(epoch);
                }
                // Once even, a few more sweeps under a softer penalty take back what was not needed.
                let is_done = even_at
                    .is_some_and(|at| epoch >= at + pace.epochs / if partitions < LARGE { 3 } else { 10 });
                if even_at.is_some() {
                    self.soften(&mut pace, &standing);
                }
                if is_done || epoch >= (gained_at + pace.epochs).clamp(pace.epochs * 2, pace.epochs * 3) {
                    return best;
                }
                self.puts_off_copies &= epoch < pace.epochs / 4 || even_at.is_some();
                self.harden(&mut pace, &standing, turn > partitions);
            }
        }
        best
    }

    /// Lets the brokers overlook the part of their backlog that belongs to the partitions not yet seen.
    fn defer(&mut self, backlog: &Backlog) {
        /// The backlog is gone a little before the sweep ends, since the loads trail it.
        const HASTE: f64 = 1.1;
        let (seen, all) = (Vector::of(&backlog.seen, &backlog.seen), Vector::of(&self.sums, &self.sums));
        let left =
            Vector::from_fn(
                |it| if all[it] > 0.0 { (1.0 - seen[it] / all[it] * HASTE).max(0.0) } else { 0.0 },
            );
        for (deferred, beyond) in self.gauges.deferred.iter_mut().zip(&backlog.beyond) {
            *deferred = Vector::from_fn(|it| beyond[it] * left[it]);
        }
    }

    fn harden(&mut self, pace: &mut Pace, standing: &Standing, may_stiffen: bool) {
        self.gauges.reprice();
        self.failover.reprice();
        for resource in Resource::ALL {
            if may_stiffen && standing.errors[resource] > 0.0 && pace.hardness[resource] < HARDENING {
                self.gauges.stiffness[resource] *= pace.growth;
                pace.hardness[resource] *= pace.growth;
            }
        }
        let growth = (pace.growth * pace.growth) as f32;
        // A cap on bytes is spent on the loads first.
        if standing.topic_excess != [0, 0] && !self.is_capped {
            self.crowding.harden(growth);
        }
        if self.reorders_too_many() {
            self.reorder_cost = (self.reorder_cost * growth).min(REORDER_COST * 64.0);
        }
        self.renegotiate();
    }

    fn soften(&mut self, pace: &mut Pace, standing: &Standing) {
        for resource in Resource::ALL.into_iter().filter(|&it| standing.errors[it] == 0.0) {
            let factor = pace.growth.powi(4).min(pace.hardness[resource]);
            self.gauges.stiffness[resource] /= factor;
            pace.hardness[resource] /= factor;
        }
        if (self.reordered as f64) < self.sums.count * MAX_REORDERED * 0.97 {
            self.reorder_cost = (self.reorder_cost / pace.growth.powi(8) as f32).max(REORDER_COST);
        }
    }

    fn renegotiate(&mut self) {
        self.failover.negotiate(&mut self.gauges);
        self.redraw();
    }

    fn redraw(&mut self) {
        self.gauges.redraw();
        self.offers.rank(&self.gauges, self.gauges.steps(&self.mean).0);
    }

    /// Only where replicas are copied anyway, so that leadership can go along with them.
    fn reorders_too_many(&self) -> bool {
        /// So few are never too many.
        const HANDFUL: f64 = 20.0;
        self.spending == Spending::Copies
            && self.copies > self.reordered
            && self.reordered as f64 > (self.sums.count * MAX_REORDERED).max(HANDFUL)
    }

    fn rank(&self) -> Rank {
        let cost = self.copied + self.reordered as f64 * f64::from(REORDER_COST);
        (self.standing(1.0).error(), self.reorders_too_many(), cost)
    }

    fn keep(&self) -> Best<'s> {
        Best {
            layout: self.layout.clone(),
            disks: self.disks.clone(),
            standing: self.standing(1.0),
            rank: self.rank(),
        }
    }

    /// Whether the partition's replicas may move; `None` if not even their order may change.
    fn freedom(&self, partition: usize) -> Option<bool> {
        let (site, row) = (self.site, self.layout.of(partition));
        let is_open = site.conditions[partition].may_change()
            && site.cluster.min_isr[partition].is_some()
            && !site.kafka_refuses(row)
            && (self.spending > Spending::Nothing || row != self.base.of(partition));
        is_open.then(|| {
            !site.goal.leaders_only
                && !self.only_reorders
                && site.is_stable(partition, row)
                && !site.is_fixed(partition, row)
        })
    }
}
