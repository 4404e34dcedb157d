//! A simulation that a test moves through virtual time, and what the test can see of it.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use kastellan_catalog::{Catalog, Entry};
use kastellan_model::host::{Host, RateBounds};
use kastellan_model::policy::{Description, Fault, Limits, Outcome, Policy};
use kastellan_model::{BrokerId, Cluster, ConfigResource, Partition, PartitionId, Scope, keys};
use kastellan_records::{Move, RunId};
use kastellan_runtime::simulation::{Setup, Simulation};
use kastellan_runtime::{PolicySource, RunRequest};
use kastellan_sandbox::Sandbox;
use kastellan_schedule::{Windows, parse_timezone};
use kastellan_tests::block_on;
use serde_json::{Value, json};

use super::layout::Layout;

/// Shared, so that each policy is compiled once.
static CATALOG: LazyLock<Arc<Catalog>> =
    LazyLock::new(|| Arc::new(Catalog::new(Arc::new(Sandbox::new(None)), None)));

/// Longer than any policy's default patience.
const LONGEST_RUN_SECS: u64 = 2 * 86_400;

pub fn request(policy: &str, settings: Value) -> RunRequest {
    RunRequest::new(PolicySource::Name(policy.to_owned()), serde_json::from_value(settings).unwrap())
}

pub fn windows(spans: &[&str], zone: &str) -> Windows {
    let spans: Vec<_> = spans.iter().map(ToString::to_string).collect();
    Windows::parse(&spans, parse_timezone(zone).unwrap()).unwrap()
}

pub struct Trial {
    pub simulation: Simulation,
    /// The run under test.
    pub id: RunId,
}

impl Trial {
    /// At midnight UTC at the start of Monday 5 January 2026, with no run yet.
    pub fn on(layout: &Layout) -> Self {
        let setup = Setup { start: "2026-01-05T00:00:00Z".parse().unwrap(), ..Setup::default() };
        let simulation = block_on(Simulation::new(layout.snapshot(), CATALOG.clone(), setup)).unwrap();
        Self { simulation, id: RunId(0) }
    }

    /// Returns after the first step of the run, which becomes the one under test.
    pub fn start(mut self, request: RunRequest) -> Self {
        self.id = self.submit(request);
        self.pass(0);
        self
    }

    pub fn submit(&self, request: RunRequest) -> RunId {
        block_on(self.simulation.submit(request)).unwrap()
    }

    pub fn pass(&mut self, secs: u64) {
        block_on(self.simulation.pass(Duration::from_secs(secs))).unwrap();
    }

    /// Takes an event as a scenario writes it.
    #[track_caller]
    pub fn apply(&self, event: Value) {
        self.simulation.cluster().apply(&serde_json::from_value(event).unwrap()).unwrap();
    }

    pub fn pause(&self) {
        block_on(self.simulation.pause(self.id)).unwrap();
    }

    pub fn resume(&self) {
        block_on(self.simulation.resume(self.id)).unwrap();
    }

    pub fn cancel(&self, id: RunId) {
        block_on(self.simulation.cancel(id)).unwrap();
    }

    pub fn freeze(&self, frozen: bool) {
        block_on(self.simulation.freeze(frozen.then(|| "an incident".to_owned()))).unwrap();
    }

    pub fn bound_rates(&self, min_bytes_per_sec: Option<u64>, max_bytes_per_sec: Option<u64>) {
        let bounds = RateBounds { min_bytes_per_sec, max_bytes_per_sec };
        block_on(self.simulation.bound_rates(self.id, bounds)).unwrap();
    }

    /// The run, as the API shows it.
    pub fn run(&self) -> Value {
        json!(block_on(self.simulation.run(self.id)).unwrap())
    }

    pub fn has_ended(&self) -> bool {
        self.simulation.journal().run(self.id).unwrap().status.state.is_final()
    }

    /// Plays the run to its end, which must be this state.
    #[track_caller]
    pub fn end_as(&mut self, state: &str) -> Value {
        for _ in 0..LONGEST_RUN_SECS / 60 {
            if self.has_ended() {
                break;
            }
            self.pass(60);
        }
        let run = self.run();
        assert_eq!(run["state"], state, "{} {}\n{:#}", run["reason"], run["error"], run["log"]);
        run
    }

    /// The report of a run that must succeed.
    #[track_caller]
    pub fn succeed(&mut self) -> Value {
        self.end_as("succeeded")["report"].take()
    }

    /// The report of a run that must fail.
    #[track_caller]
    pub fn fail(&mut self) -> Value {
        self.end_as("failed")["report"].take()
    }

    pub fn file(&self, name: &str) -> Value {
        serde_json::from_slice(&self.simulation.journal().files(self.id)[name]).unwrap()
    }

    pub fn actions(&self, kind: &str) -> Vec<Value> {
        let actions = self.simulation.journal().actions(self.id, |action| action.kind.name() == kind);
        actions.iter().map(|action| json!(action)).collect()
    }

    /// The partitions whose moves the run has started, in order.
    pub fn started(&self) -> Vec<String> {
        self.moves().iter().map(|one| one.partition.to_string()).collect()
    }

    /// The most copies that the run has had in flight to a broker.
    pub fn most_copies_to(&self, broker: i32) -> usize {
        let mut copies = self.moves();
        copies.retain(|one| {
            one.target.contains(&BrokerId(broker)) && !one.original.contains(&BrokerId(broker))
        });
        let in_flight = |at| {
            copies
                .iter()
                .filter(|one| one.started_at <= at && one.finished_at.is_none_or(|end| at < end))
                .count()
        };
        copies.iter().map(|one| in_flight(one.started_at)).max().unwrap_or(0)
    }

    /// Each rate at which the run has let a broker receive, with its reason.
    pub fn rate_changes(&self, broker: i32) -> Vec<(u64, String)> {
        let subject = format!("{} of broker {broker}", keys::FOLLOWER_RATE);
        let change = |action: &Value| {
            let reason = action["reason"].as_str().unwrap_or_default().to_owned();
            Some((action["after"].as_str()?.parse().unwrap(), reason))
        };
        self.actions("throttle")
            .iter()
            .filter(|action| action["subject"] == subject)
            .filter_map(change)
            .collect()
    }

    /// What the cluster lets a broker receive now.
    pub fn rate(&self, broker: i32) -> Option<u64> {
        self.config(ConfigResource::Broker(BrokerId(broker)), keys::FOLLOWER_RATE)
    }

    pub fn config(&self, resource: ConfigResource, key: &str) -> Option<u64> {
        let configs = block_on(self.simulation.cluster().configs(&[resource], &[key])).unwrap().remove(0);
        configs.unwrap().value(key).map(|value| value.parse().unwrap())
    }

    /// By topic and number.
    pub fn partitions(&self) -> Vec<(PartitionId, Partition)> {
        let metadata = block_on(self.simulation.cluster().metadata(Scope::All)).unwrap();
        metadata.partitions().map(|(id, partition)| (id, partition.clone())).collect()
    }

    pub fn replicas(&self, topic: &str) -> Vec<Vec<i32>> {
        let partitions = self.partitions().into_iter().filter(|(id, _)| *id.topic == *topic);
        partitions.map(|(_, it)| it.replicas.iter().map(|broker| broker.0).collect()).collect()
    }

    /// How many partitions anyone is moving between brokers.
    pub fn moving(&self) -> usize {
        self.partitions().iter().filter(|(_, partition)| partition.is_moving()).count()
    }

    pub fn preferred_replicas_lead(&self) -> bool {
        self.partitions().iter().all(|(_, partition)| partition.leader == Some(partition.replicas[0]))
    }

    fn moves(&self) -> Vec<Move> {
        self.simulation.journal().moves(self.id)
    }
}

/// A policy of which one step loses its answer: its changes are made, and the next step gets the state from before.
/// That is how a crash looks to a policy. The engine's own tests crash it inside a step.
pub struct Crashing {
    policy: Arc<dyn Policy>,
    /// Negative once a step has been lost, or if none is to be.
    steps_left: AtomicI64,
}

impl Crashing {
    /// Makes the request run such a copy of its policy.
    pub fn wrap(request: &mut RunRequest) -> Arc<Self> {
        let PolicySource::Name(name) = &mut request.policy else { panic!("the policy has no name") };
        let policy = block_on(CATALOG.get(name)).unwrap().policy.clone();
        let crashing = Arc::new(Self { policy, steps_left: AtomicI64::new(-1) });
        *name = format!("crashing-{}", fastrand::u64(..));
        CATALOG.insert(Entry::new(name.clone(), true, name.as_bytes().into(), crashing.clone()));
        crashing
    }

    pub fn crash_after(&self, steps: i64) {
        self.steps_left.store(steps, Ordering::SeqCst);
    }

    pub fn has_crashed(&self) -> bool {
        self.steps_left.load(Ordering::SeqCst) < 0
    }
}

#[async_trait]
impl Policy for Crashing {
    fn description(&self) -> &Description {
        self.policy.description()
    }

    async fn validate(&self, settings: &str, limits: Limits) -> Result<Result<(), String>, Fault> {
        self.policy.validate(settings, limits).await
    }

    async fn step(
        &self,
        host: Arc<dyn Host>,
        state: Option<&[u8]>,
        limits: Limits,
    ) -> Result<Outcome, Fault> {
        let outcome = self.policy.step(host, state, limits).await?;
        Ok(match state {
            Some(state) if self.steps_left.fetch_sub(1, Ordering::SeqCst) == 0 => {
                Outcome::Again { delay: Duration::ZERO, state: state.to_vec() }
            }
            _ => outcome,
        })
    }
}
