//! Single acts of ordinary clients: writing given records, and reading in a group.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, FutureProducer, FutureRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::{PATIENCE, TestTopic, block_on, wait_until};

impl TestTopic<'_> {
    fn client_config(&self, more: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.cluster().bootstrap());
        config.extend(more.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        config
    }

    fn send(&self, producer: &BaseProducer, count: usize, bytes_each: usize) {
        let value = vec![7; bytes_each];
        for _ in 0..count {
            producer.send(BaseRecord::<(), _>::to(&self.name).partition(0).payload(&value)).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// To partition 0, in batches of up to 64 kB.
    pub fn write(&self, count: usize, bytes_each: usize) {
        let config = self.client_config(&[("batch.size", "65536"), ("enable.idempotence", "true")]);
        self.send(&config.create().unwrap(), count, bytes_each);
    }

    /// To partition 0, which then ends with a transaction marker.
    pub fn write_transaction(&self, count: usize, bytes_each: usize) {
        let end = self.offsets().1 + count as i64 + 1;
        let producer: BaseProducer =
            self.client_config(&[("transactional.id", &self.name)]).create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        self.send(&producer, count, bytes_each);
        producer.commit_transaction(PATIENCE).unwrap();
        wait_until("the marker to be written", || self.offsets().1 == end);
    }

    /// Whether partition 0 acknowledges a record with `acks=all`, at the first try.
    pub fn takes_a_write(&self) -> bool {
        let producer: FutureProducer =
            self.client_config(&[("acks", "all"), ("retries", "0")]).create().unwrap();
        block_on(producer.send(FutureRecord::<(), _>::to(&self.name).partition(0).payload("x"), PATIENCE))
            .is_ok()
    }

    /// The first offset of partition 0 and its end, as a consumer sees them.
    pub fn offsets(&self) -> (i64, i64) {
        let consumer: BaseConsumer = self.client_config(&[]).create().unwrap();
        crate::wait_for("the offsets", || consumer.fetch_watermarks(&self.name, 0, PATIENCE).ok())
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        self.client_config(&[("group.id", group), ("enable.auto.commit", "false")]).create().unwrap()
    }

    /// Commits an offset of partition 0.
    pub fn commit(&self, group: &str, offset: i64) {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(&self.name, 0, Offset::Offset(offset)).unwrap();
        let consumer = self.consumer(group);
        wait_until("the commit", || consumer.commit(&offsets, CommitMode::Sync).is_ok());
    }

    /// A member of the consumer protocol that subscribes to every topic whose name starts with this one's.
    pub fn pattern_member(&self, group: &str) -> impl Sized + use<> {
        let config = self.client_config(&[("group.id", group), ("group.protocol", "consumer")]);
        join(config.create().unwrap(), &format!("^{}.*", self.name))
    }

    /// A member that holds the topic's partitions and commits nothing, until it is dropped.
    pub fn member(&self, group: &str) -> impl Sized + use<> {
        join(self.consumer(group), &self.name)
    }
}

fn join(consumer: BaseConsumer, subscription: &str) -> BaseConsumer {
    consumer.subscribe(&[subscription]).unwrap();
    wait_until("an assignment", || {
        consumer.poll(Duration::from_millis(100));
        consumer.assignment().unwrap().count() > 0
    });
    consumer
}
