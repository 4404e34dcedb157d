//! The trim before a move.

use kastellan_tests::{Kastellan, MB, Output, TestCluster, TestTopic};
use serde_json::json;

use super::{actions, assert_has};

fn segmented<'a>(kafka: &'a TestCluster, bytes: u64) -> TestTopic<'a> {
    let configs = [("segment.bytes", "1048576"), ("retention.bytes", "900000000")];
    let topic = kafka.topic_with("trimmed", [[1, 2]], &configs);
    topic.fill(bytes);
    topic
}

fn migrate(topic: &TestTopic, flags: &[&str]) -> Output {
    let kastellan = Kastellan::new();
    kastellan.write("plan.json", topic.plan([[4, 2]]).to_string());
    let command = ["run", "migrate", "--json", "--set", "plan=plan.json", "--set", "retention.size=3MB"];
    kastellan.run(&[&command[..], &["--bootstrap-server", topic.cluster().bootstrap()], flags].concat())
}

#[test]
#[ignore = "needs Kafka"]
fn retention_is_lowered_and_restored_before_the_copy_and_the_dry_run_foresees_the_loss() {
    let kafka = TestCluster::shared();
    let topic = segmented(&kafka, 20 * MB);
    let (before, size) = (kafka.overrides(), topic.bytes_on(1));

    let dry = migrate(&topic, &["--grant", "retention", "--dry-run"]).success().json();
    assert_has(&dry["preview"]["irreversible"], &topic.name);
    assert_eq!(topic.bytes_on(1), size);

    let run = migrate(&topic, &["--grant", "retention"]).success().json();
    let (gone, foreseen) =
        (size - topic.bytes_on(4), dry["report"]["trimmed"]["bytes_estimated"].as_u64().unwrap());
    assert!(gone > 14 * MB && gone.abs_diff(foreseen) < 2 * MB, "{gone} bytes went, not {foreseen}");
    let (trims, moves) = (actions(&run, "retention"), actions(&run, "reassign"));
    assert_eq!((trims.len(), &trims[1]["after"]), (2, &json!("900000000")));
    assert!(trims[1]["seq"].as_u64() < moves[0]["seq"].as_u64());
    assert_eq!(kafka.overrides(), before);
}

#[test]
#[ignore = "needs Kafka"]
fn a_trim_is_refused_without_its_grant_on_a_compacted_topic_and_under_a_lagging_group() {
    let kafka = TestCluster::shared();
    let refused = |topic: &TestTopic, flags: &[&str], cause: &str| {
        let run = migrate(topic, flags).exits(1).json();
        assert_has(&run["error"], cause);
        assert_eq!(run["actions"], json!([]));
    };
    let topic = segmented(&kafka, 8 * MB);
    refused(&topic, &[], "grant");

    let group = format!("billing-{}", topic.name);
    kafka
        .tool(&[
            "groups",
            "--reset-offsets",
            "--to-earliest",
            "--execute",
            "--group",
            &group,
            "--topic",
            &topic.name,
        ])
        .success();
    refused(&topic, &["--grant", "retention"], &group);
    assert!(topic.bytes_on(1) >= 8 * MB);

    topic.set_config("cleanup.policy", "compact,delete");
    refused(&topic, &["--grant", "retention"], "compacted");
}
