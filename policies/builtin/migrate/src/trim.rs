//! Lowers a topic's retention before its first move, and restores it before that move starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::host::{Code, Host, Result};
use crate::settings::Retention;
use crate::words;

const MAX_AT_ONCE: usize = 8;
/// The host's own deadline for the lease comes this long after ours, so that it matters only if no step runs.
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Trim {
    topic: String,
    /// Absent until retention is lowered. That waits for the step after the one that measured the topic,
    /// so that a repeated step never takes a trimmed log for the whole one.
    deadline_ms: Option<u64>,
    estimate: Option<u64>,
    gone: u64,
    /// Each partition's last size, and whether it has shrunk.
    logs: Vec<(u64, bool)>,
}

impl Trims {
    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// When the next step is needed.
    pub fn due_ms(&self, now_ms: u64, settings: &Retention) -> Option<u64> {
        let look_ms = now_ms + (settings.deadline_ms / 300).clamp(500, 10_000);
        self.running.values().map(|trim| trim.deadline_ms.map_or(now_ms, |ms| ms.min(look_ms))).min()
    }

    /// Whether the topic's moves may start. If not, its trim is under way or waiting for its turn.
    pub fn admit(&mut self, host: &dyn Host, settings: &Retention, rank: u32, topic: &str) -> Result<bool> {
        let done = self.done.get(rank as usize / 8).is_some_and(|bits| bits >> (rank % 8) & 1 == 1);
        if done || !settings.covers(topic) {
            return Ok(true);
        }
        if self.running.contains_key(&rank) || self.running.len() >= MAX_AT_ONCE {
            return Ok(false);
        }
        let estimate = unless_refused(host, topic, host.estimate_trim(topic, settings.limit))?;
        let Some(estimate) = estimate.filter(|estimate| *estimate != Some(0)) else {
            self.mark_done(rank);
            return Ok(true);
        };
        let logs = host.topic_sizes(topic)?.into_iter().map(|size| (size.unwrap_or(0), false)).collect();
        self.running
            .insert(rank, Trim { topic: topic.to_owned(), deadline_ms: None, estimate, gone: 0, logs });
        Ok(false)
    }

    /// Takes each trim a stage on. While the run is `blocked`, none goes on deleting data.
    pub fn advance(
        &mut self,
        host: &dyn Host,
        settings: &Retention,
        now_ms: u64,
        blocked: bool,
    ) -> Result<()> {
        for (rank, mut trim) in std::mem::take(&mut self.running) {
            if !blocked && trim.goes_on(host, settings, now_ms)? {
                self.running.insert(rank, trim);
                continue;
            }
            host.restore_retention(&trim.topic)?;
            self.bytes_gone = self.bytes_gone.saturating_add(trim.gone);
            if blocked {
                continue;
            }
            self.mark_done(rank);
            if trim.deadline_ms.is_some() {
                self.topics += 1;
                self.bytes_estimated = self.bytes_estimated.saturating_add(trim.estimate.unwrap_or(0));
                let (topic, gone) = (&trim.topic, words::bytes(trim.gone));
                if trim.has_shrunk() {
                    host.info(&format!("{topic} shrank by {gone}; its retention is restored"));
                } else {
                    host.warn(&format!(
                        "{topic} had shrunk by {gone} at the deadline; its retention is restored"
                    ));
                }
            }
        }
        Ok(())
    }

    fn mark_done(&mut self, rank: u32) {
        let at = rank as usize / 8;
        self.done.resize(self.done.len().max(at + 1), 0);
        self.done[at] |= 1 << (rank % 8);
    }
}

impl Trim {
    fn goes_on(&mut self, host: &dyn Host, settings: &Retention, now_ms: u64) -> Result<bool> {
        let Some(deadline_ms) = self.deadline_ms else {
            // Nothing is deleted long before its move.
            host.take_turn()?;
            let for_ms = settings.deadline_ms.saturating_add(LEASE_GRACE_MS);
            let lowered = host.lower_retention(&self.topic, settings.limit, for_ms);
            let lowered = unless_refused(host, &self.topic, lowered)? == Some(true);
            if lowered {
                self.deadline_ms = Some(now_ms.saturating_add(settings.deadline_ms));
                let estimate = self.estimate.map_or("an unknown amount".to_owned(), words::bytes);
                host.info(&format!("lowered the retention of {}; {estimate} should go", self.topic));
            }
            return Ok(lowered);
        };
        let sizes = host.topic_sizes(&self.topic)?;
        for ((last, shrunk), size) in self.logs.iter_mut().zip(&sizes) {
            let Some(size) = *size else { continue };
            self.gone = self.gone.saturating_add(last.saturating_sub(size));
            *shrunk |= size < *last;
            *last = size;
        }
        Ok(!sizes.is_empty() && !self.has_shrunk() && now_ms < deadline_ms)
    }

    fn has_shrunk(&self) -> bool {
        let enough = self.estimate.is_some_and(|estimate| self.gone >= estimate - estimate / 10);
        enough || self.logs.iter().all(|&(size, shrunk)| shrunk || size == 0)
    }
}

/// The plan was checked, so a refusal now is news, such as a consumer that fell behind. The topic then moves whole.
fn unless_refused<T>(host: &dyn Host, topic: &str, result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_temporary() => Err(error),
        Err(error) if error.code == Code::NotFound => Ok(None),
        Err(error) => {
            let message = format!("{topic} is moved without a trim: {}", error.message);
            host.warn(&message);
            host.finding(
                "trim-refused",
                topic,
                &message,
                "Expect its moves to take longer than the dry run said.",
            );
            Ok(None)
        }
    }
}
