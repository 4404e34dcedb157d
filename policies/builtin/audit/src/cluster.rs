//! Reads all that the audit judges. Everything else in this crate is pure.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::configs::{self, Configs, Resource};
use kastellan_sdk::metadata::{LogDir, ReplicaLog, Voter};
use kastellan_sdk::{
    Broker, BrokerId, Code, Error, Layout, Partition, Result, Topic, metadata, metrics, run,
};

pub const MIN_ISR: &str = "min.insync.replicas";
pub const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
pub const THROTTLED_REPLICAS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
pub const THROTTLED_RATES: [&str; 2] =
    ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
pub const CORDONED_DIRS: &str = "cordoned.log.dirs";
pub const LOG_DIRS: &str = "log.dirs";

const HOUR_MS: u64 = 3_600_000;

/// A part that could not be read holds its error, so that it is never taken for an empty one.
pub struct Cluster {
    pub brokers: Vec<Broker>,
    pub layout: Layout,
    /// In the order of the layout's topics.
    pub topic_configs: Vec<Result<Configs>>,
    /// Of the live brokers, and under `None` the default for all.
    pub broker_configs: BTreeMap<Option<BrokerId>, Result<Configs>>,
    pub controller: Result<Option<BrokerId>>,
    pub voters: Result<Vec<Voter>>,
    pub disks: Result<Disks>,
    pub last_hour: Option<Events>,
}

#[derive(Default)]
pub struct Disks {
    pub failed: Vec<LogDir>,
    /// The logs of the topics that ACLs hide.
    pub hidden: Vec<ReplicaLog>,
    /// The brokers, dead or alive, whose directories could not be read.
    pub unread: BTreeSet<BrokerId>,
}

#[derive(Default)]
pub struct Events {
    pub leader_changes: f64,
    pub controller_changes: f64,
    /// By broker: in how many samples it had fallen out of an in-sync set.
    pub isr_shrinks: Vec<(String, usize)>,
}

impl Cluster {
    /// `None` if the brokers answer and no controller does.
    pub fn read() -> Result<Option<Self>> {
        let mut brokers = metadata::brokers()?;
        let controller = metadata::controller();
        let layout = match (metadata::all(), &controller) {
            // A broker passes both questions on, and with no quorum it gets no answer to either.
            (Err(_), Err(error)) if error.code == Code::Unreachable && metadata::brokers().is_ok() => {
                return Ok(None);
            }
            (layout, _) => layout?,
        };
        // Before Kafka 4, only the replica lists name a dead broker.
        for &id in &layout.columns().replicas {
            if let Err(at) = brokers.binary_search_by_key(&id, |broker| broker.id) {
                brokers.insert(at, Broker { alive: false, ..Broker::new(id, None) });
            }
        }

        let topics = layout.topics().map(|topic| Resource::Topic(topic.name()));
        let keys = [MIN_ISR, UNCLEAN_ELECTION, THROTTLED_REPLICAS[0], THROTTLED_REPLICAS[1]];
        let topic_configs = configs::get_many(topics, &keys)?;

        let live = brokers.iter().filter(|broker| broker.alive).map(|broker| Some(broker.id));
        let ids: Vec<Option<BrokerId>> = live.chain([None]).collect();
        let resources = ids.iter().map(|id| id.map_or(Resource::Cluster, Resource::Broker));
        let keys = [THROTTLED_RATES[0], THROTTLED_RATES[1], CORDONED_DIRS, LOG_DIRS];
        let answers = configs::get_many(resources, &keys)?;
        Ok(Some(Self {
            brokers,
            topic_configs,
            broker_configs: ids.into_iter().zip(answers).collect(),
            controller,
            voters: metadata::voters(),
            disks: Disks::read(),
            last_hour: Events::read()?,
            layout,
        }))
    }

    /// Those that matter to the cluster's users.
    pub fn topics(&self) -> impl Iterator<Item = Topic<'_>> {
        self.layout.topics().filter(|topic| topic.name() != metrics::PROBE_TOPIC)
    }

    pub fn broker(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.binary_search_by_key(&id, |broker| broker.id).ok().map(|at| &self.brokers[at])
    }

    pub fn is_alive(&self, id: BrokerId) -> bool {
        self.broker(id).is_some_and(|broker| broker.alive)
    }

    /// Those that Kafka counts as alive and that do not answer, as in the seconds after a crash.
    pub fn silent(&self) -> BTreeSet<BrokerId> {
        let is_silent =
            |answer: &Result<Configs>| answer.as_ref().is_err_and(|it| it.code == Code::Unreachable);
        self.broker_configs.iter().filter(|(_, answer)| is_silent(answer)).filter_map(|(&id, _)| id).collect()
    }

    pub fn has_no_controller(&self) -> bool {
        self.controller == Ok(None)
    }

    pub fn configs(&self, topic: Topic<'_>) -> Option<&Configs> {
        self.topic_configs[topic.index()].as_ref().ok()
    }

    /// Why the topic's configs could not be read, unless it has been deleted since.
    pub fn configs_error(&self, topic: Topic<'_>) -> Option<&Error> {
        self.topic_configs[topic.index()].as_ref().err().filter(|error| error.code != Code::NotFound)
    }

    /// As configured. [`Partition::effective_min_isr`] gives what Kafka asks of a partition.
    pub fn min_isr(&self, topic: Topic<'_>) -> Option<usize> {
        self.configs(topic)?.parse(MIN_ISR)
    }

    /// Whether the replica is on a dead broker or in a failed log directory.
    pub fn is_lost(&self, partition: Partition<'_>, id: BrokerId) -> bool {
        !self.is_alive(id) || partition.offline().any(|offline| offline == id)
    }

    /// The ISR, less its lost replicas.
    pub fn in_sync(&self, partition: Partition<'_>) -> impl Iterator<Item = BrokerId> + Clone {
        partition.isr().filter(move |&id| !self.is_lost(partition, id))
    }

    /// The replicas that should be in sync, and are behind or lost.
    pub fn out_of_sync(&self, partition: Partition<'_>) -> impl Iterator<Item = BrokerId> + Clone {
        partition.originals().filter(move |&id| !partition.is_in_sync(id) || self.is_lost(partition, id))
    }

    pub fn hidden_topics(&self) -> BTreeSet<&str> {
        self.disks.iter().flat_map(|disks| &disks.hidden).map(|log| log.partition.topic.as_str()).collect()
    }
}

impl Disks {
    fn read() -> Result<Self> {
        let hidden = metadata::hidden_logs()?;
        let dirs = metadata::log_dirs()?;
        let answered: BTreeSet<BrokerId> = dirs.iter().map(|dir| dir.broker).collect();
        let unanswered = metadata::brokers()?.into_iter().map(|it| it.id).filter(|id| !answered.contains(id));
        let unread: BTreeSet<BrokerId> = hidden.unread.into_iter().chain(unanswered).collect();
        let failed: Vec<LogDir> = dirs.into_iter().filter(|dir| dir.offline).collect();
        Ok(Self { failed, hidden: hidden.logs, unread })
    }
}

impl Events {
    fn read() -> Result<Option<Self>> {
        let history = |metric| metrics::history(metric, &[], run::now_ms().saturating_sub(HOUR_MS));
        let total = |series: &[metrics::Series]| {
            series.iter().flat_map(|series| &series.values).filter(|value| !value.is_nan()).sum()
        };
        let (leaders, shrinks) = (history("cluster.leader_changes")?, history("broker.isr_shrinks")?);
        let controllers = history("cluster.controller_changes")?;
        let events = Self {
            leader_changes: total(&leaders),
            controller_changes: total(&controllers),
            isr_shrinks: (shrinks.into_iter())
                .map(|series| (series.subject, series.values.iter().filter(|&&count| count > 0.0).count()))
                .collect(),
        };
        Ok((!leaders.is_empty() || !events.isr_shrinks.is_empty() || events.controller_changes > 0.0)
            .then_some(events))
    }
}
