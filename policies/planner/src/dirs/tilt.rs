//! Which directories of each broker are fuller than the rest, so that the replicas that leave it come from those.

use super::store::{TOLERANCE, shares};
use crate::layout::Layout;
use crate::site::{Node, Site};

#[derive(Clone, Copy)]
struct Kept {
    bytes: f64,
    /// Of the broker's logs, that the directory should have.
    part: f64,
}

/// By broker: the bytes that it keeps, in all and in each directory. Empty if no broker has several.
pub struct Tilt(Vec<(f64, Vec<Kept>)>);

impl Tilt {
    pub fn new(site: &Site<'_>, layout: &Layout) -> Self {
        if site.cluster.logs.is_empty() {
            return Self(Vec::new());
        }
        let mut today: Vec<_> = site.brokers.iter().map(|broker| vec![0.0; broker.dirs.len()]).collect();
        for (slot, node) in site.original.nodes.iter().enumerate() {
            site.log(slot)
                .into_iter()
                .for_each(|log| today[node.index()][usize::from(log.dir)] += log.bytes as f64);
        }
        let brokers = site.brokers.iter().zip(today).map(|(broker, today)| {
            let total: f64 = today.iter().sum();
            let dirs = today.iter().zip(shares(broker, &today, total));
            (total, dirs.map(|(&bytes, share)| Kept { bytes, part: share / total.max(1.0) }).collect())
        });
        let mut tilt = Self(brokers.collect());
        for partition in layout.partitions() {
            let left = site.original.of(partition).iter().filter(|node| !layout.of(partition).contains(node));
            left.for_each(|&node| tilt.add(site, partition, node, -1.0));
        }
        tilt
    }

    #[inline(always)]
    fn log(&self, site: &Site<'_>, partition: usize, node: Node) -> Option<(usize, f64)> {
        self.0.first()?;
        let slot = site.original.slots_of(partition).find(|&slot| site.original.nodes[slot] == node)?;
        site.log(slot).map(|log| (log.dir.into(), log.bytes as f64))
    }

    /// The replica returns to the directory that it is in today (`sign` 1), or leaves it (-1).
    #[inline(always)]
    pub fn add(&mut self, site: &Site<'_>, partition: usize, node: Node, sign: f64) {
        if let Some((dir, bytes)) = self.log(site, partition, node) {
            let (total, dirs) = &mut self.0[node.index()];
            *total += sign * bytes;
            dirs[dir].bytes += sign * bytes;
        }
    }

    /// From -1, if the replica is needed in the directory that it is in today, to 1 if that is too full.
    #[inline(always)]
    pub fn against(&self, site: &Site<'_>, partition: usize, node: Node, is_there: bool) -> f32 {
        let Some((dir, bytes)) = self.log(site, partition, node) else { return 0.0 };
        let (total, dirs) = &self.0[node.index()];
        let (Kept { bytes: kept, part }, half) = (dirs[dir], if is_there { -bytes } else { bytes } / 2.0);
        let share = (total + half) * part;
        ((kept + half - share) / (share * TOLERANCE + 1.0)).clamp(-1.0, 1.0) as f32
    }
}
