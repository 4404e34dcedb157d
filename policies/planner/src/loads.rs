//! Adds up what each broker carries under a layout.

use crate::layout::Layout;
use crate::resource::{Resource, Terms, Vector};
use crate::site::{Node, Site};

/// Each partition's figures, with those of an oversized one cut down to what matters to balance.
#[derive(Clone, Default)]
pub struct Weights {
    /// By partition, sorted.
    pub oversized: Vec<(usize, Terms)>,
}

impl Weights {
    #[inline(always)]
    pub fn of(&self, site: &Site<'_>, partition: usize, replicas: usize) -> Terms {
        if !self.oversized.is_empty()
            && let Ok(at) = self.oversized.binary_search_by_key(&partition, |&(it, _)| it)
        {
            return self.oversized[at].1;
        }
        site.cluster.terms(partition, replicas)
    }
}

/// With each partition led by its first replica.
pub fn planned(site: &Site<'_>, layout: &Layout, weights: &Weights) -> Vec<Vector> {
    add_up(site, layout, weights, |_, row| row[0])
}

/// With each partition led by its first replica that is not down, as Kafka would have it.
pub fn acting(site: &Site<'_>, layout: &Layout) -> Vec<Vector> {
    add_up(site, layout, &Weights::default(), |partition, row| site.acting_leader(partition, row))
}

#[inline(always)]
fn add_up(
    site: &Site<'_>,
    layout: &Layout,
    weights: &Weights,
    leader: impl Fn(usize, &[Node]) -> Node,
) -> Vec<Vector> {
    let mut sums = vec![(Terms::default(), Terms::default()); site.hosts.len()];
    for partition in layout.partitions() {
        let row = layout.of(partition);
        let terms = weights.of(site, partition, row.len());
        sums[leader(partition, row).index()].1.add(&terms);
        for node in row {
            sums[node.index()].0.add(&terms);
        }
    }
    sums.iter().map(|(held, led)| Vector::of(held, led)).collect()
}

/// For each broker, the other one whose loss would hand it the most outbound traffic, and how much.
pub fn inheritances(site: &Site<'_>, layout: &Layout, weights: &Weights) -> Vec<Option<(Node, f64)>> {
    // Gathered by leader first, so that no table of all pairs is needed.
    let mut bequests = vec![Vec::new(); site.hosts.len()];
    for partition in layout.partitions() {
        let row = layout.of(partition);
        let sent = weights.of(site, partition, row.len()).sent;
        if let Some(heir) = site.heir(partition, row).filter(|_| sent > 0.0) {
            bequests[row[0].index()].push((heir, sent as f32));
        }
    }
    let mut worst: Vec<Option<(Node, f64)>> = vec![None; site.hosts.len()];
    let mut handed = vec![0.0; site.hosts.len()];
    for (leader, bequests) in site.nodes().zip(bequests) {
        bequests.iter().for_each(|&(heir, sent)| handed[heir.index()] += f64::from(sent));
        for (heir, _) in bequests {
            let sent = std::mem::take(&mut handed[heir.index()]);
            if worst[heir.index()].is_none_or(|(_, most)| sent > most) {
                worst[heir.index()] = Some((leader, sent));
            }
        }
    }
    worst
}

/// Completes the `Failover` row.
pub fn inherit(loads: &mut [Vector], inheritances: &[Option<(Node, f64)>]) {
    for (load, inheritance) in loads.iter_mut().zip(inheritances) {
        load[Resource::Failover] += inheritance.map_or(0.0, |(_, sent)| sent);
    }
}
