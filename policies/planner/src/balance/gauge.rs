//! How far each broker is from its share of one quantity.

use crate::site::Node;

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// Load less share, over `scale`.
    pub error: f64,
    /// What one unit adds to `error`. Zero for a broker that takes no part.
    pub step: f64,
}

pub struct Gauge {
    pub readings: Vec<Reading>,
    nodes: Vec<Node>,
    tolerance: f64,
    /// Being off by less than this cannot be helped.
    grain: f64,
}

/// Counts are whole, so a share of 7.3 is met by 7 or 8.
pub const WHOLE: f64 = 0.999;

impl Gauge {
    /// `loads` and `fair` are multiplied by `unit`.
    pub fn new(loads: &[f64], fair: &[f64], unit: f64, nodes: &[Node], tolerance: f64, grain: f64) -> Self {
        let mut readings = vec![Reading::default(); loads.len()];
        // A share of next to nothing would make any error look enormous.
        let least = nodes.iter().map(|node| fair[node.index()]).sum::<f64>() / nodes.len() as f64 / 1000.0;
        for node in nodes.iter().map(|node| node.index()).filter(|_| least * unit > 0.0) {
            let step = 1.0 / (fair[node].max(least) * unit).max(grain);
            readings[node] = Reading { error: (loads[node] - fair[node]) * unit * step, step };
        }
        Self { readings, nodes: nodes.to_vec(), tolerance, grain }
    }

    #[inline]
    pub fn of(&self, node: Node) -> Reading {
        self.readings[node.index()]
    }

    #[inline]
    pub fn add(&mut self, node: Node, amount: f64) {
        let reading = &mut self.readings[node.index()];
        reading.error += amount * reading.step;
    }

    /// What adding `amount` does to the penalty, for a pull of 1.
    #[inline]
    pub fn strain(&self, node: Node, amount: f64) -> f64 {
        let Reading { error, step } = self.of(node);
        amount * (error + 0.5 * amount * step)
    }

    fn allowed(&self, node: Node, aim: f64) -> f64 {
        (self.tolerance * aim).max(self.grain * self.of(node).step)
    }

    pub fn can_bear(&self, node: Node, amount: f64, aim: f64) -> bool {
        let Reading { error, step } = self.of(node);
        (error + amount * step).abs() <= self.allowed(node, aim)
    }

    /// The broker's error, where 1 is as much as is allowed.
    pub fn off(&self, node: Node, aim: f64) -> f64 {
        self.of(node).error.abs() / self.allowed(node, aim)
    }

    pub fn worst(&self, aim: f64) -> f64 {
        self.nodes.iter().map(|&node| self.off(node, aim)).fold(0.0, f64::max)
    }

    /// The sum of the squared errors beyond what is allowed, in tolerances.
    pub fn excess(&self, aim: f64) -> f64 {
        let beyond =
            |&node: &Node| (self.of(node).error.abs() - self.allowed(node, aim)).max(0.0) / self.tolerance;
        self.nodes.iter().map(beyond).map(|beyond| beyond * beyond).sum()
    }

    pub fn gap(&self) -> f64 {
        let errors = || self.readings.iter().map(|reading| reading.error);
        errors().fold(0.0, f64::max) - errors().fold(0.0, f64::min)
    }

    /// The worst error that could be helped, in percent.
    pub fn percent(&self) -> f64 {
        let readings = self.readings.iter().filter(|reading| reading.error.abs() > self.grain * reading.step);
        readings.map(|reading| reading.error.abs() * 100.0).fold(0.0, f64::max)
    }
}

/// The worst broker's distance from its share. A count that is off by less than one is as even as can be.
pub fn imbalance_percent(loads: &[f64], fair: &[f64], nodes: &[Node], whole: bool) -> f64 {
    Gauge::new(loads, fair, 1.0, nodes, 1.0, if whole { WHOLE } else { 0.0 }).percent()
}
