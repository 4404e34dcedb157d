//! Each volume is judged by itself, and a move between directories is a move like any other.

use kastellan_model::*;
use kastellan_records::{MoveState, RunState};
use kastellan_sim::Snapshot;
use serde_json::{Value, json};

use super::world::*;
use crate::RunRequest;
use crate::simulation::{Setup, Simulation};

/// Broker 2 would put a new replica in `/small`, which has the fewest logs and 5 MB free.
fn cluster(big_mb: u64) -> Value {
    let dir = |path, total_mb: u64, used_mb: u64| json!({"path": path, "total_bytes": total_mb * MB, "used_bytes": used_mb * MB});
    let old = |at, dir, bytes: u64| json!({"partition": at, "replicas": [2], "size_bytes": bytes, "logs": [{"broker": 2, "dir": dir}]});
    json!({
        "brokers": [{"id": 1}, {"id": 2, "log_dirs": [dir("/small", 100, 95), dir("/big", big_mb, 0)]}],
        "topics": [
            {"name": "new", "partitions": [{"partition": 0, "replicas": [1], "size_bytes": 50 * MB}]},
            {"name": "old", "partitions": [old(0, "/small", 95 * MB), old(1, "/big", 0), old(2, "/big", 0)]}],
    })
}

fn to_broker_2(topic: &str, dir: &str) -> RunRequest {
    let plan = json!({"partitions": [{"topic": topic, "partition": 0, "replicas": [2], "log_dirs": [dir]}]});
    request("migrate", json!({"plan": plan, "throttle": "1MB/s", "stall_timeout": "1m"}))
}

impl World {
    async fn dirs(&self, topic: &str) -> [Option<String>; 2] {
        let storage = self.rig.sim.storage(Scope::All).await.unwrap();
        [false, true].map(|future| storage.dir_of(&id(topic, 0), BrokerId(2), future).map(str::to_owned))
    }
}

#[tokio::test]
async fn a_new_replica_is_steered_to_the_volume_with_room() {
    let mut world = World::new(cluster(1_000)).await;
    let run = world.submit(to_broker_2("new", "any")).await;
    world.succeed(run).await;
    assert_eq!(world.dirs("new").await, [Some("/big".into()), None]);
}

#[tokio::test]
async fn a_replica_must_fit_on_one_volume_that_takes_replicas() {
    let mut together_enough = cluster(55);
    together_enough["brokers"][1]["log_dirs"][0]["total_bytes"] = json!(140 * MB);
    let (mut one_cordoned, mut both_cordoned) = (cluster(1_000), cluster(1_000));
    one_cordoned["brokers"][1]["configs"] = json!({"cordoned.log.dirs": "/big"});
    both_cordoned["brokers"][1]["configs"] = json!({"cordoned.log.dirs": "*"});
    for (snapshot, dir, words) in [
        (together_enough, "any", "disk to 90.9% (/big)"),
        (cluster(1_000), "/small", "disk to 145.0% (/small)"),
        (one_cordoned.clone(), "any", "disk to 145.0% (/small)"),
        (both_cordoned, "any", "the plan was not started: new-0: every log directory of broker 2"),
    ] {
        let refusal = World::new(snapshot).await.refusal(to_broker_2("new", dir)).await;
        assert!(refusal.contains(words), "{refusal} lacks {words:?}");
    }
    let refusal = World::new(one_cordoned).await.refusal(to_broker_2("old", "/big")).await;
    assert!(refusal.contains("/big is in the cordoned.log.dirs of broker 2"), "{refusal}");
}

#[tokio::test]
async fn a_dry_run_counts_a_move_between_directories() {
    let snapshot = Snapshot::parse(cluster(1_000).to_string().as_bytes()).unwrap();
    let mut simulation = Simulation::new(snapshot, CATALOG.clone(), Setup::default()).await.unwrap();
    let view = simulation.dry_run(to_broker_2("old", "/big")).await.unwrap();
    assert_eq!(view.preview.unwrap().bytes_to_copy, 95 * MB);
}

#[tokio::test]
async fn a_move_between_directories_stays_throttled_through_a_pause_and_a_restart() {
    let mut world = World::new(cluster(1_000)).await;
    let before = world.overrides().await;
    let run = world.mid_copy(to_broker_2("old", "/big")).await;
    crate::runs::pause(&world.runner, &world.active(run), "ops").await.unwrap();
    world.restart().await;
    world.pass(secs(30)).await;
    assert_eq!(world.overrides().await[&format!("broker 2 {}", keys::LOG_DIR_RATE)], "1000000");
    world.pass(secs(600)).await;
    assert_eq!((world.dirs("old").await, world.overrides().await), ([Some("/big".into()), None], before));
    assert_eq!(world.rig.journal.moves(run)[0].state, MoveState::Done);
}

#[tokio::test]
async fn a_cancel_stops_a_move_between_directories() {
    let mut world = World::new(cluster(1_000)).await;
    let before = world.overrides().await;
    let run = world.mid_copy(to_broker_2("old", "/big")).await;
    crate::runs::cancel(&world.runner, &world.active(run), "ops").await.unwrap();
    assert_eq!(world.finish(run).await.state, RunState::Cancelled);
    world.assert_clean(&before, "cancelled").await;
    assert_eq!(world.dirs("old").await, [Some("/small".into()), None]);
}

#[tokio::test]
async fn a_copy_between_directories_that_outlives_its_cancel_on_a_dead_broker_keeps_its_throttle() {
    let mut snapshot = cluster(1_000);
    snapshot["brokers"][1]["log_dirs"][0]["total_bytes"] = json!(1_000 * MB);
    let mut world = World::new(snapshot).await;
    let before = world.overrides().await;
    let run = world.mid_copy(to_broker_2("old", "/big")).await;
    world.apply(json!({"event": "broker-dies", "broker": 2}));
    crate::runs::cancel(&world.runner, &world.active(run), "ops").await.unwrap();
    assert_eq!(world.finish(run).await.state, RunState::Cancelled);
    world.apply(json!({"event": "broker-returns", "broker": 2}));
    world.pass(secs(20)).await;
    assert_eq!(world.dirs("old").await, [Some("/small".into()), Some("/big".into())]);
    assert_eq!(world.overrides().await[&format!("broker 2 {}", keys::LOG_DIR_RATE)], "1000000");

    let next = world.submit(to_broker_2("new", "/big")).await;
    world.pass(secs(10)).await;
    assert!(world.rig.journal.moves(next).is_empty(), "two movers");
    assert!(world.log(next).contains("gone on with: old-0 on broker 2"), "{}", world.log(next));
    world.succeed(next).await;
    world.assert_clean(&before, "returned").await;

    let back = world.roll_back(run).await.unwrap();
    world.succeed(back).await;
    assert_eq!(world.dirs("old").await, [Some("/small".into()), None]);
}

#[tokio::test]
async fn a_broker_that_shows_no_directory_is_waited_for() {
    let mut world = World::new(cluster(1_000)).await;
    world.apply(json!({"event": "broker-dies", "broker": 2}));
    let place = once(|host| async move { host.set_log_dir(id("old", 0), BrokerId(2), "/big".into()).await });
    let run = world.submit(place).await;
    world.pass(secs(10)).await;
    assert!(world.status(run).reason.unwrap().contains("does not answer for its disks"));
    world.apply(json!({"event": "broker-returns", "broker": 2}));
    world.succeed(run).await;
    assert_eq!(world.dirs("old").await, [Some("/big".into()), None]);
}

#[tokio::test]
async fn a_copy_between_directories_that_was_taken_over_while_its_broker_was_dead_keeps_its_throttle() {
    let mut lost = World::new(cluster(1_000)).await;
    let before = lost.overrides().await;
    lost.mid_copy(to_broker_2("old", "/big")).await;
    let mut new = lost.other_machine().await;
    new.apply(json!({"event": "broker-dies", "broker": 2}));
    let choice = crate::LeaseChoice { take_over: true, ..Default::default() };
    crate::leases::release_chosen(&new.runner, &new.cluster(), choice).await.unwrap();
    new.apply(json!({"event": "broker-returns", "broker": 2}));
    new.pass(secs(20)).await;
    assert_eq!(new.overrides().await[&format!("broker 2 {}", keys::LOG_DIR_RATE)], "1000000");
    new.pass(secs(600)).await;
    assert_eq!((new.dirs("old").await, new.overrides().await), ([Some("/big".into()), None], before));
}

#[tokio::test]
async fn a_move_between_directories_is_throttled_on_a_broker_that_another_tool_copies_from() {
    let mut snapshot = cluster(10_000_000);
    snapshot["topics"][1]["partitions"][1]["size_bytes"] = json!(1_000_000 * MB);
    let mut world = World::new(snapshot).await;
    world.rig.sim.reassign(&[(id("old", 1), on(&[1]))]).await.unwrap();
    world.mid_copy(to_broker_2("old", "/big")).await;
    assert_eq!(world.rig.sim.metadata(Scope::Moving).await.unwrap().partitions().count(), 1);
    assert_eq!(world.overrides().await[&format!("broker 2 {}", keys::LOG_DIR_RATE)], "1000000");
}

#[tokio::test]
async fn a_rollback_that_has_waited_leaves_a_replica_in_the_directory_that_someone_else_chose() {
    let mut snapshot = cluster(1_000);
    let dir = |path| json!({"path": path, "total_bytes": 1_000 * MB});
    snapshot["brokers"][1]["log_dirs"] = json!([dir("/small"), dir("/big"), dir("/other")]);
    for meddles in [false, true] {
        let mut world = World::new(snapshot.clone()).await;
        let run = world.submit(to_broker_2("old", "/big")).await;
        world.succeed(run).await;
        world.freeze(Some("incident")).await;
        let back = world.roll_back(run).await.unwrap();
        if meddles {
            world.rig.sim.set_log_dir(&id("old", 0), BrokerId(2), "/other").await.unwrap();
        }
        world.pass(secs(60)).await;
        world.freeze(None).await;
        let error = world.finish(back).await.error.map(|error| error.message).unwrap_or_default();
        assert_eq!(error.contains("changed while the rollback waited"), meddles, "{error}");
        assert_eq!(world.dirs("old").await, [Some(if meddles { "/other" } else { "/small" }.into()), None]);
    }
}
