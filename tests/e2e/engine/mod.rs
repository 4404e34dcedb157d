//! The engine on real Kafka: its main jobs, and what happens when it, a policy or the cluster fails.

mod bad_input;
mod leaders;
mod ledger;
mod migration;
mod names;
mod policy_faults;
mod probe;

use kastellan_model::keys;
use kastellan_tests::{Kastellan, Overrides, Server, TestCluster, TestTopic, wait_until};
use serde_json::{Value, json};

/// A job that takes all of its settings from the trigger.
pub const MOVE_JOB: &str =
    "[jobs.move]\npolicy = \"migrate\"\ncluster = \"test\"\ntrigger_settings = [\"*\"]\n";

/// A topic with a replica of each partition on broker 1, and a cluster with throttles that someone else has set.
pub struct Migration<'a> {
    topic: TestTopic<'a>,
    targets: Vec<[i32; 2]>,
    before: Overrides,
}

impl<'a> Migration<'a> {
    pub fn new(kafka: &'a TestCluster, partitions: usize, bytes_each: u64) -> Self {
        let layout = |broker| [[broker, 2], [3, broker]].into_iter().cycle().take(partitions);
        let earlier = [(keys::FOLLOWER_REPLICAS, "0:3"), (keys::RETENTION_MS, "864000000")];
        let topic = kafka.topic_with("orders", layout(1), &earlier);
        topic.fill(bytes_each);
        kafka.set_broker_config(1, keys::LEADER_RATE, "77000000");
        kafka.set_broker_config(4, keys::FOLLOWER_RATE, "66000000");
        Self { topic, targets: layout(4).collect(), before: kafka.overrides() }
    }

    /// Moves broker 1's replicas to the empty broker 4.
    pub fn settings(&self, rate: &str) -> Value {
        json!({"plan": self.topic.plan(&self.targets), "throttle": {"initial": rate}, "max_moves_per_broker": 3})
    }

    pub fn trigger(&self, server: &Server, rate: &str) -> String {
        server.trigger("move", json!({"settings": self.settings(rate)}))
    }

    pub fn wait_until_copying(&self) {
        wait_until("the copy to begin", || self.topic.bytes_on(4) > 0);
        assert!(!self.topic.cluster().moving().is_empty(), "the copy ended too soon for this test");
        assert_ne!(self.topic.cluster().overrides(), self.before, "the copy is not throttled");
    }

    #[track_caller]
    pub fn assert_done(&self) {
        assert_eq!(self.topic.replicas(), self.targets);
        assert_eq!(self.topic.leaders(), self.targets.iter().map(|target| target[0]).collect::<Vec<_>>());
        assert_eq!(self.topic.cluster().overrides(), self.before);
    }
}

/// Runs a command on the cluster of the installation's config.
fn on_cluster(kastellan: &Kastellan, arguments: &[&str]) -> kastellan_tests::Output {
    kastellan.run(&[arguments, &["--config", Kastellan::CONFIG]].concat())
}

fn list<'a>(json: &'a Value, key: &str) -> &'a [Value] {
    json[key].as_array().unwrap_or_else(|| panic!("no list {key} in {json:#}"))
}
