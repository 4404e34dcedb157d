//! Restarts: the host's guardrails, the life of a hook, and the real `roll` component.

use kastellan_config::{ApprovalRule, HookAction, HookConfig};
use kastellan_model::hooks::HookRequest;
use kastellan_model::{BrokerId, Cluster, GrantKind, Grants, Scope, TopicPatterns};
use kastellan_records::{FailureKind, Part, RunId, RunState};
use kastellan_schedule::Windows;
use serde_json::{Value, json};

use super::rig::Break;
use super::world::*;
use crate::runs::{self, read_part};
use crate::{Preview, RunRequest};

const ORDER: [i32; 4] = [2, 3, 1, 4];

/// Brokers 1 to 3 vote, and 1 is the active controller. Broker 4 shares no partition with it.
pub fn cluster() -> Value {
    let lists = [[1, 2, 3], [2, 3, 4], [3, 1, 2], [4, 2, 3]];
    let partitions: Vec<_> =
        (0..).zip(lists).map(|(at, it): (i32, _)| json!({"partition": at, "replicas": it})).collect();
    json!({
        "brokers": [{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4}],
        "topics": [{"name": "a", "configs": {"min.insync.replicas": "2"}, "partitions": partitions}],
        "quorum": {"leader": 1, "voters": [1, 2, 3]},
        "metadata_version": {"finalized": 21, "supported": 30},
    })
}

fn with_topic(name: &str, replicas: &[i32], min_isr: u8) -> Value {
    let mut snapshot = cluster();
    let topic = json!({"name": name, "configs": {"min.insync.replicas": min_isr.to_string()},
        "partitions": [{"partition": 0, "replicas": replicas}]});
    snapshot["topics"].as_array_mut().unwrap().push(topic);
    snapshot
}

/// The hook `idle` succeeds and restarts nothing.
pub async fn world(snapshot: Value) -> World {
    let mut world = World::new(snapshot).await;
    let command = HookAction::Command { arguments: vec!["unused".into()], folder: Default::default() };
    for (name, action) in [("restart", command.clone()), ("idle", command), ("person", HookAction::Manual)] {
        world.config.hooks.insert(name.to_owned(), HookConfig::new(action, false));
    }
    world.restart().await;
    world
}

fn granted(hook: &str, request: RunRequest) -> RunRequest {
    RunRequest {
        grants: Grants([(GrantKind::Hooks, TopicPatterns(vec![hook.to_owned()]))].into()),
        ..request
    }
}

pub fn roll(mut settings: Value) -> RunRequest {
    let own = settings.as_object_mut().unwrap();
    own.entry("settle").or_insert("2s".into());
    let hook = own.entry("hook").or_insert("restart".into()).as_str().unwrap().to_owned();
    granted(&hook, request("roll", settings))
}

fn restarts(world: &World) -> Vec<i32> {
    world.rig.restarts.lock().clone()
}

async fn preferred_replicas_lead(world: &World) -> bool {
    let metadata = world.rig.sim.metadata(Scope::All).await.unwrap();
    metadata.partitions().all(|(_, it)| it.leader == Some(it.replicas[0]))
}

async fn await_approval(world: &mut World, run: RunId) -> Preview {
    let asks = world.pass_until(secs(3_600), |it| it.status(run).state == RunState::AwaitingApproval).await;
    assert!(asks, "{:?}\n{}", world.status(run), world.log(run));
    world.pass(secs(3_600)).await;
    read_part(&*world.rig, run, Part::Preview).await.unwrap().unwrap()
}

async fn approve(world: &World, run: RunId) {
    runs::approve(&world.runner, &world.active(run), "ops", None).await.unwrap();
}

#[tokio::test]
async fn a_roll_stops_no_write_and_leaves_lists_and_leaders_as_they_were() {
    let mut world = world(cluster()).await;
    let (before, overrides) = (world.replicas().await, world.overrides().await);
    let run = world.submit(roll(json!({"max_parallel": 3}))).await;
    world.succeed(run).await;
    let report: Value = read_part(&*world.rig, run, Part::Report).await.unwrap().unwrap();
    assert_eq!(report["batches"], json!([[2], [3], [1, 4]]));
    assert!(world.rig.sim.refused_writes().is_empty() && preferred_replicas_lead(&world).await);
    assert_eq!(world.replicas().await, before);
    world.assert_clean(&overrides, "a roll").await;
}

/// Breaks each call in turn, but for those that only watch a node that is away.
async fn at_every_call(how: Break, cancels: bool) {
    let settings = json!({"brokers": [1, 4], "max_parallel": 2, "settle": "0s"});
    let (mut whole, mut quiet) = (world(cluster()).await, Vec::new());
    let (run, first) = (whole.submit(roll(settings.clone())).await, whole.rig.breaks.lock().calls);
    for time in [1, 28, 60] {
        whole.pass_until(secs(time), |it| it.status(run).state.is_final()).await;
        quiet.push(whole.rig.breaks.lock().calls - first);
    }
    assert_eq!((whole.status(run).state, quiet[0] > 30), (RunState::Succeeded, true));
    for call in (1..quiet[0]).chain((quiet[1]..quiet[2]).step_by(3).filter(|_| !cancels)) {
        let mut world = world(cluster()).await;
        let (before, run) = (world.replicas().await, world.submit(roll(settings.clone())).await);
        let at = world.rig.breaks.lock().calls + call;
        world.rig.breaks.lock().planned = [(at, how)].into();
        if cancels {
            world.pass_until(secs(60), |it| it.rig.breaks.lock().calls >= at).await;
            runs::cancel(&world.runner, &world.active(run), "ops").await.unwrap();
        }
        let status = world.finish(run).await;
        let case = format!("{how:?} at call {call}: {:?}\n{}", status.error, world.log(run));
        assert_eq!(world.replicas().await, before, "{case}");
        if !cancels && status.steps > 0 {
            let mut restarted = restarts(&world);
            restarted.sort_unstable();
            assert_eq!((status.state, restarted), (RunState::Succeeded, vec![1, 4]), "{case}");
            assert!(preferred_replicas_lead(&world).await, "{case}");
        }
    }
}

#[tokio::test]
async fn no_node_is_restarted_twice_or_skipped_wherever_the_process_dies() {
    at_every_call(Break::Crash, false).await;
}

#[tokio::test]
async fn a_cancel_after_any_crash_leaves_no_list_reordered() {
    at_every_call(Break::Crash, true).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_a_roll_ends_the_same_whichever_answer_is_lost() {
    at_every_call(Break::Unanswered, false).await;
}

#[tokio::test]
async fn what_no_waiting_can_make_safe_is_refused_before_any_restart() {
    let mut lone_voter = cluster();
    lone_voter["quorum"]["voters"] = json!([1]);
    for (snapshot, cause) in [
        (with_topic("one", &[4], 1), "one-0 would go offline"),
        (with_topic("tight", &[3, 4], 2), "tight-0 would stop taking writes"),
        (lone_voter, "too few voters"),
    ] {
        let mut world = world(snapshot).await;
        let run = world.submit(roll(json!({}))).await;
        let error = world.finish(run).await.error.unwrap();
        assert!(error.kind == FailureKind::Guardrail && error.message.contains(cause), "{error:?}");
        assert_eq!(restarts(&world), [0; 0]);
    }
    let mut world = world(with_topic("one", &[4], 1)).await;
    let run = world
        .submit(RunRequest { accept_offline: TopicPatterns(vec!["o*".into()]), ..roll(json!({})) })
        .await;
    world.succeed(run).await;
    assert_eq!(Vec::from_iter(world.rig.sim.refused_writes()), [id("one", 0)]);
}

/// A policy that asks for these restarts at once, and heeds nothing.
fn reckless(hook: &'static str, nodes: &'static [i32]) -> RunRequest {
    let step = move |host: std::sync::Arc<dyn kastellan_model::host::Host>| async move {
        for node in nodes {
            let request = HookRequest { broker: Some(BrokerId(*node)), ..HookRequest::default() };
            host.start_hook(hook, &node.to_string(), request).await?;
        }
        Ok(())
    };
    granted(hook, once(step))
}

#[tokio::test]
async fn the_guardrails_bind_any_policy_even_before_its_node_is_seen_to_stop() {
    let mut dedicated = cluster();
    dedicated["quorum"] = json!({"leader": 11, "voters": [11, 12, 13]});
    for (nodes, cause) in [(&[4, 2], "would stop taking writes"), (&[11, 12], "1 of its 3 voters")] {
        let mut world = world(dedicated.clone()).await;
        let run = world.submit(reckless("idle", nodes)).await;
        world.pass(secs(600)).await;
        assert_eq!(restarts(&world), nodes[..1]);
        assert!(world.status(run).reason.unwrap().contains(cause), "{:?}", world.status(run));
    }
    let mut world = world(cluster()).await;
    let refusal = world.refusal(granted("idle", reckless("restart", &[1]))).await;
    assert!(refusal.contains("--grant hooks=restart"), "{refusal}");
}

#[tokio::test]
async fn whenever_a_roll_is_cancelled_its_rest_is_the_nodes_that_it_did_not_restart() {
    let mut cancelled_in_a_hook = 0;
    for half_seconds in 1..40 {
        let mut world = world(cluster()).await;
        let run = world.submit(roll(json!({}))).await;
        world.pass(secs(half_seconds) / 2).await;
        let before = world.status(run);
        if before.phase.is_ending() {
            break;
        }
        runs::cancel(&world.runner, &world.active(run), "oncall").await.unwrap();
        let ended = world.finish(run).await;
        let [before, ended] = [before, ended]
            .map(|status| serde_json::from_str::<Value>(status.progress.unwrap().get()).unwrap());
        let left: Vec<_> = (1..=4).filter(|id| !restarts(&world).contains(id)).collect();
        assert_eq!((&ended["rest"]["brokers"], &ended["done"]), (&json!(left), &json!(4 - left.len())));
        cancelled_in_a_hook += usize::from(before["done"] != ended["done"]);
    }
    assert!(cancelled_in_a_hook > 0);
}

#[tokio::test]
async fn a_hook_that_restarts_nothing_stops_the_roll() {
    let mut world = world(cluster()).await;
    let refusal = world.refusal(roll(json!({"hook": "idle", "timeout": "1m"}))).await;
    assert!(
        refusal.contains("broker 2 was not seen to stop") && refusal.contains("Still to restart: 1, 2, 3, 4"),
        "{refusal}"
    );
    assert_eq!(restarts(&world), [2]);
}

#[tokio::test]
async fn a_dead_broker_goes_first_and_one_that_stays_behind_stops_the_roll() {
    let mut world = world(cluster()).await;
    world.apply(json!({"event": "broker-dies", "broker": 4}));
    let run = world.submit(roll(json!({"timeout": "2m"}))).await;
    world.pass_until(secs(600), |it| restarts(it).len() == 2).await;
    world.apply(json!({"event": "replica-lags", "topic": "a", "partition": 1, "broker": 2}));
    let error = world.finish(run).await.error.unwrap();
    assert!(error.message.contains("broker 2 is still out of sync for a-1"), "{error:?}");
    assert_eq!(restarts(&world), [4, 2]);
}

#[tokio::test]
async fn a_hook_that_was_seen_to_do_nothing_is_not_believed_after_a_crash() {
    let mut world = world(cluster()).await;
    let run = world.submit(roll(json!({"hook": "idle", "brokers": [4]}))).await;
    world.pass(secs(5)).await;
    world.clock.set(world.runner.after(secs(20)));
    world.restart().await;
    assert!(world.finish(run).await.error.unwrap().message.contains("broker 4 was not seen to stop"));
}

#[tokio::test]
async fn a_cancelled_roll_holds_back_the_next_while_its_node_may_yet_stop() {
    for hook in ["idle", "person"] {
        let mut world = world(cluster()).await;
        let first = world.submit(roll(json!({"hook": hook, "brokers": [3]}))).await;
        world.pass(secs(5)).await;
        runs::cancel(&world.runner, &world.active(first), "ops").await.unwrap();
        let second = world.submit(roll(json!({"brokers": [4]}))).await;
        world.pass(secs(100)).await;
        assert_eq!(restarts(&world), [3]);
        world.succeed(second).await;
    }
}

#[tokio::test]
async fn a_person_can_be_the_hook() {
    let mut world = world(cluster()).await;
    let run = world.submit(roll(json!({"hook": "person", "brokers": [4]}))).await;
    world.pass(secs(1_200)).await;
    world.restart().await;
    assert_eq!(crate::RunSummary::from(&world.active(run).record()).awaited_restarts, [BrokerId(4)]);
    let active = world.active(run);
    let report =
        async |node| crate::hooks::report_restart(&world.runner, &active, BrokerId(node), None, "ops").await;
    assert!(report(1).await.is_err() && report(4).await.is_ok() && report(4).await.is_ok());
    world.succeed(run).await;
    assert_eq!(restarts(&world), [4]);
}

#[tokio::test]
async fn a_reported_restart_that_did_not_happen_stops_the_roll() {
    let mut world = world(cluster()).await;
    let run = world.submit(roll(json!({"hook": "person", "brokers": [3, 4]}))).await;
    world.pass(secs(60)).await;
    crate::hooks::report_restart(&world.runner, &world.active(run), BrokerId(3), None, "ops").await.unwrap();
    let error = world.finish(run).await.error.unwrap();
    assert!(error.message.contains("broker 3 was not seen to stop"), "{error:?}");
    assert_eq!(restarts(&world), [3]);
}

#[tokio::test]
async fn the_canary_and_the_finalizing_each_have_an_approval_of_their_own() {
    for approval in [ApprovalRule::None, ApprovalRule::Manual] {
        let mut world = world(cluster()).await;
        let run = world.submit(RunRequest { approval, ..roll(json!({"canary": 1, "finalize": true})) }).await;
        if approval == ApprovalRule::Manual {
            assert_eq!(await_approval(&mut world, run).await.action_counts["hook"], 4);
            assert_eq!(restarts(&world), [0; 0]);
            approve(&world, run).await;
        }
        await_approval(&mut world, run).await;
        assert_eq!(restarts(&world), [2]);
        approve(&world, run).await;
        assert!(await_approval(&mut world, run).await.irreversible[0].contains("level 21 to 30"));
        assert_eq!(restarts(&world), ORDER);
        assert_eq!(world.rig.sim.metadata_version().await.unwrap().finalized, 21);
        approve(&world, run).await;
        world.succeed(run).await;
        assert_eq!(world.rig.sim.metadata_version().await.unwrap().finalized, 30);
    }
}

#[tokio::test]
async fn a_roll_keeps_to_its_windows_and_to_a_pause() {
    let mut world = world(cluster()).await;
    let windows = Windows::parse(&["00:00-00:01".to_owned()], Default::default()).unwrap();
    let run = world.submit(RunRequest { windows, ..roll(json!({})) }).await;
    world.pass(secs(3_600)).await;
    assert!(restarts(&world) == [2] && preferred_replicas_lead(&world).await);
    runs::pause(&world.runner, &world.active(run), "ops").await.unwrap();
    world.pass(secs(86_400)).await;
    assert_eq!(restarts(&world), [2]);
    runs::resume(&world.runner, &world.active(run), "ops").await.unwrap();
    world.succeed(run).await;
    assert_eq!(restarts(&world), ORDER);
}

#[tokio::test]
async fn a_roll_and_a_migration_take_turns() {
    let mut world = world(small_cluster()).await;
    let first = world.mid_copy(migration()).await;
    let second = world.submit(roll(json!({}))).await;
    world.pass_until(secs(600), |it| !restarts(it).is_empty()).await;
    assert_eq!(world.replicas().await, planned());
    world.succeed(first).await;
    let plan = json!({"partitions": [{"topic": "a", "partition": 0, "replicas": [4, 3]}]});
    let third = world.submit(request("migrate", json!({"plan": plan}))).await;
    world.succeed(third).await;
    let copy_began = world.rig.journal.moves(third)[0].started_at;
    assert!(world.status(second).finished_at.is_some_and(|end| end <= copy_began));
}
