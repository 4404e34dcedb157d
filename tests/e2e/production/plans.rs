//! `kastellan plan` and `rebalance`, judged by what Kafka and its own tool accept.

use kastellan_tests::{Kastellan, MB, Output, TestCluster, TestTopic, wait_until};
use serde_json::{Value, json};

fn run(kastellan: &Kastellan, command: &str) -> Output {
    kastellan.run(&command.split(' ').chain(["--config", Kastellan::CONFIG]).collect::<Vec<_>>())
}

fn execute_with_kafkas_tool(kafka: &TestCluster, kastellan: &Kastellan, plan: &Value) -> Output {
    kastellan.write("plan.json", plan.to_string());
    let file = kastellan.dir().join("plan.json");
    kafka.tool(&["reassign", "--execute", "--reassignment-json-file", file.to_str().unwrap()])
}

#[track_caller]
fn wait_for_holders(topic: &TestTopic<'_>, expected: &[&[i32]]) {
    wait_until(&format!("replicas on {expected:?}"), || {
        let mut replicas = topic.replicas();
        replicas.iter_mut().for_each(|list| list.sort_unstable());
        replicas == expected
    });
}

#[test]
#[ignore = "needs Kafka"]
fn a_topic_below_the_default_min_isr_moves_only_when_it_is_asked_to() {
    let kafka = TestCluster::production();
    let (topic, kastellan) = (kafka.topic("solo", [[1]; 4]), Kastellan::on(&kafka, ""));
    topic.fill(MB);
    let rebalance = format!("run rebalance --json --set topics={}", topic.name);
    let notes = run(&kastellan, &rebalance).success().json()["report"]["notes"].take();
    assert_eq!(notes[0]["code"], "below-min-isr");
    assert_eq!(topic.replicas(), [[1]; 4]);

    run(&kastellan, &format!("{rebalance} --set brokers=2")).success();
    wait_for_holders(&topic, &[&[2], &[2], &[2], &[2]]);
}

#[test]
#[ignore = "needs Kafka"]
fn kafka_accepts_a_plan_that_meets_a_broker_which_it_has_cordoned() {
    let kafka = TestCluster::production();
    let (topic, kastellan) = (kafka.topic("cordon", [[1, 2], [2, 3]]), Kastellan::on(&kafka, ""));
    kafka.set_broker_config(2, "cordoned.log.dirs", "*");
    wait_until("Kafka to refuse even a list that only keeps the broker", || {
        format!("{}", execute_with_kafkas_tool(&kafka, &kastellan, &topic.plan([[1, 2]])))
            .contains("cordoned")
    });
    let plan = format!("plan --topics {}", topic.name);
    assert_eq!(run(&kastellan, &plan).success().says("cordoned in Kafka").json()["partitions"], json!([]));
    let plan = run(&kastellan, &format!("{plan} --remove-brokers 1")).success().json();
    execute_with_kafkas_tool(&kafka, &kastellan, &plan).success().says("Successfully started");
    wait_for_holders(&topic, &[&[3, 4], &[2, 3]]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_replica_leaves_its_region_rather_than_share_a_rack() {
    let kafka = TestCluster::production();
    let topic = kafka.topic("regions", [[4, 2], [2, 3], [1, 4]]);
    let regions =
        "[clusters.test.regions.hot]\nbrokers = [1, 2]\n[clusters.test.regions.cold]\nbrokers = [3, 4]";
    let drain = format!("run rebalance --set topics={} --set remove_brokers=2", topic.name);
    run(&Kastellan::on(&kafka, regions), &drain).success();
    wait_for_holders(&topic, &[&[3, 4], &[1, 3], &[1, 4]]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_drain_moves_what_it_sees_and_fails_on_a_topic_that_acls_hide() {
    let kafka = TestCluster::production();
    let (seen, hidden) = (kafka.topic("seen", [[4, 2, 3]]), kafka.topic("hidden", [[4]]));
    let (user, kastellan) = (kafka.user("drainer"), Kastellan::new());
    user.allow(&format!("--operation All --cluster --topic {} --topic __kastellan_ledger", seen.name));
    let run = |command: &str| {
        let (bootstrap, properties) = (user.bootstrap(), user.properties());
        let target = ["--bootstrap-server", &bootstrap, "--command-config", properties.to_str().unwrap()];
        kastellan.run(&command.split(' ').chain(target).collect::<Vec<_>>())
    };
    wait_until("the ACLs to apply", || run("plan --remove-brokers 4").stdout.contains(&seen.name));
    let failed = run("run rebalance --json --set remove_brokers=4").exits(1).json();
    let message = failed["error"]["message"].as_str().unwrap();
    assert!(message.contains("on broker 4, and cannot be moved, since ACLs hide"), "{message}");
    assert!(!message.contains("empty"), "{message}");
    wait_for_holders(&seen, &[&[1, 2, 3]]);
    assert_eq!(hidden.replicas(), [[4]]);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_heal_that_leaves_a_partition_on_the_dead_broker_fails_and_names_it() {
    let kafka = TestCluster::production();
    let topic = kafka.topic("heal", [[4, 2, 3], [1, 2, 3]]);
    let wide = kafka.topic("wide", [[1, 2, 3, 4]]);
    let _down = kafka.stop(4);
    let heal = format!("run rebalance --json --set heal_after=0s --set topics={},{}", topic.name, wide.name);
    let failed = run(&Kastellan::on(&kafka, ""), &heal).exits(1).json();
    assert_eq!(failed["report"]["partitions_left"], json!([format!("{}-0", wide.name)]));
    wait_for_holders(&topic, &[&[1, 2, 3], &[1, 2, 3]]);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_the_replicas_of_a_failed_directory_are_replaced() {
    let kafka = TestCluster::production();
    let topic = kafka.topic("failed", [[4, 2, 3]; 4]);
    topic.fill(MB);
    let dir = kafka.log_dir(4, 2);
    let held = |number| std::path::Path::new(&dir).join(format!("{}-{number}", topic.name)).exists();
    let expected: Vec<&[i32]> =
        (0..4).map(|number| if held(number) { &[1, 2, 3][..] } else { &[2, 3, 4] }).collect();
    assert!((0..4).any(held));
    let _failed = kafka.fail_log_dir(4, &dir);
    // The broker shows the failure before the controller has elected new leaders.
    wait_until("the replicas to be offline, and others to lead", || {
        let partitions = topic.partitions();
        partitions.iter().any(|it| !it.offline.is_empty()) && partitions.iter().all(|it| it.leader.is_some())
    });
    run(&Kastellan::on(&kafka, ""), &format!("run rebalance --set topics={}", topic.name)).success();
    wait_for_holders(&topic, &expected);
}
