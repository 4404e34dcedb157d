//! Partitions that exceed a broker's share by themselves. Counting one as just a share gives the other brokers
//! a share that they can reach.

use std::collections::{BTreeMap, BTreeSet};

use crate::layout::Layout;
use crate::loads::Weights;
use crate::resource::{Resource, Terms};
use crate::site::{Node, Role, Site};

type Figure = fn(&mut Terms) -> &mut f64;

pub fn weights(site: &Site<'_>, layout: &Layout) -> Weights {
    let terms = |partition: usize| site.cluster.terms(partition, layout.of(partition).len());
    let mut oversized = BTreeMap::new();
    for zone in (0..site.zones).map(|zone| zone as u16) {
        let holds = |node: Node| site[node].zone == zone && site[node].role == Role::Receives;
        let leads = |node: Node| site[node].zone == zone && site[node].may_lead;
        let counts = |partition: usize| {
            let row = layout.of(partition);
            [row.iter().filter(|&&node| holds(node)).count(), usize::from(leads(row[0]))].map(|it| it as f64)
        };
        let largest = |takes_part: &dyn Fn(Node) -> bool, capacity: fn(&crate::site::Host) -> f64| {
            let capacities = site.nodes().filter(|&node| takes_part(node)).map(|node| capacity(&site[node]));
            capacities.clone().fold(0.0, f64::max) / capacities.sum::<f64>()
        };
        let of_leaders = largest(&leads, |host| host.lead_capacity);
        let figures: [(Figure, usize, f64, Option<Resource>); 4] = [
            (|it| &mut it.size, 0, largest(&holds, |host| host.capacity), None),
            (|it| &mut it.written, 0, largest(&holds, |host| host.inbound_capacity), Some(Resource::Inbound)),
            (|it| &mut it.produced, 1, of_leaders, Some(Resource::Produce)),
            (|it| &mut it.sent, 1, of_leaders, Some(Resource::Outbound)),
        ];
        let (mut sums, mut heaviest) = ([0.0; 4], [0.0; 4]);
        for partition in layout.partitions() {
            let (Terms { size, written, produced, sent, .. }, [held, led]) =
                (terms(partition), counts(partition));
            let counted = [(size, held), (written, held), (produced, led), (sent, led)];
            for (at, (weight, count)) in counted.into_iter().enumerate() {
                sums[at] += weight * count;
                if count > 0.0 && weight > heaviest[at] {
                    heaviest[at] = weight;
                }
            }
        }
        for (at, (figure, carrier, largest, declared)) in figures.into_iter().enumerate() {
            let share = sums[at] * largest;
            // A declared limit that it could break must see all of it.
            let could_break =
                |it: Resource| site.hosts.iter().any(|host| host.limits[it] < share + heaviest[at]);
            if heaviest[at] == 0.0 || heaviest[at] <= share || declared.is_some_and(could_break) {
                continue;
            }
            let present: Vec<_> = (layout.partitions())
                .map(|partition| (partition, *figure(&mut terms(partition)), counts(partition)[carrier]))
                .filter(|&(.., count)| count > 0.0)
                .collect();
            let limit = heaviest_useful(&present, heaviest[at], largest);
            for &(partition, ..) in present.iter().filter(|&&(_, weight, _)| weight > limit) {
                let weight = figure(oversized.entry(partition).or_insert_with(|| terms(partition)));
                *weight = weight.min(limit);
            }
        }
    }
    Weights { oversized: oversized.into_iter().collect() }
}

/// The brokers whose share of the disks is used up by one partition.
pub fn filled_brokers(site: &Site<'_>, layout: &Layout, weights: &Weights) -> BTreeSet<Node> {
    let giants = weights.oversized.iter().filter(|(it, counted)| counted.size < site.cluster.sizes[*it]);
    giants.flat_map(|&(partition, _)| layout.of(partition)).copied().collect()
}

/// The weight at which a partition fills the largest broker's share. `largest` is that broker's part of all capacity.
fn heaviest_useful(partitions: &[(usize, f64, f64)], heaviest: f64, largest: f64) -> f64 {
    const MAX_STEPS: usize = 40;
    let mut limit = heaviest;
    for _ in 0..MAX_STEPS {
        let share =
            largest * partitions.iter().map(|(_, weight, count)| weight.min(limit) * count).sum::<f64>();
        if share >= limit * 0.999 {
            break;
        }
        limit = share;
    }
    // With fewer loaded partitions than brokers it tends to nothing, and the search divides by it.
    limit.max(1.0)
}
