//! A job with several clusters, and a cluster that requires approval.

use std::sync::Arc;

use kastellan_config::ApprovalRule;
use kastellan_model::host::{ErrorCode, HostError};
use kastellan_records::{RunId, RunState};
use parking_lot::Mutex;

use super::rig::Break;
use super::world::*;
use crate::{Fleet, RunRequest, runs};

const NAMES: [&str; 5] = ["staging", "a", "b", "c", "last"];

async fn fleet() -> World {
    let mut world = World::new(small_cluster()).await;
    world.config.clusters = NAMES.map(|name| (name.to_owned(), at(name))).into();
    world.restart().await;
    world
}

/// Each run takes a minute, and fails on the `bad` cluster.
fn rollout(bad: &'static str, stop_on_failure: bool) -> (RunRequest, Arc<Mutex<Vec<String>>>) {
    let started = Arc::new(Mutex::new(Vec::new()));
    let seen = started.clone();
    let request = script(move |host, step| {
        let cluster = host.info("cluster").unwrap();
        seen.lock().extend((step == 0).then(|| cluster.clone()));
        async move {
            match step {
                0 => Ok(Some(secs(if cluster == "b" { 90 } else { 60 }))),
                _ if cluster == bad => Err(HostError::new(ErrorCode::Invalid, "it is bad")),
                _ => Ok(None),
            }
        }
    });
    let stages =
        [&NAMES[..1], &NAMES[1..4], &NAMES[4..]].map(|it| it.iter().map(|&it| it.to_owned()).collect());
    let fleet = Some(Fleet { stages: stages.into(), max_parallel: 2, stop_on_failure });
    (RunRequest { fleet, cluster: Some("staging".into()), ..request }, started)
}

async fn outcomes(world: &mut World) -> String {
    world.pass(secs(3_600)).await;
    (1..=5).map(|id| world.status(RunId(id)).state.name()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn a_stage_waits_for_the_one_before_and_runs_so_many_at_a_time() {
    let (mut world, (request, _)) = (fleet().await, rollout("", true));
    let began = world.runner.now();
    world.submit(request).await;
    assert_eq!(outcomes(&mut world).await, ["succeeded"; 5].join(" "));
    let starts = (1..=5).map(|id| (world.status(RunId(id)).started_at.unwrap() - began).num_seconds());
    assert_eq!(starts.collect::<Vec<_>>(), [0, 60, 60, 120, 180]);
}

#[tokio::test]
async fn a_failure_skips_what_has_not_started_wherever_the_process_dies() {
    for call in 1.. {
        let (mut world, (request, started)) = (fleet().await, rollout("a", true));
        world.submit(request).await;
        let first = world.rig.breaks.lock().calls;
        world.rig.breaks.lock().planned = [(first + call, Break::Crash)].into();
        assert_eq!(outcomes(&mut world).await, "succeeded failed succeeded skipped skipped", "call {call}");
        assert_eq!(world.status(RunId(5)).reason.unwrap(), "run 2 on a failed");
        assert!(started.lock().iter().all(|name| NAMES[..3].contains(&&**name)), "call {call}");
        if world.rig.breaks.lock().calls < first + call {
            return assert!(call > 10);
        }
    }
}

#[tokio::test]
async fn a_cancel_stops_the_rest_unless_the_job_goes_on_after_failures() {
    for (stops, expected) in [
        (true, "failed skipped skipped cancelled skipped"),
        (false, "failed succeeded succeeded cancelled succeeded"),
    ] {
        let (mut world, (request, _)) = (fleet().await, rollout("staging", stops));
        world.submit(request).await;
        world.pass(secs(5)).await;
        runs::cancel(&world.runner, &world.active(RunId(4)), "ops").await.unwrap();
        assert_eq!(outcomes(&mut world).await, expected);
    }
}

#[tokio::test]
async fn a_clusters_rule_holds_for_an_ad_hoc_run_that_was_made_before_it_and_under_another_name() {
    let mut world = World::new(small_cluster()).await;
    let before = world.overrides().await;
    let mut request = setting("a", "retention.ms", "99999999999");
    request.origin.requested_by = Some("ann".into());
    let run = world.submit(request).await;
    let strict =
        kastellan_config::ClusterConfig { approval: Some(ApprovalRule::SecondPerson), ..at("kafka-1:9092") };
    world.config.clusters.insert("alias".into(), strict);
    world.runner.configure(world.config.clone()).unwrap();
    world.pass(secs(60)).await;
    assert_eq!((world.status(run).state, world.overrides().await), (RunState::AwaitingApproval, before));
    assert!(runs::approve(&world.runner, &world.active(run), "ann", None).await.is_err());
    runs::approve(&world.runner, &world.active(run), "bob", Some(" CHG-7 ".into())).await.unwrap();
    world.succeed(run).await;
    assert_eq!(world.status(run).approval.comment.unwrap(), "CHG-7");
    assert!(world.log(run).contains("approved by bob: CHG-7"));
}

#[tokio::test]
async fn a_clusters_rule_holds_without_its_config_until_a_config_lifts_it() {
    let mut world = World::new(small_cluster()).await;
    for (name, approval, expected) in [
        ("test", Some(ApprovalRule::Manual), RunState::AwaitingApproval),
        ("default", None, RunState::AwaitingApproval),
        ("test", Some(ApprovalRule::None), RunState::Succeeded),
        ("default", None, RunState::Succeeded),
    ] {
        world.config.clusters =
            [(name.into(), kastellan_config::ClusterConfig { approval, ..at(name) })].into();
        world.restart().await;
        world.cluster().remember_approval(&*world.rig).await.unwrap();
        let run =
            world.submit(setting("a", "retention.ms", &fastrand::u64(1 << 40..1 << 50).to_string())).await;
        world.pass(secs(60)).await;
        assert_eq!(world.status(run).state, expected, "{name}, {approval:?}");
    }
}

#[tokio::test]
async fn a_cluster_that_has_left_the_job_before_its_turn_is_skipped() {
    let (mut world, (request, _)) = (fleet().await, rollout("", true));
    let job = kastellan_config::JobConfig {
        stages: request.fleet.unwrap().stages,
        ..kastellan_config::JobConfig::new("audit", "")
    };
    world.config.jobs.insert("j".into(), job.clone());
    world.restart().await;
    let cause = crate::scheduler::Cause::Event("a test".into());
    crate::scheduler::start_job(&world.runner, "j", &job, cause, Vec::new()).await.unwrap();
    world.config.jobs.get_mut("j").unwrap().stages[1].remove(0);
    world.runner.configure(world.config.clone()).unwrap();
    assert_eq!(outcomes(&mut world).await, "succeeded skipped succeeded succeeded succeeded");
}
