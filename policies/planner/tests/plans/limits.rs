//! Declared capacities and busy processors.

use kastellan_planner::{Goal, NoteKind};

use crate::model::{Model, ids, kinds};
use crate::peaks::{BUSY, lumpy, sent, sums};

fn produced(model: &Model) -> Vec<f64> {
    sums(model, 1, |part| part.traffic)
}

fn mean(sums: &[f64]) -> f64 {
    sums.iter().sum::<f64>() / sums.len() as f64
}

#[test]
fn brokers_get_traffic_by_their_declared_capacity() {
    let mut model = BUSY.build(1);
    for broker in &mut model.brokers {
        broker.max_network = Some(if broker.id.0 > 9 { 20_000_000_000 } else { 10_000_000_000 });
    }
    let (plan, after) = model.plan(&Goal::default());
    assert_eq!(plan.notes, []);
    for loads in [sums(&after, 1, sent), sums(&after, usize::MAX, |part| part.traffic)] {
        let unit = loads.iter().sum::<f64>() / 15.0;
        assert!(
            loads[..9].iter().all(|&load| load <= unit * 1.03)
                && loads[9..].iter().all(|&load| load <= unit * 2.06)
        );
    }
}

#[test]
fn one_weak_broker_is_brought_under_its_capacity_even_below_the_trigger() {
    let mut model = BUSY.build(2).plan(&Goal::default()).1;
    let limit = mean(&produced(&model)) / 2.0;
    model.brokers[0].max_produce = Some(limit as u64);
    let (plan, after) = model.plan(&Goal { trigger_percent: Some(500.0), ..Goal::default() });
    assert!(produced(&after)[0] <= limit && produced(&after)[0] > limit * 0.8, "{:?}", produced(&after));
    assert!(plan.summary.partitions_required > 0 && !kinds(&plan).contains(&NoteKind::OverCapacity));
}

#[test]
fn a_drain_stops_at_the_declared_capacity() {
    let mut model = BUSY.build(3).plan(&Goal::default()).1;
    let limit = mean(&produced(&model)) * 1.15;
    model.brokers.iter_mut().for_each(|broker| broker.max_produce = Some(limit as u64));
    let drain = |brokers| Goal { remove_brokers: ids(brokers), only_required: true, ..Goal::default() };
    let (plan, after) = model.plan(&drain(10..=12));
    assert!(produced(&after).iter().all(|&load| load <= limit + 1.0));
    assert!(kinds(&plan).contains(&NoteKind::NoCapacity) && NoteKind::NoCapacity.defeats_goal());

    let (plan, after) = model.plan(&drain(12..=12));
    assert!(produced(&after).iter().all(|&load| load <= limit + 1.0));
    assert_eq!((plan.summary.brokers[11].after.replicas, plan.notes), (0, vec![]));
}

#[test]
fn a_broker_whose_processors_are_too_busy_sheds_traffic() {
    let mut model = BUSY.build(4).plan(&Goal::default()).1;
    model
        .brokers
        .iter_mut()
        .for_each(|broker| broker.cpu_percent = Some(if broker.id.0 == 2 { 96.0 } else { 40.0 }));
    let (plan, after) = model.plan(&Goal::default());
    let work = |model: &Model| {
        sums(model, 1, |part| 0.55 * part.traffic + 0.15 * sent(part))[1]
            + sums(model, 9, |part| 0.15 * part.traffic)[1]
    };
    let percent = 96.0 * work(&after) / work(&model);
    assert!((70.0..=80.0).contains(&percent), "{percent}");
    assert!((plan.summary.brokers[1].after.cpu_percent.unwrap() - percent).abs() < 0.1);

    model.brokers.iter_mut().for_each(|broker| broker.cpu_percent = Some(96.0));
    let (plan, _) = model.plan(&Goal::default());
    assert!(kinds(&plan).contains(&NoteKind::CpuOverLimit) && plan.summary.replicas_copied == 0);
}

#[test]
fn processor_use_has_the_level_of_the_day_and_follows_load_that_has_moved() {
    let means = [(Some(60.0), Some(20.0)), (Some(20.0), Some(20.0)), (Some(30.0), None), (None, None)];
    assert_eq!(kastellan_planner::sustained_cpu(&means), [Some(40.0), Some(40.0), Some(30.0), None]);
}

#[test]
fn a_partition_that_is_busier_than_a_share_counts_whole_against_a_capacity() {
    let missed = (0..200).filter(|&seed| {
        let mut model = lumpy(seed);
        model.brokers[3].max_produce = Some(2_000_000);
        produced(&model.plan(&Goal::default()).1)[3] > 2e6
    });
    assert_eq!(Vec::from_iter(missed), [0; 0]);
}
