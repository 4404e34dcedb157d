//! An engine with its cluster, which a test moves through virtual time.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use kastellan_catalog::{Catalog, Entry};
use kastellan_config::{ClusterConfig, ClusterSource, EngineConfig};
use kastellan_model::host::{Host, HostResult};
use kastellan_model::policy::{Description, Fault, Limits, Outcome, Policy};
use kastellan_model::*;
use kastellan_records::{RunId, RunState, RunStatus};
use kastellan_sandbox::Sandbox;
use kastellan_sim::{Event, Sim, Snapshot};
use serde_json::{Value, json};

use super::rig::Rig;
use super::stores::Place;
use crate::clusters::ManagedCluster;
use crate::runs::ActiveRun;
use crate::{Connection, Parts, PolicySource, RunRequest, Runner, later};

pub const MB: u64 = 1_000_000;

/// Shared, so that `migrate` is compiled once.
pub static CATALOG: LazyLock<Arc<Catalog>> =
    LazyLock::new(|| Arc::new(Catalog::new(Arc::new(Sandbox::new(None)), None)));

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn id(topic: &str, partition: i32) -> PartitionId {
    PartitionId::new(topic, partition)
}

pub fn on(brokers: &[i32]) -> Replicas {
    brokers.iter().copied().map(BrokerId).collect()
}

/// Broker 4 is empty. Broker 1 and topic `a` have throttles from before.
pub fn small_cluster() -> Value {
    let partition = |partition: i32, replicas: [i32; 2]| json!({"partition": partition, "replicas": replicas, "size_bytes": 20 * MB});
    json!({
        "version": 1,
        "brokers": [
            {"id": 1, "rack": "a", "configs": {keys::LEADER_RATE: "777000000"}},
            {"id": 2, "rack": "b"}, {"id": 3, "rack": "c"}, {"id": 4, "rack": "a"}],
        "topics": [
            {"name": "a", "configs": {keys::LEADER_REPLICAS: "9:1", "retention.ms": "86400000", "segment.bytes": "1000000"},
             "partitions": [partition(0, [1, 2]), partition(1, [3, 2])]},
            {"name": "b", "partitions": [partition(0, [3, 1]), partition(1, [2, 3])]}],
    })
}

pub const PLAN: [(&str, i32, [i32; 2]); 4] =
    [("a", 0, [4, 2]), ("a", 1, [4, 2]), ("b", 0, [3, 4]), ("b", 1, [3, 2])];

pub fn request(policy: &str, settings: Value) -> RunRequest {
    RunRequest::new(PolicySource::Name(policy.to_owned()), serde_json::from_value(settings).unwrap())
}

/// [`PLAN`], one move at a time.
pub fn migration() -> RunRequest {
    let partitions = PLAN.map(
        |(topic, partition, replicas)| json!({"topic": topic, "partition": partition, "replicas": replicas}),
    );
    request(
        "migrate",
        json!({"plan": {"partitions": partitions}, "max_moves_per_broker": 1, "throttle": {"initial": 5 * MB}}),
    )
}

type Step = dyn Fn(Arc<dyn Host>, u8) -> BoxFuture<'static, HostResult<Option<Duration>>> + Send + Sync;

/// A policy written in a test. It is given the number of its step, and answers how long to wait, if it is not done.
struct Script(Description, Box<Step>);

#[async_trait]
impl Policy for Script {
    fn description(&self) -> &Description {
        &self.0
    }

    async fn validate(&self, _: &str, _: Limits) -> Result<Result<(), String>, Fault> {
        Ok(Ok(()))
    }

    async fn step(&self, host: Arc<dyn Host>, state: Option<&[u8]>, _: Limits) -> Result<Outcome, Fault> {
        let number = state.map_or(0, |state| state[0]);
        match self.1(host.clone(), number).await {
            _ if host.abandoned() => Err(Fault::Abandoned),
            Ok(None) => Ok(Outcome::Done { report: "{}".to_owned() }),
            Ok(Some(delay)) => Ok(Outcome::Again { delay, state: vec![number.saturating_add(1)] }),
            Err(error) => Ok(Outcome::Failed {
                code: error.code.name().to_owned(),
                message: error.message,
                report: None,
            }),
        }
    }
}

/// A request for a scripted policy, with every grant.
pub fn script<F>(step: impl Fn(Arc<dyn Host>, u8) -> F + Send + Sync + 'static) -> RunRequest
where
    F: Future<Output = HostResult<Option<Duration>>> + Send + 'static,
{
    script_named(format!("script-{}", fastrand::u64(..)), step)
}

/// Replaces any script of that name, as a new version of a policy does.
pub fn script_named<F>(
    name: String,
    step: impl Fn(Arc<dyn Host>, u8) -> F + Send + Sync + 'static,
) -> RunRequest
where
    F: Future<Output = HostResult<Option<Duration>>> + Send + 'static,
{
    let component = fastrand::u64(..).to_be_bytes();
    let policy = Script(Description::default(), Box::new(move |host, number| step(host, number).boxed()));
    CATALOG.insert(Entry::new(name.clone(), false, component.as_slice().into(), Arc::new(policy)));
    RunRequest {
        grants: Grants::of(GrantKind::ALL.iter().copied().filter(|&kind| kind != GrantKind::Hooks)),
        ..request(&name, json!({}))
    }
}

/// A scripted policy of one step.
pub fn once<F: Future<Output = HostResult<()>> + Send + 'static>(
    act: impl Fn(Arc<dyn Host>) -> F + Send + Sync + 'static,
) -> RunRequest {
    script(move |host, _| futures::TryFutureExt::map_ok(act(host), |()| None))
}

pub fn setting(topic: &str, key: &str, value: &str) -> RunRequest {
    changing(ConfigResource::Topic(topic.into()), key, Some(value))
}

pub fn changing(resource: ConfigResource, key: &str, value: Option<&str>) -> RunRequest {
    let change = ConfigChange { resource, values: [(key.to_owned(), value.map(str::to_owned))].into() };
    once(move |host| {
        let change = change.clone();
        async move { host.set_configs(change).await }
    })
}

/// Turns a call's first refusal into its error.
pub fn whole(refusals: host::Refusals) -> HostResult<()> {
    refusals.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
}

pub struct World {
    pub rig: Arc<Rig>,
    pub clock: Arc<VirtualClock>,
    pub runner: Arc<Runner>,
    pub config: EngineConfig,
    pub place: Place,
}

pub fn parts(rig: &Arc<Rig>, clock: Arc<dyn Clock>) -> Parts {
    let connection = Connection {
        cluster: rig.clone(),
        ledger: Some(rig.clone()),
        hooks: rig.clone(),
        metrics: rig.sim.clone(),
    };
    Parts {
        catalog: CATALOG.clone(),
        connector: Arc::new(connection),
        clock,
        holder: "the first machine".to_owned(),
    }
}

/// Every address leads to the simulated cluster.
pub fn at(servers: &str) -> ClusterConfig {
    ClusterConfig::new(ClusterSource::Kafka { bootstrap_servers: servers.to_owned(), command_config: None })
}

impl World {
    /// At midnight UTC at the start of Monday 5 January 2026.
    pub async fn new(snapshot: Value) -> Self {
        let clock = Arc::new(VirtualClock::new("2026-01-05T00:00:00Z".parse().unwrap()));
        let sim =
            Arc::new(Sim::new(Snapshot::parse(snapshot.to_string().as_bytes()).unwrap(), clock.clone()));
        let cluster = at("kafka-1:9092");
        let config = EngineConfig { clusters: [("test".to_owned(), cluster)].into(), ..Default::default() };
        Self::start(Rig::new(sim, Default::default()), clock, config).await
    }

    async fn start(rig: Rig, clock: Arc<VirtualClock>, config: EngineConfig) -> Self {
        let rig = Arc::new(rig);
        let runner = Runner::open(
            parts(&rig, clock.clone()),
            rig.clone(),
            config.clone(),
            crate::runner::Polling::NONE,
        )
        .await
        .unwrap();
        Self { rig, clock, runner, config, place: Place::Memory }
    }

    /// Another Kastellan on the same cluster, with an empty store.
    pub async fn other_machine(&self) -> Self {
        let rig = Rig::new(self.rig.sim.clone(), self.rig.ledger.clone());
        Self::start(rig, self.clock.clone(), self.config.clone()).await
    }

    /// Another Kastellan on the same cluster, from the backup that was taken when the journal had this many writes.
    pub async fn restored(&self, writes: usize) -> Self {
        Self::start(self.rig.restore(writes).await, self.clock.clone(), self.config.clone()).await
    }

    /// Forgets all that is not in the journal.
    pub async fn restart(&mut self) {
        self.rig.breaks.lock().crashed = false;
        let store = self.place.open().await;
        *self.rig.store.lock() = store;
        self.runner = Runner::open(
            parts(&self.rig, self.clock.clone()),
            self.rig.clone(),
            self.config.clone(),
            crate::runner::Polling::NONE,
        )
        .await
        .unwrap();
    }

    pub async fn submit(&self, request: RunRequest) -> RunId {
        crate::runs::submit(&self.runner, request).await.unwrap()
    }

    pub fn apply(&self, event: Value) {
        self.rig.sim.apply(&serde_json::from_value::<Event>(event).unwrap()).unwrap();
    }

    /// Lets time pass until `done`, or for `most`. Restarts the engine a second after each crash.
    pub async fn pass_until(&mut self, most: Duration, done: impl Fn(&Self) -> bool) -> bool {
        let end = later(self.clock.now(), most);
        for _ in 0..100_000 {
            let mut next = self.runner.tick().await;
            if self.rig.breaks.lock().crashed {
                self.restart().await;
                next = Some(self.runner.after(secs(1)));
            }
            if done(self) || self.clock.now() >= end {
                return done(self);
            }
            self.clock.set(next.unwrap_or(end).clamp(self.clock.now(), end));
        }
        panic!(
            "the engine is busy without time passing: {:?}",
            self.runner.runs.all().first().map(|run| run.status())
        );
    }

    pub async fn pass(&mut self, time: Duration) {
        self.pass_until(time, |_| false).await;
    }

    pub async fn finish(&mut self, run: RunId) -> RunStatus {
        let ended = self.pass_until(secs(30 * 86_400), |world| world.status(run).state.is_final()).await;
        assert!(ended, "{:?}\n{}", self.status(run), self.log(run));
        self.status(run)
    }

    pub async fn succeed(&mut self, run: RunId) {
        assert_eq!(
            self.finish(run).await.state,
            RunState::Succeeded,
            "{:?}\n{}",
            self.status(run),
            self.log(run)
        );
    }

    /// Plays a run that must fail, and gives its error's message.
    pub async fn refusal(&mut self, request: RunRequest) -> String {
        let run = self.submit(request).await;
        self.finish(run).await.error.unwrap_or_else(|| panic!("it was allowed:\n{}", self.log(run))).message
    }

    /// Submits the migration, and stops a second into its first copy.
    pub async fn mid_copy(&mut self, request: RunRequest) -> RunId {
        let run = self.submit(request).await;
        assert!(
            self.pass_until(secs(60), |world| world.active(run).flights.is_copying()).await,
            "{}",
            self.log(run)
        );
        self.pass(secs(1)).await;
        run
    }

    pub fn status(&self, run: RunId) -> RunStatus {
        self.rig.journal.run(run).unwrap().status
    }

    pub fn active(&self, run: RunId) -> Arc<ActiveRun> {
        self.runner.runs.get(run).unwrap_or_else(|| panic!("{:?}", self.status(run)))
    }

    pub fn log(&self, run: RunId) -> String {
        self.rig.journal.events(run).iter().map(|event| format!("{} {}\n", event.at, event.message)).collect()
    }

    pub fn cluster(&self) -> Arc<ManagedCluster> {
        self.runner.clusters.find(None, &self.runner.runs).unwrap()
    }

    pub fn leases(&self) -> Vec<crate::LeaseView> {
        crate::leases::stored_views(&self.cluster())
    }

    /// A reload that gives the cluster another name.
    pub fn rename(&mut self, name: &str) {
        let (_, cluster) = self.config.clusters.pop_first().unwrap();
        self.config.clusters.insert(name.to_owned(), cluster);
        self.runner.configure(self.config.clone()).unwrap();
    }

    /// Whether it was stored.
    pub async fn freeze(&self, reason: Option<&str>) -> bool {
        let change = |record: &mut kastellan_records::ClusterRecord| match reason {
            Some(reason) => record.freeze(reason),
            None => record.frozen = None,
        };
        self.cluster().update_shared(&*self.rig, change).await.is_ok()
    }

    /// As when someone deletes its topic.
    pub async fn delete_ledger(&self) {
        let records = self.rig.ledger.read().await.unwrap();
        self.rig
            .ledger
            .write(&records.into_iter().map(|it| (it.key, None)).collect::<Vec<_>>())
            .await
            .unwrap();
    }

    pub async fn bound(&self, run: RunId, bounds: host::RateBounds) {
        let reason = crate::runs::bound_rates(&self.runner, &self.active(run), bounds, "ops").await.unwrap();
        crate::runs::apply_bounds(&self.runner, &self.active(run), &reason).await.unwrap();
    }

    pub async fn replicas(&self) -> BTreeMap<PartitionId, Replicas> {
        let metadata = self.rig.sim.metadata(Scope::All).await.unwrap();
        metadata.partitions().map(|(id, partition)| (id, partition.replicas.clone())).collect()
    }

    /// Every config that is set on a topic or a live broker, as `topic a KEY`.
    pub async fn overrides(&self) -> BTreeMap<String, String> {
        let metadata = self.rig.sim.metadata(Scope::All).await.unwrap();
        let brokers = metadata
            .brokers
            .iter()
            .filter(|broker| broker.alive)
            .map(|broker| ConfigResource::Broker(broker.id));
        let resources: Vec<_> = brokers
            .chain(metadata.topics.iter().map(|topic| ConfigResource::Topic(topic.name.clone())))
            .collect();
        let mut overrides = BTreeMap::new();
        for (resource, configs) in resources.iter().zip(self.rig.sim.configs(&resources, &[]).await.unwrap())
        {
            let configs = configs.unwrap();
            let own = configs.0.keys().filter_map(|key| Some((key, configs.overridden(resource, key)?)));
            overrides.extend(own.map(|(key, value)| (format!("{resource} {key}"), value.to_owned())));
        }
        overrides
    }

    /// No lease, claim or unsettled action is left, and the configs are as they were.
    pub async fn assert_clean(&mut self, before: &BTreeMap<String, String>, case: &str) {
        self.pass(secs(60)).await;
        let stored = kastellan_records::Journal::recover(&*self.rig.journal).await.unwrap();
        assert!(stored.leases.is_empty() && stored.runs.is_empty(), "{case}: {stored:#?}");
        assert_eq!(self.rig.ledger.read().await.unwrap(), [], "{case}");
        assert_eq!(&self.overrides().await, before, "{case}");
    }
}

pub fn planned() -> BTreeMap<PartitionId, Replicas> {
    PLAN.iter().map(|(topic, partition, replicas)| (id(topic, *partition), on(replicas))).collect()
}
