//! What is moved, in what order, and what the report says.

use kastellan_tests::{MB, block_on};
use serde_json::json;

use super::{TO_FOUR, migrate, migration, number};
use crate::policies::assert_has;
use crate::policies::layout::Layout;
use crate::policies::trial::{Crashing, Trial};

#[test]
fn a_sliding_set_of_moves_keeps_the_budget_busy() {
    let sizes: Vec<_> = (0..40).map(|at| 1 + at * at / 12).collect();
    let total: u64 = sizes.iter().sum();
    let mut trial = migrate(&Layout::new(&sizes), TO_FOUR, json!({ "throttle": { "initial": 10 * MB } }));
    let report = trial.succeed();
    assert_eq!([&report["moved"], &report["bytes_copied"]], [40, total * MB]);
    assert_eq!((trial.most_copies_to(4), trial.started()[0].as_str()), (5, "a-39"));
    assert!(trial.replicas("a") == [[4, 2]; 40] && trial.preferred_replicas_lead());
    assert!(number(&report["duration_secs"]) as f64 <= total as f64 / 9.0 * 1.05, "{total} MB: {report}");
}

#[test]
fn a_full_broker_holds_up_no_move_between_two_others() {
    let layout = Layout::new(&[100; 20]).and("b", &[3, 2], &[10; 20]);
    let mut trial = migrate(&layout, &[("a", &[4, 2]), ("b", &[5, 2])], json!({ "throttle": 10 * MB }));
    trial.pass(40);
    let progress = trial.run()["progress"].take();
    assert_eq!((number(&progress["done"]), progress["partitions"].as_array().unwrap().len()), (20, 5));
    let took = number(&trial.succeed()["duration_secs"]);
    assert!(took.abs_diff(40 + number(&progress["seconds_left"])) < 10, "{took} s after {progress}");
}

#[test]
fn checking_stores_the_plan_and_its_rollback_and_changes_nothing() {
    let trial = migrate(&Layout::new(&[5]), TO_FOUR, json!({}));
    assert_eq!(trial.file("plan.json")["partitions"][0]["replicas"], json!([4, 2]));
    assert_eq!(trial.file("rollback.json")["partitions"][0]["replicas"], json!([1, 2]));
    assert_eq!(trial.run()["actions"], json!([]));
}

#[test]
fn a_bad_plan_is_refused_whole_with_each_fault_named() {
    let entry = |partition, replicas| json!({ "topic": "a", "partition": partition, "replicas": replicas });
    let plan = json!({ "partitions": [entry(0, [4, 2]), entry(1, [9, 2]), entry(7, [4, 2])] });
    let run = Trial::on(&Layout::new(&[5, 5])).start(migration(plan, json!({}))).end_as("failed");
    let faults = "the plan was not started: a-7: there is no such partition; a-1: broker 9 is unknown";
    assert_has(&run["error"]["message"], faults);
    assert_eq!(run["actions"], json!([]));
}

#[test]
fn reorders_take_no_throttle_and_end_with_an_election() {
    let mut trial = migrate(&Layout::new(&[5; 1200]), &[("a", &[2, 1])], json!({}));
    let report = trial.succeed();
    assert_eq!([&report["reordered"], &report["moved"], &report["leaders_elected"]], [1200, 0, 1200]);
    assert!(trial.actions("throttle").is_empty() && trial.preferred_replicas_lead());
}

#[test]
fn a_partition_that_is_in_place_gets_its_preferred_leader() {
    let layout = Layout::new(&[5, 5]).with("a", 1, "leader", json!(2));
    let mut trial = migrate(&layout, &[("a", &[1, 2])], json!({}));
    let report = trial.succeed();
    assert_eq!([&report["unchanged"], &report["leaders_elected"]], [2, 1]);
    assert!(trial.started().is_empty());
}

#[test]
fn what_an_earlier_run_has_moved_meanwhile_is_reported_as_in_place() {
    let layout = Layout::new(&[40, 30]).and("b", &[3, 2], &[10]);
    let settings = || json!({ "throttle": MB, "max_moves_per_broker": 1 });
    let mut trial = migrate(&layout, TO_FOUR, settings());
    trial.pass(5);
    let mut trial = trial.start(migration(layout.plan(&[("a", &[4, 2]), ("b", &[4, 2])]), settings()));
    let report = trial.succeed();
    assert_eq!([&report["moved"], &report["unchanged"], &report["bytes_copied"]], [1, 2, 10 * MB]);
    assert_eq!(trial.started(), ["b-0"]);
    let summary = report["summary"].as_str().unwrap();
    assert!(summary.starts_with("moved 1 partition (10 MB) in 1m "), "{summary}");
}

#[test]
fn a_crash_in_any_step_leads_to_the_same_result() {
    let layout =
        Layout::new(&[40, 30, 20, 1, 1, 0, 0, 25]).and("b", &[2, 3], &[15, 0, 15]).and("c", &[3, 1], &[1, 1]);
    let plan = layout.plan(&[("a", &[4, 1]), ("b", &[4, 3]), ("c", &[1, 3])]);
    let settings = json!({ "max_moves_per_broker": 3, "throttle": 10 * MB, "retention": "1h" });
    let mut request = migration(plan, settings);
    let policy = Crashing::wrap(&mut request);
    for step in 0.. {
        policy.crash_after(step);
        let mut trial = Trial::on(&layout).start(request.clone());
        let report = trial.succeed();
        assert_eq!([&report["moved"], &report["reordered"]], [11, 2], "step {step}");
        assert_eq!((trial.started().len(), trial.most_copies_to(4)), (13, 3), "step {step}");
        assert_eq!(report["bytes_copied"], 62 * MB, "step {step}");
        assert!(trial.preferred_replicas_lead(), "step {step}");
        if !policy.has_crashed() {
            return assert!(step > 8, "the run took only {step} steps");
        }
    }
}

#[test]
fn a_deleted_topic_is_skipped_and_the_rest_finishes() {
    let layout = Layout::new(&[100; 30]).and("b", &[1, 2], &[10; 3]);
    let mut trial = migrate(&layout, &[("a", &[4, 2]), ("b", &[4, 2])], json!({}));
    trial.pass(3);
    trial.apply(json!({ "event": "topic-deleted", "topic": "a" }));
    let report = trial.succeed();
    assert_eq!([&report["moved"], &report["skipped"]], [3, 30]);
    assert_has(&report["summary"], "30 skipped (deleted: a)");
}

#[test]
fn what_another_tool_moves_or_cancels_is_left_alone_and_reported() {
    let mut trial = migrate(&Layout::new(&[300, 200, 100]), TO_FOUR, json!({ "max_moves_per_broker": 1 }));
    trial.pass(3);
    trial.apply(json!({ "event": "move-cancelled", "topic": "a", "partition": 0 }));
    trial.apply(json!({ "event": "partition-moved", "topic": "a", "partition": 1, "replicas": [5, 2] }));
    let report = trial.fail();
    assert_eq!(report["moved"], 1);
    assert_has(&report["summary"], "a-0: another tool cancelled or changed the move");
    assert_has(&report["summary"], "a-1: something else moved it from [1, 2] to [5, 2]");
    assert_eq!(trial.file("unfinished.json")["partitions"].as_array().unwrap().len(), 2);
}

#[test]
fn a_stalled_move_names_its_blocker_and_is_cancelled_while_the_rest_goes_on() {
    let layout = Layout::new(&[500]).and("b", &[3, 2], &[50; 20]);
    let settings = json!({ "stall_timeout": "1m", "throttle": 10 * MB });
    let mut trial = migrate(&layout, &[("a", &[4, 2]), ("b", &[5, 2])], settings);
    trial.pass(5);
    trial.apply(json!({ "event": "broker-dies", "broker": 4 }));
    trial.pass(45);
    assert_has(&trial.run()["progress"]["message"], "a-0: broker 4 is down");
    let report = trial.fail();
    assert_eq!(report["moved"], 20);
    assert_has(&report["summary"], "a-0: cancelled after 1m without progress: broker 4 is down");
    assert_eq!(trial.replicas("a"), [[1, 2]]);
}

#[test]
fn the_canary_goes_first_and_stops_the_run_if_the_cluster_suffers() {
    let start = || {
        let layout = Layout::new(&[50, 0, 3, 40, 2]).and("other", &[1, 3], &[1]);
        let mut trial = migrate(&layout, TO_FOUR, json!({ "canary": 2, "canary_wait": "20s" }));
        trial.pass(15);
        assert_eq!(trial.started(), ["a-2", "a-4"]);
        trial
    };
    assert_eq!(start().succeed()["moved"], 5);

    let mut trial = start();
    trial.apply(json!({ "event": "replica-lags", "topic": "other", "partition": 0, "broker": 3 }));
    let report = trial.fail();
    assert_eq!(report["moved"], 2);
    let cause = "after the canary, partitions of broker 1 that are not moving fell out of sync";
    assert_has(&report["summary"], cause);
}

#[test]
fn a_dry_run_takes_few_steps() {
    let layout = Layout::new(&[500; 200]);
    let request = migration(layout.plan(TO_FOUR), json!({ "throttle": 50 * MB }));
    let run = block_on(Trial::on(&layout).simulation.dry_run(request)).unwrap();
    let (steps, secs) = (run.summary.steps, number(&run.report["duration_secs"]));
    assert!(steps < 130 && secs < 2_222 * 103 / 100, "{steps} steps for {secs} s");
}
