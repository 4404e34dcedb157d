//! Takes a snapshot of any cluster.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use kastellan_model::{
    self as model, BrokerId, Clock, Cluster, ClusterError, ClusterResult, ConfigResource, ConfigSource,
    Configs, Metadata, Metrics, OffsetSpec, PartitionId, Scope, Storage, SystemClock,
};

use super::{
    Broker, Commit, ConfigValues, Group, LogDir, NO_LEADER, Partition, Quorum, ReplicaLog, Series, Snapshot,
    Topic,
};

/// As far back as a built-in policy looks.
const HISTORY: TimeDelta = TimeDelta::days(7);

/// History is kept only for metrics with at most this many subjects: brokers and regions, not every topic.
const MAX_SUBJECTS_WITH_HISTORY: usize = 1_000;

impl Snapshot {
    /// Only reads. Fails if the metadata cannot be read; anything else that cannot be is left unknown.
    /// Marks and regions are the engine's, so the caller adds them.
    pub async fn capture(cluster: &dyn Cluster, metrics: &dyn Metrics) -> ClusterResult<Self> {
        let metadata = cluster.metadata(Scope::All).await?;
        // Commits before offsets, so that no commit lies past the end of its log.
        let groups = cluster.groups().await.ok();
        let (storage, starts, ends, quotas, quorum) = futures::join!(
            cluster.storage(Scope::All),
            cluster.offsets(Scope::All, OffsetSpec::Earliest),
            cluster.offsets(Scope::All, OffsetSpec::Latest),
            cluster.quotas(),
            cluster.quorum(),
        );
        let logs = Logs {
            storage: storage.unwrap_or_default(),
            starts: starts.unwrap_or_default(),
            ends: ends.unwrap_or_default(),
        };
        let mut snapshot = Self {
            cluster_id: Some(metadata.cluster_id.clone()),
            taken_at: Some(SystemClock.now()),
            brokers: brokers(&metadata, &logs.storage, metrics),
            topics: logs.topics(&metadata, metrics),
            quorum: quorum.ok().map(|quorum| Quorum {
                leader: quorum.leader,
                epoch: quorum.epoch,
                voters: quorum.voters.iter().map(|voter| voter.id).collect(),
            }),
            quotas: quotas.ok(),
            groups: groups.map(|groups| groups.into_iter().map(Group::from).collect()),
            metrics: sampled(metrics).await,
            ..Self::default()
        };
        snapshot.read_configs(cluster).await;
        Ok(snapshot)
    }

    async fn read_configs(&mut self, cluster: &dyn Cluster) {
        let read = async |resources: Vec<ConfigResource>| -> Vec<Option<ClusterResult<Configs>>> {
            let mut answers = cluster.configs(&resources, &[]).await.unwrap_or_default().into_iter();
            resources.iter().map(|_| answers.next()).collect()
        };
        let (of_topics, of_brokers, of_cluster) = futures::join!(
            read(self.topics.iter().map(|topic| ConfigResource::Topic(topic.name.clone())).collect()),
            read(self.brokers.iter().map(|broker| ConfigResource::Broker(broker.id)).collect()),
            read(vec![ConfigResource::Cluster]),
        );
        for (topic, answer) in self.topics.iter_mut().zip(of_topics) {
            let configs = answer.and_then(Result::ok);
            topic.configs_unknown = configs.is_none();
            for (source, key, value) in public_entries(configs) {
                let into =
                    if source == ConfigSource::Topic { &mut topic.configs } else { &mut self.topic_defaults };
                into.insert(key, value);
            }
        }
        for (broker, answer) in self.brokers.iter_mut().zip(of_brokers) {
            broker.unreachable = broker.alive && matches!(answer, Some(Err(ClusterError::Unreachable(_))));
            let configs = answer.and_then(Result::ok);
            broker.configs_unknown = configs.is_none() && broker.alive;
            for (source, key, value) in public_entries(configs) {
                let into = match source {
                    ConfigSource::Broker => &mut broker.configs,
                    ConfigSource::Static => &mut broker.static_configs,
                    ConfigSource::Cluster => &mut self.cluster_configs,
                    ConfigSource::Default | ConfigSource::Topic => &mut self.broker_defaults,
                };
                into.insert(key, value);
            }
        }
        let defaults = of_cluster.into_iter().flatten().map(Result::ok).flat_map(public_entries);
        let defaults: ConfigValues = defaults
            .filter(|(source, ..)| *source == ConfigSource::Cluster)
            .map(|(_, key, value)| (key, value))
            .collect();
        self.cluster_configs.extend(defaults);
    }
}

/// Kafka withholds what it knows to be secret. The names catch what it does not know, such as a plug-in's keys.
fn public_entries(configs: Option<Configs>) -> impl Iterator<Item = (ConfigSource, String, String)> {
    const SECRET_WORDS: [&str; 6] =
        ["password", "secret", "jaas", "credential", "keystore.key", "access.key"];
    let entries = configs.unwrap_or_default().0.into_iter();
    entries
        .filter(|(key, _)| !SECRET_WORDS.iter().any(|word| key.contains(word)))
        .filter_map(|(key, entry)| Some((entry.source, key, entry.value?)))
}

fn brokers(metadata: &Metadata, storage: &Storage, metrics: &dyn Metrics) -> Vec<Broker> {
    let disks = storage.disks();
    let mut brokers: BTreeMap<BrokerId, Broker> = BTreeMap::new();
    // The sampler remembers the rack of a broker that Kafka has forgotten.
    for seen in metrics.missing_brokers().iter().chain(&metadata.brokers) {
        let broker = brokers.entry(seen.id).or_insert_with(|| Broker::new(seen.id));
        broker.alive = seen.alive;
        broker.rack = seen.rack.clone().or(broker.rack.take());
        broker.address = seen.address.clone().or(broker.address.take());
        broker.disk_bytes = disks.get(&seen.id).map(|disk| disk.total_bytes).filter(|&total| total > 0);
        broker.disk_used_bytes = disks.get(&seen.id).map(|disk| disk.used_bytes);
    }
    for dir in &storage.dirs {
        let Some(broker) = brokers.get_mut(&dir.broker) else { continue };
        broker.log_dirs.push(LogDir {
            path: dir.path.clone(),
            total_bytes: dir.total_bytes,
            used_bytes: dir
                .total_bytes
                .zip(dir.usable_bytes)
                .map(|(total, usable)| total.saturating_sub(usable)),
            offline: dir.offline,
        });
    }
    brokers.into_values().collect()
}

struct Logs {
    storage: Storage,
    starts: HashMap<PartitionId, i64>,
    ends: HashMap<PartitionId, i64>,
}

impl Logs {
    fn topics(&self, metadata: &Metadata, metrics: &dyn Metrics) -> Vec<Topic> {
        let mut first_dirs = HashMap::new();
        for (dir, at) in self.storage.dirs.iter().zip(0..) {
            first_dirs.entry(dir.broker).or_insert(at);
        }
        let topic = |topic: &model::Topic| {
            let traffic = metrics.partition_bytes_in(&topic.name);
            let partitions = topic.partitions.iter().map(|partition| Partition {
                bytes_in_per_sec: usize::try_from(partition.index)
                    .ok()
                    .and_then(|at| traffic.get(at).copied())
                    .filter(|rate| rate.is_finite()),
                ..self.partition(
                    &PartitionId::new(topic.name.clone(), partition.index),
                    partition,
                    &first_dirs,
                )
            });
            Topic {
                name: topic.name.clone(),
                id: topic.id.as_deref().map(str::to_owned),
                internal: topic.internal.then_some(true),
                partitions: partitions.collect(),
                ..Topic::default()
            }
        };
        metadata.topics.iter().map(|shared| topic(shared)).collect()
    }

    fn partition(
        &self,
        id: &PartitionId,
        now: &model::Partition,
        first_dirs: &HashMap<BrokerId, u32>,
    ) -> Partition {
        let current =
            self.storage.logs(id).iter().filter(|log| !log.future && now.replicas.contains(&log.broker));
        let logs = current.filter_map(|log| {
            let elsewhere = first_dirs.get(&log.broker) != Some(&log.dir);
            let dir =
                self.storage.dirs.get(log.dir as usize).filter(|_| elsewhere).map(|dir| dir.path.clone());
            let size_bytes =
                (now.adding.contains(&log.broker) && !now.isr.contains(&log.broker)).then_some(log.bytes);
            (dir.is_some() || size_bytes.is_some()).then_some(ReplicaLog {
                broker: log.broker,
                dir,
                size_bytes,
            })
        });
        let end_offset = self.ends.get(id).copied();
        Partition {
            size_bytes: self.storage.size(id),
            // The two are read at different moments.
            start_offset: self.starts.get(id).map(|&start| start.min(end_offset.unwrap_or(start))),
            end_offset,
            logs: logs.collect(),
            ..Partition::from(now)
        }
    }
}

async fn sampled(metrics: &dyn Metrics) -> Vec<Series> {
    let since = SystemClock.now() - HISTORY;
    let mut all = Vec::new();
    for metric in metrics.names() {
        let latest = metrics.latest(&metric).await.unwrap_or_default();
        let history = match latest.len() {
            0..=MAX_SUBJECTS_WITH_HISTORY => metrics.history(&metric, &[], since).await.unwrap_or_default(),
            _ => Vec::new(),
        };
        let empty = |subject: &str, measured: bool| Series {
            metric: metric.clone(),
            subject: subject.to_owned(),
            latest: None,
            measured,
            start: None,
            step_ms: super::one_minute_ms(),
            values: Vec::new(),
        };
        let known = |value: f64| value.is_finite().then_some(value);
        let mut latest: BTreeMap<_, _> = latest.iter().map(|reading| (&reading.subject, reading)).collect();
        all.extend(history.iter().map(|series| Series {
            latest: latest.remove(&series.subject).and_then(|reading| known(reading.value)),
            start: Some(series.start),
            step_ms: series.step_ms,
            values: series.values.iter().copied().map(known).collect(),
            ..empty(&series.subject, series.measured)
        }));
        all.extend(
            latest
                .values()
                .map(|now| Series { latest: known(now.value), ..empty(&now.subject, now.measured) }),
        );
    }
    all
}

impl From<&model::Partition> for Partition {
    fn from(partition: &model::Partition) -> Self {
        Self {
            partition: partition.index,
            replicas: partition.replicas.clone(),
            leader: Some(partition.leader.unwrap_or(NO_LEADER)),
            leader_epoch: partition.leader_epoch,
            isr: Some(partition.isr.clone()),
            adding: partition.adding.as_slice().into(),
            removing: partition.removing.as_slice().into(),
            ..Self::default()
        }
    }
}

impl From<model::Group> for Group {
    fn from(group: model::Group) -> Self {
        let commit =
            |(id, offset): (PartitionId, i64)| Commit { topic: id.topic, partition: id.partition, offset };
        Self {
            id: group.id,
            protocol: Some(group.protocol),
            state: Some(group.state),
            members: group.members,
            committed: group.committed.into_iter().map(commit).collect(),
        }
    }
}
