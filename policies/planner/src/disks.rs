//! The two limits on copying: room on each disk, and the bytes that one plan may move.

use crate::layout::Layout;
use crate::site::{Node, Site};

#[derive(Clone, Debug)]
pub struct Disks {
    pub used: Vec<f64>,
    limits: Vec<f64>,
    budget: f64,
}

impl Disks {
    pub fn new(site: &Site<'_>, layout: &Layout) -> Self {
        let mut used = vec![0.0; site.hosts.len()];
        for (partition, size) in site.cluster.sizes.iter().enumerate() {
            for node in layout.of(partition) {
                used[node.index()] += size;
            }
        }
        let limits = site.hosts.iter().map(|host| host.limit).collect();
        Self { used, limits, budget: site.goal.max_bytes.map_or(f64::INFINITY, |bytes| bytes as f64) }
    }

    #[inline]
    pub fn has_room(&self, node: Node, size: f64) -> bool {
        size == 0.0 || size <= self.room(node)
    }

    pub fn room(&self, node: Node) -> f64 {
        self.limits[node.index()] - self.used[node.index()]
    }

    pub fn is_over_limit(&self, node: Node) -> bool {
        self.used[node.index()] > self.limits[node.index()].max(0.0)
    }

    #[inline]
    pub fn can_afford(&self, size: f64) -> bool {
        size <= self.budget
    }

    /// `home` is where the partition is today; a replica anywhere else has to be copied.
    #[inline]
    pub fn add(&mut self, node: Node, size: f64, home: &[Node]) {
        self.used[node.index()] += size;
        if !home.contains(&node) {
            self.budget -= size;
        }
    }

    #[inline]
    pub fn remove(&mut self, node: Node, size: f64, home: &[Node]) {
        self.add(node, -size, home);
    }
}
