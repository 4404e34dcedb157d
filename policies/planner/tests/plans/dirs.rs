//! The log directories inside a broker.

use kastellan_planner::{BrokerId, Dir, DirState, Goal, NoteKind, Volume};

use crate::generator::{GIB, Random, Shape, USUAL};
use crate::model::{Model, Part, kinds};
use crate::targets::seeds;

/// Gives each broker directories of these sizes, and puts each replica in one, the first ones more often by `skew`.
fn with_dirs(mut model: Model, sizes_gib: &[u64], skew: f64, seed: u64) -> Model {
    for broker in &mut model.brokers {
        let volume = |size| Volume { total_bytes: size * GIB, used_bytes: 0, cordoned: false };
        broker.volumes = sizes_gib.iter().map(volume).collect();
        let dir = |at| Dir { path: format!("/data/{at}"), volume: Some(at), state: DirState::Open };
        broker.dirs = (0..sizes_gib.len()).map(dir).collect();
        broker.disk_bytes = Some(sizes_gib.iter().sum::<u64>() * GIB);
    }
    let mut random = Random(seed);
    for part in &mut model.parts {
        let mut dir = || (random.unit().powf(skew) * sizes_gib.len() as f64) as u16;
        part.dirs = part.replicas.iter().map(|&id| (id, dir())).collect();
    }
    model.measure_volumes();
    model
}

fn only_dirs() -> Goal {
    Goal { only_required: true, even_dirs: true, ..Goal::default() }
}

/// Each directory's bytes over its share, less one, and the share.
fn errors(model: &Model, id: BrokerId) -> Vec<(f64, f64)> {
    let (bytes, broker) = (model.dir_bytes(id), model.broker(id));
    let level = bytes.iter().sum::<u64>() as f64 / broker.disk_bytes.unwrap() as f64;
    let shares = broker.volumes.iter().map(|volume| volume.total_bytes as f64 * level);
    bytes.iter().zip(shares).map(|(&bytes, share)| (bytes as f64 / share - 1.0, share)).collect()
}

fn worst(model: &Model) -> f64 {
    model.brokers.iter().flat_map(|it| errors(model, it.id)).map(|(error, _)| error.abs()).fold(0.0, f64::max)
}

#[test]
fn directories_are_evened_out_by_capacity_for_little_more_than_it_takes() {
    for (seed, sizes) in
        seeds().flat_map(|seed| [(seed, &[8000, 8000][..]), (seed, &[9000, 4000, 4000, 12_000])])
    {
        let model = with_dirs(Shape { partitions: 1500, ..USUAL }.build(seed), sizes, 1.7, seed);
        let (plan, after) = model.plan(&only_dirs());
        let needed = model.brokers.iter().map(|broker| {
            let side = |sign: f64| -> f64 {
                errors(&model, broker.id)
                    .iter()
                    .map(|(error, share)| (sign * error - 0.05).max(0.0) * share)
                    .sum()
            };
            side(1.0).max(side(-1.0))
        });
        let ratio = plan.summary.bytes_between_dirs as f64 / needed.sum::<f64>();
        assert!(
            worst(&after) <= 0.05 && (1.0..=1.1).contains(&ratio),
            "seed {seed}: {} {ratio}",
            worst(&after)
        );
        assert!((plan.summary.after.dirs.unwrap() - worst(&after) * 100.0).abs() < 0.01);
        assert!(model.parts.iter().zip(&after.parts).all(|(old, new)| old.replicas == new.replicas));
        assert!(after.plan(&only_dirs()).0.is_empty());
    }
}

#[test]
fn a_few_large_replicas_are_swapped_if_no_move_will_do() {
    let sizes = [50, 40, 35, 25];
    let mut model =
        with_dirs(Model::new("-", sizes.map(|size| Part::new(0, &[1], size * GIB))), &[500, 500], 1.0, 0);
    model.parts.iter_mut().zip([0, 0, 1, 1]).for_each(|(part, dir)| part.dirs = [(BrokerId(1), dir)].into());
    model.measure_volumes();
    let (plan, after) = model.plan(&only_dirs());
    assert_eq!(
        (after.dir_bytes(BrokerId(1)), plan.summary.bytes_between_dirs),
        (vec![75 * GIB; 2], 65 * GIB)
    );
}

#[test]
fn other_data_on_a_volume_counts_and_a_cap_on_bytes_holds() {
    let mut model = with_dirs(Model::new("-", vec![Part::new(0, &[1], GIB); 200]), &[1000, 1000], 1.0, 0);
    model.brokers[0].volumes[0].used_bytes += 100 * GIB;
    let bytes = model.plan(&only_dirs()).1.dir_bytes(BrokerId(1));
    assert!(bytes[0].abs_diff(50 * GIB) <= 2 * GIB, "{bytes:?}");
    let (plan, _) = model.plan(&Goal { max_bytes: Some(10 * GIB), ..only_dirs() });
    assert_eq!((plan.summary.bytes_between_dirs, kinds(&plan)), (10 * GIB, vec![NoteKind::Capped]));
}

#[test]
fn a_removed_directory_is_emptied_and_gets_no_new_replica() {
    let mut model = with_dirs(Shape { used: 9, partitions: 1500, ..USUAL }.build(1), &[8000; 3], 1.0, 1);
    for at in [0, 11] {
        (model.brokers[at].dirs[1].state, model.brokers[at].volumes[1].cordoned) = (DirState::Removed, true);
    }
    let (plan, after) = model.plan(&Goal { only_required: true, ..Goal::default() });
    assert_eq!(plan.summary.bytes_between_dirs, model.dir_bytes(BrokerId(1))[1]);
    assert_eq!(
        (plan.summary.partitions_required, plan.summary.replicas_copied),
        (plan.summary.partitions_changed, 0)
    );
    let bytes = after.dir_bytes(BrokerId(1));
    assert!(bytes[1] == 0 && bytes[0].abs_diff(bytes[2]) < bytes[0] / 50, "{bytes:?}");
    let (_, filled) = after.plan(&Goal::default());
    assert!(filled.dir_bytes(BrokerId(12))[0] > 0 && filled.dir_bytes(BrokerId(12))[1] == 0);
}

#[test]
fn what_fits_in_no_other_directory_stays_and_defeats_the_goal() {
    let mut model =
        with_dirs(Model::new("-", [80, 50].map(|size| Part::new(0, &[1], size * GIB))), &[200, 100], 99.0, 0);
    model.brokers[0].dirs[0].state = DirState::Removed;
    let (plan, after) = model.plan(&Goal::default());
    assert_eq!(after.dir_bytes(BrokerId(1)), [50 * GIB, 80 * GIB]);
    assert_eq!(plan.notes[0].message, "t0-1: a replica fits in no other log directory of its broker");
    assert!(plan.notes[0].kind.defeats_goal());
}

#[test]
fn moves_between_brokers_name_their_directories_and_need_no_second_pass() {
    for seed in seeds() {
        let model = with_dirs(Shape { used: 9, ..USUAL }.build(seed), &[8000, 8000, 16_000], 1.0, seed);
        let (plan, after) = model.plan(&only_dirs()).1.plan(&Goal::default());
        assert!(after.parts.iter().all(|part| part.dirs.len() == part.replicas.len()));
        assert_eq!(plan.summary.replicas_between_dirs, 0);
        assert!(worst(&after) <= 0.05, "seed {seed}: {}", worst(&after));
        assert!(
            plan.summary.bytes_to_copy.unwrap() as f64
                <= plan.summary.bytes_for_even_disks.unwrap() as f64 * 1.02
        );
    }
}

#[test]
fn directories_that_cannot_be_even_are_not_shuffled_for_a_crumb() {
    let mut model = with_dirs(USUAL.build(1), &[8000, 8000], 1.0, 1);
    let part = |(size, dir)| Part { dirs: [(BrokerId(1), dir)].into(), ..Part::new(0, &[1], size * GIB) };
    model.parts = [(105, 0), (104, 0), (100, 1)].map(part).into();
    model.measure_volumes();
    assert_eq!(model.plan(&only_dirs()).0.summary.bytes_between_dirs, 0);
}
