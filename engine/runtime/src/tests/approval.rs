//! Approvals and dry runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use kastellan_config::ApprovalRule;
use kastellan_records::{ActionKind, Part, RunState};
use kastellan_sim::Snapshot;

use super::world::*;
use crate::runs::read_part;
use crate::simulation::{Setup, Simulation};
use crate::{Origin, Preview, RunRequest};

#[tokio::test]
async fn a_run_shows_its_dry_run_and_changes_nothing_until_a_second_person_approves() {
    let mut world = World::new(small_cluster()).await;
    let origin = Origin { requested_by: Some("asker".into()), ..Origin::default() };
    let run = world.submit(RunRequest { approval: ApprovalRule::SecondPerson, origin, ..migration() }).await;
    world.pass(secs(600)).await;
    world.restart().await;
    assert_eq!(world.status(run).state, RunState::AwaitingApproval);
    assert_eq!(world.rig.journal.actions(run, |_| true), []);
    let preview: Preview = read_part(&*world.rig, run, Part::Preview).await.unwrap().unwrap();
    assert_eq!((preview.bytes_to_copy, preview.action_counts["reassign"]), (60 * MB, 4));

    assert!(crate::runs::approve(&world.runner, &world.active(run), "asker", None).await.is_err());
    crate::runs::approve(&world.runner, &world.active(run), "reviewer", None).await.unwrap();
    world.succeed(run).await;
    assert_eq!(world.replicas().await, planned());
}

#[tokio::test]
async fn a_change_that_was_not_shown_asks_again() {
    let mut world = World::new(small_cluster()).await;
    let destination = Arc::new(AtomicI32::new(4));
    let chosen = destination.clone();
    let fickle = script(move |host, _| {
        let target = on(&[chosen.load(Ordering::SeqCst), 2]);
        async move { whole(host.start_moves(vec![(id("a", 0), target)], false).await?).map(|()| None) }
    });
    let run = world.submit(RunRequest { approval: ApprovalRule::Manual, ..fickle }).await;
    world.pass(secs(1)).await;
    destination.store(3, Ordering::SeqCst);
    crate::runs::approve(&world.runner, &world.active(run), "ops", None).await.unwrap();
    world.pass(secs(60)).await;
    assert_eq!((world.status(run).state, world.rig.journal.moves(run)), (RunState::AwaitingApproval, vec![]));
    crate::runs::approve(&world.runner, &world.active(run), "ops", None).await.unwrap();
    world.succeed(run).await;
    assert_eq!(world.replicas().await[&id("a", 0)], on(&[3, 2]));
}

#[tokio::test]
async fn a_dry_run_gives_the_bytes_the_duration_and_each_broker_before_and_after() {
    let snapshot = Snapshot::parse(small_cluster().to_string().as_bytes()).unwrap();
    let view = Simulation::new(snapshot, CATALOG.clone(), Setup::default())
        .await
        .unwrap()
        .dry_run(migration())
        .await
        .unwrap();
    let preview = view.preview.unwrap();
    // 60 MB at nine tenths of 5 MB/s, and the gaps between one move and the next.
    assert!((13.3..20.0).contains(&preview.duration_secs), "{}", preview.duration_secs);
    let filled = &preview.brokers[3];
    assert_eq!(
        (filled.bytes_in, filled.before.replicas, filled.after.replicas, filled.after.leaders),
        (60 * MB, 0, 3, 2)
    );
    assert_eq!(view.actions.iter().filter(|action| action.kind == ActionKind::Reassign).count(), 4);
}

#[tokio::test]
async fn a_dry_run_of_a_policy_that_never_ends_fails() {
    let snapshot = Snapshot::parse(small_cluster().to_string().as_bytes()).unwrap();
    let mut simulation = Simulation::new(snapshot, CATALOG.clone(), Setup::default()).await.unwrap();
    let view = simulation.dry_run(script(|_, _| async { Ok(Some(secs(86_400))) })).await.unwrap();
    assert!(view.summary.error.unwrap().message.contains("had not ended"));
}
