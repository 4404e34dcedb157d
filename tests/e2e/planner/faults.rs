//! Plans and drains on snapshots of clusters that are not at their best.

use kastellan_tests::{Kastellan, Output};
use serde_json::{Value, json};

use super::snapshots::run;

const GB: u64 = 1_000_000_000;

/// Brokers from 1 up, one for each letter, which is its rack, and one topic `t` with partitions of 1 GB.
fn cluster(racks: &str, partitions: &[&[i32]]) -> Value {
    let brokers: Vec<_> =
        (1..).zip(racks.chars()).map(|(id, rack)| json!({"id": id, "rack": rack})).collect();
    json!({"brokers": brokers, "topics": [topic("t", partitions)]})
}

fn topic(name: &str, partitions: &[&[i32]]) -> Value {
    let partition = |(at, replicas)| json!({"partition": at, "replicas": replicas, "size_bytes": GB});
    json!({"name": name, "partitions": partitions.iter().enumerate().map(partition).collect::<Vec<_>>()})
}

/// Each changed partition's number and its brokers, sorted.
fn changes(plan: Output) -> Vec<(i64, Vec<i32>)> {
    let change = |entry: &Value| {
        let mut replicas: Vec<i32> = serde_json::from_value(entry["replicas"].clone()).unwrap();
        replicas.sort_unstable();
        (entry["partition"].as_i64().unwrap(), replicas)
    };
    plan.json()["partitions"].as_array().unwrap().iter().map(change).collect()
}

/// The report of `rebalance` with these settings, which must end with this exit code.
#[track_caller]
fn report(snapshot: &Value, settings: &str, exit: i32) -> Value {
    run(snapshot, format!("run rebalance --json {settings}").trim_end()).exits(exit).json()["report"].take()
}

#[track_caller]
fn assert_says(report: &Value, text: &str) {
    assert!(report["summary"].as_str().unwrap().contains(text), "{report}");
}

#[test]
fn a_partition_below_its_min_isr_is_left_alone_unless_its_broker_is_drained() {
    let mut before = cluster("aa", &[&[1], &[1]]);
    before["topics"][0]["configs"] = json!({"min.insync.replicas": "2"});
    let plan = run(&before, "plan").success().says("t-0, t-1: not moved").says("min.insync.replicas");
    assert_eq!(changes(plan), []);
    let drain = run(&before, "plan --remove-brokers 1").success().says("Kafka's own tool");
    assert_eq!(changes(drain), [(0, vec![2]), (1, vec![2])]);
}

#[test]
fn a_replica_in_a_failed_directory_is_replaced_or_the_run_fails() {
    let with_failed_dir = |racks| {
        let mut before = cluster(racks, &[&[1, 2, 3], &[3, 1, 2]]);
        before["brokers"][2]["log_dirs"] = json!([{"path": "/good"}, {"path": "/bad", "offline": true}]);
        before["topics"][0]["partitions"][0]["logs"] = json!([{"broker": 3, "dir": "/bad"}]);
        before
    };
    let plan = run(&with_failed_dir("abcc"), "plan").success().says("/bad of broker 3");
    assert_eq!(changes(plan)[0], (0, vec![1, 2, 4]));
    assert_eq!(report(&with_failed_dir("abcc"), "", 0)["plan"]["replicas_copied"], 1);
    assert_says(&report(&with_failed_dir("abc"), "", 1), "1 partition still in a failed log directory: t-0");
}

#[test]
fn a_plan_names_the_emptiest_directory_that_may_be_used() {
    let mut before = cluster("aa", &[&[1]]);
    let dir = |path, used: u64| json!({"path": path, "total_bytes": 10 * GB, "used_bytes": used * GB});
    before["brokers"][1]["log_dirs"] = json!([dir("/full", 8), dir("/free", 1)]);
    let entry =
        |before: &Value| run(before, "plan --remove-brokers 1").success().json()["partitions"][0].take();
    assert_eq!(entry(&before)["log_dirs"], json!(["/free"]));
    before["brokers"][1]["log_dirs"][0] = dir("/empty", 0);
    assert_eq!(entry(&before)["log_dirs"], json!(["/empty"]));
    before["brokers"][1]["log_dirs"] = json!([dir("/full", 8), dir("/free", 1)]);
    before["brokers"][1]["log_dirs"][1]["cordoned"] = true.into();
    run(&before, "plan --remove-brokers 1").exits(1).says("t-0: a replica fits on no disk");
}

#[test]
fn no_list_names_a_broker_that_kafka_has_cordoned() {
    let mut before = cluster("aaaa", &[&[1, 2], &[1], &[2]]);
    before["brokers"][1]["configs"] = json!({"cordoned.log.dirs": "*"});
    let plan = changes(run(&before, "plan --remove-brokers 1").success().says("broker 2: cordoned in Kafka"));
    assert!(plan.len() == 2 && plan[0] == (0, vec![3, 4]) && plan[1].1 != [2], "{plan:?}");
    assert_says(&report(&before, "--set remove_brokers=1", 0), "broker 1 would be empty");

    let kastellan = Kastellan::new();
    kastellan.write("snapshot.json", before.to_string());
    kastellan.write("topics.json", r#"{"version": 1, "topics": [{"topic": "t"}]}"#);
    let generate = "reassign --generate --json --topics-to-move-json-file topics.json --broker-list 1,2,3,4 \
                    --snapshot snapshot.json";
    let plans = kastellan.run(&generate.split(' ').collect::<Vec<_>>()).success().json();
    let proposed = plans["proposed"]["partitions"].as_array().unwrap();
    assert_eq!(proposed.iter().map(|entry| &entry["partition"]).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_dead_brokers_replicas_leave_their_region_to_keep_their_racks_and_no_other_moves() {
    let mut before = cluster("abcab", &[&[5, 1, 3], &[1, 4]]);
    before["brokers"][4]["alive"] = false.into();
    before["regions"] = json!([{"name": "hot", "brokers": [1, 2, 3]}, {"name": "cold", "brokers": [4, 5]}]);
    assert_eq!(changes(run(&before, "plan --remove-brokers 5").success()), [(0, vec![1, 2, 3])]);
    let done = report(&before, "--set remove_brokers=5", 0);
    assert!(!done["summary"].as_str().unwrap().contains("empty"), "{done}");
}

#[test]
fn a_heal_does_what_it_can_and_then_fails_with_the_partitions_that_are_left() {
    let mut before = cluster("abc", &[&[1, 3], &[1, 2, 3], &[3]]);
    before["brokers"][2]["alive"] = false.into();
    before["topics"].as_array_mut().unwrap().push(topic("spared", &[&[2, 3]]));
    before["metrics"] = json!([{"metric": "broker.down_secs", "subject": "3", "latest": 7200}]);
    for settings in ["heal_after=1h", "remove_brokers=3"] {
        let failed = report(&before, &format!("--set {settings} --set exclude_topics=spared"), 1);
        assert_eq!(failed["partitions_left"], json!(["spared-0", "t-1", "t-2"]));
        assert_says(&failed, "3 partitions still on broker 3");
    }
}

#[test]
fn a_drain_fails_while_the_broker_may_hold_what_it_cannot_see() {
    let with_hidden = |holder| {
        let mut before = cluster("aaa", &[&[1]]);
        before["topics"].as_array_mut().unwrap().push(topic("secret", &[&[holder]]));
        before["topics"][1]["hidden"] = true.into();
        before
    };
    assert_says(&report(&with_hidden(2), "--set remove_brokers=1", 0), "broker 1 would be empty");
    assert_says(&report(&with_hidden(1), "--set remove_brokers=1", 1), "secret-0: on broker 1");
    assert_says(&report(&with_hidden(3), "--set brokers=1,2", 1), "secret-0: on broker 3");
    assert_eq!(changes(run(&with_hidden(1), "plan --remove-brokers 1").exits(1).says("secret-0")).len(), 1);

    let mut unread = with_hidden(2);
    unread["brokers"][2]["log_dirs_unknown"] = true.into();
    assert_says(
        &report(&unread, "--set remove_brokers=3", 1),
        "broker 3: the log directories could not be read",
    );
    let mut dead = with_hidden(2);
    dead["brokers"][2]["alive"] = false.into();
    assert_says(&report(&dead, "--set remove_brokers=3", 1), "secret: hidden by ACLs, and may have replicas");
}

#[test]
fn unknown_sizes_and_traffic_are_not_shown_as_zero() {
    let mut before = cluster("aa", &[&[1], &[1]]);
    before["topics"][0]["partitions"][0]["size_bytes"].take();
    let output = run(&before, "plan --remove-brokers 1 --json").success().says("Copies at least 1.0 GB");
    assert!(!output.stderr.contains("0 B/s"), "{output}");
    let plan = output.json()["report"]["plan"].take();
    assert_eq!(plan["imbalance_percent_after"]["leader_traffic"], Value::Null);
    let load = json!({
        "bytes": GB, "replicas": 2, "replicas_of_unknown_size": 1,
        "leaders": 2, "leader_bytes_per_sec": null, "leaders_of_unknown_traffic": 2,
        "inbound_bytes_per_sec": null, "replicas_of_unknown_traffic": 2,
        "outbound_bytes_per_sec": null, "leaders_of_unknown_outbound": 2,
        "failover_bytes_per_sec": null, "cpu_percent": null,
    });
    assert_eq!(plan["brokers"][0]["before"], load);

    before["topics"][0]["partitions"][1]["size_bytes"].take();
    let output = run(&before, "plan --remove-brokers 1 --json").success().says("Copies an unknown amount");
    assert_eq!(output.json()["report"]["plan"]["bytes_to_copy"], Value::Null);
}

#[test]
fn a_change_that_a_guardrail_refuses_is_left_out_unless_that_is_relaxed() {
    let before = cluster("aab", &[&[1, 3], &[3]]);
    let plan = run(&before, "plan --remove-brokers 3").exits(1).says("t-0").says("rack-spread");
    assert_eq!(changes(plan).iter().map(|(number, _)| *number).collect::<Vec<_>>(), [1]);
    assert_eq!(report(&before, "--set remove_brokers=3", 1)["partitions_left"], json!(["t-0"]));
    assert_eq!(changes(run(&before, "plan --remove-brokers 3 --relax rack-spread").success()).len(), 2);

    let mut before = cluster("abc", &[&[1, 2, 3]]);
    before["topics"][0]["configs"] = json!({"min.insync.replicas": "2"});
    assert_eq!(changes(run(&before, "plan --replication-factor 1").exits(1).says("min-isr")), []);
}
