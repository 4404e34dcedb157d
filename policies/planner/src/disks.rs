//! The two limits on copying: room on each disk, and the bytes that one plan may move.

use crate::Broker;
use crate::layout::Layout;
use crate::site::{Node, Site};

#[derive(Clone)]
pub struct Disks<'a> {
    site: &'a Site<'a>,
    pub used: Vec<f64>,
    limits: Vec<f64>,
    /// For each broker that has several volumes.
    volumes: Vec<Option<Volumes>>,
    budget: f64,
}

impl<'a> Disks<'a> {
    pub fn new(site: &'a Site<'a>, layout: &Layout) -> Self {
        let volumes = |broker| Volumes::of(broker, site.goal.max_disk_percent);
        let mut disks = Self {
            site,
            used: vec![0.0; site.hosts.len()],
            limits: site.hosts.iter().map(|host| host.limit).collect(),
            volumes: site.brokers.iter().map(volumes).collect(),
            budget: site.goal.max_bytes.map_or(f64::INFINITY, |bytes| bytes as f64),
        };
        for (partition, &size) in site.cluster.sizes.iter().enumerate() {
            for &node in layout.of(partition) {
                disks.fill(partition, node, size);
            }
        }
        disks
    }

    #[inline(always)]
    pub fn has_room(&self, partition: usize, node: Node) -> bool {
        let size = self.site.cluster.sizes[partition];
        let fits =
            |volumes: &Volumes| self.site.original.of(partition).contains(&node) || volumes.can_take(size);
        size == 0.0 || size <= self.room(node) && self.volumes[node.index()].as_ref().is_none_or(fits)
    }

    /// On all of the broker's volumes together.
    #[inline(always)]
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

    pub fn budget(&self) -> f64 {
        self.budget
    }

    /// What is left of the cap on bytes, for disks that were made for `layout`.
    pub fn budget_after(&self, layout: &Layout) -> f64 {
        let site = self.site;
        let copies = |partition| {
            layout.of(partition).iter().filter(|it| !site.original.of(partition).contains(it)).count()
        };
        let bytes = || layout.partitions().map(|it| site.cluster.sizes[it] * copies(it) as f64).sum::<f64>();
        if self.budget.is_finite() { self.budget - bytes() } else { self.budget }
    }

    /// `home` is where the partition is today; a replica anywhere else has to be copied.
    #[inline]
    pub fn add(&mut self, partition: usize, node: Node, home: &[Node]) {
        self.shift(partition, node, home, self.site.cluster.sizes[partition]);
    }

    #[inline]
    pub fn remove(&mut self, partition: usize, node: Node, home: &[Node]) {
        self.shift(partition, node, home, -self.site.cluster.sizes[partition]);
    }

    #[inline(always)]
    fn shift(&mut self, partition: usize, node: Node, home: &[Node], bytes: f64) {
        self.fill(partition, node, bytes);
        if !home.contains(&node) {
            self.budget -= bytes;
        }
    }

    #[inline(always)]
    fn fill(&mut self, partition: usize, node: Node, bytes: f64) {
        if !self.site.is_lost(partition, node) {
            self.used[node.index()] += bytes;
        }
        if let Some(volumes) = &mut self.volumes[node.index()]
            && bytes != 0.0
            && !self.site.original.of(partition).contains(&node)
        {
            volumes.count(bytes);
        }
    }
}

/// The volumes of one broker that take new replicas, and the replicas that the plan sends there.
///
/// Their volumes are chosen later, so they must fit in any order, each on any volume that has room for it. Space that the plan frees is not counted, since it may be on another volume.
#[derive(Clone)]
struct Volumes {
    rooms: Vec<f64>,
    replicas: f64,
    bytes: f64,
    /// No smaller than the largest of those replicas.
    largest: f64,
}

impl Volumes {
    fn of(broker: &Broker, max_percent: f64) -> Option<Self> {
        let open = broker.volumes.iter().filter(|volume| !volume.cordoned);
        let rooms =
            open.map(|it| (it.total_bytes as f64 * max_percent / 100.0 - it.used_bytes as f64).max(0.0));
        (broker.volumes.len() > 1).then(|| Self {
            rooms: rooms.collect(),
            replicas: 0.0,
            bytes: 0.0,
            largest: 0.0,
        })
    }

    /// The worst order has the largest come last, when the others have been spread to leave it least room.
    fn can_take(&self, size: f64) -> bool {
        let largest = self.largest.max(size);
        let places: f64 = self.rooms.iter().map(|room| (room / largest).floor()).sum();
        let spare: f64 = self.rooms.iter().map(|room| (room - largest).max(0.0)).sum();
        places > self.replicas || places > 0.0 && self.bytes + size - largest <= spare
    }

    /// Negative bytes take a replica back.
    fn count(&mut self, bytes: f64) {
        self.replicas += bytes.signum();
        self.bytes += bytes;
        self.largest = if self.replicas > 0.0 { self.largest.max(bytes) } else { 0.0 };
    }
}
