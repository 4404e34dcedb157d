//! What one step hands to the next. It grows with the moves in flight, not with the plan.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use kastellan_sdk::{BrokerId, Context, PartitionId, Result};
use serde::{Deserialize, Serialize};

use crate::cluster::Partition;
use crate::governor::Governor;
use crate::meter::Meter;
use crate::queue::{Entry, Queue};
use crate::settings::Settings;
use crate::trim::Trims;

/// How many partitions' troubles are remembered in full.
const MAX_NOTES: usize = 100;
/// Traffic is the growth of a log over about this long.
const TRAFFIC_SPAN_MS: u64 = 60_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub checked_ms: u64,
    /// The check had no sample of some partition's traffic.
    pub unmeasured: bool,
    pub queue: Queue,
    pub active: Vec<Move>,
    pub canary: Canary,
    pub governor: Governor,
    pub trims: Trims,
    /// Brokers that may be down, because the plan is there to replace them.
    pub replaced: BTreeSet<BrokerId>,
    /// Dead brokers that held nothing at the last reading.
    pub retired: BTreeSet<BrokerId>,
    /// By rank.
    pub deleted_topics: BTreeMap<u32, String>,
    pub tally: Tally,
    /// Why partitions were given up.
    pub failures: BTreeMap<PartitionId, String>,
    /// Why partitions are not led by their preferred replica.
    pub unelected: BTreeMap<PartitionId, String>,
    /// Since when a broker that is down has kept new moves from starting.
    pub held_since_ms: Option<u64>,
    pub stepped_ms: u64,
    /// When the last step asked to be followed.
    pub due_ms: u64,
    pub health_read_ms: u64,
    /// The least time between two readings of the whole cluster's health.
    pub health_every_ms: u64,
    pub meter: Meter,
    /// The sum of the throttle rates under which the meters have counted.
    pub metered_under: u64,
    /// The host's count when the last step ended.
    pub moves_started: u64,
    /// A step that was not kept has started moves, so a move may be this run's without being marked as sent.
    pub forgot_starts: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub planned: u32,
    pub elected: u32,
    pub not_elected: u32,
    pub failed: u32,
    /// Reached their target after the check, through no move of this run's.
    pub moved_by_others: u32,
    pub reordered_by_others: u32,
    /// Of the moves that have finished.
    pub bytes_copied: u64,
    /// The replicas that `bytes_copied` leaves out.
    pub copies_of_unknown_size: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Canary {
    Moving,
    Watching {
        until_ms: u64,
    },
    #[default]
    Passed,
}

/// An entry that has left the queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    pub entry: Entry,
    pub lane: u32,
    pub phase: Phase,
    pub was_sent: bool,
    pub sender: Option<BrokerId>,
    pub size: Option<u64>,
    pub sized_ms: u64,
    /// Over all receivers.
    pub copied: u64,
    /// Bytes copied a second, smoothed.
    pub speed: f64,
    pub meter: Meter,
    pub traffic: Traffic,
    /// The partition as this step saw it.
    #[serde(skip)]
    pub seen: Partition,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// Starts as soon as its brokers have room.
    Ready,
    /// Something else must change first.
    Held {
        since_ms: u64,
        patience_ms: u64,
        retry_ms: u64,
        why: String,
    },
    Copying(Advance),
    /// The wish is saved one step before it is acted on, so that after a crash a move of ours that is gone is
    /// not mistaken for one that another tool cancelled.
    Cancelling {
        since_ms: u64,
        then: AfterCancel,
    },
    Electing {
        since_ms: u64,
    },
    /// Dropped before the step ends.
    Over,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AfterCancel {
    Retry,
    GiveUp(String),
}

/// How a copy is getting on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advance {
    pub least_left: u64,
    /// When `least_left` last fell.
    pub advanced_ms: u64,
    /// When it last fell, or another move had the brokers' budget.
    pub excused_ms: u64,
    pub blocker: Option<String>,
    /// Since when it has been seen neither moving nor on its target.
    pub astray_ms: Option<u64>,
}

impl Phase {
    pub fn copying(now_ms: u64) -> Self {
        Self::Copying(Advance {
            least_left: u64::MAX,
            advanced_ms: now_ms,
            excused_ms: now_ms,
            blocker: None,
            astray_ms: None,
        })
    }
}

/// What producers write to a partition.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    sampled: Option<f64>,
    grown_bytes: f64,
    over_ms: u64,
}

impl Traffic {
    pub fn bytes_per_sec(&self) -> f64 {
        self.sampled.unwrap_or(self.grown_bytes * 1000.0 / self.over_ms.max(1000) as f64)
    }

    /// How long a move waits that this much traffic would keep from ever finishing, in case it is a burst.
    pub fn patience_ms(&self, settings: &Settings, first_look: bool) -> u64 {
        match (self.sampled, self.over_ms) {
            (Some(_), _) if !first_look => settings.stall_timeout_ms,
            (_, 10_000..) => 0,
            _ => settings.max_wait_ms,
        }
    }

    fn grew(&mut self, bytes: u64, over_ms: u64) {
        self.grown_bytes += bytes as f64;
        self.over_ms += over_ms;
        if self.over_ms > TRAFFIC_SPAN_MS {
            self.grown_bytes *= TRAFFIC_SPAN_MS as f64 / self.over_ms as f64;
            self.over_ms = TRAFFIC_SPAN_MS;
        }
    }
}

impl Move {
    pub fn new(entry: Entry, lane: usize, checked_ms: u64) -> Self {
        Self {
            lane: lane as u32,
            phase: Phase::Ready,
            was_sent: false,
            sender: entry.leader,
            size: entry.size,
            sized_ms: checked_ms,
            copied: 0,
            speed: 0.0,
            meter: Meter::default(),
            traffic: Traffic::default(),
            seen: Partition::default(),
            entry,
        }
    }

    /// Takes in a new reading of the partition.
    pub fn see(&mut self, partition: Partition, now_ms: u64) {
        self.traffic.sampled = partition.bytes_in_per_sec;
        if let Some(size) = partition.size() {
            // Replicas differ in size, and a log that retention has cut says nothing about its traffic.
            let grown =
                self.size.filter(|_| partition.leader == self.sender).and_then(|old| size.checked_sub(old));
            if let Some(grown) = grown {
                self.traffic.grew(grown, now_ms.saturating_sub(self.sized_ms));
            }
            (self.size, self.sized_ms) = (Some(size), now_ms);
        }
        self.sender = partition.leader;
        self.seen = partition;
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Held { .. })
    }

    /// Whether it takes a share of its brokers' budgets.
    pub fn is_copying(&self) -> bool {
        matches!(self.phase, Phase::Copying(_) | Phase::Cancelling { .. }) && self.entry.copies()
    }

    /// The leader, unless the copy stays within its brokers.
    pub fn source(&self) -> Option<BrokerId> {
        self.entry.adding().next().and(self.sender)
    }

    /// The brokers on which it takes a slot.
    pub fn brokers(&self) -> impl Iterator<Item = BrokerId> {
        self.source().into_iter().chain(self.entry.receivers())
    }

    pub fn bytes(&self) -> u64 {
        self.size.unwrap_or(0).saturating_mul(self.entry.receivers().count() as u64)
    }

    pub fn left(&self) -> u64 {
        self.bytes().saturating_sub(self.copied)
    }

    /// The higher of its two speeds, so that neither a gap between bursts nor a raised throttle inflates an estimate.
    pub fn best_speed(&self) -> f64 {
        self.speed.max(self.meter.bytes_per_sec())
    }

    /// Holds it back, and gives how long it has been held for reasons of this patience.
    pub fn hold(&mut self, why: String, patience_ms: u64, now_ms: u64) -> u64 {
        let since_ms = match self.phase {
            Phase::Held { since_ms, patience_ms: earlier, .. } if earlier == patience_ms => since_ms,
            _ => now_ms,
        };
        let waited_ms = now_ms.saturating_sub(since_ms);
        let retry_ms = now_ms + (waited_ms / 4).clamp(1_000, 60_000);
        self.phase = Phase::Held { since_ms, patience_ms, retry_ms, why };
        waited_ms
    }
}

impl State {
    pub fn decode(text: &str) -> Result<Self> {
        postcard::from_bytes(&BASE64_STANDARD.decode(text)?).context("the saved state is damaged")
    }

    /// Binary inside a JSON string, since it is read and written at every step.
    pub fn encode(&self) -> Result<String> {
        Ok(BASE64_STANDARD.encode(postcard::to_allocvec(self).context("cannot save the state")?))
    }

    /// Whether traffic that is seen now is what the check would have refused, had it had a sample.
    pub fn is_first_look(&self, now_ms: u64) -> bool {
        self.unmeasured && now_ms.saturating_sub(self.checked_ms) < TRAFFIC_SPAN_MS
    }

    pub fn note_failure(&mut self, id: &PartitionId, why: String) {
        self.tally.failed += 1;
        if self.failures.len() < MAX_NOTES {
            self.failures.insert(id.clone(), why);
        }
    }

    pub fn note_unelected(&mut self, id: &PartitionId, why: String) {
        self.tally.not_elected += 1;
        if self.unelected.len() < MAX_NOTES {
            self.unelected.insert(id.clone(), why);
        }
    }
}
