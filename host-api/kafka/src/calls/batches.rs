//! Reads the headers of a partition's record batches. The records in them are never opened.

use bytes::Buf;
use kastellan_model::{Batch, ClusterError, ClusterResult, PartitionId, Scope};
use krafka::__private::protocol::{FetchPartitionRequest, FetchRequest, FetchTopicRequest};
use krafka::error::ErrorCode;

use super::{leader_of, left_out, metadata};
use crate::link::{Acl, Link, check};

/// The most that one answer holds in memory, unless a single batch is larger.
const PAGE_BYTES: u64 = 8 << 20;

/// One fetch ends with its segment, so it can take several to fill `max_bytes`.
pub async fn read(link: &Link, id: &PartitionId, mut from: i64, max_bytes: u32) -> ClusterResult<Vec<Batch>> {
    let mut batches = Vec::new();
    let mut room = u64::from(max_bytes);
    loop {
        let page = fetch(link, id, from, room.clamp(1, PAGE_BYTES) as i32).await?;
        for batch in page.batches {
            if batch.bytes > room && !batches.is_empty() {
                return Ok(batches);
            }
            room = room.saturating_sub(batch.bytes);
            from = batch.last_offset.saturating_add(1);
            batches.push(batch);
        }
        if room == 0 || from >= page.high_watermark {
            return Ok(batches);
        }
    }
}

struct Page {
    /// Empty only at the high watermark.
    batches: Vec<Batch>,
    high_watermark: i64,
}

async fn fetch(link: &Link, id: &PartitionId, from: i64, max_bytes: i32) -> ClusterResult<Page> {
    let action = || format!("read {id} at offset {from}");
    let request = &request(id, from, max_bytes);
    // A partition with no leader fails at once, since that can last.
    let read = link.read(|view| async move {
        let layout = metadata::layout(link, &view, Scope::Partitions(std::slice::from_ref(id))).await?;
        let leader = match leader_of(&layout, id, action) {
            Ok(leader) => leader,
            Err(error) => return Ok(Err(error)),
        };
        let checked = |code| check(code, None, Acl::Topic("Read", &id.topic), action);
        let answer = link.send(view.address(leader)?, request).await?;
        checked(answer.error_code)?;
        let found = answer.responses.iter().flat_map(|topic| &topic.partitions).next();
        let found = found.ok_or_else(|| left_out(id))?;
        if found.error_code == ErrorCode::OffsetOutOfRange {
            return Err(ClusterError::Refused(format!("cannot {}: its log has no such offset", action())));
        }
        checked(found.error_code)?;
        let mut batches = headers(found.records.as_deref().unwrap_or_default(), from).ok_or_else(|| {
            ClusterError::Refused(format!("cannot {}: a record batch is damaged", action()))
        })?;
        batches.retain(|batch| batch.last_offset >= from);
        // Slow remote storage or a quota gives an empty answer, which must not pass for the log's end.
        if batches.is_empty() && from < found.high_watermark {
            return Err(ClusterError::Unreachable(format!(
                "cannot {}: its leader sent no records",
                action()
            )));
        }
        Ok(Ok(Page { batches, high_watermark: found.high_watermark }))
    });
    read.await?
}

fn request(id: &PartitionId, from: i64, max_bytes: i32) -> FetchRequest {
    const READ_UNCOMMITTED: i8 = 0;
    const NO_SESSION: i32 = -1;
    /// With no minimum of bytes, only a read from remote storage waits.
    const REMOTE_TIME_MS: i32 = 5_000;
    let mut partition = FetchPartitionRequest::default();
    (partition.partition, partition.fetch_offset, partition.partition_max_bytes) =
        (id.partition, from, max_bytes);
    let mut topic = FetchTopicRequest::default();
    (topic.topic, topic.partitions) = (id.topic.to_string(), vec![partition]);
    let mut request = FetchRequest::default();
    (request.topics, request.max_bytes) = (vec![topic], max_bytes);
    (request.min_bytes, request.max_wait_ms) = (0, REMOTE_TIME_MS);
    (request.isolation_level, request.session_epoch) = (READ_UNCOMMITTED, NO_SESSION);
    request
}

/// The whole batches in a slice of a log, which may end inside one. `None` if one is damaged.
fn headers(mut log: &[u8], from: i64) -> Option<Vec<Batch>> {
    /// The offset and the length, which does not count these.
    const PREFIX_BYTES: u64 = 12;
    const CONTROL_FLAG: i16 = 1 << 5;
    let mut batches: Vec<Batch> = Vec::new();
    while let (Ok(offset), Ok(length)) = (log.try_get_i64(), log.try_get_i32()) {
        let Some((mut body, rest)) = log.split_at_checked(length.try_into().ok()?) else { break };
        log = rest;
        let bytes = PREFIX_BYTES + body.len() as u64;
        let _leader_epoch_or_checksum = body.try_get_i32().ok()?;
        batches.push(match body.try_get_i8().ok()? {
            // A message set from before Kafka 0.11 states only its last offset.
            0 | 1 => {
                let next = batches.last().map_or(from, |before| before.last_offset.saturating_add(1));
                Batch { first_offset: next.min(offset), last_offset: offset, bytes, control: false }
            }
            2 => {
                let _checksum = body.try_get_u32().ok()?;
                let control = body.try_get_i16().ok()? & CONTROL_FLAG != 0;
                let last_delta = u32::try_from(body.try_get_i32().ok()?).ok()?;
                Batch {
                    first_offset: offset,
                    last_offset: offset.checked_add(last_delta.into())?,
                    bytes,
                    control,
                }
            }
            _ => return None,
        });
    }
    batches.is_sorted_by(|before, after| before.last_offset < after.first_offset).then_some(batches)
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;

    use super::*;

    fn stored(offset: i64, magic: i8, attributes: i16, last_delta: i32, bytes: usize) -> Vec<u8> {
        let mut batch = Vec::new();
        batch.put_i64(offset);
        batch.put_i32(bytes as i32 - 12);
        batch.put_i32(0);
        batch.put_i8(magic);
        batch.put_u32(0);
        batch.put_i16(attributes);
        batch.put_i32(last_delta);
        batch.resize(bytes, 0xff);
        batch
    }

    #[test]
    fn a_log_that_is_cut_anywhere_gives_its_whole_batches() {
        let (zstd_in_transaction, marker) = (0x14, 0x30);
        let log = [
            stored(9, 1, 0, 0, 40),
            stored(10, 2, zstd_in_transaction, 4, 100),
            stored(15, 2, marker, 0, 78),
        ];
        let log = log.concat();
        let batch =
            |first_offset, last_offset, bytes, control| Batch { first_offset, last_offset, bytes, control };
        let all = [batch(7, 9, 40, false), batch(10, 14, 100, false), batch(15, 15, 78, true)];
        for cut in 0..=log.len() {
            let whole = [40, 140, 218].iter().filter(|end| **end <= cut).count();
            assert_eq!(headers(&log[..cut], 7).unwrap(), all[..whole], "cut at {cut}");
        }
    }

    #[test]
    fn a_damaged_batch_is_not_taken_for_the_end() {
        let mut negative_length = stored(0, 2, 0, 0, 70);
        negative_length[8] = 0xff;
        for log in [
            negative_length,
            stored(0, 3, 0, 0, 70),
            stored(0, 2, 0, -1, 70),
            stored(i64::MAX, 2, 0, 1, 70),
            stored(0, 2, 0, 0, 20),
            [stored(5, 2, 0, 4, 70), stored(9, 2, 0, 0, 70)].concat(),
        ] {
            assert_eq!(headers(&log, 0), None);
        }
    }

    #[test]
    fn fuzzed_batches_lie_inside_the_log() {
        let log = [stored(9, 1, 0, 0, 30), stored(10, 2, 0, 4, 30), stored(15, 2, 0x30, 0, 30)].concat();
        kastellan_fuzz::bytes(&[log], |log| {
            let batches = headers(log, 7).unwrap_or_default();
            assert!(batches.iter().map(|it| it.bytes).sum::<u64>() <= log.len() as u64);
            assert!(batches.iter().all(|it| it.first_offset <= it.last_offset));
            assert!(batches.is_sorted_by(|a, b| a.last_offset < b.first_offset), "offsets go back");
        });
    }
}
