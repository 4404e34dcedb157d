//! One sample: what was observed, and what follows from it and the sample before.

use std::collections::BTreeMap;

use kastellan_model::{BrokerId, Metadata, Partition, Quorum, Quota, Storage, Timestamp, Topic};

use crate::disks::count_storage;
use crate::lag::group_view;
use crate::memory::{KnownBroker, Memory};
use crate::observe::{Observation, PlainTopics};
use crate::outflow::{self, Commits};
use crate::prometheus::{self, Counter, Scrapes};
use crate::topic::{Before, Flow, PartitionSample, TopicSample, is_preferred};
use crate::traffic::Tally;
use crate::trouble::{MinIsr, PartitionState, all_partitions};
use crate::{BrokerView, ClientView, Figure, GroupView};

/// Sizes and offsets are not read in one instant, so a shorter interval gives no useful rate.
const MIN_INTERVAL_SECS: f64 = 0.5;

pub(crate) struct Sample {
    pub at: Timestamp,
    /// Since the sample before, if rates could be taken from it.
    pub interval_secs: Option<f64>,
    /// By this and the samples before it.
    pub covered_secs: f64,
    pub metadata: Metadata,
    pub min_isr: MinIsr,
    pub storage: Storage,
    /// In the order of `metadata.topics`.
    pub topics: Vec<TopicSample>,
    pub brokers: BTreeMap<BrokerId, BrokerSample>,
    pub not_preferred_partitions: usize,
    pub under_min_isr_partitions: Option<usize>,
    pub groups: Option<Vec<GroupView>>,
    pub quotas: Option<Vec<Quota>>,
    pub quorum: Option<Quorum>,
    pub controller_changed: bool,
    pub clients: Option<Vec<ClientView>>,
    pub problems: Vec<String>,
    scrapes: Scrapes,
    pub commits: Option<Commits>,
}

pub(crate) struct BrokerSample {
    /// Without marks and regions, which can change between samples.
    pub view: BrokerView,
    /// Partitions that it leads now and did not in the sample before.
    pub leaders_gained: usize,
    /// In-sync sets that it has fallen out of since the sample before.
    pub isr_shrinks: usize,
    led: Flow,
    followed: Tally,
    served: Tally,
}

impl Figure {
    pub(crate) fn measured(value: f64) -> Self {
        Self { value, measured: true }
    }

    pub(crate) fn estimated(value: f64) -> Self {
        Self { value, measured: false }
    }

    /// Unknown if any part is.
    pub(crate) fn sum(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        parts.into_iter().try_fold(Self::measured(0.0), |sum, part| {
            part.map(|part| Self { value: sum.value + part.value, measured: sum.measured && part.measured })
        })
    }
}

impl Sample {
    pub fn new(
        seen: Observation,
        scrapes: Scrapes,
        last: Option<&Self>,
        plain: &PlainTopics,
        memory: &mut Memory,
    ) -> Self {
        let last = last.filter(|last| last.metadata.cluster_id == seen.metadata.cluster_id);
        let interval_secs =
            last.map(|last| (seen.at - last.at).as_seconds_f64()).filter(|&secs| secs >= MIN_INTERVAL_SECS);
        memory.note_brokers(&seen.metadata, seen.at);
        let controller_changed =
            seen.quorum.as_ref().is_some_and(|quorum| memory.note_quorum(quorum, seen.at));

        let mut brokers: BTreeMap<BrokerId, BrokerSample> =
            memory.brokers.iter().map(|(&id, known)| (id, BrokerSample::new(id, known, &seen))).collect();
        let mut topics = Vec::with_capacity(seen.metadata.topics.len());
        let mut not_preferred_partitions = 0;
        let commits = last.and_then(|last| last.commits.as_ref());
        let advances = commits.zip(seen.groups.as_ref()).map(|(old, groups)| outflow::advances(old, groups));
        for topic in &seen.metadata.topics {
            let before = last.and_then(|last| Before::find(last, topic));
            let sample = TopicSample::new(
                topic,
                &seen,
                before.as_ref().zip(interval_secs),
                advances.as_ref().map(|all| all.get(&topic.name).map_or(&[][..], Vec::as_slice)),
                plain.contains(&topic.name),
            );
            for (partition, figures) in topic.partitions.iter().zip(&sample.partitions) {
                let old = before.as_ref().and_then(|before| before.topic.partition(partition.index));
                count_partition(&mut brokers, partition, old, figures);
                not_preferred_partitions += usize::from(!is_preferred(partition));
            }
            topics.push(sample);
        }
        count_storage(&mut brokers, &seen.storage);

        let mut groups: Option<Vec<GroupView>> =
            seen.groups.as_ref().map(|groups| groups.iter().map(|group| group_view(group, &seen)).collect());
        groups.iter_mut().for_each(|groups| groups.sort_by(|a, b| a.id.cmp(&b.id)));
        let mut sample = Self {
            at: seen.at,
            interval_secs,
            covered_secs: last.zip(interval_secs).map_or(0.0, |(last, secs)| last.covered_secs + secs),
            commits: seen.groups.map(|groups| groups.into_iter().map(|it| (it.id, it.committed)).collect()),
            under_min_isr_partitions: (seen.min_isr)
                .count(PartitionState::UnderMinIsr, all_partitions(&seen.metadata)),
            metadata: seen.metadata,
            min_isr: seen.min_isr,
            storage: seen.storage,
            topics,
            brokers,
            not_preferred_partitions,
            groups,
            quotas: seen.quotas,
            quorum: seen.quorum,
            controller_changed,
            clients: prometheus::clients(&scrapes),
            problems: seen.problems,
            scrapes,
        };
        let partial = sample.unscraped_brokers().next().is_some();
        sample.clients.iter_mut().flatten().for_each(|client| client.partial = partial);
        if let Some(last) = last.filter(|_| interval_secs.is_some()) {
            sample.set_rates(&last.scrapes);
        }
        sample
    }

    pub fn topic(&self, name: &str) -> Option<(&Topic, &TopicSample)> {
        let at = self.metadata.topics.binary_search_by(|topic| (*topic.name).cmp(name)).ok()?;
        Some((&self.metadata.topics[at], &self.topics[at]))
    }

    pub fn live_brokers(&self) -> impl Iterator<Item = &BrokerView> + Clone {
        self.brokers.values().map(|broker| &broker.view).filter(|view| view.alive)
    }

    /// The live brokers whose Prometheus endpoint failed, or is not in the config.
    pub fn unscraped_brokers(&self) -> impl Iterator<Item = BrokerId> {
        self.live_brokers().map(|broker| broker.id).filter(|id| !self.scrapes.contains_key(id))
    }

    /// Takes each rate from the brokers' own counters where they tell it, and from the estimates elsewhere.
    fn set_rates(&mut self, old: &Scrapes) {
        let (mut pairs, knows_groups) = (Vec::new(), self.commits.is_some());
        for (id, broker) in self.brokers.iter_mut().filter(|(_, broker)| broker.view.alive) {
            let pair = old.get(id).zip(self.scrapes.get(id));
            let measured = |counter| pair.and_then(|(old, new)| new.rate(old, counter)).map(Figure::measured);
            let view = &mut broker.view;
            view.messages_in_per_sec = broker.led.messages();
            view.bytes_in_per_sec = measured(Counter::BytesIn).or(broker.led.bytes());
            view.bytes_out_per_sec =
                measured(Counter::BytesOut).or(broker.led.bytes_out().filter(|_| knows_groups));
            view.cpu_percent = pair.and_then(|(old, new)| new.cpu_percent(old));
            view.replication_in_bytes_per_sec =
                measured(Counter::ReplicationIn).or(broker.followed.total().map(Figure::estimated));
            view.replication_out_bytes_per_sec =
                measured(Counter::ReplicationOut).or(broker.served.total().map(Figure::estimated));
            pairs.push(pair);
        }
        // A topic's rate is a sum over brokers, so it needs them all.
        let Some(pairs) = pairs.into_iter().collect::<Option<Vec<_>>>() else { return };
        let bytes_in = prometheus::topic_rates(&pairs, Counter::BytesIn);
        let bytes_out = prometheus::topic_rates(&pairs, Counter::BytesOut);
        for TopicSample { view, .. } in &mut self.topics {
            let name = view.name.as_str();
            view.bytes_in_per_sec =
                bytes_in.get(name).copied().map(Figure::measured).or(view.bytes_in_per_sec);
            view.bytes_out_per_sec =
                bytes_out.get(name).copied().map(Figure::measured).or(view.bytes_out_per_sec);
        }
    }
}

impl BrokerSample {
    fn new(id: BrokerId, known: &KnownBroker, seen: &Observation) -> Self {
        let view = BrokerView {
            id,
            rack: known.rack.clone(),
            address: known.address.clone(),
            alive: known.down_since.is_none(),
            // Kafka lists a broker that has crashed or hangs as alive until its session ends.
            silent: known.down_since.is_none()
                && !seen.storage.dirs.is_empty()
                && seen.storage.dirs.iter().all(|dir| dir.broker != id),
            down_since: known.down_since,
            controller: seen.quorum.as_ref().is_some_and(|quorum| quorum.leader == Some(id)),
            marks: Vec::new(),
            regions: Vec::new(),
            leaders: 0,
            preferred_leaders: 0,
            replicas: 0,
            out_of_sync_replicas: 0,
            log_bytes: None,
            disk_used_bytes: None,
            disk_total_bytes: None,
            fullest_disk_percent: None,
            log_dirs: Vec::new(),
            bytes_in_per_sec: None,
            bytes_out_per_sec: None,
            messages_in_per_sec: None,
            replication_in_bytes_per_sec: None,
            replication_out_bytes_per_sec: None,
            cpu_percent: None,
        };
        let (led, followed, served) = Default::default();
        Self { view, leaders_gained: 0, isr_shrinks: 0, led, followed, served }
    }
}

fn count_partition(
    brokers: &mut BTreeMap<BrokerId, BrokerSample>,
    partition: &Partition,
    old: Option<&Partition>,
    figures: &PartitionSample,
) {
    for (rank, id) in partition.replicas.iter().enumerate() {
        let Some(broker) = brokers.get_mut(id) else { continue };
        let in_sync = partition.isr.contains(id);
        broker.view.replicas += 1;
        broker.view.preferred_leaders += usize::from(rank == 0);
        broker.view.out_of_sync_replicas += usize::from(!in_sync && !partition.adding.contains(id));
        broker.isr_shrinks += usize::from(!in_sync && old.is_some_and(|old| old.isr.contains(id)));
        if partition.leader == Some(*id) {
            broker.view.leaders += 1;
            broker.leaders_gained += usize::from(old.is_some_and(|old| old.leader != partition.leader));
            broker.led.add(figures);
            if figures.counts {
                let followers = partition.isr.len().saturating_sub(1) as f64;
                broker.served.add(figures.bytes_in_per_sec.map(|rate| rate * followers));
            }
        } else if in_sync && figures.counts {
            broker.followed.add(figures.bytes_in_per_sec);
        }
    }
}
