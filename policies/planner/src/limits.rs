//! The limits on a broker's traffic and processors.

use crate::layout::Layout;
use crate::loads;
use crate::note::{NoteKind, Troubles};
use crate::resource::{Resource, Terms, Vector};
use crate::site::{Node, Site};

/// How a broker's use of its processors follows its work.
#[derive(Clone, Copy, Debug)]
pub struct Processor {
    percent: f64,
    work: f64,
    percent_per_work: f64,
}

impl Processor {
    /// By broker.
    pub fn all(site: &Site<'_>) -> Vec<Option<Self>> {
        /// Below this much work for a broker, its processors are busy with other things.
        const NEGLIGIBLE: f64 = 100_000.0;
        if site.brokers.iter().all(|broker| broker.cpu_percent.is_none()) {
            return vec![None; site.brokers.len()];
        }
        let loads = loads::acting(site, &site.original);
        let measured =
            site.brokers.iter().zip(&loads).map(|(it, load)| Some((it.cpu_percent?, load[Resource::Work])));
        let count = measured.clone().flatten().count() as f64;
        let (percent, work) =
            measured.clone().flatten().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        let model = |(own_percent, own_work): (f64, f64)| Self {
            percent: own_percent,
            work: own_work,
            percent_per_work: match own_work {
                _ if work / count < NEGLIGIBLE => 0.0,
                // A broker with little work, such as a new one, is taken to be like the others.
                _ if own_work < work / count / 2.0 => percent / work,
                _ => own_percent / own_work,
            },
        };
        measured.map(|it| it.map(model)).collect()
    }

    pub fn percent_at(&self, work: f64) -> f64 {
        (self.percent + (work - self.work) * self.percent_per_work).max(0.0)
    }

    pub fn work_at(&self, percent: f64) -> f64 {
        match self.percent_per_work > 0.0 {
            true => (self.work + (percent - self.percent) / self.percent_per_work).max(0.0),
            false => f64::INFINITY,
        }
    }
}

/// How long ago a processor's use may have been measured and still go with today's leaders, in seconds.
pub const RECENT_CPU_SECS: u32 = 300;

/// Each broker's sustained use of its processors, from its mean over a day and its recent one. The day gives the
/// cluster's level. The recent figures give each broker's part of it, since load may have moved during the day.
pub fn sustained_cpu(means: &[(Option<f64>, Option<f64>)]) -> Vec<Option<f64>> {
    let both = means.iter().filter_map(|&(day, recent)| day.zip(recent));
    let (days, recents) = both.fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    let scaled = |recent: f64| (recents > 0.0).then(|| (recent * days / recents).min(100.0));
    means.iter().map(|&(day, recent)| recent.and_then(scaled).or(day)).collect()
}

/// The resources whose limit is declared, and so holds even against a drain. That of the processors is an estimate.
pub const DECLARED: [Resource; 3] = [Resource::Inbound, Resource::Produce, Resource::Outbound];

/// The partitions whose change must be left out, so that no broker ends over a declared limit and worse off than it is.
pub fn overloading(site: &Site<'_>, layout: &Layout, troubles: &mut Troubles) -> Vec<bool> {
    if !site.hosts.iter().any(|host| DECLARED.iter().any(|&it| host.limits[it].is_finite())) {
        return Vec::new();
    }
    let (before, mut after) = (loads::acting(site, &site.original), loads::acting(site, layout));
    let load_on = |node: Node, partition: usize, row: &[Node]| {
        let (terms, nothing) = (site.cluster.terms(partition, row.len()), Terms::default());
        let leads = site.acting_leader(partition, row) == node;
        Vector::of(if row.contains(&node) { &terms } else { &nothing }, if leads { &terms } else { &nothing })
    };
    let mut changed: Vec<_> =
        layout.partitions().filter(|&it| layout.of(it) != site.original.of(it)).collect();
    let is_required = |partition: usize| {
        let old = site.original.of(partition);
        site.misses_goal(partition, old) || site[old[0]].demoted
    };
    // Those that are only for balance go first, and then the busiest, so that few have to.
    changed.sort_by_cached_key(|&it| {
        (is_required(it), std::cmp::Reverse(site.cluster.terms(it, 2).sent.to_bits()))
    });
    let mut left_out = vec![false; layout.partitions().len()];
    // Leaving one out puts its load back on its old brokers, whose disks the plan may have filled since.
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        for &partition in &changed {
            let (old, new) = (site.original.of(partition), layout.of(partition));
            let overloads = |&node: &Node| {
                let (was, is) = (load_on(node, partition, old), load_on(node, partition, new));
                let limit = |it| if it == Resource::Disk { site[node].limit } else { site[node].limits[it] };
                DECLARED.into_iter().chain([Resource::Disk]).any(|it| {
                    is[it] > was[it]
                        && after[node.index()][it] > limit(it).max(before[node.index()][it]) + 1.0
                })
            };
            if left_out[partition] || !new.iter().any(overloads) {
                continue;
            }
            (left_out[partition], is_settled) = (true, false);
            for (row, sign) in [(new, -1.0), (old, 1.0)] {
                row.iter().for_each(|&node| after[node.index()].add(&load_on(node, partition, row), sign));
            }
            if is_required(partition) {
                let cause = "left as it is, since the change would take a broker past its declared capacity";
                troubles.add(NoteKind::NoCapacity, cause, partition);
            }
        }
    }
    left_out
}
