//! The command line and the demo.

mod config;
mod demo;
mod disks;
mod flags;
mod foreground;
mod help;
mod input;
mod outputs;
mod remote;
mod round_trip;
mod serving;
mod status;

use kastellan_tests::{Kastellan, MB, wait_for};
use serde_json::{Value, json};

/// Four brokers, and a topic that broker 1 should lead and does not. `plan.json` hands broker 1's replicas to 4.
fn simulated(rest_of_config: &str) -> Kastellan {
    let kastellan = Kastellan::new();
    let partition =
        |at: i32| json!({"partition": at, "replicas": [1, 2], "leader": 2, "size_bytes": 20 * MB});
    let snapshot = json!({
        "brokers": (1..=4).map(|id| json!({"id": id, "disk_bytes": 100_000 * MB})).collect::<Vec<_>>(),
        "topics": [{"name": "orders", "partitions": (0..4).map(partition).collect::<Vec<_>>()}],
    });
    let target = |at: i32| json!({"topic": "orders", "partition": at, "replicas": [4, 2]});
    kastellan.write("cluster.json", snapshot.to_string());
    kastellan.write("plan.json", json!({"partitions": (0..4).map(target).collect::<Vec<_>>()}).to_string());
    let cluster = "[clusters.test]\nsnapshot = 'cluster.json'\ndefault_jobs = false\n";
    kastellan.write(Kastellan::CONFIG, format!("{rest_of_config}\n{cluster}"));
    kastellan.env("KASTELLAN_CONFIG", Kastellan::CONFIG)
}

/// Takes over a minute, unless its throttle is raised.
const SLOW_MIGRATION: [&str; 7] =
    ["run", "migrate", "--set", "plan=plan.json", "--set", "throttle=1MiB/s", "--json"];

/// Waits until a run that another process has started is throttling, and gives its id.
fn throttling_run(kastellan: &Kastellan) -> String {
    wait_for("a throttle", || {
        let leases = kastellan.run(&["leases", "list", "--json"]).success().json();
        leases["items"][0]["run"].as_str().map(str::to_owned)
    })
}

fn show(kastellan: &Kastellan, id: &str) -> Value {
    kastellan.run(&["runs", "show", id, "--json"]).success().json()
}
