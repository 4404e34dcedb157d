//! Two Kastellans and one cluster.

use kastellan_model::Ledger;
use kastellan_records::{FailureKind, RunState};

use super::world::*;
use crate::{LeaseChoice, LeaseState};

#[tokio::test]
async fn of_two_that_start_together_exactly_one_moves_data() {
    let mut first = World::new(small_cluster()).await;
    let mut second = first.other_machine().await;
    let runs = [first.submit(migration()).await, second.submit(migration()).await];
    for _ in 0..300 {
        tokio::join!(first.runner.tick(), second.runner.tick());
        first.clock.set(first.runner.after(std::time::Duration::from_millis(100)));
    }
    let mut statuses = [first.finish(runs[0]).await, second.finish(runs[1]).await];
    statuses.sort_by_key(|status| status.state);
    assert_eq!([statuses[0].state, statuses[1].state], [RunState::Succeeded, RunState::Failed]);
    let refusal = statuses[1].error.clone().unwrap();
    assert!(
        refusal.kind == FailureKind::Denied
            && refusal.message.contains("held by another Kastellan (the first machine")
    );
}

#[tokio::test]
async fn a_new_machine_undoes_what_a_lost_one_left_only_when_told_to_take_over() {
    let mut lost = World::new(small_cluster()).await;
    let before = lost.overrides().await;
    let run = lost.mid_copy(migration()).await;
    let mut new = lost.other_machine().await;
    let cluster = new.cluster();
    let listed = crate::leases::list(&new.runner, &cluster).await.items;
    assert!(
        listed.len() == lost.leases().len() && listed.iter().all(|lease| lease.state == LeaseState::Foreign)
    );

    let all = LeaseChoice { all: true, ..LeaseChoice::default() };
    assert!(
        crate::leases::release_chosen(&new.runner, &cluster, all)
            .await
            .unwrap_err()
            .to_string()
            .contains("--take-over")
    );
    let throttled = new.overrides().await;
    let released =
        crate::leases::release_chosen(&new.runner, &cluster, LeaseChoice { take_over: true, ..all })
            .await
            .unwrap();
    assert!(released.notes[0].contains("stay until their moves end"), "{released:?}");
    assert_eq!((released.remaining.len(), new.overrides().await), (listed.len(), throttled.clone()));

    // A run of the new machine's waits, and leaves those throttles as they are.
    let next = new.submit(migration()).await;
    new.pass(secs(1)).await;
    let reason = new.status(next).reason.unwrap();
    let now = new.overrides().await;
    assert!(reason.contains("waiting for"), "{reason}");
    for name in listed.iter().map(|lease| format!("{} {}", lease.resource, lease.key)) {
        assert_eq!(now[&name], throttled[&name], "{name}");
    }
    new.succeed(next).await;

    // The old machine was not lost after all, and must not put its throttles back.
    assert!(lost.finish(run).await.error.unwrap().message.contains("taken over"));
    lost.assert_clean(&before, "old machine").await;
    new.assert_clean(&before, "new machine").await;
}

#[tokio::test]
async fn moves_that_finished_after_a_takeover_are_rolled_back() {
    let mut old = World::new(small_cluster()).await;
    let original = old.replicas().await;
    let run = old.mid_copy(migration()).await;
    let mut new = old.other_machine().await;
    let choice = LeaseChoice { take_over: true, ..LeaseChoice::default() };
    crate::leases::release_chosen(&new.runner, &new.cluster(), choice).await.unwrap();
    assert!(old.finish(run).await.error.unwrap().message.contains("taken over"));
    new.pass(secs(600)).await;
    assert_ne!(old.replicas().await, original);
    let back = old.roll_back(run).await.unwrap();
    old.succeed(back).await;
    assert_eq!(old.replicas().await, original);
}

#[tokio::test]
async fn an_address_that_leads_to_another_cluster_is_refused() {
    let mut world = World::new(small_cluster()).await;
    let cluster = world.cluster();
    cluster.record.update(&*world.rig, |record| record.id = Some("another".into())).await.unwrap();
    let (before, run) = (world.replicas().await, world.submit(migration()).await);
    assert!(world.finish(run).await.error.unwrap().message.contains("knows test as another"));
    assert_eq!(world.replicas().await, before);
}

#[tokio::test]
async fn a_ledger_that_is_deleted_in_mid_move_is_written_again() {
    let mut world = World::new(small_cluster()).await;
    let mut slow = migration();
    slow.settings["throttle"] = serde_json::json!(MB + MB / 10);
    world.mid_copy(slow).await;
    world.delete_ledger().await;
    world.pass(secs(4)).await;
    let other = world.other_machine().await;
    let listed = crate::leases::list(&other.runner, &other.cluster()).await;
    assert_eq!((listed.held_by.is_some(), listed.items.len()), (true, world.leases().len()));
}

/// With no server, the process ends with its run, and nothing reconciles afterwards.
#[tokio::test]
async fn a_run_that_gave_up_its_turn_before_its_last_step_leaves_no_claim() {
    let world = World::new(small_cluster()).await;
    let unthrottled = script(|host, step| async move {
        if step == 0 {
            whole(host.start_moves(vec![(id("a", 0), on(&[4, 2]))], false).await?)?;
        }
        Ok((step < 2).then_some(secs(60)))
    });
    let run = world.active(world.submit(unthrottled).await);
    let mut claimed = false;
    for _ in 0..4 {
        crate::runs::advance(&world.runner, &run).await;
        claimed |= !world.rig.ledger.read().await.unwrap().is_empty();
        world.clock.set(world.runner.after(secs(60)));
    }
    assert_eq!((run.status().state, claimed), (RunState::Succeeded, true));
    assert_eq!(world.rig.ledger.read().await.unwrap(), []);
}
