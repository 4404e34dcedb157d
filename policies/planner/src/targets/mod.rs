//! What each broker should carry of each resource, in all and of each topic.

mod demand;
mod oversized;
mod pour;
mod spread;

use self::demand::Demand;
pub use self::spread::Spread;
use crate::layout::Layout;
use crate::loads::Weights;
use crate::resource::{Aim, Carrier, Resource, Terms, Vector, WHOLE};
use crate::site::{Node, Site};

/// Where a broker's share lies. The two ends differ where only the peak matters.
#[derive(Clone, Copy)]
pub struct Share {
    pub fair: Vector,
    least: Vector,
    /// Infinite where the broker takes no part.
    most: Vector,
    /// What it may never carry.
    limit: Vector,
}

impl Share {
    /// The loads that are within `part` of the tolerance.
    pub fn band(&self, resource: Resource, part: f64) -> (f64, f64) {
        let (row, least, most) = (resource.row(), self.least[resource], self.most[resource]);
        let low = (least * (1.0 - row.tolerance * part)).min(least - row.grain).max(0.0);
        let mut high = (most * (1.0 + row.tolerance * part)).max(most + row.grain);
        // A limit that no even cluster could meet is kept by refusing moves, not by making them.
        if self.fair[resource] < self.limit[resource] {
            high = high.min(self.limit[resource] * (1.0 - (1.0 - part) * LIMIT_MARGIN));
        }
        if row.grain == WHOLE { (low.ceil(), high.floor()) } else { (low.min(high), high) }
    }

    pub fn takes_part(&self, resource: Resource) -> bool {
        self.most[resource].is_finite()
    }
}

/// The part of a limit that shares leave free.
const LIMIT_MARGIN: f64 = 0.04;

pub struct Shares(pub Vec<Share>);

impl Shares {
    /// The worst broker's distance from its share, in percent. One that is off by less than the grain is even.
    pub fn imbalance_percent(&self, loads: &[Vector], resource: Resource) -> f64 {
        let (grain, smallest) = (resource.row().grain, self.mean(resource) / 1000.0);
        let off = |(share, load): (&Share, &Vector)| {
            let off = (load[resource] - share.most[resource]).max(share.least[resource] - load[resource]);
            // A share of next to nothing would make any error look enormous.
            let scale = share.most[resource].max(smallest).max(grain);
            if off > grain && scale > 0.0 { off / scale * 100.0 } else { 0.0 }
        };
        self.0.iter().zip(loads).map(off).fold(0.0, f64::max)
    }

    /// Accepts the other shares too, of everything but the disks.
    fn widen(&mut self, others: &Self) {
        for (share, other) in self.0.iter_mut().zip(&others.0) {
            for resource in Resource::ALL.into_iter().filter(|&it| it != Resource::Disk) {
                share.least[resource] = share.least[resource].min(other.least[resource]);
                share.most[resource] = share.most[resource].max(other.most[resource]);
            }
        }
    }

    /// Over the brokers that have a share.
    pub fn mean(&self, resource: Resource) -> f64 {
        let shares =
            self.0.iter().filter(|it| it.takes_part(resource) || resource.row().aim == Aim::WithinLimit);
        shares.clone().map(|share| share.fair[resource]).sum::<f64>() / shares.count().max(1) as f64
    }
}

pub struct Targets {
    /// They allow for oversized partitions, for limits, and for a broker leading only what it holds.
    pub reachable: Shares,
    pub weights: Weights,
    pub replica_spread: Spread,
    pub leader_spread: Spread,
    /// Whether a limit on the disks cuts some broker's share.
    pub is_cramped: bool,
    /// A limit on traffic or processors has cut some broker's share.
    pub is_limited: bool,
    /// Some broker is filled by one partition, and need carry nothing else.
    pub excuses_brokers: bool,
    /// The shares that excuse none of that, if they differ.
    ideal: Option<Shares>,
}

impl Targets {
    pub fn new(site: &Site<'_>, layout: &Layout) -> Self {
        Self::build(site, layout, !site.goal.leaders_only && !site.goal.only_required)
    }

    pub fn without_copies(site: &Site<'_>, layout: &Layout) -> Self {
        Self::build(site, layout, false)
    }

    fn build(site: &Site<'_>, layout: &Layout, may_copy: bool) -> Self {
        let weights = oversized::weights(site, layout);
        let demands = |weights: &Weights| {
            [Demand::of_replicas(site, layout, weights), Demand::of_leaders(site, layout, weights, may_copy)]
        };
        let mut problem = Problem::new(site, demands(&weights));
        let (fair, [is_cramped, is_limited]) = problem.share_within_limits();
        let mut reachable = problem.shares(&fair);
        let [mut replica_spread, mut leader_spread] = problem.spreads();

        // A broker that one partition fills is best left with nothing else, so the others may take its part,
        // unless that adds more than a third to theirs.
        let filled = oversized::filled_brokers(site, layout, &weights);
        let members = problem.demands[0].members().into_iter().filter(|&it| it).count();
        let excuses_brokers = may_copy && !filled.is_empty() && filled.len() * 4 <= members;
        if excuses_brokers {
            let usual = problem.capacities.clone();
            for capacity in &mut problem.capacities {
                filled.iter().for_each(|node| capacity[node.index()] *= 1e-6);
            }
            reachable.widen(&problem.shares(&problem.share()));
            let [replicas, leaders] = problem.spreads();
            replica_spread.widen(&replicas);
            leader_spread.widen(&leaders);
            problem.capacities = usual;
        }

        let is_bounded = site.nodes().any(|node| !may_copy || site[node].role != crate::site::Role::Receives);
        let ideal = (is_cramped || is_bounded || !weights.oversized.is_empty()).then(|| {
            if !weights.oversized.is_empty() {
                problem.demands = demands(&Weights::default());
            }
            problem.demands[1].ceiling = None;
            problem.capacities[FOR_DISK] = site.hosts.iter().map(|host| host.capacity).collect();
            problem.shares(&problem.share())
        });
        Self {
            reachable,
            weights,
            replica_spread,
            leader_spread,
            is_cramped,
            is_limited,
            excuses_brokers,
            ideal,
        }
    }

    /// What a report measures against.
    pub fn ideal(&self) -> &Shares {
        self.ideal.as_ref().unwrap_or(&self.reachable)
    }
}

/// The places in [`Problem::capacities`].
const FOR_DISK: usize = 0;
const FOR_INBOUND: usize = 1;
const FOR_LEADERS: usize = 2;

struct Problem<'a> {
    site: &'a Site<'a>,
    /// Of replicas, and of leaders.
    demands: [Demand; 2],
    /// What the shares of disk, of inbound traffic and of leadership go by.
    capacities: [Vec<f64>; 3],
    /// The zones whose racks share their load, so that one peak holds for all of them.
    pooled: Vec<bool>,
}

impl<'a> Problem<'a> {
    fn new(site: &'a Site<'a>, demands: [Demand; 2]) -> Self {
        let column = |capacity: fn(&crate::site::Host) -> f64| site.hosts.iter().map(capacity).collect();
        Self {
            site,
            capacities: [
                column(|it| it.capacity),
                column(|it| it.inbound_capacity),
                column(|it| it.lead_capacity),
            ],
            pooled: (0..site.zones).map(|zone| demands[0].racks_share_load(site, zone as u16)).collect(),
            demands,
        }
    }

    fn demand(&self, resource: Resource) -> &Demand {
        &self.demands[usize::from(resource.row().carrier == Carrier::Leader)]
    }

    fn capacity_index(resource: Resource) -> usize {
        match resource.row().carrier {
            Carrier::Leader => FOR_LEADERS,
            Carrier::Replica if resource.row().held.written > 0.0 => FOR_INBOUND,
            Carrier::Replica => FOR_DISK,
        }
    }

    fn share(&self) -> Vec<Vector> {
        let of = |resource| {
            self.demand(resource).share(resource, &self.capacities[Self::capacity_index(resource)])
        };
        let [size, count, written] = [Resource::Disk, Resource::Replicas, Resource::Inbound].map(of);
        let [leaders, produced, sent] = [Resource::Leaders, Resource::Produce, Resource::Outbound].map(of);
        let load = |at: usize| {
            let held = Terms { count: count[at], size: size[at], written: written[at], ..Terms::default() };
            Vector::of(
                &held,
                &Terms { count: leaders[at], produced: produced[at], sent: sent[at], ..Terms::default() },
            )
        };
        (0..size.len()).map(load).collect()
    }

    /// Takes capacity from the brokers whose share is over a limit, until the others have the difference.
    /// Also says whether a limit on the disks was among them, and whether any other was.
    fn share_within_limits(&mut self) -> (Vec<Vector>, [bool; 2]) {
        const MAX_CUTS: usize = 12;
        let (mut fair, mut is_cut) = (self.share(), [false; 2]);
        let members = self.demands.each_ref().map(Demand::members);
        for _ in 0..MAX_CUTS {
            let mut is_within = true;
            for (at, host) in
                self.site.hosts.iter().enumerate().filter(|&(at, _)| members[0][at] || members[1][at])
            {
                let limits =
                    Vector::from_fn(|it| if it == Resource::Disk { host.limit } else { host.limits[it] });
                for resource in Resource::ALL {
                    let room = limits[resource].max(0.0) * (1.0 - LIMIT_MARGIN) / fair[at][resource];
                    if room < 1.0 - LIMIT_MARGIN / 4.0 {
                        is_within = false;
                        is_cut[usize::from(resource != Resource::Disk)] = true;
                        self.capacities[Self::capacity_index(resource)][at] *= room.max(0.3);
                        if resource == Resource::Work {
                            self.capacities[FOR_LEADERS][at] *= room.max(0.3);
                        }
                    }
                }
            }
            if is_within {
                break;
            }
            fair = self.share();
        }
        (fair, is_cut)
    }

    /// Of replicas, and of leaders.
    fn spreads(&self) -> [Spread; 2] {
        let (site, [replicas, leaders]) = (self.site, &self.demands);
        [
            Spread::new(site, replicas, Resource::Replicas, &self.capacities[FOR_DISK], &self.pooled),
            Spread::new(
                site,
                leaders,
                Resource::Leaders,
                &self.capacities[FOR_LEADERS],
                &vec![false; site.zones],
            ),
        ]
    }

    fn shares(&self, fair: &[Vector]) -> Shares {
        let site = self.site;
        let unbounded = |(&fair, host): (&Vector, &crate::site::Host)| Share {
            fair,
            least: Vector::default(),
            most: Vector::UNLIMITED,
            limit: host.limits,
        };
        let mut shares: Vec<_> = fair.iter().zip(&site.hosts).map(unbounded).collect();
        for resource in Resource::ALL.into_iter().filter(|it| it.row().aim != Aim::WithinLimit) {
            let (demand, capacity) =
                (self.demand(resource), &self.capacities[Self::capacity_index(resource)]);
            let (members, fixed) = (demand.members(), demand.column(&demand.fixed, resource));
            let column: Vec<_> = fair.iter().map(|load| load[resource]).collect();
            let peaks = peak_levels(site, &column, capacity, |at| column[at] > fixed[at] * 1.000_001);
            for node in site.nodes().filter(|node| members[node.index()]) {
                let (at, zone) = (node.index(), usize::from(site[node].zone));
                let is_pooled = self.pooled[zone] && resource.row().carrier == Carrier::Replica;
                let most = if is_pooled { column[at].max(peaks[zone] * capacity[at]) } else { column[at] };
                shares[at].most[resource] = most;
                if resource.row().aim == Aim::Even {
                    // What is left for it when the rest of its rack is at the peak.
                    let is_beside = |other: Node| site[other].rack == site[node].rack && other != node;
                    let beside = site.nodes().filter(|&it| members[it.index()] && is_beside(it)).count();
                    shares[at].least[resource] = (column[at] - (most - column[at]) * beside as f64).max(0.0);
                }
            }
        }
        self.add_inheritance(&mut shares);
        Shares(shares)
    }

    /// At best, what a lost broker sent is spread evenly over the brokers of its zone's other racks.
    fn add_inheritance(&self, shares: &mut [Share]) {
        let (site, resource) = (self.site, Resource::Failover);
        let sent: Vec<_> =
            shares.iter().map(|it| if it.takes_part(resource) { it.fair[resource] } else { 0.0 }).collect();
        let mut racks = std::collections::BTreeMap::<_, (f64, f64)>::new();
        for (host, &sent) in site.hosts.iter().zip(&sent) {
            let (sum, most) = racks.entry((host.zone, host.rack)).or_default();
            (*sum, *most) = (*sum + sent, most.max(sent));
        }
        let mut busiest = vec![0.0f64; site.zones];
        for (class, &sent) in self.demands[1].classes.iter().zip(&self.demands[1].busiest) {
            busiest[usize::from(site[class.racks[0].nodes[0]].zone)] = sent;
        }
        let mut rises = vec![0.0f64; site.zones];
        for (&(zone, _), &(own, most)) in &racks {
            let all: f64 = racks.range((zone, 0)..=(zone, u16::MAX)).map(|(_, (sum, _))| sum).sum();
            let heirs = if all > own { all - own } else { all - most };
            let rise = &mut rises[usize::from(zone)];
            *rise = rise.max(if heirs > 0.0 { most / heirs } else { 0.0 });
        }
        for (share, host) in shares.iter_mut().zip(&site.hosts) {
            share.fair[resource] *= 1.0 + rises[usize::from(host.zone)];
            share.most[resource] *= 1.0 + rises[usize::from(host.zone)];
            let (own, allowed) = (share.fair[Resource::Outbound], 1.0 + resource.row().tolerance);
            if share.most[resource] * allowed < own * 0.98 + busiest[usize::from(host.zone)] {
                share.most[resource] = (own * 1.03 + busiest[usize::from(host.zone)]) / allowed;
            }
        }
    }
}

/// For each zone, the highest load for its capacity among the brokers that `count`.
fn peak_levels(site: &Site<'_>, loads: &[f64], capacity: &[f64], counts: impl Fn(usize) -> bool) -> Vec<f64> {
    let mut peaks = vec![0.0f64; site.zones];
    for (at, host) in site.hosts.iter().enumerate().filter(|&(at, _)| counts(at)) {
        let peak = &mut peaks[usize::from(host.zone)];
        *peak = peak.max(loads[at] / capacity[at]);
    }
    peaks
}
