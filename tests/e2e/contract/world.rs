//! What a case of the contract needs of either cluster: 4 brokers in racks a, b, c, a, with two directories each.

use std::sync::Arc;

use kastellan_model::{
    BrokerId, Clock, Cluster, ClusterError, ClusterResult, ConfigChange, ConfigResource, Ledger, Outcomes,
    Partition, PartitionId, Scope, SystemClock, TopicName, VirtualClock,
};
use kastellan_sim::{Event, MemoryLedger, Sim};
use kastellan_tests::{TestCluster, block_on, replicas, wait_until};
use serde_json::json;

pub trait World {
    fn cluster(&self) -> &dyn Cluster;
    fn ledger(&self) -> Arc<dyn Ledger>;
    fn topic(&self, assignment: &[&[i32]], bytes_each: u64) -> TopicName;
    /// Runs `work` while the broker is down, and known to be.
    fn without(&self, broker: i32, work: &dyn Fn());
    /// Lets time pass until the condition holds.
    fn until(&self, what: &str, holds: &dyn Fn() -> bool);

    fn partition(&self, id: &PartitionId) -> Partition {
        let metadata =
            block_on(self.cluster().metadata(Scope::Partitions(std::slice::from_ref(id)))).unwrap();
        metadata.partition(id).unwrap().clone()
    }

    fn in_scope(&self, scope: Scope<'_>) -> Vec<PartitionId> {
        let metadata = block_on(self.cluster().metadata(scope)).unwrap();
        metadata.partitions().map(|(id, _)| id).filter(|id| !id.topic.starts_with("__")).collect()
    }

    fn reassign(&self, id: &PartitionId, target: &[i32]) {
        assert_eq!(kinds(block_on(self.cluster().reassign(&[(id.clone(), replicas(target))]))), ["ok"]);
    }

    fn set(&self, resource: &ConfigResource, values: &[(&str, Option<&str>)]) {
        assert_eq!(block_on(self.cluster().alter_configs(&[change(resource, values)])), Ok(vec![Ok(())]));
    }
}

pub fn change(resource: &ConfigResource, values: &[(&str, Option<&str>)]) -> ConfigChange {
    let values = values.iter().map(|(key, value)| (key.to_string(), value.map(str::to_owned))).collect();
    ConfigChange { resource: resource.clone(), values }
}

/// The two clusters word their errors differently, and must agree on the kind.
pub fn kind<T>(result: &ClusterResult<T>) -> &'static str {
    match result {
        Ok(_) => "ok",
        Err(ClusterError::Unreachable(_)) => "unreachable",
        Err(ClusterError::NotFound(_)) => "not found",
        Err(ClusterError::Refused(_)) => "refused",
        Err(other) => panic!("{other:?}"),
    }
}

#[track_caller]
pub fn kinds<T>(outcomes: ClusterResult<Outcomes<T>>) -> Vec<&'static str> {
    outcomes.unwrap().iter().map(kind).collect()
}

pub struct Real(pub TestCluster);

impl World for Real {
    fn cluster(&self) -> &dyn Cluster {
        self.0.admin()
    }

    fn ledger(&self) -> Arc<dyn Ledger> {
        self.0.admin().ledger()
    }

    fn topic(&self, assignment: &[&[i32]], bytes_each: u64) -> TopicName {
        let topic = self.0.topic("contract", assignment);
        topic.fill(bytes_each);
        let name = topic.name.as_str().into();
        // The cluster's reset deletes it.
        std::mem::forget(topic);
        name
    }

    fn without(&self, broker: i32, work: &dyn Fn()) {
        let _outage = self.0.stop(broker);
        work();
    }

    fn until(&self, what: &str, holds: &dyn Fn() -> bool) {
        wait_until(what, holds);
    }
}

pub struct Simulated {
    sim: Sim,
    clock: Arc<VirtualClock>,
}

impl Simulated {
    pub fn new() -> Self {
        let dir = |path| json!({"path": path, "total_bytes": 1_u64 << 40});
        let broker = |id, rack| json!({"id": id, "rack": rack, "log_dirs": [dir("/data-1"), dir("/data-2")]});
        let snapshot = json!({
            "cluster_id": "simulated",
            "brokers": [broker(1, "a"), broker(2, "b"), broker(3, "c"), broker(4, "a")],
            "topics": [],
            "topic_defaults": {"retention.ms": "604800000"},
            "quotas": [],
            "quorum": {"leader": 2, "epoch": 1, "voters": [1, 2, 3]},
        });
        let clock = Arc::new(VirtualClock::new(SystemClock.now()));
        Self { sim: Sim::new(serde_json::from_value(snapshot).unwrap(), clock.clone()), clock }
    }
}

impl World for Simulated {
    fn cluster(&self) -> &dyn Cluster {
        &self.sim
    }

    fn ledger(&self) -> Arc<dyn Ledger> {
        Arc::new(MemoryLedger::default())
    }

    fn topic(&self, assignment: &[&[i32]], size_bytes: u64) -> TopicName {
        let topic: TopicName = format!("contract-{}", self.in_scope(Scope::All).len()).into();
        let replicas = assignment.iter().map(|list| replicas(list)).collect();
        let created =
            Event::TopicCreated { topic: topic.clone(), replicas, size_bytes, configs: Default::default() };
        self.sim.apply(&created).unwrap();
        topic
    }

    fn without(&self, broker: i32, work: &dyn Fn()) {
        let broker = BrokerId(broker);
        self.sim.apply(&Event::BrokerDies { broker }).unwrap();
        work();
        self.sim.apply(&Event::BrokerReturns { broker }).unwrap();
        self.until("replicas in sync", &|| self.in_scope(Scope::OutOfSync).is_empty());
    }

    fn until(&self, what: &str, holds: &dyn Fn() -> bool) {
        let mut ticks =
            std::iter::repeat_with(|| self.clock.set(self.clock.now() + chrono::Duration::seconds(1)));
        assert!(ticks.by_ref().take(180).any(|()| holds()), "waited in vain for: {what}");
    }
}
