//! The trim before a move.

use kastellan_tests::{Kastellan, MB, Output, TestCluster, TestTopic};
use serde_json::json;

use super::{actions, assert_has};

fn segmented<'a>(kafka: &'a TestCluster, bytes: u64) -> TestTopic<'a> {
    let topic = kafka.topic_with("trimmed", [[1, 2]], &[("segment.bytes", "1048576")]);
    topic.fill(bytes);
    topic
}

/// 2 MB in small records, and then 10 MB in large ones, all in one segment.
fn uneven(kafka: &TestCluster) -> TestTopic<'_> {
    let topic = kafka.topic("uneven", [[1, 2]]);
    topic.write(20_000, 100);
    topic.write(1_000, 10_000);
    topic
}

fn migrate(topic: &TestTopic, keep: &str, flags: &[&str]) -> Output {
    let kastellan = Kastellan::new();
    kastellan.write("plan.json", topic.plan([[4, 2]]).to_string());
    let command =
        ["run", "migrate", "--json", "--set", "plan=plan.json", "--set", &format!("retention.{keep}")];
    kastellan.run(&[&command[..], &["--bootstrap-server", topic.cluster().bootstrap()], flags].concat())
}

#[test]
#[ignore = "needs Kafka"]
fn a_trim_keeps_the_size_that_was_asked_and_the_new_replica_copies_only_that() {
    let kafka = TestCluster::shared();
    let topic = uneven(&kafka);
    let before = kafka.overrides();

    let dry = migrate(&topic, "size=6MB", &["--grant", "retention", "--dry-run"]).success().json();
    assert_eq!(topic.offsets().0, 0);
    assert!(dry["preview"]["bytes_to_copy"].as_u64().unwrap().abs_diff(6 * MB) < MB / 10, "{dry:#}");

    let run = migrate(&topic, "size=6MB", &["--grant", "retention"]).success().json();
    let (first, copied) = (topic.offsets().0, topic.bytes_on(4));
    assert!((6 * MB..6 * MB + 70_000).contains(&copied), "{copied} bytes are left, from offset {first}");
    assert_has(&dry["preview"]["irreversible"], &format!("deletes for good {first} records"));
    assert_eq!(
        (&actions(&run, "retention")[0]["after"], &run["report"]["bytes_copied"]),
        (&json!(first), &json!(copied))
    );
    assert_eq!(kafka.overrides(), before);
}

#[test]
#[ignore = "needs Kafka"]
fn a_trim_stops_at_the_slowest_group() {
    let kafka = TestCluster::shared();
    let (topic, group) = (uneven(&kafka), format!("billing-{}", fastrand::u32(..)));
    topic.commit(&group, 15_000);
    let run = migrate(&topic, "size=6MB", &["--grant", "retention"]).success().json();
    assert_eq!(topic.offsets(), (15_000, 21_000));
    assert_has(&actions(&run, "retention")[0]["reason"], &group);
}

#[test]
#[ignore = "needs Kafka"]
fn a_trailing_transaction_marker_is_not_unread() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("transactional", [[1, 2]]);
    topic.write_transaction(100, 100);
    topic.commit(&topic.name, 100);
    migrate(&topic, "time=1ms", &["--grant", "retention"]).success();
    assert_eq!(topic.offsets(), (101, 101));
}

#[test]
#[ignore = "needs Kafka"]
fn a_trim_is_refused_without_its_grant_on_a_compacted_topic_and_under_a_group_that_has_read_nothing() {
    let kafka = TestCluster::shared();
    let refused = |topic: &TestTopic, flags: &[&str], cause: &str| {
        let run = migrate(topic, "size=3MB", flags).exits(1).json();
        assert_has(&run["error"], cause);
        assert_eq!(run["actions"], json!([]));
    };
    let topic = segmented(&kafka, 8 * MB);
    refused(&topic, &[], "grant");

    let group = format!("billing-{}", topic.name);
    let member = topic.member(&group);
    refused(&topic, &["--grant", "retention"], &group);
    drop(member);
    assert_eq!(topic.offsets().0, 0);

    topic.set_config("cleanup.policy", "compact,delete");
    refused(&topic, &["--grant", "retention"], "compacted");
}

#[test]
#[ignore = "needs Kafka"]
fn a_member_whose_pattern_matches_a_new_topic_is_its_reader() {
    let kafka = TestCluster::shared();
    let first = kafka.topic("pattern", [[1, 2]]);
    let _member = first.pattern_member(&first.name);
    let topic = kafka.topic(&first.name, [[1, 2]]);
    topic.write(1_000, 1_000);
    migrate(&topic, "size=200kB", &["--grant", "retention"]).exits(1).says("has not yet read");
    assert_eq!(topic.offsets().0, 0);
}
