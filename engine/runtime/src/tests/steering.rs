//! Windows, pauses, freezes, bounds and turns.

use kastellan_model::host::RateBounds;
use kastellan_model::{BrokerId, Clock};
use kastellan_records::RunState;
use kastellan_schedule::Windows;
use serde_json::json;

use super::world::*;
use crate::RunRequest;

fn back_again() -> RunRequest {
    request(
        "migrate",
        json!({"plan": {"partitions": [{"topic": "b", "partition": 1, "replicas": [2, 1]}]}, "throttle": {"initial": MB}}),
    )
}

#[tokio::test]
async fn a_migration_stops_with_its_window_lifts_its_throttles_and_goes_on_in_the_next() {
    let mut world = World::new(small_cluster()).await;
    let before = world.overrides().await;
    let windows =
        Windows::parse(&["Mon 01:00:00-01:00:03".into(), "Tue 01:00-02:00".into()], Default::default())
            .unwrap();
    let run = world.submit(RunRequest { windows, ..migration() }).await;
    world.pass(secs(3_599)).await;
    assert_eq!(world.rig.journal.actions(run, |_| true), []);
    world.pass(secs(3_600)).await;
    assert!(world.status(run).reason.unwrap().contains("outside its windows"));
    assert!(world.overrides().await == before && !world.rig.journal.moves(run).is_empty());
    world.rig.breaks.lock().throttled = true;
    world.succeed(run).await;
    assert_eq!(world.clock.now().format("%a %H").to_string(), "Tue 01");
}

#[tokio::test]
async fn a_second_mover_waits_for_the_first_unless_that_is_paused() {
    let mut world = World::new(small_cluster()).await;
    let first = world.mid_copy(migration()).await;
    let second = world.submit(back_again()).await;
    world.pass(secs(1)).await;
    assert!(world.rig.journal.moves(second).is_empty());
    crate::runs::pause(&world.runner, &world.active(first), "ops").await.unwrap();
    world.succeed(second).await;
    assert_eq!(world.status(first).state, RunState::Paused);
}

#[tokio::test]
async fn a_preempted_run_resumes_after_the_urgent_one() {
    let mut world = World::new(small_cluster()).await;
    let before = world.overrides().await;
    let long = world.mid_copy(migration()).await;
    let urgent = script(|host, step| async move {
        host.set_rates(vec![(BrokerId(2), MB)], "").await?;
        Ok((step == 0).then_some(secs(100)))
    });
    let urgent = world.submit(RunRequest { preempt: true, ..urgent }).await;
    world.succeed(urgent).await;
    assert!(!world.status(long).state.is_final());
    world.succeed(long).await;
    assert_eq!(world.replicas().await, planned());
    world.assert_clean(&before, "preempted").await;
}

#[tokio::test]
async fn an_election_never_queues_behind_the_mover() {
    let mut snapshot = small_cluster();
    snapshot["topics"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "c", "partitions": [{"partition": 0, "replicas": [1, 2], "leader": 2}]}));
    let mut world = World::new(snapshot).await;
    let mover = world.mid_copy(migration()).await;
    let elect = world
        .submit(script(|host, _| async move { whole(host.elect(vec![id("c", 0)]).await?).map(|()| None) }))
        .await;
    world.succeed(elect).await;
    let actions = world.rig.journal.actions(elect, |_| true);
    assert_eq!((&actions[0].before, &actions[0].after), (&json!(2), &json!(1)));
    assert!(world.active(mover).flights.is_copying());
}

#[tokio::test]
async fn a_frozen_cluster_gets_no_change_until_it_thaws() {
    let mut world = World::new(small_cluster()).await;
    world.config.clusters.get_mut("test").unwrap().frozen = true;
    world.runner.configure(world.config.clone()).unwrap();
    let run = world.submit(migration()).await;
    world.pass(secs(600)).await;
    assert!(
        world.status(run).reason.unwrap().contains("frozen")
            && world.rig.journal.actions(run, |_| true).is_empty()
    );
    world.config.clusters.get_mut("test").unwrap().frozen = false;
    world.runner.configure(world.config.clone()).unwrap();
    world.succeed(run).await;
}

#[tokio::test]
async fn an_operators_bound_holds_whatever_the_policy_asks() {
    let mut world = World::new(small_cluster()).await;
    let greedy = script(|host, _| async move {
        host.set_rates(vec![(BrokerId(2), 900 * MB)], "").await.map(|()| Some(secs(1)))
    });
    let run = world.submit(greedy).await;
    world.pass(secs(1)).await;
    let bounds = RateBounds { min_bytes_per_sec: None, max_bytes_per_sec: Some(MB) };
    world.bound(run, bounds).await;
    world.restart().await;
    world.pass(secs(5)).await;
    assert_eq!(world.overrides().await["broker 2 leader.replication.throttled.rate"], "1000000");
}

#[tokio::test]
async fn a_run_waits_for_another_tools_move_and_names_it() {
    let mut snapshot = small_cluster();
    snapshot["topics"].as_array_mut().unwrap().push(
        json!({"name": "c", "partitions": [{"partition": 0, "replicas": [2], "size_bytes": 9_000 * MB}]}),
    );
    let mut world = World::new(snapshot).await;
    world.apply(json!({"event": "partition-moved", "topic": "c", "partition": 0, "replicas": [4]}));
    let run = world.submit(migration()).await;
    world.pass(secs(5)).await;
    assert!(world.status(run).reason.unwrap().contains("another tool's moves on broker 4: c-0"));
    assert!(!world.overrides().await.keys().any(|key| key.starts_with("broker 4")));
    world.succeed(run).await;
    assert_eq!(world.replicas().await[&id("c", 0)], on(&[4]));
}

#[tokio::test]
async fn an_operators_bound_throttles_a_policy_that_sets_no_rate() {
    let mut world = World::new(small_cluster()).await;
    let careless = script(|host, _| async move {
        whole(host.start_moves(vec![(id("a", 0), on(&[4, 2]))], false).await?).map(|()| None)
    });
    let run = world.submit(careless).await;
    let bounds = RateBounds { min_bytes_per_sec: None, max_bytes_per_sec: Some(MB) };
    world.bound(run, bounds).await;
    world.rig.breaks.lock().throttled = true;
    world.succeed(run).await;
    assert!(world.clock.now().timestamp() % 3_600 >= 20, "20 MB were copied faster than 1 MB/s");
}
