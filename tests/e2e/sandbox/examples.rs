//! The examples, on their scenarios and on real Kafka.

use kastellan_tests::{Kastellan, Receiver, TestCluster, repository, wait_until};
use serde_json::json;

use super::{built, job, text};

/// The example's component, once it has passed its scenarios.
fn example(name: &str, source: &str) -> Vec<u8> {
    let component = built(format!("policies/examples/{name}/{source}").trim_end_matches('/'));
    let scenarios = text(repository(&format!("policies/examples/{name}/scenarios")));
    Kastellan::new().run(&["policy", "test", &text(&component), &scenarios]).success();
    std::fs::read(component).unwrap()
}

#[test]
#[ignore = "needs Kafka"]
fn topic_configs_puts_right_only_the_topics_that_match() {
    let component = example("topic-configs", "policy.py");
    let kafka = TestCluster::shared();
    let (matching, other) = (kafka.topic("pay", [[1, 2]]), kafka.topic("logs", [[1, 2]]));
    let rule = format!(r#"{{ topics = "{}*", configs = {{ "max.message.bytes" = 4096 }} }}"#, matching.name);
    let rest = format!("grants = [\"configs\"]\nsettings = {{ enforce = true, rules = [{rule}] }}");
    let kastellan =
        Kastellan::on(&kafka, &format!("policy_dir = \"policies\"\n{}", job("tidy", "tidy", &rest)));
    kastellan.write("policies/tidy.wasm", component);
    let server = kastellan.serve();

    let first = server.wait_for_state(&server.trigger("tidy", json!({})), "succeeded");
    assert_eq!(first["report"]["fixed"], json!({ matching.name.to_string(): {"max.message.bytes": "4096"} }));
    let limit_of = |topic: &str| {
        let described = kafka.tool(&["configs", "--describe", "--topic", topic]);
        described.success().stdout.contains("max.message.bytes=4096")
    };
    assert!(limit_of(&matching.name) && !limit_of(&other.name));
    assert_eq!(server.wait_for_state(&server.trigger("tidy", json!({})), "succeeded")["actions"], json!([]));
}

#[test]
#[ignore = "needs Kafka"]
fn idle_topics_finds_the_silent_topic_and_not_the_busy_one() {
    let component = example("idle-topics", "policy.js");
    let kafka = TestCluster::shared();
    let (silent, busy) = (kafka.topic("silent", [[1, 2]]), kafka.topic("busy", [[1, 2]]));
    let load = busy.load(20_000);
    let kastellan = Kastellan::new();
    let cluster =
        format!("[clusters.test]\nbootstrap_servers = \"{}\"\nsample_every = \"2s\"", kafka.bootstrap());
    let idle = job("idle", "idle", "settings = { idle_for = \"10s\" }");
    kastellan.write(Kastellan::CONFIG, format!("policy_dir = \"policies\"\n{idle}\n{cluster}"));
    kastellan.write("policies/idle.wasm", component);
    let server = kastellan.serve();

    wait_until("the silent topic has been watched for long enough", || {
        let run = server.wait_for_state(&server.trigger("idle", json!({})), "succeeded");
        let found = run["report"]["idle"].as_array().unwrap();
        assert!(!found.iter().any(|topic| *topic == *busy.name), "{run}");
        found.iter().any(|topic| *topic == *silent.name)
    });
    let findings = server.items("/v1/clusters/test/findings");
    assert!(
        findings.iter().any(|it| it["code"] == "idle-topic" && it["subject"] == *silent.name),
        "{findings:?}"
    );
    load.finish();
}

#[test]
#[ignore = "needs Kafka"]
fn rack_maintenance_moves_the_leaders_off_a_rack() {
    let component = example("rack-maintenance", "");
    let kafka = TestCluster::shared();
    let topic = kafka.topic("orders", [[1, 2], [4, 3], [2, 1]]);
    let only = format!("[\"{}\"]", topic.name);
    let rest = format!("grants = {{ reassign = {only}, elect = {only} }}\nsettings = {{ rack = \"a\" }}");
    let kastellan =
        Kastellan::on(&kafka, &format!("policy_dir = \"policies\"\n{}", job("drain", "drain", &rest)));
    kastellan.write("policies/drain.wasm", component);
    let server = kastellan.serve();

    server.wait_for_state(&server.trigger("drain", json!({})), "succeeded");
    wait_until("rack a leads nothing", || topic.leaders() == [2, 3, 2]);
    assert_eq!(topic.replicas(), [[2, 1], [3, 4], [2, 1]]);
}

#[test]
#[ignore = "needs Kafka"]
fn change_calendar_asks_its_calendar_and_opens_one_ticket_once_approved() {
    let component = example("change-calendar", "policy.py");
    let (kafka, desk) = (TestCluster::shared(), Receiver::new());
    let config = format!(
        "policy_dir = 'policies'\n[hooks.calendar]\nurl = '{0}/calendar'\nread_only = true\n\
         [hooks.tickets]\nurl = '{0}/desk/'\n",
        desk.url()
    );
    let rest = "approval = 'manual'\ngrants = { hooks = ['calendar', 'tickets'] }\n\
                settings = { calendar = 'calendar', tickets = 'tickets', then = 'audit' }";
    let kastellan = Kastellan::on(&kafka, &(config + &job("careful", "careful", rest)));
    kastellan.write("policies/careful.wasm", component);
    let server = kastellan.serve();
    let opens =
        || assert_eq!(desk.reply("200 OK", r#"{"open": true}"#).head[0], "GET /calendar/status HTTP/1.1");

    let id = server.trigger("careful", json!({}));
    // The run's own step, and then the dry run for its approval.
    opens();
    opens();
    let asking = server.wait_for_state(&id, "awaiting-approval");
    assert_eq!(
        asking["preview"]["changes"][0]["after"],
        json!({"path": "changes", "body": r#"{"policy":"audit"}"#})
    );
    kastellan.run(&["runs", "approve", &id]).success();
    opens();
    assert_eq!(desk.reply("201 Created", "7").head[0], "POST /desk/changes HTTP/1.1");
    opens();
    assert_eq!(server.wait_for_state(&id, "succeeded")["actions"][0]["outcome"], "applied");
    assert_eq!(desk.drop_waiting(), 0);
}
