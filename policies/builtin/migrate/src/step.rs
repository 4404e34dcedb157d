//! One step of a migration: see what has happened, fill the free slots, and say when to look again.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::run::{self, Event};
use kastellan_sdk::{BrokerId, Code, Error, Result, info, throttle, warn};

use crate::cluster;
use crate::context::{Context, moves_started, take_turn};
use crate::governor::{Needs, View};
use crate::queue::{Reader, Route};
use crate::report::{self, Ending};
use crate::settings::Settings;
use crate::state::{Canary, Move, Phase, State};
use crate::{pace, progress, words};

/// Moves mostly wait or stall together, for one reason, so a step logs only the first few.
pub const MAX_LOGGED: usize = 3;

pub enum Next {
    Again { delay_ms: u64, state: Box<State> },
    End(Box<Ending>),
}

pub struct Step<'a> {
    pub context: &'a Context,
    pub settings: &'a Settings,
    pub state: State,
    pub alive: BTreeMap<BrokerId, bool>,
    pub reader: Reader,
    /// Why no new move starts.
    pub hold: Option<String>,
    /// Why the run ends before its plan does.
    pub stop: Option<String>,
    /// There is more to do that needs no waiting.
    pub hurry: bool,
    /// How many moves it has newly found held back or stalled.
    pub troubled: usize,
}

pub fn step(context: &Context, settings: &Settings, state: State) -> Result<Next> {
    let (alive, reader) = (cluster::brokers()?, Reader::default());
    let mut step =
        Step { context, settings, state, alive, reader, hold: None, stop: None, hurry: false, troubled: 0 };
    step.state.forgot_starts |= moves_started() != Some(step.state.moves_started);
    step.track()?;
    step.read_health()?;
    step.stop_clocks();
    step.judge_canary();
    if let Some(retention) = &settings.retention {
        let blocked = step.hold.is_some() || step.stop.is_some();
        step.state.trims.advance(retention, context.now_ms, blocked)?;
    }
    let starting = if step.hold.is_none() && step.stop.is_none() { step.choose()? } else { Vec::new() };
    let active = &step.state.active;
    if starting.iter().any(|at| active[*at].entry.copies()) && !active.iter().any(Move::is_copying) {
        // The wait behind another run has no limit, unlike that of a move which is refused.
        take_turn()?;
    }
    step.govern(&starting)?;
    step.start(&starting)?;
    step.elect()?;
    step.state.active.retain(|one| one.phase != Phase::Over);

    let state = &step.state;
    if step.stop.is_some()
        || (state.active.is_empty() && state.queue.left() == 0 && !state.trims.is_running())
    {
        return Ok(Next::End(Box::new(report::verify(context, state, step.stop)?)));
    }
    let outlook = pace::Outlook::of(&step, &throttle::rates());
    run::progress(progress::of(&step, &outlook));
    run::wake_on(Event::Brokers);
    if step.adapts() && step.state.active.iter().any(Move::is_copying) {
        run::wake_on(Event::OutOfSync);
    }
    let due_ms = context.now_ms.saturating_add(pace::delay_ms(&step, &outlook));
    let mut state = step.state;
    (state.stepped_ms, state.due_ms) = (context.now_ms, due_ms);
    state.moves_started = moves_started().unwrap_or_default();
    // Confirming a change takes a while, and the moves have gone on meanwhile.
    let delay_ms = due_ms.saturating_sub(run::now_ms()).max(pace::HURRY_MS);
    Ok(Next::Again { delay_ms, state: Box::new(state) })
}

impl Step<'_> {
    pub fn is_alive(&self, broker: BrokerId) -> bool {
        self.alive.get(&broker) == Some(&true)
    }

    pub fn adapts(&self) -> bool {
        self.settings.bounds(self.context).is_some_and(|bounds| bounds.min < bounds.max)
    }

    /// Ends a move that will not be tried again.
    pub fn give_up(&mut self, at: usize, why: String) {
        let one = &mut self.state.active[at];
        one.phase = Phase::Over;
        let id = one.entry.id.clone();
        warn!("{id}: {why}");
        self.state.note_failure(&id, why);
    }

    /// Reads the replicas that are out of sync if anything depends on them, and finds what holds new moves back.
    fn read_health(&mut self) -> Result<()> {
        let (now_ms, state) = (self.context.now_ms, &self.state);
        let expected =
            |broker| state.replaced.contains(broker) || self.settings.ignore_down_brokers.contains(broker);
        let mut down: BTreeSet<_> =
            self.alive.iter().filter(|(id, alive)| !**alive && !expected(*id)).map(|(id, _)| *id).collect();
        let woken = now_ms < state.due_ms;
        let due =
            woken || state.governor.is_due(now_ms) || now_ms >= state.health_read_ms + state.health_every_ms;
        let watching = matches!(state.canary, Canary::Watching { .. });
        let governing = due && state.active.iter().any(Move::is_copying) && self.adapts();

        let unexplained = !down.is_subset(&state.retired) || (due && !down.is_empty());
        if governing || watching || unexplained {
            let lags = cluster::lagging()?;
            self.state.health_read_ms = now_ms;
            self.state.governor.see_lag(&lags, &self.alive);
            // A dead broker that holds nothing has been retired.
            let missed: BTreeSet<_> = lags.iter().flat_map(|lag| &lag.behind).copied().collect();
            self.state.retired = &down - &missed;
        }
        down.retain(|broker| !self.state.retired.contains(broker));
        if let Some(limit_ms) = self.settings.max_produce_latency_ms.filter(|_| governing || watching) {
            match cluster::produce_latency_ms() {
                Ok(latency) => self.state.governor.see_latency(&latency, limit_ms),
                Err(error)
                    if matches!(error.code, Code::Unknown | Code::Unsupported) && self.context.dry_run => {}
                Err(error) => self.distrust_probe(&error),
            }
        }

        self.hold = self.context.block.as_ref().map(|block| block.message.clone());
        let unstarted = self.state.queue.left() > 0 || self.state.active.iter().any(Move::is_waiting);
        if down.is_empty() || self.hold.is_some() || !unstarted {
            if self.state.held_since_ms.take().is_some() && down.is_empty() {
                info!("every broker that was down is back");
            }
            return Ok(());
        }
        let why = format!("{} down, so no new move starts", words::brokers_are(&down));
        if self.state.held_since_ms.is_none() {
            warn!("{why}; if that is expected, set ignore_down_brokers");
        }
        let since_ms = *self.state.held_since_ms.get_or_insert(now_ms);
        let idle = !self.state.active.iter().any(Move::is_copying);
        if idle && now_ms.saturating_sub(since_ms) >= self.settings.max_wait_ms {
            let waited = words::duration(self.settings.max_wait_ms);
            self.stop = Some(format!("{} still down after {waited}", words::brokers_are(&down)));
        }
        self.hold = Some(why);
        Ok(())
    }

    /// A move's patience is not used up while nothing may start.
    fn stop_clocks(&mut self) {
        for one in self.state.active.iter_mut().filter(|one| self.hold.is_some() && one.is_waiting()) {
            one.phase = Phase::Ready;
        }
    }

    fn distrust_probe(&mut self, error: &Error) {
        self.state.governor.doubt();
        if self.state.governor.is_due(self.context.now_ms) {
            warn!("no rate is raised while the latency probe fails: {}", error.message);
        }
    }

    fn judge_canary(&mut self) {
        let (now_ms, state) = (self.context.now_ms, &mut self.state);
        let queued = state.queue.lanes.iter().any(|lane| lane.route == Route::Canary && !lane.is_empty());
        match state.canary {
            Canary::Moving if state.tally.failed > 0 => self.stop = Some("a canary move failed".to_owned()),
            Canary::Moving if !queued && state.active.iter().all(|one| one.phase == Phase::Over) => {
                state.canary =
                    Canary::Watching { until_ms: now_ms.saturating_add(self.settings.canary_wait_ms) };
            }
            Canary::Watching { until_ms } if now_ms >= until_ms => match state.governor.ailing() {
                Some((broker, trouble)) => {
                    self.stop = Some(format!("after the canary, {}", trouble.describe(broker)))
                }
                None => {
                    state.canary = Canary::Passed;
                    info!("the canary moved and the cluster is healthy");
                }
            },
            _ => {}
        }
    }

    /// Brings the rates into line with the moves in flight and those about to start.
    fn govern(&mut self, starting: &[usize]) -> Result<()> {
        let rates = throttle::rates();
        let Some(bounds) = self.settings.bounds(self.context) else {
            // An operator's limit on an unthrottled run has been lifted.
            if !rates.is_empty() {
                throttle::clear(&rates.into_keys().collect::<Vec<_>>())?;
            }
            return Ok(());
        };
        let active = &self.state.active;
        let starting = starting.iter().map(|at| &active[*at]).filter(|one| one.entry.copies());
        let moves: Vec<_> = active.iter().filter(|one| one.is_copying()).chain(starting).collect();
        if moves.is_empty() {
            self.state.governor.forget_trouble();
            return Ok(());
        }
        let (mut wanted, mut busy) = (BTreeSet::new(), BTreeSet::new());
        for one in &moves {
            busy.extend(one.brokers());
            wanted.extend(one.source().map_or(&[][..], |_| &one.entry.original));
            wanted.extend(one.entry.receivers());
        }
        wanted.retain(|broker| self.is_alive(*broker));
        let may_raise = self.hold.is_none() && self.adapts();
        let asks_spare = may_raise && self.state.governor.is_due(self.context.now_ms);
        let view = View {
            now_ms: self.context.now_ms,
            adjust_every_ms: self.settings.adjust_every_ms,
            initial: self.settings.initial_rate().unwrap_or(bounds.max),
            bounds,
            lowest: self.context.is_outside_window().then(|| self.settings.lowest_rate(self.context)),
            may_raise,
            rates: &rates,
            wanted: &wanted,
            busy: &busy,
            needs: &Needs::of(moves),
            spare: &if asks_spare { cluster::spare_capacity() } else { BTreeMap::new() },
        };
        for (reason, rates) in self.state.governor.decide(&view) {
            throttle::set(rates, &reason.describe(bounds))?;
        }
        Ok(())
    }
}
