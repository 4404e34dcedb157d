//! Windows, preemption, other runs and brokers that are down.

use kastellan_runtime::RunRequest;
use kastellan_tests::MB;
use serde_json::json;

use super::{BRIEF_WINDOW, TO_FOUR, another_run, behind_another_run, migrate, migration, with_long_topic};
use crate::policies::assert_has;
use crate::policies::layout::Layout;
use crate::policies::trial::{Crashing, Trial, windows};

#[test]
fn a_closed_window_slows_the_moves_in_flight_and_starts_no_more() {
    let layout = Layout::new(&[100; 6]);
    let settings = json!({ "max_moves_per_broker": 2, "throttle": { "initial": 10 * MB, "min": 2 * MB } });
    let request = migration(layout.plan(&[("a", &[4, 1])]), settings);
    let mut trial = Trial::on(&layout);
    trial.pass(55);
    let mut trial = trial.start(RunRequest { windows: windows(BRIEF_WINDOW, "UTC"), ..request });
    trial.pass(10);
    assert_eq!((trial.rate(4), trial.moving()), (Some(2 * MB), 2));
    trial.pass(590);
    assert_eq!((trial.rate(4), trial.started().len(), trial.moving()), (None, 2, 0));
    assert!(trial.actions("elect").is_empty());
    trial.pass(6);
    assert_eq!(trial.rate(4), Some(10 * MB));
    let report = trial.succeed();
    assert_eq!([&report["moved"], &report["leaders_elected"]], [6, 6]);
}

#[test]
fn a_closing_window_cancels_the_moves_and_the_next_one_makes_them_even_after_a_crash() {
    let layout = Layout::new(&[250; 3]);
    let mut request =
        migration(layout.plan(TO_FOUR), json!({ "throttle": 10 * MB, "on_window_close": "cancel" }));
    request.windows = windows(BRIEF_WINDOW, "UTC");
    let policy = Crashing::wrap(&mut request);
    for step in 0..3 {
        let mut trial = Trial::on(&layout);
        trial.pass(55);
        let mut trial = trial.start(request.clone());
        trial.pass(4);
        assert_eq!(trial.moving(), 3);
        policy.crash_after(step);
        trial.pass(3);
        assert_eq!(trial.replicas("a"), [[1, 2]; 3], "step {step}");
        assert_eq!(trial.succeed()["moved"], 3, "step {step}");
    }
}

#[test]
fn long_moves_give_way_to_an_urgent_run_and_are_made_afterwards_even_after_a_crash() {
    let layout = with_long_topic(Layout::new(&[250; 3]));
    let mut request = migration(layout.plan(TO_FOUR), json!({ "throttle": 10 * MB }));
    let policy = Crashing::wrap(&mut request);
    for step in 0..4 {
        let mut trial = Trial::on(&layout).start(request.clone());
        trial.pass(5);
        let urgent = trial.submit(RunRequest { preempt: true, ..another_run(&layout) });
        trial.pass(1);
        policy.crash_after(step);
        trial.pass(10);
        assert_eq!((trial.replicas("a"), trial.moving()), (vec![vec![1, 2]; 3], 1), "step {step}");
        trial.cancel(urgent);
        assert_eq!(trial.succeed()["moved"], 3, "step {step}");
    }
}

#[test]
fn no_move_starts_while_a_broker_is_unexpectedly_down() {
    let start = |settings| {
        let mut trial =
            migrate(&Layout::new(&[10; 3]).and("other", &[2, 3], &[1]).dead(3), TO_FOUR, settings);
        trial.pass(100);
        trial
    };
    let mut trial = start(json!({}));
    assert!(trial.started().is_empty());
    assert_eq!(trial.run()["progress"]["message"], "broker 3 is down, so no new move starts");
    trial.apply(json!({ "event": "broker-returns", "broker": 3 }));
    assert_eq!(trial.succeed()["moved"], 3);

    assert_eq!(start(json!({ "ignore_down_brokers": [3] })).succeed()["moved"], 3);
    assert_has(&start(json!({ "max_wait": "1h" })).fail()["summary"], "broker 3 is still down after 1h");
}

#[test]
fn a_dead_broker_holds_up_neither_its_own_replacement_nor_a_cluster_that_it_has_left() {
    let mut trial = migrate(&Layout::new(&[100; 3]).dead(2).dead(6), &[("a", &[1, 4])], json!({}));
    trial.pass(5);
    let rates = trial.run()["throttle"].take();
    assert_eq!(rates.as_object().unwrap().keys().collect::<Vec<_>>(), ["1", "4"]);
    assert_eq!(trial.succeed()["moved"], 3);
}

#[test]
fn an_unthrottled_run_waits_for_its_turn_however_long_that_takes() {
    let (mut trial, other) =
        behind_another_run(Layout::new(&[100]), json!({ "throttle": "none", "max_wait": "1m" }));
    trial.pass(150);
    assert!(trial.started().is_empty() && !trial.has_ended());
    trial.cancel(other);
    assert_eq!(trial.succeed()["moved"], 1);
}

#[test]
fn waiting_for_another_tool_uses_up_no_patience_with_a_dead_destination() {
    let mut trial = migrate(&Layout::new(&[10]), TO_FOUR, json!({ "ignore_down_brokers": [4] }));
    trial.apply(json!({ "event": "partition-moved", "topic": "a", "partition": 0, "replicas": [1, 5] }));
    for broker in [4, 5] {
        trial.apply(json!({ "event": "broker-dies", "broker": broker }));
    }
    trial.pass(3_600);
    assert_has(&trial.run()["progress"]["message"], "a-0 waits: another run or tool is moving it");
    trial.apply(json!({ "event": "move-cancelled", "topic": "a", "partition": 0 }));
    trial.pass(600);
    assert_has(&trial.run()["progress"]["message"], "a-0 waits: broker 4 is down");
    trial.apply(json!({ "event": "broker-returns", "broker": 4 }));
    assert_eq!(trial.succeed()["moved"], 1);
}
