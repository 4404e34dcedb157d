//! One topic's part of a sample: its partitions' sizes, offsets and rates, and CMAK's figures.

use std::collections::BTreeMap;

use kastellan_model::{BrokerId, Partition, PartitionId, ReplicaLog, Storage, Topic};

use crate::observe::Observation;
use crate::outflow::{self, Advance};
use crate::sample::Sample;
use crate::sustained::Mean;
use crate::traffic::{Estimator, Interval, Tally};
use crate::{Figure, TopicView};

pub(crate) struct TopicSample {
    pub view: TopicView,
    /// In the order of the topic's partitions.
    pub partitions: Vec<PartitionSample>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PartitionSample {
    pub size_bytes: Option<u64>,
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub bytes_in_per_sec: Option<f64>,
    pub bytes_out_per_sec: Option<f64>,
    pub messages_in_per_sec: Option<f64>,
    pub mean_in: Mean,
    pub mean_out: Mean,
    /// It had a leader now and was in the last sample, so sums of rates should include it.
    pub counts: bool,
    estimator: Estimator,
}

/// A topic as the last sample had it.
pub(crate) struct Before<'a> {
    pub topic: &'a Topic,
    partitions: &'a [PartitionSample],
    logs: &'a [ReplicaLog],
}

impl<'a> Before<'a> {
    /// `None` for a topic that is new, or was deleted and made again.
    pub fn find(last: &'a Sample, topic: &Topic) -> Option<Self> {
        let (old, sample) = last.topic(&topic.name).filter(|(old, _)| old.id == topic.id)?;
        Some(Self { topic: old, partitions: &sample.partitions, logs: logs_of(&last.storage, topic) })
    }
}

pub(crate) fn logs_of<'a>(storage: &'a Storage, topic: &Topic) -> &'a [ReplicaLog] {
    storage.topics.get(&topic.name).map_or(&[], Vec::as_slice)
}

fn size_on(logs: &[ReplicaLog], partition: i32, broker: BrokerId) -> Option<u64> {
    let from = logs.partition_point(|log| log.partition < partition);
    let mut own = logs[from..].iter().take_while(|log| log.partition == partition);
    own.find(|log| log.broker == broker && !log.future).map(|log| log.bytes)
}

/// The replicas whose size is the partition's: the leader, then the others in sync.
fn witnesses(partition: &Partition) -> impl Iterator<Item = BrokerId> {
    partition.leader.into_iter().chain(partition.isr.iter().copied())
}

impl TopicSample {
    /// `before` comes with the seconds since it. `advances` is `None` if the groups are unknown.
    pub fn new(
        topic: &Topic,
        seen: &Observation,
        before: Option<(&Before, f64)>,
        advances: Option<&[Advance]>,
        plain: bool,
    ) -> Self {
        let logs = logs_of(&seen.storage, topic);
        let mut id = PartitionId::new(topic.name.clone(), 0);
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        for (at, partition) in topic.partitions.iter().enumerate() {
            id.partition = partition.index;
            let mut now = PartitionSample {
                size_bytes: witnesses(partition).find_map(|broker| size_on(logs, partition.index, broker)),
                start: seen.starts.get(&id).copied(),
                end: seen.ends.get(&id).copied(),
                ..PartitionSample::default()
            };
            if let Some((before, secs)) = before
                && let (Some(old), Some(then)) = (before.topic.partitions.get(at), before.partitions.get(at))
                && old.index == partition.index
            {
                // A replica that is being copied or is catching up grows faster than the partition does.
                let growth =
                    witnesses(partition).filter(|broker| old.isr.contains(broker)).find_map(|broker| {
                        let old_size = size_on(before.logs, partition.index, broker)?;
                        size_on(logs, partition.index, broker)?.checked_signed_diff(old_size)
                    });
                now.counts = partition.leader.is_some();
                now.follow(then, growth, plain, secs);
                let own = advances.map(|all| {
                    let all = &all[all.partition_point(|it| it.partition < partition.index)..];
                    &all[..all.partition_point(|it| it.partition == partition.index)]
                });
                now.follow_readers(then, own, plain, secs);
            }
            partitions.push(now);
        }
        Self { view: view(topic, &partitions, seen), partitions }
    }
}

impl PartitionSample {
    fn follow(&mut self, then: &Self, growth_bytes: Option<i64>, plain: bool, secs: f64) {
        let records = then.end.zip(self.end).and_then(|(old, new)| u64::try_from(new.checked_sub(old)?).ok());
        self.estimator = then.estimator;
        let bytes = self.estimator.advance(Interval {
            records,
            growth_bytes,
            start_moved: self.start != then.start,
            plain,
            mean_record_bytes: self.mean_record_bytes().or(then.mean_record_bytes()),
        });
        self.bytes_in_per_sec = bytes.map(|bytes| bytes / secs);
        self.messages_in_per_sec = records.map(|records| records as f64 / secs);
        self.mean_in = then.mean_in.after(self.bytes_in_per_sec, secs);
    }

    fn follow_readers(&mut self, then: &Self, advances: Option<&[Advance]>, plain: bool, secs: f64) {
        let written = self.bytes_in_per_sec.zip(self.messages_in_per_sec.filter(|&records| records > 0.0));
        let new = written.map(|(bytes, records)| bytes / records).or(self.estimator.learned_record_bytes());
        // The offsets of a compacted or tiered log count records that are not on the disk.
        let mean = self.mean_record_bytes();
        let log = outflow::Log {
            secs,
            start: then.start,
            ends: then.end.zip(self.end),
            new_record_bytes: new,
            old_record_bytes: if plain { mean.or(new) } else { new.or(mean) },
        };
        self.bytes_out_per_sec =
            advances.and_then(|advances| outflow::bytes(advances, &log)).map(|bytes| bytes / secs);
        self.mean_out = then.mean_out.after(self.bytes_out_per_sec, secs);
    }

    fn mean_record_bytes(&self) -> Option<f64> {
        let records = self.end?.checked_sub(self.start?).filter(|&records| records > 0)?;
        Some(self.size_bytes.filter(|&bytes| bytes > 0)? as f64 / records as f64)
    }
}

/// The traffic of a set of partitions.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flow {
    bytes: Tally,
    bytes_out: Tally,
    messages: Tally,
}

impl Flow {
    pub fn add(&mut self, partition: &PartitionSample) {
        if partition.counts {
            self.bytes.add(partition.bytes_in_per_sec);
            self.bytes_out.add(partition.bytes_out_per_sec);
            self.messages.add(partition.messages_in_per_sec);
        }
    }

    pub fn bytes(&self) -> Option<Figure> {
        self.bytes.total().map(Figure::estimated)
    }

    pub fn bytes_out(&self) -> Option<Figure> {
        self.bytes_out.total().map(Figure::estimated)
    }

    pub fn messages(&self) -> Option<Figure> {
        self.messages.total().map(|value| Figure { value, measured: self.messages.is_whole() })
    }
}

fn view(topic: &Topic, samples: &[PartitionSample], seen: &Observation) -> TopicView {
    #[derive(Default)]
    struct Held {
        replicas: usize,
        leaders: usize,
    }
    let mut held: BTreeMap<BrokerId, Held> = BTreeMap::new();
    for partition in &topic.partitions {
        for &broker in &partition.isr {
            let held = held.entry(broker).or_default();
            held.replicas += 1;
            held.leaders += usize::from(partition.leader == Some(broker));
        }
    }
    let count = |test: fn(&Partition) -> bool| topic.partitions.iter().filter(|&each| test(each)).count();
    let percent = |part: usize, whole: usize| (100 * part).checked_div(whole).unwrap_or(0);
    let (partitions, brokers) = (topic.partitions.len(), held.len());
    let replication_factor = topic.partitions.first().map_or(0, |first| first.target().len());
    let fair_replicas = (partitions * replication_factor).div_ceil(brokers.max(1));
    let fair_leaders = partitions.div_ceil(brokers.max(1));
    let skewed_brokers = held.values().filter(|held| held.replicas > fair_replicas).count();
    let leader_skewed_brokers = held.values().filter(|held| held.leaders > fair_leaders).count();
    let (under_replicated, preferred) = (count(is_under_replicated), count(is_preferred));
    let factors = || topic.partitions.iter().map(|partition| partition.target().len());

    let mut flow = Flow::default();
    samples.iter().for_each(|sample| flow.add(sample));
    let has_rates = samples.iter().any(|sample| sample.counts);
    let live_brokers = seen.metadata.brokers.iter().filter(|broker| broker.alive).count();
    TopicView {
        name: topic.name.to_string(),
        internal: topic.internal,
        partitions,
        replication_factor,
        min_replication_factor: factors().min().unwrap_or(0),
        max_replication_factor: factors().max().unwrap_or(0),
        brokers,
        // The last in-sync replica of an offline partition is on a dead broker, which counts here too.
        spread_percent: percent(brokers, live_brokers).min(100),
        skew_percent: percent(skewed_brokers, brokers),
        leader_skew_percent: percent(leader_skewed_brokers, brokers),
        under_replicated_percent: percent(under_replicated, partitions),
        preferred_percent: percent(preferred, partitions),
        skewed_brokers,
        leader_skewed_brokers,
        not_preferred_partitions: partitions - preferred,
        offline_partitions: count(|partition| partition.leader.is_none()),
        under_replicated_partitions: under_replicated,
        moving_partitions: (!seen.moves_hidden).then(|| count(Partition::is_moving)),
        size_bytes: samples.iter().try_fold(0u64, |sum, sample| sum.checked_add(sample.size_bytes?)),
        size_bytes_at_least: samples
            .iter()
            .filter_map(|sample| sample.size_bytes)
            .reduce(u64::saturating_add),
        end_offsets: samples.iter().try_fold(0i64, |sum, sample| sum.checked_add(sample.end?)),
        bytes_in_per_sec: flow.bytes().filter(|_| has_rates),
        bytes_out_per_sec: flow.bytes_out().filter(|_| has_rates),
        messages_in_per_sec: flow.messages().filter(|_| has_rates),
    }
}

fn is_under_replicated(partition: &Partition) -> bool {
    partition.lagging().next().is_some()
}

pub(crate) fn is_preferred(partition: &Partition) -> bool {
    partition.leader.is_some() && partition.leader == partition.replicas.first().copied()
}
