//! What is moved, in what order, and what the report says.

use serde_json::{Value, json};

use super::fake::{MB, Run, World, id};
use super::{TO_FOUR, assert_has, world};
use crate::host::Code;

fn file(run: &mut Run, name: &str) -> Value {
    serde_json::from_slice(&run.world().files[name]).unwrap()
}

#[test]
fn a_sliding_set_of_moves_keeps_the_budget_busy() {
    let sizes: Vec<_> = (0..40).map(|at| 1 + at * at / 12).collect();
    let total: u64 = sizes.iter().sum();
    let mut run = Run::new(world(&sizes), TO_FOUR, json!({ "throttle": { "initial": 10 * MB } })).unwrap();
    let report = run.finish().report.clone();
    assert_eq!((report.moved, report.failed, report.bytes_copied), (40, 0, total * MB));
    assert!(report.duration_secs as f64 <= total as f64 / 9.0 * 1.05, "{report:?}");
    assert_eq!((run.world().peak, &run.world().starts[0]), (5, &id("a", 39)));
    assert!(run.world().parts.values().all(|part| part.replicas == [4, 2] && part.leader == 4));
}

#[test]
fn a_full_broker_holds_up_no_move_between_two_others() {
    let mut world = world(&[1000; 20]);
    world.add("b", &[3, 2], &[10; 20]);
    let mut run = Run::new(world, &[("a", &[4, 2]), ("b", &[5, 2])], json!({ "throttle": 10 * MB })).unwrap();
    run.pass(40);
    assert_eq!(run.world().progress["done"], 20);
    assert_eq!(run.world().progress["partitions"].as_array().unwrap().len(), 5);
    let left = run.world().progress["seconds_left"].as_u64().unwrap();
    assert!(run.finish().report.duration_secs.abs_diff(40 + left) < 20);
}

#[test]
fn checking_stores_the_plan_and_its_rollback_and_changes_nothing() {
    let mut run = Run::new(world(&[5]), TO_FOUR, json!({})).unwrap();
    assert_eq!(file(&mut run, "plan.json")["partitions"][0]["replicas"], json!([4, 2]));
    assert_eq!(file(&mut run, "rollback.json")["partitions"][0]["replicas"], json!([1, 2]));
    assert!(run.world().starts.is_empty() && run.world().rates.is_empty());
}

#[test]
fn a_bad_plan_is_refused_whole_with_each_fault_named() {
    let entry = |partition, replicas| json!({ "topic": "a", "partition": partition, "replicas": replicas });
    let plan = json!({ "partitions": [entry(0, [4, 2]), entry(1, [9, 2]), entry(7, [4, 2])] });
    let error = Run::of_plan(world(&[5, 5]), &plan, json!({})).err().unwrap();
    assert_eq!(error.message, "nothing was changed: a-7: there is no such partition; a-1: unknown broker");
}

#[test]
fn reorders_take_no_throttle_and_end_with_an_election() {
    let mut run = Run::new(world(&[5; 1200]), &[("a", &[2, 1])], json!({})).unwrap();
    let report = &run.finish().report;
    assert_eq!((report.reordered, report.moved, report.leaders_elected), (1200, 0, 1200));
    assert!(run.world().rate_changes.is_empty());
}

#[test]
fn a_partition_that_is_in_place_gets_its_preferred_leader() {
    let mut world = world(&[5, 5]);
    world.part("a", 1).leader = 2;
    let mut run = Run::new(world, &[("a", &[1, 2])], json!({})).unwrap();
    let report = &run.finish().report;
    assert_eq!((report.unchanged, report.leaders_elected), (2, 1));
    assert!(run.world().starts.is_empty());
}

#[test]
fn log_dirs_are_honoured_for_new_replicas_and_old_ones() {
    let entry = |partition, replicas| json!({ "topic": "a", "partition": partition, "replicas": replicas, "log_dirs": ["/b", "any"] });
    let plan = json!({ "partitions": [entry(0, [4, 2]), entry(1, [1, 2])] });
    let mut run = Run::of_plan(world(&[5, 5]), &plan, json!({})).unwrap();
    assert_eq!(run.finish().report.moved, 2);
    assert_eq!(run.world().part("a", 0).dirs[&4], "/b");
    assert_eq!(run.world().part("a", 1).dirs[&1], "/b");
    assert_eq!(file(&mut run, "rollback.json")["partitions"][1]["log_dirs"], json!(["/a", "any"]));
}

#[test]
fn a_crash_after_any_change_leads_to_the_same_result() {
    let settings = json!({ "max_moves_per_broker": 3, "throttle": 10 * MB, "retention": { "time": "1h" } });
    let mut crashes = 0;
    loop {
        let mut world = world(&[40, 30, 20, 1, 1, 0, 0, 25]);
        world.add("b", &[2, 3], &[15, 0, 15]);
        world.add("c", &[3, 1], &[1, 1]);
        let mut run =
            Run::new(world, &[("a", &[4, 1]), ("b", &[4, 3]), ("c", &[1, 3])], settings.clone()).unwrap();
        run.fake.crash_in.set(Some(crashes));
        let report = &run.finish().report;
        assert_eq!((report.moved, report.reordered, report.failed), (11, 2, 0), "crash {crashes}");
        let world = run.world();
        assert!(
            world.peak <= 3 && world.lowered.is_empty() && !world.copied_while_lowered,
            "crash {crashes}"
        );
        assert!(world.parts.values().all(|part| part.leader == part.replicas[0]), "crash {crashes}");
        if run.fake.crash_in.get().is_some() {
            break;
        }
        crashes += 1;
    }
    assert!(crashes > 12);
}

#[test]
fn a_move_that_was_journaled_and_never_sent_is_sent_again() {
    let mut run = Run::new(world(&[5, 5]), TO_FOUR, json!({})).unwrap();
    run.world().unsent.insert(id("a", 1), vec![4, 2]);
    run.pass(10);
    assert_eq!(run.ending.unwrap().report.moved, 2);
}

#[test]
fn a_deleted_topic_is_skipped_and_the_rest_finishes() {
    let mut world = world(&[100; 30]);
    world.add("b", &[1, 2], &[10; 3]);
    let mut run = Run::new(world, &[("a", &[4, 2]), ("b", &[4, 2])], json!({})).unwrap();
    run.pass(3);
    run.world().parts.retain(|id, _| id.topic != "a");
    let ending = run.finish();
    assert_eq!((ending.failed, ending.report.moved, ending.report.skipped), (false, 3, 30));
    assert_has(&ending.report.summary, "30 skipped (deleted: a)");
}

#[test]
fn what_another_tool_moves_or_cancels_is_left_alone_and_reported() {
    let mut run = Run::new(world(&[300, 200, 100]), TO_FOUR, json!({ "max_moves_per_broker": 1 })).unwrap();
    run.pass(3);
    run.world().part("a", 0).moving = None;
    run.world().part("a", 1).moving = Some((vec![5, 2], 0, false));
    let ending = run.finish();
    assert_eq!((ending.failed, ending.report.moved), (true, 1));
    assert_has(&ending.report.summary, "a-0: another tool cancelled or changed the move");
    assert_has(&ending.report.summary, "a-1: something else moved it from [1, 2] to [5, 2]");
    assert_eq!(file(&mut run, "unfinished.json")["partitions"].as_array().unwrap().len(), 2);
}

#[test]
fn a_stalled_move_names_its_blocker_and_is_cancelled_while_the_rest_goes_on() {
    let mut world = world(&[500]);
    world.add("b", &[3, 2], &[200; 20]);
    let settings = json!({ "stall_timeout": "1m", "throttle": 10 * MB });
    let mut run = Run::new(world, &[("a", &[4, 2]), ("b", &[5, 2])], settings).unwrap();
    run.pass(5);
    run.event(|world| _ = world.dead.insert(4));
    run.pass(45);
    assert_has(run.world().progress["message"].as_str().unwrap(), "a-0: broker 4 is down");
    let ending = run.finish();
    assert_eq!((ending.failed, ending.report.moved), (true, 20));
    assert_has(&ending.report.summary, "a-0: cancelled after 1m without progress: broker 4 is down");
    assert_eq!(run.world().part("a", 0).replicas, [1, 2]);
}

#[test]
fn the_canary_goes_first_and_stops_the_run_if_the_cluster_suffers() {
    let start = || {
        let mut world = world(&[50, 0, 3, 40, 2]);
        world.add("other", &[1, 3], &[1]);
        let mut run = Run::new(world, TO_FOUR, json!({ "canary": 2, "canary_wait": "20s" })).unwrap();
        run.pass(15);
        assert_eq!(run.world().starts, [id("a", 2), id("a", 4)]);
        run
    };
    assert_eq!(start().finish().report.moved, 5);

    let mut run = start();
    run.world().part("other", 0).behind = vec![3];
    let ending = run.finish();
    assert_eq!((ending.failed, ending.report.moved), (true, 2));
    assert_has(
        &ending.report.summary,
        "after the canary, partitions of broker 1 that are not moving fell out of sync",
    );
}

#[test]
fn local_retention_is_low_only_until_the_log_has_shrunk_or_the_deadline() {
    for (takes_secs, copied_mb, at_most_secs) in [(20, 20, 30), (1000, 200, 80)] {
        let world = World { trim_takes_ms: takes_secs * 1000, ..world(&[100, 100]) };
        let settings = json!({ "throttle": 20 * MB, "retention": { "time": "1h", "deadline": "1m" } });
        let mut run = Run::new(world, TO_FOUR, settings).unwrap();
        let report = &run.finish().report;
        assert_eq!(report.bytes_copied, copied_mb * MB);
        assert_eq!(report.trimmed.as_ref().unwrap().bytes_deleted, (200 - copied_mb) * MB);
        assert!(report.duration_secs <= at_most_secs, "{report:?}");
        assert!(run.world().lowered.is_empty() && !run.world().copied_while_lowered);
    }
}

#[test]
fn a_trim_that_the_host_refuses_stops_the_run_before_any_change() {
    let error = Run::new(
        World { unread: Some(Code::Guardrail), ..world(&[100]) },
        TO_FOUR,
        json!({ "retention": "1h" }),
    )
    .err()
    .unwrap();
    assert_eq!(error.code, Code::Guardrail);
    assert_has(&error.message, "a: the group billing has not read it");
}

#[test]
fn a_trim_waits_for_a_rebalancing_group_until_its_deadline() {
    for (settles, copied_mb) in [(true, 10), (false, 100)] {
        let world = World { unread: Some(Code::Busy), ..world(&[100]) };
        let mut run = Run::new(world, TO_FOUR, json!({ "retention": "1h" })).unwrap();
        run.pass(60);
        assert!(run.world().starts.is_empty());
        run.world().unread.take_if(|_| settles);
        assert_eq!(run.finish().report.bytes_copied, copied_mb * MB);
        assert_eq!(run.finish().report.summary.contains("not trimmed: a"), !settles);
    }
}

#[test]
fn a_topic_that_is_created_again_while_the_run_waits_is_not_trimmed() {
    let world = World { busy: true, topic_id: "old".into(), ..world(&[100]) };
    let mut run = Run::new(world, TO_FOUR, json!({ "retention": "1h" })).unwrap();
    run.pass(60);
    run.event(|world| (world.busy, world.topic_id) = (false, "new".into()));
    assert_eq!(run.finish().report.skipped, 1);
    assert_eq!(run.world().part("a", 0).size, 100 * MB);
}

#[test]
fn a_dry_run_takes_few_steps() {
    let mut world = world(&[500; 200]);
    world.context.dry_run = true;
    let mut run = Run::new(world, TO_FOUR, json!({ "throttle": 50 * MB })).unwrap();
    assert!(run.finish().report.duration_secs < 2_222 * 102 / 100);
    assert!(run.steps < 130, "{} steps", run.steps);
}
