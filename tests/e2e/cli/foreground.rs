//! Runs with no server: signals, other terminals, and what a kill leaves.

use kastellan_tests::{Kastellan, MB, Process, TestCluster, wait_until};
use rustix::process::Signal;
use serde_json::json;

use super::{SLOW_MIGRATION, show, simulated, throttling_run};

#[test]
fn another_terminal_steers_a_foreground_run_and_a_lost_connection_does_not_stop_it() {
    let kastellan = simulated("");
    let first = kastellan.spawn(&SLOW_MIGRATION);
    let id = throttling_run(&kastellan);
    first.signal(Signal::HUP);
    kastellan.run(&["runs", "pause", &id]).success();
    first.wait_for_output(&format!("kastellan runs resume {id}"));
    kastellan.run(&["runs", "resume", &id]).success();
    kastellan.run(&["runs", "throttle", &id, "100MB/s"]).success().says("copies at 100");
    assert_eq!(first.wait().success().json()["report"]["moved"], 4);
    kastellan.run(&["runs", "show", &id, "--actions"]).success().says("orders-3");
}

#[test]
fn a_command_takes_over_the_engine_when_the_one_that_held_it_ends() {
    let kastellan = simulated("");
    let first = kastellan.spawn(&SLOW_MIGRATION);
    let id = throttling_run(&kastellan);
    let second = kastellan.spawn(&["run", "audit", "--start-at", "1h", "--json"]);
    let runs = || kastellan.run(&["runs", "list", "--json"]).success().json();
    wait_until("the second run", || runs()["items"][0]["policy"] == "audit");
    kastellan.run(&["runs", "cancel", &id]).success();
    assert_eq!(first.wait().exits(1).json()["state"], "cancelled");

    second.signal(Signal::INT);
    assert_eq!(second.wait().exits(1).json()["state"], "cancelled");
}

#[test]
fn marks_and_a_freeze_last_from_one_command_to_the_next() {
    let kastellan = simulated("");
    kastellan.run(&["brokers", "cordon", "4"]).success().says("is cordoned");
    kastellan.run(&["brokers", "cordon", "9"]).exits(2).says("no broker 9");
    kastellan.run(&SLOW_MIGRATION).exits(1).says("cordoned");
    kastellan.run(&["brokers", "restore", "4"]).success();

    kastellan.run(&["freeze", "--reason", "incident\u{1b}[2J 12"]).success();
    assert!(!kastellan.run(&["clusters", "list"]).success().says("incident").stdout.contains('\u{1b}'));
    let waiting = kastellan.spawn(&["run", "leader-rebalance", "--json"]);
    waiting.wait_for_output("incident");
    kastellan.run(&["unfreeze"]).success();
    assert_eq!(waiting.wait().success().json()["report"]["elected"], 4);
}

#[test]
fn with_no_server_the_command_stays_until_its_override_has_ended() {
    let kastellan = simulated("");
    let limit = r#"override={"client_id": "loader", "producer_byte_rate": "1MB/s", "for": "2h"}"#;
    let ends: [&dyn Fn(&Process); 3] = [
        &|_| drop(kastellan.run(&["leases", "release", "--run", "1"]).success()),
        &|run| run.signal(Signal::INT),
        &|run| run.signal(Signal::TERM),
    ];
    for end in ends {
        let run = kastellan.spawn(&["run", "quotas", "--set", limit]);
        run.wait_for_output("stays to end the override");
        run.signal(Signal::HUP);
        kastellan.run(&["leases", "list"]).success().says("client-id loader").says("ends in");
        end(&run);
        run.wait().success();
        kastellan.run(&["leases", "list"]).success().says("There are no leases");
    }
    kastellan.run(&["run", "quotas", "--set", &limit.replace("2h", "1s")]).success();
    kastellan.run(&["runs", "show", "4", "--actions"]).success().says("undone");
}

#[test]
#[ignore = "needs Kafka"]
fn ctrl_c_puts_the_replicas_and_the_throttles_back() {
    let kafka = TestCluster::shared();
    let (topic, kastellan) = (kafka.topic("interrupted", [[1, 2], [1, 3]]), Kastellan::new());
    topic.fill(40 * MB);
    kastellan.write("plan.json", topic.plan([[4, 2], [4, 3]]).to_string());
    let (replicas, overrides) = (topic.replicas(), kafka.overrides());

    let run = kastellan.spawn(&[&SLOW_MIGRATION[..], &["--bootstrap-server", kafka.bootstrap()]].concat());
    wait_until("the moves to start", || topic.bytes_on(4) > 0);
    run.signal(Signal::INT);
    assert_eq!(run.wait().exits(1).json()["state"], "cancelled");
    assert_eq!((topic.replicas(), kafka.overrides()), (replicas, overrides));
}

#[test]
#[ignore = "needs Kafka"]
fn after_a_kill_the_commands_say_what_is_left_and_resume_finishes_it() {
    let kafka = TestCluster::shared();
    let (topic, kastellan) = (kafka.topic("killed", [[1, 2], [1, 3]]), Kastellan::new());
    topic.fill(40 * MB);
    kastellan.write("plan.json", topic.plan([[4, 2], [4, 3]]).to_string());
    let overrides = kafka.overrides();

    let run = kastellan.spawn(&[&SLOW_MIGRATION[..], &["--bootstrap-server", kafka.bootstrap()]].concat());
    wait_until("the moves to start", || topic.bytes_on(4) > 0);
    run.kill();
    // With no address: the data folder remembers it.
    kastellan
        .run(&["leases", "list"])
        .success()
        .says("follower.replication.throttled.rate")
        .says("kastellan runs resume 1");
    kastellan.run(&["runs", "throttle", "1", "100MB/s"]).success();
    kastellan.run(&["runs", "resume", "1"]).success().says("moved 2 partitions");
    assert_eq!((&show(&kastellan, "1")["state"], kafka.overrides()), (&json!("succeeded"), overrides));

    let snapshot = kastellan.run(&["snapshot", "--bootstrap-server", kafka.bootstrap()]).success().json();
    let moved = snapshot["topics"].as_array().unwrap().iter().find(|it| it["name"] == *topic.name).unwrap();
    assert_eq!(moved["partitions"][1]["replicas"], json!([4, 3]));
    assert!(moved["partitions"][1]["size_bytes"].as_u64().unwrap() >= 40 * MB);
}
