//! What each broker should carry, in all and of each topic. Replicas and leaders use the same sums.

use std::collections::BTreeMap;

use crate::shares::{self, Class, Vessels};
use crate::site::Node;

/// An amount of replicas and their bytes, or of leaders and their traffic.
#[derive(Clone, Debug)]
pub struct Tally {
    pub weight: Vec<f64>,
    pub count: Vec<f64>,
}

impl Tally {
    pub fn filled(len: usize, value: f64) -> Self {
        Self { weight: vec![value; len], count: vec![value; len] }
    }

    #[inline]
    pub fn add(&mut self, index: usize, weight: f64) {
        self.weight[index] += weight;
        self.count[index] += 1.0;
    }
}

/// One topic's spread. Topics of the same shape share one.
#[derive(Clone, Debug)]
pub struct Profile {
    pub ideal: Vec<f32>,
    /// One more than the ideal, rounded up.
    pub cap: Vec<u32>,
    pub largest_ideal: f32,
}

#[derive(Clone, Debug)]
pub struct Targets {
    pub fair: Tally,
    /// The brokers that take part.
    pub nodes: Vec<Node>,
    profiles: Vec<Profile>,
    profile_of: Vec<Option<u32>>,
}

impl Targets {
    /// `None` for a topic with nothing to place.
    #[inline]
    pub fn profile(&self, topic: usize) -> Option<&Profile> {
        self.profile_of[topic].map(|index| &self.profiles[index as usize])
    }

    pub fn topics(&self) -> usize {
        self.profile_of.len()
    }
}

/// How many partitions of each class a topic has.
type Mix = Vec<(usize, u32)>;

/// Adds up, topic by topic, what is to be shared out.
pub struct Demand {
    classes: Vec<Class>,
    amounts: Tally,
    pub fixed: Tally,
    mix: Mix,
    mixes: BTreeMap<Mix, u32>,
    profile_of: Vec<Option<u32>>,
}

impl Demand {
    pub fn new(nodes: usize) -> Self {
        Self {
            classes: Vec::new(),
            amounts: Tally::filled(0, 0.0),
            fixed: Tally::filled(nodes, 0.0),
            mix: Mix::new(),
            mixes: BTreeMap::new(),
            profile_of: Vec::new(),
        }
    }

    pub fn add_class(&mut self, class: Class) -> usize {
        self.classes.push(class);
        self.amounts.weight.push(0.0);
        self.amounts.count.push(0.0);
        self.classes.len() - 1
    }

    #[inline]
    pub fn add(&mut self, class: usize, weight: f64) {
        self.amounts.add(class, weight);
        match self.mix.iter_mut().find(|(known, _)| *known == class) {
            Some((_, count)) => *count += 1,
            None => self.mix.push((class, 1)),
        }
    }

    pub fn end_topic(&mut self) {
        self.mix.sort_unstable();
        let (mix, next) = (std::mem::take(&mut self.mix), self.mixes.len() as u32);
        self.profile_of.push((!mix.is_empty()).then(|| *self.mixes.entry(mix).or_insert(next)));
    }

    pub fn share(&self, capacity: &[f64], ceiling: &Tally) -> Targets {
        let pour = |amounts, fixed, ceiling| {
            shares::pour(&self.classes, amounts, &Vessels { capacity, fixed, ceiling })
        };
        let total = |amounts, fixed, ceiling| {
            let mut loads = Vec::from(fixed);
            pour(amounts, fixed, ceiling).iter().for_each(|row| shares::add(&mut loads, row, 1.0));
            loads
        };
        let fair = Tally {
            weight: total(&self.amounts.weight, &self.fixed.weight, &ceiling.weight),
            count: total(&self.amounts.count, &self.fixed.count, &ceiling.count),
        };

        // A topic is spread as if the load that cannot move were not there.
        let nothing = vec![0.0; capacity.len()];
        let spread = pour(&self.amounts.count, &nothing, &ceiling.count);
        let mut mixes: Vec<_> = self.mixes.iter().collect();
        mixes.sort_unstable_by_key(|&(_, index)| index);
        let profiles = mixes.into_iter().map(|(mix, _)| {
            let mut ideal = nothing.clone();
            for &(class, count) in mix {
                shares::add(&mut ideal, &spread[class], f64::from(count) / self.amounts.count[class]);
            }
            Profile {
                cap: ideal.iter().map(|ideal| (ideal - 1e-6).ceil() as u32 + 1).collect(),
                largest_ideal: ideal.iter().copied().fold(0.0, f64::max) as f32,
                ideal: ideal.into_iter().map(|ideal| ideal as f32).collect(),
            }
        });

        let mut nodes: Vec<_> =
            self.classes.iter().flat_map(|c| &c.racks).flat_map(|r| r.nodes.clone()).collect();
        nodes.sort_unstable();
        nodes.dedup();
        Targets { fair, nodes, profiles: profiles.collect(), profile_of: self.profile_of.clone() }
    }
}

/// The weight at which a partition fills the largest broker's share by itself. Counting a heavier one as
/// just that gives the other brokers a share that they can reach.
///
/// `partitions` yields each one's weight and replicas; `largest` is that broker's part of all capacity.
pub fn heaviest_useful(partitions: impl Iterator<Item = (f64, usize)> + Clone, largest: f64) -> f64 {
    const MAX_STEPS: usize = 40;
    let mut limit = partitions.clone().map(|(weight, _)| weight).fold(0.0, f64::max);
    for _ in 0..MAX_STEPS {
        let share = largest * partitions.clone().map(|(weight, n)| weight.min(limit) * n as f64).sum::<f64>();
        if share >= limit * 0.999 {
            break;
        }
        limit = share;
    }
    limit
}
