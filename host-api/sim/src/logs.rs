//! A partition's records: size, traffic, offsets and retention.
//!
//! A log is taken to be in its steady state, where retention deletes as fast as producers write: its offsets
//! advance and its size holds.

use kastellan_model::{ConfigResource, PartitionId, TopicName, keys};

use crate::snapshot;
use crate::state::{Seconds, State, Timer};

const DEFAULT_SEGMENT_BYTES: i64 = 1 << 30;
const DEFAULT_RECORD_BYTES: f64 = 1_000.0;
const CHECK_INTERVAL_KEY: &str = "log.retention.check.interval.ms";
const DEFAULT_CHECK_INTERVAL_MS: i64 = 300_000;

/// An unknown figure is NaN.
pub(crate) struct Log {
    size_bytes: f64,
    bytes_in_per_sec: f64,
    /// Absent when the snapshot has no offsets.
    offsets: Option<Box<Offsets>>,
}

struct Offsets {
    /// As the snapshot gave them, less what lowered retention has deleted.
    start: i64,
    end: i64,
    /// Written since the snapshot, up to `counted_at`.
    records: f64,
    counted_at: Seconds,
    records_per_sec: f64,
    /// A time and the first offset from then, as the real cluster gave it.
    landmark: Option<(Seconds, i64)>,
}

impl Log {
    pub fn new(given: &snapshot::Partition, now: Seconds) -> Self {
        let offsets = given.end_offset.map(|end| Offsets {
            start: given.start_offset.unwrap_or(0).clamp(0, end.max(0)),
            end,
            records: 0.0,
            counted_at: now,
            records_per_sec: 0.0,
            landmark: None,
        });
        let mut log = Self {
            size_bytes: given.size_bytes.map_or(f64::NAN, |bytes| bytes as f64),
            bytes_in_per_sec: f64::NAN,
            offsets: offsets.map(Box::new),
        };
        log.set_traffic(given.bytes_in_per_sec.unwrap_or(f64::NAN), now);
        log
    }

    pub fn size_bytes(&self) -> Option<u64> {
        (!self.size_bytes.is_nan()).then_some(self.size_bytes as u64)
    }

    pub fn bytes_to_copy(&self) -> f64 {
        self.size_bytes.max(0.0)
    }

    pub fn known_traffic(&self) -> Option<f64> {
        (!self.bytes_in_per_sec.is_nan()).then_some(self.bytes_in_per_sec)
    }

    pub fn traffic(&self) -> f64 {
        self.bytes_in_per_sec.max(0.0)
    }

    pub fn set_traffic(&mut self, bytes_per_sec: f64, now: Seconds) {
        self.bytes_in_per_sec = bytes_per_sec;
        let (traffic, size_bytes) = (self.traffic(), self.bytes_to_copy());
        let Some(offsets) = &mut self.offsets else { return };
        offsets.records += offsets.records_per_sec * (now - offsets.counted_at);
        offsets.counted_at = now;
        let held = offsets.end.saturating_sub(offsets.start) as f64;
        let record_bytes =
            if held > 0.0 && size_bytes > 0.0 { size_bytes / held } else { DEFAULT_RECORD_BYTES };
        offsets.records_per_sec = traffic / record_bytes;
    }

    /// Since the snapshot.
    pub fn records_written(&self, now: Seconds) -> i64 {
        self.offsets.as_ref().map_or(0, |at| (at.records + at.records_per_sec * (now - at.counted_at)) as i64)
    }

    pub fn start_offset(&self, now: Seconds) -> Option<i64> {
        Some(self.offsets.as_ref()?.start.saturating_add(self.records_written(now)))
    }

    pub fn end_offset(&self, now: Seconds) -> Option<i64> {
        Some(self.offsets.as_ref()?.end.saturating_add(self.records_written(now)))
    }

    pub fn set_landmark(&mut self, time: Seconds, offset: i64) {
        if let Some(offsets) = &mut self.offsets {
            offsets.landmark = Some((time, offset));
        }
    }

    /// The first offset written at `time` or later. Only traffic or a landmark tells the records' age.
    pub fn offset_at(&self, time: Seconds, now: Seconds) -> Option<i64> {
        let (offsets, start, end) = (self.offsets.as_ref()?, self.start_offset(now)?, self.end_offset(now)?);
        let offset = match offsets.landmark {
            _ if time >= now || start >= end => return Some(end),
            Some((then, offset)) if then <= time => {
                offset.saturating_add(((time - then) * offsets.records_per_sec) as i64)
            }
            _ if offsets.records_per_sec > 0.0 => {
                end.saturating_sub(((now - time) * offsets.records_per_sec) as i64)
            }
            _ => return None,
        };
        Some(offset.clamp(start, end))
    }

    /// The bytes older than `age`; none if that is unknown.
    fn expired_bytes(&self, age: Seconds, now: Seconds) -> f64 {
        let by_offset = self.offset_at(now - age, now).zip(self.start_offset(now).zip(self.end_offset(now)));
        match by_offset {
            Some((cut, (start, end))) if end > start => {
                self.bytes_to_copy() * (cut - start) as f64 / (end - start) as f64
            }
            _ if self.traffic() > 0.0 => (self.bytes_to_copy() - self.traffic() * age).max(0.0),
            _ => 0.0,
        }
    }

    /// Deletes whole segments, and says how many bytes went.
    fn trim(&mut self, limits: &Retention, now: Seconds) -> f64 {
        let size = self.bytes_to_copy();
        let over = limits.bytes.map_or(0.0, |limit| (size - limit).max(0.0));
        let unwanted = over.max(limits.age.map_or(0.0, |age| self.expired_bytes(age, now)));
        // The active segment goes too, once all of it is unwanted.
        let deleted = if unwanted >= size { size } else { unwanted - unwanted % limits.segment_bytes };
        if deleted > 0.0 {
            self.size_bytes -= deleted;
            if let Some(offsets) = self.offsets.as_mut().filter(|_| !limits.tiered) {
                offsets.start += ((offsets.end - offsets.start) as f64 * deleted / size) as i64;
                offsets.start = offsets.start.min(offsets.end);
            }
        }
        deleted
    }
}

struct Retention {
    bytes: Option<f64>,
    age: Option<Seconds>,
    segment_bytes: f64,
    /// What leaves the disk stays readable.
    tiered: bool,
}

impl State {
    /// Brokers look at retention only now and then.
    pub fn schedule_retention(&mut self, topic: &TopicName) {
        let live = self
            .nodes
            .iter()
            .find(|node| node.broker.alive)
            .map(|node| ConfigResource::Broker(node.broker.id));
        let configs =
            live.and_then(|broker| self.configs(&broker, &[CHECK_INTERVAL_KEY]).ok()).unwrap_or_default();
        let interval =
            configs.number(CHECK_INTERVAL_KEY).unwrap_or(DEFAULT_CHECK_INTERVAL_MS).max(1) as f64 / 1e3;
        // Nothing tells where a real broker is in its interval, so the first check is halfway through one.
        let checks_done = (self.now / interval + 0.5).floor();
        self.set_timer((checks_done + 0.5) * interval, Timer::Retention(topic.clone()));
    }

    pub fn enforce_retention(&mut self, name: &TopicName) {
        let Some(limits) = self.retention(name) else { return };
        let now = self.now;
        let Some(topic) = self.topics.get_mut(name) else { return };
        let deleted: Vec<f64> = topic.logs.iter_mut().map(|log| log.trim(&limits, now)).collect();
        let (serial, layout) = (topic.serial, topic.layout.clone());
        for (partition, bytes) in layout.partitions.iter().zip(deleted).filter(|&(_, bytes)| bytes > 0.0) {
            let id = PartitionId::new(name.clone(), partition.index);
            for &broker in &partition.replicas {
                let whole = self.copying.replica(serial, id.partition, broker).is_none();
                if let Some(dir) = self.dir_of(&id, broker).filter(|_| whole) {
                    self.grow_dir(dir, -bytes);
                }
            }
            self.shrink_copies(serial, id.partition, bytes);
        }
    }

    fn retention(&self, topic: &TopicName) -> Option<Retention> {
        let configs = self.configs(&ConfigResource::Topic(topic.clone()), &[]).ok()?;
        if configs.value(keys::CLEANUP_POLICY).is_some_and(|policy| !policy.contains("delete")) {
            return None;
        }
        let tiered = configs.value(keys::REMOTE_STORAGE).is_some_and(|on| on.eq_ignore_ascii_case("true"));
        let limit = |local: &str, total: &str| {
            let local = configs.number(local).filter(|&limit| tiered && limit != -2);
            local.or(configs.number(total)).filter(|&limit| limit >= 0).map(|limit| limit as f64)
        };
        Some(Retention {
            bytes: limit(keys::LOCAL_RETENTION_BYTES, keys::RETENTION_BYTES),
            age: limit(keys::LOCAL_RETENTION_MS, keys::RETENTION_MS).map(|ms| ms / 1e3),
            segment_bytes: configs.number(keys::SEGMENT_BYTES).unwrap_or(DEFAULT_SEGMENT_BYTES).max(1) as f64,
            tiered,
        })
    }
}
