//! A cluster that `scripts/kafka` runs, held by one test at a time.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kastellan_kafka::{Kafka, OWN_TOPIC_PREFIX};
use kastellan_model::keys::MIN_ISR;
use kastellan_model::{
    BrokerId, Cluster, ClusterError, ClusterResult, ClusterWriter, ConfigChange, ConfigResource, Metadata,
    PartitionId, QuotaChange, Scope,
};

use crate::topic::TEST_TOPIC_MARK;
use crate::wait::clean_up;
use crate::{Output, block_on, repository, wait_until};

/// Every value that is set on a topic, a broker or the cluster itself, as `"broker 1: KEY"` or `"topic NAME: KEY"`.
pub type Overrides = BTreeMap<String, String>;

/// A private cluster's ports lie this far above the shared one's.
const PRIVATE_PORTS: u16 = 100;

/// The kinds of cluster that `scripts/kafka --help` describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Basic,
    Production,
    ZooKeeper,
}

pub struct TestCluster {
    port: u16,
    profile: Profile,
    private: bool,
    bootstrap: String,
    admin: Kafka,
    _turn: MutexGuard<'static, ()>,
}

impl TestCluster {
    /// The cluster of `scripts/kafka up`: 4 brokers in racks a, b, c, a, cleared of what earlier tests left.
    pub fn shared() -> Self {
        let cluster = Self::at(shared_port(), None);
        cluster.reset();
        cluster
    }

    /// The shared cluster if it was started with these options of `scripts/kafka up`, and else a private one.
    pub fn with(options: &str) -> Self {
        let has = script(shared_port(), &["options"]).stdout;
        if options.split("--").all(|option| has.contains(option.trim())) {
            Self::shared()
        } else {
            Self::private(options)
        }
    }

    /// For the tests in the module `production`, for which `scripts/test` starts one shared cluster.
    pub fn production() -> Self {
        Self::with("--profile production")
    }

    /// A new cluster, with these options of `scripts/kafka up`, which ends with the test.
    pub fn private(options: &str) -> Self {
        Self::at(shared_port() + PRIVATE_PORTS, Some(options))
    }

    fn at(port: u16, options: Option<&str>) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut arguments = vec!["bootstrap"];
        if let Some(options) = options {
            script(port, &["down"]).success();
            arguments = ["up"].into_iter().chain(options.split_whitespace()).collect();
        }
        let started = script(port, &arguments);
        if options.is_some() && started.code != Some(0) {
            script(port, &["down"]);
        }
        let bootstrap = started.success().stdout.trim().to_owned();
        let admin = Kafka::new(&bootstrap, None).unwrap();
        let profile = match script(port, &["options"]).success().stdout.split(' ').nth(1) {
            Some("basic") => Profile::Basic,
            Some("production") => Profile::Production,
            Some("zookeeper") => Profile::ZooKeeper,
            other => panic!("scripts/kafka names an unknown profile: {other:?}"),
        };
        Self { port, profile, private: options.is_some(), bootstrap, admin, _turn: turn }
    }

    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// The nodes that are no brokers: a production cluster's controllers, or ZooKeeper.
    pub fn dedicated_nodes(&self) -> Vec<i32> {
        let dir = self.dir();
        (11..).take_while(|node: &i32| dir.join(node.to_string()).exists()).collect()
    }

    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// Broker 1's port. `scripts/kafka --help` says what lies above it.
    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn brokers(&self) -> impl Iterator<Item = i32> + use<> {
        1..=self.bootstrap.split(',').count() as i32
    }

    /// Where a broker serves Prometheus, in a cluster with `--jmx`.
    pub fn metrics_url(&self, broker: i32) -> String {
        format!("http://127.0.0.1:{}/metrics", i32::from(self.port) + 20 + broker - 1)
    }

    /// The folder with the cluster's data, logs and certificates.
    pub fn dir(&self) -> PathBuf {
        self.script(&["dir"]).success().stdout.trim().into()
    }

    /// For [`block_on`].
    pub fn admin(&self) -> &Kafka {
        &self.admin
    }

    pub fn script(&self, arguments: &[&str]) -> Output {
        script(self.port, arguments)
    }

    /// Runs one of Kafka's own tools, such as `["reassign", "--list"]`.
    pub fn tool(&self, arguments: &[&str]) -> Output {
        self.script(&[&["tool"], arguments].concat())
    }

    #[track_caller]
    pub fn metadata(&self, scope: Scope<'_>) -> Metadata {
        block_on(self.admin.metadata(scope)).unwrap()
    }

    /// The partitions that are moving now.
    #[track_caller]
    pub fn moving(&self) -> Vec<PartitionId> {
        self.metadata(Scope::Moving).partitions().map(|(id, _)| id).collect()
    }

    /// `None` removes the override. Those of brokers are removed when the test ends.
    #[track_caller]
    pub fn set_config(&self, resource: ConfigResource, key: &str, value: Option<&str>) {
        let change = ConfigChange { resource, values: [(key.to_owned(), value.map(str::to_owned))].into() };
        all(block_on(self.admin.alter_configs(&[change])));
    }

    #[track_caller]
    pub fn set_broker_config(&self, broker: i32, key: &str, value: &str) {
        self.set_config(ConfigResource::Broker(BrokerId(broker)), key, Some(value));
    }

    /// Leaves out dead brokers, and internal topics, which come and go.
    #[track_caller]
    pub fn overrides(&self) -> Overrides {
        let metadata = self.metadata(Scope::All);
        let topics = metadata.topics.iter().filter(|topic| !topic.internal);
        let topics = topics.map(|topic| ConfigResource::Topic(topic.name.clone()));
        let changes = self.overrides_of(broker_resources(&metadata).chain(topics).collect());
        let mut overrides = Overrides::new();
        for ConfigChange { resource, values } in changes {
            overrides.extend(
                values.into_iter().map(|(key, value)| (format!("{resource}: {key}"), value.unwrap())),
            );
        }
        overrides
    }

    /// The part of [`Self::overrides`] that throttles replication.
    #[track_caller]
    pub fn throttles(&self) -> Overrides {
        let is_throttle = |name: &str| kastellan_model::keys::THROTTLES.iter().any(|key| name.ends_with(key));
        self.overrides().into_iter().filter(|(name, _)| is_throttle(name)).collect()
    }

    #[track_caller]
    fn overrides_of(&self, resources: Vec<ConfigResource>) -> Vec<ConfigChange> {
        let configs = all(block_on(self.admin.configs(&resources, &[])));
        let changes = resources.into_iter().zip(configs).map(|(resource, configs)| {
            let own = configs.0.into_iter().filter(|(_, entry)| entry.source == resource.own_source());
            let values = own.map(|(key, entry)| (key, Some(entry.value.unwrap_or_default()))).collect();
            ConfigChange { resource, values }
        });
        changes.filter(|change| !change.values.is_empty()).collect()
    }

    /// For a test that times a copy, or must catch one in flight that is smaller than 11 s of its rate.
    /// A broker averages from its oldest throttled bytes of the last 11 s, so after an earlier test's copy
    /// it lets all of the budget since then through at once.
    pub fn wait_until_earlier_copies_are_forgotten(&self) {
        std::thread::sleep(Duration::from_secs(12));
    }

    /// Waits until every broker is alive and every replica in sync.
    #[track_caller]
    pub fn wait_until_healthy(&self) {
        wait_until("a healthy cluster", || {
            block_on(self.admin.metadata(Scope::OutOfSync)).is_ok_and(|metadata| {
                metadata.topics.is_empty() && self.brokers().all(|broker| metadata.is_alive(BrokerId(broker)))
            })
        });
    }

    /// Starts dead nodes, removes the tests' topics, the ledger, moves, broker overrides and quotas, and
    /// restores internal leaders.
    pub fn reset(&self) {
        self.script(&["start"]).success();
        // In ZooKeeper mode, a topic is not deleted while it moves.
        all(block_on(self.admin.cancel(&self.moving())));
        for topic in self.metadata(Scope::All).topics {
            if topic.name.starts_with(OWN_TOPIC_PREFIX) || topic.name.contains(TEST_TOPIC_MARK) {
                // A broker that is deleting thousands of logs is slow to show the next change.
                wait_until("a topic to be deleted", || {
                    match block_on(self.admin.delete_topic(&topic.name)) {
                        Ok(()) | Err(ClusterError::NotFound(_)) => true,
                        Err(ClusterError::Unreachable(_)) => false,
                        Err(error) => panic!("{error}"),
                    }
                });
            }
        }
        self.wait_until_healthy();

        let metadata = self.metadata(Scope::All);
        let mut changes = self.overrides_of(broker_resources(&metadata).collect());
        for change in &mut changes {
            // Kafka 4 sets this one itself, and does not let it go.
            let min_isr = change.values.remove(MIN_ISR).flatten();
            change.values.values_mut().for_each(|value| *value = None);
            let default = if self.profile == Profile::Production { "2" } else { "1" };
            if min_isr.is_some_and(|min_isr| min_isr != default) {
                change.values.insert(MIN_ISR.to_owned(), Some(default.to_owned()));
            }
        }
        changes.retain(|change| !change.values.is_empty());
        all(block_on(self.admin.alter_configs(&changes)));

        let quotas = block_on(self.admin.quotas()).unwrap().into_iter();
        let quotas: Vec<_> =
            quotas.map(|quota| QuotaChange { entity: quota.entity, key: quota.key, value: None }).collect();
        all(block_on(self.admin.alter_quotas(&quotas)));

        let astray = metadata
            .partitions()
            .filter(|(_, partition)| partition.leader != partition.replicas.first().copied());
        all(block_on(self.admin.elect(&astray.map(|(id, _)| id).collect::<Vec<_>>())));
    }
}

impl Drop for TestCluster {
    fn drop(&mut self) {
        clean_up(|| if self.private { drop(self.script(&["down"]).success()) } else { self.reset() });
    }
}

fn broker_resources(metadata: &Metadata) -> impl Iterator<Item = ConfigResource> {
    let alive = metadata.brokers.iter().filter(|broker| broker.alive);
    alive.map(|broker| ConfigResource::Broker(broker.id)).chain([ConfigResource::Cluster])
}

/// Unwraps a call and each of its outcomes.
#[track_caller]
pub(crate) fn all<T>(outcomes: ClusterResult<Vec<ClusterResult<T>>>) -> Vec<T> {
    outcomes.and_then(|outcomes| outcomes.into_iter().collect()).unwrap()
}

fn shared_port() -> u16 {
    std::env::var("KASTELLAN_KAFKA_PORT")
        .map_or(19092, |port| port.parse().expect("KASTELLAN_KAFKA_PORT is a port"))
}

fn script(port: u16, arguments: &[&str]) -> Output {
    let mut command = Command::new(repository("scripts/kafka"));
    command.args(arguments).env("KASTELLAN_KAFKA_PORT", port.to_string());
    Output::of(command)
}
