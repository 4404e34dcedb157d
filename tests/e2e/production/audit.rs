//! The audit and the `brokers` commands, among failed disks, hidden topics and dedicated controllers.

use kastellan_model::{BrokerId, Cluster, ClusterWriter, Scope};
use kastellan_tests::{Kastellan, Output, TestCluster, block_on, wait_for, wait_until};
use serde_json::Value;

fn run(kastellan: &Kastellan, command: &str) -> Output {
    kastellan.run(&format!("{command} --config {}", Kastellan::CONFIG).split(' ').collect::<Vec<_>>())
}

fn finding(audit: &Output, code: &str, subject: &str) -> Option<Value> {
    let findings = audit.json()["report"]["findings"].as_array().unwrap().clone();
    findings.into_iter().find(|finding| finding["code"] == code && finding["subject"] == subject)
}

#[test]
#[ignore = "needs Kafka"]
fn a_failed_directory_is_critical_and_holds_back_other_brokers_but_not_its_own_repair() {
    let kafka = TestCluster::production();
    // With a minimum of one, only the wait for a full ISR protects it.
    let topic = kafka.topic_with("disk", [[2, 3, 4]], &[("min.insync.replicas", "1")]);
    let kastellan = Kastellan::on(&kafka, "");
    run(&kastellan, "brokers safe-to-stop 2 --wait --timeout 1m").success();

    let storage = block_on(kafka.admin().storage(Scope::Partitions(&topic.ids()))).unwrap();
    let log = storage.logs(&topic.id(0)).iter().find(|log| log.broker == BrokerId(4)).unwrap();
    let path = &storage.dirs[log.dir as usize].path;
    let failed = kafka.fail_log_dir(4, path);
    let audit = run(&kastellan, "run audit --json").success();
    let found =
        finding(&audit, "failed-log-dir", &format!("broker 4:{path}")).unwrap_or_else(|| panic!("{audit}"));
    assert_eq!(found["severity"], "critical");
    assert!(finding(&audit, "under-replicated", &format!("topic {}", topic.name)).is_some(), "{audit}");
    run(&kastellan, "brokers safe-to-stop 2").exits(1).says("not fully in sync").says(&topic.name);
    run(&kastellan, "brokers safe-to-stop 4").success();

    drop(failed);
    run(&kastellan, "brokers safe-to-stop 2 --wait --timeout 1m").success();
}

#[test]
#[ignore = "needs Kafka"]
fn a_hidden_topic_is_named_keeps_its_findings_and_makes_its_broker_unsafe() {
    let kafka = TestCluster::production();
    let secret = kafka.topic("secret", [[4]]);
    let user = kafka.user("auditor");
    user.allow("--operation Describe --operation DescribeConfigs --cluster --topic *");
    let kastellan = Kastellan::new();
    let (address, login) = (user.bootstrap(), user.properties());
    let cluster = format!("bootstrap_servers = '{address}'\ncommand_config = '{}'", login.display());
    kastellan.write(Kastellan::CONFIG, format!("[clusters.test]\n{cluster}\ndefault_jobs = false\n"));
    let server = kastellan.serve();
    let subject = format!("topic {}", secret.name);
    let audit_until = |code: &str, subject: &str| {
        wait_for(code, || {
            let audit = run(&kastellan, "run audit --json");
            (audit.code == Some(0)).then(|| finding(&audit, code, subject)).flatten()
        })
    };
    let is_open = || server.items("/v1/clusters/test/findings").iter().any(|it| it["subject"] == *subject);
    audit_until("low-replication-factor", &subject);

    user.deny(&format!("--operation All --topic {}", secret.name));
    assert!(audit_until("hidden-topics", "cluster")["message"].as_str().unwrap().contains(&*secret.name));
    assert!(is_open());
    run(&kastellan, "brokers safe-to-stop 4").exits(1).says("ACLs hide").says(&secret.name);
    run(&kastellan, "brokers safe-to-stop 1 --wait --timeout 1m").success();

    drop(secret);
    wait_until("the deleted topic's findings to be resolved", || {
        run(&kastellan, "run audit").success();
        !is_open()
    });
}

#[test]
#[ignore = "needs Kafka"]
fn a_controller_may_stop_only_while_the_other_two_are_caught_up() {
    let kafka = TestCluster::production();
    let kastellan = Kastellan::on(&kafka, "");
    let ask = |id: i32, more: &str| run(&kastellan, &format!("brokers safe-to-stop {id}{more}"));
    let leader = kafka.active_controller();
    let follower = kafka.dedicated_nodes().into_iter().find(|&id| id != leader).unwrap();
    ask(leader, " --wait --timeout 1m").success().says(&format!("Without controller {leader}"));

    let outage = kafka.stop(follower);
    wait_until("the stopped controller to fall behind", || ask(leader, "").code == Some(1));
    ask(leader, "").exits(1).says("only 1 of its 3 voters").says(&format!("caught up: {follower}"));
    ask(1, " --wait --timeout 1m").success();
    drop(outage);
    ask(leader, " --wait --timeout 1m").success();
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_broker_that_is_gone_stays_forgotten_and_can_be_unregistered() {
    let kafka = TestCluster::production();
    move_everything_off_broker_4(&kafka);
    let topic = kafka.topic("left", [[1, 4]]);
    let kastellan = Kastellan::on(&kafka, "");
    let unregister = || run(&kastellan, "brokers forget 4 --unregister");
    let is_advised =
        || finding(&run(&kastellan, "run audit --json").success(), "broker-down", "broker 4").is_some();
    let is_registered = || {
        let listed = kafka.tool(&["cluster", "list-endpoints", "--include-fenced-brokers"]).success().stdout;
        listed.lines().any(|line| line.split_whitespace().next() == Some("4"))
    };
    unregister().exits(1).says("is alive");

    // It registers again when it starts.
    let _outage = kafka.stop(4);
    unregister().exits(1).says("still holds replicas");
    drop(topic);
    assert!(is_advised());
    wait_until("the broker to be forgotten", || run(&kastellan, "brokers forget 4").code == Some(0));
    assert!(!is_advised());
    assert!(is_registered());

    unregister().success();
    wait_until("Kafka's own tool to stop listing it", || !is_registered());
    assert!(!is_advised());
    run(&kastellan, "runs list").success().says("unregister-broker");
}

/// Kafka spreads its own topics over all brokers.
fn move_everything_off_broker_4(kafka: &TestCluster) {
    let metadata = kafka.metadata(Scope::All);
    let held = metadata.partitions().filter(|(_, partition)| partition.replicas.contains(&BrokerId(4)));
    let targets = held.map(|(id, partition)| {
        let spare = [1, 2, 3].map(BrokerId).into_iter().find(|it| !partition.replicas.contains(it)).unwrap();
        (id, partition.replicas.iter().map(|&it| if it == BrokerId(4) { spare } else { it }).collect())
    });
    let outcomes = block_on(kafka.admin().reassign(&Vec::from_iter(targets))).unwrap();
    outcomes.into_iter().for_each(Result::unwrap);
    wait_until("the moves to end", || kafka.moving().is_empty());
}

#[test]
#[ignore = "needs Kafka"]
fn slow_in_zookeeper_mode_a_drill_works_and_says_what_it_cannot_see() {
    let kafka = TestCluster::private("--profile zookeeper --brokers 3");
    let _topic = kafka.topic_with("orders", [[1, 2, 3]], &[("min.insync.replicas", "1")]);
    let kastellan = Kastellan::on(&kafka, "");
    run(&kastellan, "brokers safe-to-stop 2").success().says("not checked: the ZooKeeper ensemble");
    kafka.script(&["stop", "3"]).success();
    run(&kastellan, "brokers safe-to-stop 2").exits(1).says("not fully in sync");
}
