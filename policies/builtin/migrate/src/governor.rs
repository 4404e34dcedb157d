//! Chooses each broker's rate. It reads nothing and changes nothing itself.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::BrokerId;
use serde::{Deserialize, Serialize};

use crate::cluster::Lag;
use crate::state::Move;
use crate::words;

/// Kafka delivers about this share of a set rate.
pub const DELIVERED: f64 = 0.9;
/// A rate of this many times the partitions' own traffic leaves enough over for their copies to gain on it.
pub const TRAFFIC_MARGIN: f64 = 1.35;
/// A rate that is used less than this is not what holds a broker back, so raising it would prove nothing.
const WELL_USED: f64 = 0.4;
/// Kafka averages rates over 11 s, so a cut shows no sooner.
const CUT_EVERY_MS: u64 = 12_000;
/// The share of `max_produce_latency` above which a broker has no headroom.
const LATENCY_HEADROOM: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: u64,
    pub max: u64,
}

impl Bounds {
    /// With other bounds laid over these; where they clash, the new one wins.
    pub fn overruled(self, min: Option<u64>, max: Option<u64>) -> Self {
        let max = max.unwrap_or(self.max.max(min.unwrap_or(0)));
        Self { min: min.unwrap_or(self.min).min(max), max }
    }

    pub fn clamp(self, rate: u64) -> u64 {
        rate.max(self.min).min(self.max)
    }
}

/// The bytes a second that moving partitions' own traffic takes out of each broker's two budgets.
#[derive(Clone, Debug, Default)]
pub struct Needs(BTreeMap<BrokerId, [f64; 2]>);

impl Needs {
    pub fn of<'a>(moves: impl IntoIterator<Item = &'a Move>) -> Self {
        let mut needs = Self::default();
        moves.into_iter().for_each(|one| needs.add(one));
        needs
    }

    pub fn add(&mut self, one: &Move) {
        for (broker, side, need) in Self::parts(one) {
            self.0.entry(broker).or_default()[side] += need;
        }
    }

    /// The most that any of the move's brokers would need with it, and the most that it needs alone.
    pub fn with(&self, one: &Move) -> (f64, f64) {
        Self::parts(one).fold((0.0, 0.0), |(together, alone), (broker, side, need)| {
            let before = self.0.get(&broker).map_or(0.0, |needs| needs[side]);
            (f64::max(together, before + need), f64::max(alone, need))
        })
    }

    /// The lowest rate at which the broker's moves still finish.
    pub fn floor(&self, broker: BrokerId) -> u64 {
        self.0.get(&broker).map_or(0.0, |[sent, received]| sent.max(*received) * TRAFFIC_MARGIN) as u64
    }

    /// Kafka charges the leader for what it sends to every follower, those in sync too.
    fn parts(one: &Move) -> impl Iterator<Item = (BrokerId, usize, f64)> {
        let traffic = one.traffic.bytes_per_sec();
        let followers = (one.entry.original.len() + one.entry.adding().count()).saturating_sub(1);
        let sent = one.source().map(|leader| (leader, 0, traffic * followers as f64));
        sent.into_iter().chain(one.entry.receivers().map(move |broker| (broker, 1, traffic)))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Governor {
    pub adjust_ms: u64,
    brokers: BTreeMap<BrokerId, Memory>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Memory {
    sent: u64,
    received: u64,
    /// The time in which `sent` and `received` were copied.
    counted_ms: u64,
    lagging: u32,
    /// The fewest seen, which is not the migration's doing.
    lagging_anyway: u32,
    trouble: Option<Trouble>,
    /// Something since the last adjustment speaks against a raise.
    strained: bool,
    cut_ms: Option<u64>,
    /// The rate to go back to when the window opens.
    parked: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trouble {
    OutOfSync,
    Latency { ms: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Start,
    Healthy,
    Cut { broker: BrokerId, trouble: Trouble },
    Traffic,
    Bounds,
    WindowClosed,
    WindowOpened,
}

impl Reason {
    pub fn describe(self, bounds: Bounds) -> String {
        match self {
            Self::Start => "the starting rate".to_owned(),
            Self::Healthy => "raised: the broker is healthy and is using its rate".to_owned(),
            Self::Cut { broker, trouble } => format!("cut: {}", trouble.describe(broker)),
            Self::Traffic => "raised to outrun the moving partitions' own traffic".to_owned(),
            Self::Bounds if bounds.min == bounds.max => {
                format!("the rate is now fixed at {}", words::rate(bounds.max))
            }
            Self::Bounds => {
                format!("the bounds are now {} to {}", words::rate(bounds.min), words::rate(bounds.max))
            }
            Self::WindowClosed => "the window closed: down to the lowest safe rate".to_owned(),
            Self::WindowOpened => "the window opened".to_owned(),
        }
    }
}

impl Trouble {
    pub fn describe(self, broker: BrokerId) -> String {
        match self {
            Self::OutOfSync => format!("partitions of broker {broker} that are not moving fell out of sync"),
            Self::Latency { ms } => format!("produce latency on broker {broker} reached {ms} ms"),
        }
    }
}

/// What the rates are chosen from.
pub struct View<'a> {
    pub now_ms: u64,
    pub adjust_every_ms: u64,
    pub initial: u64,
    pub bounds: Bounds,
    /// While the window is closed, the rate to drop to.
    pub lowest: Option<u64>,
    pub may_raise: bool,
    pub rates: &'a BTreeMap<BrokerId, u64>,
    /// The live brokers that hold a replica of a moving partition: any of them may come to lead it.
    pub wanted: &'a BTreeSet<BrokerId>,
    /// Those that send or receive now.
    pub busy: &'a BTreeSet<BrokerId>,
    pub needs: &'a Needs,
    pub spare: &'a BTreeMap<BrokerId, u64>,
}

impl Governor {
    /// Takes the replicas that lag before anything moves as none of the migration's doing.
    pub fn new(lags: &[Lag], alive: &BTreeMap<BrokerId, bool>) -> Self {
        let known =
            |(broker, lagging)| (broker, Memory { lagging, lagging_anyway: lagging, ..Memory::default() });
        Self { adjust_ms: 0, brokers: count_lagging(lags, alive).into_iter().map(known).collect() }
    }

    pub fn count(&mut self, from: Option<BrokerId>, to: impl Iterator<Item = BrokerId>, bytes_each: u64) {
        for broker in to {
            let memory = self.brokers.entry(broker).or_default();
            memory.received = memory.received.saturating_add(bytes_each);
            if let Some(from) = from {
                let memory = self.brokers.entry(from).or_default();
                memory.sent = memory.sent.saturating_add(bytes_each);
            }
        }
    }

    pub fn count_time(&mut self, busy: &BTreeSet<BrokerId>, elapsed_ms: u64) {
        busy.iter().for_each(|broker| self.brokers.entry(*broker).or_default().counted_ms += elapsed_ms);
    }

    pub fn see_lag(&mut self, lags: &[Lag], alive: &BTreeMap<BrokerId, bool>) {
        let counts = count_lagging(lags, alive);
        for broker in counts.keys() {
            self.brokers.entry(*broker).or_default();
        }
        for (broker, memory) in &mut self.brokers {
            let lagging = counts.get(broker).copied().unwrap_or(0);
            if lagging > memory.lagging {
                memory.trouble = Some(Trouble::OutOfSync);
            }
            memory.lagging = lagging;
            memory.lagging_anyway = memory.lagging_anyway.min(lagging);
            memory.strained |= lagging > memory.lagging_anyway;
        }
    }

    pub fn see_latency(&mut self, latency_ms: &BTreeMap<BrokerId, f64>, limit_ms: u64) {
        for (broker, &ms) in latency_ms {
            let memory = self.brokers.entry(*broker).or_default();
            memory.strained |= ms > limit_ms as f64 * LATENCY_HEADROOM;
            if ms > limit_ms as f64 {
                memory.trouble = memory.trouble.max(Some(Trouble::Latency { ms: ms.ceil() as u64 }));
            }
        }
    }

    /// Rules out the next raise, for when the brokers' health could not be read.
    pub fn doubt(&mut self) {
        self.brokers.values_mut().for_each(|memory| memory.strained = true);
    }

    /// A broker that is worse off than before the migration.
    pub fn ailing(&self) -> Option<(BrokerId, Trouble)> {
        self.brokers.iter().find_map(|(broker, memory)| Some((*broker, memory.ailment()?)))
    }

    pub fn forget_trouble(&mut self) {
        self.brokers.values_mut().for_each(|memory| memory.trouble = None);
    }

    pub fn is_due(&self, now_ms: u64) -> bool {
        now_ms >= self.adjust_ms
    }

    /// The rates to change, by reason.
    pub fn decide(&mut self, view: &View) -> BTreeMap<Reason, Vec<(BrokerId, u64)>> {
        let due = self.is_due(view.now_ms);
        // Trouble on a broker that copies nothing can still come from a network that it shares with the others.
        let troubled = || self.brokers.iter().filter_map(|(broker, memory)| Some((*broker, memory.trouble?)));
        let shared = troubled().next().filter(|_| !troubled().any(|(broker, _)| view.busy.contains(&broker)));

        let mut changes: BTreeMap<Reason, Vec<_>> = BTreeMap::new();
        for &broker in view.wanted {
            let memory = self.brokers.entry(broker).or_default();
            let current = view.rates.get(&broker).copied();
            let own = if due { memory.ailment() } else { memory.trouble };
            let trouble =
                own.map(|trouble| (broker, trouble)).or(shared.filter(|_| view.busy.contains(&broker)));
            let (wish, reason) = memory.wish(view, broker, trouble, due);

            let least = view.lowest.unwrap_or(view.bounds.min);
            let bounded = wish.max(least).min(view.bounds.max);
            let floor = view.needs.floor(broker).min(view.bounds.max);
            let (rate, reason) = match current {
                // The margin above the floor keeps a wavering estimate from changing the rate at every step.
                _ if floor > bounded && current.is_none_or(|rate| rate < floor) => {
                    (floor.saturating_add(floor / 8).min(view.bounds.max), Reason::Traffic)
                }
                Some(rate) if floor > bounded && rate <= floor.saturating_add(floor / 4) => {
                    (rate.min(view.bounds.max), Reason::Bounds)
                }
                _ => (bounded.max(floor), reason),
            };
            if current != Some(rate) {
                (memory.sent, memory.received, memory.counted_ms) = (0, 0, 0);
                changes.entry(reason).or_default().push((broker, rate));
            }
        }
        self.forget_trouble();
        if due {
            self.adjust_ms = view.now_ms.saturating_add(view.adjust_every_ms);
            for memory in self.brokers.values_mut() {
                memory.strained = false;
                (memory.sent, memory.received) = (memory.sent / 2, memory.received / 2);
                memory.counted_ms /= 2;
            }
        }
        changes
    }
}

impl Memory {
    fn ailment(&self) -> Option<Trouble> {
        self.trouble.or((self.lagging > self.lagging_anyway).then_some(Trouble::OutOfSync))
    }

    /// The rate that the broker should have, before bounds.
    fn wish(
        &mut self,
        view: &View,
        broker: BrokerId,
        trouble: Option<(BrokerId, Trouble)>,
        due: bool,
    ) -> (u64, Reason) {
        let current = view.rates.get(&broker).copied();
        if let Some(lowest) = view.lowest {
            self.parked = self.parked.or(current);
            return (lowest, Reason::WindowClosed);
        }
        if let Some(parked) = self.parked.take() {
            // The cluster's load may be quite different by now.
            return (parked.min(view.initial), Reason::WindowOpened);
        }
        let Some(rate) = current else { return (view.initial, Reason::Start) };
        if let Some((broker, trouble)) = trouble {
            self.strained = true;
            let pause_ms = CUT_EVERY_MS.min(view.adjust_every_ms);
            if self.cut_ms.is_none_or(|cut_ms| view.now_ms >= cut_ms + pause_ms) {
                self.cut_ms = Some(view.now_ms);
                return (rate / 2, Reason::Cut { broker, trouble });
            }
        }
        let used = self.sent.max(self.received) as f64 * 1000.0 / self.counted_ms.max(1) as f64;
        let used = used.max(view.needs.floor(broker) as f64 / TRAFFIC_MARGIN);
        let limiting = self.counted_ms > 0 && used >= rate as f64 * WELL_USED;
        if due && view.may_raise && !self.strained && limiting && rate < view.bounds.max {
            // Double until the first sign of trouble, and feel the way from then on.
            let raised = rate.saturating_add(if self.cut_ms.is_some() { rate / 4 } else { rate });
            let spare = view.spare.get(&broker).copied().unwrap_or(u64::MAX);
            return (raised.min(spare).max(rate), Reason::Healthy);
        }
        (rate, Reason::Bounds)
    }
}

/// For each broker, the partitions at rest in which it, or a follower of its, is alive but behind.
fn count_lagging(lags: &[Lag], alive: &BTreeMap<BrokerId, bool>) -> BTreeMap<BrokerId, u32> {
    let mut counts = BTreeMap::new();
    for lag in lags.iter().filter(|lag| !lag.moving) {
        let mut behind =
            lag.behind.iter().copied().filter(|broker| alive.get(broker) == Some(&true)).peekable();
        let leader = behind.peek().and(lag.leader);
        behind.chain(leader).for_each(|broker| *counts.entry(broker).or_default() += 1);
    }
    counts
}
