//! The `audit` policy and `brokers safe-to-stop`.

use kastellan_tests::{Kastellan, Outage, TestCluster, wait_until};
use serde_json::{Value, json};

fn findings(run: &Value, subjects: &[&str]) -> Vec<String> {
    let all = run["report"]["findings"].as_array().unwrap().iter();
    let about = all.filter(|finding| subjects.iter().any(|subject| finding["subject"] == *subject));
    about.map(|finding| finding["code"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn safe_to_stop_answers_by_exit_code() {
    let kastellan = Kastellan::new();
    let partitions = json!([{"partition": 0, "replicas": [1, 2, 3], "isr": [1, 2]}]);
    let mut snapshot = json!({
        "brokers": [{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4}, {"id": 5, "alive": false}],
        "quorum": {"leader": 1, "voters": [1, 4, 5]},
        "topics": [{"name": "orders", "configs": {"min.insync.replicas": "2"}, "partitions": partitions}],
    });
    kastellan.write("s.json", snapshot.to_string());
    let ask = |id| kastellan.run(&["brokers", "safe-to-stop", id, "--snapshot", "s.json"]);
    ask("3").success().says("Safe.");
    ask("2").exits(1).says("no writes: orders-0");
    ask("1,2").exits(1).says("offline: orders-0");
    ask("4").exits(1).says("only 1 of its 3 voters");
    ask("9").exits(2).says("there is no broker 9");

    snapshot["brokers"][0]["configs_unknown"] = json!(true);
    kastellan.write("s.json", snapshot.to_string());
    ask("2").exits(1).says("no writes: orders-0");
    snapshot["brokers"][0]["unreachable"] = json!(true);
    kastellan.write("s.json", snapshot.to_string());
    ask("2").exits(1).says("no answer from broker 1").says("offline: orders-0");
}

#[test]
#[ignore = "needs Kafka"]
fn a_rolling_restart_waits_for_the_last_broker_and_the_audit_names_each_fault() {
    let kafka = TestCluster::shared();
    let safe = kafka.topic_with("safe", [[4, 2, 3]], &[("min.insync.replicas", "2")]);
    let kastellan = Kastellan::new();
    let on_cluster = ["--bootstrap-server", kafka.bootstrap()];
    let run = |command: &[&str]| kastellan.run(&[command, &on_cluster].concat());
    let audit = |subjects: &[&str]| findings(&run(&["run", "audit", "--json"]).success().json(), subjects);
    let subject = format!("topic {}", safe.name);
    assert_eq!(audit(&[&subject, "broker 1"]), [""; 0]);
    run(&["brokers", "safe-to-stop", "2"]).success();

    kafka.set_broker_config(1, "leader.replication.throttled.rate", "1000000");
    safe.set_config("unclean.leader.election.enable", "true");
    let down = kafka.stop(4);
    assert_eq!(
        audit(&[&subject, "broker 1", "broker 4"]),
        ["broker-down", "under-replicated", "unclean-election", "leftover-throttle"]
    );
    run(&["brokers", "safe-to-stop", "2"]).exits(1).says(&format!("{}-0", safe.name));
    let waiting = kastellan.spawn(&[&["brokers", "safe-to-stop", "2", "--wait"][..], &on_cluster].concat());
    waiting.wait_for_output("Waiting.");
    drop(down);
    waiting.wait().success().says("Safe.");
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_crash_that_kafka_has_not_noticed_yet_counts_against_stopping_another_broker() {
    // Kafka counts a crashed broker as alive until its session ends.
    let kafka = TestCluster::private("--set broker.session.timeout.ms=600000");
    let shared = kafka.topic_with("shared", [[2, 3, 4]], &[("min.insync.replicas", "2")]);
    let kastellan = Kastellan::new();
    let ask = |id| kastellan.run(&["brokers", "safe-to-stop", id, "--bootstrap-server", kafka.bootstrap()]);
    ask("2").success();

    kafka.script(&["kill", "4"]).success();
    ask("2").exits(1).says(&format!("no writes: {}-0", shared.name)).says("no answer from broker 4");
    ask("1").success();
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_lost_quorum_is_a_finding() {
    let kafka = TestCluster::shared();
    let outages = [kafka.kill(1), kafka.kill(2)];
    let survivors = kafka.bootstrap().split(',').skip(2).collect::<Vec<_>>().join(",");
    let audit = || Kastellan::new().run(&["run", "audit", "--json", "--bootstrap-server", &survivors]);
    // If broker 3 is the controller, it stays so for 1.5 fetch timeouts without a majority.
    wait_until("the controller to step down", || audit().code != Some(0));
    let audit = audit();
    outages.into_iter().for_each(Outage::start);
    kafka.wait_until_healthy();
    assert_eq!(findings(&audit.exits(1).json(), &["cluster"]), ["no-controller"]);
}
