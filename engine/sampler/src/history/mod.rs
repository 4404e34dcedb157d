//! Time series at several resolutions. The newest blocks are in memory, and all others in the store.

mod block;
#[cfg(test)]
mod tests;
mod tier;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kastellan_model::{Reading, Series, Timestamp};
use kastellan_records::{SampleBlock, Store};
use parking_lot::Mutex;

use self::block::{BLOCK_POINTS, Block};
use self::tier::Tier;
pub(crate) use self::tier::{Keep, millis};
use crate::SamplerResult;
use crate::metric::Metric;

/// A metric of more topics or groups than this has a history only for those with the highest values.
const MAX_SUBJECTS: usize = 20_000;
/// A longer name has no history: PostgreSQL cannot index every such name, and would refuse the whole sample.
const MAX_SUBJECT_BYTES: usize = 1_000;
/// A sample fills the points of up to two intervals, or of this long if that is more.
const MAX_FILLED_MS: i64 = 90_000;
/// Bounds what one sample writes. With more series than this, those of topics and groups take turns.
pub(crate) const BLOCKS_PER_SAMPLE: usize = 5_000;

/// How samples combine into one point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rollup {
    Mean,
    Sum,
}

pub(crate) struct History {
    cluster: String,
    store: Option<Arc<dyn Store>>,
    shelves: Mutex<HashMap<(&'static str, &'static str), Shelf>>,
}

/// One metric's blocks at one resolution, by subject and oldest first.
struct Shelf {
    tier: Tier,
    keep: Keep,
    subjects: HashMap<String, Vec<Held>>,
    /// For a subject that was idle before its first reading in a point: that point, and the weight of that time.
    idle: HashMap<String, (i64, f64)>,
}

impl Shelf {
    /// Counts as zero in a point that also has readings. A point without any stays a gap.
    fn add_idle_time(&mut self, subject: &str, at_ms: i64, weight: f64) {
        let (step_ms, last) =
            (self.tier.step_ms, self.subjects.get_mut(subject).and_then(|it| it.last_mut()));
        match last.filter(|held| held.block.takes(at_ms, step_ms) && at_ms < held.block.end_ms()) {
            Some(held) => {
                held.block.add(at_ms, 0.0, weight, Rollup::Mean);
                held.unsaved_since_ms.get_or_insert(at_ms);
            }
            None => {
                let point = at_ms.div_euclid(step_ms);
                let earlier = self.idle.get(subject).filter(|it| it.0 == point).map_or(0.0, |it| it.1);
                self.idle.insert(subject.to_owned(), (point, earlier + weight));
            }
        }
    }
}

struct Held {
    block: Block,
    /// When it first differed from what the store has.
    unsaved_since_ms: Option<i64>,
}

fn series_name(tier: &str, metric: &str, subject: &str) -> String {
    format!("{tier}/{metric}/{subject}")
}

impl History {
    pub fn new(cluster: &str, store: Option<Arc<dyn Store>>) -> Self {
        Self { cluster: cluster.to_owned(), store, shelves: Mutex::default() }
    }

    /// Adds readings that stand for the `span` of time that ends `at`. The `idle` subjects had no traffic in it.
    pub fn record(
        &self,
        metric: &Metric,
        mut readings: Vec<Reading>,
        idle: &[String],
        at: Timestamp,
        span: Duration,
        every: Duration,
    ) {
        let Some(rollup) = metric.rollup else { return };
        readings.retain(|reading| reading.subject.len() <= MAX_SUBJECT_BYTES);
        if readings.len() > MAX_SUBJECTS {
            readings.select_nth_unstable_by(MAX_SUBJECTS, |a, b| b.value.total_cmp(&a.value));
            readings.truncate(MAX_SUBJECTS);
        }
        // Samples are taken on the boundaries between points, so the middle of a span is safe from jitter.
        // A sample that came a little late fills the points that it skipped. After a longer silence they stay a gap.
        let intervals = (millis(span) + millis(every) / 2) / millis(every);
        let points = if rollup == Rollup::Mean && intervals <= (MAX_FILLED_MS / millis(every)).max(2) {
            intervals.max(1)
        } else {
            1
        };
        let span = span.min(every);
        let last_ms = at.timestamp_millis() - millis(span) / 2;
        for earlier in (0..points).rev() {
            let weight = span.as_secs_f64().max(0.001);
            self.add(metric, rollup, &readings, idle, (last_ms - earlier * millis(every), weight), every);
        }
    }

    fn add(
        &self,
        metric: &Metric,
        rollup: Rollup,
        readings: &[Reading],
        idle: &[String],
        (at_ms, weight): (i64, f64),
        every: Duration,
    ) {
        let mut shelves = self.shelves.lock();
        for tier in metric.keep().tiers(every) {
            let new = || Shelf { tier, keep: metric.keep(), subjects: HashMap::new(), idle: HashMap::new() };
            let shelf = shelves.entry((tier.name, metric.name)).or_insert_with(new);
            shelf.tier = tier;
            idle.iter().for_each(|subject| shelf.add_idle_time(subject, at_ms, weight));
            for reading in readings {
                let blocks = match shelf.subjects.get_mut(&reading.subject) {
                    Some(blocks) => blocks,
                    None => shelf.subjects.entry(reading.subject.clone()).or_default(),
                };
                if !blocks.last().is_some_and(|held| held.block.takes(at_ms, tier.step_ms)) {
                    blocks.push(Held { block: Block::new(at_ms, tier.step_ms), unsaved_since_ms: None });
                }
                let Some(held) = blocks.last_mut() else { continue };
                if let Some((point, idle_weight)) = shelf.idle.remove(&reading.subject)
                    && point == at_ms.div_euclid(tier.step_ms)
                {
                    held.block.add(at_ms, 0.0, idle_weight, rollup);
                }
                held.block.add(at_ms, reading.value, weight, rollup);
                held.block.measured &= reading.measured;
                held.unsaved_since_ms.get_or_insert(at_ms);
            }
        }
    }

    /// Writes up to `limit` changed blocks, and lets go of those that are finished. Must not overlap `record`.
    pub async fn save(&self, now: Timestamp, limit: usize) -> SamplerResult<()> {
        let mut result = Ok(());
        if let Some(store) = &self.store {
            let (places, blocks): (Vec<_>, Vec<_>) = self.unsaved(limit).into_iter().unzip();
            result = store.put_samples(&self.cluster, &blocks).await;
            if result.is_ok() {
                let mut shelves = self.shelves.lock();
                for (key, subject, at) in places {
                    let blocks = shelves.get_mut(&key).and_then(|shelf| shelf.subjects.get_mut(&subject));
                    if let Some(held) = blocks.and_then(|blocks| blocks.get_mut(at)) {
                        held.unsaved_since_ms = None;
                    }
                }
            }
        }
        let now_ms = now.timestamp_millis();
        for Shelf { tier, subjects, .. } in self.shelves.lock().values_mut() {
            subjects.retain(|_, blocks| {
                blocks.retain(|Held { block, unsaved_since_ms }| {
                    let open = now_ms < block.start_ms + block.step_ms * (BLOCK_POINTS as i64 + 1);
                    open || (unsaved_since_ms.is_some() && block.end_ms() > now_ms - tier.keep_ms)
                });
                !blocks.is_empty()
            });
        }
        Ok(result?)
    }

    /// The changed blocks, each with its place: brokers' first, then those that have waited longest.
    fn unsaved(&self, limit: usize) -> Vec<(Place, SampleBlock)> {
        let shelves = self.shelves.lock();
        let mut changed = Vec::new();
        for (&key, shelf) in shelves.iter() {
            for (subject, blocks) in &shelf.subjects {
                for (at, held) in blocks.iter().enumerate() {
                    if let Some(since_ms) = held.unsaved_since_ms {
                        changed.push(((shelf.keep == Keep::Week, since_ms), key, subject, at, &held.block));
                    }
                }
            }
        }
        if changed.len() > limit {
            changed.select_nth_unstable_by_key(limit, |&(rank, ..)| rank);
            changed.truncate(limit);
        }
        let stored = changed.into_iter().map(|(_, key, subject, at, block)| {
            let series = series_name(key.0, key.1, subject);
            (
                (key, subject.clone(), at),
                SampleBlock { series, start_ms: block.start_ms, data: block.encode() },
            )
        });
        stored.collect()
    }

    /// Deletes the stored blocks that have outlived their resolution.
    pub async fn prune(&self, now: Timestamp, every: Duration) -> SamplerResult<()> {
        let Some(store) = &self.store else { return Ok(()) };
        for tier in Tier::all(every) {
            let before_ms = now.timestamp_millis() - tier.keep_ms - tier.step_ms * BLOCK_POINTS as i64;
            store.prune_samples(&self.cluster, &format!("{}/", tier.name), before_ms).await?;
        }
        Ok(())
    }

    /// Reads at the finest resolution that reaches back to `since`. No subjects means all of them.
    pub async fn read(
        &self,
        metric: &Metric,
        subjects: &[String],
        since: Timestamp,
        now: Timestamp,
        every: Duration,
    ) -> SamplerResult<Vec<Series>> {
        let now_ms = now.timestamp_millis();
        let tier = metric.keep().reaching(now_ms - since.timestamp_millis(), every);
        let since_ms = since.timestamp_millis().max(now_ms - tier.keep_ms);

        // Memory is read first: a block that leaves it meanwhile is in the store by then.
        let mut held: Vec<(String, Block)> = Vec::new();
        if let Some(shelf) = self.shelves.lock().get(&(tier.name, metric.name)) {
            let wanted = shelf
                .subjects
                .iter()
                .filter(|(subject, _)| subjects.is_empty() || subjects.contains(subject));
            for (subject, blocks) in wanted {
                held.extend(blocks.iter().map(|held| (subject.clone(), held.block.clone())));
            }
        }
        let mut blocks: BTreeMap<String, BTreeMap<i64, Block>> = BTreeMap::new();
        for (subject, block) in self.stored(tier, metric, subjects, since_ms).await?.into_iter().chain(held) {
            blocks.entry(subject).or_default().insert(block.start_ms, block);
        }
        let window = (since_ms - since_ms.rem_euclid(tier.step_ms), now_ms);
        Ok(blocks
            .into_iter()
            .filter_map(|(subject, blocks)| join(subject, &blocks, tier.step_ms, window))
            .collect())
    }

    async fn stored(
        &self,
        tier: Tier,
        metric: &Metric,
        subjects: &[String],
        since_ms: i64,
    ) -> SamplerResult<Vec<(String, Block)>> {
        let Some(store) = &self.store else { return Ok(Vec::new()) };
        let prefix = series_name(tier.name, metric.name, "");
        let from_ms = since_ms - tier.step_ms * BLOCK_POINTS as i64;
        let mut rows = Vec::new();
        if subjects.is_empty() {
            rows = store.samples_under(&self.cluster, &prefix, from_ms).await?;
        }
        for subject in subjects {
            rows.extend(store.samples(&self.cluster, &format!("{prefix}{subject}"), from_ms).await?);
        }
        let decode = |row: SampleBlock| {
            Some((row.series.strip_prefix(&prefix)?.to_owned(), Block::decode(row.start_ms, &row.data)?))
        };
        Ok(rows.into_iter().filter_map(decode).collect())
    }
}

/// A block's shelf, subject and position.
type Place = ((&'static str, &'static str), String, usize);

/// Lays blocks on one grid, from the first sample in the window to the last. `None` if it holds no sample.
fn join(subject: String, blocks: &BTreeMap<i64, Block>, step_ms: i64, window: (i64, i64)) -> Option<Series> {
    let (mut start_ms, mut values, mut measured) = (None, Vec::new(), true);
    for block in blocks.values() {
        for (at_ms, &value) in (0..).map(|at| block.start_ms + at * block.step_ms).zip(&block.values) {
            if value.is_nan() || at_ms < window.0 || at_ms > window.1 {
                continue;
            }
            let start_ms = *start_ms.get_or_insert_with(|| at_ms - at_ms.rem_euclid(step_ms));
            // Nearly every point is the next one, and a week of a large cluster has millions of them.
            if at_ms == start_ms + step_ms * values.len() as i64 {
                values.push(value.into());
            } else {
                let Ok(at) = usize::try_from((at_ms - start_ms) / step_ms) else { continue };
                values.resize(values.len().max(at + 1), f64::NAN);
                values[at] = value.into();
            }
            measured &= block.measured;
        }
    }
    let start = Timestamp::from_timestamp_millis(start_ms?)?;
    Some(Series { subject, start, step_ms: step_ms.unsigned_abs(), values, measured })
}
