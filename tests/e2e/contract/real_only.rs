//! What only real Kafka can get wrong: races, silent brokers, and clients of its own.

use std::collections::HashSet;
use std::slice::from_ref;
use std::time::Duration;

use kastellan_kafka::Kafka;
use kastellan_model::{
    BrokerId, Cluster, ClusterWriter, ConfigResource, Group, OffsetSpec, PartitionId, Scope, keys,
};
use kastellan_tests::{Profile, TestCluster, TestTopic, block_on, replicas, wait_for, wait_until};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use super::world::{change, kinds};

pub fn member(kafka: &TestCluster, group: &str, protocol: &str, topic: &str) -> BaseConsumer {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", kafka.bootstrap())
        .set("group.id", group)
        .set("group.protocol", protocol)
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.commit", "false")
        .create()
        .unwrap();
    consumer.subscribe(&[topic]).unwrap();
    consumer
}

fn group(kafka: &TestCluster, id: &str) -> Group {
    block_on(kafka.admin().groups()).unwrap().into_iter().find(|group| group.id == id).unwrap()
}

pub fn groups_show_their_members_and_commits(kafka: &TestCluster, protocols: &[&str]) {
    let topic = kafka.topic("groups", [[1], [2]]);
    block_on(kafka.admin().produce_filler(&[topic.id(1)], 1)).unwrap();
    for &protocol in protocols {
        let id = format!("{}-{protocol}", topic.name);
        let consumer = member(kafka, &id, protocol, &topic.name);
        let record = wait_for("a record", || consumer.poll(Duration::from_millis(200))?.ok());
        let mut expected = Group {
            id: id.clone(),
            protocol: protocol.to_owned(),
            state: "Stable".to_owned(),
            members: Some(1),
            assigned: topic.ids().into_iter().collect(),
            subscribed: [topic.name.as_str().into()].into(),
            ..Group::default()
        };
        assert_eq!(group(kafka, &id), expected);

        consumer.commit_message(&record, CommitMode::Sync).unwrap();
        expected.committed = [(topic.id(1), 1)].into();
        assert_eq!(group(kafka, &id), expected);
    }
}

#[test]
#[ignore = "needs Kafka"]
fn groups_of_each_protocol_show_their_members_and_commits() {
    let kafka = TestCluster::shared();
    let protocols =
        if kafka.profile() == Profile::ZooKeeper { &["classic"][..] } else { &["classic", "consumer"] };
    groups_show_their_members_and_commits(&kafka, protocols);
}

#[test]
#[ignore = "needs Kafka"]
fn a_rebalancing_group_counts_as_a_reader_of_every_topic() {
    let kafka = TestCluster::shared();
    let (topic, other) = (kafka.topic("rebalance", [[1]]), kafka.topic("other", [[1]]));
    let id = &topic.name;
    topic.fill(1);
    let first = member(&kafka, id, "classic", &topic.name);
    wait_for("a record", || first.poll(Duration::from_millis(200))?.ok().map(drop));
    assert!(!group(&kafka, id).reads(&other.name));

    // The rebalance lasts for as long as the first member does not poll.
    let second = member(&kafka, id, "classic", &other.name);
    wait_until("a second member", || group(&kafka, id).members == Some(2));
    let rebalancing = group(&kafka, id);
    assert!(rebalancing.topics_unknown && rebalancing.reads(&other.name), "{rebalancing:?}");

    wait_until("the rebalance to end", || {
        for consumer in [&first, &second] {
            consumer.poll(Duration::from_millis(50));
        }
        !group(&kafka, id).topics_unknown
    });
    assert_eq!(group(&kafka, id).subscribed, [&topic, &other].map(|it| it.name.as_str().into()).into());
}

#[test]
#[ignore = "needs Kafka"]
fn the_controller_is_reached_through_any_broker() {
    let kafka = TestCluster::shared();
    for (at, address) in kafka.bootstrap().split(',').enumerate() {
        let client = Kafka::new(address, None).unwrap();
        let id = PartitionId::new(format!("routed-test-{at}"), 0);
        block_on(client.create_topic(&id.topic, &[replicas(&[1, 2])], &[])).unwrap();
        assert_eq!(kinds(block_on(client.reassign(&[(id.clone(), replicas(&[2, 1]))]))), ["ok"]);
        assert_eq!(kinds(block_on(client.elect(from_ref(&id)))), ["ok"]);
        assert_eq!(kinds(block_on(client.cancel(from_ref(&id)))), ["ok"]);
        let metadata = block_on(client.metadata(Scope::All)).unwrap();
        assert_eq!(metadata.partition(&id).unwrap().leader, Some(BrokerId(2)));
        block_on(client.delete_topic(&id.topic)).unwrap();
    }
}

fn topic_that_throttles_hold<'a>(kafka: &'a TestCluster, name: &str) -> TestTopic<'a> {
    let topic = kafka.topic(name, [[1, 2]; 20]);
    // More than one fetch, which is all that a throttle lets through.
    topic.fill(1_500_000);
    topic.set_config(keys::FOLLOWER_REPLICAS, "*");
    topic
}

fn set_follower_rates(kafka: &TestCluster, brokers: [i32; 2], rate: Option<&str>) {
    let rate = |id| change(&ConfigResource::Broker(BrokerId(id)), &[(keys::FOLLOWER_RATE, rate)]);
    assert_eq!(kinds(block_on(kafka.admin().alter_configs(&brokers.map(rate)))), ["ok"; 2]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_move_that_was_seen_never_shows_as_extra_replicas_once_it_ends() {
    let kafka = TestCluster::shared();
    let topic = topic_that_throttles_hold(&kafka, "race");
    let watcher = Kafka::new(kafka.bootstrap().rsplit(',').next().unwrap(), None).unwrap();
    let names = [topic.name.as_str().into()];
    let look = || block_on(watcher.metadata(Scope::Topics(&names))).unwrap();
    for target in [[3, 4], [1, 2], [4, 3], [2, 1]] {
        set_follower_rates(&kafka, target, Some("1000"));
        topic.reassign([target; 20]);
        // Of a move that ends before it is first listed, only the broker's own, trailing copy tells.
        let seen: HashSet<_> =
            look().partitions().filter(|(_, it)| it.is_moving()).map(|(id, _)| id).collect();
        assert!(!seen.is_empty(), "the throttle held no move to {target:?}");
        std::thread::scope(|threads| {
            // The moves may end before this call returns.
            threads.spawn(|| set_follower_rates(&kafka, target, None));
            loop {
                let metadata = look();
                for (id, partition) in metadata.partitions().filter(|(id, _)| seen.contains(id)) {
                    assert_eq!(partition.target(), replicas(&target), "{id}: {partition:?}");
                }
                if metadata.partitions().all(|(_, partition)| !partition.is_moving()) {
                    break;
                }
            }
        });
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_cancel_that_comes_too_late_returns_when_the_end_of_the_move_shows() {
    let kafka = TestCluster::shared();
    let topic = topic_that_throttles_hold(&kafka, "late");
    set_follower_rates(&kafka, [3, 4], Some("1000"));
    topic.reassign([[3, 4]; 20]);
    let watcher = Kafka::new(kafka.bootstrap().rsplit(',').next().unwrap(), None).unwrap();
    let look = || block_on(watcher.metadata(Scope::Partitions(&topic.ids()))).unwrap();
    let seen: Vec<_> = look().partitions().filter(|(_, it)| it.is_moving()).map(|(id, _)| id).collect();
    assert!(!seen.is_empty(), "the throttle held no move");
    std::thread::scope(|threads| {
        threads.spawn(|| set_follower_rates(&kafka, [3, 4], None));
        wait_until("the controller to end the moves", || kafka.moving().is_empty());
        assert_eq!(block_on(watcher.cancel(&seen)), Ok(vec![Ok(()); seen.len()]));
        let metadata = look();
        for id in &seen {
            assert_eq!(metadata.partition(id).unwrap().replicas, replicas(&[3, 4]), "{id}");
        }
    });
}

#[test]
#[ignore = "needs Kafka"]
fn calls_go_on_when_the_broker_that_served_them_falls_silent() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("silent", [[1, 2]]);
    let client = Kafka::new(kafka.bootstrap().rsplit(',').next().unwrap(), None).unwrap();
    block_on(client.metadata(Scope::Nothing)).unwrap();

    let pause = kafka.pause(4);
    let changes = [change(&topic.resource(), &[(keys::RETENTION_MS, Some("86400000"))])];
    assert_eq!(block_on(client.alter_configs(&changes)), Ok(vec![Ok(())]));
    assert_eq!(
        block_on(client.offsets(Scope::Partitions(&topic.ids()), OffsetSpec::Latest)).unwrap().len(),
        1
    );
    drop(pause);
}

#[test]
#[ignore = "needs Kafka"]
fn the_probe_singles_out_a_slow_broker() {
    let kafka = TestCluster::shared();
    let latencies = || super::world::latencies(kafka.admin());
    wait_until("the probe to start", || latencies().len() == 4);
    let _slow = kafka.slow(4, Duration::from_millis(900), Duration::from_millis(200));
    wait_until("broker 4 alone to be slow", || {
        let slow = latencies().into_iter().filter(|(_, latency)| *latency > Duration::from_millis(500));
        slow.map(|(broker, _)| broker).eq([BrokerId(4)])
    });
}

#[test]
#[ignore = "needs Kafka"]
fn each_reader_of_the_ledger_sees_what_any_writer_was_told_is_written() {
    let kafka = TestCluster::shared();
    let clients = [(); 2].map(|()| Kafka::new(kafka.bootstrap(), None).unwrap().ledger());
    let claim = |at: usize, round: usize| [(format!("claim-{at}"), Some(round.to_string()))];
    for _a_ledger_that_is_made_again_starts_empty in 0..2 {
        assert_eq!(block_on(clients[0].read()), Ok(Vec::new()));
        for round in 0..10 {
            let claims = [claim(0, round), claim(1, round)];
            block_on(futures::future::try_join(clients[0].write(&claims[0]), clients[1].write(&claims[1])))
                .unwrap();
            let seen = block_on(clients[0].read()).unwrap();
            assert_eq!(seen, block_on(clients[1].read()).unwrap());
            assert!(
                seen.len() == 2 && seen.iter().all(|record| record.value == round.to_string()),
                "{seen:?}"
            );
        }
        block_on(kafka.admin().delete_topic(kastellan_kafka::LEDGER_TOPIC)).unwrap();
    }
}

#[test]
#[ignore = "needs Kafka"]
fn slow_the_ledger_outlives_its_leader_and_the_active_controller() {
    let kafka = TestCluster::with("--profile basic");
    let ledger = kafka.admin().ledger();
    let write = |key: &str| block_on(ledger.write(&[(key.to_owned(), Some("held".to_owned()))]));
    write("before").unwrap();
    assert_eq!(block_on(ledger.read()).unwrap().len(), 1);

    let controller = block_on(kafka.admin().quorum()).unwrap().leader.unwrap();
    let id = PartitionId::new(kastellan_kafka::LEDGER_TOPIC, 0);
    let replicas = replicas(&[controller.0, controller.0 % 3 + 1, 4]);
    assert_eq!(kinds(block_on(kafka.admin().reassign(&[(id.clone(), replicas)]))), ["ok"]);
    wait_until("the ledger to move", || kafka.moving().is_empty());
    assert_eq!(kinds(block_on(kafka.admin().elect(&[id]))), ["ok"]);

    let _outage = kafka.kill(controller.0);
    wait_until("a write after the leader's death", || {
        write("after").inspect_err(|error| assert!(error.outcome_unknown(), "{error}")).is_ok()
    });
    let keys: Vec<_> = block_on(ledger.read()).unwrap().into_iter().map(|record| record.key).collect();
    assert_eq!(keys, ["before", "after"]);
    assert_ne!(block_on(kafka.admin().quorum()).unwrap().leader, Some(controller));
    assert!(!kafka.metadata(Scope::All).is_alive(controller));
}
