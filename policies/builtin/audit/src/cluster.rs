//! Reads all that the audit judges. Everything else in this crate is pure.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::configs::{self, Configs, Resource};
use kastellan_sdk::{Broker, BrokerId, Code, Layout, Result, Topic, metadata, metrics, run};

pub const MIN_ISR: &str = "min.insync.replicas";
pub const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
pub const THROTTLED_REPLICAS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
pub const THROTTLED_RATES: [&str; 2] =
    ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];

const HOUR_MS: u64 = 3_600_000;

pub struct Cluster {
    pub brokers: Vec<Broker>,
    /// Those that Kafka counts as alive and that do not answer, as in the seconds after a crash.
    pub silent: BTreeSet<BrokerId>,
    pub layout: Layout,
    /// In the order of the layout's topics; empty where unknown.
    pub topic_configs: Vec<Configs>,
    /// Of the live brokers, and under `None` the default for all.
    pub broker_configs: BTreeMap<Option<BrokerId>, Configs>,
    /// The brokers refused or failed to give some topic's configs.
    pub topic_configs_failed: bool,
    pub no_controller: bool,
    /// Of the KRaft quorum; read only for a drill.
    pub voters: Vec<BrokerId>,
    pub last_hour: Events,
    /// What could not be read, and why.
    pub unknown: Vec<String>,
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
    pub fn read(for_drill: bool) -> Result<Option<Self>> {
        let mut unknown = Vec::new();
        let brokers = metadata::brokers()?;
        let controller = metadata::controller();
        let no_controller = controller.as_ref().is_ok_and(Option::is_none);
        if let Err(error) = &controller {
            unknown.push(format!("the controller: {error}"));
        }
        let layout = match (metadata::all(), controller) {
            // A broker passes both questions on, and with no quorum it gets no answer to either.
            (Err(_), Err(error)) if error.code == Code::Unreachable && metadata::brokers().is_ok() => {
                return Ok(None);
            }
            (layout, _) => layout?,
        };

        let topics = layout.topics().map(|topic| Resource::Topic(topic.name()));
        let keys = [MIN_ISR, UNCLEAN_ELECTION, THROTTLED_REPLICAS[0], THROTTLED_REPLICAS[1]];
        let answers = configs::get_many(topics, &keys)?;
        let topic_configs_failed = answers
            .iter()
            .any(|it| it.as_ref().is_err_and(|error| !matches!(error.code, Code::NotFound | Code::Unknown)));
        let topic_configs = known(answers, "topics", &mut unknown);
        let unset = topic_configs.iter().filter(|configs| configs.value(MIN_ISR).is_none()).count();
        if unset > 0 {
            unknown.push(format!("{MIN_ISR} of {unset} of the topics: it is unknown"));
        }

        let live = brokers.iter().filter(|broker| broker.alive).map(|broker| Some(broker.id));
        let ids: Vec<Option<BrokerId>> = live.chain([None]).collect();
        let resources = ids.iter().map(|id| id.map_or(Resource::Cluster, Resource::Broker));
        let answers = configs::get_many(resources, &THROTTLED_RATES)?;
        let silent = (ids.iter().zip(&answers))
            .filter(|(_, answer)| answer.as_ref().is_err_and(|error| error.code == Code::Unreachable))
            .filter_map(|(&id, _)| id)
            .collect();
        let broker_configs = ids.into_iter().zip(known(answers, "brokers", &mut unknown)).collect();

        let last_hour = Events::read()?.unwrap_or_else(|| {
            unknown.push("elections and ISR shrinks: there is no history of the last hour".to_owned());
            Events::default()
        });
        let voters = if for_drill { metrics::latest("controller.voter")? } else { Vec::new() };
        let voters = voters.iter().filter_map(|voter| voter.subject.parse().ok()).collect();
        Ok(Some(Self {
            brokers,
            silent,
            layout,
            topic_configs,
            topic_configs_failed,
            broker_configs,
            no_controller,
            voters,
            last_hour,
            unknown,
        }))
    }

    /// Those that matter to the cluster's users.
    pub fn topics(&self) -> impl Iterator<Item = Topic<'_>> {
        self.layout.topics().filter(|topic| topic.name() != metrics::PROBE_TOPIC)
    }

    pub fn broker(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.binary_search_by_key(&id, |broker| broker.id).ok().map(|at| &self.brokers[at])
    }

    pub fn configs(&self, topic: Topic<'_>) -> &Configs {
        &self.topic_configs[topic.index()]
    }

    pub fn min_isr(&self, topic: Topic<'_>) -> Option<usize> {
        self.configs(topic).parse(MIN_ISR)
    }
}

/// Empty configs in place of those that could not be read, of which `unknown` is told.
fn known(answers: Vec<Result<Configs>>, of: &str, unknown: &mut Vec<String>) -> Vec<Configs> {
    let failures = answers.iter().filter_map(|answer| answer.as_ref().err());
    let failures: Vec<_> = failures.filter(|error| error.code != Code::NotFound).collect();
    if let Some(first) = failures.first() {
        unknown.push(format!("the configs of {} of the {of}: {first}", failures.len()));
    }
    answers.into_iter().map(Result::unwrap_or_default).collect()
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
