//! The metrics by name: where each is found in a sample, and how its history is kept. See `docs/reference/metrics.md`.

use kastellan_model::Reading;

use crate::history::{Keep, Rollup};
use crate::sample::{BrokerSample, Sample};
use crate::{BrokerView, ClientRequest, ClientView, Figure, LogDirView, TopicView};

/// Summed from its brokers' history when it is asked for, so that it follows a change of regions.
pub const REGION_BYTES_IN: &str = "region.bytes_in_per_sec";
pub(crate) const BROKER_BYTES_IN: &str = "broker.bytes_in_per_sec";
pub(crate) const CLUSTER_BYTES_IN: &str = "cluster.bytes_in_per_sec";

pub struct Metric {
    pub name: &'static str,
    source: Source,
    /// `None` for a metric that has no history.
    pub(crate) rollup: Option<Rollup>,
}

enum Source {
    Cluster(fn(&Sample) -> Option<Figure>),
    Broker(fn(&BrokerView) -> Option<Figure>),
    /// What happened to a broker since the sample before.
    BrokerEvents(fn(&BrokerSample) -> usize),
    DownSecs,
    /// By `BROKER:PATH`.
    LogDir(fn(&LogDirView) -> Option<Figure>),
    Voters,
    Topic(fn(&TopicView) -> Option<Figure>),
    GroupLag,
    Client(ClientRequest, fn(&ClientView) -> Option<f64>),
}

const fn mean(name: &'static str, source: Source) -> Metric {
    Metric { name, source, rollup: Some(Rollup::Mean) }
}

const fn events(name: &'static str, source: Source) -> Metric {
    Metric { name, source, rollup: Some(Rollup::Sum) }
}

const fn latest_only(name: &'static str, source: Source) -> Metric {
    Metric { name, source, rollup: None }
}

fn bytes(bytes: Option<u64>) -> Option<Figure> {
    bytes.map(|bytes| Figure::measured(bytes as f64))
}

fn count(count: usize) -> Option<Figure> {
    Some(Figure::measured(count as f64))
}

fn over_brokers(sample: &Sample, rate: fn(&BrokerView) -> Option<Figure>) -> Option<Figure> {
    Figure::sum(sample.live_brokers().map(rate))
}

fn over_topics(sample: &Sample, partitions: fn(&TopicView) -> usize) -> Option<Figure> {
    count(sample.topics.iter().map(|topic| partitions(&topic.view)).sum())
}

fn all_events(sample: &Sample, events: fn(&BrokerSample) -> usize) -> Option<Figure> {
    sample.interval_secs.and_then(|_| count(sample.brokers.values().map(events).sum()))
}

pub const ALL: &[Metric] = {
    use ClientRequest::{Fetch, Produce};
    use Source::{Broker, BrokerEvents, Client, Cluster, DownSecs, GroupLag, LogDir, Topic, Voters};
    &[
        mean(CLUSTER_BYTES_IN, Cluster(|s| over_brokers(s, |b| b.bytes_in_per_sec))),
        mean("cluster.bytes_out_per_sec", Cluster(|s| over_brokers(s, |b| b.bytes_out_per_sec))),
        mean("cluster.messages_in_per_sec", Cluster(|s| over_brokers(s, |b| b.messages_in_per_sec))),
        mean("cluster.offline_partitions", Cluster(|s| over_topics(s, |t| t.offline_partitions))),
        mean(
            "cluster.under_replicated_partitions",
            Cluster(|s| over_topics(s, |t| t.under_replicated_partitions)),
        ),
        events("cluster.leader_changes", Cluster(|s| all_events(s, |b| b.leaders_gained))),
        events("cluster.isr_shrinks", Cluster(|s| all_events(s, |b| b.isr_shrinks))),
        events(
            "cluster.controller_changes",
            Cluster(|s| s.quorum.as_ref().and_then(|_| count(s.controller_changed.into()))),
        ),
        mean(BROKER_BYTES_IN, Broker(|b| b.bytes_in_per_sec)),
        mean("broker.bytes_out_per_sec", Broker(|b| b.bytes_out_per_sec)),
        mean("broker.messages_in_per_sec", Broker(|b| b.messages_in_per_sec)),
        mean("broker.replication_in_bytes_per_sec", Broker(|b| b.replication_in_bytes_per_sec)),
        mean("broker.replication_out_bytes_per_sec", Broker(|b| b.replication_out_bytes_per_sec)),
        mean("broker.cpu_percent", Broker(|b| b.cpu_percent.map(Figure::measured))),
        mean("broker.log_bytes", Broker(|b| bytes(b.log_bytes))),
        mean("broker.disk_used_bytes", Broker(|b| bytes(b.disk_used_bytes))),
        mean("broker.leaders", Broker(|b| count(b.leaders))),
        mean("broker.out_of_sync_replicas", Broker(|b| count(b.out_of_sync_replicas))),
        events("broker.leaders_gained", BrokerEvents(|b| b.leaders_gained)),
        events("broker.isr_shrinks", BrokerEvents(|b| b.isr_shrinks)),
        latest_only("broker.down_secs", DownSecs),
        mean("log_dir.disk_used_bytes", LogDir(|d| bytes(d.used_bytes))),
        latest_only("controller.voter", Voters),
        mean("topic.bytes_in_per_sec", Topic(|t| t.bytes_in_per_sec)),
        mean("topic.bytes_out_per_sec", Topic(|t| t.bytes_out_per_sec)),
        mean("topic.messages_in_per_sec", Topic(|t| t.messages_in_per_sec)),
        mean("topic.size_bytes", Topic(|t| bytes(t.size_bytes))),
        mean("group.lag", GroupLag),
        latest_only("client.produce_bytes_per_sec", Client(Produce, |c| c.bytes_per_sec)),
        latest_only("client.fetch_bytes_per_sec", Client(Fetch, |c| c.bytes_per_sec)),
        latest_only("client.produce_throttle_ms", Client(Produce, |c| Some(c.throttle_ms))),
        latest_only("client.fetch_throttle_ms", Client(Fetch, |c| Some(c.throttle_ms))),
    ]
};

pub(crate) fn find(name: &str) -> Option<&'static Metric> {
    ALL.iter().find(|metric| metric.name == name)
}

impl Metric {
    pub(crate) fn keep(&self) -> Keep {
        match self.source {
            Source::Topic(_) | Source::GroupLag | Source::Client(..) => Keep::Week,
            _ => Keep::Year,
        }
    }

    /// The brokers that are down, if this is a broker's traffic. Were their downtime left out of a mean, a sum
    /// over brokers would count their traffic twice: as theirs, and as that of the brokers that took it over.
    pub(crate) fn idle(&self, sample: &Sample) -> Vec<String> {
        let (Source::Broker(get), true) = (&self.source, self.name.ends_with("_per_sec")) else {
            return Vec::new();
        };
        let views = sample.brokers.values().map(|broker| &broker.view);
        views.filter(|view| !view.alive && get(view).is_none()).map(|view| view.id.to_string()).collect()
    }

    pub(crate) fn read(&self, sample: &Sample) -> Vec<Reading> {
        fn known<S: ToString>(figures: impl IntoIterator<Item = (S, Option<Figure>)>) -> Vec<Reading> {
            let reading = |(subject, figure): (S, Option<Figure>)| {
                figure.map(|Figure { value, measured }| Reading {
                    subject: subject.to_string(),
                    value,
                    measured,
                })
            };
            figures.into_iter().filter_map(reading).collect()
        }
        let brokers = sample.brokers.iter();
        match self.source {
            Source::Cluster(get) => known([("", get(sample))]),
            Source::Broker(get) => known(brokers.map(|(id, broker)| (id, get(&broker.view)))),
            Source::BrokerEvents(get) => {
                known(brokers.map(|(id, broker)| (id, sample.interval_secs.and_then(|_| count(get(broker))))))
            }
            Source::DownSecs => known(brokers.map(|(id, broker)| {
                let down = broker.view.down_since.map_or(0, |since| (sample.at - since).num_seconds().max(0));
                (id, Some(Figure::measured(down as f64)))
            })),
            Source::LogDir(get) => known(brokers.flat_map(|(id, broker)| {
                broker.view.log_dirs.iter().map(move |dir| (format!("{id}:{}", dir.path), get(dir)))
            })),
            Source::Voters => {
                known(sample.quorum.iter().flat_map(|it| &it.voters).map(|it| (&it.id, count(1))))
            }
            Source::Topic(get) => {
                known(sample.topics.iter().map(|topic| (&topic.view.name, get(&topic.view))))
            }
            Source::GroupLag => {
                known(sample.groups.iter().flatten().map(|group| (&group.id, bytes(group.lag))))
            }
            Source::Client(request, get) => {
                let clients = sample.clients.iter().flatten().filter(|client| client.request == request);
                let figure = |client: &ClientView| {
                    get(client).map(|value| Figure { value, measured: !client.partial })
                };
                known(clients.map(|client| (&client.subject, figure(client))))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use kastellan_model::MetricName;

    use super::*;

    #[test]
    fn policies_may_read_exactly_what_is_sampled() {
        let sampled = ALL.iter().map(|it| MetricName { name: it.name, has_history: it.rollup.is_some() });
        let region = MetricName { name: REGION_BYTES_IN, has_history: true };
        assert_eq!(sampled.chain([region]).collect::<Vec<_>>(), MetricName::ALL);
    }
}
