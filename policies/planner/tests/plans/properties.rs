//! What holds for any cluster and any goal, however awkward.

use kastellan_planner::{BrokerId, Goal, NoteKind};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::generator::{GIB, Random, Shape, USUAL};
use crate::model::{Model, ids, kinds};

/// Small, since that is where rules collide.
fn awkward(seed: u64) -> (Model, Goal) {
    let mut random = Random(seed);
    let racks = random.pick(&["---", "-----", "abca", "aaaab", "ababab", "abcabcab", "abcdefg", "aabbbcccc"]);
    let shape = Shape {
        racks,
        used: 3 + random.below(racks.len() - 2),
        partitions: random.pick(&[1, 5, 30, 200]),
        topic_lengths: &[1, 3, 8, 20],
        factors: random.pick(&[&[1][..], &[2], &[3], &[1, 2, 3]]),
        sigmas: random.pick(&[(0.0, 0.0), (0.3, 0.3), (2.0, 1.0)]),
        careless: random.unit(),
        scattered: random.unit(),
        busy: random.unit() < 0.5,
        ..USUAL
    };
    let mut model = shape.build(seed);
    let [disks, regions, sickly, sizeless, giant] =
        [0.3, 0.2, 0.3, 0.1, 0.1].map(|odds| random.unit() < odds);
    model.parts[0].size += u64::from(giant) * 5000 * GIB;
    for part in &mut model.parts {
        part.size *= u64::from(!sizeless);
        part.out_of_sync = part.replicas.iter().copied().filter(|_| sickly && random.unit() < 0.1).collect();
        part.moving = sickly && random.unit() < 0.03;
    }
    let mean = model.bytes().values().sum::<u64>() / racks.len() as u64;
    for broker in &mut model.brokers {
        broker.alive = !sickly || random.unit() > 0.1;
        broker.cordoned = random.unit() < 0.05;
        broker.demoted = random.unit() < 0.05;
        broker.disk_bytes = disks.then(|| (mean as f64 * (1.0 + 2.0 * random.unit())) as u64 + 1);
        broker.region = regions.then(|| random.pick(&["hot", "cold"]).to_owned());
    }
    let [thin, failed, cordons] = [0.2; 3].map(|odds| random.unit() < odds);
    let faulty = BrokerId(1 + random.below(racks.len()) as i32);
    for part in &mut model.parts {
        part.min_isr = Some(if thin { 1 + part.topic as u16 % 3 } else { 1 });
        part.lost
            .extend((failed && part.replicas.contains(&faulty) && random.unit() < 0.5).then_some(faulty));
    }
    model.brokers.iter_mut().for_each(|broker| broker.cordoned_in_kafka = cordons && random.unit() < 0.2);
    model.excluded = (0..30).filter(|_| random.unit() < 0.1).collect();
    let goal = Goal {
        remove_brokers: ids((1..=racks.len() as i32).filter(|_| random.unit() < 0.12)),
        replication_factor: (random.unit() < 0.2).then(|| 1 + random.below(4) as u16),
        leaders_only: random.unit() < 0.1,
        only_required: random.unit() < 0.2,
        max_bytes: (random.unit() < 0.1).then_some(mean / 4),
        trigger_percent: (random.unit() < 0.1).then_some(10.0),
        ..Goal::default()
    };
    (model, goal)
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_plan_breaks_a_hard_rule(seed: u64) {
        let (before, goal) = awkward(seed);
        let (plan, after) = before.plan(&goal);
        let noted = |wanted: &[NoteKind]| kinds(&plan).iter().any(|kind| wanted.contains(kind));
        let excused = goal.leaders_only || noted(&[NoteKind::Capped]) || kinds(&plan).iter().any(|kind| kind.defeats_goal());
        let mut copied = 0;
        for (old, new) in before.parts.iter().zip(&after.parts) {
            let in_sync = |id: &&BrokerId| before.broker(**id).alive && !old.out_of_sync.contains(id) && !old.lost.contains(id);
            let sources: Vec<_> = old.replicas.iter().filter(in_sync).collect();
            let excluded = before.excluded.contains(&old.topic);
            if excluded || old.moving || sources.is_empty() {
                prop_assert_eq!(&old.replicas, &new.replicas);
            }
            let removed = |id: &BrokerId| goal.remove_brokers.contains(id) || old.lost.contains(id);
            let refused = |id: &BrokerId| before.broker(*id).cordoned_in_kafka;
            let factor = goal.replication_factor.map_or(old.replicas.len(), usize::from);
            let required = factor != old.replicas.len() || old.replicas.iter().any(removed);
            prop_assert!(old.replicas == new.replicas || !new.replicas.iter().any(refused));
            if !required && (goal.only_required || old.min_isr > Some(factor as u16)) {
                prop_assert!(new.replicas.iter().all(|id| old.replicas.contains(id)));
            }
            if goal.only_required && factor == old.replicas.len() {
                prop_assert!(old.replicas.iter().all(|id| new.replicas.contains(id) || removed(id) || refused(id)));
            }
            if !excluded && !excused {
                prop_assert_eq!(new.replicas.len(), factor);
                prop_assert!(!new.replicas.iter().any(removed));
            }
            prop_assert!(new.replicas.len() >= factor.min(old.replicas.len()));
            if let [source] = sources[..] && old.replicas.len() > 1 && !removed(source) && !refused(source) {
                prop_assert!(new.replicas.contains(source), "the only source is given up");
            }
            for (at, id) in new.replicas.iter().enumerate() {
                prop_assert!(!new.replicas[..at].contains(id));
                if !old.replicas.contains(id) {
                    let broker = before.broker(*id);
                    prop_assert!(broker.alive && !broker.cordoned && !removed(id) && !goal.leaders_only);
                    prop_assert!(before.parts.iter().all(|part| !part.lost.contains(id)));
                    let at_home = old.replicas.iter().any(|&old| before.broker(old).region == broker.region);
                    prop_assert!(at_home || required && before.racks(&old.replicas) > 1);
                    copied += old.size;
                }
            }
            let leader = new.replicas[0];
            if leader != old.replicas[0] && new.replicas.contains(&old.replicas[0]) {
                prop_assert!(!before.broker(leader).demoted && in_sync(&&leader));
            }
            if !excluded && before.broker(leader).demoted {
                prop_assert!(noted(&[NoteKind::NoOtherLeader]));
            }
            if before.racks(&new.replicas) < before.racks(&old.replicas).min(new.replicas.len()) {
                prop_assert!(noted(&[NoteKind::RackLost]));
                prop_assert!(required);
                let is_open = |id: BrokerId| {
                    let broker = before.broker(id);
                    let faulty = before.parts.iter().any(|part| part.lost.contains(&id));
                    broker.alive && !broker.cordoned && !refused(&id) && !removed(&id) && !faulty
                };
                let in_new_rack = |id| new.replicas.iter().all(|&it| before.broker(it).rack != before.broker(id).rack);
                let could_keep = before.brokers.iter().any(|it| is_open(it.id) && in_new_rack(it.id));
                prop_assert!(!could_keep || factor < old.replicas.len(), "{old:?} {new:?}");
            }
        }
        prop_assert_eq!(Some(copied), plan.summary.bytes_to_copy);
        prop_assert!(copied <= goal.max_bytes.unwrap_or(u64::MAX));
        for ((id, bytes), held) in after.bytes().into_iter().zip(before.bytes().into_values()) {
            let limit = before.broker(id).disk_bytes.map_or(f64::INFINITY, |disk| disk as f64 * 0.85);
            prop_assert!(bytes as f64 <= limit.max(held as f64));
            let lost: u64 = after.parts.iter().filter(|part| part.lost.contains(&id) && part.replicas.contains(&id)).map(|part| part.size).sum();
            prop_assert!((bytes - lost) as f64 <= limit || goal.leaders_only || noted(&[NoteKind::DiskOverLimit]));
        }
    }

    #[test]
    fn the_same_input_gives_the_same_plan(seed: u64) {
        let (model, goal) = awkward(seed);
        prop_assert_eq!(model.plan(&goal).0, model.plan(&goal).0);
    }

    #[test]
    fn planning_again_gives_an_empty_plan(seed: u64) {
        let (mut model, goal) = awkward(seed);
        // A partition that the plan nurses back to health is rightly treated otherwise the next time.
        model.parts.iter_mut().for_each(|part| (part.out_of_sync, part.lost) = (vec![], vec![]));
        model.brokers.iter_mut().for_each(|broker| broker.alive |= goal.remove_brokers.contains(&broker.id) || goal.replication_factor.is_some());
        let goal = Goal { max_bytes: None, ..goal };
        let (_, after) = model.plan(&goal);
        prop_assert!(after.plan(&goal).0.is_empty());
    }
}
