//! Windows, pauses, preemption and brokers that are down.

use serde_json::json;

use super::fake::{MB, Run, World};
use super::{TO_FOUR, assert_has, world};
use crate::host::BlockReason;

#[test]
fn a_closed_window_slows_the_moves_in_flight_and_starts_no_more() {
    let settings = json!({ "max_moves_per_broker": 2, "throttle": { "initial": 10 * MB, "min": 2 * MB } });
    let mut run = Run::new(world(&[100; 6]), &[("a", &[4, 1])], settings).unwrap();
    run.pass(5);
    run.event(|world| world.block(Some(BlockReason::Window)));
    run.pass(600);
    assert_eq!((run.world().rates[&4], run.world().starts.len(), run.world().moving()), (2 * MB, 2, 0));
    run.event(|world| world.block(None));
    run.pass(1);
    assert_eq!(run.world().rates[&4], 10 * MB);
    let report = &run.finish().report;
    assert_eq!((report.moved, report.leaders_elected), (6, 6));
}

#[test]
fn moves_that_must_give_way_are_cancelled_and_made_later_even_after_a_crash() {
    for (reason, on_close) in [(BlockReason::Window, "cancel"), (BlockReason::Preempted, "slow")] {
        let settings = json!({ "throttle": 10 * MB, "on_window_close": on_close });
        let mut run = Run::new(world(&[500; 3]), TO_FOUR, settings).unwrap();
        run.pass(5);
        run.event(|world| world.block(Some(reason)));
        run.fake.crash_in.set(Some(u32::from(reason == BlockReason::Window)));
        run.pass(2);
        assert_eq!(run.world().moving(), 0);
        run.event(|world| world.block(None));
        let ending = run.finish();
        assert_eq!((ending.failed, ending.report.moved), (false, 3));
    }
}

#[test]
fn a_pause_restores_retention_at_once() {
    let world = World { trim_takes_ms: 60_000, ..world(&[100]) };
    let mut run = Run::new(world, TO_FOUR, json!({ "retention": "1h" })).unwrap();
    run.pass(10);
    assert_eq!(run.world().lowered.len(), 1);
    run.event(|world| world.block(Some(BlockReason::Other)));
    run.pass(1);
    assert!(run.world().lowered.is_empty());
    run.event(|world| world.block(None));
    assert_eq!(run.finish().report.bytes_copied, 10 * MB);
}

#[test]
fn no_move_starts_while_a_broker_is_unexpectedly_down() {
    let start = |settings| {
        let mut world = world(&[10; 3]);
        world.add("other", &[2, 3], &[1]);
        world.dead.insert(3);
        let mut run = Run::new(world, TO_FOUR, settings).unwrap();
        run.pass(100);
        run
    };
    let mut run = start(json!({}));
    assert!(run.world().starts.is_empty());
    assert_eq!(run.world().progress["message"], "broker 3 is down, so no new move starts");
    run.event(|world| world.dead.clear());
    assert_eq!(run.finish().report.moved, 3);

    assert_eq!(start(json!({ "ignore_down_brokers": [3] })).finish().report.moved, 3);
    assert_has(
        &start(json!({ "max_wait": "1h" })).finish().report.summary,
        "broker 3 is still down after 1h",
    );
}

#[test]
fn a_dead_broker_holds_up_neither_its_own_replacement_nor_a_cluster_that_it_has_left() {
    let mut world = world(&[10; 3]);
    world.dead.extend([2, 6]);
    let mut run = Run::new(world, &[("a", &[1, 4])], json!({})).unwrap();
    assert_eq!(run.finish().report.moved, 3);
    assert!(!run.world().rates.contains_key(&2));
}

#[test]
fn no_data_is_deleted_while_the_run_waits_for_its_turn() {
    let mut run =
        Run::new(World { busy: true, ..world(&[100]) }, TO_FOUR, json!({ "retention": "1h" })).unwrap();
    run.pass(100);
    assert_eq!(run.world().part("a", 0).size, 100 * MB);
    run.event(|world| world.busy = false);
    assert_eq!(run.finish().report.bytes_copied, 10 * MB);
}

#[test]
fn an_unthrottled_run_waits_for_its_turn_however_long_that_takes() {
    let settings = json!({ "throttle": "none", "max_wait": "1m" });
    let mut run = Run::new(World { busy: true, ..world(&[100]) }, TO_FOUR, settings).unwrap();
    run.pass(600);
    assert!(run.world().starts.is_empty());
    run.event(|world| world.busy = false);
    assert_eq!(run.finish().report.moved, 1);
}

#[test]
fn waiting_for_another_tool_uses_up_no_patience_with_a_dead_destination() {
    let mut run = Run::new(world(&[10]), TO_FOUR, json!({ "ignore_down_brokers": [4] })).unwrap();
    run.event(|world| {
        world.dead.extend([4, 5]);
        world.part("a", 0).moving = Some((vec![1, 5], 0, false));
    });
    run.pass(3_600);
    run.event(|world| world.part("a", 0).moving = None);
    run.pass(600);
    run.event(|world| world.dead.clear());
    assert_eq!(run.finish().report.moved, 1);
}
