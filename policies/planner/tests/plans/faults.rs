//! Clusters that are not at their best: thin topics, failed and split disks, Kafka's cordon, regions.

use kastellan_planner::{BrokerId, Goal, NoteKind, Volume};

use crate::generator::{Shape, USUAL};
use crate::model::{Model, Part, ids, kinds};

fn drain(brokers: impl IntoIterator<Item = i32>) -> Goal {
    Goal { remove_brokers: ids(brokers), only_required: true, ..Goal::default() }
}

/// Each partition's brokers, sorted.
fn holders(model: &Model) -> Vec<Vec<i32>> {
    let sorted = |part: &Part| {
        let mut ids: Vec<_> = part.replicas.iter().map(|id| id.0).collect();
        ids.sort_unstable();
        ids
    };
    model.parts.iter().map(sorted).collect()
}

/// One letter a broker.
fn in_regions(mut model: Model, regions: &str) -> Model {
    model
        .brokers
        .iter_mut()
        .zip(regions.chars())
        .for_each(|(broker, name)| broker.region = Some(name.into()));
    model
}

#[test]
fn a_partition_below_its_min_isr_moves_only_when_the_goal_needs_it() {
    for (min_isr, kind) in [(Some(2), NoteKind::BelowMinIsr), (None, NoteKind::MinIsrUnknown)] {
        let mut model = Model::new("--", vec![Part { min_isr, ..Part::new(0, &[1], 50) }; 2]);
        model.brokers[0].disk_bytes = Some(100);
        let (plan, _) = model.plan(&Goal::default());
        assert!(plan.is_empty());
        assert!(
            plan.notes
                .iter()
                .any(|note| note.kind == kind && note.message.starts_with("t0-0, t0-1: not moved"))
        );
        assert_eq!(holders(&model.plan(&drain([1])).1), [[2], [2]]);
        assert_eq!(
            holders(&model.plan(&Goal { replication_factor: Some(2), ..Goal::default() }).1),
            [[1, 2], [1, 2]]
        );
    }
}

#[test]
fn the_other_partitions_are_balanced_around_those_below_their_min_isr() {
    let thin = vec![Part { min_isr: Some(2), ..Part::new(0, &[1], 10) }; 2];
    let model = Model::new("--", thin.into_iter().chain((1..5).map(|topic| Part::new(topic, &[1], 10))));
    assert_eq!(model.plan(&Goal::default()).1.bytes().into_values().collect::<Vec<_>>(), [30, 30]);
}

#[test]
fn a_lost_replica_is_replaced_and_its_broker_keeps_the_rest_and_gets_no_more() {
    let lost = |replicas| Part { lost: ids([3]), ..Part::new(0, replicas, 10) };
    let mut parts = vec![lost(&[3, 1]), lost(&[3]), Part::new(0, &[3, 2], 10)];
    parts.extend(vec![Part::new(1, &[1, 2], 10); 6]);
    let (plan, after) = Model::new("----", parts).plan(&Goal::default());
    let on_faulty: Vec<_> = (0..9).filter(|&at| after.parts[at].replicas.contains(&BrokerId(3))).collect();
    assert_eq!((on_faulty, after.parts[0].replicas.len()), (vec![1, 2], 2));
    assert_eq!(plan.notes[0].message, "t0-1: cannot move, since no live replica is in sync");

    let (plan, _) = Model::new("---", [lost(&[1, 2, 3])]).plan(&Goal::default());
    assert_eq!(kinds(&plan)[0], NoteKind::NotReplaced);
}

#[test]
fn a_replica_must_fit_on_one_open_volume() {
    let moved = |sizes: &[u64], volumes: [(u64, bool); 2]| {
        let mut model = Model::new("--", sizes.iter().map(|&size| Part::new(0, &[1], size)));
        model.brokers[1].disk_bytes = Some(volumes.iter().map(|(total, _)| total).sum());
        model.brokers[1].volumes =
            volumes.map(|(total_bytes, cordoned)| Volume { total_bytes, used_bytes: 0, cordoned }).into();
        model.plan(&Goal { max_disk_percent: 100.0, ..drain([1]) }).0.summary.replicas_copied
    };
    assert_eq!(moved(&[150], [(100, false), (100, false)]), 0);
    assert_eq!(moved(&[90, 90, 15], [(100, false), (100, false)]), 2);
    assert_eq!(moved(&[60, 60], [(100, false), (30, false)]), 1);
    assert_eq!(moved(&[10; 30], [(100, false), (100, false)]), 20);
    assert_eq!(moved(&[10; 30], [(100, false), (1000, true)]), 10);
}

#[test]
fn no_changed_list_names_a_broker_that_kafka_has_cordoned() {
    let mut model =
        Model::new("----", [Part::new(0, &[1, 2], 1), Part::new(0, &[1, 2], 1), Part::new(0, &[1, 2, 3], 1)]);
    model.brokers[1].cordoned_in_kafka = true;
    assert!(model.plan(&Goal::default()).0.is_empty());
    let (plan, _) = model.plan(&Goal { demote_brokers: ids([1]), leaders_only: true, ..Goal::default() });
    assert!(plan.is_empty() && kinds(&plan).contains(&NoteKind::NoOtherLeader));

    let (plan, after) = model.plan(&drain([1]));
    assert_eq!(holders(&after), [vec![3, 4], vec![3, 4], vec![1, 2, 3]]);
    assert!(plan.notes[0].kind == NoteKind::KafkaCordon && plan.notes[0].message.starts_with("t0-2: "));
}

#[test]
fn a_replica_leaves_its_region_only_to_keep_a_rack() {
    let parts = [Part::new(0, &[1, 5], 1), Part::new(0, &[5, 3, 1], 1), Part::new(0, &[5, 3], 1)];
    let mut model = in_regions(Model::new("abcab", parts), "hhhcc");
    for alive in [true, false] {
        model.brokers[4].alive = alive;
        let (plan, after) = model.plan(&drain([5]));
        assert!([[1, 2], [1, 3]].iter().any(|pair| holders(&after)[0] == pair));
        assert_eq!(holders(&after)[1..], [vec![1, 2, 3], vec![3, 4]]);
        assert_eq!(plan.summary.replicas_copied, 3);
    }
}

#[test]
fn a_replica_that_cannot_leave_keeps_its_rack_to_itself() {
    let mut model = Model::new("abba", [Part::new(0, &[1, 2], 10)]);
    model.brokers[3].disk_bytes = Some(1);
    for _ in 0..2 {
        assert_eq!(holders(&model.plan(&drain([1, 2])).1), [[1, 3]]);
        model.parts[0].replicas.reverse();
    }
}

#[test]
fn a_drain_changes_nothing_else_however_uneven_the_cluster() {
    let model = Shape { late: 3, careless: 0.3, partitions: 600, ..USUAL }.build(1);
    let (plan, after) = model.plan(&drain([4]));
    assert_eq!(plan.summary.bytes_to_copy, Some(model.bytes()[&BrokerId(4)]));
    let mut others =
        model.parts.iter().zip(&after.parts).filter(|(old, _)| !old.replicas.contains(&BrokerId(4)));
    assert!(others.all(|(old, new)| old == new));
}
