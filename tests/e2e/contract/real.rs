//! The contract's world on real Kafka, of any profile.

use std::cell::{Ref, RefCell};
use std::slice::from_ref;
use std::sync::Arc;

use kastellan_model::{Cluster, ClusterWriter, Ledger, PartitionId, Scope, TopicName};
use kastellan_tests::{Profile, TestCluster, TestTopic, block_on, wait_until};

use super::world::World;

pub struct Real<'a> {
    kafka: &'a TestCluster,
    is_kafka_4: bool,
    topics: RefCell<Vec<TestTopic<'a>>>,
}

impl<'a> Real<'a> {
    pub fn new(kafka: &'a TestCluster) -> Self {
        let is_kafka_4 = !kafka.script(&["options"]).success().stdout.contains("--version 3.");
        Self { kafka, is_kafka_4, topics: RefCell::default() }
    }

    /// The harness writes to partition 0 only.
    fn topic_of(&self, id: &PartitionId) -> Ref<'_, TestTopic<'a>> {
        Ref::map(self.topics.borrow(), |topics| topics.iter().find(|topic| topic.id(0) == *id).unwrap())
    }
}

impl Drop for Real<'_> {
    /// The cluster's reset deletes the topics, after it has cancelled the moves that would hold that up.
    fn drop(&mut self) {
        self.topics.take().into_iter().for_each(std::mem::forget);
    }
}

impl World for Real<'_> {
    fn cluster(&self) -> &dyn ClusterWriter {
        self.kafka.admin()
    }

    fn profile(&self) -> Profile {
        self.kafka.profile()
    }

    fn is_kafka_4(&self) -> bool {
        self.is_kafka_4
    }

    fn ledger(&self) -> Arc<dyn Ledger> {
        self.kafka.admin().ledger()
    }

    fn topic_with(&self, assignment: &[&[i32]], bytes_each: u64, configs: &[(&str, &str)]) -> TopicName {
        let topic = self.kafka.topic_with("contract", assignment, configs);
        topic.fill(bytes_each);
        let name = topic.name.as_str().into();
        self.topics.borrow_mut().push(topic);
        name
    }

    fn delete_topic(&self, topic: &TopicName) {
        block_on(self.kafka.admin().delete_topic(topic)).unwrap();
    }

    fn commit_transaction(&self, id: &PartitionId) {
        self.topic_of(id).write_transaction(1, 6);
    }

    fn takes_writes(&self, id: &PartitionId) -> bool {
        self.topic_of(id).takes_a_write()
    }

    fn without(&self, broker: i32, work: &dyn Fn()) {
        let _outage = self.kafka.stop(broker);
        work();
    }

    fn without_dir(&self, broker: i32, path: &str, work: &dyn Fn()) {
        let _failed = self.kafka.fail_log_dir(broker, path);
        work();
    }

    fn seeing_only(&self, topic: &TopicName, work: &dyn Fn(&dyn ClusterWriter)) {
        let user = self.kafka.user("contract");
        user.allow(&format!("--operation Describe --cluster --topic {topic}"));
        let client = user.client();
        wait_until("the ACLs to hold", || {
            block_on(client.metadata(Scope::Topics(from_ref(topic)))).is_ok()
                && block_on(client.storage(Scope::Nothing)).is_ok()
        });
        work(&client);
    }

    fn until(&self, what: &str, holds: &dyn Fn() -> bool) {
        wait_until(what, holds);
    }
}
