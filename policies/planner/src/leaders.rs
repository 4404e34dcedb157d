//! The changes of leader that are not for balance: those that a plan forces, and those that end a demotion.

use crate::layout::Layout;
use crate::site::{Node, Site};

/// The leaders of `base`, except for those that lose their replica in `layout` or are demoted.
pub fn required(site: &Site<'_>, base: &Layout, layout: &Layout) -> Vec<Node> {
    let mut led = vec![0u32; site.hosts.len()];
    let mut leaders: Vec<_> = base.partitions().map(|partition| base.of(partition)[0]).collect();
    for leader in &leaders {
        led[leader.index()] += 1;
    }
    for (partition, leader) in leaders.iter_mut().enumerate() {
        let (old, row) = (*leader, layout.of(partition));
        let gives_way = site[old].demoted || !row.contains(&old);
        if gives_way && site.conditions[partition].may_change() && !site.kafka_refuses(row) {
            let rank = |&&node: &&Node| {
                let fit = site[node].may_lead && !site.lags(partition, node);
                let unfit = (!fit).then(|| (node != old, site.lags(partition, node)));
                (unfit, site[node].zone != site[old].zone, led[node.index()])
            };
            *leader = *row.iter().min_by_key(rank).unwrap_or(&old);
            led[old.index()] -= 1;
            led[leader.index()] += 1;
        }
    }
    leaders
}

/// Today's layout, with each partition back in its usual order if that has the same brokers and its leader is fit.
pub fn restored(site: &Site<'_>) -> Layout {
    let mut layout = site.original.clone();
    for (&partition, usual) in &site.cluster.usual_orders {
        let row = site.original.of(partition);
        let find = |id: &_| row.iter().copied().find(|&node| site[node].id == *id);
        let usual: Vec<_> = usual.iter().map_while(find).collect();
        if row.len() == usual.len()
            && row.iter().all(|node| usual.contains(node))
            && site.conditions[partition].may_change()
            && !site.kafka_refuses(row)
            && site[usual[0]].may_lead
            && !site.lags(partition, usual[0])
        {
            let slots = layout.slots_of(partition);
            layout.nodes[slots].copy_from_slice(&usual);
        }
    }
    layout
}
