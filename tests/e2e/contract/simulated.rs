//! The contract's world on the simulator, set up like each profile of `scripts/kafka`.

use std::sync::Arc;

use kastellan_model::{
    BrokerId, Clock, ClusterWriter, Ledger, PartitionId, Scope, SystemClock, TopicName, VirtualClock,
};
use kastellan_sim::snapshot::Records;
use kastellan_sim::{Event, MemoryLedger, Sim};
use kastellan_tests::{Profile, replicas};
use serde_json::json;

use super::world::World;

pub struct Simulated {
    sim: Sim,
    clock: Arc<VirtualClock>,
    profile: Profile,
}

impl Simulated {
    pub fn new(profile: Profile) -> Self {
        let dir = |path| json!({"path": path, "total_bytes": 1_u64 << 40});
        let broker = |id, rack| json!({"id": id, "rack": rack, "log_dirs": [dir("/data-1"), dir("/data-2")]});
        let mut snapshot = json!({
            "cluster_id": "simulated",
            "brokers": [broker(1, "a"), broker(2, "b"), broker(3, "c"), broker(4, "a")],
            "topics": [],
            "topic_defaults": {"retention.ms": "604800000"},
            "quotas": [],
            "elr": profile != Profile::ZooKeeper,
        });
        match profile {
            Profile::Basic => snapshot["quorum"] = json!({"leader": 2, "epoch": 1, "voters": [1, 2, 3]}),
            Profile::Production => {
                snapshot["quorum"] = json!({"leader": 12, "epoch": 1, "voters": [11, 12, 13]});
                snapshot["cluster_configs"] = json!({"min.insync.replicas": "2"});
            }
            Profile::ZooKeeper => snapshot["zookeeper"] = json!(true),
        }
        let clock = Arc::new(VirtualClock::new(SystemClock.now()));
        Self { sim: Sim::new(serde_json::from_value(snapshot).unwrap(), clock.clone()), clock, profile }
    }

    fn during(&self, fault: &Event, repair: &Event, work: &dyn Fn()) {
        self.sim.apply(fault).unwrap();
        work();
        self.sim.apply(repair).unwrap();
        self.until("replicas in sync", &|| self.in_scope(Scope::OutOfSync).is_empty());
    }
}

impl World for Simulated {
    fn cluster(&self) -> &dyn ClusterWriter {
        &self.sim
    }

    fn profile(&self) -> Profile {
        self.profile
    }

    fn is_kafka_4(&self) -> bool {
        self.profile != Profile::ZooKeeper
    }

    fn ledger(&self) -> Arc<dyn Ledger> {
        Arc::new(MemoryLedger::default())
    }

    fn topic_with(&self, assignment: &[&[i32]], size_bytes: u64, configs: &[(&str, &str)]) -> TopicName {
        let topic: TopicName = format!("contract-{}", self.in_scope(Scope::All).len()).into();
        let replicas = assignment.iter().map(|list| replicas(list)).collect();
        let configs = configs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        self.sim.apply(&Event::TopicCreated { topic: topic.clone(), replicas, size_bytes, configs }).unwrap();
        topic
    }

    fn delete_topic(&self, topic: &TopicName) {
        self.sim.apply(&Event::TopicDeleted { topic: topic.clone() }).unwrap();
    }

    fn commit_transaction(&self, id: &PartitionId) {
        let one = Records { count: 1, ..Records::default() };
        for records in [Records { bytes: Some(74.0), ..one }, Records { marker: true, ..one }] {
            let written = Event::RecordsWritten { topic: id.topic.clone(), partition: id.partition, records };
            self.sim.apply(&written).unwrap();
        }
    }

    /// A simulator remembers every refusal, so a copy of it tells of the present.
    fn takes_writes(&self, id: &PartitionId) -> bool {
        !Sim::new(self.sim.snapshot(), self.clock.clone()).refused_writes().contains(id)
    }

    fn without(&self, broker: i32, work: &dyn Fn()) {
        let broker = BrokerId(broker);
        self.during(&Event::BrokerDies { broker }, &Event::BrokerReturns { broker }, work);
    }

    fn without_dir(&self, broker: i32, path: &str, work: &dyn Fn()) {
        let (broker, dir) = (BrokerId(broker), path.to_owned());
        self.during(
            &Event::LogDirFails { broker, dir: dir.clone() },
            &Event::LogDirRecovers { broker, dir },
            work,
        );
    }

    fn seeing_only(&self, seen: &TopicName, work: &dyn Fn(&dyn ClusterWriter)) {
        let mut snapshot = self.sim.snapshot();
        snapshot.topics.iter_mut().for_each(|topic| topic.hidden = topic.name != *seen);
        work(&Sim::new(snapshot, self.clock.clone()));
    }

    fn until(&self, what: &str, holds: &dyn Fn() -> bool) {
        let mut ticks =
            std::iter::repeat_with(|| self.clock.set(self.clock.now() + chrono::Duration::seconds(1)));
        assert!(ticks.by_ref().take(180).any(|()| holds()), "waited in vain for: {what}");
    }
}
