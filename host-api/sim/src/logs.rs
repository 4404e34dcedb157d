//! A partition's log: its size, traffic and offsets.
//!
//! A log is taken to be in its steady state, where retention deletes as fast as producers write: its offsets
//! advance and its size holds.

use kastellan_model::{Batch, Rates};

use crate::records::Records;
use crate::snapshot;
use crate::state::Seconds;

const DEFAULT_RECORD_BYTES: f64 = 1_000.0;

/// An unknown figure is NaN.
pub(crate) struct Log {
    /// On the disk of its oldest replica. These are the newest bytes: any older records are in remote storage,
    /// and any bytes beyond the records' own are deleted ones, in a segment that is not yet all deleted.
    size_bytes: f64,
    bytes_in_per_sec: f64,
    /// As the snapshot states them. Nothing in the simulation follows from these two.
    sustained_bytes_in_per_sec: f64,
    bytes_out_per_sec: f64,
    /// Absent when the snapshot has no offsets.
    offsets: Option<Box<Offsets>>,
}

struct Offsets {
    /// Traffic slides them forward: an offset here is the true one less [`Log::records_written`].
    records: Records,
    /// Where DeleteRecords has put the log's start. It does not slide.
    deleted_to: i64,
    /// Written by steady traffic since the snapshot, up to `counted_at`.
    written: f64,
    counted_at: Seconds,
    records_per_sec: f64,
    /// The partition refuses writes.
    halted: bool,
    /// A time and the first offset from then, as the real cluster gave it.
    landmark: Option<(Seconds, i64)>,
}

impl Offsets {
    fn of(records: Records, now: Seconds) -> Box<Self> {
        Box::new(Self {
            records,
            deleted_to: 0,
            written: 0.0,
            counted_at: now,
            records_per_sec: 0.0,
            halted: false,
            landmark: None,
        })
    }

    fn written_by(&self, now: Seconds) -> f64 {
        self.written + if self.halted { 0.0 } else { self.records_per_sec * (now - self.counted_at) }
    }

    fn count_up_to(&mut self, now: Seconds) {
        (self.written, self.counted_at) = (self.written_by(now), now);
    }
}

/// One pair of retention limits; `None` is no limit.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub bytes: Option<f64>,
    pub age: Option<Seconds>,
}

impl Log {
    pub fn new(given: &snapshot::Partition, now: Seconds) -> Self {
        let mut size_bytes = given.size_bytes.map_or(f64::NAN, |bytes| bytes as f64);
        let start = given.start_offset.unwrap_or(0).max(0);
        let records = if given.records.is_empty() {
            given.end_offset.map(|end| Records::spread(start.min(end.max(0)), end, size_bytes))
        } else {
            let mut records = Records::empty_at(start);
            given.records.iter().for_each(|run| records.append(run, now));
            size_bytes = given.size_bytes.map_or(records.bytes(), |bytes| bytes as f64);
            Some(records)
        };
        let offsets = records.map(|records| Offsets::of(records, now));
        let mut log = Self {
            size_bytes,
            bytes_in_per_sec: f64::NAN,
            sustained_bytes_in_per_sec: given.sustained_bytes_in_per_sec.unwrap_or(f64::NAN),
            bytes_out_per_sec: given.bytes_out_per_sec.unwrap_or(f64::NAN),
            offsets,
        };
        log.set_traffic(given.bytes_in_per_sec.unwrap_or(f64::NAN), now);
        log
    }

    /// Gives a log that has no offsets some, from 0.
    pub fn assume_offsets(&mut self, now: Seconds) {
        if self.offsets.is_none() {
            let count = (self.disk_bytes() / DEFAULT_RECORD_BYTES).ceil() as i64;
            self.offsets = Some(Offsets::of(Records::spread(0, count, self.size_bytes), now));
            self.set_traffic(self.bytes_in_per_sec, now);
        }
    }

    pub fn size_bytes(&self) -> Option<u64> {
        (!self.size_bytes.is_nan()).then_some(self.size_bytes as u64)
    }

    /// An unknown size takes no space.
    pub fn disk_bytes(&self) -> f64 {
        self.size_bytes.max(0.0)
    }

    /// What a new replica copies: the records that are neither deleted nor only in remote storage.
    pub fn bytes_to_copy(&self, now: Seconds) -> f64 {
        self.disk_bytes().min(self.undeleted_bytes(now))
    }

    /// Local and remote. A snapshot that gives a size and no records may have caught a log as it began.
    fn undeleted_bytes(&self, now: Seconds) -> f64 {
        let told = self.offsets.as_ref().is_some_and(|offsets| offsets.records.end() > 0);
        let from_start = self.start_offset(now).filter(|_| told).map(|start| self.bytes_from(start, now));
        from_start.unwrap_or(self.disk_bytes())
    }

    fn bytes_from(&self, offset: i64, now: Seconds) -> f64 {
        let offset = offset.saturating_sub(self.records_written(now));
        self.offsets.as_ref().map_or(f64::NAN, |offsets| offsets.records.bytes_from(offset))
    }

    pub fn known_traffic(&self) -> Option<f64> {
        (!self.bytes_in_per_sec.is_nan()).then_some(self.bytes_in_per_sec)
    }

    pub fn sustained(&self) -> Rates {
        let known = |rate: f64| (!rate.is_nan()).then_some(rate);
        Rates {
            bytes_in: known(self.sustained_bytes_in_per_sec).or(self.known_traffic()),
            bytes_out: known(self.bytes_out_per_sec),
        }
    }

    pub fn traffic(&self) -> f64 {
        self.bytes_in_per_sec.max(0.0)
    }

    pub fn set_traffic(&mut self, bytes_per_sec: f64, now: Seconds) {
        self.bytes_in_per_sec = bytes_per_sec;
        let traffic = self.traffic();
        let Some(offsets) = &mut self.offsets else { return };
        offsets.count_up_to(now);
        let records = &offsets.records;
        let mean = records.bytes() / (records.end() - records.first()) as f64;
        offsets.records_per_sec = traffic / if mean > 0.0 { mean } else { DEFAULT_RECORD_BYTES };
    }

    /// The high watermark stops while a partition refuses writes.
    pub fn set_halted(&mut self, halted: bool, now: Seconds) {
        if let Some(offsets) = self.offsets.as_mut().filter(|offsets| offsets.halted != halted) {
            offsets.count_up_to(now);
            offsets.halted = halted;
        }
    }

    /// By steady traffic, since the snapshot.
    pub fn records_written(&self, now: Seconds) -> i64 {
        self.offsets.as_ref().map_or(0, |offsets| offsets.written_by(now) as i64)
    }

    pub fn start_offset(&self, now: Seconds) -> Option<i64> {
        let offsets = self.offsets.as_ref()?;
        Some(offsets.records.first().saturating_add(self.records_written(now)).max(offsets.deleted_to))
    }

    pub fn end_offset(&self, now: Seconds) -> Option<i64> {
        Some(self.offsets.as_ref()?.records.end().saturating_add(self.records_written(now)))
    }

    /// Whether steady traffic wrote the record, which the cluster that the snapshot came from may then lack.
    pub fn is_simulated(&self, offset: i64) -> bool {
        self.offsets.as_ref().is_some_and(|offsets| offset >= offsets.records.end())
    }

    pub fn set_landmark(&mut self, time: Seconds, offset: i64) {
        if let Some(offsets) = &mut self.offsets {
            offsets.landmark = Some((time, offset));
        }
    }

    /// The first offset written at `time` or later. A landmark, traffic or stated ages tell the records' age.
    pub fn offset_at(&self, time: Seconds, now: Seconds) -> Option<i64> {
        let (offsets, start, end) = (self.offsets.as_ref()?, self.start_offset(now)?, self.end_offset(now)?);
        let offset = match offsets.landmark {
            _ if time > now || start >= end => return Some(end),
            Some((then, offset)) if then <= time && time < now => {
                offset.saturating_add(((time - then) * offsets.records_per_sec) as i64)
            }
            _ if offsets.records_per_sec > 0.0 => {
                end.saturating_sub(((now - time) * offsets.records_per_sec) as i64)
            }
            _ => match offsets.records.offset_at(time) {
                Some(offset) => offset.saturating_add(self.records_written(now)),
                None if time >= now => end,
                None => return None,
            },
        };
        Some(offset.clamp(start, end))
    }

    /// When the next of the records whose age is stated becomes older than `age`.
    pub fn next_expiry(&self, age: Seconds, now: Seconds) -> Option<Seconds> {
        Some(self.offsets.as_ref()?.records.next_written(now - age)? + age)
    }

    pub fn batches(&self, from: i64, max_bytes: u32, now: Seconds) -> Option<Vec<Batch>> {
        let slid = self.records_written(now);
        let mut batches = self.offsets.as_ref()?.records.batches(from - slid, max_bytes)?;
        for batch in &mut batches {
            batch.first_offset = batch.first_offset.saturating_add(slid);
            batch.last_offset = batch.last_offset.saturating_add(slid);
        }
        Some(batches)
    }

    /// Takes the sizes of batches that the real cluster gave, so that a cut among them leaves what it would there.
    pub fn learn(&mut self, batches: &[Batch], now: Seconds) {
        let slid = self.records_written(now);
        let Some(offsets) = &mut self.offsets else { return };
        let record_bytes = |it: &Batch| it.bytes as f64 / (it.last_offset - it.first_offset + 1) as f64;
        let alike = |a: &Batch, b: &Batch| (0.5..=2.0).contains(&(record_bytes(a) / record_bytes(b)));
        for run in batches.chunk_by(alike) {
            let (from, to) = (run[0].first_offset, run[run.len() - 1].last_offset.saturating_add(1));
            let bytes = run.iter().map(|batch| batch.bytes as f64).sum();
            offsets.records.correct(from.saturating_sub(slid), to.saturating_sub(slid), bytes);
        }
    }

    pub fn describe(&self, now: Seconds) -> Box<[snapshot::Records]> {
        let (Some(offsets), Some(start)) = (&self.offsets, self.start_offset(now)) else {
            return Box::default();
        };
        offsets.records.describe(start - self.records_written(now), self.size_bytes, now)
    }

    /// Says by how many bytes the log grew. It must have offsets.
    pub fn append(&mut self, given: &snapshot::Records, now: Seconds) -> f64 {
        let Some(offsets) = &mut self.offsets else { return 0.0 };
        offsets.records.append(&snapshot::Records { age_ms: given.age_ms.or(Some(0)), ..*given }, now);
        let before = self.disk_bytes();
        self.size_bytes += (f64::from(given.count) * given.record_bytes()).round();
        self.disk_bytes() - before
    }

    pub fn delete_below(&mut self, offset: i64) {
        if let Some(offsets) = &mut self.offsets {
            offsets.deleted_to = offsets.deleted_to.max(offset);
        }
    }

    pub fn delete_remote(&mut self) {
        self.keep(self.size_bytes);
    }

    fn keep(&mut self, bytes: f64) {
        if let Some(offsets) = self.offsets.as_mut().filter(|offsets| offsets.records.bytes() > bytes) {
            offsets.records.keep(bytes);
        }
    }

    /// How many of the newest bytes the limits ask for. Records of unknown age are all wanted.
    fn wanted_bytes(&self, limits: Limits, now: Seconds) -> f64 {
        let young = |age: Seconds| match self.offset_at(now - age, now) {
            Some(offset) => Some(self.bytes_from(offset, now)),
            None => (self.traffic() > 0.0).then(|| self.traffic() * age),
        };
        limits.age.and_then(young).into_iter().chain(limits.bytes).fold(self.undeleted_bytes(now), f64::min)
    }

    /// One retention check. It deletes whole segments, and says how many bytes left the disk. The `whole` limits
    /// count remote bytes too, and what the `local` ones take off the disk stays readable.
    pub fn trim(&mut self, whole: Limits, local: Option<Limits>, segment_bytes: f64, now: Seconds) -> f64 {
        if self.size_bytes.is_nan() {
            return 0.0;
        }
        let left = |held: f64, wanted: f64| {
            let unwanted = (held - wanted).max(0.0);
            // The active segment goes too, once all of it is unwanted.
            if wanted <= 0.0 { 0.0 } else { held - (unwanted - unwanted % segment_bytes) }
        };
        let before = self.size_bytes;
        let held = self.offsets.as_ref().map_or(before, |offsets| offsets.records.bytes().max(before));
        let kept = left(held, self.wanted_bytes(whole, now));
        self.keep(kept);
        self.size_bytes = before.min(kept);
        if let Some(local) = local {
            self.size_bytes = left(self.size_bytes, self.wanted_bytes(local, now));
        }
        before - self.size_bytes
    }
}
