//! Two Kastellans and one cluster.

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
    let cluster = new.runner.cluster(None).unwrap();
    let listed = new.runner.list_leases(&cluster).await.items;
    assert!(
        listed.len() == lost.leases().len() && listed.iter().all(|lease| lease.state == LeaseState::Foreign)
    );

    let all = LeaseChoice { all: true, ..LeaseChoice::default() };
    assert!(new.runner.release_leases(&cluster, all).await.unwrap_err().to_string().contains("--take-over"));
    let released = new.runner.release_leases(&cluster, LeaseChoice { take_over: true, ..all }).await.unwrap();
    assert_eq!((released.undone.len(), new.overrides().await), (listed.len(), before.clone()));

    // The old machine was not lost after all, and must not put its throttles back.
    assert!(lost.finish(run).await.error.unwrap().message.contains("taken over"));
    lost.assert_clean(&before, "old machine").await;
    new.assert_clean(&before, "new machine").await;
}

#[tokio::test]
async fn an_address_that_leads_to_another_cluster_is_refused() {
    let mut world = World::new(small_cluster()).await;
    let cluster = world.runner.cluster(None).unwrap();
    cluster.update(&*world.rig, |record| record.id = Some("another".into())).await.unwrap();
    let (before, run) = (world.replicas().await, world.submit(migration()).await);
    assert!(world.finish(run).await.error.unwrap().message.contains("knows test as another"));
    assert_eq!(world.replicas().await, before);
}
