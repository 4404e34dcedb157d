//! Which brokers hold each partition.

use std::ops::Range;

use crate::site::{Node, Site};

/// Each replica is a *slot*; a partition's slots are adjacent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    starts: Vec<u32>,
    pub nodes: Vec<Node>,
}

impl Layout {
    pub fn with_capacity(partitions: usize, slots: usize) -> Self {
        let mut starts = Vec::with_capacity(partitions + 1);
        starts.push(0);
        Self { starts, nodes: Vec::with_capacity(slots) }
    }

    pub fn push(&mut self, replicas: &[Node]) {
        self.nodes.extend_from_slice(replicas);
        self.starts.push(self.nodes.len() as u32);
    }

    pub fn partitions(&self) -> Range<usize> {
        0..self.starts.len() - 1
    }

    #[inline(always)]
    pub fn slots(&self, partitions: Range<usize>) -> Range<usize> {
        self.starts[partitions.start] as usize..self.starts[partitions.end] as usize
    }

    #[inline(always)]
    pub fn slots_of(&self, partition: usize) -> Range<usize> {
        self.slots(partition..partition + 1)
    }

    #[inline(always)]
    pub fn of(&self, partition: usize) -> &[Node] {
        &self.nodes[self.slots_of(partition)]
    }

    /// Puts each leader first, and disturbs the order in `base` of the rest as little as it can.
    pub fn put_in_order(&mut self, site: &Site<'_>, base: &Layout, leaders: &[Node]) {
        let (mut row, mut newcomers) = (Vec::new(), Vec::new());
        for (partition, &leader) in leaders.iter().enumerate() {
            let (old, new) = (base.of(partition), self.of(partition));
            if leader == old[0] && old == new {
                continue;
            }
            newcomers.extend(new.iter().filter(|node| !old.contains(node)));
            newcomers.sort_unstable_by_key(|&node: &Node| std::cmp::Reverse((node != leader, node)));
            row.clear();
            row.extend(
                old.iter().filter_map(|node| new.contains(node).then_some(*node).or_else(|| newcomers.pop())),
            );
            row.extend(newcomers.drain(..).rev());
            // Kafka fails over in replica order, so a leader that was demoted goes last.
            let demoted = |node: Node| leader != old[0] && site[node].demoted;
            row.sort_by_key(|&node| (node != leader, demoted(node)));
            let slots = self.slots_of(partition);
            self.nodes[slots].copy_from_slice(&row);
        }
    }
}

/// Puts followers in the order that they have in `home`, newcomers next, and a demoted broker last if the leader is new.
pub fn sort_followers(site: &Site<'_>, home: &[Node], leader: Node, followers: &mut [Node]) {
    let place = |node: Node| home.iter().position(|&it| it == node).unwrap_or(usize::MAX);
    followers.sort_unstable_by_key(|&node| (leader != home[0] && site[node].demoted, place(node), node));
}
