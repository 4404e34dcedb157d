//! The engine on its real store: databases of released formats, backups, pruning and damage.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kastellan_model::{Clock, VirtualClock};
use kastellan_records::{RunFilter, RunId, RunState, Store, StoreError};
use kastellan_store::{FILE_NAME, SqliteStore};

use super::world::*;
use crate::runner::Polling;
use crate::{Connection, Engine, Mode, Origin, Parts, RunRequest, Runner};

/// The rig would look for intents in its own journal, so these go straight to its cluster.
fn parts_for_a_store(world: &World) -> Parts {
    let (sim, ledger) = (&world.rig.sim, world.rig.ledger.clone());
    let hooks = world.rig.clone();
    let connector =
        Arc::new(Connection { cluster: sim.clone(), ledger: Some(ledger), hooks, metrics: sim.clone() });
    Parts { connector, ..parts(&world.rig, world.clock.clone()) }
}

/// The engine of `world`, but on a store.
async fn runner_on(world: &World, store: &Arc<dyn Store>) -> Arc<Runner> {
    Runner::open(parts_for_a_store(world), store.clone(), world.config.clone(), Polling::NONE).await.unwrap()
}

async fn play(runner: &Arc<Runner>, clock: &VirtualClock, seconds: u64) {
    let end = runner.after(secs(seconds));
    while let Some(next) = runner.tick().await.filter(|&next| next <= end) {
        clock.set(next.max(clock.now()));
    }
}

/// A store with the migration some seconds under way.
async fn mid_flight(folder: &Path) -> (World, Arc<dyn Store>, Arc<Runner>) {
    let world = World::new(small_cluster()).await;
    let store = SqliteStore::open(&folder.join(FILE_NAME)).await.unwrap();
    let runner = runner_on(&world, &store).await;
    crate::runs::submit(&runner, migration()).await.unwrap();
    play(&runner, &world.clock, 7).await;
    assert!(runner.runs.get(RunId(1)).unwrap().flights.is_copying());
    (world, store, runner)
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

/// Run it once for each new format, with the folder's name in `KASTELLAN_NEW_FIXTURE`. An old one never changes.
#[tokio::test]
#[ignore = "writes a fixture"]
async fn write_a_fixture_of_this_format() {
    let folder = fixtures().join(std::env::var("KASTELLAN_NEW_FIXTURE").unwrap());
    std::fs::create_dir(&folder).unwrap();
    let (world, store, _) = mid_flight(&folder).await;
    store.close().await;
    std::fs::write(
        folder.join("cluster.json"),
        serde_json::to_vec_pretty(&world.rig.sim.snapshot()).unwrap(),
    )
    .unwrap();
}

#[tokio::test]
async fn a_migration_stored_in_each_released_format_is_finished_by_its_own_component() {
    let formats: Vec<PathBuf> = fixtures().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!formats.is_empty());
    for fixture in formats {
        let folder = tempfile::tempdir().unwrap();
        std::fs::copy(fixture.join(FILE_NAME), folder.path().join(FILE_NAME)).unwrap();
        let before = World::new(small_cluster()).await.overrides().await;
        let world = World::new(
            serde_json::from_slice(&std::fs::read(fixture.join("cluster.json")).unwrap()).unwrap(),
        )
        .await;
        world.clock.set(world.runner.after(secs(8)));
        let store = SqliteStore::open(&folder.path().join(FILE_NAME)).await.unwrap();
        play(&runner_on(&world, &store).await, &world.clock, 600).await;
        assert_eq!(store.run(RunId(1)).await.unwrap().unwrap().status.state, RunState::Succeeded);
        assert_eq!((world.replicas().await, world.overrides().await), (planned(), before));
    }
}

#[tokio::test]
async fn an_engine_started_from_a_backup_changes_nothing_until_it_is_told_to() {
    let folder = tempfile::tempdir().unwrap();
    let (world, _store, _) = mid_flight(folder.path()).await;
    SqliteStore::backup(&folder.path().join(FILE_NAME), &folder.path().join("backup.db")).await.unwrap();
    let backup = SqliteStore::open(&folder.path().join("backup.db")).await.unwrap();
    let runner = runner_on(&world, &backup).await;
    let (throttled, counts) = (world.overrides().await, backup.counts(RunId(1)).await.unwrap());
    let reading = crate::runs::submit(&runner, request("audit", serde_json::json!({}))).await.unwrap();
    play(&runner, &world.clock, 600).await;
    assert_eq!(backup.run(reading).await.unwrap().unwrap().status.state, RunState::Succeeded);
    assert_eq!((world.overrides().await, backup.counts(RunId(1)).await.unwrap()), (throttled, counts));

    crate::leases::accept_restore(&runner, &runner.clusters.all()[0]).await.unwrap();
    crate::runs::resume(&runner, &runner.runs.get(RunId(1)).unwrap(), "ops").await.unwrap();
    play(&runner, &world.clock, 600).await;
    assert!(world.replicas().await == planned() && !backup.recover().await.unwrap().restored);
}

#[tokio::test]
async fn a_restored_backup_takes_the_cluster_from_an_original_that_is_still_running() {
    let (folder, before) =
        (tempfile::tempdir().unwrap(), World::new(small_cluster()).await.overrides().await);
    let (world, store, original) = mid_flight(folder.path()).await;
    SqliteStore::backup(&folder.path().join(FILE_NAME), &folder.path().join("backup.db")).await.unwrap();
    play(&original, &world.clock, 3).await;
    let backup = SqliteStore::open(&folder.path().join("backup.db")).await.unwrap();
    let restored = runner_on(&world, &backup).await;
    let (throttled, started) = (world.overrides().await, store.moves(RunId(1), 0, 99).await.unwrap().len());
    crate::leases::accept_restore(&restored, &restored.clusters.all()[0]).await.unwrap();
    crate::runs::resume(&restored, &restored.runs.get(RunId(1)).unwrap(), "ops").await.unwrap();
    tokio::join!(restored.tick(), original.tick());
    assert_eq!(world.overrides().await, throttled);
    for _ in 0..200 {
        world.clock.set(restored.after(secs(1)));
        tokio::join!(restored.tick(), original.tick());
    }
    let status = async |store: &Arc<dyn Store>| store.run(RunId(1)).await.unwrap().unwrap().status;
    assert!(status(&store).await.error.unwrap().message.contains("taken over"));
    assert_eq!(store.moves(RunId(1), 0, 99).await.unwrap().len(), started);
    assert_eq!(status(&backup).await.state, RunState::Succeeded, "{:?}", status(&backup).await);
    assert_eq!((world.replicas().await, world.overrides().await), (planned(), before));
}

#[tokio::test]
async fn bounds_that_a_silent_cluster_has_not_taken_are_answered_as_stored_and_applied_later() {
    let world = World::new(small_cluster()).await;
    let (parts, store) = (parts_for_a_store(&world), SqliteStore::in_memory().await.unwrap());
    let engine = Engine::open(parts, store, world.config.clone(), Mode::Foreground).await.unwrap();
    let run = engine.submit(migration()).await.unwrap().id;
    let throttled_at = async |rate: u64| {
        while !world.overrides().await.values().any(|value| *value == rate.to_string()) {
            world.clock.set(world.runner.after(std::time::Duration::from_millis(10)));
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(secs(120), throttled_at(5 * MB)).await.unwrap();
    world.apply(serde_json::json!({"event": "cluster-unreachable"}));
    let bounds =
        kastellan_model::host::RateBounds { min_bytes_per_sec: None, max_bytes_per_sec: Some(2 * MB) };
    let answer = engine.throttle(run, bounds, "ops").await.unwrap();
    assert!(answer.reason.unwrap().starts_with("the bounds are stored"));
    world.apply(serde_json::json!({"event": "cluster-reachable"}));
    tokio::time::timeout(secs(120), throttled_at(2 * MB)).await.unwrap();
    engine.shutdown().await;
}

#[tokio::test]
async fn pruning_spares_a_live_run_and_one_with_a_pending_lease() {
    let folder = tempfile::tempdir().unwrap();
    let (world, store, runner) = mid_flight(folder.path()).await;
    let far = runner.after(secs(86_400));
    assert_eq!(store.prune(far).await.unwrap(), 0);
    world.apply(serde_json::json!({"event": "broker-dies", "broker": 4}));
    crate::runs::cancel(&runner, &runner.runs.get(RunId(1)).unwrap(), "ops").await.unwrap();
    play(&runner, &world.clock, 60).await;
    assert_eq!(
        (store.run(RunId(1)).await.unwrap().unwrap().status.state, store.prune(far).await.unwrap()),
        (RunState::Cancelled, 0)
    );
    world.apply(serde_json::json!({"event": "broker-returns", "broker": 4}));
    play(&runner, &world.clock, 60).await;
    assert_eq!(store.prune(far).await.unwrap(), 1);
    assert_eq!((store.counts(RunId(1)).await.unwrap(), store.recover().await.unwrap().last_run), ((0, 0), 1));
}

#[tokio::test]
async fn a_damaged_or_newer_database_is_refused_and_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    mid_flight(folder.path()).await.1.close().await;
    let whole = std::fs::read(&path).unwrap();
    let changed = |range: std::ops::Range<usize>, byte: u8| {
        let mut bytes = whole.clone();
        bytes[range].fill(byte);
        bytes
    };
    // The schema's version is the four bytes at offset 60.
    for (bytes, cause) in [
        (changed(63..64, 99), "a newer release"),
        (changed(8_192..20_000, 0xAB), "damaged"),
        (b"text".repeat(99), "damaged"),
    ] {
        std::fs::write(&path, &bytes).unwrap();
        let refusal = SqliteStore::open(&path).await.err().unwrap();
        assert!(
            matches!(refusal, StoreError::Unusable { .. }) && refusal.to_string().contains(cause),
            "{refusal}"
        );
        assert!(std::fs::read(&path).unwrap() == bytes);
    }
}

#[tokio::test]
async fn triggers_that_share_an_idempotency_key_make_one_run() {
    let (folder, world) = (tempfile::tempdir().unwrap(), World::new(small_cluster()).await);
    let store = SqliteStore::open(&folder.path().join(FILE_NAME)).await.unwrap();
    let engine =
        Engine::open(parts(&world.rig, world.clock.clone()), store, world.config.clone(), Mode::Serve)
            .await
            .unwrap();
    let origin = Origin { idempotency_key: Some("once".into()), ..Origin::default() };
    let request = RunRequest { origin, ..script(|_, _| async { Ok(None) }) };
    let runs = futures::future::try_join_all((0..8).map(|_| engine.submit(request.clone()))).await.unwrap();
    assert!(runs.iter().all(|run| run.id == runs[0].id));
    assert_eq!(engine.store().runs(&RunFilter::default(), 10).await.unwrap().len(), 1);
    assert!(
        engine
            .submit(RunRequest { dry_run: true, ..request })
            .await
            .unwrap_err()
            .to_string()
            .contains("different request")
    );
    engine.shutdown().await;
}
