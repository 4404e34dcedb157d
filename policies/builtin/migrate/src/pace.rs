//! How long the rest will take, and how long the next step can wait without a broker running dry.

use std::collections::BTreeMap;

use kastellan_sdk::BrokerId;

use crate::governor::DELIVERED;
use crate::queue::Route;
use crate::state::{Canary, Move, Phase};
use crate::step::Step;
use crate::track::STALE_MS;

const MIN_DELAY_MS: u64 = 500;
const MAX_DELAY_MS: u64 = 600_000;
pub const HURRY_MS: u64 = 50;
/// Assumed of a broker with no throttle.
const UNTHROTTLED_BYTES_PER_SEC: f64 = 200e6;
/// Kafka lets about this much through ahead of the rate.
const BURST_BYTES: f64 = 12e6;
const SEND: usize = 0;
const RECEIVE: usize = 1;

/// One of a broker's two budgets.
#[derive(Clone, Copy, Default)]
struct Budget {
    rate: f64,
    moves: u32,
    in_flight: f64,
    waiting: f64,
    has_waiting: bool,
    /// Until the last move in flight ends, if its other broker is the slower one.
    longest_secs: f64,
}

impl Budget {
    fn secs(&self) -> f64 {
        (self.in_flight + self.waiting) / self.rate
    }

    fn dry_secs(&self) -> f64 {
        ((self.in_flight - BURST_BYTES) / self.rate).max(self.longest_secs)
    }
}

pub struct Outlook {
    /// What the busiest broker needs at today's rates. Absent while a broker has no rate to go by.
    pub secs_left: Option<f64>,
    refill_secs: f64,
}

impl Outlook {
    pub fn of(step: &Step, rates: &BTreeMap<BrokerId, u64>) -> Self {
        let bounds = step.settings.bounds(step.context);
        let planned = bounds.map(|bounds| bounds.clamp(step.settings.initial_rate().unwrap_or(bounds.max)));
        let mut budgets: BTreeMap<BrokerId, [Budget; 2]> = BTreeMap::new();
        let mut add = |broker: BrokerId, side: usize, bytes: f64, in_flight: bool| {
            let budget = &mut budgets.entry(broker).or_insert_with(|| {
                let rate = rates.get(&broker).copied().or(planned);
                let rate = rate.map_or(UNTHROTTLED_BYTES_PER_SEC, |rate| rate.max(1) as f64 * DELIVERED);
                [Budget { rate, ..Budget::default() }; 2]
            })[side];
            if in_flight {
                budget.moves += 1;
                budget.in_flight += bytes;
            } else {
                budget.has_waiting = true;
                budget.waiting += bytes;
            }
        };
        for lane in step.state.queue.lanes.iter().filter(|lane| !lane.is_empty()) {
            if let Route::Copy { from, to } = lane.route {
                from.into_iter().for_each(|from| add(from, SEND, lane.bytes as f64, false));
                add(to, RECEIVE, lane.bytes as f64, false);
            }
        }
        for one in step.state.active.iter().filter(|one| one.is_copying() || one.is_waiting()) {
            shares(one).for_each(|(broker, side, bytes)| add(broker, side, bytes, one.is_copying()));
        }

        let mut last_secs: f64 = 0.0;
        for one in step.state.active.iter().filter(|one| one.is_copying()) {
            // Its share of a budget grows as the other moves end, so it takes no longer than they all do.
            let secs = shares(one).filter_map(|(broker, side, bytes)| {
                let budget = budgets.get(&broker)?[side];
                Some(((bytes * f64::from(budget.moves)).min(budget.in_flight) - BURST_BYTES) / budget.rate)
            });
            let secs = secs.fold(0.0, f64::max);
            last_secs = last_secs.max(secs);
            for (broker, side, _) in shares(one) {
                budgets
                    .entry(broker)
                    .and_modify(|both| both[side].longest_secs = both[side].longest_secs.max(secs));
            }
        }

        let all = || budgets.values().flatten();
        let secs_left = all().map(Budget::secs).fold(0.0, f64::max);
        // A broker with less to do than the busiest can stand idle for a part of the time.
        let slack =
            |budget: &Budget| if budget.secs() > 0.0 { (secs_left / budget.secs()).powi(2) } else { 1.0 };
        let hungry = all().filter(|budget| budget.has_waiting && budget.moves > 0);
        let refill_secs = hungry.map(|budget| budget.dry_secs() * slack(budget)).fold(last_secs, f64::min);
        Self { secs_left: bounds.map(|_| secs_left), refill_secs }
    }
}

/// How long the moves in flight need at the speed that they are seen to have, which a slow disk or network keeps below
/// the throttle. A move takes over the share of those that end before it, on the broker that holds it back.
pub fn observed_secs(moves: &[Move]) -> f64 {
    let copying = || moves.iter().filter(|one| one.is_copying() && one.best_speed() >= 1.0);
    let mut budgets: BTreeMap<(BrokerId, usize), (f64, f64)> = BTreeMap::new();
    for one in copying() {
        for (broker, side, bytes) in shares(one) {
            let (left, speed) = budgets.entry((broker, side)).or_default();
            *left += bytes;
            *speed += one.best_speed() * bytes / one.left().max(1) as f64;
        }
    }
    let secs = |one: &Move| {
        let shared = shares(one).filter_map(|(broker, side, _)| budgets.get(&(broker, side)));
        shared.map(|(left, speed)| left / speed.max(1.0)).fold(one.left() as f64 / one.best_speed(), f64::min)
    };
    copying().map(secs).fold(0.0, f64::max)
}

/// What is left of the move for each budget that it draws on.
fn shares(one: &Move) -> impl Iterator<Item = (BrokerId, usize, f64)> {
    let left = one.left() as f64;
    let each = left / one.entry.receivers().count().max(1) as f64;
    let sent = one.source().map(|broker| (broker, SEND, left));
    sent.into_iter().chain(one.entry.receivers().map(move |broker| (broker, RECEIVE, each)))
}

pub fn delay_ms(step: &Step, outlook: &Outlook) -> u64 {
    let (now_ms, state) = (step.context.now_ms, &step.state);
    if step.hurry {
        return HURRY_MS;
    }
    let mut due_ms = now_ms.saturating_add(step.settings.adjust_every_ms.min(MAX_DELAY_MS));
    let mut by = |ms: u64| due_ms = due_ms.min(ms);
    let mut advancing = false;
    for one in &state.active {
        match &one.phase {
            Phase::Copying(advance) => {
                by(advance.excused_ms.saturating_add(step.settings.stall_timeout_ms));
                advance.astray_ms.into_iter().for_each(|since_ms| by(since_ms + STALE_MS));
                advancing |= advance.blocker.is_none();
            }
            Phase::Cancelling { since_ms, .. } => by(backoff(*since_ms, now_ms)),
            Phase::Electing { since_ms } if step.context.block.is_none() => by(backoff(*since_ms, now_ms)),
            // A move that waits for a trim has no time of its own.
            Phase::Held { retry_ms, .. } if step.hold.is_none() && *retry_ms > now_ms => by(*retry_ms),
            _ => {}
        }
    }
    if advancing {
        by(now_ms.saturating_add((outlook.refill_secs * 1000.0) as u64));
        if step.adapts() {
            by(state.governor.adjust_ms);
        }
    }
    if !step.context.dry_run && state.active.iter().any(Move::is_copying) {
        // Someone may be watching the progress bar, though less closely as the hours go by.
        by(now_ms + (now_ms.saturating_sub(state.checked_ms) / 60).clamp(1_000, 5_000));
    }
    match state.canary {
        Canary::Watching { until_ms } => by(until_ms.min(now_ms + 5_000)),
        _ if state.active.is_empty() && step.hold.is_none() => by(now_ms),
        _ => {}
    }
    if let Some(due_ms) = step
        .settings
        .retention
        .as_ref()
        .filter(|_| step.hold.is_none())
        .and_then(|settings| state.trims.due_ms(now_ms, settings))
    {
        by(due_ms);
    }
    if let Some(since_ms) = state.held_since_ms.filter(|_| !state.active.iter().any(Move::is_copying)) {
        by(since_ms.saturating_add(step.settings.max_wait_ms));
    }
    due_ms.saturating_sub(now_ms).max(MIN_DELAY_MS)
}

fn backoff(since_ms: u64, now_ms: u64) -> u64 {
    now_ms + now_ms.saturating_sub(since_ms) / 4
}
