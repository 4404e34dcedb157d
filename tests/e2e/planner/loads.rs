//! Traffic, processors and declared capacities, from the cluster to the plan and the dry run.

use kastellan_tests::{Kastellan, MB, TestCluster};
use serde_json::{Value, json};

use super::snapshots::run;

/// Three brokers with equal disks and leaders. Broker 1 leads all that is read, and broker 2 is always its heir.
fn snapshot() -> Value {
    let partition = |at: u64| {
        let replicas = [at % 3 + 1, (at + 1) % 3 + 1, (at + 2) % 3 + 1];
        let read = if at.is_multiple_of(3) { 3 * MB } else { 0 };
        json!({"partition": at, "replicas": replicas, "size_bytes": MB, "bytes_in_per_sec": MB / 10, "bytes_out_per_sec": read})
    };
    json!({
        "brokers": [{"id": 1, "rack": "a"}, {"id": 2, "rack": "b"}, {"id": 3, "rack": "c"}],
        "topics": [{"name": "orders", "partitions": (0..54).map(partition).collect::<Vec<_>>()}],
    })
}

fn after(snapshot: &Value, figure: &str) -> Vec<f64> {
    let plan = run(snapshot, "plan --json").success().json();
    let brokers = plan["report"]["plan"]["brokers"].as_array().unwrap();
    brokers.iter().map(|broker| broker["after"][figure].as_f64().unwrap()).collect()
}

#[test]
fn a_plan_and_a_dry_run_show_the_same_traffic_worst_failure_and_bytes_across_racks() {
    for command in ["plan", "run rebalance --dry-run --verbose", "run rebalance --verbose"] {
        run(&snapshot(), command)
            .success()
            .says("57.6 MB/s -> 21.6 MB/s")
            .says("Worst failure: today, if broker 1 fails, broker 2 sends 61.2 MB/s; afterwards")
            .says("Across racks: replication of 10.8 MB/s.");
    }
    assert!(after(&snapshot(), "failover_bytes_per_sec").iter().all(|&sent| sent <= 32.4e6 * 1.05));
}

#[test]
fn a_worst_failure_that_leaves_traffic_out_is_a_lower_bound() {
    let mut before = snapshot();
    before["topics"][0]["partitions"][1]["bytes_out_per_sec"].take();
    for command in ["plan", "run rebalance --dry-run --verbose"] {
        run(&before, command).success().says("if broker 1 fails, broker 2 sends at least 61.2 MB/s");
    }
}

#[test]
fn sustained_traffic_outranks_that_of_the_moment() {
    let mut before = snapshot();
    for partition in before["topics"][0]["partitions"].as_array_mut().unwrap() {
        partition["sustained_bytes_in_per_sec"] = MB.into();
    }
    assert_eq!(after(&before, "inbound_bytes_per_sec"), [54e6; 3]);
    before["topics"][0]["partitions"][3]["bytes_out_per_sec"] = (-1).into();
    run(&before, "plan").exits(2).says("(orders-3): bytes_out_per_sec must be 0 or more");
}

#[test]
fn declared_capacities_and_busy_processors_are_limits() {
    let mut before = snapshot();
    before["capacities"] = json!({"3": {"network_bytes_per_sec": 10 * MB}});
    assert!(after(&before, "outbound_bytes_per_sec")[2] <= 10e6);
    for written in [json!("10000000"), json!(1e7)] {
        before["capacities"]["3"]["network_bytes_per_sec"] = written;
        assert!(after(&before, "outbound_bytes_per_sec")[2] <= 10e6);
    }
    run(&before, "plan").says("within the limits on traffic and processors, the plan leaves");
    before["capacities"] = json!({"3": {"network": 10 * MB}});
    run(&before, "plan").exits(2).says("network_bytes_per_sec");

    let mut before = snapshot();
    before["regions"] =
        json!([{"name": "all", "brokers": [1, 2, 3], "broker_capacity_bytes_per_sec": 2 * MB}]);
    let stopped = run(&before, "plan --demote-brokers 1").exits(1).says("past its declared capacity");
    assert!(!stopped.stderr.contains("no other replica can lead"), "{}", stopped.stderr);

    let mut before = snapshot();
    let series = |(id, percent)| json!({"metric": "broker.cpu_percent", "subject": id, "values": [percent]});
    before["metrics"] = json!([("1", 90), ("2", 70), ("3", 10)].map(series));
    let cpu = after(&before, "cpu_percent");
    assert!(cpu.iter().all(|&percent| percent <= 80.0) && cpu[0] < 60.0, "{cpu:?}");
    run(&before, "run rebalance --dry-run --verbose").success().says("CPU").says("90% -> ");
}

#[test]
fn the_config_declares_a_capacity_for_a_list_of_brokers() {
    let kastellan = Kastellan::new();
    kastellan.write("s.json", snapshot().to_string());
    let plan = |capacity: &str| {
        kastellan.write(
            "k.toml",
            format!("[clusters.c]\nsnapshot = \"s.json\"\n[clusters.c.capacity]\n{capacity}"),
        );
        kastellan.run(&["plan", "--config", "k.toml", "--json"])
    };
    let report = plan("\"1-2\" = { network = \"400MB/s\" }\n3 = { network = \"100MB/s\", cores = 4 }")
        .success()
        .json();
    assert!(
        report["report"]["plan"]["brokers"][2]["after"]["outbound_bytes_per_sec"].as_u64().unwrap() < 8 * MB
    );
    plan("\"1-2\" = { produce = \"1MB/s\" }\n2.cores = 4").exits(2).says("broker 2 has another capacity too");
    plan("one.cores = 4").exits(2).says("capacity.one");
    plan("1 = {}").exits(2).says("capacity.1: it declares nothing");
}

#[test]
fn a_healing_run_leaves_an_uneven_cluster_alone() {
    let healed =
        run(&snapshot(), "run rebalance --set heal_only=true --set heal_after=1h --json").success().json();
    assert_eq!(
        (&healed["report"]["summary"], &healed["action_count"]),
        (&json!("nothing needs healing"), &json!(0))
    );
}

#[test]
#[ignore = "needs Kafka"]
fn with_no_server_a_plan_watches_the_traffic_itself() {
    let (kafka, kastellan) = (TestCluster::shared(), Kastellan::new());
    let topic = kafka.topic("watched", [[1, 2]; 4]);
    let _load = topic.load(MB);
    let plan = |more: &[&str]| {
        let arguments = ["plan", "--json", "--topics", &topic.name, "--bootstrap-server", kafka.bootstrap()];
        kastellan.run(&[&arguments, more].concat()).success().json()["report"]["plan"]["brokers"].take()
    };
    let brokers = plan(&[]);
    let [before, after] =
        ["before", "after"].map(|when| brokers[0][when]["leader_bytes_per_sec"].as_u64().unwrap());
    assert!((MB / 2..2 * MB).contains(&before) && after < before * 2 / 3, "{brokers}");
    assert_eq!(plan(&["--measure", "0s"])[0]["before"]["leader_bytes_per_sec"], Value::Null);
}
