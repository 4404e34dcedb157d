//! Brings every broker's load into its bands, at the least cost.
//!
//! It minimises the cost of the changes plus a penalty on each broker that is outside a band. Partitions take turns,
//! and each may change its mind in every sweep: going back refunds its cost. `gauges` has the penalty, `visit` one
//! turn, and `course` the sweeps.

mod course;
mod crowd;
mod failover;
mod gauges;
mod offers;
mod visit;

use self::crowd::{Crowd, Crowding};
use self::failover::Failover;
use self::gauges::{Band, Gauges};
use self::offers::Offers;
use crate::dirs::Tilt;
use crate::disks::Disks;
use crate::layout::Layout;
use crate::loads;
use crate::resource::{Aim, Carrier, Resource, Terms, Vector};
use crate::site::Site;
use crate::targets::Targets;

/// The part of a tolerance that the search aims for, and the part at which it stops. The rest keeps ordinary growth
/// from calling for the next plan.
const AIM: f64 = 0.8;
const ENOUGH: f64 = 0.95;
/// The part of its usual price that a broker charges at first, for each heavy partition that it is outside a band.
const FIRST_STIFFNESS: f64 = 0.2;

/// What a search may add to the plan. It may always change what is in the plan already.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spending {
    Nothing,
    Reorders,
    Copies,
}

pub struct Outcome {
    /// Nothing more is to be done.
    pub is_even: bool,
    /// What the goal and its trigger allow.
    pub triggered: Spending,
    /// How many replicas, and how many leaders, are beyond their topic's cap.
    pub topic_excess: [u64; 2],
}

struct Search<'a, 's> {
    site: &'s Site<'s>,
    /// Where the data and the leaders are.
    base: &'a Layout,
    targets: &'a Targets,
    layout: Layout,
    disks: Disks<'s>,
    spending: Spending,
    gauges: Gauges,
    failover: Failover,
    replica_crowd: Crowd<'a>,
    leader_crowd: Crowd<'a>,
    crowding: Crowding,
    offers: Offers,
    tilt: Tilt,
    /// Of an average partition, and of all.
    mean: Terms,
    sums: Terms,
    /// For taking leadership from a broker that keeps its replica, and how many partitions do.
    reorder_cost: f32,
    reordered: usize,
    /// How many replicas are copied, and what the search has added to their cost.
    copies: usize,
    copied: f64,
    /// Whether the cap on bytes keeps the disks from getting even.
    is_capped: bool,
    puts_off_copies: bool,
    /// No replica changes broker, not even to take a copy back.
    only_reorders: bool,
}

/// Improves `layout`, in which the hard rules are met already.
pub fn improve<'s>(
    site: &'s Site<'s>,
    base: &Layout,
    targets: &Targets,
    layout: &mut Layout,
    disks: &mut Disks<'s>,
) -> Outcome {
    let mut search = Search::new(site, base, targets, layout.clone(), disks.clone());
    let triggered = search.trigger();
    search.spending = triggered;
    let start = search.standing(1.0);
    // Copies are for the replicas' own resources and for limits. Leaders alone are not worth one.
    let is_of_replicas = |it: &Resource| it.row().carrier == Carrier::Replica;
    let calls_for_copies = start.topic_excess[0] > 0
        || Resource::ALL.iter().filter(|it| is_of_replicas(it)).any(|&it| start.errors[it] > 0.0)
        || search.is_over_a_limit();
    if !calls_for_copies && layout == base {
        search.spending = triggered.min(Spending::Reorders);
    }
    let is_idle = search.spending == Spending::Nothing && layout == base;
    let mut outcome = Outcome { is_even: true, triggered, topic_excess: start.topic_excess };
    if is_idle || start.error() == 0.0 && layout == base {
        return outcome;
    }

    let best = search.run();
    outcome.is_even = best.standing.error() == 0.0;
    let is_no_worse = best.standing.error() <= start.error();
    if outcome.is_even || best.standing.is_clearly_better(&start) || is_no_worse && layout != base {
        (*layout, *disks, outcome.topic_excess) = (best.layout, best.disks, best.standing.topic_excess);
    }
    outcome
}

/// Evens out the leaders over the replicas that `layout` has. Returns whether it changed any.
pub fn even_out_leaders<'s>(
    site: &'s Site<'s>,
    base: &Layout,
    layout: &mut Layout,
    disks: &Disks<'s>,
) -> bool {
    let targets = Targets::without_copies(site, layout);
    let mut search = Search::new(site, base, &targets, layout.clone(), disks.clone());
    (search.spending, search.only_reorders) = (Spending::Reorders, true);
    let start = search.standing(1.0);
    let best = (start.error() > 0.0).then(|| search.run());
    let better = best.filter(|best| best.standing.is_clearly_better(&start));
    better.map(|best| *layout = best.layout).is_some()
}

/// How far a layout is from even, as far as the search may mend that.
#[derive(Clone, Copy)]
struct Standing {
    /// For each resource, how far the brokers are beyond their bands, in tolerances.
    errors: Vector,
    topic_excess: [u64; 2],
    spending: Spending,
}

impl Standing {
    fn error(&self) -> f64 {
        // A failure may never come, so the loads of today go first.
        let weight = |resource| if resource == Resource::Failover { 0.3 } else { 1.0 };
        let loads: f64 = Resource::ALL.into_iter().map(|it| self.errors[it] * weight(it)).sum();
        let [replicas, leaders] = self.topic_excess.map(|it| it as f64 / 2.0);
        loads + leaders + if self.spending == Spending::Reorders { 0.0 } else { replicas }
    }

    /// A result that is not even must gain this part of the error, and this much of it, to be worth carrying out.
    fn is_clearly_better(&self, other: &Self) -> bool {
        other.error() - self.error() > (other.error() * 0.05).max(1.0)
    }
}

impl<'a, 's> Search<'a, 's> {
    fn new(
        site: &'s Site<'s>,
        base: &'a Layout,
        targets: &'a Targets,
        layout: Layout,
        disks: Disks<'s>,
    ) -> Self {
        let (mut sums, mut squares) = (Terms::default(), Terms::default());
        let (mut reordered, mut copies) = (0, 0);
        for partition in layout.partitions() {
            let (row, home) = (layout.of(partition), base.of(partition));
            let terms = targets.weights.of(site, partition, row.len());
            sums.add(&terms);
            squares.add(&terms.combine(&terms, |a, b| a * b));
            reordered += usize::from(row[0] != home[0] && row.contains(&home[0]));
            copies += row.iter().filter(|&node| home.iter().all(|it| it != node)).count();
        }
        let ratio = |a: f64, b: f64| if b > 0.0 { a / b } else { 0.0 };
        let mean = sums.combine(&sums, |sum, _| ratio(sum, sums.count));
        // The partition that an average byte is in. It is the heavy ones that a stiff penalty holds still.
        let heavy = squares.combine(&sums, ratio);
        let (unit, heavy) = (Vector::of(&mean, &mean), Vector::of(&heavy, &heavy));
        let stiffness =
            Vector::from_fn(|it| ratio(FIRST_STIFFNESS * it.row().usual_price, unit[it] * heavy[it]));
        let max_price = Vector::from_fn(|it| ratio(it.row().max_price, unit[it]));
        let bands = targets.reachable.0.iter().map(|share| Band {
            low: Vector::from_fn(
                |it| if it.row().aim == Aim::Even { share.band(it, AIM).0 } else { f64::MIN },
            ),
            high: Vector::from_fn(|it| share.band(it, AIM).1),
        });
        let loads = loads::planned(site, &layout, &targets.weights);
        let mut gauges = Gauges::new(loads, bands.collect(), stiffness, max_price);
        let is_capped = gauges.widen_to_fit(disks.budget());
        let mut failover = Failover::new(&gauges);
        for partition in layout.partitions() {
            if let row @ [leader, heir, ..] = layout.of(partition) {
                failover.add(*leader, *heir, targets.weights.of(site, partition, row.len()).sent as f32);
            }
        }
        let mut search = Self {
            replica_crowd: Crowd::new(&targets.replica_spread, site.hosts.len()),
            leader_crowd: Crowd::new(&targets.leader_spread, site.hosts.len()),
            crowding: if is_capped { Crowding::MILD } else { Crowding::FIRM },
            is_capped,
            puts_off_copies: false,
            only_reorders: false,
            offers: Offers::new(site),
            tilt: Tilt::new(site, &layout),
            copies,
            spending: Spending::Nothing,
            reorder_cost: visit::REORDER_COST,
            copied: 0.0,
            site,
            base,
            targets,
            layout,
            disks,
            gauges,
            failover,
            mean,
            sums,
            reordered,
        };
        for topic in 0..site.cluster.topics.len() {
            let [replicas, leaders] = search.enter(topic);
            search.replica_crowd.excess += replicas;
            search.leader_crowd.excess += leaders;
        }
        search
    }

    /// Turns to a topic. Returns how many of its replicas, and of its leaders, are above their caps.
    fn enter(&mut self, topic: usize) -> [u64; 2] {
        let (layout, partitions) = (&self.layout, self.site.cluster.topics[topic].partitions.clone());
        [
            self.replica_crowd.enter(topic, layout.nodes[layout.slots(partitions.clone())].iter().copied()),
            self.leader_crowd.enter(topic, partitions.map(|partition| layout.of(partition)[0])),
        ]
    }

    fn loads(&self) -> Vec<Vector> {
        let mut loads = self.gauges.loads.clone();
        for (at, load) in loads.iter_mut().enumerate() {
            load[Resource::Failover] += self.failover.largest_inheritance(at);
        }
        loads
    }

    fn is_over_a_limit(&self) -> bool {
        let mut brokers = self.site.hosts.iter().zip(&self.gauges.loads);
        brokers
            .any(|(host, load)| host.alive && Resource::ALL.into_iter().any(|it| load[it] > host.limits[it]))
    }

    fn trigger(&self) -> Spending {
        let (goal, loads) = (self.site.goal, self.loads());
        let is_triggered = |carrier| {
            let mut resources = Resource::ALL.into_iter().filter(|it| it.row().carrier == carrier);
            goal.trigger_percent.is_none_or(|percent| {
                self.is_over_a_limit()
                    || resources.any(|it| self.targets.reachable.imbalance_percent(&loads, it) > percent)
            })
        };
        match goal {
            _ if goal.only_required => Spending::Nothing,
            _ if !goal.leaders_only && is_triggered(Carrier::Replica) => Spending::Copies,
            _ if is_triggered(Carrier::Leader) => Spending::Reorders,
            _ => Spending::Nothing,
        }
    }

    /// Against `part` of each tolerance.
    fn standing(&self, part: f64) -> Standing {
        let (shares, loads) = (&self.targets.reachable, self.loads());
        let errors = Vector::from_fn(|resource| {
            let row = resource.row();
            if self.spending == Spending::Reorders && row.led.times(&self.sums) == 0.0 {
                return 0.0;
            }
            let beyond = shares.0.iter().zip(&loads).map(|(share, load)| {
                let (low, high) = share.band(resource, part);
                (load[resource] - high).max(low - load[resource]).max(0.0)
            });
            // Sums that went up and down again are off by a little.
            let beyond: f64 = beyond.filter(|&beyond| beyond > 0.01).sum();
            beyond / (shares.mean(resource) * row.tolerance).max(row.grain).max(1.0)
        });
        Standing {
            errors,
            topic_excess: [self.replica_crowd.excess, self.leader_crowd.excess],
            spending: self.spending,
        }
    }
}
