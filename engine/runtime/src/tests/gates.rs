//! Grants and guardrails: each refusal names its rule, and leaves the cluster as it was.

use kastellan_model::host::RetentionLimit;
use kastellan_model::*;
use kastellan_records::{FailureKind, RunError};
use serde_json::{Value, json};

use super::world::*;
use crate::RunRequest;

/// Broker 5 is dead, 6 is nearly full, 7 is cordoned and 8 is demoted.
fn cluster() -> Value {
    let mut snapshot = small_cluster();
    snapshot["brokers"].as_array_mut().unwrap().extend([
        json!({"id": 5, "rack": "c", "alive": false}),
        json!({"id": 6, "rack": "c", "disk_bytes": 30 * MB}),
        json!({"id": 7, "rack": "c"}),
        json!({"id": 8, "rack": "c"}),
    ]);
    let topic = |name: &str, configs: Value, isr: Value| json!({"name": name, "configs": configs, "partitions": [{"partition": 0, "replicas": [1, 2], "isr": isr}]});
    snapshot["topics"].as_array_mut().unwrap().extend([
        topic("strict", json!({"min.insync.replicas": "2"}), json!([1, 2])),
        topic("compacted", json!({"cleanup.policy": "compact,delete"}), json!([1])),
        topic("payments", json!({}), json!([1, 2])),
        topic("table", json!({"cleanup.policy": "compact"}), json!([1, 2])),
        json!({"name": "unread", "configs": {"retention.ms": "-1"}, "partitions": [
            {"partition": 0, "replicas": [1, 2], "size_bytes": 20 * MB, "end_offset": 1_000}]}),
    ]);
    snapshot["groups"] =
        json!([{"id": "slow", "committed": [{"topic": "unread", "partition": 0, "offset": 400}]}]);
    snapshot
}

async fn outcome(request: RunRequest) -> Option<RunError> {
    let mut world = World::new(cluster()).await;
    world.config.clusters.get_mut("test").unwrap().guardrails.protected_topics =
        TopicPatterns(vec!["pay*".into()]);
    world.restart().await;
    let marks = [(BrokerId(7), [Mark::Cordoned].into()), (BrokerId(8), [Mark::Demoted].into())].into();
    world.cluster().update_shared(&*world.rig, |record| record.marks = marks).await.unwrap();
    let (before, run) = (world.overrides().await, world.submit(request).await);
    let error = world.finish(run).await.error;
    assert!(error.is_none() || world.overrides().await == before);
    error
}

async fn assert_refused(request: RunRequest, kind: FailureKind, words: &str) {
    let error = outcome(request).await.unwrap_or_else(|| panic!("it was allowed: {words}"));
    assert!(error.kind == kind && error.message.contains(words), "{error:?} lacks {words:?}");
}

fn moving(targets: &'static [(&str, i32, &[i32])], resize: bool) -> RunRequest {
    once(move |host| async move {
        for &(topic, partition, replicas) in targets {
            whole(host.start_moves(vec![(id(topic, partition), on(replicas))], resize).await?)?;
        }
        Ok(())
    })
}

#[tokio::test]
async fn each_guardrail_on_moves_names_the_partition_and_the_rule() {
    for (request, words) in [
        (moving(&[("a", 0, &[1, 99])], false), "a-0: broker 99 is unknown"),
        (moving(&[("a", 0, &[1, 1])], false), "a-0: broker 1 is in its list of replicas twice"),
        (moving(&[("a", 0, &[1, 5])], false), "a-0: broker 5 is down (guardrail dead-broker"),
        (moving(&[("a", 0, &[1, 7])], false), "guardrail cordoned"),
        (moving(&[("a", 0, &[8, 2])], false), "guardrail demoted"),
        (moving(&[("a", 0, &[1, 2, 3])], false), "guardrail replication-factor"),
        (moving(&[("strict", 0, &[1])], true), "guardrail min-isr"),
        (moving(&[("a", 0, &[1, 4])], false), "guardrail rack-spread"),
        (
            moving(&[("a", 0, &[1, 6]), ("a", 1, &[6, 2])], false),
            "a-1: it would fill broker 6's disk to 133.3%",
        ),
        (
            moving(&[("a", 0, &[1, 3]), ("a", 0, &[4, 2])], false),
            "a-0: it is moving to [1,3]; cancel that first",
        ),
        (moving(&[("payments", 0, &[1, 3])], false), "guardrail protected-topic"),
    ] {
        assert_refused(request, FailureKind::Guardrail, words).await;
    }
}

#[tokio::test]
async fn what_makes_nothing_worse_or_is_relaxed_is_allowed() {
    assert_eq!(outcome(moving(&[("a", 0, &[1, 2, 3]), ("b", 0, &[1, 8])], true)).await, None);
    assert_eq!(
        outcome(RunRequest { relax: [Guardrail::RackSpread].into(), ..moving(&[("a", 0, &[1, 4])], false) })
            .await,
        None
    );
    assert_eq!(outcome(setting("a", "min.insync.replicas", "2")).await, None);
}

#[tokio::test]
async fn a_denial_gives_the_line_that_would_allow_the_call() {
    let job =
        |grants| RunRequest { grants, job: Some("nightly".into()), ..moving(&[("a", 0, &[1, 3])], false) };
    assert_refused(
        job(Grants::default()),
        FailureKind::Denied,
        "under [jobs.nightly]: grants = [\"reassign\"]",
    )
    .await;
    let limited = Grants([(GrantKind::Reassign, TopicPatterns(vec!["b*".into()]))].into());
    assert_refused(job(limited), FailureKind::Denied, "grants = { reassign = [\"b*\", \"a\"] }").await;
}

#[tokio::test]
async fn configs_are_no_way_around_a_grant_or_a_guardrail() {
    let only_configs = |request| RunRequest { grants: Grants::of([GrantKind::Configs]), ..request };
    for (request, kind, words) in [
        (setting("a", "retention.ms", "1"), FailureKind::Denied, "no retention grant"),
        (setting("a", "cleanup.policy", "compact"), FailureKind::Denied, "no retention grant"),
        (setting("a", keys::FOLLOWER_REPLICAS, "*"), FailureKind::Denied, "throttle interface"),
        (setting("strict", "min.insync.replicas", "1"), FailureKind::Guardrail, "lowered from 2 to 1"),
        (
            setting("compacted", "min.insync.replicas", "2"),
            FailureKind::Guardrail,
            "would stop taking writes",
        ),
        (setting("a", "unclean.leader.election.enable", "true"), FailureKind::Guardrail, "unclean-election"),
        (setting("a", " Retention.ms", "1"), FailureKind::PolicyError, "is not a config key"),
    ] {
        assert_refused(only_configs(request), kind, words).await;
    }
}

#[tokio::test]
async fn retention_is_never_raised_nor_lowered_on_a_compacted_topic() {
    let lower = |topic: &'static str, ms| {
        once(move |host| async move {
            let lowered =
                host.lower_retention(topic, RetentionLimit { ms: Some(ms), bytes: None }, secs(60)).await?;
            assert!(!lowered);
            Ok(())
        })
    };
    assert_eq!(outcome(lower("a", 86_400_001)).await, None);
    assert_refused(lower("compacted", 1), FailureKind::Guardrail, "topic compacted is compacted").await;
}

#[tokio::test]
async fn no_lasting_change_deletes_what_a_group_has_yet_to_read() {
    let unread = "consumer group slow has not yet read";
    for (request, words) in [
        (setting("unread", "retention.bytes", "10000000"), unread),
        (changing(ConfigResource::Topic("unread".into()), "retention.ms", None), unread),
        (setting("table", "cleanup.policy", "compact,delete"), "keys that compaction keeps"),
    ] {
        assert_refused(request, FailureKind::Guardrail, words).await;
    }
    assert_eq!(outcome(setting("unread", "retention.bytes", "15000000")).await, None);
    assert_eq!(outcome(changing(ConfigResource::Topic("a".into()), "retention.ms", None)).await, None);

    let of_all = |value| RunRequest {
        relax: [Guardrail::ProtectedTopic].into(),
        ..changing(ConfigResource::Cluster, "log.retention.ms", Some(value))
    };
    assert_refused(of_all("1000"), FailureKind::Guardrail, "every topic that inherits it").await;
    assert_eq!(outcome(of_all("-1")).await, None);
}
