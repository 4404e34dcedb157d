//! Takes a snapshot of any cluster.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use chrono::TimeDelta;
use kastellan_model::{
    self as model, BrokerId, Clock, Cluster, ClusterError, ClusterResult, ConfigResource, ConfigSource,
    Configs, Metadata, Metrics, OffsetSpec, PartitionId, Scope, Storage, SystemClock, TopicName, Traffic,
};

use super::{
    Broker, Commit, ConfigValues, Group, LogDir, NO_LEADER, Partition, Quorum, ReadError, ReplicaLog, Series,
    Snapshot, Topic,
};

/// As far back as a built-in policy looks.
const HISTORY: TimeDelta = TimeDelta::days(7);

/// History is kept only for metrics with at most this many subjects: brokers and regions, not every topic.
const MAX_SUBJECTS_WITH_HISTORY: usize = 1_000;

impl Snapshot {
    /// Only reads. Fails if the metadata cannot be read; anything else that cannot be is left unknown.
    /// Marks, regions and capacities are the engine's, so the caller adds them.
    pub async fn capture(cluster: &dyn Cluster, metrics: &dyn Metrics) -> ClusterResult<Self> {
        let metadata = cluster.metadata(Scope::All).await?;
        // Commits before offsets, so that no commit lies past the end of its log.
        let groups = cluster.groups().await;
        let (storage, starts, ends, quotas, quorum, version) = futures::join!(
            cluster.storage(Scope::All),
            cluster.offsets(Scope::All, OffsetSpec::Earliest),
            cluster.offsets(Scope::All, OffsetSpec::Latest),
            cluster.quotas(),
            cluster.quorum(),
            cluster.metadata_version(),
        );
        let storage = storage.unwrap_or_default();
        let mut first_dirs = HashMap::new();
        for (dir, at) in storage.dirs.iter().zip(0..) {
            first_dirs.entry(dir.broker).or_insert(at);
        }
        let logs =
            Logs { storage, first_dirs, starts: starts.unwrap_or_default(), ends: ends.unwrap_or_default() };
        let zookeeper = matches!(quorum, Err(ClusterError::Unsupported(_)));
        let mut snapshot = Self {
            cluster_id: Some(metadata.cluster_id.clone()),
            taken_at: Some(SystemClock.now()),
            brokers: brokers(&metadata, &logs.storage, metrics),
            topics: logs.topics(
                &metadata,
                metrics,
                &metrics.traffic(Duration::ZERO).await.unwrap_or_default(),
            ),
            zookeeper,
            quorum_error: quorum.as_ref().err().and_then(read_error).filter(|_| !zookeeper),
            quorum: quorum.ok().map(Quorum::from),
            metadata_version: version.ok(),
            quotas: quotas.ok(),
            groups_error: groups.as_ref().err().and_then(read_error),
            groups: groups.ok().map(|groups| groups.into_iter().map(Group::from).collect()),
            metrics: sampled(metrics).await,
            ..Self::default()
        };
        snapshot.read_configs(cluster).await;
        let mut hidden: Vec<TopicName> = logs.storage.hidden(&metadata).into_keys().cloned().collect();
        if !hidden.is_empty() {
            // A topic that was created between the two reads is not hidden. Naming one that is would fail the read.
            let created = cluster.metadata(Scope::All).await.unwrap_or_default();
            hidden.retain(|name| created.topic(name).is_none());
            snapshot.topics.extend(hidden.into_iter().map(|name| logs.hidden_topic(name)));
        }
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

fn read_error(error: &ClusterError) -> Option<ReadError> {
    match error {
        ClusterError::Unknown(_) => None,
        ClusterError::Unauthorized(message) => Some(ReadError::Unauthorized(message.clone())),
        other => Some(ReadError::Unreachable(other.to_string())),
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
        broker.unregistered = !seen.alive && metadata.broker(seen.id).is_none();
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
            cordoned: dir.cordoned,
        });
    }
    for broker in brokers.values_mut() {
        broker.log_dirs_unknown = broker.alive && broker.log_dirs.is_empty();
    }
    brokers.into_values().collect()
}

struct Logs {
    storage: Storage,
    /// Indexes into its directories.
    first_dirs: HashMap<BrokerId, u32>,
    starts: HashMap<PartitionId, i64>,
    ends: HashMap<PartitionId, i64>,
}

impl Logs {
    fn topics(&self, metadata: &Metadata, metrics: &dyn Metrics, sustained: &Traffic) -> Vec<Topic> {
        let topic = |topic: &model::Topic| {
            let (traffic, sustained) =
                (metrics.partition_bytes_in(&topic.name), sustained.of_topic(&topic.name));
            let partitions = topic.partitions.iter().map(|partition| Partition {
                bytes_in_per_sec: usize::try_from(partition.index)
                    .ok()
                    .and_then(|at| traffic.get(at).copied())
                    .filter(|rate| rate.is_finite()),
                sustained_bytes_in_per_sec: sustained(partition.index).bytes_in.map(f64::round),
                bytes_out_per_sec: sustained(partition.index).bytes_out.map(f64::round),
                ..self.partition(&PartitionId::new(topic.name.clone(), partition.index), partition)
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

    /// Its replicas are the logs on the brokers that answered. Whether they are in sync is not to be had.
    fn hidden_topic(&self, name: TopicName) -> Topic {
        let partition = |logs: &[model::ReplicaLog]| {
            let mut replicas: model::Replicas = logs.iter().map(|log| log.broker).collect();
            replicas.sort_unstable();
            replicas.dedup();
            let seen = model::Partition { index: logs[0].partition, replicas, ..Default::default() };
            let id = PartitionId::new(name.clone(), seen.index);
            Partition { leader: None, isr: None, ..self.partition(&id, &seen) }
        };
        let partitions = self.storage.topics[&name].chunk_by(|a, b| a.partition == b.partition);
        Topic { partitions: partitions.map(partition).collect(), name, hidden: true, ..Topic::default() }
    }

    fn partition(&self, id: &PartitionId, now: &model::Partition) -> Partition {
        let (all, largest) = (self.storage.logs(id), self.storage.size(id).unwrap_or(0));
        let path = |log: &model::ReplicaLog| Some(self.storage.dirs.get(log.dir as usize)?.path.clone());
        let logs = all.iter().filter(|log| !log.future && now.replicas.contains(&log.broker)).map(|log| {
            let copying = now.adding.contains(&log.broker) && !now.isr.contains(&log.broker);
            // Replicas always differ a little, and listing them all would triple a snapshot.
            let smaller = log.bytes < largest - largest / 10;
            let future = all.iter().find(|other| other.future && other.broker == log.broker);
            ReplicaLog {
                broker: log.broker,
                dir: (self.first_dirs.get(&log.broker) != Some(&log.dir)).then(|| path(log)).flatten(),
                size_bytes: (copying || smaller).then_some(log.bytes),
                future_dir: future.and_then(path),
                future_bytes: future.map(|future| future.bytes),
            }
        });
        let end_offset = self.ends.get(id).copied();
        Partition {
            size_bytes: self.storage.size(id),
            // The two are read at different moments.
            start_offset: self.starts.get(id).map(|&start| start.min(end_offset.unwrap_or(start))),
            end_offset,
            logs: logs.filter(ReplicaLog::says_anything).collect(),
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
        let among =
            |list: &[BrokerId]| partition.replicas.iter().copied().filter(|it| list.contains(it)).collect();
        Self {
            partition: partition.index,
            replicas: partition.replicas.clone(),
            leader: Some(partition.leader.unwrap_or(NO_LEADER)),
            leader_epoch: partition.leader_epoch,
            isr: Some(partition.isr.clone()),
            adding: partition.adding.as_slice().into(),
            removing: partition.removing.as_slice().into(),
            offline: among(&partition.offline),
            eligible: among(&partition.eligible),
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
            assigned: group.assigned.into_iter().collect(),
            subscribed: group.subscribed.into_iter().collect(),
            topics_unknown: group.topics_unknown,
        }
    }
}

impl From<model::Quorum> for Quorum {
    fn from(quorum: model::Quorum) -> Self {
        let voters = || quorum.voters.iter();
        let those = |caught_up| voters().filter(|it| it.caught_up == caught_up).map(|it| it.id).collect();
        Self {
            leader: quorum.leader,
            epoch: quorum.epoch,
            voters: voters().map(|voter| voter.id).collect(),
            lagging: those(Some(false)),
            caught_up_unknown: those(None),
            dynamic: quorum.is_dynamic(),
            observers: (quorum.observers.iter())
                .filter(|it| quorum.is_dynamic() && it.caught_up == Some(true))
                .map(|it| it.id)
                .collect(),
            endpoints: (voters().filter(|it| !it.endpoints.is_empty()))
                .map(|it| (it.id.to_string(), it.endpoints.clone()))
                .collect(),
        }
    }
}
