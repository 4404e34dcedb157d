//! The most replicas, or leaders, of one topic that each broker should have.

use super::demand::Demand;
use super::pour::{self, Vessels};
use crate::resource::Resource;
use crate::site::Site;

/// Topics of the same shape share one list of caps.
pub struct Spread {
    caps: Vec<Vec<u32>>,
    caps_of: Vec<Option<u32>>,
    /// For a topic with nothing to place.
    none: Vec<u32>,
}

impl Spread {
    /// `resource` is the count. In a `pooled` zone, a broker may have as much as the busiest, for its capacity.
    pub fn new(
        site: &Site<'_>,
        demand: &Demand,
        resource: Resource,
        capacity: &[f64],
        pooled: &[bool],
    ) -> Self {
        // A topic is spread as if the load that cannot move were not there.
        let nothing = vec![0.0; capacity.len()];
        let vessels = Vessels { capacity, fixed: &nothing, ceiling: &demand.ceiling(resource) };
        let counts = demand.column(&demand.amounts, resource);
        let together = pour::pour(&demand.classes, &counts, &vessels);
        let classes = demand.classes.iter().zip(&counts);
        let alone: Vec<_> =
            classes.map(|(it, &count)| pour::pour_class(it, count, &nothing, &vessels)).collect();
        let members = demand.members();

        let mut mixes: Vec<_> = demand.mixes.iter().collect();
        mixes.sort_unstable_by_key(|&(_, number)| number);
        let caps = mixes.into_iter().map(|(mix, _)| {
            let [mut own, needed] = [&alone, &together].map(|spread| {
                let mut ideal = nothing.clone();
                for &(class, count) in mix {
                    pour::add(&mut ideal, &spread[class], f64::from(count) / counts[class]);
                }
                ideal
            });
            let peaks = super::peak_levels(site, &own, capacity, |_| true);
            for node in site.nodes().filter(|&node| pooled[usize::from(site[node].zone)]) {
                own[node.index()] = peaks[usize::from(site[node].zone)] * capacity[node.index()];
            }
            let whole = |ideal: f64| (ideal - 1e-6).ceil() as u32;
            // Where one topic is much of the cluster, even brokers matter more than its own even spread.
            let cap =
                |at: usize| if members[at] { (whole(own[at]) + 1).max(whole(needed[at])) } else { u32::MAX };
            (0..capacity.len()).map(cap).collect()
        });
        Self { caps: caps.collect(), caps_of: demand.mix_of.clone(), none: vec![u32::MAX; capacity.len()] }
    }

    /// `other` is of the same demand.
    pub fn widen(&mut self, other: &Self) {
        for (cap, other) in self.caps.iter_mut().flatten().zip(other.caps.iter().flatten()) {
            *cap = (*cap).max(*other);
        }
    }

    /// By broker.
    #[inline(always)]
    pub fn caps(&self, topic: usize) -> &[u32] {
        self.caps_of[topic].map_or(&self.none, |number| &self.caps[number as usize])
    }
}
