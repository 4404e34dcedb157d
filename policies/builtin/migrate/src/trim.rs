//! Trims a topic before its first move. Records go at once; only a tiered topic's logs take time to shrink.

use std::collections::BTreeMap;
use std::time::Duration;

use kastellan_sdk::run::{self, Severity};
use kastellan_sdk::{Code, Error, Result, info, retention, warn};
use serde::{Deserialize, Serialize};

use crate::cluster;
use crate::context::take_turn;
use crate::queue::Entry;
use crate::settings::Retention;
use crate::{plan, words};

const MAX_AT_ONCE: usize = 8;
const MAX_NAMED: usize = 100;
/// The host's own deadline for a lease comes this long after ours, so that it matters only if no step runs.
const LEASE_GRACE_MS: u64 = 5_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trims {
    /// One bit for each topic rank.
    done: Vec<u8>,
    running: BTreeMap<u32, Trim>,
    pub topics: u32,
    /// From one replica of each partition.
    pub bytes_estimated: u64,
    pub bytes_gone: u64,
    /// Why topics move whole.
    pub refused: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Trim {
    /// One of the topic's moves, which holds its id.
    entry: Entry,
    stage: Stage,
    estimate: Option<u64>,
    gone: u64,
    /// Each partition's last size, and whether it has shrunk.
    logs: Vec<(u64, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// The trim waits for the step after the one that measured the topic, so that a repeated step never takes a
    /// trimmed log for the whole one.
    Measured,
    /// The host cannot tell yet who reads the topic.
    Busy {
        until_ms: u64,
    },
    /// A tiered topic's local retention is lowered.
    Shrinking {
        until_ms: u64,
    },
    Trimmed,
    Untrimmed,
}

impl Trims {
    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// When the next step is needed.
    pub fn due_ms(&self, now_ms: u64, settings: &Retention) -> Option<u64> {
        let look_ms = now_ms + (settings.deadline_ms / 300).clamp(500, 10_000);
        let due = |trim: &Trim| match trim.stage {
            Stage::Busy { until_ms } | Stage::Shrinking { until_ms } => until_ms.min(look_ms),
            _ => now_ms,
        };
        self.running.values().map(due).min()
    }

    /// Whether the moves of the entry's topic may start. If not, its trim is under way or waiting for its turn.
    pub fn admit(&mut self, settings: &Retention, entry: &Entry) -> Result<bool> {
        let (rank, topic) = (entry.topic_rank, &entry.id.topic);
        let done = self.done.get(rank as usize / 8).is_some_and(|bits| bits >> (rank % 8) & 1 == 1);
        if done || !settings.covers(topic) {
            return Ok(true);
        }
        if self.running.contains_key(&rank) || self.running.len() >= MAX_AT_ONCE {
            return Ok(false);
        }
        let estimate = match retention::estimate(topic, settings.limit) {
            Err(error) if error.code == Code::Busy => None,
            Err(error) if error.is_temporary() => return Err(error),
            Err(error) => {
                self.note_refusal(topic, &error);
                Some(0)
            }
            Ok(estimate) => estimate,
        };
        if estimate == Some(0) {
            self.mark_done(rank);
            return Ok(true);
        }
        let logs = cluster::topic_sizes(topic)?.into_iter().map(|size| (size.unwrap_or(0), false)).collect();
        self.running
            .insert(rank, Trim { entry: entry.clone(), stage: Stage::Measured, estimate, gone: 0, logs });
        Ok(false)
    }

    /// Takes each trim a stage on. While the run is `blocked`, none deletes anything.
    pub fn advance(&mut self, settings: &Retention, now_ms: u64, blocked: bool) -> Result<()> {
        for (rank, mut trim) in std::mem::take(&mut self.running) {
            trim.stage = match trim.stage {
                Stage::Shrinking { .. } if blocked => {
                    retention::restore(&trim.entry.id.topic)?;
                    Stage::Measured
                }
                _ if blocked => Stage::Measured,
                Stage::Shrinking { until_ms } => trim.watch(now_ms, until_ms)?,
                _ => trim.cut(settings, now_ms)?.unwrap_or_else(|refusal| {
                    self.note_refusal(&trim.entry.id.topic, &refusal);
                    Stage::Untrimmed
                }),
            };
            if !matches!(trim.stage, Stage::Trimmed | Stage::Untrimmed) {
                self.running.insert(rank, trim);
                continue;
            }
            self.mark_done(rank);
            self.bytes_gone = self.bytes_gone.saturating_add(trim.gone);
            if trim.stage == Stage::Trimmed {
                self.topics += 1;
                self.bytes_estimated = self.bytes_estimated.saturating_add(trim.estimate.unwrap_or(0));
            }
        }
        Ok(())
    }

    /// The plan was checked, so a refusal now is news, such as a consumer that fell behind. The topic then moves whole.
    fn note_refusal(&mut self, topic: &str, error: &Error) {
        if error.code == Code::NotFound {
            return;
        }
        let message = format!("{topic} is moved without a trim: {}", error.message);
        warn!("{message}");
        let remedy = "Expect its moves to take longer than the dry run said.";
        run::finding("trim-refused", topic, Severity::Warning, &message, remedy);
        if self.refused.len() < MAX_NAMED {
            self.refused.insert(topic.to_owned(), error.message.clone());
        }
    }

    fn mark_done(&mut self, rank: u32) {
        let at = rank as usize / 8;
        self.done.resize(self.done.len().max(at + 1), 0);
        self.done[at] |= 1 << (rank % 8);
    }
}

impl Trim {
    /// The inner error is the host's refusal of the trim.
    fn cut(&mut self, settings: &Retention, now_ms: u64) -> Result<Result<Stage>> {
        // Nothing is deleted long before its move.
        take_turn()?;
        let topic = self.entry.id.topic.clone();
        let partition = cluster::partitions([&self.entry.id])?.pop().flatten();
        if !partition.is_some_and(|partition| plan::is_same_topic(&self.entry, &partition)) {
            return Ok(Ok(Stage::Untrimmed));
        }
        self.measure()?;
        let until_ms = now_ms.saturating_add(settings.deadline_ms);
        let busy_until_ms = if let Stage::Busy { until_ms } = self.stage { until_ms } else { until_ms };
        let period = Duration::from_millis(settings.deadline_ms.saturating_add(LEASE_GRACE_MS));
        Ok(Ok(match retention::lower(&topic, settings.limit, period) {
            Ok(false) => Stage::Untrimmed,
            Ok(true) if cluster::is_tiered(&topic)? => Stage::Shrinking { until_ms },
            Ok(true) => {
                self.measure()?;
                // A step that is repeated after a restart does not see the logs shrink.
                self.gone = self.gone.max(self.estimate.unwrap_or(0));
                Stage::Trimmed
            }
            Err(error) if error.code == Code::Busy && now_ms < busy_until_ms => {
                Stage::Busy { until_ms: busy_until_ms }
            }
            Err(error) if error.code != Code::Busy && error.is_temporary() => return Err(error),
            Err(refusal) => return Ok(Err(refusal)),
        }))
    }

    fn watch(&mut self, now_ms: u64, until_ms: u64) -> Result<Stage> {
        let exists = self.measure()?;
        let enough = self.estimate.is_some_and(|estimate| self.gone >= estimate - estimate / 10);
        let has_shrunk = enough || self.logs.iter().all(|&(size, shrunk)| shrunk || size == 0);
        if exists && !has_shrunk && now_ms < until_ms {
            return Ok(self.stage);
        }
        let (topic, gone) = (&self.entry.id.topic, words::bytes(self.gone));
        retention::restore(topic)?;
        if has_shrunk {
            info!("{topic} shrank by {gone}; its local retention is restored");
        } else {
            warn!("{topic} had shrunk by {gone} at the deadline; its local retention is restored");
        }
        Ok(Stage::Trimmed)
    }

    /// Counts what has gone since the last look, and says whether the topic still exists.
    fn measure(&mut self) -> Result<bool> {
        let sizes = cluster::topic_sizes(&self.entry.id.topic)?;
        for ((last, shrunk), size) in self.logs.iter_mut().zip(&sizes) {
            let Some(size) = *size else { continue };
            self.gone = self.gone.saturating_add(last.saturating_sub(size));
            *shrunk |= size < *last;
            *last = size;
        }
        Ok(!sizes.is_empty())
    }
}
