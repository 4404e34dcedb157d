//! The `quotas` policy on real Kafka.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use kastellan_model::{Cluster, ClusterWriter, Scope};
use kastellan_tests::{Kastellan, MB, PATIENCE, TestCluster, TestTopic, block_on, wait_until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::json;

use super::item;

fn quotas(kafka: &TestCluster) -> Vec<String> {
    let quotas = block_on(kafka.admin().quotas()).unwrap();
    let mut lines: Vec<String> =
        quotas.iter().map(|it| format!("{}: {}={}", it.entity, it.key, it.value)).collect();
    lines.sort();
    lines
}

#[track_caller]
fn wait_for_quotas(kafka: &TestCluster, wanted: &[&str]) {
    wait_until(&format!("the quotas are {wanted:?}"), || quotas(kafka) == wanted);
}

fn kafka_configs(kafka: &TestCluster, client: &str, config: &str) {
    kafka.tool(&["configs", "--alter", "--client", client, "--add-config", config]).success();
}

#[test]
#[ignore = "needs Kafka"]
fn every_kind_of_quota_is_set_put_back_exported_and_removed() {
    let kafka = TestCluster::shared();
    let kastellan = Kastellan::on(&kafka, "[jobs.limits]\npolicy = \"quotas\"\ntrigger_settings = [\"*\"]");
    let run_as = |command: &[&str], settings: serde_json::Value| {
        kastellan.write("settings.json", settings.to_string());
        let rest = ["--settings", "settings.json", "--json", "--config", Kastellan::CONFIG];
        kastellan.run(&[command, &rest].concat()).success().json()["report"].clone()
    };
    let run = |settings| run_as(&["jobs", "run", "limits", "--wait"], settings);
    let declared = json!({"quotas": [
        {"client_id": "shop", "producer_byte_rate": "1MB/s"},
        {"user": "CN=a b,O=c", "client_id": "<default>", "consumer_byte_rate": "2MB/s", "request_percentage": 12.5},
        {"user": "<default>", "controller_mutation_rate": 5000},
        {"ip": "192.0.2.1", "connection_creation_rate": 20},
    ]});
    let foreign = "client-id other: producer_byte_rate=5";
    let all = [
        foreign,
        "client-id shop: producer_byte_rate=1000000",
        "default user: controller_mutation_rate=5000",
        "ip 192.0.2.1: connection_creation_rate=20",
        "user CN=a b,O=c, default client-id: consumer_byte_rate=2000000",
        "user CN=a b,O=c, default client-id: request_percentage=12.5",
    ];
    kafka_configs(&kafka, "other", "producer_byte_rate=5");
    run(declared.clone());
    wait_for_quotas(&kafka, &all);

    kafka_configs(&kafka, "shop", "producer_byte_rate=7");
    wait_until("the drift shows", || quotas(&kafka) != all);
    let report = run(declared);
    assert_eq!(
        item(&report["findings"], "code", "quota-drift")["subject"],
        "producer_byte_rate of client-id shop"
    );
    wait_for_quotas(&kafka, &all);

    let mut exported = run(json!({"export": true}))["settings"].clone();
    exported["mode"] = json!("report");
    let report = run(exported);
    assert_eq!((&report["declared"], &report["changes"]), (&json!(6), &json!([])));

    run(json!({"quotas": []}));
    wait_for_quotas(&kafka, &[foreign]);
    for client in ["first", "second"] {
        let report = run_as(
            &["run", "quotas"],
            json!({"quotas": [{"client_id": client, "producer_byte_rate": "9B/s"}]}),
        );
        assert_eq!(report["changes"].as_array().unwrap().len(), 1, "{report}");
    }
    run(json!({"quotas": [], "prune": true}));
    wait_for_quotas(&kafka, &[]);
}

#[test]
#[ignore = "needs Kafka"]
fn an_override_outranks_the_declared_quota_and_ends_by_itself() {
    let kafka = TestCluster::shared();
    let job = "[jobs.limits]\npolicy = \"quotas\"\ncluster = \"test\"\n\
               settings = { quotas = [{ client_id = \"shop\", producer_byte_rate = \"9kB/s\" }] }";
    let kastellan = Kastellan::on(&kafka, job);
    let server = kastellan.serve();
    server.wait_for_state(&server.trigger("limits", json!(null)), "succeeded");
    let emergency = ["override.client_id=shop", "override.producer_byte_rate=1kB/s", "override.for=10s"];
    kastellan.run(&[&["run", "quotas"][..], &emergency.map(|it| ["--set", it]).concat()].concat()).success();
    wait_for_quotas(&kafka, &["client-id shop: producer_byte_rate=1000"]);
    let run = server.wait_for_state(&server.trigger("limits", json!(null)), "succeeded");
    assert_eq!(run["report"]["changes"], json!([]));
    wait_for_quotas(&kafka, &["client-id shop: producer_byte_rate=9000"]);
}

const BUDGET: u64 = MB;
const WARM_UP: Duration = Duration::from_secs(15);
const MEASURED: Duration = Duration::from_secs(60);
const PARTITIONS: i32 = 2;

fn client(topic: &TestTopic<'_>) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", topic.cluster().bootstrap())
        .set("client.id", format!("shop.{}", topic.name));
    config
}

/// Produces as fast as the brokers let it.
pub(super) fn produce(config: &mut ClientConfig, topic: &str, stop: &AtomicBool) {
    // Large batches and no wait for followers, so that the quota is the limit even on a busy machine.
    config.set("acks", "1").set("linger.ms", "200").set("batch.size", "65536");
    config.set("queue.buffering.max.messages", "400");
    let producer: BaseProducer = config.create().unwrap();
    for partition in (0..PARTITIONS).cycle().take_while(|_| !stop.load(Relaxed)) {
        let record = BaseRecord::<(), _>::to(topic).partition(partition).payload(&[7; 10_000]);
        if producer.send(record).is_err() {
            producer.poll(Duration::from_millis(50));
        }
    }
}

/// In the producer's small batches, since a fetch is never smaller than a batch.
fn write_backlog(topic: &TestTopic<'_>) {
    let (stop, mut config, name) = (AtomicBool::new(false), client(topic), topic.name.as_str());
    std::thread::scope(|scope| {
        scope.spawn(|| produce(&mut config, name, &stop));
        let began = Instant::now();
        while topic.bytes_on(1) < 100 * MB && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(100));
        }
        stop.store(true, Relaxed);
    });
}

/// Consumes a backlog as fast as the brokers let it.
fn consume(config: &mut ClientConfig, topic: &str, bytes: &AtomicU64, stop: &AtomicBool) {
    // Kafka refuses a whole fetch that is over the quota, so large ones leave part of it unused.
    config.set("max.partition.fetch.bytes", "65536");
    let consumer: BaseConsumer =
        config.set("group.id", topic).set("enable.auto.commit", "false").create().unwrap();
    let mut partitions = TopicPartitionList::new();
    (0..PARTITIONS).for_each(|at| partitions.add_partition_offset(topic, at, Offset::Beginning).unwrap());
    consumer.assign(&partitions).unwrap();
    while !stop.load(Relaxed) {
        if let Some(Ok(message)) = consumer.poll(Duration::from_millis(100)) {
            bytes.fetch_add(message.payload_len() as u64, Relaxed);
        }
    }
}

/// What a producer and a consumer get, as shares of the budget. The sleeps are the measurement.
fn rates(topic: &TestTopic<'_>) -> [f64; 2] {
    let (stop, consumed, name) = (AtomicBool::new(false), AtomicU64::new(0), topic.name.as_str());
    let (mut producer, mut consumer) = (client(topic), client(topic));
    let totals = || {
        let storage =
            block_on(topic.cluster().admin().storage(Scope::Partitions(&topic.ids()))).unwrap_or_default();
        [topic.ids().iter().filter_map(|id| storage.size(id)).sum(), consumed.load(Relaxed)]
            .map(|bytes| bytes as f64)
    };
    std::thread::scope(|scope| {
        scope.spawn(|| produce(&mut producer, name, &stop));
        scope.spawn(|| consume(&mut consumer, name, &consumed, &stop));
        std::thread::sleep(WARM_UP);
        let before = totals();
        std::thread::sleep(MEASURED);
        let after = totals();
        stop.store(true, Relaxed);
        [0, 1].map(|at| (after[at] - before[at]) / MEASURED.as_secs_f64() / BUDGET as f64)
    })
}

#[test]
#[ignore = "needs Kafka"]
fn slow_clients_are_held_to_a_budget_before_and_after_a_leader_change() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("budgeted", [[1, 2], [2, 1]]);
    write_backlog(&topic);
    let job = format!(
        "[jobs.limits]\npolicy = \"quotas\"\ncluster = \"test\"\nschedule = \"0/5 * * * * ?\"\n\
         [[jobs.limits.settings.budgets]]\napp = \"shop\"\ntopic = \"{}\"\n\
         producer_byte_rate = {BUDGET}\nconsumer_byte_rate = {BUDGET}",
        topic.name
    );
    let kastellan = Kastellan::on(&kafka, &job);
    let _server = kastellan.serve();
    let hold = |leading_brokers: u64| {
        let line =
            |key| format!("client-id shop.{}: {key}_byte_rate={}", topic.name, BUDGET / leading_brokers);
        wait_for_quotas(&kafka, &[&line("consumer"), &line("producer")]);
        let rates = rates(&topic);
        println!("with {leading_brokers} leading, the producer and consumer got {rates:.3?} of the budget");
        assert!(rates.iter().all(|rate| (0.8..=1.2).contains(rate)), "{rates:?}");
    };
    hold(2);
    topic.reassign([[1, 2], [1, 2]]);
    block_on(kafka.admin().elect(&topic.ids())).unwrap();
    hold(1);
}
