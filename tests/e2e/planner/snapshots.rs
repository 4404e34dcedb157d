//! On snapshots, where any cluster can be had.

use kastellan_tests::{Kastellan, Output};
use serde_json::{Value, json};

/// Brokers 1 to 6 in racks a, b, c, a, b, c, with two topics on the first three.
fn snapshot() -> Value {
    let brokers: Vec<_> = (0..6).map(|at| json!({"id": at + 1, "rack": &"abc"[at % 3..=at % 3]})).collect();
    let topic = |name| {
        let partition = |at: u64| {
            let replicas = [at % 3 + 1, (at + 1) % 3 + 1];
            json!({"partition": at, "replicas": replicas, "size_bytes": 1_000_000 + at * 1000, "bytes_in_per_sec": 100})
        };
        json!({"name": name, "partitions": (0..60).map(partition).collect::<Vec<_>>()})
    };
    json!({"version": 1, "brokers": brokers, "topics": [topic("logs"), topic("orders")]})
}

pub fn run(snapshot: &Value, command: &str) -> Output {
    let kastellan = Kastellan::new();
    kastellan.write("snapshot.json", snapshot.to_string());
    kastellan.run(&command.split(' ').chain(["--snapshot", "snapshot.json"]).collect::<Vec<_>>())
}

fn applied(mut snapshot: Value, plan: &Value) -> Value {
    for entry in plan["partitions"].as_array().unwrap() {
        let topic = usize::from(entry["topic"] == "orders");
        let number = entry["partition"].as_u64().unwrap() as usize;
        snapshot["topics"][topic]["partitions"][number]["replicas"] = entry["replicas"].clone();
    }
    snapshot
}

/// How many of the topic's replicas, or only of its first `depth` ones, each broker has.
fn counts(snapshot: &Value, topic: usize, depth: usize) -> [usize; 6] {
    let mut counts = [0; 6];
    for partition in snapshot["topics"][topic]["partitions"].as_array().unwrap() {
        for broker in partition["replicas"].as_array().unwrap().iter().take(depth) {
            counts[broker.as_u64().unwrap() as usize - 1] += 1;
        }
    }
    counts
}

#[test]
fn a_plan_fills_new_brokers_and_leaves_nothing_for_the_next() {
    let output = run(&snapshot(), "plan").success().says("perfectly even disks would need").says("80 -> 40");
    assert_eq!(output.stdout, run(&snapshot(), "plan --brokers 1-6").success().stdout);
    let after = applied(snapshot(), &output.json());
    for broker in 0..6 {
        assert_eq!(counts(&after, 0, 2)[broker] + counts(&after, 1, 2)[broker], 40);
        assert_eq!(counts(&after, 0, 1)[broker] + counts(&after, 1, 1)[broker], 20);
    }
    let again = run(&after, "plan").success().says("Nothing to change");
    assert_eq!(again.json(), json!({"version": 1, "partitions": []}));
}

#[test]
fn only_the_chosen_topics_move_to_a_region() {
    let mut before = snapshot();
    before["regions"] =
        json!([{"name": "hot", "brokers": [1, 2, 3]}, {"name": "cold", "brokers": [4, 5, 6]}]);
    run(&before, "plan").success().says("Nothing to change");
    let after = applied(before.clone(), &run(&before, "plan --topics lo.* --region cold").success().json());
    assert_eq!((counts(&after, 0, 2), counts(&after, 1, 2)), ([0, 0, 0, 40, 40, 40], [40, 40, 40, 0, 0, 0]));
}

#[test]
fn demoting_changes_only_the_order_of_replicas() {
    let after = applied(snapshot(), &run(&snapshot(), "plan --demote-brokers 1").success().json());
    assert_eq!(counts(&after, 0, 2), counts(&snapshot(), 0, 2));
    assert_eq!(counts(&after, 0, 1)[0] + counts(&after, 1, 1)[0], 0);
}

#[test]
fn marks_are_honoured() {
    let mut before = snapshot();
    before["marks"] = json!({"4": ["cordoned"], "5": ["demoted"]});
    let after = applied(before.clone(), &run(&before, "plan").success().json());
    assert_eq!((counts(&after, 0, 2)[3], counts(&after, 0, 1)[4]), (0, 0));
    assert!(counts(&after, 0, 2)[4] > 0);
}

#[test]
fn a_request_that_cannot_be_met_gets_a_reason_and_no_plan() {
    let mut rackless = snapshot();
    rackless["brokers"][4]["rack"] = Value::Null;
    for (snapshot, command, reason) in [
        (rackless, "plan", "none is set on broker 5"),
        (snapshot(), "plan --brokers 1,9", "the cluster has no broker 9"),
        (snapshot(), "plan --brokers 1", "more replicas than there are brokers"),
        (snapshot(), "plan --replication-factor 7", "more replicas than there are brokers"),
        (snapshot(), "plan --topics order", "no topic's whole name matches \"order\""),
        (snapshot(), "plan --topics (", "not a regular expression"),
        (snapshot(), "plan --brokers 1,x", "\"x\" in the broker list"),
    ] {
        assert_eq!(run(&snapshot, command).exits(2).says(reason).stdout, "");
    }
}

#[test]
fn a_drain_that_meets_an_offline_partition_moves_the_rest_and_fails() {
    let mut before = snapshot();
    before["brokers"][0]["alive"] = false.into();
    before["topics"][0]["partitions"][0]["replicas"] = json!([1]);
    let plan = run(&before, "plan --remove-brokers 1").exits(1).says("logs-0: cannot move").json();
    assert_eq!(counts(&applied(before.clone(), &plan), 0, 2)[0], 1);

    let failed = run(&before, "run rebalance --set remove_brokers=1 --json").exits(1).json();
    let message = failed["error"]["message"].as_str().unwrap();
    assert!(message.contains("1 partition still on broker 1: logs-0: cannot move"), "{message}");
}

#[test]
fn a_run_does_nothing_below_its_trigger_and_keeps_to_its_cap() {
    let report = |settings| {
        run(&snapshot(), &format!("run rebalance --json {settings}")).success().json()["report"].take()
    };
    assert_eq!(report("--set trigger_percent=150")["migrations"], json!([]));
    let capped = report("--set trigger_percent=50 --set max_bytes=10MB");
    let copied = capped["plan"]["bytes_to_copy"].as_u64().unwrap();
    assert!((8_000_000..=10_000_000).contains(&copied), "{copied}");
    assert_eq!(capped["migrations"][0]["failed"], 0);
}
