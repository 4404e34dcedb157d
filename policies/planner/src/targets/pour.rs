//! Each broker's fair share, given that racks and regions keep some loads from being even.
//!
//! Load is treated as a liquid: it rises to one level, relative to capacity, wherever the rules let it.

use crate::site::Node;

/// Partitions that are free to use the same brokers in the same way.
#[derive(Clone, Debug)]
pub struct Class {
    pub replicas: f64,
    pub racks: Vec<Rack>,
}

/// Brokers that together hold from `min` to `max` replicas of each partition of a class.
#[derive(Clone, Debug)]
pub struct Rack {
    pub nodes: Vec<Node>,
    pub min: f64,
    pub max: f64,
}

pub struct Vessels<'a> {
    pub capacity: &'a [f64],
    /// Load that cannot move.
    pub fixed: &'a [f64],
    /// The most that a broker can take of one class.
    pub ceiling: &'a [f64],
}

const MAX_PASSES: usize = 200;
const PRECISION: f64 = 1e-7;

/// How much of each class each broker should hold, where `amounts` has each class's load for one replica.
pub fn pour(classes: &[Class], amounts: &[f64], vessels: &Vessels<'_>) -> Vec<Vec<f64>> {
    let empty = vec![0.0; vessels.capacity.len()];
    // Starting from each class spread on its own, none gives way to another unless it has to.
    let mut held: Vec<_> =
        classes.iter().zip(amounts).map(|(c, &a)| pour_class(c, a, &empty, vessels)).collect();
    let mut loads = vessels.fixed.to_vec();
    for row in &held {
        add(&mut loads, row, 1.0);
    }
    let negligible = PRECISION * loads.iter().sum::<f64>() / loads.len() as f64;
    for _ in 0..MAX_PASSES {
        let mut moved = 0.0f64;
        for ((class, &amount), row) in classes.iter().zip(amounts).zip(&mut held) {
            add(&mut loads, row, -1.0);
            let new = pour_class(class, amount, &loads, vessels);
            moved = new.iter().zip(&*row).fold(moved, |most, (new, old)| most.max((new - old).abs()));
            *row = new;
            add(&mut loads, row, 1.0);
        }
        if moved <= negligible {
            break;
        }
    }
    held
}

pub fn add(loads: &mut [f64], row: &[f64], times: f64) {
    for (load, part) in loads.iter_mut().zip(row) {
        *load += part * times;
    }
}

pub fn pour_class(class: &Class, amount: f64, below: &[f64], vessels: &Vessels<'_>) -> Vec<f64> {
    let mut row = vec![0.0; below.len()];
    let at = |node: &Node, level: f64| {
        let node = node.index();
        (level * vessels.capacity[node] - below[node]).min(amount.min(vessels.ceiling[node])).max(0.0)
    };
    let in_rack = |rack: &Rack, level| rack.nodes.iter().map(|node| at(node, level)).sum::<f64>();
    let allowed = |rack: &Rack, level| in_rack(rack, level).min(rack.max * amount).max(rack.min * amount);
    let brim = (class.racks.iter().flat_map(|rack| &rack.nodes))
        .map(|node| (below[node.index()] + amount) / vessels.capacity[node.index()])
        .fold(0.0, f64::max);
    let level = level_for(class.replicas * amount, brim, |l| class.racks.iter().map(|r| allowed(r, l)).sum());
    for rack in &class.racks {
        let total = allowed(rack, level);
        let level =
            if total == in_rack(rack, level) { level } else { level_for(total, brim, |l| in_rack(rack, l)) };
        for node in &rack.nodes {
            row[node.index()] = at(node, level);
        }
    }
    row
}

fn level_for(volume: f64, brim: f64, volume_at: impl Fn(f64) -> f64) -> f64 {
    let (mut low, mut high) = (0.0, brim);
    for _ in 0..f64::MANTISSA_DIGITS {
        let middle = (low + high) / 2.0;
        if volume_at(middle) < volume { low = middle } else { high = middle }
    }
    high
}
