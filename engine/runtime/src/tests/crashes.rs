//! Each journal write and each call to the cluster is broken in turn.

use kastellan_model::{GrantKind, Grants};
use kastellan_records::{ActionOutcome, RunState};
use kastellan_test_postgres::TestPostgres;
use serde_json::json;

use super::rig::Break;
use super::stores::{Kind, Place};
use super::world::*;

/// Plays `case` once unbroken to count its calls, and then once for each of them.
async fn at_every_call(how: Break, case: impl AsyncFn(&mut World, &dyn Fn(&World), &str)) {
    at_calls(Kind::Memory, 1, how, case).await;
}

/// The same on any store, for every so many calls.
async fn at_calls(
    store: Kind<'_>,
    every: u64,
    how: Break,
    case: impl AsyncFn(&mut World, &dyn Fn(&World), &str),
) {
    let mut call = 0;
    loop {
        call += every;
        let mut world = World { place: Place::new(store).await, ..World::new(small_cluster()).await };
        world.restart().await;
        let before = world.overrides().await;
        let first = std::cell::Cell::new(0);
        let arm = |world: &World| {
            let mut breaks = world.rig.breaks.lock();
            first.set(breaks.calls);
            breaks.planned = [(breaks.calls + call, how)].into();
            breaks.throttled = true;
        };
        let name = format!("{how:?} at call {call}");
        case(&mut world, &arm, &name).await;
        world.assert_clean(&before, &name).await;
        world.place.leave().await;
        if world.rig.breaks.lock().calls < first.get() + call {
            println!("{name} was past the last call");
            return assert!(call > 20, "only {call} calls were made");
        }
    }
}

async fn migrate(world: &mut World, arm: &dyn Fn(&World), case: &str) {
    let mut request = migration();
    request.settings.insert("retention".into(), json!({"size": 15 * MB, "deadline": "2s"}));
    request.grants = Grants::of([GrantKind::Retention]);
    let run = world.submit(request).await;
    arm(world);
    let status = world.finish(run).await;
    let actions = world.rig.journal.actions(run, |_| true);
    // A run that has changed nothing gives up on a cluster that does not answer.
    if status.steps == 0 && actions.is_empty() {
        return assert_eq!(
            status.error.unwrap().kind,
            kastellan_records::FailureKind::ClusterUnreachable,
            "{case}"
        );
    }
    assert_eq!(status.state, RunState::Succeeded, "{case}: {status:?}\n{}", world.log(run));
    assert_eq!(world.replicas().await, planned(), "{case}");
    assert!(actions.iter().all(|action| action.outcome != ActionOutcome::Pending), "{case}");
    let metadata =
        kastellan_model::Cluster::metadata(&*world.rig.sim, kastellan_model::Scope::All).await.unwrap();
    assert!(metadata.partitions().all(|(_, it)| it.leader == Some(it.replicas[0])), "{case}: {metadata:?}");
}

#[tokio::test]
async fn a_migration_ends_the_same_wherever_the_process_dies() {
    at_every_call(Break::Crash, migrate).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_a_migration_ends_the_same_whichever_answer_is_lost() {
    at_every_call(Break::Unanswered, migrate).await;
}

async fn cancel(world: &mut World, arm: &dyn Fn(&World), case: &str) {
    let before = world.replicas().await;
    let mut slow = migration();
    slow.settings["throttle"] = json!({"initial": MB});
    let run = world.mid_copy(slow).await;
    let moving: Vec<_> = world.active(run).flights.all().into_iter().map(|it| it.partition).collect();
    crate::runs::cancel(&world.runner, &world.active(run), "ops").await.unwrap();
    arm(world);
    assert_eq!(world.finish(run).await.state, RunState::Cancelled, "{case}");
    let after = world.replicas().await;
    assert!(moving.iter().all(|id| after[id] == before[id]), "{case}: {after:?}\n{}", world.log(run));
}

#[tokio::test]
async fn a_cancel_restores_the_order_wherever_the_process_dies() {
    at_every_call(Break::Crash, cancel).await;
}

async fn on_a_store(store: Kind<'_>, every: u64) {
    at_calls(store, every, Break::Crash, migrate).await;
    at_calls(store, every, Break::Crash, cancel).await;
}

#[tokio::test]
async fn on_sqlite_runs_end_the_same_after_a_crash() {
    on_a_store(Kind::Sqlite, 17).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_on_sqlite_runs_end_the_same_wherever_the_process_dies() {
    on_a_store(Kind::Sqlite, 1).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_runs_end_the_same_after_a_crash() {
    on_a_store(Kind::Postgres(&TestPostgres::start()), 17).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn slow_on_postgres_runs_end_the_same_wherever_the_leader_dies() {
    on_a_store(Kind::Postgres(&TestPostgres::start()), 1).await;
}

#[tokio::test]
async fn on_a_full_disk_nothing_is_sent_and_work_resumes_with_room() {
    let mut world = World::new(small_cluster()).await;
    let before = world.overrides().await;
    let run = world.mid_copy(migration()).await;
    world.rig.breaks.lock().disk_full = true;
    let throttled = world.overrides().await;
    world.pass(secs(600)).await;
    assert_eq!(world.overrides().await, throttled);
    assert_ne!(world.replicas().await, planned());
    world.rig.breaks.lock().disk_full = false;
    world.succeed(run).await;
    assert_eq!(world.replicas().await, planned());
    world.assert_clean(&before, "full disk").await;
}
