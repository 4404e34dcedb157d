//! What a run has yet to write to its log, and which of its actions have no outcome.

use std::collections::BTreeMap;

use kastellan_records::{Action, ActionOutcome, Event};
use parking_lot::Mutex;

/// Lines that wait for a store that is failing; more are dropped.
const UNWRITTEN_EVENTS: usize = 10_000;

/// Once a log is this long, only the host adds to it, so that no policy can fill the disk.
const POLICY_EVENTS: u64 = 50_000;

pub(crate) struct RunLog(Mutex<Lines>);

struct Lines {
    last_seq: u64,
    unwritten: Vec<Event>,
}

impl RunLog {
    pub fn new(last_seq: u64) -> Self {
        Self(Mutex::new(Lines { last_seq, unwritten: Vec::new() }))
    }

    /// It goes with the run's next commit.
    pub fn add(&self, event: Event) {
        let mut lines = self.0.lock();
        if lines.unwritten.len() < UNWRITTEN_EVENTS && (!event.from_policy || lines.last_seq < POLICY_EVENTS)
        {
            lines.unwritten.push(event);
        }
    }

    /// The unwritten lines, numbered.
    pub fn take(&self) -> Vec<Event> {
        let mut lines = self.0.lock();
        let mut events = std::mem::take(&mut lines.unwritten);
        for event in &mut events {
            lines.last_seq += 1;
            event.seq = lines.last_seq;
        }
        events
    }

    /// After a commit that failed.
    pub fn put_back(&self, events: Vec<Event>) {
        self.0.lock().unwritten.splice(..0, events);
    }
}

pub(crate) struct ActionLog(Mutex<Actions>);

struct Actions {
    last_seq: u64,
    pending: BTreeMap<u64, Action>,
}

impl ActionLog {
    pub fn new(last_seq: u64, pending: Vec<Action>) -> Self {
        Self(Mutex::new(Actions { last_seq, pending: pending.into_iter().map(|it| (it.seq, it)).collect() }))
    }

    pub fn next_seq(&self) -> u64 {
        let mut actions = self.0.lock();
        actions.last_seq += 1;
        actions.last_seq
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().last_seq == 0
    }

    pub fn pending(&self) -> Vec<Action> {
        self.0.lock().pending.values().cloned().collect()
    }

    pub fn has_pending(&self) -> bool {
        !self.0.lock().pending.is_empty()
    }

    /// For actions that have been journaled.
    pub fn follow(&self, actions: Vec<Action>) {
        let pending = &mut self.0.lock().pending;
        for action in actions {
            match action.outcome {
                ActionOutcome::Pending => pending.insert(action.seq, action),
                _ => pending.remove(&action.seq),
            };
        }
    }
}
