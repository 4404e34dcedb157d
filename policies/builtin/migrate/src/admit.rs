//! Chooses the moves to start, so that every broker has work and none has too much, and starts them.

use std::collections::BTreeMap;

use kastellan_sdk::{BrokerId, Code, Error, Result, Target, info, reassign};

use crate::check::endless;
use crate::cluster;
use crate::governor::{Needs, TRAFFIC_MARGIN};
use crate::queue::Route;
use crate::state::{Canary, Move, Phase};
use crate::step::{MAX_LOGGED, Step};
use crate::words;

/// Keeps the state well below its limit.
const MAX_ACTIVE: usize = 1_500;
/// How many changes that copy nothing are made in one step.
const INSTANT_BATCH: usize = 500;

/// The moves that each broker sends and receives.
#[derive(Default)]
struct Slots(BTreeMap<BrokerId, [usize; 2]>);

impl Slots {
    fn of<'a>(moves: impl Iterator<Item = &'a Move>) -> Self {
        let mut slots = Self::default();
        moves.for_each(|one| slots.take(one));
        slots
    }

    fn take(&mut self, one: &Move) {
        one.source().into_iter().for_each(|broker| self.0.entry(broker).or_default()[0] += 1);
        one.entry.receivers().for_each(|broker| self.0.entry(broker).or_default()[1] += 1);
    }

    fn get(&self, broker: BrokerId) -> [usize; 2] {
        self.0.get(&broker).copied().unwrap_or_default()
    }

    fn has_room(&self, broker: BrokerId, limit: usize) -> bool {
        self.get(broker).iter().sum::<usize>() < limit
    }
}

impl Step<'_> {
    /// The active moves that can start now.
    pub fn choose(&mut self) -> Result<Vec<usize>> {
        let first = self.state.active.len();
        self.refill()?;
        self.observe(first)?;
        for at in first..self.state.active.len() {
            self.settle(at);
            self.hurry |= !self.state.active[at].is_waiting();
        }

        let copying = || self.state.active.iter().filter(|one| one.is_copying());
        let (mut slots, mut needs) = (Slots::of(copying()), Needs::of(copying()));
        let max_rate = self.settings.bounds(self.context).map_or(f64::INFINITY, |bounds| bounds.max as f64);
        let mut starting = Vec::new();
        for at in 0..self.state.active.len() {
            if !self.is_fit(at)? {
                continue;
            }
            let one = &mut self.state.active[at];
            let (together, alone) = needs.with(one);
            let crowded = together > alone && together * TRAFFIC_MARGIN > max_rate;
            if crowded
                || !one.brokers().all(|broker| slots.has_room(broker, self.settings.max_moves_per_broker))
            {
                one.phase = Phase::Ready;
                continue;
            }
            slots.take(one);
            needs.add(one);
            starting.push(at);
        }
        Ok(starting)
    }

    /// Takes from the queue what should fit into the free slots.
    fn refill(&mut self) -> Result<()> {
        let limit = self.settings.max_moves_per_broker;
        let active = || self.state.active.iter();
        let mut slots = Slots::of(active().filter(|one| one.is_copying() || one.phase == Phase::Ready));
        // Moves that are held back take no slot, so each lane bounds its own.
        let mut waiting = vec![0; self.state.queue.lanes.len()];
        for one in active().filter(|one| one.is_waiting()) {
            waiting[one.lane as usize] += 1;
        }
        let mut open = Vec::new();
        for (at, waiting) in waiting.iter().enumerate() {
            let lane = &self.state.queue.lanes[at];
            let batch = match (lane.route, self.state.canary) {
                (Route::Canary, _) => MAX_ACTIVE,
                (Route::Instant, Canary::Passed) => INSTANT_BATCH,
                (Route::Copy { from, to }, Canary::Passed) => {
                    if !lane.is_empty()
                        && from.into_iter().chain([to]).all(|broker| slots.has_room(broker, limit))
                    {
                        open.push((lane.topic_rank, std::cmp::Reverse(lane.bytes), at, from, to));
                    }
                    continue;
                }
                _ => continue,
            };
            for _ in *waiting..batch {
                if !self.take(at)? {
                    break;
                }
            }
        }
        open.sort_unstable();

        // Round by round, so that a broker with nothing to send or receive is served before any gets more.
        for round in 1..=limit {
            let mut still_open = Vec::new();
            for lane in open {
                let (_, _, at, from, to) = lane;
                if waiting[at] >= limit
                    || !from.into_iter().chain([to]).all(|broker| slots.has_room(broker, limit))
                {
                    continue;
                }
                let its_turn = from.is_none_or(|from| slots.get(from)[0] < round) && slots.get(to)[1] < round;
                if its_turn {
                    if !self.take(at)? {
                        continue;
                    }
                    waiting[at] += 1;
                    self.state.active.last().into_iter().for_each(|one| slots.take(one));
                }
                still_open.push(lane);
            }
            open = still_open;
        }
        Ok(())
    }

    /// Makes the lane's next entry active, if there is one and room for it.
    fn take(&mut self, lane: usize) -> Result<bool> {
        while self.state.active.len() < MAX_ACTIVE {
            let Some(entry) = self.state.queue.take(&mut self.reader, lane)? else { break };
            if !self.state.deleted_topics.contains_key(&entry.topic_rank) {
                self.state.active.push(Move::new(entry, lane, self.state.checked_ms));
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether nothing but room keeps the move from starting. If something does, the move is held or given up.
    fn is_fit(&mut self, at: usize) -> Result<bool> {
        let (now_ms, settings) = (self.context.now_ms, self.settings);
        let one = &self.state.active[at];
        match one.phase {
            Phase::Ready => {}
            Phase::Held { retry_ms, .. } if now_ms >= retry_ms => {}
            _ => return Ok(false),
        }
        if one.seen.is_moving() {
            self.hold(at, "another run or tool is moving it".to_owned(), settings.max_wait_ms);
            return Ok(false);
        }
        let current = one.seen.target();
        let original = &one.entry.original;
        let as_checked =
            current.len() == original.len() && current.iter().all(|broker| original.contains(broker));
        if !as_checked && !one.entry.unsettled && current != one.entry.target {
            let why =
                format!("something else moved it from {original:?} to {current:?}, so it was left alone");
            self.give_up(at, why);
            return Ok(false);
        }
        self.state.active[at].entry.original = current;

        let one = &self.state.active[at];
        let down: std::collections::BTreeSet<_> =
            one.entry.receivers().filter(|id| !self.is_alive(*id)).collect();
        if !down.is_empty() {
            self.hold(at, format!("{} down", words::brokers_are(&down)), settings.stall_timeout_ms);
        } else if let Some(why) = endless(one, settings.highest_rate(self.context)) {
            self.hold(at, why, one.traffic.patience_ms(settings, self.state.is_first_look(now_ms)));
        } else if endless(one, settings.bounds(self.context).map(|bounds| bounds.max)).is_some() {
            self.hold(at, "its traffic needs the higher rate of another time of day".to_owned(), u64::MAX);
        } else if let Some(retention) = settings.retention.as_ref().filter(|_| one.entry.copies())
            && !self.state.trims.admit(retention, &one.entry)?
        {
            let why = "its topic is being trimmed".to_owned();
            self.state.active[at].phase =
                Phase::Held { since_ms: now_ms, patience_ms: u64::MAX, retry_ms: now_ms, why };
        } else {
            return Ok(true);
        }
        Ok(false)
    }

    fn hold(&mut self, at: usize, why: String, patience_ms: u64) {
        let one = &mut self.state.active[at];
        let news = !matches!(one.phase, Phase::Held { .. });
        if one.hold(why.clone(), patience_ms, self.context.now_ms) >= patience_ms {
            self.give_up(at, format!("not started: {why}"));
            self.hurry = true;
        } else if news {
            self.troubled += 1;
            if self.troubled <= MAX_LOGGED {
                info!("{} waits: {why}", one.entry.id);
            }
        }
    }

    pub fn start(&mut self, starting: &[usize]) -> Result<()> {
        let mut housed = Vec::new();
        for &at in starting {
            self.state.active[at].was_sent = true;
            let entry = &self.state.active[at].entry;
            match entry
                .dirs
                .iter()
                .try_for_each(|(broker, dir)| reassign::set_log_dir(&entry.id, *broker, dir))
            {
                Ok(()) => housed.push(at),
                Err(error) => self.refused(at, error),
            }
        }
        let entries = housed.iter().map(|at| &self.state.active[*at].entry);
        let changed = entries.filter(|entry| entry.original != entry.target);
        let targets: Vec<_> = changed.map(|entry| Target::new(entry.id.clone(), &entry.target[..])).collect();
        let resize = self.settings.allow_replication_factor_change;
        let mut refusals = cluster::by_partition(if targets.is_empty() {
            Vec::new()
        } else {
            reassign::start(&targets, resize)?
        });
        for at in housed {
            let one = &mut self.state.active[at];
            match refusals.remove(&one.entry.id) {
                Some(error) => self.refused(at, error),
                None => {
                    one.phase = Phase::copying(self.context.now_ms);
                    self.hurry |= !one.entry.copies();
                }
            }
        }
        Ok(())
    }

    fn refused(&mut self, at: usize, error: Error) {
        let patience_ms = match error.code {
            Code::Blocked | Code::Busy | Code::Unreachable => self.settings.max_wait_ms,
            // A replica may catch up and a disk may empty; a deleted topic shows in the next reading.
            Code::Guardrail | Code::NotFound => self.settings.stall_timeout_ms,
            _ => 0,
        };
        self.hold(at, error.message, patience_ms);
    }
}
