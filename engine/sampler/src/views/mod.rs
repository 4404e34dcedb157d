//! What operators see of the last sample.

mod broker;
pub(crate) mod faults;
mod group;
pub(crate) mod page;
pub(crate) mod partitions;
mod quota;
mod region;
pub(crate) mod series;
pub(crate) mod types;

use kastellan_model::{Marks, Partition, Topic};

use self::page::{Sortable, row};
use crate::sample::Sample;
use crate::topic::PartitionSample;
use crate::{
    BrokerView, ClusterSummary, ControllerChange, FailedLogDir, Figure, Health, ListQuery, Page,
    PartitionView, Sampler, SamplerError, SamplerResult, TopicView,
};

/// The one region of a cluster that declares none.
const WHOLE_CLUSTER_REGION: &str = "all";

row! {
    TopicView,
    search(name),
    sort(
        name, internal, partitions, replication_factor, brokers, spread_percent, skew_percent, leader_skew_percent,
        under_replicated_percent, preferred_percent, offline_partitions, under_replicated_partitions,
        not_preferred_partitions, moving_partitions, end_offsets, bytes_in_per_sec, bytes_out_per_sec,
        messages_in_per_sec
    ),
    sort_by(size_bytes: |row| row.size_bytes_at_least.key())
}
row! {
    PartitionView,
    search(partition),
    sort(partition, leader, size_bytes, start_offset, end_offset, bytes_in_per_sec, messages_in_per_sec)
}
row!(ControllerChange, search(controller), sort(at, controller, previous, epoch));

impl Sampler {
    /// Never waits: before the first sample, all is unknown.
    pub fn summary(&self) -> ClusterSummary {
        let (last, error) = {
            let state = self.state.read();
            (state.last.clone(), state.error.as_ref().map(ToString::to_string))
        };
        let summary = last.map(|sample| self.summarise(&sample)).unwrap_or_default();
        let health = if error.is_some() { Health::Unreachable } else { summary.health };
        ClusterSummary { name: self.name.clone(), health, error, ..summary }
    }

    pub async fn topics(&self, query: &ListQuery) -> SamplerResult<Page<TopicView>> {
        let sample = self.last().await?;
        query.page(sample.topics.iter().map(|topic| &topic.view), Some(sample.at))
    }

    pub async fn partitions(&self, topic: &str, query: &ListQuery) -> SamplerResult<Page<PartitionView>> {
        let sample = self.last().await?;
        let (topic, figures) = sample.topic(topic).ok_or_else(|| self.no_topic(topic))?;
        let partitions = topic.partitions.iter().zip(&figures.partitions);
        let views: Vec<_> =
            partitions.map(|(partition, figures)| partition_view(topic, partition, figures)).collect();
        query.page(&views, Some(sample.at))
    }

    /// Newest first.
    pub async fn controllers(&self, query: &ListQuery) -> SamplerResult<Page<ControllerChange>> {
        let sample = self.last().await?;
        query.page(&self.state.read().memory.controllers, Some(sample.at))
    }

    fn summarise(&self, sample: &Sample) -> ClusterSummary {
        let count =
            |of: fn(&TopicView) -> usize| sample.topics.iter().map(|topic| of(&topic.view)).sum::<usize>();
        let rate = |of: fn(&BrokerView) -> Option<Figure>| Figure::sum(sample.live_brokers().map(of));
        let views = self.broker_views(sample, &Marks::new());
        let brokers = views.len();
        let live_brokers = sample.live_brokers().count();
        let offline = count(|topic| topic.offline_partitions);
        let under_replicated = count(|topic| topic.under_replicated_partitions);
        let failed =
            sample.live_brokers().flat_map(|broker| broker.failed_dirs().map(|dir| (broker.id, dir)));
        let failed_log_dirs: Vec<_> =
            failed.map(|(broker, dir)| FailedLogDir { broker, path: dir.path.clone() }).collect();
        let silent_brokers: Vec<_> = views.iter().filter(|it| it.silent).map(|it| it.id).collect();
        let any_silent = !silent_brokers.is_empty();
        let under_min_isr = sample.under_min_isr_partitions;
        let has_no_controller = sample.quorum.as_ref().is_some_and(|quorum| quorum.leader.is_none());
        let health = if offline > 0 || under_min_isr > Some(0) || has_no_controller {
            Health::Critical
        } else if under_replicated > 0 || live_brokers < brokers || any_silent || !failed_log_dirs.is_empty()
        {
            Health::Degraded
        } else {
            Health::Healthy
        };
        ClusterSummary {
            name: self.name.clone(),
            health,
            error: None,
            problems: sample.problems.clone(),
            sampled_at: Some(sample.at),
            sample_ms: self.state.read().sample_ms,
            cluster_id: Some(sample.metadata.cluster_id.clone()).filter(|id| !id.is_empty()),
            controller: sample.quorum.as_ref().and_then(|quorum| quorum.leader),
            brokers: Some(brokers),
            live_brokers: Some(live_brokers),
            silent_brokers,
            failed_log_dirs,
            topics: Some(sample.topics.len()),
            partitions: Some(count(|topic| topic.partitions)),
            offline_partitions: Some(offline),
            under_min_isr_partitions: under_min_isr,
            under_replicated_partitions: Some(under_replicated),
            moving_partitions: sample.topics.iter().map(|topic| topic.view.moving_partitions).sum(),
            not_preferred_partitions: Some(sample.not_preferred_partitions),
            groups: sample.groups.as_ref().map(Vec::len),
            log_bytes: total_bytes(sample.live_brokers(), |broker| broker.log_bytes),
            bytes_in_per_sec: rate(|broker| broker.bytes_in_per_sec),
            bytes_out_per_sec: rate(|broker| broker.bytes_out_per_sec),
            messages_in_per_sec: rate(|broker| broker.messages_in_per_sec),
        }
    }

    fn no_topic(&self, topic: &str) -> SamplerError {
        SamplerError::NotFound(format!("cluster {} has no topic {topic:?}", self.name))
    }

    /// An empty list would say that there are none.
    fn unknown_part(&self, sample: &Sample, what: &str) -> SamplerError {
        let cause =
            sample.problems.iter().find(|problem| problem.starts_with(&format!("cannot read {what}")));
        let cause = cause.map_or("its snapshot has none", String::as_str);
        SamplerError::Unavailable(format!("the {what} of cluster {} are unknown: {cause}", self.name))
    }
}

fn total_bytes<'a>(
    mut brokers: impl Iterator<Item = &'a BrokerView>,
    bytes: fn(&BrokerView) -> Option<u64>,
) -> Option<u64> {
    brokers.try_fold(0u64, |sum, broker| sum.checked_add(bytes(broker)?))
}

fn partition_view(topic: &Topic, partition: &Partition, figures: &PartitionSample) -> PartitionView {
    PartitionView {
        topic: topic.name.to_string(),
        partition: partition.index,
        leader: partition.leader,
        replicas: partition.replicas.to_vec(),
        isr: partition.isr.to_vec(),
        adding: partition.adding.to_vec(),
        removing: partition.removing.to_vec(),
        size_bytes: figures.size_bytes,
        start_offset: figures.start,
        end_offset: figures.end,
        bytes_in_per_sec: figures.bytes_in_per_sec.map(Figure::estimated),
        messages_in_per_sec: figures.messages_in_per_sec.map(Figure::measured),
    }
}
