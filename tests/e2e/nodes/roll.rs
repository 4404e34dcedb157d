//! Real restarts, under load.

use std::time::Duration;

use kastellan_tests::{Kastellan, Server, TestCluster, wait_for_within, wait_until};
use serde_json::{Value, json};

use super::{lines, roll_config};

const RESTART: &str = r#"echo $1 >>restarted; "$KAFKA" restart $1"#;
const LISTS: [[i32; 3]; 6] = [[1, 2, 3], [2, 3, 4], [3, 1, 2], [4, 2, 3], [2, 1, 3], [3, 4, 2]];
const MIN_ISR: [(&str, &str); 1] = [("min.insync.replicas", "2")];

/// A whole roll takes longer than the usual patience on a busy machine.
fn reaches(server: &Server, id: &str, state: &str) -> Value {
    let waits = |run: &Value| ["queued", "running", "waiting"].iter().any(|it| run["state"] == *it);
    wait_for_within("the roll", Duration::from_secs(900), || (!waits(&server.run(id))).then_some(()));
    server.wait_for_state(id, state)
}

/// Those that have ever opened, of the kinds that an outage brings.
fn alarms(server: &Server) -> Vec<Value> {
    let codes = ["broker-down", "silent-broker", "under-replicated", "under-min-isr", "offline-partitions"];
    let all = ["", "?resolved=true"].map(|query| server.items(&format!("/v1/clusters/test/findings{query}")));
    all.concat().into_iter().filter(|it| codes.iter().any(|code| it["code"] == *code)).collect()
}

#[test]
#[ignore = "needs Kafka"]
fn a_kill_in_mid_hook_restarts_the_broker_once() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic_with("rolled", LISTS, &MIN_ISR);
    let script = format!("touch called; until [ -e killed ]; do sleep 0.1; done; {RESTART}");
    let kastellan = Kastellan::on(&kafka, &roll_config(&kafka, &script, "brokers = [4], settle = '1s'"));
    let (server, load) = (kastellan.serve(), topic.load(100_000));
    let id = server.trigger("roll", json!({}));
    wait_until("the hook", || kastellan.dir().join("called").exists());
    assert_eq!((topic.replicas(), topic.leaders().contains(&4)), (LISTS.map(Vec::from).to_vec(), false));
    server.kill();
    kastellan.write("killed", "");

    let server = kastellan.serve();
    reaches(&server, &id, "succeeded");
    assert_eq!(lines(&kastellan, "restarted"), ["4"]);
    assert_eq!(
        (topic.replicas(), topic.leaders()),
        (LISTS.map(Vec::from).to_vec(), LISTS.map(|it| it[0]).to_vec())
    );
    assert_eq!((load.finish().failed, alarms(&server)), (0, Vec::new()));
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_person_restarts_a_broker_with_a_topic_of_one_replica() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("lone", [[4]]);
    let kastellan = Kastellan::on(&kafka, "[hooks.person]\nmanual = true");
    let server = kastellan.serve();
    let roll = [
        "run",
        "roll",
        "--set",
        "hook=person",
        "--set",
        "brokers=4",
        "--set",
        "settle=0s",
        "--grant",
        "hooks=person",
    ];
    kastellan.run(&roll).exits(1).says(&format!("{}-0 would go offline", topic.name));

    let started =
        kastellan.run(&[&roll[..], &["--accept-offline", &topic.name, "--detach", "--json"]].concat());
    let id = started.success().json()["id"].as_str().unwrap().to_owned();
    wait_until("the run to ask", || server.run(&id)["awaited_restarts"] == json!([4]));
    kafka.restart(4);
    server.http.post(&format!("/v1/runs/{id}/restarted"), json!({"broker": 3})).status(409);
    kastellan.run(&["runs", "restarted", &id, "4", "--wait"]).success();
    assert_eq!(alarms(&server), Vec::<Value>::new());
}

#[test]
#[ignore = "needs Kafka"]
fn slow_an_upgrade_from_3_9_loses_no_record_and_finalizes_only_when_approved() {
    let kafka = TestCluster::private("--version 3.9.1");
    let topic = kafka.topic_with("upgraded", LISTS, &MIN_ISR);
    let config =
        roll_config(&kafka, &format!("{RESTART} 4.4.0"), "canary = 1, settle = '2s', finalize = true");
    let kastellan =
        Kastellan::on(&kafka, &(config + "[jobs.audit]\npolicy = 'audit'\nschedule = '*/5 * * * * ?'"));
    let (server, load) = (kastellan.serve(), topic.load(200_000));
    let active = kafka.active_controller().to_string();
    let id = server.trigger("roll", json!({}));
    reaches(&server, &id, "awaiting-approval");
    assert_eq!(lines(&kastellan, "restarted").len(), 1);
    kastellan.run(&["runs", "approve", &id]).success();

    let asking = reaches(&server, &id, "awaiting-approval");
    assert!(asking["preview"]["irreversible"][0].as_str().unwrap().contains("metadata.version"), "{asking}");
    assert_eq!(lines(&kastellan, "restarted")[2..], [&*active, "4"]);
    let is_at = |version: &str| {
        let described = kafka.tool(&["features", "describe"]).success().stdout;
        described.lines().any(|it| {
            it.contains("metadata.version") && it.contains(&format!("FinalizedVersionLevel: {version}"))
        })
    };
    assert!(is_at("3.9"));
    kastellan.run(&["runs", "approve", &id, "--wait"]).success();
    assert!(is_at("4.4"));
    assert_eq!(
        (topic.replicas(), topic.leaders()),
        (LISTS.map(Vec::from).to_vec(), LISTS.map(|it| it[0]).to_vec())
    );
    let report = load.finish();
    println!("{report:?}");
    assert_eq!((report.failed, report.consumed_live > 0, alarms(&server)), (0, true, Vec::new()));
}

#[test]
#[ignore = "needs Kafka"]
fn slow_dedicated_controllers_go_before_the_brokers_with_the_active_one_last() {
    let kafka = TestCluster::private("--profile production");
    let topic = kafka.topic("rolled", LISTS);
    let config = roll_config(&kafka, RESTART, "brokers = [1, 11, 12, 13], settle = '2s'");
    let kastellan = Kastellan::on(&kafka, &config);
    let (server, load, active) = (kastellan.serve(), topic.load(100_000), kafka.active_controller());
    reaches(&server, &server.trigger("roll", json!({})), "succeeded");
    assert_eq!(lines(&kastellan, "restarted")[2..], [active.to_string(), "1".to_owned()]);
    assert_eq!((load.finish().failed, alarms(&server)), (0, Vec::new()));
}
