//! What a broker carries, as a vector. Each resource is one row of [`ROWS`], and the rest of the planner reads that.

use std::ops::{Index, IndexMut};

/// In the order of [`ROWS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Disk,
    Replicas,
    /// What a broker writes, as leader or follower.
    Inbound,
    /// Traffic, weighted by the processor time that it takes.
    Work,
    Leaders,
    /// What producers send to a broker.
    Produce,
    /// What a broker sends as leader, to consumers and followers.
    Outbound,
    /// The same, once another broker is lost. A partition counts as for `Outbound`, and `failover` adds the rest.
    Failover,
}

pub const COUNT: usize = 8;

impl Resource {
    pub const ALL: [Self; COUNT] = [
        Self::Disk,
        Self::Replicas,
        Self::Inbound,
        Self::Work,
        Self::Leaders,
        Self::Produce,
        Self::Outbound,
        Self::Failover,
    ];

    #[inline(always)]
    pub fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }
}

/// Which of a partition's brokers a share is worked out for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    Replica,
    Leader,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    /// No broker is far above its share, or far below.
    Even,
    /// No broker is far above its share.
    LowPeak,
    /// There are no shares, only each broker's limit.
    WithinLimit,
}

/// A partition's figures, or how much each of them counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    pub count: f64,
    pub size: f64,
    /// By each replica. It is `produced`, except in an oversized partition, where each counts up to its own share.
    pub written: f64,
    pub produced: f64,
    /// To consumers and followers.
    pub sent: f64,
}

pub struct Row {
    pub name: &'static str,
    pub carrier: Carrier,
    pub aim: Aim,
    /// How far from its share a broker may be, as a part of that share.
    pub tolerance: f64,
    /// Being off by less than this is even, whatever the share.
    pub grain: f64,
    /// What each replica adds, and what leading adds to that.
    pub held: Terms,
    pub led: Terms,
    /// What it usually costs to move an average item of it, and the most that it may, in average replicas copied.
    pub usual_price: f64,
    pub max_price: f64,
}

/// Counts are whole, so a share of 7.3 is met by 7 or 8.
pub const WHOLE: f64 = 0.999;
/// Bytes a second that are not worth a change. Without this, the heartbeats of an idle cluster would move data.
const TRICKLE: f64 = 10_000.0;

const NOTHING: Terms = Terms { count: 0.0, size: 0.0, written: 0.0, produced: 0.0, sent: 0.0 };
const ONE: Terms = Terms { count: 1.0, ..NOTHING };
const PRODUCED: Terms = Terms { produced: 1.0, ..NOTHING };

const DISK: Row = Row {
    name: "disk use",
    carrier: Carrier::Replica,
    aim: Aim::Even,
    tolerance: 0.01,
    grain: 0.0,
    held: Terms { size: 1.0, ..NOTHING },
    led: NOTHING,
    usual_price: 1.0,
    max_price: 20.0,
};

const OUTBOUND: Row = Row {
    name: "outbound traffic",
    carrier: Carrier::Leader,
    aim: Aim::LowPeak,
    tolerance: 0.03,
    grain: TRICKLE,
    held: NOTHING,
    led: Terms { sent: 1.0, ..NOTHING },
    usual_price: 0.02,
    max_price: 2.0,
};

static ROWS: [Row; COUNT] = [
    DISK,
    Row {
        name: "replica counts",
        tolerance: 0.02,
        grain: WHOLE,
        held: ONE,
        usual_price: 0.05,
        max_price: 5.0,
        ..DISK
    },
    Row {
        name: "inbound traffic",
        aim: Aim::LowPeak,
        tolerance: 0.03,
        grain: TRICKLE,
        held: Terms { written: 1.0, ..NOTHING },
        usual_price: 0.1,
        max_price: 5.0,
        ..DISK
    },
    // Cruise Control's weights: 0.7 for a byte produced, and 0.15 for one sent or replicated.
    Row {
        name: "processor load",
        carrier: Carrier::Replica,
        aim: Aim::WithinLimit,
        held: Terms { written: 0.15, ..NOTHING },
        led: Terms { produced: 0.55, sent: 0.15, ..NOTHING },
        usual_price: 0.1,
        max_price: 20.0,
        ..OUTBOUND
    },
    Row { name: "leader counts", aim: Aim::Even, tolerance: 0.01, grain: WHOLE, led: ONE, ..OUTBOUND },
    Row { name: "leader traffic", aim: Aim::Even, tolerance: 0.02, led: PRODUCED, ..OUTBOUND },
    OUTBOUND,
    Row { name: "outbound traffic after losing a broker", tolerance: 0.05, ..OUTBOUND },
];

impl Terms {
    #[inline(always)]
    pub fn times(&self, other: &Self) -> f64 {
        self.count * other.count
            + self.size * other.size
            + self.written * other.written
            + self.produced * other.produced
            + self.sent * other.sent
    }

    #[inline(always)]
    pub fn combine(&self, other: &Self, with: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            count: with(self.count, other.count),
            size: with(self.size, other.size),
            written: with(self.written, other.written),
            produced: with(self.produced, other.produced),
            sent: with(self.sent, other.sent),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.size += other.size;
        self.written += other.written;
        self.produced += other.produced;
        self.sent += other.sent;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Vector(pub [f64; COUNT]);

impl Vector {
    pub const UNLIMITED: Self = Self([f64::INFINITY; COUNT]);

    #[inline(always)]
    pub fn from_fn(value: impl Fn(Resource) -> f64) -> Self {
        let mut vector = Self::default();
        for resource in Resource::ALL {
            vector[resource] = value(resource);
        }
        vector
    }

    /// The load of a broker that holds replicas with these sums, and leads those with these.
    #[inline(always)]
    pub fn of(held: &Terms, led: &Terms) -> Self {
        Self::from_fn(|resource| resource.row().held.times(held) + resource.row().led.times(led))
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Self, times: f64) {
        for at in 0..COUNT {
            self.0[at] += other.0[at] * times;
        }
    }
}

impl Index<Resource> for Vector {
    type Output = f64;

    #[inline(always)]
    fn index(&self, resource: Resource) -> &f64 {
        &self.0[resource as usize]
    }
}

impl IndexMut<Resource> for Vector {
    #[inline(always)]
    fn index_mut(&mut self, resource: Resource) -> &mut f64 {
        &mut self.0[resource as usize]
    }
}
