//! On clusters of ordinary size and every shape, one plan meets all the targets at once.

use std::collections::BTreeMap;

use kastellan_planner::{BrokerId, Goal};

use crate::generator::{GIB, Shape, USUAL};
use crate::model::{Model, Part, ids};

struct Expect {
    /// Each broker's part of the replicas, in any unit.
    shares: Vec<f64>,
    /// Bytes that may be copied on top of what is needed, as a part of all that is stored.
    slack: f64,
    reordered: f64,
}

fn even(brokers: usize) -> Expect {
    Expect { shares: vec![1.0; brokers], slack: 0.0, reordered: 0.08 }
}

/// `PLANNER_SEEDS=500` tries more.
pub fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PLANNER_SEEDS").map_or(4, |count| count.parse().unwrap())
}

fn check(build: impl Fn(u64) -> Model, goal: Goal, expect: Expect) {
    for seed in seeds() {
        let before = build(seed);
        let (plan, after) = before.plan(&goal);
        let misses = misses(&before, &after, &expect);
        assert!(misses.is_empty() && plan.notes.is_empty(), "seed {seed}: {misses:?} {:?}", plan.notes);
        assert!(after.plan(&goal).0.is_empty(), "seed {seed}: the second plan is not empty");
    }
}

fn misses(before: &Model, after: &Model, expect: &Expect) -> Vec<(&'static str, f64)> {
    let shares: Vec<_> =
        expect.shares.iter().map(|share| share / expect.shares.iter().sum::<f64>()).collect();
    let alike = vec![1.0 / shares.len() as f64; shares.len()];
    let kept = |id: &BrokerId| id.0 as usize <= shares.len();
    let kept_ids = ids(1..=shares.len() as i32);
    let loads = |parts: &[Part], first_only: bool, amount: fn(&Part) -> f64| {
        let mut loads = vec![0.0; shares.len()];
        for part in parts {
            let holders = part.replicas.iter().take(if first_only { 1 } else { usize::MAX });
            holders.filter(|id| kept(id)).for_each(|id| loads[id.0 as usize - 1] += amount(part));
        }
        loads
    };
    let off = |loads: Vec<f64>, shares: &[f64]| {
        let total: f64 = loads.iter().sum();
        loads.iter().zip(shares).map(|(load, share)| (load / total / share - 1.0).abs()).fold(0.0, f64::max)
    };
    let excess = |first_only, shares: &[f64]| {
        let topics =
            after.parts.chunk_by(|a, b| a.topic == b.topic).map(|parts| loads(parts, first_only, |_| 1.0));
        let worst = |counts: Vec<f64>| {
            let total: f64 = counts.iter().sum();
            counts
                .iter()
                .zip(shares)
                .map(|(count, share)| count - (total * share - 1e-9).ceil())
                .fold(0.0, f64::max)
        };
        topics.map(worst).fold(0.0, f64::max)
    };

    let (mut copied, mut forced, mut reordered) = (0.0, 0.0, 0.0);
    let rack_count = after.racks(&kept_ids);
    for (old, new) in before.parts.iter().zip(&after.parts) {
        assert!(new.replicas.iter().all(kept));
        assert_eq!(after.racks(&new.replicas), rack_count.min(new.replicas.len()));
        let mut in_rack = BTreeMap::new();
        old.replicas
            .iter()
            .filter(|id| kept(id))
            .for_each(|&id| *in_rack.entry(&before.broker(id).rack).or_insert(0) += 1);
        let usable: usize =
            in_rack.values().map(|&count| new.replicas.len().div_ceil(rack_count).min(count)).sum();
        forced += (old.size * new.replicas.len().saturating_sub(usable) as u64) as f64;
        copied +=
            (old.size * new.replicas.iter().filter(|id| !old.replicas.contains(id)).count() as u64) as f64;
        reordered += f64::from(new.replicas[0] != old.replicas[0] && new.replicas.contains(&old.replicas[0]));
    }
    let bytes = |model: &Model| loads(&model.parts, false, |part| part.size as f64);
    let total: f64 = bytes(after).iter().sum();
    let lacking: f64 =
        bytes(before).iter().zip(&shares).map(|(held, share)| (total * share - held).max(0.0)).sum();
    let figures = [
        ("bytes copied", copied / (lacking.max(forced) + total * expect.slack), 1.02),
        ("disk", off(bytes(after), &shares), 0.01),
        ("replicas", off(loads(&after.parts, false, |_| 1.0), &shares), 0.02),
        ("leaders", off(loads(&after.parts, true, |_| 1.0), &alike), 0.01),
        ("leader traffic", off(loads(&after.parts, true, |part| part.traffic), &alike), 0.02),
        ("topic replicas", excess(false, &shares), 1.0),
        ("topic leaders", excess(true, &alike), 1.0),
        ("reordered", reordered / after.parts.len() as f64, expect.reordered),
    ];
    figures
        .into_iter()
        .filter(|(_, value, limit)| value > limit)
        .map(|(name, value, _)| (name, value))
        .collect()
}

fn of(shape: Shape) -> impl Fn(u64) -> Model {
    move |seed| shape.build(seed)
}

const GROWN: Shape = Shape { used: 9, ..USUAL };

fn drain() -> Goal {
    Goal { remove_brokers: ids(10..=12), ..Goal::default() }
}

#[test]
fn new_brokers_are_filled() {
    check(of(GROWN), Goal::default(), even(12));
}

#[test]
fn brokers_are_drained() {
    check(of(USUAL), drain(), even(9));
}

#[test]
fn dead_brokers_are_drained() {
    let build = |seed| {
        let mut model = Shape { factors: &[3], racks: "abcabcabcabca", used: 13, ..USUAL }.build(seed);
        model.brokers[12].alive = false;
        model
    };
    check(build, Goal { remove_brokers: ids([13]), ..Goal::default() }, Expect { slack: 0.01, ..even(12) });
}

#[test]
fn a_skewed_cluster_is_evened_out() {
    check(of(Shape { late: 3, ..USUAL }), Goal::default(), even(12));
}

#[test]
fn rack_spread_is_repaired() {
    check(of(Shape { careless: 0.3, ..USUAL }), Goal::default(), Expect { slack: 0.01, ..even(12) });
}

#[test]
fn the_replication_factor_is_raised() {
    let goal = Goal { replication_factor: Some(3), ..Goal::default() };
    check(of(Shape { factors: &[2], ..USUAL }), goal, even(12));
}

#[test]
fn the_replication_factor_is_lowered_with_next_to_no_copying() {
    let goal = Goal { replication_factor: Some(2), ..Goal::default() };
    check(of(Shape { factors: &[3], ..USUAL }), goal, Expect { slack: 0.002, ..even(12) });
}

#[test]
fn a_cluster_without_racks_is_filled_and_drained() {
    check(of(Shape { racks: "------------", ..GROWN }), Goal::default(), even(12));
    check(of(Shape { racks: "------------", factors: &[1, 2, 3], ..USUAL }), drain(), even(9));
}

#[test]
fn uneven_racks_get_what_rack_spread_allows() {
    let shares = [3.0, 4.0, 4.0].into_iter().cycle().take(10).collect();
    check(
        of(Shape { racks: "abcabcabca", factors: &[3], ..GROWN }),
        Goal::default(),
        Expect { shares, ..even(10) },
    );
}

#[test]
fn more_racks_than_replicas_need_not_be_equal() {
    check(of(Shape { racks: "abcdeabcdeab", used: 10, ..USUAL }), Goal::default(), even(12));
}

#[test]
fn more_replicas_than_racks_are_spread_as_widely_as_can_be() {
    check(of(Shape { factors: &[4, 5], ..GROWN }), Goal::default(), even(12));
    check(of(Shape { racks: "abababababab", used: 8, factors: &[3, 4], ..USUAL }), Goal::default(), even(12));
}

#[test]
fn mixed_disks_are_filled_by_capacity() {
    let shares: Vec<_> = (0..12).map(|broker| if broker < 9 { 1.0 } else { 2.0 }).collect();
    let build = |seed| {
        let mut model = USUAL.build(seed);
        for (broker, share) in model.brokers.iter_mut().zip(&shares) {
            broker.disk_bytes = Some(*share as u64 * 20_000 * GIB);
        }
        model
    };
    check(build, Goal::default(), Expect { shares: shares.clone(), ..even(12) });
}

#[test]
fn sizes_need_not_vary() {
    check(of(Shape { sigmas: (0.0, 0.0), ..GROWN }), Goal::default(), even(12));
    check(of(Shape { sigmas: (0.1, 0.1), ..GROWN }), Goal::default(), even(12));
}

#[test]
fn sizes_may_vary_wildly() {
    check(of(Shape { sigmas: (3.0, 0.6), ..GROWN }), Goal::default(), even(12));
}

#[test]
fn topics_may_be_few_and_long_or_many_and_short() {
    check(
        of(Shape { topic_lengths: &[5000], sigmas: (0.0, 1.0), factors: &[3], ..GROWN }),
        Goal::default(),
        even(12),
    );
    check(of(Shape { topic_lengths: &[200, 500], ..GROWN }), Goal::default(), even(12));
    check(of(Shape { topic_lengths: &[1], ..GROWN }), Goal::default(), even(12));
}

#[test]
fn a_cluster_that_was_placed_at_random_is_filled() {
    check(of(Shape { scattered: 1.0, ..GROWN }), Goal::default(), even(12));
}

#[test]
fn some_topics_may_have_one_replica() {
    check(of(Shape { factors: &[1, 2, 3], ..GROWN }), Goal::default(), even(12));
}

#[test]
fn a_small_cluster_is_doubled() {
    check(of(Shape { partitions: 1200, racks: "abcabc", used: 3, ..USUAL }), Goal::default(), even(6));
}

#[test]
fn the_factor_is_raised_while_brokers_are_added() {
    let goal = Goal { replication_factor: Some(3), ..Goal::default() };
    check(of(Shape { factors: &[2], ..GROWN }), goal, even(12));
}

#[test]
fn a_thousand_partitions_are_enough() {
    check(of(Shape { partitions: 1000, ..GROWN }), Goal::default(), even(12));
    check(of(Shape { partitions: 1000, ..USUAL }), drain(), even(9));
}
