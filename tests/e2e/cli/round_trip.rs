//! Whatever Kastellan writes, it reads back as it is.

use kastellan_tests::{Kastellan, Output};
use serde_json::{Value, json};

use super::simulated;

#[track_caller]
fn run(kastellan: &Kastellan, line: &str) -> Output {
    kastellan.run(&line.split_whitespace().collect::<Vec<_>>()).success()
}

/// As `> name` would.
#[track_caller]
fn export(kastellan: &Kastellan, line: &str, name: &str) {
    kastellan.write(name, run(kastellan, line).stdout);
}

/// The replica lists that a dry run of this plan asks for.
#[track_caller]
fn targets(kastellan: &Kastellan, plan: &str) -> Vec<Value> {
    let run = run(kastellan, &format!("run migrate --set plan={plan} --dry-run --json")).json();
    let moves = run["actions"].as_array().unwrap().iter().filter(|action| action["kind"] == "reassign");
    moves.map(|action| action["after"].clone()).collect()
}

#[test]
fn every_form_of_a_plan_is_a_plan() {
    let kastellan = simulated("");
    kastellan.write("topics.json", r#"{"topics": [{"topic": "orders"}]}"#);
    let generate = "reassign --generate --topics-to-move-json-file topics.json";
    for command in ["plan", generate] {
        for format in ["", "--json"] {
            export(&kastellan, &format!("{command} --broker-list 3,4 {format}"), "out");
            let targets = targets(&kastellan, "out");
            let is_right = |target: &Value| *target == json!([3, 4]) || *target == json!([4, 3]);
            assert!(targets.len() == 4 && targets.iter().all(is_right), "{command} {format}: {targets:?}");
            run(&kastellan, "reassign --verify --reassignment-json-file out").says("orders-3");
        }
    }

    export(&kastellan, "plan --exclude-topics orders", "nothing");
    assert_eq!(targets(&kastellan, "nothing"), [] as [Value; 0]);
}

#[test]
fn a_runs_files_its_scenario_and_a_backup_are_read_back() {
    let kastellan = simulated("");
    let server = kastellan.serve();
    let done = run(&kastellan, "run migrate --set plan=plan.json --set throttle=none --json").json();
    let id = done["id"].as_str().unwrap();
    export(&kastellan, &format!("runs show {id} --file plan.json"), "stored.json");
    export(&kastellan, &format!("runs show {id} --file rollback.json"), "rollback.json");
    export(&kastellan, &format!("runs export {id}"), "scenario.json");
    export(&kastellan, "snapshot", "after.json");
    std::fs::create_dir(kastellan.dir().join("restored")).unwrap();
    run(&kastellan, "backup restored/kastellan.db");
    server.stop();

    assert_eq!(targets(&kastellan, "stored.json"), vec![json!([4, 2]); 4]);
    assert_eq!(targets(&kastellan, "rollback.json --snapshot after.json"), vec![json!([1, 2]); 4]);
    let after = std::fs::read_to_string(kastellan.dir().join("after.json")).unwrap();
    assert_eq!(run(&kastellan, "snapshot --snapshot after.json").stdout, after);
    run(&kastellan, "policy test migrate scenario.json");
    let restored = run(&kastellan, &format!("runs show {id} --data-dir restored --json")).json();
    assert_eq!((&restored["state"], &restored["report"]), (&json!("succeeded"), &done["report"]));
}

#[test]
fn exported_quotas_declare_what_the_cluster_has() {
    let kastellan = Kastellan::new();
    let quotas = [
        (json!({"user": "1.10"}), "producer_byte_rate", json!(20)),
        (json!({"user": "CN=a, O=b"}), "producer_byte_rate", json!(i64::MAX)),
        (json!({"client-id": " "}), "consumer_byte_rate", json!(1_234_567)),
        (json!({"user": null, "client-id": "<default>"}), "request_percentage", json!(0.5)),
        (json!({"ip": "::1"}), "connection_creation_rate", json!(3)),
    ];
    let quotas = quotas.map(|(entity, key, value)| json!({"entity": entity, "key": key, "value": value}));
    kastellan.write("cluster.json", json!({"brokers": [{"id": 1}], "quotas": quotas}).to_string());
    let report = |rest| run(&kastellan, &format!("run quotas --snapshot cluster.json --json {rest}")).json();
    kastellan.write("quotas.json", report("--set export=true")["report"]["settings"].to_string());
    let again = &report("--settings quotas.json --set prune=true")["report"];
    assert_eq!((&again["declared"], &again["changes"]), (&json!(5), &json!([])));

    // What an export that failed leaves behind must not pass for the default settings.
    kastellan.write("quotas.json", "\n");
    let arguments = ["run", "quotas", "--snapshot", "cluster.json", "--settings", "quotas.json"];
    kastellan.run(&arguments).exits(2).says("quotas.json: it is empty");
}
