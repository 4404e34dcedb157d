//! How the throttle adapts.

use std::time::Duration;

use kastellan_runtime::RunRequest;
use kastellan_tests::MB;
use serde_json::{Value, json};

use super::{TO_FOUR, migrate, migration, number};
use crate::policies::assert_has;
use crate::policies::layout::Layout;
use crate::policies::trial::{Trial, windows};

fn adaptive() -> Value {
    json!({ "throttle": { "initial": 10 * MB, "min": 2 * MB, "max": 80 * MB }, "max_produce_latency": "200ms" })
}

fn fixed() -> Value {
    json!({ "throttle": 10 * MB })
}

fn rates_mb(trial: &Trial, broker: i32) -> Vec<u64> {
    trial.rate_changes(broker).iter().map(|(rate, _)| rate / MB).collect()
}

/// Gives a-0 traffic that the server has sampled.
fn sample(trial: &Trial, bytes_per_sec: u64) {
    trial.apply(json!({ "event": "traffic-changes", "topic": "a", "partition": 0, "bytes_in_per_sec": bytes_per_sec }));
}

/// A migration in whose first minutes producers write to a-0. Unless that is sampled, only the log's growth shows it.
fn under_traffic(layout: &Layout, bytes_per_sec: u64, sampled: bool, settings: Value) -> Trial {
    let mut trial = Trial::on(layout);
    if sampled {
        sample(&trial, bytes_per_sec);
    } else {
        let records = json!({ "count": 100, "bytes": bytes_per_sec / 400 });
        let event = json!({ "event": "records-written", "topic": "a", "partition": 0, "records": records });
        for quarter in 1..4 * 340 {
            trial.simulation.schedule(
                Duration::from_millis(250 * quarter),
                serde_json::from_value(event.clone()).unwrap(),
            );
        }
    }
    trial.start(migration(layout.plan(TO_FOUR), settings))
}

#[test]
fn on_a_quiet_cluster_it_is_three_times_as_fast_as_a_fixed_rate() {
    let secs =
        |settings| number(&migrate(&Layout::new(&[650; 10]), TO_FOUR, settings).succeed()["duration_secs"]);
    let (fixed, adaptive) = (secs(fixed()), secs(adaptive()));
    assert!(fixed >= 12 * 60 && adaptive * 3 <= fixed, "{adaptive} s against {fixed} s");
}

#[test]
fn only_brokers_that_use_their_rate_get_more() {
    let mut trial = migrate(&Layout::new(&[5000; 10]), TO_FOUR, adaptive());
    trial.pass(300);
    assert_eq!((rates_mb(&trial, 4), rates_mb(&trial, 2)), (vec![10, 20, 40, 80], vec![10]));
}

#[test]
fn a_brief_shrink_between_two_adjustments_cuts_the_rate_and_it_recovers() {
    let mut trial = migrate(&Layout::new(&[9000; 10]).and("other", &[3, 4], &[1]), TO_FOUR, adaptive());
    let replica = |event| json!({ "event": event, "topic": "other", "partition": 0, "broker": 4 });
    trial.pass(200);
    trial.apply(replica("replica-lags"));
    trial.pass(1);
    let reason = "cut: partitions of broker 4 that are not moving fell out of sync".to_owned();
    assert_eq!(trial.rate_changes(4).pop(), Some((40 * MB, reason)));
    trial.apply(replica("replica-catches-up"));
    trial.pass(400);
    assert_eq!(rates_mb(&trial, 4), [10, 20, 40, 80, 40, 50, 62, 78, 80]);
}

#[test]
fn a_replica_that_lagged_before_the_run_is_not_held_against_it() {
    let layout = Layout::new(&[9000; 5]).and("other", &[3, 4], &[1]).with("other", 0, "isr", json!([3]));
    let mut trial = migrate(&layout, TO_FOUR, adaptive());
    trial.pass(200);
    assert_eq!(rates_mb(&trial, 4), [10, 20, 40, 80]);
}

#[test]
fn high_produce_latency_cuts_the_rate_but_never_below_the_partitions_own_traffic() {
    for (sampled, broker) in [(true, 4), (false, 4), (true, 6)] {
        let mut trial = under_traffic(&Layout::new(&[9000]), 2 * MB, sampled, adaptive());
        trial.pass(30);
        trial.apply(json!({ "event": "broker-slows", "broker": broker, "produce_latency_ms": 310 }));
        trial.pass(300);
        let (changes, cut) =
            (trial.rate_changes(4), format!("cut: produce latency on broker {broker} reached 310 ms"));
        assert!((2_700_000..3_400_000).contains(&trial.rate(4).unwrap()), "{changes:?}");
        assert!(changes.len() < 6 && changes.iter().any(|(_, reason)| *reason == cut), "{changes:?}");
    }
}

#[test]
fn a_move_that_could_never_finish_is_not_started() {
    let hot = |sampled| under_traffic(&Layout::new(&[100, 100]), 6 * MB, sampled, fixed());
    let run = hot(true).end_as("failed");
    assert_has(&run["error"]["message"], "the plan was not started: a-0: the move could never finish");

    let mut trial = hot(false);
    assert_has(&trial.fail()["summary"], "a-0: not started: the move could never finish");
    assert_eq!(trial.started(), ["a-1"]);
}

#[test]
fn hot_partitions_that_would_starve_each_other_take_turns() {
    let hot = |layout: Layout, at| layout.with("a", at, "bytes_in_per_sec", json!(2 * MB));
    let mut trial = migrate(&(0..3).fold(Layout::new(&[100; 3]), hot), TO_FOUR, fixed());
    assert_eq!(trial.succeed()["moved"], 3);
    assert_eq!(trial.most_copies_to(4), 1);
}

#[test]
fn the_bounds_follow_the_time_of_day_and_an_operator_outranks_them() {
    let layout = Layout::new(&[90_000]);
    let throttle =
        json!({ "initial": 10 * MB, "schedule": [{ "window": "Mon 08:01-08:03", "max": 4 * MB }] });
    let request = migration(layout.plan(TO_FOUR), json!({ "throttle": throttle }));
    let mut trial =
        Trial::on(&layout).start(RunRequest { windows: windows(&[], "Asia/Shanghai"), ..request });
    trial.pass(200);
    assert_eq!(rates_mb(&trial, 4), [10, 4, 10]);
    trial.bound_rates(Some(30 * MB), None);
    trial.pass(5);
    assert_eq!(trial.rate(4), Some(30 * MB));
}

#[test]
fn an_unthrottled_run_has_a_rate_only_while_an_operator_limits_it() {
    let mut trial = migrate(&Layout::new(&[9000]), TO_FOUR, json!({ "throttle": "none" }));
    trial.pass(5);
    assert_eq!((trial.moving(), trial.rate(4)), (1, None));
    for limit in [Some(5 * MB), None] {
        trial.bound_rates(None, limit);
        trial.pass(1);
        assert_eq!(trial.rate(4), limit);
    }
}

#[test]
fn a_burst_after_the_check_only_delays_a_move() {
    let mut trial = under_traffic(&Layout::new(&[100]), 0, true, fixed());
    sample(&trial, 6 * MB);
    trial.pass(120);
    assert!(trial.started().is_empty());
    sample(&trial, 0);
    assert_eq!(trial.succeed()["moved"], 1);
}

#[test]
fn a_first_sample_that_comes_just_after_the_check_is_no_burst() {
    let mut trial = migrate(&Layout::new(&[100]), TO_FOUR, fixed());
    sample(&trial, 6 * MB);
    let report = trial.fail();
    assert_has(&report["summary"], "a-0: not started: the move could never finish");
    assert!(number(&report["duration_secs"]) < 20, "{report}");
}
