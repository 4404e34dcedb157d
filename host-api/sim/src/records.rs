//! The sizes and ages of a log's records, as runs of equal ones.

use kastellan_model::Batch;
use smallvec::SmallVec;

use crate::snapshot;
use crate::state::Seconds;

/// The producer's default `batch.size`.
const BATCH_BYTES: f64 = 16_384.0;

/// Keeps a sum that rounding has left a hair short from costing a whole record.
const SLACK_BYTES: f64 = 1e-3;

#[derive(Clone, Copy)]
struct Run {
    /// Above 0.
    count: i64,
    /// NaN if unknown.
    record_bytes: f64,
    marker: bool,
    /// The size is a share of the log's, not one that was stated or read.
    spread: bool,
    written_at: Option<Seconds>,
}

impl Run {
    fn of(count: i64, record_bytes: f64) -> Self {
        Self { count, record_bytes, marker: false, spread: false, written_at: None }
    }

    fn bytes(&self) -> f64 {
        self.count as f64 * self.record_bytes
    }
}

/// The records from offset `first` up to `end`, oldest first.
pub(crate) struct Records {
    first: i64,
    end: i64,
    runs: SmallVec<[Run; 1]>,
}

impl Records {
    pub fn empty_at(offset: i64) -> Self {
        Self { first: offset, end: offset, runs: SmallVec::new() }
    }

    pub fn spread(first: i64, end: i64, bytes: f64) -> Self {
        let mut records = Self::empty_at(first);
        let count = end.saturating_sub(first);
        records.push(Run { spread: true, ..Run::of(count, bytes / count as f64) });
        records
    }

    fn push(&mut self, run: Run) {
        if run.count > 0 {
            self.end = self.end.saturating_add(run.count);
            self.runs.push(run);
        }
    }

    pub fn append(&mut self, given: &snapshot::Records, now: Seconds) {
        let written_at = given.age_ms.map(|ms| now - ms as f64 / 1e3);
        self.push(Run {
            marker: given.marker,
            written_at,
            ..Run::of(given.count.into(), given.record_bytes())
        });
    }

    pub fn first(&self) -> i64 {
        self.first
    }

    pub fn end(&self) -> i64 {
        self.end
    }

    /// What lies between two offsets, each run with its first offset.
    fn between(&self, from: i64, to: i64) -> impl Iterator<Item = (i64, Run)> {
        let mut next = self.first;
        self.runs.iter().filter_map(move |run| {
            let start = next.max(from);
            next = next.saturating_add(run.count);
            let count = next.min(to).saturating_sub(start);
            (count > 0).then_some((start, Run { count, ..*run }))
        })
    }

    fn from(&self, offset: i64) -> impl Iterator<Item = (i64, Run)> {
        self.between(offset, self.end)
    }

    pub fn bytes_from(&self, offset: i64) -> f64 {
        self.from(offset).fold(0.0, |sum, (_, run)| sum + run.bytes()).round()
    }

    pub fn bytes(&self) -> f64 {
        self.bytes_from(self.first)
    }

    /// Drops the oldest records until about `bytes` are left.
    pub fn keep(&mut self, bytes: f64) {
        let (mut excess, mut cut) = (self.bytes() - bytes, self.first);
        for run in &self.runs {
            let whole = bytes <= 0.0 || excess + SLACK_BYTES >= run.bytes();
            if !whole {
                cut += ((excess + SLACK_BYTES) / run.record_bytes).max(0.0) as i64;
                break;
            }
            (excess, cut) = (excess - run.bytes(), cut.saturating_add(run.count));
        }
        self.runs = self.from(cut).map(|(_, run)| run).collect();
        self.first = cut;
    }

    /// The first record written at `time` or later, or the end. `None` if one before it is of unknown age.
    pub fn offset_at(&self, time: Seconds) -> Option<i64> {
        let stop = self.from(self.first).find(|(_, run)| run.written_at.is_none_or(|at| at >= time));
        stop.map_or(Some(self.end), |(offset, run)| run.written_at.map(|_| offset))
    }

    /// When the oldest record that is not older than `time` was written.
    pub fn next_written(&self, time: Seconds) -> Option<Seconds> {
        self.runs.iter().filter_map(|run| run.written_at).find(|&at| at >= time)
    }

    /// From the batch that holds `from`. `None` if sizes are unknown.
    pub fn batches(&self, from: i64, max_bytes: u32) -> Option<Vec<Batch>> {
        let (mut batches, mut total) = (Vec::new(), 0u64);
        for (start, run) in self.from(self.first) {
            if run.record_bytes.is_nan() {
                return None;
            }
            let end = start.saturating_add(run.count);
            let per_batch = if run.marker { 1 } else { ((BATCH_BYTES / run.record_bytes) as i64).max(1) };
            let bytes_below = |offset: i64| ((offset - start) as f64 * run.record_bytes).round() as u64;
            let mut offset = start.max(from);
            while offset < end {
                // Bounds at multiples stay where they are when older records are deleted.
                let bound = offset - offset % per_batch;
                let (first, next) = (bound.max(start), bound.saturating_add(per_batch).min(end));
                let bytes = bytes_below(next) - bytes_below(first);
                total = total.saturating_add(bytes);
                if total > max_bytes.into() && !batches.is_empty() {
                    return Some(batches);
                }
                batches.push(Batch {
                    first_offset: first,
                    last_offset: next - 1,
                    bytes,
                    control: run.marker,
                });
                offset = next;
            }
        }
        Some(batches)
    }

    /// Takes the true size of the records from `from` up to `to`, and spreads the log's other bytes anew.
    pub fn correct(&mut self, from: i64, to: i64, bytes: f64) {
        let total = self.bytes();
        let (low, high) = (from.max(self.first), to.min(self.end));
        if low >= high || total.is_nan() {
            return;
        }
        let read = Run::of(high - low, bytes / (to - from) as f64);
        let before = self.between(self.first, low).map(|(_, run)| run);
        self.runs = before.chain([read]).chain(self.from(high).map(|(_, run)| run)).collect();
        let known: f64 = self.runs.iter().filter(|run| !run.spread).map(Run::bytes).sum();
        let unread: i64 = self.runs.iter().filter(|run| run.spread).map(|run| run.count).sum();
        for run in self.runs.iter_mut().filter(|run| run.spread) {
            run.record_bytes = (total - known).max(0.0) / unread as f64;
        }
    }

    /// The records from `start`, as a snapshot gives them. Empty if `size_bytes` spread evenly says the same.
    pub fn describe(&self, start: i64, size_bytes: f64, now: Seconds) -> Box<[snapshot::Records]> {
        let bytes = self.bytes_from(start);
        if bytes.is_nan() || (bytes == size_bytes && self.runs.iter().all(|run| run.spread)) {
            return Box::default();
        }
        let described = |(_, run): (i64, Run)| {
            Some(snapshot::Records {
                count: run.count.try_into().ok()?,
                bytes: (!run.marker).then_some(run.record_bytes),
                marker: run.marker,
                age_ms: run.written_at.map(|at| ((now - at) * 1e3).round() as u64),
            })
        };
        self.from(start).map(described).collect::<Option<_>>().unwrap_or_default()
    }
}
