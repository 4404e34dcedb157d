//! No change stops a partition's writes, or leaves it offline.

use kastellan_model::*;
use kastellan_records::RunState;
use serde_json::{Value, json};

use super::rig::Break;
use super::world::*;
use crate::{LeaseChoice, LeaseState, RunRequest};

const MIN_ISR: &str = "topic t min.insync.replicas";

/// With a default `min.insync.replicas` of 2.
fn cluster(replicas: &[&[i32]]) -> Value {
    let partition = |(at, replicas)| json!({"partition": at, "replicas": replicas, "size_bytes": 20 * MB});
    json!({
        "elr": true,
        "brokers": [{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4}],
        "topic_defaults": {keys::MIN_ISR: "2"},
        "topics": [{"name": "t", "partitions": replicas.iter().enumerate().map(partition).collect::<Vec<_>>()}],
    })
}

fn moving(targets: &[&[i32]]) -> RunRequest {
    let entry = |(at, replicas)| json!({"topic": "t", "partition": at, "replicas": replicas});
    let plan = json!({"partitions": targets.iter().enumerate().map(entry).collect::<Vec<_>>()});
    let settings = json!({"plan": plan, "throttle": "5MB/s", "max_moves_per_broker": 1,
                          "allow_replication_factor_change": true, "ignore_down_brokers": [2]});
    request("migrate", settings)
}

#[tokio::test]
async fn a_partition_with_one_replica_takes_writes_all_through_its_move_wherever_the_process_dies() {
    for call in 1.. {
        let mut world = World::new(cluster(&[&[1], &[1]])).await;
        let before = world.overrides().await;
        let run = world.submit(moving(&[&[3], &[1, 3, 4]])).await;
        let crash_at = world.rig.breaks.lock().calls + call;
        world.rig.breaks.lock().planned = [(crash_at, Break::Crash)].into();
        world.succeed(run).await;
        let past_the_end = world.rig.breaks.lock().calls < crash_at;
        world.assert_clean(&before, &format!("call {call}")).await;
        assert_eq!(world.rig.sim.refused_writes(), [].into(), "call {call}\n{}", world.log(run));
        if past_the_end {
            return assert!(call > 20);
        }
    }
}

#[tokio::test]
async fn a_partition_with_enough_replicas_keeps_its_config() {
    let mut world = World::new(cluster(&[&[1, 3]])).await;
    world.mid_copy(moving(&[&[1, 4]])).await;
    assert!(!world.overrides().await.contains_key(MIN_ISR));
}

#[tokio::test]
async fn the_lease_outlasts_an_operators_release_while_the_copy_needs_it() {
    let mut world = World::new(cluster(&[&[1]])).await;
    let run = world.mid_copy(moving(&[&[3]])).await;
    let all = LeaseChoice { all: true, ..LeaseChoice::default() };
    let released = crate::leases::release_chosen(&world.runner, &world.cluster(), all).await.unwrap();
    assert_eq!(released.remaining[0].note.as_deref(), Some("t-0 is still being copied, and may need it"));
    world.pass(secs(60)).await;
    world.succeed(run).await;
    assert!(world.leases().is_empty());
    assert_eq!(world.rig.sim.refused_writes(), [].into());
}

#[tokio::test]
async fn the_config_is_not_written_while_a_partition_depends_on_its_eligible_replicas() {
    let mut world = World::new(cluster(&[&[1], &[2]])).await;
    world.apply(json!({"event": "broker-dies", "broker": 2}));
    let of_all = RunRequest {
        relax: [Guardrail::ProtectedTopic].into(),
        ..changing(ConfigResource::Cluster, keys::MIN_ISR, Some("2"))
    };
    for request in [moving(&[&[3]]), setting("t", keys::MIN_ISR, "2"), of_all] {
        let refusal = world.refusal(request).await;
        assert!(refusal.contains("would clear the eligible leader replicas of t-1"), "{refusal}");
    }
}

#[tokio::test]
async fn the_lease_is_undone_only_once_an_offline_partition_is_back() {
    let mut world = World::new(cluster(&[&[1], &[2]])).await;
    let before = world.overrides().await;
    let run = world.mid_copy(moving(&[&[3]])).await;
    world.apply(json!({"event": "broker-dies", "broker": 2}));
    world.succeed(run).await;
    assert_eq!(world.leases().iter().map(|lease| lease.state).collect::<Vec<_>>(), [LeaseState::Pending]);
    world.apply(json!({"event": "broker-returns", "broker": 2}));
    world.assert_clean(&before, "returned").await;
    let metadata = world.rig.sim.metadata(Scope::All).await.unwrap();
    assert_eq!(metadata.partition(&id("t", 1)).unwrap().leader, Some(BrokerId(2)));
}

#[tokio::test]
async fn a_cancel_waits_while_it_would_stop_writes() {
    let mut world = World::new(cluster(&[&[1, 2]])).await;
    world.apply(
        json!({"event": "broker-slows", "broker": 4, "produce_latency_ms": 1, "copy_bytes_per_sec": 0}),
    );
    let run = world.mid_copy(moving(&[&[3, 4]])).await;
    world.pass(secs(60)).await;
    world.apply(json!({"event": "broker-dies", "broker": 2}));
    crate::runs::cancel(&world.runner, &world.active(run), "ops").await.unwrap();
    world.pass(secs(60)).await;
    assert!(world.status(run).reason.unwrap().contains("cancelling its move would stop its writes"));
    world.apply(json!({"event": "broker-returns", "broker": 2}));
    assert_eq!(world.finish(run).await.state, RunState::Cancelled);
    assert_eq!(
        (&world.replicas().await[&id("t", 0)], world.rig.sim.refused_writes()),
        (&on(&[1, 2]), [].into())
    );
}

#[tokio::test]
async fn the_default_is_not_written_while_acls_hide_a_topic() {
    for hidden in [true, false] {
        let mut snapshot = cluster(&[&[1, 2]]);
        snapshot["topics"][0]["hidden"] = json!(hidden);
        let mut world = World::new(snapshot).await;
        world.apply(
            json!({"event": "config-changed", "resource": "cluster", "key": keys::MIN_ISR, "value": "1"}),
        );
        let request = changing(ConfigResource::Cluster, keys::MIN_ISR, Some("2"));
        let run = world.submit(RunRequest { relax: [Guardrail::ProtectedTopic].into(), ..request }).await;
        let error = world.finish(run).await.error;
        assert_eq!(error.map(|it| it.message.contains("ACLs hide topic t")), hidden.then_some(true));
    }
}
