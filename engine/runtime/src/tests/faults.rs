//! Seeded schedules of faults. `KASTELLAN_SEEDS=FIRST..END` chooses them.

use fastrand::Rng;
use kastellan_model::host::RateBounds;
use kastellan_records::RunState;
use serde_json::{Value, json};

use super::rig::Break;
use super::world::*;

/// A fault, and what ends it.
fn fault(rng: &mut Rng) -> (Value, Option<Value>) {
    let broker = rng.i32(1..=4);
    let (topic, partition, target) = PLAN[rng.usize(..PLAN.len())];
    let of_broker = |event: &str| json!({"event": event, "broker": broker});
    let of_replica =
        |event: &str| json!({"event": event, "topic": topic, "partition": partition, "broker": target[1]});
    let stall = json!({"event": "broker-slows", "broker": broker, "produce_latency_ms": 500, "copy_bytes_per_sec": 0});
    match rng.u8(..12) {
        0..3 => (of_broker("broker-dies"), Some(of_broker("broker-returns"))),
        3..5 => (stall, Some(of_broker("broker-recovers"))),
        5..7 => (of_replica("replica-lags"), Some(of_replica("replica-catches-up"))),
        7..9 => (json!({"event": "cluster-unreachable"}), Some(json!({"event": "cluster-reachable"}))),
        9..11 => (json!({"event": "move-cancelled", "topic": topic, "partition": partition}), None),
        _ => (json!({"event": "topic-deleted", "topic": "b"}), None),
    }
}

/// Whether the run succeeded.
async fn play(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(small_cluster()).await;
    let (overrides, original) = (world.overrides().await, world.replicas().await);
    let mut request = migration();
    request.settings["max_moves_per_broker"] = json!(rng.u8(1..=3));
    let run = world.submit(request).await;
    {
        let mut breaks = world.rig.breaks.lock();
        let kinds = [Break::Crash, Break::Lost, Break::Unanswered];
        breaks.planned = (0..rng.u8(..6)).map(|_| (rng.u64(5..300), kinds[rng.usize(..3)])).collect();
        breaks.throttled = true;
    }
    // Some faults do not apply, such as the death of a broker that is dead.
    let apply =
        |world: &World, event: Value| drop(world.rig.sim.apply(&serde_json::from_value(event).unwrap()));
    let mut remedies = Vec::new();
    for turn in 0..rng.u8(1..8) {
        world.pass(std::time::Duration::from_millis(rng.u64(..6_000))).await;
        let (event, remedy) = fault(&mut rng);
        let active = world.runner.runs.get(run).filter(|it| !it.status().state.is_final());
        match (rng.u8(..17), active) {
            (0, Some(active)) => drop(crate::runs::cancel(&world.runner, &active, "ops").await),
            (1, Some(active)) => drop(crate::runs::pause(&world.runner, &active, "ops").await),
            (12, _) => world.rename(&format!("name-{turn}")),
            (13, _) => world.delete_ledger().await,
            (14, _) => {
                let stored = world.freeze(Some("test")).await;
                world.rig.breaks.lock().frozen |= stored;
            }
            (15, Some(active)) => {
                let bounds =
                    RateBounds { min_bytes_per_sec: None, max_bytes_per_sec: Some(rng.u64(2..9) * MB) };
                if let Ok(reason) = crate::runs::bound_rates(&world.runner, &active, bounds, "ops").await {
                    let _ = crate::runs::apply_bounds(&world.runner, &active, &reason).await;
                }
            }
            (2..5, _) => remedies.pop().into_iter().for_each(|remedy| apply(&world, remedy)),
            _ => {
                apply(&world, event);
                remedies.extend(remedy);
            }
        }
    }
    world.pass(secs([1, 20, 120][rng.usize(..3)])).await;
    remedies.into_iter().for_each(|remedy| apply(&world, remedy));
    world.rig.breaks.lock().frozen = false;
    while crate::gate::freeze(&world.runner, &world.cluster()).is_some() || world.cluster().id().is_none() {
        // As the engine does for each name of its config.
        let _ = crate::clusters::identify(&world.runner, &world.cluster()).await;
        world.freeze(None).await;
        world.pass(secs(1)).await;
    }
    while world.status(run).state == RunState::Paused {
        let _ = crate::runs::resume(&world.runner, &world.active(run), "ops").await;
        world.pass(secs(1)).await;
    }

    let case = format!("seed {seed}");
    let ended = world.pass_until(secs(30 * 86_400), |world| world.status(run).state.is_final()).await;
    assert!(ended, "{case}: {:?}\n{}", world.status(run), world.log(run));
    world.assert_clean(&overrides, &case).await;
    let succeeded = world.status(run).state == RunState::Succeeded;
    for (id, replicas) in world.replicas().await {
        let allowed = replicas == planned()[&id] || (!succeeded && replicas == original[&id]);
        assert!(allowed, "{case}: {id} is on {replicas:?}\n{}", world.log(run));
    }
    succeeded
}

#[tokio::test]
async fn whatever_happens_the_run_ends_clean_with_each_partition_old_or_new() {
    let seeds = std::env::var("KASTELLAN_SEEDS").unwrap_or_else(|_| "0..300".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut outcomes = [0, 0];
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        outcomes[usize::from(play(seed).await)] += 1;
    }
    println!("{} runs succeeded, and {} failed or were cancelled", outcomes[1], outcomes[0]);
    assert!(outcomes[0] + outcomes[1] < 100 || outcomes[1] > outcomes[0], "faults should seldom fail a run");
}
