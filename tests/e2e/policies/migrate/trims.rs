//! Trimming a topic before it moves.

use kastellan_model::{ConfigResource, keys};
use kastellan_tests::MB;
use serde_json::{Value, json};

use super::{TO_FOUR, behind_another_run, migrate, migration, number};
use crate::policies::assert_has;
use crate::policies::layout::{Layout, RECENT};
use crate::policies::trial::{Crashing, Trial};

fn last_hour() -> Value {
    json!({ "retention": "1h" })
}

fn is_lowered(trial: &Trial) -> bool {
    trial.config(ConfigResource::Topic("a".into()), keys::LOCAL_RETENTION_MS).is_some()
}

/// Gives the report, and checks each second that nothing is copied while the local retention is low.
#[track_caller]
fn succeed_unlowered(trial: &mut Trial) -> Value {
    for _ in 0..100 {
        assert!(!is_lowered(trial) || trial.moving() == 0);
        trial.pass(1);
    }
    assert!(trial.has_ended() && !is_lowered(trial));
    trial.succeed()
}

#[test]
fn local_retention_is_low_only_until_the_log_has_shrunk_or_the_deadline() {
    for (takes_secs, copied_mb, at_most_secs) in [(20, 20, 30), (1000, 200, 80)] {
        let settings = json!({ "throttle": 20 * MB, "retention": { "time": "1h", "deadline": "1m" } });
        let report =
            succeed_unlowered(&mut migrate(&Layout::new(&[100, 100]).tiered(takes_secs), TO_FOUR, settings));
        assert_eq!(report["bytes_copied"], copied_mb * MB);
        assert_eq!(report["trimmed"]["bytes_deleted"], (200 - copied_mb) * MB);
        assert!(number(&report["duration_secs"]) <= at_most_secs, "{report}");
    }
}

#[test]
fn local_retention_is_restored_before_the_copy_whichever_step_crashes() {
    let layout = Layout::new(&[100]).tiered(5);
    let mut request = migration(layout.plan(TO_FOUR), last_hour());
    let policy = Crashing::wrap(&mut request);
    for step in 0.. {
        policy.crash_after(step);
        let report = succeed_unlowered(&mut Trial::on(&layout).start(request.clone()));
        assert_eq!(report["bytes_copied"], RECENT, "step {step}");
        if !policy.has_crashed() {
            return assert!(step > 3, "the run took only {step} steps");
        }
    }
}

#[test]
fn a_pause_restores_local_retention_at_once() {
    let mut trial = migrate(&Layout::new(&[100]).tiered(60), TO_FOUR, last_hour());
    trial.pass(10);
    assert!(is_lowered(&trial));
    trial.pause();
    trial.pass(1);
    assert!(!is_lowered(&trial));
    trial.resume();
    assert_eq!(trial.succeed()["bytes_copied"], RECENT);
}

#[test]
fn no_data_is_deleted_while_the_run_waits_for_its_turn() {
    let (mut trial, other) = behind_another_run(Layout::new(&[100]), last_hour());
    trial.pass(60);
    assert!(trial.actions("retention").is_empty());
    trial.cancel(other);
    assert_eq!(trial.succeed()["bytes_copied"], RECENT);
    assert_eq!(trial.actions("retention").len(), 1);
}

#[test]
fn a_trim_that_the_host_refuses_stops_the_run_before_any_change() {
    let mut layout = Layout::new(&[100]);
    layout.0["groups"] =
        json!([{ "id": "billing", "committed": [{ "topic": "a", "partition": 0, "offset": 0 }] }]);
    let run = migrate(&layout, TO_FOUR, last_hour()).end_as("failed");
    assert_eq!((&run["error"]["kind"], &run["actions"]), (&json!("guardrail"), &json!([])));
    assert_has(&run["error"]["message"], "cannot trim a: a-0: consumer group billing has not yet read");
}

#[test]
fn a_trim_waits_for_a_rebalancing_group_until_its_deadline() {
    let mut layout = Layout::new(&[100]);
    layout.0["groups"] = json!([{ "id": "billing", "members": 1, "topics_unknown": true }]);
    for (settles, copied) in [(true, RECENT), (false, 100 * MB)] {
        let mut trial = migrate(&layout, TO_FOUR, last_hour());
        trial.pass(60);
        assert!(trial.started().is_empty());
        if settles {
            trial.apply(json!({ "event": "group-changed", "group": { "id": "billing", "members": 1 } }));
        }
        let report = trial.succeed();
        assert_eq!(report["bytes_copied"], copied);
        assert_eq!(report["summary"].as_str().unwrap().contains("not trimmed: a"), !settles);
    }
}

#[test]
fn a_topic_that_is_created_again_while_the_run_waits_is_not_trimmed() {
    let (mut trial, other) =
        behind_another_run(Layout::new(&[100]), json!({ "retention": { "size": RECENT } }));
    trial.pass(60);
    trial.apply(json!({ "event": "topic-deleted", "topic": "a" }));
    trial.apply(
        json!({ "event": "topic-created", "topic": "a", "replicas": [[1, 2]], "size_bytes": 100 * MB }),
    );
    trial.cancel(other);
    assert_eq!(trial.succeed()["skipped"], 1);
    assert!(trial.actions("retention").is_empty() && trial.started().is_empty());
}
