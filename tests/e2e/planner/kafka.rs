//! On real Kafka, under load. Its brokers 1 to 4 are in racks a, b, c, a.

use kastellan_tests::{Kastellan, MB, TestCluster, TestTopic, wait_until};
use serde_json::Value;

const LOAD: u64 = 100_000;

/// Pairs of brokers 1 to 3.
fn pairs(partitions: i32) -> impl Iterator<Item = [i32; 2]> {
    (0..partitions).map(|at| [at % 3 + 1, (at + 1) % 3 + 1])
}

fn rebalance<'a>(kafka: &'a TestCluster, settings: &[&'a str]) -> Vec<&'a str> {
    let settings = settings.iter().flat_map(|setting| ["--set", setting]);
    ["run", "rebalance", "--json", "--bootstrap-server", kafka.bootstrap()]
        .into_iter()
        .chain(settings)
        .collect()
}

fn replicas_on(topic: &TestTopic<'_>, broker: i32) -> usize {
    topic.replicas().iter().filter(|replicas| replicas.contains(&broker)).count()
}

fn led_by(topic: &TestTopic<'_>, broker: i32) -> usize {
    topic.leaders().into_iter().filter(|&leader| leader == broker).count()
}

fn spans_racks(replicas: &[i32]) -> bool {
    !(replicas.contains(&1) && replicas.contains(&4))
}

fn plan(kastellan: &Kastellan, kafka: &TestCluster, topic: &TestTopic<'_>) -> Vec<Value> {
    let arguments = ["plan", "--bootstrap-server", kafka.bootstrap(), "--topics", &topic.name];
    kastellan.run(&arguments).success().json()["partitions"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs Kafka"]
fn an_empty_broker_gets_its_share_under_load() {
    let (kafka, kastellan) = (TestCluster::shared(), Kastellan::new());
    let topic = kafka.topic("grow", pairs(24));
    topic.fill(MB);
    let load = topic.load(LOAD);
    kastellan.run(&rebalance(&kafka, &[&format!("topics={}", topic.name)])).success();
    load.finish();

    // The other topics stay put and count as load, so this one may lean a little to make up for them.
    wait_until("an even spread", || {
        kafka.brokers().all(|broker| replicas_on(&topic, broker) <= 13 && led_by(&topic, broker) <= 7)
    });
    assert!(topic.replicas().iter().all(|replicas| replicas.len() == 2 && spans_racks(replicas)));
    assert!(topic.bytes_on(4) >= 9 * MB);
    wait_until("the throttles to go", || kafka.throttles().is_empty());
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_drained_broker_ends_empty_though_a_topic_is_created_on_it_meanwhile_and_is_not_refilled() {
    let (kafka, kastellan) = (TestCluster::shared(), Kastellan::new());
    let topic = kafka.topic("drain", [[4, 2], [3, 4], [1, 2], [2, 3], [3, 1]]);
    let single = kafka.topic("single", [[4]]);
    single.fill(MB);
    topic.fill(8 * MB);
    let load = topic.load(LOAD);
    kafka.wait_until_earlier_copies_are_forgotten();
    let drain = kastellan.spawn(&rebalance(&kafka, &["remove_brokers=4", "migrate.throttle=2MB/s"]));
    wait_until("the drain to start", || kafka.moving().iter().any(|id| topic.ids().contains(id)));
    let late = kafka.topic("late", [[4, 2]]);
    let run = drain.wait().success().json();
    load.finish();

    assert!(run["report"]["summary"].as_str().unwrap().ends_with("broker 4 is empty and cordoned"), "{run}");
    assert_eq!(run["report"]["migrations"].as_array().unwrap().len(), 2);
    wait_until("broker 4 to hold nothing", || {
        [&topic, &single, &late].iter().all(|topic| replicas_on(topic, 4) == 0)
    });
    assert!(single.bytes_on(single.replicas()[0][0]) >= MB);
    let plan = plan(&kastellan, &kafka, &topic);
    assert!(plan.iter().all(|entry| !entry["replicas"].as_array().unwrap().contains(&4.into())), "{plan:?}");
}

#[test]
#[ignore = "needs Kafka"]
fn the_replication_factor_is_raised_under_load() {
    let (kafka, kastellan) = (TestCluster::shared(), Kastellan::new());
    let topic = kafka.topic("raise", pairs(6));
    topic.fill(MB);
    let load = topic.load(LOAD);
    kastellan.run(&rebalance(&kafka, &[&format!("topics={}", topic.name), "replication_factor=3"])).success();
    load.finish();

    wait_until("three replicas in sync", || {
        topic.partitions().iter().all(|partition| partition.isr.len() == 3)
    });
    assert!(topic.replicas().iter().all(|replicas| replicas.len() == 3 && spans_racks(replicas)));
}

#[test]
#[ignore = "needs Kafka"]
fn leaders_leave_a_demoted_broker_and_the_same_ones_come_back() {
    let (kafka, kastellan) = (TestCluster::shared(), Kastellan::new());
    // Uneven, so that evening out would not bring it back.
    let topic = kafka.topic("demote", (0..18).map(|at| [[2, 1, 3], [2, 3, 1], [1, 3, 2], [3, 2, 1]][at % 4]));
    let (before, only) = (topic.replicas(), format!("topics={}", topic.name));
    kastellan.run(&rebalance(&kafka, &[&only, "demote_brokers=2"])).success();
    wait_until("broker 2 to lead nothing", || led_by(&topic, 2) == 0);
    assert!(before.iter().zip(topic.replicas()).all(|(old, new)| (*old == new) == (old[0] != 2)));
    kastellan.run(&rebalance(&kafka, &[&only, "leaders_only=true"])).success();
    wait_until("broker 2 to lead again", || led_by(&topic, 2) == 10 && topic.replicas() == before);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_schedule_heals_a_broker_that_stays_dead() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("heal", [[4, 2], [3, 4], [1, 2]]);
    topic.fill(MB);
    let job = "[jobs.heal]\npolicy = \"rebalance\"\ncluster = \"test\"\nschedule = \"*/3 * * * * ?\"\n\
               settings = { heal_after = \"5s\", heal_only = true }";
    let kastellan = Kastellan::on(&kafka, job);
    let _down = kafka.stop(4);
    let server = kastellan.serve();
    wait_until("broker 4's replicas to be replaced", || replicas_on(&topic, 4) == 0);

    assert!(topic.replicas().iter().all(|replicas| replicas.len() == 2));
    assert_eq!(topic.replicas()[2].iter().sum::<i32>(), 3, "a healthy partition was moved");
    wait_until("the run to end", || {
        let runs = server.items("/v1/runs");
        let mut heals = runs.iter().filter(|run| run["job"] == "heal");
        heals.all(|run| run["state"] == "succeeded" || run["state"] == "skipped")
    });
}
