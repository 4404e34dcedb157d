//! Quota overrides on real Kafka with no server, judged by `kafka-configs` and by what a producer gets.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use kastellan_model::Cluster;
use kastellan_tests::{Kastellan, MB, Process, TestCluster, block_on, wait_until};
use rdkafka::ClientConfig;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::quotas::produce;

/// Whom Kafka takes a client for that has not logged in.
const USER: &str = "ANONYMOUS";

fn alter(kafka: &TestCluster, entity: &[&str], rate: u64) {
    let (config, before) = (format!("producer_byte_rate={rate}"), block_on(kafka.admin().quotas()).unwrap());
    kafka.tool(&[&["configs", "--alter", "--add-config", &config], entity].concat()).success();
    wait_until("the quota shows", || block_on(kafka.admin().quotas()).unwrap() != before);
}

/// The rates that `kafka-configs` shows for entities with both a user and a client id, lowest first.
fn rates_of_pairs(kafka: &TestCluster) -> Vec<u64> {
    let shown = kafka.tool(&["configs", "--describe", "--entity-type", "users", "--entity-type", "clients"]);
    let rate =
        |line: &str| Some(line.split_once("producer_byte_rate=")?.1.trim().parse::<f64>().unwrap() as u64);
    let mut rates: Vec<u64> = shown.success().stdout.lines().filter_map(rate).collect();
    rates.sort();
    rates
}

fn start(kastellan: &Kastellan, settings: Value) -> Process {
    kastellan.write("settings.json", settings.to_string());
    kastellan.spawn(&[
        "run",
        "quotas",
        "--settings",
        "settings.json",
        "--json",
        "--config",
        Kastellan::CONFIG,
    ])
}

fn hold(kastellan: &Kastellan, (kind, name): (&str, &str), rate: u64, period: &str) -> Process {
    let run = start(kastellan, json!({"override": {kind: name, "producer_byte_rate": rate, "for": period}}));
    run.wait_for_output("stays to end the override");
    run
}

#[test]
#[ignore = "needs Kafka"]
fn slow_an_override_blocks_no_migration_and_survives_another_folders_run() {
    let kafka = TestCluster::shared();
    let (on_call, other) = (Kastellan::on(&kafka, ""), Kastellan::on(&kafka, ""));
    alter(&kafka, &["--user", "etl", "--client-defaults"], 100 * MB);
    let held = hold(&on_call, ("user", "etl"), 100_000, "1h");

    let declared = json!([{"user": "etl", "client_id": "<default>", "producer_byte_rate": 50 * MB}]);
    start(&other, json!({"quotas": declared, "prune": true})).wait().success();
    let topic = kafka.topic("moved", [[1, 2]]);
    other.write("plan.json", topic.plan([[4, 2]]).to_string());
    other.run(&["run", "migrate", "--set", "plan=plan.json", "--config", Kastellan::CONFIG]).success();
    assert_eq!(rates_of_pairs(&kafka), [100_000]);

    alter(&kafka, &["--user", "etl"], 7);
    let listed = other.run(&["leases", "list", "--json", "--config", Kastellan::CONFIG]).success().json();
    assert_eq!(super::item(&listed["items"], "resource", "user etl")["value"], "7");

    held.signal(Signal::INT);
    held.wait().success();
    assert_eq!(rates_of_pairs(&kafka), [50 * MB]);
}

#[test]
#[ignore = "needs Kafka"]
fn an_override_ends_on_time_with_no_server_even_if_its_command_is_killed() {
    let kafka = TestCluster::shared();
    let (on_call, other) = (Kastellan::on(&kafka, ""), Kastellan::on(&kafka, ""));
    let quotas = || block_on(kafka.admin().quotas()).unwrap();
    let brief = json!({"override": {"user": "etl", "producer_byte_rate": MB, "for": "1s"}});
    assert_eq!(start(&on_call, brief).wait().success().json()["actions"][0]["outcome"], "applied");
    assert_eq!(quotas(), []);

    let killed = start(&on_call, json!({"override": {"user": "etl", "producer_byte_rate": MB, "for": "8s"}}));
    wait_until("the override", || !quotas().is_empty());
    killed.kill();
    let _server = other.serve();
    wait_until("the server to end it", || quotas().is_empty());
    // If the kill came before the write was confirmed, the lease stays pending for as long as that may still land.
    wait_until("the lease to go", || {
        on_call.run(&["leases", "list"]).success().stdout.contains("There are no leases")
    });
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_producer_is_held_to_an_override_that_another_quota_would_outrank() {
    const LIMIT: u64 = 100_000;
    const WARM_UP: Duration = Duration::from_secs(15);
    const MEASURED: Duration = Duration::from_secs(30);
    let kafka = TestCluster::shared();
    let kastellan = Kastellan::on(&kafka, "");
    let topics = ["named", "bystander"].map(|name| kafka.topic(name, [[1], [1]]));
    alter(&kafka, &["--user", USER, "--client-defaults"], 10 * LIMIT);

    // What the client ids `named` and `bystander` get, in limits. The sleeps are the measurement.
    let rates = || {
        let stop = AtomicBool::new(false);
        std::thread::scope(|scope| {
            for (topic, id) in topics.iter().zip(["named", "bystander"]) {
                let (mut config, name, stop) = (ClientConfig::new(), topic.name.as_str(), &stop);
                config.set("bootstrap.servers", kafka.bootstrap()).set("client.id", id);
                scope.spawn(move || produce(&mut config, name, stop));
            }
            std::thread::sleep(WARM_UP);
            let before = topics.each_ref().map(|topic| topic.bytes_on(1));
            std::thread::sleep(MEASURED);
            let after = topics.each_ref().map(|topic| topic.bytes_on(1));
            stop.store(true, Relaxed);
            [0, 1].map(|at| (after[at] - before[at]) as f64 / MEASURED.as_secs_f64() / LIMIT as f64)
        })
    };
    for (entity, bystander_is_bound) in [(("client_id", "named"), false), (("user", USER), true)] {
        let held = hold(&kastellan, entity, LIMIT, "1h");
        let rates = rates();
        println!("under an override of {entity:?}, the producers got {rates:.2?} times its limit");
        assert_eq!(rates.map(|rate| rate < 1.5), [true, bystander_is_bound], "{rates:?}");
        assert!(rates[0] > 0.5, "{rates:?}");
        held.terminate().success();
        assert_eq!(rates_of_pairs(&kafka), [10 * LIMIT]);
    }
}
