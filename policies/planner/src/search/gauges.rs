//! Each broker's load, and the penalty on being outside its band.
//!
//! The penalty is the square of the distance from the band, times the resource's stiffness. Each broker also has a
//! standing price for each resource, which rises while it is outside and falls while it is inside, so that it ends at
//! the band's edge and not just short of it. A price is applied by shifting the load.

use wide::f32x8;

use crate::resource::{COUNT, Resource, Terms, Vector};
use crate::site::Node;

/// A broker's shifted load and its band, scaled so that the penalty is a plain sum of squares.
#[derive(Clone, Copy, Default)]
pub struct Dial {
    pub at: f32x8,
    low: f32x8,
    high: f32x8,
}

impl Dial {
    /// For each resource.
    #[inline(always)]
    pub fn penalty(&self, at: f32x8) -> f32x8 {
        let beyond = at - at.fast_max(self.low).fast_min(self.high);
        beyond * beyond
    }
}

#[derive(Clone, Copy)]
pub struct Band {
    pub low: Vector,
    pub high: Vector,
}

/// What one of each of a partition's figures adds to a dial.
#[derive(Clone, Copy, Default)]
struct Scales {
    count: f32x8,
    size: f32x8,
    written: f32x8,
    produced: f32x8,
    sent: f32x8,
}

impl Scales {
    #[inline(always)]
    fn times(&self, terms: &Terms) -> f32x8 {
        let splat = |value: f64| f32x8::splat(value as f32);
        (self.count + self.size * splat(terms.size) + self.written * splat(terms.written))
            + (self.produced * splat(terms.produced) + self.sent * splat(terms.sent))
    }
}

pub struct Gauges {
    pub loads: Vec<Vector>,
    pub dials: Vec<Dial>,
    pub bands: Vec<Band>,
    /// The part of each load that is to be dealt with later in the first sweep, and is overlooked until then.
    pub deferred: Vec<Vector>,
    /// For one unit of each resource.
    prices: Vec<Vector>,
    max_price: Vector,
    /// What being one unit outside a band adds to the price of a unit.
    pub stiffness: Vector,
    held: Scales,
    led: Scales,
}

impl Gauges {
    pub fn new(loads: Vec<Vector>, bands: Vec<Band>, stiffness: Vector, max_price: Vector) -> Self {
        let nothing = vec![Vector::default(); loads.len()];
        Self {
            dials: vec![Dial::default(); loads.len()],
            deferred: nothing.clone(),
            prices: nothing,
            held: Scales::default(),
            led: Scales::default(),
            loads,
            bands,
            max_price,
            stiffness,
        }
    }

    /// What a follower adds to a dial, and what leading adds to that.
    #[inline(always)]
    pub fn steps(&self, terms: &Terms) -> (f32x8, f32x8) {
        (self.held.times(terms), self.led.times(terms))
    }

    #[inline(always)]
    pub fn add(&mut self, node: Node, load: &Vector, step: f32x8, sign: f32) {
        self.loads[node.index()].add(load, sign.into());
        self.dials[node.index()].at += step * f32x8::splat(sign);
    }

    /// The load as the penalty sees it.
    pub fn shifted(&self, at: usize, resource: Resource) -> f64 {
        let stiffness = self.stiffness[resource];
        let shift = if stiffness > 0.0 { self.prices[at][resource] / stiffness } else { 0.0 };
        self.loads[at][resource] - self.deferred[at][resource] + shift
    }

    pub fn max_price(&self, resource: Resource) -> f64 {
        self.max_price[resource]
    }

    /// Widens the bands if it takes more than `budget` bytes to reach those of the disks, so that the worst brokers go
    /// first. Each resource's band widens by the same part of its worst distance. Returns whether it did.
    pub fn widen_to_fit(&mut self, budget: f64) -> bool {
        let beyond = self.beyond();
        let worst = Vector::from_fn(|it| beyond.iter().map(|beyond| beyond[it].abs()).fold(0.0, f64::max));
        let needed = |part: f64| {
            let side = |sign: f64| -> f64 {
                beyond
                    .iter()
                    .map(|it| (sign * it[Resource::Disk] - part * worst[Resource::Disk]).max(0.0))
                    .sum()
            };
            side(1.0).max(side(-1.0))
        };
        if needed(0.0) <= budget {
            return false;
        }
        let part = (1..=1000)
            .map(|step| f64::from(step) / 1000.0)
            .find(|&part| needed(part) <= budget)
            .unwrap_or(1.0);
        for (band, beyond) in self.bands.iter_mut().zip(&beyond) {
            for resource in Resource::ALL {
                let slack = part * worst[resource];
                band.low[resource] -= slack.min(-beyond[resource]).max(0.0);
                band.high[resource] += slack.min(beyond[resource]).max(0.0);
            }
        }
        true
    }

    /// How far each broker is above its bands, or below.
    pub fn beyond(&self) -> Vec<Vector> {
        let beyond = |(load, band): (&Vector, &Band)| {
            Vector::from_fn(|it| load[it] - load[it].max(band.low[it]).min(band.high[it]))
        };
        self.loads.iter().zip(&self.bands).map(beyond).collect()
    }

    /// Moves each standing price halfway to what the broker now charges.
    pub fn reprice(&mut self) {
        for at in 0..self.loads.len() {
            for resource in Resource::ALL {
                let (load, Band { low, high }) = (self.shifted(at, resource), &self.bands[at]);
                let beyond = load - load.max(low[resource]).min(high[resource]);
                let (most, price) = (self.max_price[resource], &mut self.prices[at][resource]);
                *price = price.midpoint((beyond * self.stiffness[resource]).clamp(-most, most));
            }
        }
    }

    /// Brings the dials into line with the prices, bands and stiffness.
    pub fn redraw(&mut self) {
        let scale = Vector::from_fn(|resource| (self.stiffness[resource] / 2.0).sqrt());
        let scales = |terms: fn(Resource) -> &'static Terms| {
            let of = |figure: fn(&Terms) -> f64| {
                Resource::ALL.map(|it| (figure(terms(it)) * scale[it]) as f32).into()
            };
            Scales {
                count: of(|it| it.count),
                size: of(|it| it.size),
                written: of(|it| it.written),
                produced: of(|it| it.produced),
                sent: of(|it| it.sent),
            }
        };
        (self.held, self.led) = (scales(|it| &it.row().held), scales(|it| &it.row().led));
        for at in 0..self.loads.len() {
            let [mut below, mut above] = [[0.0; COUNT]; 2];
            for resource in Resource::ALL.into_iter().filter(|&it| scale[it] > 0.0) {
                let (low, high) = (self.bands[at].low[resource], self.bands[at].high[resource]);
                // However far out a broker is, it charges no more than the highest price.
                let furthest = self.max_price[resource] / self.stiffness[resource];
                let load = self.shifted(at, resource).max(low - furthest).min(high + furthest);
                // Measured from the load, since `f32` has too few digits for a whole disk.
                let from_load = |bound: f64| ((bound - load) * scale[resource]).clamp(-1e15, 1e15) as f32;
                (below[resource as usize], above[resource as usize]) = (from_load(low), from_load(high));
            }
            self.dials[at] = Dial { at: f32x8::ZERO, low: below.into(), high: above.into() };
        }
    }
}
