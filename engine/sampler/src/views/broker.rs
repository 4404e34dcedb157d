//! The brokers, and one broker in detail.

use kastellan_model::{BrokerId, Marks, Topic};

use super::page::row;
use super::partition_view;
use crate::sample::Sample;
use crate::topic::{Flow, TopicSample, logs_of};
use crate::{BrokerDetail, BrokerView, ListQuery, Page, Sampler, SamplerResult, TopicShare};

/// The most topics, and the most out-of-sync partitions, in a broker's detail.
const MAX_LISTED: usize = 200;

row! {
    BrokerView,
    search(id, rack, address),
    sort(
        id, rack, address, alive, down_since, controller, leaders, preferred_leaders, replicas,
        out_of_sync_replicas, log_bytes, disk_used_bytes, disk_total_bytes, fullest_disk_percent,
        bytes_in_per_sec, bytes_out_per_sec, messages_in_per_sec, replication_in_bytes_per_sec,
        replication_out_bytes_per_sec
    )
}

impl Sampler {
    pub async fn brokers(&self, query: &ListQuery, marks: &Marks) -> SamplerResult<Page<BrokerView>> {
        let sample = self.last().await?;
        query.page(&self.broker_views(&sample, marks), Some(sample.at))
    }

    pub async fn broker(&self, id: BrokerId, marks: &Marks) -> SamplerResult<BrokerDetail> {
        let sample = self.last().await?;
        let broker = self.broker_views(&sample, marks).into_iter().find(|broker| broker.id == id);
        let broker = broker.ok_or_else(|| self.no_broker(id))?;
        let all_topics = || sample.metadata.topics.iter().zip(&sample.topics);

        let mut topics: Vec<TopicShare> =
            all_topics().filter_map(|(topic, figures)| share(&sample, id, topic, figures)).collect();
        let rate = |share: &TopicShare| share.bytes_in_per_sec.map_or(0.0, |rate| rate.value);
        let all_rates: f64 = topics.iter().map(rate).sum();
        let percent = |part: f64, whole: f64| (whole > 0.0).then(|| 100.0 * part / whole);
        for topic in &mut topics {
            topic.bytes_in_percent = topic.bytes_in_per_sec.and_then(|rate| percent(rate.value, all_rates));
            topic.log_percent = topic
                .log_bytes
                .zip(broker.log_bytes)
                .and_then(|(part, whole)| percent(part as f64, whole as f64));
        }
        topics.sort_by(|a, b| rate(b).total_cmp(&rate(a)).then(b.log_bytes.cmp(&a.log_bytes)));
        let topics_total = topics.len();
        topics.truncate(MAX_LISTED);

        let out_of_sync = all_topics().flat_map(|(topic, figures)| {
            let partitions = topic.partitions.iter().zip(&figures.partitions);
            partitions
                .filter(|(partition, _)| partition.lagging().any(|lagging| lagging == id))
                .map(|(partition, figures)| partition_view(topic, partition, figures))
        });
        let out_of_sync = out_of_sync.take(MAX_LISTED).collect();
        Ok(BrokerDetail { broker, topics, topics_total, out_of_sync })
    }

    /// Leaves out a broker that was forgotten after the sample.
    pub(super) fn broker_views(&self, sample: &Sample, marks: &Marks) -> Vec<BrokerView> {
        let state = self.state.read();
        let known = sample.brokers.iter().filter(|(id, _)| state.memory.brokers.contains_key(id));
        let views = known.map(|(id, broker)| {
            let regions = state.config.regions.iter().filter(|region| region.brokers.contains(id));
            BrokerView {
                silent: broker.view.silent || (broker.view.alive && state.unanswering.contains(id)),
                marks: marks.get(id).into_iter().flatten().cloned().collect(),
                regions: regions.map(|region| region.name.clone()).collect(),
                ..broker.view.clone()
            }
        });
        views.collect()
    }
}

/// Without its percentages. `None` if the topic has no replica on the broker.
fn share(sample: &Sample, id: BrokerId, topic: &Topic, figures: &TopicSample) -> Option<TopicShare> {
    let (mut leaders, mut replicas, mut flow) = (0, 0, Flow::default());
    for (partition, figures) in topic.partitions.iter().zip(&figures.partitions) {
        replicas += usize::from(partition.replicas.contains(&id));
        if partition.leader == Some(id) {
            leaders += 1;
            flow.add(figures);
        }
    }
    let logs = logs_of(&sample.storage, topic).iter().filter(|log| log.broker == id);
    let has_rates = figures.view.bytes_in_per_sec.is_some() && sample.metadata.is_alive(id);
    (replicas > 0).then(|| TopicShare {
        topic: topic.name.to_string(),
        leaders,
        replicas,
        log_bytes: logs.map(|log| log.bytes).reduce(u64::saturating_add),
        bytes_in_per_sec: flow.bytes().filter(|_| has_rates),
        log_percent: None,
        bytes_in_percent: None,
    })
}
