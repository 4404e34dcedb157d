//! Topics and partitions at one moment: flat columns, and views over them that copy nothing.

use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use crate::metadata::{Placement, Traffic};
use crate::{BrokerId, Error, PartitionId, Result, host};

/// A layout's raw columns: topics by name, then each topic's partitions by number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    pub topics: Vec<String>,
    /// One entry a topic.
    pub topic_flags: Vec<u8>,
    /// Topic `t` has the partitions `topic_starts[t]..topic_starts[t + 1]`.
    pub topic_starts: Vec<usize>,
    /// One entry a partition: its number.
    pub partitions: Vec<i32>,
    /// One entry a partition; -1 where it has no leader.
    pub leaders: Vec<BrokerId>,
    /// Partition `p` has the replicas `replica_starts[p]..replica_starts[p + 1]`.
    pub replica_starts: Vec<usize>,
    pub replicas: Vec<BrokerId>,
    /// One entry a replica.
    pub replica_flags: Vec<u8>,
}

impl Columns {
    pub const INTERNAL: u8 = 1;
    pub const OFF_LIMITS: u8 = 2;

    pub const IN_SYNC: u8 = 1;
    pub const ADDING: u8 = 2;
    pub const REMOVING: u8 = 4;
    pub const OFFLINE: u8 = 8;
    pub const ELIGIBLE: u8 = 16;
}

/// Partitions at one moment. Sizes, traffic and topic ids are fetched when they are first asked for.
#[derive(Debug)]
pub struct Layout {
    columns: Columns,
    source: Option<host::metadata::Layout>,
    topic_ids: OnceCell<Vec<String>>,
    sizes: OnceCell<Result<Vec<i64>>>,
    bytes_in: OnceCell<Vec<f64>>,
}

impl Layout {
    pub(crate) fn read(answer: Result<host::metadata::Layout, host::types::Error>) -> Result<Self> {
        let source = answer.map_err(Error::host)?;
        let columns = Columns {
            topics: source.topics(),
            topic_flags: source.topic_flags(),
            topic_starts: starts(source.partition_counts().into_iter().map(|count| count as usize)),
            partitions: source.partitions(),
            leaders: source.leaders(),
            replica_starts: starts(source.replica_counts().into_iter().map(usize::from)),
            replicas: source.replicas(),
            replica_flags: source.replica_flags(),
        };
        let source = Some(source);
        Ok(Self {
            columns,
            source,
            topic_ids: OnceCell::new(),
            sizes: OnceCell::new(),
            bytes_in: OnceCell::new(),
        })
    }

    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// How many partitions it holds.
    pub fn len(&self) -> usize {
        self.columns.partitions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn topics(&self) -> impl ExactSizeIterator<Item = Topic<'_>> + Clone {
        (0..self.columns.topics.len()).map(|at| Topic { layout: self, at })
    }

    pub fn partitions(&self) -> impl Iterator<Item = Partition<'_>> + Clone {
        self.topics().flat_map(Topic::partitions)
    }

    pub fn topic(&self, name: &str) -> Option<Topic<'_>> {
        let at = self.columns.topics.binary_search_by(|topic| topic.as_str().cmp(name)).ok()?;
        Some(Topic { layout: self, at })
    }

    pub fn partition(&self, id: &PartitionId) -> Option<Partition<'_>> {
        self.topic(&id.topic)?.partition(id.partition)
    }

    /// One entry a partition: its largest replica, or -1 where unknown. Asks the brokers.
    pub fn sizes(&self) -> Result<&[i64]> {
        let fetch = || self.source.as_ref().map_or(Ok(Vec::new()), |it| it.sizes().map_err(Error::host));
        self.sizes.get_or_init(fetch).as_deref().map_err(Clone::clone)
    }

    /// One entry a partition; NaN where unknown.
    pub fn bytes_in_per_sec(&self) -> &[f64] {
        self.bytes_in.get_or_init(|| self.source.as_ref().map(|it| it.bytes_in_per_sec()).unwrap_or_default())
    }

    /// The mean over the last day's samples. If they cover less than `measure`, the host first watches the cluster
    /// for that long.
    pub fn sustained_traffic(&self, measure: Duration) -> Result<Traffic> {
        let Some(source) = &self.source else {
            return Ok(Traffic {
                produced: self.bytes_in_per_sec().to_vec(),
                consumed: vec![f64::NAN; self.len()],
            });
        };
        source.sustained_traffic(crate::types::millis(measure)).map_err(Error::host)
    }

    /// The log directory and the size of each replica. Asks the brokers.
    pub fn placement(&self) -> Result<Placement> {
        let Some(source) = &self.source else {
            let count = self.columns.replicas.len();
            return Ok(Placement {
                dirs: Vec::new(),
                replica_dirs: vec![-1; count],
                replica_sizes: vec![-1; count],
                moving: Vec::new(),
            });
        };
        let mut placement = source.replica_placement().map_err(Error::host)?;
        placement.moving.sort_unstable();
        Ok(placement)
    }

    /// One entry a topic; empty where unknown.
    pub fn topic_ids(&self) -> &[String] {
        self.topic_ids.get_or_init(|| self.source.as_ref().map(|it| it.topic_ids()).unwrap_or_default())
    }
}

fn starts(counts: impl ExactSizeIterator<Item = usize>) -> Vec<usize> {
    let mut starts = Vec::with_capacity(counts.len() + 1);
    let mut end = 0;
    starts.push(end);
    starts.extend(counts.map(|count| {
        end += count;
        end
    }));
    starts
}

#[derive(Clone, Copy)]
pub struct Topic<'a> {
    layout: &'a Layout,
    at: usize,
}

impl<'a> Topic<'a> {
    /// Its place in the per-topic columns.
    pub fn index(self) -> usize {
        self.at
    }

    pub fn name(self) -> &'a str {
        &self.layout.columns.topics[self.at]
    }

    /// A topic that was deleted and made again has a new id.
    pub fn id(self) -> Option<&'a str> {
        Some(self.layout.topic_ids()[self.at].as_str()).filter(|id| !id.is_empty())
    }

    pub fn is_internal(self) -> bool {
        self.layout.columns.topic_flags[self.at] & Columns::INTERNAL != 0
    }

    /// Whether it is protected, or outside the topics that the job's grants are limited to.
    pub fn is_off_limits(self) -> bool {
        self.layout.columns.topic_flags[self.at] & Columns::OFF_LIMITS != 0
    }

    pub fn partitions(self) -> impl ExactSizeIterator<Item = Partition<'a>> + Clone {
        self.span().map(move |at| Partition { topic: self, at })
    }

    pub fn partition(self, number: i32) -> Option<Partition<'a>> {
        let offset = self.layout.columns.partitions[self.span()].binary_search(&number).ok()?;
        Some(Partition { topic: self, at: self.span().start + offset })
    }

    fn span(self) -> Range<usize> {
        let starts = &self.layout.columns.topic_starts;
        starts[self.at]..starts[self.at + 1]
    }
}

impl fmt::Debug for Topic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy)]
pub struct Partition<'a> {
    topic: Topic<'a>,
    at: usize,
}

impl<'a> Partition<'a> {
    /// Its place in the per-partition columns.
    pub fn index(self) -> usize {
        self.at
    }

    pub fn topic(self) -> Topic<'a> {
        self.topic
    }

    pub fn number(self) -> i32 {
        self.columns().partitions[self.at]
    }

    /// Allocates, unlike the other ways to name it.
    pub fn id(self) -> PartitionId {
        PartitionId::new(self.topic.name(), self.number())
    }

    pub fn leader(self) -> Option<BrokerId> {
        Some(self.columns().leaders[self.at]).filter(|&leader| leader >= 0)
    }

    /// The first replica.
    pub fn preferred(self) -> Option<BrokerId> {
        self.replicas().first().copied()
    }

    /// In order of preference. While it moves, its target comes first and the replicas that it leaves follow.
    pub fn replicas(self) -> &'a [BrokerId] {
        &self.columns().replicas[self.slots()]
    }

    /// One entry a replica, of [`Columns::IN_SYNC`], [`Columns::ADDING`], [`Columns::REMOVING`],
    /// [`Columns::OFFLINE`] and [`Columns::ELIGIBLE`].
    pub fn replica_flags(self) -> &'a [u8] {
        &self.columns().replica_flags[self.slots()]
    }

    pub fn is_in_sync(self, broker: BrokerId) -> bool {
        self.isr().any(|replica| replica == broker)
    }

    pub fn is_moving(self) -> bool {
        self.replica_flags().iter().any(|flags| flags & (Columns::ADDING | Columns::REMOVING) != 0)
    }

    pub fn isr(self) -> impl Iterator<Item = BrokerId> + Clone {
        self.replicas_where(Columns::IN_SYNC, true)
    }

    pub fn adding(self) -> impl Iterator<Item = BrokerId> + Clone {
        self.replicas_where(Columns::ADDING, true)
    }

    pub fn removing(self) -> impl Iterator<Item = BrokerId> + Clone {
        self.replicas_where(Columns::REMOVING, true)
    }

    /// The replicas on a dead broker or in a failed log directory.
    pub fn offline(self) -> impl Iterator<Item = BrokerId> + Clone {
        self.replicas_where(Columns::OFFLINE, true)
    }

    /// The replicas outside the ISR that Kafka may still elect (ELR).
    pub fn eligible(self) -> impl Iterator<Item = BrokerId> + Clone {
        self.replicas_where(Columns::ELIGIBLE, true)
    }

    /// How many in-sync replicas it needs to take writes now, under this `min.insync.replicas`. Kafka asks for
    /// no more than it has replicas, and counts those that are being added.
    pub fn effective_min_isr(self, configured: usize) -> usize {
        configured.min(self.replicas().len())
    }

    /// Where it will be once any move has ended.
    pub fn target(self) -> impl Iterator<Item = BrokerId> + Clone {
        self.replicas_where(Columns::REMOVING, false)
    }

    /// The replicas from before any move. Kafka does not keep their order.
    pub fn originals(self) -> impl Iterator<Item = BrokerId> + Clone {
        self.replicas_where(Columns::ADDING, false)
    }

    /// The replicas that should be in sync and are not.
    pub fn lagging(self) -> impl Iterator<Item = BrokerId> + Clone {
        self.replicas_where(Columns::IN_SYNC | Columns::ADDING, false)
    }

    /// Its largest replica, if that is known. The first call on a layout asks the brokers.
    pub fn size_bytes(self) -> Result<Option<u64>> {
        Ok(self.topic.layout.sizes()?[self.at].try_into().ok())
    }

    pub fn bytes_in_per_sec(self) -> Option<f64> {
        Some(self.topic.layout.bytes_in_per_sec()[self.at]).filter(|rate| !rate.is_nan())
    }

    fn replicas_where(self, mask: u8, set: bool) -> impl Iterator<Item = BrokerId> + Clone {
        let replicas = self.replicas().iter().zip(self.replica_flags());
        replicas.filter(move |&(_, flags)| (flags & mask != 0) == set).map(|(&broker, _)| broker)
    }

    fn columns(self) -> &'a Columns {
        &self.topic.layout.columns
    }

    /// Its places in the per-replica columns.
    pub fn slots(self) -> Range<usize> {
        let starts = &self.columns().replica_starts;
        starts[self.at]..starts[self.at + 1]
    }
}

impl fmt::Display for Partition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic.name(), self.number())
    }
}

impl fmt::Debug for Partition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} on {:?}", self.replicas())
    }
}

/// A partition as a test describes it. Collect some to get a [`Layout`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PartitionSpec {
    pub topic: String,
    pub topic_id: String,
    /// Of [`Columns::INTERNAL`] and [`Columns::OFF_LIMITS`].
    pub topic_flags: u8,
    pub partition: i32,
    pub leader: Option<BrokerId>,
    pub replicas: Vec<BrokerId>,
    pub isr: Vec<BrokerId>,
    pub adding: Vec<BrokerId>,
    pub removing: Vec<BrokerId>,
    pub offline: Vec<BrokerId>,
    pub eligible: Vec<BrokerId>,
    pub size_bytes: Option<u64>,
    pub bytes_in_per_sec: Option<f64>,
}

impl PartitionSpec {
    /// Led by its first replica, with all of them in sync.
    pub fn new(topic: &str, partition: i32, replicas: &[BrokerId]) -> Self {
        let (leader, isr, replicas) = (replicas.first().copied(), replicas.to_vec(), replicas.to_vec());
        Self { topic: topic.to_owned(), partition, leader, replicas, isr, ..Self::default() }
    }
}

impl FromIterator<PartitionSpec> for Layout {
    fn from_iter<I: IntoIterator<Item = PartitionSpec>>(specs: I) -> Self {
        let mut specs: Vec<_> = specs.into_iter().collect();
        specs.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        let topics: Vec<_> = specs.chunk_by(|a, b| a.topic == b.topic).collect();
        let flags = |spec: &PartitionSpec, broker| {
            let lists = [
                (&spec.isr, Columns::IN_SYNC),
                (&spec.adding, Columns::ADDING),
                (&spec.removing, Columns::REMOVING),
                (&spec.offline, Columns::OFFLINE),
                (&spec.eligible, Columns::ELIGIBLE),
            ];
            lists.iter().filter(|(list, _)| list.contains(broker)).map(|&(_, flag)| flag).sum::<u8>()
        };
        let columns = Columns {
            topics: topics.iter().map(|topic| topic[0].topic.clone()).collect(),
            topic_flags: topics.iter().map(|topic| topic[0].topic_flags).collect(),
            topic_starts: starts(topics.iter().map(|topic| topic.len())),
            partitions: specs.iter().map(|spec| spec.partition).collect(),
            leaders: specs.iter().map(|spec| spec.leader.unwrap_or(-1)).collect(),
            replica_starts: starts(specs.iter().map(|spec| spec.replicas.len())),
            replicas: specs.iter().flat_map(|spec| spec.replicas.iter().copied()).collect(),
            replica_flags: specs
                .iter()
                .flat_map(|spec| spec.replicas.iter().map(|it| flags(spec, it)))
                .collect(),
        };
        let size = |spec: &PartitionSpec| spec.size_bytes.and_then(|it| it.try_into().ok()).unwrap_or(-1);
        Self {
            columns,
            source: None,
            topic_ids: topics.iter().map(|topic| topic[0].topic_id.clone()).collect::<Vec<_>>().into(),
            sizes: Ok(specs.iter().map(size).collect()).into(),
            bytes_in: specs
                .iter()
                .map(|it| it.bytes_in_per_sec.unwrap_or(f64::NAN))
                .collect::<Vec<_>>()
                .into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn views_find_each_partitions_own_replicas() {
        let moving = PartitionSpec {
            leader: Some(1),
            isr: vec![1],
            adding: vec![4],
            removing: vec![1],
            size_bytes: Some(7),
            ..PartitionSpec::new("b", 3, &[4, 2, 1])
        };
        let layout: Layout = [moving, PartitionSpec::new("b", 1, &[3]), PartitionSpec::new("a", 0, &[1, 2])]
            .into_iter()
            .collect();
        assert_eq!(layout.partitions().map(|it| it.to_string()).collect::<Vec<_>>(), ["a-0", "b-1", "b-3"]);
        assert!(layout.partition(&PartitionId::new("b", 0)).is_none());

        let partition = layout.partition(&PartitionId::new("b", 3)).unwrap();
        assert!(partition.is_moving());
        assert_eq!(partition.target().collect::<Vec<_>>(), [4, 2]);
        assert_eq!(partition.originals().collect::<Vec<_>>(), [2, 1]);
        assert_eq!(partition.lagging().collect::<Vec<_>>(), [2]);
        assert_eq!((partition.size_bytes(), partition.bytes_in_per_sec()), (Ok(Some(7)), None));
    }
}
