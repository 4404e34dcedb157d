//! Clients that produce with `acks=all` and consume, and the proof that no acknowledged record was lost.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use crate::{PATIENCE, TestTopic};

const RECORD_BYTES: usize = 1_000;

/// Each record's serial number, by partition and offset.
type Records = HashMap<(i32, i64), u64>;

/// Runs until it is finished or dropped.
pub struct Load {
    target: Target,
    stop: Arc<AtomicBool>,
    threads: Option<(JoinHandle<Acks>, JoinHandle<Records>)>,
}

#[derive(Debug)]
pub struct LoadReport {
    pub acknowledged: usize,
    /// Those of them whose offset the producer never learnt.
    pub without_offset: usize,
    /// Records that the producer gave up on.
    pub failed: usize,
    /// Records that the consumer read while the load ran.
    pub consumed_live: usize,
}

#[derive(Clone)]
struct Target {
    bootstrap: String,
    topic: String,
    partitions: i32,
    client_id: String,
}

#[derive(Debug)]
struct Ack {
    serial: u64,
    partition: i32,
    /// The producer has none for a batch that failed, and that the success of a later one proves written.
    offset: Option<i64>,
}

impl Ack {
    fn is_in(&self, stored: &Records) -> bool {
        match self.offset {
            Some(offset) => stored.get(&(self.partition, offset)) == Some(&self.serial),
            None => stored.iter().any(|(place, serial)| (place.0, *serial) == (self.partition, self.serial)),
        }
    }
}

#[derive(Default)]
struct Acks {
    /// A list, since two records share an offset once a truncation has lost the first.
    records: Vec<Ack>,
    failed: usize,
}

#[derive(Default)]
struct AckKeeper(Mutex<Acks>);

impl ClientContext for AckKeeper {}

impl ProducerContext for AckKeeper {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, serial: usize) {
        let mut acks = self.0.lock().unwrap();
        match result {
            Ok(message) => acks.records.push(Ack {
                serial: serial as u64,
                partition: message.partition(),
                offset: Some(message.offset()).filter(|it| *it >= 0),
            }),
            Err(_) => acks.failed += 1,
        }
    }
}

impl TestTopic<'_> {
    /// Records of 1,000 bytes, spread evenly over the partitions.
    pub fn load(&self, bytes_per_sec: u64) -> Load {
        self.load_as("load", bytes_per_sec)
    }

    pub fn load_as(&self, client_id: &str, bytes_per_sec: u64) -> Load {
        let target = Target {
            bootstrap: self.cluster().bootstrap().to_owned(),
            topic: self.name.clone(),
            partitions: self.ids().len() as i32,
            client_id: client_id.to_owned(),
        };
        let stop = Arc::new(AtomicBool::new(false));
        let (producing, consuming) = ((target.clone(), stop.clone()), (target.clone(), stop.clone()));
        let producer = std::thread::spawn(move || producing.0.produce(bytes_per_sec, &producing.1));
        let consumer = std::thread::spawn(move || {
            consuming.0.consume(Offset::End, |_| consuming.1.load(Ordering::Relaxed))
        });
        Load { target, stop, threads: Some((producer, consumer)) }
    }
}

impl Load {
    /// Stops the clients, and reads the topic afresh. Panics unless each acknowledged record is there.
    pub fn finish(mut self) -> LoadReport {
        let (Acks { records, failed }, live) = self.end().expect("the clients ran to the end");
        assert!(!records.is_empty(), "no record was acknowledged; {failed} failed");
        let start = Instant::now();
        let last: HashMap<_, _> = records.iter().map(|it| (it.partition, it)).collect();
        let stored = self.target.consume(Offset::Beginning, |read| {
            start.elapsed() > PATIENCE || last.values().all(|ack| ack.is_in(read))
        });
        let lost: Vec<_> = records.iter().filter(|ack| !ack.is_in(&stored)).collect();
        assert!(lost.is_empty(), "of {} acknowledged records, these are lost: {lost:?}", records.len());
        let replaced =
            live.iter().filter(|(place, serial)| stored.get(place).is_some_and(|it| it != *serial));
        assert_eq!(replaced.count(), 0, "the consumer read records that were later replaced");
        let without_offset = records.iter().filter(|it| it.offset.is_none()).count();
        LoadReport { acknowledged: records.len(), without_offset, failed, consumed_live: live.len() }
    }

    fn end(&mut self) -> Option<(Acks, Records)> {
        self.stop.store(true, Ordering::Relaxed);
        let (producer, consumer) = self.threads.take()?;
        producer.join().ok().zip(consumer.join().ok())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.end();
    }
}

impl Target {
    fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.bootstrap).set("client.id", &self.client_id);
        config.set("allow.auto.create.topics", "false");
        config
    }

    fn produce(&self, bytes_per_sec: u64, stop: &AtomicBool) -> Acks {
        let producer: BaseProducer<AckKeeper> = self
            .config()
            .set("acks", "all")
            .set("enable.idempotence", "true")
            .set("message.timeout.ms", "60000")
            .set("queue.buffering.max.messages", "5000")
            .create_with_context(AckKeeper::default())
            .unwrap();
        let mut value = [0; RECORD_BYTES];
        fastrand::fill(&mut value);
        let start = Instant::now();
        let mut serial = 0;
        while !stop.load(Ordering::Relaxed) {
            let due = (start.elapsed().as_secs_f64() * bytes_per_sec as f64) as usize / RECORD_BYTES;
            while serial < due {
                let key = (serial as u64).to_be_bytes();
                let record = BaseRecord::with_opaque_to(&self.topic, serial).key(&key).payload(&value);
                if producer.send(record.partition(serial as i32 % self.partitions)).is_err() {
                    break;
                }
                serial += 1;
            }
            producer.poll(Duration::from_millis(20));
        }
        producer.flush(PATIENCE).unwrap();
        std::mem::take(&mut producer.context().0.lock().unwrap())
    }

    fn consume(&self, from: Offset, done: impl Fn(&Records) -> bool) -> Records {
        let consumer: BaseConsumer =
            self.config().set("group.id", "load").set("enable.auto.commit", "false").create().unwrap();
        let mut partitions = TopicPartitionList::new();
        for partition in 0..self.partitions {
            partitions.add_partition_offset(&self.topic, partition, from).unwrap();
        }
        consumer.assign(&partitions).unwrap();
        let mut records = Records::new();
        while !done(&records) {
            if let Some(Ok(message)) = consumer.poll(Duration::from_millis(100))
                && let Some(Ok(key)) = message.key().map(<[u8; 8]>::try_from)
            {
                records.insert((message.partition(), message.offset()), u64::from_be_bytes(key));
            }
        }
        records
    }
}

#[test]
fn a_record_is_found_by_its_serial_and_not_by_its_place_alone() {
    let stored = Records::from([((0, 0), 1), ((0, 1), 3)]);
    let is_found = |serial, offset| Ack { serial, partition: 0, offset }.is_in(&stored);
    assert!(is_found(3, Some(1)) && is_found(3, None));
    assert!(!is_found(2, Some(1)) && !is_found(2, None));
}
