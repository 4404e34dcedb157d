//! How the throttle adapts.

use serde_json::{Value, json};

use super::fake::{MB, Run, World};
use super::{TO_FOUR, assert_has, world};

fn adaptive() -> Value {
    json!({ "throttle": { "initial": 10 * MB, "min": 2 * MB, "max": 80 * MB }, "max_produce_latency": "200ms" })
}

fn rates_of(run: &mut Run, broker: i32) -> Vec<u64> {
    run.world().rate_changes.iter().filter(|change| change.0 == broker).map(|change| change.1 / MB).collect()
}

#[test]
fn on_a_quiet_cluster_it_is_three_times_as_fast_as_a_fixed_rate() {
    let secs =
        |settings| Run::new(world(&[650; 10]), TO_FOUR, settings).unwrap().finish().report.duration_secs;
    let (fixed, adaptive) = (secs(json!({ "throttle": { "initial": 10 * MB } })), secs(adaptive()));
    assert!(fixed >= 12 * 60 && adaptive * 3 <= fixed, "{adaptive} s against {fixed} s");
}

#[test]
fn only_brokers_that_use_their_rate_get_more() {
    let mut run = Run::new(world(&[5000; 10]), TO_FOUR, adaptive()).unwrap();
    run.pass(600);
    assert_eq!((rates_of(&mut run, 4), rates_of(&mut run, 2)), (vec![10, 20, 40, 80], vec![10]));
}

#[test]
fn a_brief_shrink_between_two_adjustments_cuts_the_rate_and_it_recovers() {
    let mut world = world(&[9000; 10]);
    world.add("other", &[3, 4], &[1]);
    let mut run = Run::new(world, TO_FOUR, adaptive()).unwrap();
    run.pass(200);
    run.event(|world| world.part("other", 0).behind = vec![4]);
    run.pass(1);
    let (broker, rate, reason) = run.world().rate_changes.last().unwrap().clone();
    assert_eq!((broker, rate), (4, 40 * MB));
    assert_eq!(reason, "cut: partitions of broker 4 that are not moving fell out of sync");
    run.world().part("other", 0).behind.clear();
    run.pass(400);
    assert_eq!(rates_of(&mut run, 4), [10, 20, 40, 80, 40, 50, 62, 78, 80]);
}

#[test]
fn a_replica_that_lagged_before_the_run_is_not_held_against_it() {
    let mut world = world(&[9000; 5]);
    world.add("other", &[3, 4], &[1]);
    world.part("other", 0).behind = vec![4];
    let mut run = Run::new(world, TO_FOUR, adaptive()).unwrap();
    run.pass(200);
    assert_eq!(rates_of(&mut run, 4), [10, 20, 40, 80]);
}

#[test]
fn slow_produces_cut_the_rate_but_never_below_the_partitions_own_traffic() {
    for (sampled, slow_broker) in [(true, 4), (false, 4), (true, 6)] {
        let mut world = World { sampled, ..world(&[9000]) };
        world.part("a", 0).traffic = 2 * MB;
        let mut run = Run::new(world, TO_FOUR, adaptive()).unwrap();
        run.pass(30);
        run.world().latency_ms.insert(slow_broker, 310.0);
        run.pass(300);
        assert!((2_700_000..3_400_000).contains(&run.world().rates[&4]), "{:?}", run.world().rate_changes);
        let cut = format!("cut: produce latency on broker {slow_broker} reached 310 ms");
        assert!(run.world().rate_changes.iter().any(|change| change.2 == cut));
        assert!(run.world().rate_changes.len() < 12, "{:?}", run.world().rate_changes);
    }
}

#[test]
fn a_move_that_could_never_finish_is_not_started() {
    let hot = |sampled| {
        let mut world = World { sampled, ..world(&[100, 100]) };
        world.part("a", 0).traffic = 6 * MB;
        Run::new(world, TO_FOUR, json!({ "throttle": 10 * MB }))
    };
    assert_has(&hot(true).err().unwrap().message, "a-0: the move could never finish");

    let mut run = hot(false).unwrap();
    assert_has(&run.finish().report.summary, "a-0: not started: the move could never finish");
    assert_eq!(run.world().starts.len(), 1);
}

#[test]
fn hot_partitions_that_would_starve_each_other_take_turns() {
    let mut world = World { sampled: true, ..world(&[100; 3]) };
    world.parts.values_mut().for_each(|part| part.traffic = 2 * MB);
    let mut run = Run::new(world, TO_FOUR, json!({ "throttle": 10 * MB })).unwrap();
    assert_eq!(run.finish().report.moved, 3);
    assert_eq!(run.world().peak, 1);
}

#[test]
fn the_bounds_follow_the_time_of_day_and_an_operator_outranks_them() {
    let schedule = json!([{ "window": "Thu 08:05-08:10", "max": 4 * MB }]);
    let mut world = world(&[90_000]);
    world.context.utc_offset_secs = 8 * 3600;
    let mut run =
        Run::new(world, TO_FOUR, json!({ "throttle": { "initial": 10 * MB, "schedule": schedule } }))
            .unwrap();
    run.pass(700);
    assert_eq!(rates_of(&mut run, 4), [10, 4, 10]);
    run.event(|world| world.context.operator_min = Some(30 * MB));
    run.pass(1);
    assert_eq!(run.world().rates[&4], 30 * MB);
}

#[test]
fn an_unthrottled_run_has_a_rate_only_while_an_operator_limits_it() {
    let mut run = Run::new(world(&[9000]), TO_FOUR, json!({ "throttle": "none" })).unwrap();
    run.pass(5);
    assert!(run.world().moving() == 1 && run.world().rates.is_empty());
    run.event(|world| world.context.operator_max = Some(5 * MB));
    run.pass(1);
    assert_eq!(run.world().rates[&4], 5 * MB);
    run.event(|world| world.context.operator_max = None);
    run.pass(1);
    assert!(run.world().rates.is_empty());
}

#[test]
fn a_burst_after_the_check_only_delays_a_move() {
    let world = World { sampled: true, ..world(&[100]) };
    let mut run = Run::new(world, TO_FOUR, json!({ "throttle": 10 * MB })).unwrap();
    run.event(|world| world.part("a", 0).traffic = 6 * MB);
    run.pass(120);
    assert!(run.world().starts.is_empty());
    run.event(|world| world.part("a", 0).traffic = 0);
    assert_eq!(run.finish().report.moved, 1);
}

#[test]
fn a_first_sample_that_comes_just_after_the_check_is_no_burst() {
    let mut world = world(&[100]);
    world.part("a", 0).traffic = 6 * MB;
    let mut run = Run::new(world, TO_FOUR, json!({ "throttle": 10 * MB })).unwrap();
    run.event(|world| world.sampled = true);
    let began_ms = run.world().context.now_ms;
    assert_has(&run.finish().report.summary, "a-0: not started: the move could never finish");
    assert!(run.world().context.now_ms - began_ms < 20_000);
}
