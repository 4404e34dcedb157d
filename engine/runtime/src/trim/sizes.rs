//! Relates bytes to offsets. Kafka has no call for that, and records differ in size, so the log itself is read.

use std::ops::Range;

use kastellan_model::{Batch, Cluster, ClusterError, ClusterResult, PartitionId};

/// Up to this much is measured batch by batch. More is estimated from samples, which bounds what is fetched.
const EXACT_BYTES: u64 = 16 << 20;
/// So is this much, once samples have shown that the records are too uneven for an estimate.
const EXACT_IF_UNEVEN_BYTES: u64 = 128 << 20;
/// Records count as uneven where their sizes differ by more than this factor.
const UNEVEN: f64 = 1.5;
const READ_BYTES: u32 = 1 << 20;
const SAMPLE_BYTES: u32 = 64 << 10;
/// Into how many stretches, with a sample at each end, the bytes to keep are divided.
const STRETCHES: u64 = 32;
const MOST_FETCHES: u32 = 500;
const SAMPLES_FOR_A_SUM: i64 = 8;

/// Which way to err.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bias {
    /// For a cut that Kastellan makes.
    KeepMore,
    /// For a cut that Kafka may make, when asking what is at risk.
    KeepLess,
}

/// Retention may have taken an offset since it was listed.
pub(super) async fn fetch(
    kafka: &dyn Cluster,
    id: &PartitionId,
    from: i64,
    bytes: u32,
) -> ClusterResult<Vec<Batch>> {
    match kafka.batches(id, from, bytes).await {
        Err(ClusterError::Refused(_)) => Ok(Vec::new()),
        result => result,
    }
}

fn bytes_per_offset(batches: &[Batch]) -> Option<f64> {
    let offsets = batches.last()?.last_offset + 1 - batches.first()?.first_offset;
    Some(batches.iter().map(|batch| batch.bytes).sum::<u64>().max(1) as f64 / offsets.max(1) as f64)
}

pub(super) struct Found {
    pub offset: i64,
    /// The size from there may be off by more than a tenth, in the direction of the bias.
    pub rough: bool,
    /// Bytes per offset from there on, if that was estimated from samples.
    sampled_density: Option<f64>,
}

impl Found {
    pub fn rough(offset: i64) -> Self {
        Self { offset, rough: true, sampled_density: None }
    }
}

/// The highest offset from which the rest of `offsets` still holds `keep` bytes, or its start if there is none.
/// `disk_density` is the whole log's bytes per offset, by its size on disk.
pub(super) async fn offset_keeping(
    kafka: &dyn Cluster,
    id: &PartitionId,
    offsets: Range<i64>,
    (keep, bias): (u64, Bias),
    disk_density: Option<f64>,
) -> ClusterResult<Found> {
    let found = walk_back(kafka, id, offsets.clone(), (keep, bias), keep <= EXACT_BYTES).await?;
    // A few large records among many small ones are in no sample, and show only on the disk.
    if found.sampled_density.zip(disk_density).is_none_or(|(sampled, disk)| disk <= UNEVEN * sampled) {
        Ok(found)
    } else if keep <= EXACT_IF_UNEVEN_BYTES {
        walk_back(kafka, id, offsets, (keep, bias), true).await
    } else {
        Ok(Found::rough(if bias == Bias::KeepMore { found.offset } else { offsets.end }))
    }
}

/// A log can only be read forwards, so this steps back from the end, a stretch at a time.
async fn walk_back(
    kafka: &dyn Cluster,
    id: &PartitionId,
    offsets: Range<i64>,
    (keep, bias): (u64, Bias),
    mut exact: bool,
) -> ClusterResult<Found> {
    let sampling = !exact;
    // All from `reached` on is counted, and `missing` more bytes are needed.
    let (mut reached, mut missing, mut doubt_bytes) = (offsets.end, keep as f64, 0.0);
    // Bytes per offset just after `reached`.
    let mut density: Option<f64> = None;
    // In offsets. It grows slowly, so that a few small records do not send the next fetch past many large ones.
    let mut longest: i64 = 1;
    let mut fetches: u32 = 0;
    while missing > 0.0 && reached > offsets.start {
        if fetches >= MOST_FETCHES {
            return Ok(Found::rough(if bias == Bias::KeepMore { offsets.start } else { reached }));
        }
        let (fetch_bytes, stretch_bytes) = if exact {
            (READ_BYTES, f64::from(READ_BYTES) * 0.9)
        } else {
            (SAMPLE_BYTES, (keep / STRETCHES) as f64)
        };
        let length = density.map_or(longest, |density| longest.min((stretch_bytes / density) as i64));
        // Samples at even distances could all fall on the same spot of a pattern that repeats.
        let jitter = if exact { 1.0 } else { 1.0 - (f64::from(fetches) * 0.618).fract() / 2.0 };
        let length = ((length as f64 * jitter) as i64).clamp(1, reached - offsets.start);
        fetches += 1;
        let mut batches = fetch(kafka, id, reached - length, fetch_bytes).await?;
        batches.retain(|batch| batch.first_offset < reached);
        let Some(here) = bytes_per_offset(&batches) else {
            (reached, longest, density) = (reached - length, length.saturating_mul(4), None);
            continue;
        };
        let unread =
            |batches: &[Batch]| batches.last().map_or(0, |last| (reached - last.last_offset - 1).max(0));
        let (least, most) = density.map_or((here, here), |there| (here.min(there), here.max(there)));
        if !exact && most > UNEVEN * least && missing <= EXACT_IF_UNEVEN_BYTES as f64 {
            exact = true;
        }
        if unread(&batches) as f64 * here > 2.0 * stretch_bytes {
            longest = length / 4;
            continue;
        }
        while exact && unread(&batches) > 0 && fetches < MOST_FETCHES {
            fetches += 1;
            let more = fetch(kafka, id, reached - unread(&batches), READ_BYTES).await?;
            let read = batches.len();
            batches.extend(more.into_iter().filter(|batch| batch.first_offset < reached));
            if batches.len() == read {
                break;
            }
        }
        let (gap, before) = (unread(&batches) as f64, reached);
        let guess = if bias == Bias::KeepMore { least } else { most };
        doubt_bytes += gap * (most - least);
        if gap * guess >= missing {
            (reached, missing) = (reached - (missing / guess).ceil() as i64, 0.0);
            break;
        }
        missing -= gap * guess;
        for batch in batches.iter().rev() {
            if missing > 0.0 {
                (reached, missing) = (batch.first_offset, missing - batch.bytes as f64);
            }
        }
        (density, longest) = (Some(here), (before - reached).saturating_mul(2));
    }
    let offset = reached.max(offsets.start);
    let sampled_density =
        (sampling && offset < offsets.end).then(|| (keep as f64 - missing) / (offsets.end - offset) as f64);
    Ok(Found { offset, rough: doubt_bytes > keep as f64 / 10.0, sampled_density })
}

/// About how many bytes these offsets hold.
pub(super) async fn bytes_in(
    kafka: &dyn Cluster,
    id: &PartitionId,
    offsets: Range<i64>,
) -> ClusterResult<u64> {
    let length = offsets.end - offsets.start;
    let samples = SAMPLES_FOR_A_SUM.min(length);
    let mut bytes = 0.0;
    for sample in 0..samples {
        let stretch = length as f64 / samples as f64;
        let middle = offsets.start + (stretch * (sample as f64 + 0.5)) as i64;
        let mut batches = fetch(kafka, id, middle, SAMPLE_BYTES).await?;
        batches.retain(|batch| batch.first_offset < offsets.end);
        bytes += stretch * bytes_per_offset(&batches).unwrap_or(0.0);
    }
    Ok(bytes as u64)
}
