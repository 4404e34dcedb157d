//! Where traffic does not follow size, the busiest broker is near the best possible, before and after a failure.

use std::collections::BTreeMap;

use kastellan_planner::{BrokerId, Goal};

use crate::generator::{GIB, Random, Shape, USUAL};
use crate::model::{Model, Part, ids};
use crate::targets::seeds;

pub const BUSY: Shape = Shape { busy: true, partitions: 3000, ..USUAL };

pub fn sent(part: &Part) -> f64 {
    part.consumed + part.traffic * (part.replicas.len() - 1) as f64
}

/// By broker, over the first `depth` replicas of each partition.
pub fn sums(model: &Model, depth: usize, amount: impl Fn(&Part) -> f64) -> Vec<f64> {
    let mut sums = vec![0.0; model.brokers.len()];
    for part in &model.parts {
        part.replicas.iter().take(depth).for_each(|id| sums[id.0 as usize - 1] += amount(part));
    }
    sums
}

fn peak(sums: &[f64]) -> f64 {
    sums.iter().copied().fold(0.0, f64::max)
}

/// The most that a broker sends once another is lost.
fn failover_peak(model: &Model) -> f64 {
    let (own, mut handed) = (sums(model, 1, sent), BTreeMap::new());
    for part in &model.parts {
        *handed.entry((part.replicas[0], part.replicas[1])).or_insert(0.0) += sent(part);
    }
    handed.iter().map(|((_, heir), load)| own[heir.0 as usize - 1] + load).fold(0.0, f64::max)
}

/// `kept` brokers, in racks of at most `largest`. The busiest rack's brokers hold `part` of each load.
fn check(
    shape: Shape,
    goal: Goal,
    kept: usize,
    largest: usize,
    part: impl Fn(&Model, fn(&Part) -> f64) -> f64,
) {
    for seed in seeds() {
        let (plan, after) = shape.build(seed).plan(&goal);
        let mean_sent = sums(&after, 1, sent).iter().sum::<f64>() / kept as f64;
        let above = |amount: fn(&Part) -> f64| peak(&sums(&after, usize::MAX, amount)) / part(&after, amount);
        let figures = [
            (above(|part| part.size as f64), 1.01),
            (above(|_| 1.0), 1.02),
            (above(|part| part.traffic), 1.03),
            (peak(&sums(&after, 1, sent)) / mean_sent, 1.03),
            (failover_peak(&after) / mean_sent / (1.0 + 1.0 / (kept - largest) as f64), 1.05),
        ];
        assert!(
            figures.iter().all(|(figure, limit)| figure <= limit),
            "seed {seed}: {figures:?} {:?}",
            plan.notes
        );
        let reported = plan.summary.worst_failure_after.unwrap().outbound_bytes_per_sec as f64;
        assert!((reported / failover_peak(&after) - 1.0).abs() < 1e-4);
        assert!(after.plan(&goal).0.is_empty(), "seed {seed}: the second plan is not empty");
    }
}

fn evenly(brokers: usize) -> impl Fn(&Model, fn(&Part) -> f64) -> f64 {
    move |model, amount| sums(model, usize::MAX, amount).iter().sum::<f64>() / brokers as f64
}

#[test]
fn a_cluster_grows_shrinks_or_stays_the_same_size() {
    check(Shape { used: 9, ..BUSY }, Goal::default(), 12, 4, evenly(12));
    check(BUSY, Goal { brokers: Some(ids(1..=9)), ..Goal::default() }, 9, 3, evenly(9));
    check(BUSY, Goal::default(), 12, 4, evenly(12));
}

#[test]
fn a_small_cluster_and_one_with_many_racks_are_no_exception() {
    check(Shape { racks: "abcabc", used: 3, partitions: 500, ..BUSY }, Goal::default(), 6, 2, evenly(6));
    check(Shape { racks: "abcdeabcdeabcde", used: 10, ..BUSY }, Goal::default(), 15, 3, evenly(15));
    check(Shape { racks: "--------", used: 6, ..BUSY }, Goal::default(), 8, 1, evenly(8));
}

#[test]
fn a_roomy_rack_is_kept_below_the_peak_and_not_filled_for_its_own_sake() {
    let shape = Shape { racks: "abcabcabcaabac", used: 12, factors: &[3, 3, 2], ..BUSY };
    // Rack a takes one replica of each partition, and the eight other brokers share the rest.
    let rest = |model: &Model, amount: fn(&Part) -> f64| {
        model.parts.iter().map(|part| amount(part) * (part.replicas.len() - 1) as f64).sum::<f64>() / 8.0
    };
    check(shape.clone(), Goal::default(), 14, 6, rest);
    let bytes = shape.build(0).plan(&Goal::default()).1.bytes();
    assert!(bytes[&BrokerId(13)] < bytes[&BrokerId(1)] * 3 / 4);
}

#[test]
fn a_bad_choice_of_heirs_is_mended_without_copying() {
    let (_, mut model) = Shape { factors: &[3], ..BUSY }.build(1).plan(&Goal::default());
    let even = failover_peak(&model);
    model.parts.iter_mut().for_each(|part| part.replicas[1..].sort_unstable());
    assert!(failover_peak(&model) > even * 1.1);
    let (plan, after) = model.plan(&Goal::default());
    assert_eq!(plan.summary.replicas_copied, 0);
    assert!(failover_peak(&after) < even * 1.02);
}

#[test]
fn a_trickle_of_traffic_moves_nothing() {
    let (_, mut model) = USUAL.build(1).plan(&Goal::default());
    model.parts.iter_mut().for_each(|part| part.traffic = f64::from(part.replicas[0] == BrokerId(1)) * 10.0);
    assert!(model.plan(&Goal::default()).0.is_empty());
}

/// Whether another leader for one partition would relieve the busiest broker and make no figure worse.
fn has_free_relief(model: &Model) -> bool {
    let relieves = |at: usize, heir: usize| {
        let mut other = model.clone();
        other.parts[at].replicas.swap(0, heir);
        let [from, to] = [model, &other].map(|it| it.parts[at].replicas[0].0 as usize - 1);
        let evens = |amount: &dyn Fn(&Part) -> f64| {
            let after = sums(&other, 1, amount);
            after[to] <= after[from] * 1.02
        };
        peak(&sums(&other, 1, sent)) < peak(&sums(model, 1, sent)) * 0.8
            && failover_peak(&other) <= failover_peak(model) * 1.02
            && evens(&|_| 1.0)
            && evens(&|part| part.traffic)
            && evens(&|part| f64::from(part.topic == model.parts[at].topic))
    };
    model.parts.iter().enumerate().any(|(at, part)| (1..part.replicas.len()).any(|heir| relieves(at, heir)))
}

#[test]
fn a_broker_that_one_partition_fills_still_leads_its_part_of_what_it_holds() {
    let missed = (0..seeds().end * 50).filter(|&seed| {
        let mut random = Random(seed);
        let (racks, count) = random.pick(&[("abca", 4), ("abca", 8), ("abcabc", 6), ("abcabc", 12)]);
        let part = |_| Part {
            traffic: 270e3 + random.unit() * 3e3,
            ..Part::new(0, &[1, 2], (random.below(2) * random.below(10_000)) as u64)
        };
        has_free_relief(&Model::new(racks, (0..count).map(part)).plan(&Goal::default()).1)
    });
    assert_eq!(Vec::from_iter(missed), [0; 0]);
}

/// A few busy partitions, beside one that holds nearly all the data.
pub fn lumpy(seed: u64) -> Model {
    let mut random = Random(seed);
    let racks = random.pick(&["----", "-----", "------"]);
    let mut part = |topic, size, traffic: &[f64]| {
        let (first, step) = (random.below(racks.len()), 1 + random.below(racks.len() - 1));
        let replicas = [first, first + step].map(|at| (at % racks.len()) as i32 + 1);
        Part {
            traffic: random.pick(traffic),
            ..Part::new(topic, &replicas, size * (1 + random.below(10) as u64))
        }
    };
    let giant = part(0, 100 * GIB, &[0.0, 1e6]);
    Model::new(racks, (0..4 + seed % 9).map(|_| part(1, GIB / 10, &[1e6, 1e6, 2e6, 3e6])).chain([giant]))
}

#[test]
fn a_giant_partition_seldom_pushes_a_small_clusters_traffic_onto_the_other_brokers() {
    let raised = (0..200).filter(|&seed| {
        let before = lumpy(seed);
        let after = before.plan(&Goal::default()).1;
        assert!(!has_free_relief(&after) && after.plan(&Goal::default()).0.is_empty(), "seed {seed}");
        [1, 2].into_iter().any(|depth| {
            let [before, after] = [&before, &after].map(|it| peak(&sums(it, depth, |part| part.traffic)));
            after > before + 1e6
        })
    });
    // With so few partitions, even disks sometimes cost even traffic.
    assert!(raised.count() <= 10);
}
