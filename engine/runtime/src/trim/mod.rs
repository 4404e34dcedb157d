//! Works out which records a limit on age or size lets go, and who has yet to read them. It changes nothing.

mod record;
mod remains;
mod sizes;

pub(crate) use record::Trims;
pub(crate) use sizes::Bias;

use futures::{StreamExt, TryStreamExt, stream};
use kastellan_model::host::RetentionLimit;
use kastellan_model::{
    Cluster, ClusterError, ClusterResult, Group, OffsetSpec, PartitionId, Scope, Storage, Timestamp, Topic,
};

use self::sizes::Found;

const PARTITIONS_AT_ONCE: usize = 8;
/// A reader that is further than this from a cut has more than transaction markers before it.
const MOST_MARKERS: i64 = 1_000;
const MARKER_BYTES: u32 = 78;

/// What goes from one partition: the offsets from `start` up to, and not including, `offset`.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub id: PartitionId,
    pub start: i64,
    pub offset: i64,
    end: i64,
    /// Of its largest replica, on the local disk.
    size: Option<u64>,
    /// Set while `offset` is the one that keeps this many bytes.
    keeps_bytes: Option<u64>,
    /// Its offsets, or the ages or sizes of its records, could not be read or are too uneven to estimate.
    pub unsure: bool,
}

impl Cut {
    pub fn is_empty(&self) -> bool {
        self.offset <= self.start
    }

    pub fn stop_at(&mut self, offset: i64) {
        if offset < self.offset {
            (self.offset, self.keeps_bytes) = (offset.max(self.start), None);
        }
    }
}

/// One topic's logs, as they are now.
pub(crate) struct Logs<'a> {
    kafka: &'a dyn Cluster,
    topic: &'a Topic,
    /// Its logs are longer than its disks show.
    tiered: bool,
    pub storage: Storage,
}

/// A snapshot that lacks the data is no error. A real cluster never answers so.
fn known<T: Default>(result: ClusterResult<T>) -> ClusterResult<T> {
    result.or_else(
        |error| if matches!(error, ClusterError::Unknown(_)) { Ok(T::default()) } else { Err(error) },
    )
}

/// For what can do without reading the records, should the user lack the Read ACL.
fn if_readable<T>(result: ClusterResult<T>) -> ClusterResult<Option<T>> {
    match result {
        Err(ClusterError::Unauthorized(_) | ClusterError::Unknown(_)) => Ok(None),
        result => result.map(Some),
    }
}

impl<'a> Logs<'a> {
    pub async fn read(kafka: &'a dyn Cluster, topic: &'a Topic, tiered: bool) -> ClusterResult<Self> {
        let storage = kafka.storage(Scope::Topics(std::slice::from_ref(&topic.name))).await?;
        Ok(Self { kafka, topic, tiered, storage })
    }

    /// One cut for each partition, whoever has read it. Where something is unknown, `bias` decides.
    pub async fn cuts(&self, limit: RetentionLimit, now: Timestamp, bias: Bias) -> ClusterResult<Vec<Cut>> {
        let offsets = async |spec| {
            known(self.kafka.offsets(Scope::Topics(std::slice::from_ref(&self.topic.name)), spec).await)
        };
        let (starts, ends) = (offsets(OffsetSpec::Earliest).await?, offsets(OffsetSpec::Latest).await?);
        let oldest = limit.ms.map(|ms| now.timestamp_millis().saturating_sub_unsigned(ms).max(0));
        let young = match oldest.and_then(Timestamp::from_timestamp_millis) {
            Some(oldest) => Some(offsets(OffsetSpec::At(oldest)).await?),
            None => None,
        };
        let mut pending = Vec::new();
        for partition in &self.topic.partitions {
            let id = PartitionId::new(self.topic.name.clone(), partition.index);
            let span = starts.get(&id).zip(ends.get(&id)).map(|(&start, &end)| (start, end.max(start)));
            let (start, end) = span.unwrap_or((0, if bias == Bias::KeepMore { 0 } else { i64::MAX }));
            let by_age = young.as_ref().map_or(Some(start), |young| young.get(&id).copied());
            let by_age = by_age.filter(|_| span.is_some());
            let offset = by_age.unwrap_or(if bias == Bias::KeepMore { start } else { end }).clamp(start, end);
            let size = self.storage.size(&id);
            let cut = Cut { id, start, offset, end, size, keeps_bytes: None, unsure: by_age.is_none() };
            pending.push(self.cut_to_size(cut, limit.bytes, bias));
        }
        stream::iter(pending).buffered(PARTITIONS_AT_ONCE).try_collect().await
    }

    async fn cut_to_size(&self, mut cut: Cut, keep: Option<u64>, bias: Bias) -> ClusterResult<Cut> {
        let Some(keep) = keep.filter(|&keep| self.tiered || cut.size.is_none_or(|size| size > keep)) else {
            return Ok(cut);
        };
        let on_disk = cut.size.map(|size| size as f64 / (cut.end - cut.start).max(1) as f64);
        let found =
            sizes::offset_keeping(self.kafka, &cut.id, cut.offset..cut.end, (keep, bias), on_disk).await;
        let Found { offset, rough, .. } = match (found, bias) {
            (Err(ClusterError::Unknown(_)), Bias::KeepMore) => Found::rough(cut.offset),
            (found, Bias::KeepMore) => found?,
            (found, Bias::KeepLess) => if_readable(found)?.unwrap_or(Found::rough(cut.end)),
        };
        cut.unsure |= rough;
        if offset > cut.offset {
            (cut.offset, cut.keeps_bytes) = (offset, Some(keep).filter(|_| !rough));
        }
        Ok(cut)
    }

    /// The groups that have read the topic, or are about to.
    pub async fn readers(&self) -> ClusterResult<Vec<Group>> {
        let mut groups = known(self.kafka.groups().await)?;
        groups.retain(|group| group.reads(&self.topic.name));
        Ok(groups)
    }

    /// The first record of the cut that one of `readers` has yet to read, and that reader.
    pub async fn first_unread<'g>(
        &self,
        cut: &Cut,
        readers: &'g [Group],
    ) -> ClusterResult<Option<(i64, &'g Group)>> {
        // A group that reads the topic will come to a partition for which it has no commit yet.
        let position =
            |group: &Group| group.committed.get(&cut.id).map_or(cut.start, |&at| at.max(cut.start));
        let mut behind: Vec<_> = readers.iter().map(|group| (position(group), group)).collect();
        behind.retain(|&(at, _)| at < cut.offset);
        let Some((mut at, slowest)) = behind.into_iter().min_by_key(|&(at, _)| at) else { return Ok(None) };
        if cut.offset - at <= MOST_MARKERS {
            // A consumer commits the offset after its last record, which may be that of a transaction marker.
            let batches =
                sizes::fetch(self.kafka, &cut.id, at, (cut.offset - at) as u32 * MARKER_BYTES).await;
            let batches = if_readable(batches)?.unwrap_or_default();
            at = batches.iter().take_while(|batch| batch.control).last().map_or(at, |it| it.last_offset + 1);
        }
        Ok((at < cut.offset).then_some((at, slowest)))
    }

    /// About how many bytes each cut takes from the local disk of one replica.
    pub async fn bytes(&self, cuts: &[Cut]) -> ClusterResult<Vec<Option<u64>>> {
        let each: Vec<_> = cuts.iter().map(|cut| self.bytes_of(cut)).collect();
        stream::iter(each).buffered(PARTITIONS_AT_ONCE).try_collect().await
    }

    async fn bytes_of(&self, cut: &Cut) -> ClusterResult<Option<u64>> {
        let sample = async |offsets| if_readable(sizes::bytes_in(self.kafka, &cut.id, offsets).await);
        let Some(size) = cut.size.filter(|_| !cut.is_empty()) else { return Ok(cut.is_empty().then_some(0)) };
        Ok(match if cut.offset == cut.end { Some(0) } else { cut.keeps_bytes } {
            Some(kept) if self.tiered || cut.start == 0 => Some(size.saturating_sub(kept)),
            Some(kept) => {
                // The disk may still hold records that were deleted before.
                let by_size = size.saturating_sub(kept);
                Some(sample(cut.start..cut.offset).await?.filter(|&it| it < by_size / 2).unwrap_or(by_size))
            }
            None if self.tiered => sample(cut.offset..cut.end).await?.map(|kept| size.saturating_sub(kept)),
            None => {
                let share = (cut.offset - cut.start) as f64 / (cut.end - cut.start) as f64;
                Some(sample(cut.start..cut.offset).await?.unwrap_or((size as f64 * share) as u64).min(size))
            }
        })
    }
}
