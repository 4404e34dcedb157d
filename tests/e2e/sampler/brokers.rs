//! `brokers forget`, and what `safe-to-stop` makes of a snapshot's unknowns, on a simulated cluster.

use kastellan_tests::Kastellan;
use serde_json::{Value, json};

/// Broker 4 is down and empty, and broker 5 is down with a replica.
fn snapshot() -> Value {
    let partition =
        |id, replicas: &[i32]| json!({"partition": id, "replicas": replicas, "size_bytes": 1_000});
    json!({
        "brokers": [{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4, "alive": false}, {"id": 5, "alive": false}],
        "quorum": {"leader": 11, "voters": [11, 12, 13]},
        "topics": [{
            "name": "orders",
            "configs": {"min.insync.replicas": "1"},
            "partitions": [partition(0, &[1, 2]), partition(1, &[2, 3, 5])],
        }],
    })
}

fn with_hidden_topic() -> Value {
    let partitions = json!([{"partition": 0, "replicas": [1], "size_bytes": 1}]);
    let mut snapshot = snapshot();
    let topics = snapshot["topics"].as_array_mut().unwrap();
    topics.push(json!({"name": "secret", "hidden": true, "partitions": partitions}));
    snapshot
}

fn managing(snapshot: &Value) -> Kastellan {
    let kastellan = Kastellan::new();
    kastellan.write("s.json", snapshot.to_string());
    kastellan.write(Kastellan::CONFIG, "[clusters.a]\nsnapshot = 's.json'\ndefault_jobs = false\n");
    kastellan
}

#[test]
fn safe_to_stop_waits_for_a_full_isr_and_takes_nothing_unknown_as_safe() {
    let ask = |snapshot: &Value, id| {
        managing(snapshot).run(&["brokers", "safe-to-stop", id, "--snapshot", "s.json"])
    };
    let changed = |change: &dyn Fn(&mut Value)| {
        let mut snapshot = snapshot();
        change(&mut snapshot);
        snapshot
    };
    ask(&snapshot(), "1").success();
    ask(&snapshot(), "2").exits(1).says("not in sync: orders-1");
    ask(&with_hidden_topic(), "1").exits(1).says("secret");
    ask(&changed(&|it| it["brokers"][0]["log_dirs_unknown"] = json!(true)), "1")
        .exits(1)
        .says("could not be read");
    ask(&changed(&|it| it["topics"][0]["configs_unknown"] = json!(true)), "1")
        .exits(1)
        .says("unreadable configs");
    ask(&changed(&|it| it["quorum"]["lagging"] = json!([12, 13])), "1")
        .exits(1)
        .says("only 1 of its 3 voters");
    let refused = json!({"unauthorized": "no ACL"});
    ask(&changed(&|it| (it["quorum"], it["quorum_error"]) = (Value::Null, refused.clone())), "1")
        .exits(1)
        .says("no ACL");
    ask(&changed(&|it| (it["quorum"], it["zookeeper"]) = (Value::Null, json!(true))), "1")
        .success()
        .says("not checked: the ZooKeeper ensemble");
}

#[test]
fn forgetting_a_broker_resolves_its_finding_for_good() {
    let kastellan = managing(&snapshot());
    let down_after_audit = |server: &kastellan_tests::Server| {
        server.wait_for_state(&server.start_run(json!({"policy": "audit"})), "succeeded");
        let mut findings = server.items("/v1/clusters/a/findings");
        findings.retain(|finding| finding["code"] == "broker-down");
        Value::from_iter(findings.iter().map(|finding| finding["subject"].clone()))
    };
    let server = kastellan.serve();
    assert_eq!(down_after_audit(&server), json!(["broker 5", "broker 4"]));
    server.http.post("/v1/clusters/a/brokers/4/forget", Value::Null).status(200);
    assert_eq!(down_after_audit(&server), json!(["broker 5"]));
    server.stop();
    assert_eq!(down_after_audit(&kastellan.serve()), json!(["broker 5"]));
}

#[test]
fn only_a_broker_that_is_known_to_be_down_and_empty_is_unregistered() {
    let kastellan = managing(&snapshot());
    let server = kastellan.serve();
    let post = |path: &str| server.http.post(&format!("/v1/clusters/a/{path}"), Value::Null);
    let refusal = |id: i32, status| post(&format!("brokers/{id}/unregister")).status(status).body;
    assert!(refusal(1, 409).contains("is alive"));
    assert!(refusal(5, 409).contains("still holds replicas (orders-1)"));
    assert!(refusal(9, 404).contains("no broker 9"));
    post("freeze").status(200);
    assert!(refusal(4, 409).contains("frozen"));
    assert_eq!(server.items("/v1/runs"), [Value::Null; 0]);

    post("unfreeze").status(200);
    post("brokers/4/unregister").status(200);
    let run = server.run("1");
    assert_eq!((&run["policy"], &run["state"]), (&json!("unregister-broker"), &json!("succeeded")));
    let action = &server.items("/v1/runs/1/actions")[0];
    assert_eq!((&action["subject"], &action["outcome"]), (&json!("broker 4"), &json!("applied")));
    kastellan.run(&["runs", "show", "1", "--config", Kastellan::CONFIG]).success().says("unregister");
    post("brokers/4/unregister").status(200);

    let unregister = ["brokers", "forget", "4", "--unregister", "--config", Kastellan::CONFIG];
    managing(&with_hidden_topic()).run(&unregister).exits(1).says("ACLs hide (secret)");
}
