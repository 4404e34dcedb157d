//! The production profile has what the other tests count on, as Kafka's own tools see it.

use kastellan_model::{Cluster, Scope};
use kastellan_tests::{MB, Profile, TestCluster, block_on, wait_until};

#[test]
#[ignore = "needs Kafka"]
fn dedicated_controllers_vote_in_a_dynamic_quorum_with_elr_and_share_groups() {
    let kafka = TestCluster::production();
    assert_eq!(kafka.profile(), Profile::Production);
    let features = kafka.tool(&["features", "describe"]).success().stdout;
    for feature in ["kraft.version", "eligible.leader.replicas.version", "share.version"] {
        let line = features.lines().find(|line| line.contains(feature)).unwrap();
        assert!(!line.contains("FinalizedVersionLevel: 0"), "{line}");
    }
    let quorum = kafka.tool(&["metadata-quorum", "describe", "--replication"]).success().stdout;
    let voters = quorum.lines().filter(|line| line.contains("Leader") || line.contains("Follower"));
    let mut voters: Vec<i32> =
        voters.map(|line| line.split_whitespace().next().unwrap().parse().unwrap()).collect();
    voters.sort();
    assert_eq!(voters, kafka.dedicated_nodes());
    assert!(
        kafka.overrides().iter().any(|(key, value)| key.ends_with("min.insync.replicas") && value == "2")
    );
}

#[test]
#[ignore = "needs Kafka"]
fn a_tiered_topic_leaves_the_local_disk() {
    let kafka = TestCluster::production();
    let configs =
        [("remote.storage.enable", "true"), ("segment.bytes", "1048576"), ("local.retention.bytes", "1")];
    let topic = kafka.topic_with("tiered", [[1, 2]], &configs);
    topic.fill(6 * MB);
    wait_until("local segments to go", || topic.bytes_on(1) < 3 * MB);
    let earliest = kafka.tool(&["offsets", "--topic", &topic.name, "--time", "earliest"]).success().stdout;
    assert_eq!(earliest.trim(), format!("{}:0:0", topic.name));
}

#[test]
#[ignore = "needs Kafka"]
fn a_user_sees_only_the_topics_that_its_acls_allow() {
    let kafka = TestCluster::production();
    let (seen, _hidden) = (kafka.topic("seen", [[1, 2]]), kafka.topic("hidden", [[1, 2]]));
    let user = kafka.user("reader");
    user.allow(&format!("--operation Describe --cluster --topic {}", seen.name));
    let client = user.client();
    wait_until("the user to see one topic", || {
        let metadata = block_on(client.metadata(Scope::All));
        metadata.is_ok_and(|metadata| metadata.topics.iter().map(|topic| &*topic.name).eq([&*seen.name]))
    });
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_log_directory_fails_under_its_broker_and_a_controller_hands_over() {
    let kafka = TestCluster::production();
    let first = kafka.active_controller();
    let outage = kafka.stop(first);
    wait_until("another controller to lead", || kafka.active_controller() != first);
    drop(outage);

    let _failed = kafka.fail_log_dir(4, &kafka.log_dir(4, 2));
    kafka.tool(&["log-dirs", "--describe", "--broker-list", "4"]).success().says("KafkaStorageException");
}
