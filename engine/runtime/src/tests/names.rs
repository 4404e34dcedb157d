//! State belongs to Kafka's cluster id, whichever name the config gives it.

use kastellan_config::{ClusterConfig, EngineConfig};
use kastellan_model::{BrokerId, Mark};
use kastellan_records::RunState;
use serde_json::json;

use super::world::*;
use crate::clusters::identify;
use crate::{Engine, Mode, RunRequest};

fn on_cluster(name: &str, request: RunRequest) -> RunRequest {
    RunRequest { cluster: Some(name.to_owned()), ..request }
}

fn in_use(world: &World) -> Vec<String> {
    world.runner.clusters.in_use(&world.runner.runs).iter().map(|it| it.name.clone()).collect()
}

#[tokio::test]
async fn a_run_obeys_a_freeze_of_its_clusters_new_name_even_before_that_has_answered() {
    for (answered, restart) in [(false, false), (true, false), (true, true)] {
        let mut world = World::new(small_cluster()).await;
        let before = world.overrides().await;
        let run = world.mid_copy(migration()).await;
        world.rename("new");
        if answered {
            identify(&world.runner, &world.cluster()).await.unwrap();
        }
        world.freeze(Some("incident")).await;
        if restart {
            world.restart().await;
        }
        let started = world.rig.journal.moves(run).len();
        world.pass(secs(600)).await;
        assert_eq!(world.rig.journal.moves(run).len(), started);
        assert!(world.status(run).reason.unwrap().contains("is frozen: incident"));

        world.freeze(None).await;
        world.succeed(run).await;
        world.assert_clean(&before, "renamed").await;
        assert_eq!(in_use(&world), ["new"]);
    }
}

#[tokio::test]
async fn a_freeze_outlives_a_name_that_never_answered() {
    for restart in [false, true] {
        let mut world = World::new(small_cluster()).await;
        let before = world.overrides().await;
        let run = world.mid_copy(migration()).await;
        world.rename("second");
        world.freeze(Some("incident")).await;
        world.rename("third");
        if restart {
            world.restart().await;
        }
        let started = world.rig.journal.moves(run).len();
        world.pass(secs(600)).await;
        assert_eq!(world.rig.journal.moves(run).len(), started);

        identify(&world.runner, &world.cluster()).await.unwrap();
        assert_eq!(world.cluster().frozen().as_deref(), Some("incident"));
        world.freeze(None).await;
        world.succeed(run).await;
        world.assert_clean(&before, "renamed twice").await;
        assert_eq!(in_use(&world), ["third"]);
    }
}

#[tokio::test]
async fn runs_under_two_names_of_one_cluster_take_turns() {
    let mut world = World::new(small_cluster()).await;
    let before = world.overrides().await;
    let partitions = |plan: &[(&str, i32, [i32; 2])]| {
        let entries = plan.iter().map(|it| json!({"topic": it.0, "partition": it.1, "replicas": it.2}));
        request("migrate", json!({"plan": {"partitions": entries.collect::<Vec<_>>()}, "throttle": 2 * MB}))
    };
    let first = world.mid_copy(partitions(&PLAN[..1])).await;
    world.rename("new");
    let second = world.submit(on_cluster("new", partitions(&[("b", 1, [1, 3])]))).await;
    world.pass(secs(2)).await;
    assert_eq!(in_use(&world), ["new", "test"]);
    assert!(world.status(second).reason.unwrap().contains(&format!("waiting for run {first}")));
    world.succeed(first).await;
    world.succeed(second).await;
    world.assert_clean(&before, "two names").await;
}

#[tokio::test]
async fn marks_and_a_freeze_in_the_config_hold_under_every_name() {
    let mut world = World::new(small_cluster()).await;
    let run = world.submit(once(|host| async move { host.cordon(BrokerId(4)).await })).await;
    world.succeed(run).await;
    let frozen = ClusterConfig { frozen: true, ..world.config.clusters["test"].clone() };
    world.config.clusters.insert("twin".to_owned(), frozen);
    world.restart().await;
    let twin = world.runner.clusters.find(Some("twin"), &world.runner.runs).unwrap();
    identify(&world.runner, &twin).await.unwrap();
    assert_eq!(twin.marks(), [(BrokerId(4), [Mark::Cordoned].into())].into());

    let run = world.submit(on_cluster("test", setting("a", "max.message.bytes", "100000"))).await;
    world.pass(secs(60)).await;
    assert_eq!(world.status(run).state, RunState::Waiting);
    assert!(world.status(run).reason.unwrap().contains("frozen in the config"));
}

#[tokio::test]
async fn a_second_freeze_keeps_the_first_ones_reason() {
    let world = World::new(small_cluster()).await;
    for reason in ["incident 7", "audit", "incident 7"] {
        world.freeze(Some(reason)).await;
    }
    assert_eq!(world.cluster().frozen().unwrap(), "incident 7; audit");
}

#[tokio::test]
async fn a_second_name_escapes_no_guardrail_and_forgetting_it_lifts_no_freeze() {
    let mut world = World::new(small_cluster()).await;
    let plain = world.config.clusters["test"].clone();
    world.config.clusters.get_mut("test").unwrap().guardrails.protected_topics.0.push("a".to_owned());
    world.config.clusters.insert("default".to_owned(), plain.clone());
    let store = kastellan_store::SqliteStore::in_memory().await.unwrap();
    let open = async |config| {
        Engine::open(parts(&world.rig, world.clock.clone()), store.clone(), config, Mode::Foreground)
            .await
            .unwrap()
    };
    let engine = open(world.config.clone()).await;
    let mut milestones = engine.subscribe();
    engine.submit(on_cluster("default", setting("a", "max.message.bytes", "100000"))).await.unwrap();
    let (_started, ended) = (milestones.recv().await, milestones.recv().await.unwrap());
    assert!(ended.error.unwrap().message.contains("it is protected"));
    engine.freeze("test", Some("incident".to_owned())).await.unwrap();
    engine.shutdown().await;

    let only = |name: &str| EngineConfig {
        clusters: [(name.to_owned(), plain.clone())].into(),
        ..Default::default()
    };
    open(only("default")).await.forget_cluster("default").await.unwrap();
    let renamed = open(only("new")).await;
    renamed.match_names().await;
    assert_eq!(renamed.clusters()[0].frozen.as_deref(), Some("incident"));
}

#[tokio::test]
async fn the_guardrails_of_a_name_at_the_same_address_hold_before_it_has_answered() {
    let mut world = World::new(small_cluster()).await;
    let mut twin = at("kafka-2:9092, kafka-3:9092");
    twin.guardrails.protected_topics.0.push("a".to_owned());
    world.config.clusters =
        [("test".to_owned(), at("kafka-1:9092,kafka-2:9092")), ("twin".to_owned(), twin)].into();
    world.restart().await;
    let run = world.submit(on_cluster("test", setting("a", "max.message.bytes", "100000"))).await;
    assert!(world.finish(run).await.error.unwrap().message.contains("it is protected"));
}
