//! Relates bytes to offsets. Kafka has no call for that, and records differ in size, so the log itself is read.

use std::ops::Range;

use kastellan_model::{Batch, Cluster, ClusterError, ClusterResult, PartitionId};

/// Up to this much is measured batch by batch. More is estimated from samples, which bounds what is fetched.
const EXACT_BYTES: u64 = 16 << 20;
const READ_BYTES: u32 = 1 << 20;
const SAMPLE_BYTES: u32 = 64 << 10;
/// Into how many stretches, with a sample at each end, the bytes to keep are divided.
const STRETCHES: u64 = 32;
const MOST_FETCHES: u32 = 200;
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

/// The highest offset from which the rest of `offsets` still holds `keep` bytes, or its start if there is none.
/// A log can only be read forwards, so this steps back from the end, a stretch at a time.
pub(super) async fn offset_keeping(
    kafka: &dyn Cluster,
    id: &PartitionId,
    offsets: Range<i64>,
    keep: u64,
    bias: Bias,
) -> ClusterResult<i64> {
    let exact = keep <= EXACT_BYTES;
    let (fetch_bytes, stretch_bytes) = if exact {
        (READ_BYTES, f64::from(READ_BYTES) * 0.9)
    } else {
        (SAMPLE_BYTES, (keep / STRETCHES) as f64)
    };
    // All from `reached` on is counted, and `missing` more bytes are needed.
    let (mut reached, mut missing, mut fetches) = (offsets.end, keep as f64, 0);
    // Bytes per offset just after `reached`. The first stretch is the last batch.
    let mut density = stretch_bytes;
    // An offset and its density, where records were so much larger that the stretch must be shorter.
    let mut larger: Option<(i64, f64)> = None;
    while missing > 0.0 && reached > offsets.start {
        if fetches >= MOST_FETCHES {
            return Ok(if bias == Bias::KeepMore { offsets.start } else { reached });
        }
        larger = larger.filter(|&(at, _)| at < reached);
        let length = match larger {
            Some((at, there)) if (reached - at) as f64 * there > stretch_bytes => (reached - at) / 2,
            Some((at, _)) => reached - at,
            None => (stretch_bytes / density) as i64,
        };
        let from = reached - length.clamp(1, reached - offsets.start);
        fetches += 1;
        let mut batches = fetch(kafka, id, from, fetch_bytes).await?;
        batches.retain(|batch| batch.first_offset < reached);
        let Some(here) = bytes_per_offset(&batches) else {
            (reached, density) = (from, density / 2.0);
            continue;
        };
        let unread =
            |batches: &[Batch]| batches.last().map_or(0, |last| (reached - last.last_offset - 1).max(0));
        if unread(&batches) as f64 * here > 2.0 * stretch_bytes {
            larger = Some((from, here));
            continue;
        }
        while exact && unread(&batches) > 0 && fetches < MOST_FETCHES {
            fetches += 1;
            let more = fetch(kafka, id, reached - unread(&batches), fetch_bytes).await?;
            let read = batches.len();
            batches.extend(more.into_iter().filter(|batch| batch.first_offset < reached));
            if batches.len() == read {
                break;
            }
        }
        let guess = if bias == Bias::KeepMore { here.min(density) } else { here.max(density) };
        let guessed_bytes = unread(&batches) as f64 * guess;
        if guessed_bytes >= missing {
            return Ok((reached - (missing / guess).ceil() as i64).max(offsets.start));
        }
        missing -= guessed_bytes;
        for batch in batches.iter().rev() {
            if missing > 0.0 {
                (reached, missing) = (batch.first_offset, missing - batch.bytes as f64);
            }
        }
        density = here;
    }
    Ok(reached.max(offsets.start))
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
