//! Seeded clusters of many shapes.

use crate::model::{Model, Part};

pub const GIB: u64 = 1 << 30;

/// SplitMix64, so that a seed means the same cluster for good.
pub struct Random(pub u64);

impl Random {
    pub fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.unit() * bound as f64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Roughly log-normal around 1.
    fn factor(&mut self, sigma: f64) -> f64 {
        (((0..12).map(|_| self.unit()).sum::<f64>() - 6.0) * sigma).exp()
    }
}

#[derive(Clone)]
pub struct Shape {
    /// One letter a broker.
    pub racks: &'static str,
    /// How many of the brokers hold data.
    pub used: usize,
    /// How many of those the older half of the topics knew nothing of.
    pub late: usize,
    pub partitions: usize,
    pub topic_lengths: &'static [usize],
    pub factors: &'static [usize],
    /// How much sizes vary between topics, and within one.
    pub sigmas: (f64, f64),
    /// The share of topics that were placed without regard to racks.
    pub careless: f64,
    /// The share of topics that were placed at random, not in turn.
    pub scattered: f64,
    /// Whether traffic has little to do with size, and topics have from no reader to many.
    pub busy: bool,
}

pub const USUAL: Shape = Shape {
    racks: "abcabcabcabc",
    used: 12,
    late: 0,
    partitions: 5000,
    topic_lengths: &[1, 2, 4, 6, 10, 12, 16, 30, 50, 64],
    factors: &[3, 3, 3, 2],
    sigmas: (1.4, 0.4),
    careless: 0.0,
    scattered: 0.0,
    busy: false,
};

impl Shape {
    pub fn build(&self, seed: u64) -> Model {
        let mut random = Random(seed);
        let mut model = Model::new(self.racks, []);
        let racks = self.racks.as_bytes();
        for topic in 0.. {
            if model.parts.len() >= self.partitions {
                break;
            }
            let used = self.used - if model.parts.len() * 2 < self.partitions { self.late } else { 0 };
            let (factor, careless) = (random.pick(self.factors), random.unit() < self.careless);
            let scattered = random.unit() < self.scattered;
            let (typical, hours) =
                (random.factor(self.sigmas.0).min(40.0), random.pick(&[12.0, 48.0, 168.0]));
            let busy = self.busy.then(|| {
                ((random.factor(1.7) * 40e3).min(1.5e6), random.pick(&[0.0, 1.0, 1.0, 2.0, 3.0, 4.0, 8.0]))
            });
            let (start, shift) = (random.below(used), random.below(used));
            for index in 0..random.pick(self.topic_lengths) {
                let first = if scattered { random.below(used) } else { (start + index) % used };
                let next = if scattered { random.below(used) } else { first + shift + index / used };
                let mut row = vec![first];
                while row.len() < factor {
                    let crowd = |&b: &usize| {
                        row.iter().filter(|&&other| !careless && racks[other] == racks[b]).count()
                    };
                    let free = (next..next + used).map(|b| b % used).filter(|b| !row.contains(b));
                    row.push(free.min_by_key(crowd).unwrap());
                }
                let size = typical * random.factor(self.sigmas.1) * GIB as f64;
                let replicas: Vec<_> = row.iter().map(|&b| b as i32 + 1).collect();
                let (traffic, readers) = match busy {
                    Some((rate, readers)) => (rate * random.factor(0.4), readers),
                    None => (size / hours / 3600.0, 0.0),
                };
                model.parts.push(Part {
                    traffic,
                    consumed: traffic * readers,
                    ..Part::new(topic, &replicas, size as u64)
                });
            }
        }
        // No plan can make up for a partition that is much of a broker's traffic.
        let sent = |part: &Part| part.consumed + part.traffic * (part.replicas.len() - 1) as f64;
        let most = model.parts.iter().map(sent).sum::<f64>() / racks.len() as f64 / 16.0;
        for part in model.parts.iter_mut().filter(|part| self.busy && sent(part) > most) {
            let scale = most / sent(part);
            (part.traffic, part.consumed) = (part.traffic * scale, part.consumed * scale);
        }
        model
    }
}
