//! An operator's commands are runs, and pass the gate.

use kastellan_model::{ClusterWriter, keys};
use kastellan_records::{Action, FailureKind, Part, RunId};
use serde_json::Value;

use super::world::*;
use crate::commands::Task;
use crate::runs::{self, Checked, read_part};
use crate::{Command, Origin};

impl World {
    async fn start_command(&self, command: Command) -> RunId {
        let mut checked = Checked::of_task(&self.runner, "test", command.name(), Origin::default());
        checked.spec.grants = command.grants();
        runs::create(&self.runner, checked.after(Task::Command(command)), Vec::new()).await.unwrap().id
    }

    async fn command(&mut self, command: Command) -> RunId {
        let run = self.start_command(command).await;
        self.finish(run).await;
        run
    }

    async fn report(&self, run: RunId) -> Value {
        read_part(&*self.rig.journal, run, Part::Report).await.unwrap().unwrap()
    }
}

fn clear() -> Command {
    Command::ClearThrottles { topics: vec!["a".into(), "gone".into()] }
}

fn cancel_all() -> Command {
    Command::CancelMoves { partitions: planned().into_keys().collect(), replicas: Vec::new() }
}

#[tokio::test]
async fn another_tools_move_is_cancelled_and_its_throttles_cleared_with_a_journal_of_both() {
    let mut world = World::new(small_cluster()).await;
    let (replicas, overrides) = (world.replicas().await, world.overrides().await);
    world.rig.sim.reassign(&[(id("a", 0), on(&[1, 4]))]).await.unwrap();
    let early = world.command(clear()).await;
    assert_eq!((&world.report(early).await["moving"], world.overrides().await), (&true.into(), overrides));

    let (cancel, clear) = (world.command(cancel_all()).await, world.command(clear()).await);
    let subjects =
        |run| Vec::from_iter(world.rig.journal.actions(run, |_| true).into_iter().map(|it| it.subject));
    assert_eq!((subjects(cancel), world.replicas().await), (vec!["a-0".to_owned()], replicas));
    assert_eq!(subjects(clear).len(), 2);
    assert!(world.overrides().await.keys().all(|key| !keys::THROTTLES.iter().any(|it| key.ends_with(it))));
}

#[tokio::test]
async fn a_command_leaves_a_runs_moves_alone_and_is_refused_by_a_freeze_and_by_another_kastellans_claim() {
    let mut world = World::new(small_cluster()).await;
    world.mid_copy(migration()).await;
    let throttled = world.overrides().await;
    let cancel = world.command(cancel_all()).await;
    assert_eq!(world.report(cancel).await["refused"][0]["reason"], "run 1 moves it; cancel that run");

    let mut other = world.other_machine().await;
    world.freeze(Some("incident")).await;
    for (world, cause) in [(&mut world, "is frozen: incident"), (&mut other, "held by another Kastellan")] {
        for command in [clear(), cancel_all()] {
            let run = world.command(command).await;
            let error = world.status(run).error.unwrap();
            assert!(error.kind == FailureKind::Denied && error.message.contains(cause), "{error:?}");
            assert_eq!(
                (world.rig.journal.actions(run, |_| true), &world.overrides().await),
                (vec![], &throttled)
            );
        }
    }
}

#[tokio::test]
async fn whoever_approves_a_command_is_shown_what_it_does() {
    let mut world = World::new(small_cluster()).await;
    world.rig.sim.reassign(&[(id("a", 0), on(&[1, 4]))]).await.unwrap();
    world.config.clusters.get_mut("test").unwrap().approval = Some(kastellan_model::ApprovalRule::Manual);
    world.restart().await;
    for (command, changes) in [(cancel_all(), 1), (clear(), 2)] {
        let run = world.start_command(command).await;
        world.runner.tick().await;
        let preview: crate::Preview = read_part(&*world.rig, run, Part::Preview).await.unwrap().unwrap();
        runs::approve(&world.runner, &world.active(run), "ops", None).await.unwrap();
        world.succeed(run).await;
        let subjects = |actions: Vec<Action>| Vec::from_iter(actions.into_iter().map(|it| it.subject));
        assert_eq!((preview.changes.len() as u64, preview.action_counts.values().sum()), (changes, changes));
        assert_eq!(subjects(preview.changes), subjects(world.rig.journal.actions(run, |_| true)));
    }
}
