//! What can go wrong in a cluster while it is being migrated.

use kastellan_model::{Cluster, Scope, keys};
use kastellan_tests::{MB, TestCluster, block_on, wait_for_within, wait_until};
use serde_json::json;

use super::{CRAWL, LARGE, Migration, actions, assert_has, filled, merged};

/// Kills a broker while the first of two partitions moves from `[from, kept]` to `[4, kept]`.
fn survives_the_death_of(kafka: &TestCluster, broker: i32, from: i32, kept: i32) {
    let topic = filled(kafka, &[[from, kept]; 2], LARGE);
    let before = kafka.overrides();
    let load = topic.load(20_000);
    let migration =
        Migration::under_way(kafka, json!({ "plan": topic.plan([[4, kept]; 2]), "max_moves_per_broker": 1 }));
    let outage = kafka.kill(broker).noticed();
    migration.hurry();
    drop(outage);

    let run = migration.wait_for("succeeded");
    assert_eq!(run["report"]["moved"], 2);
    assert_eq!((topic.replicas(), topic.leaders()), (vec![vec![4, kept]; 2], vec![4; 2]));
    wait_until("every config to be as it was", || kafka.overrides() == before);
    assert!(load.finish().acknowledged > 0);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_migration_survives_the_death_of_its_source() {
    survives_the_death_of(&TestCluster::shared(), 1, 1, 2);
}

#[test]
#[ignore = "needs Kafka"]
fn a_migration_survives_the_death_of_its_destination() {
    survives_the_death_of(&TestCluster::shared(), 4, 1, 2);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_migration_survives_the_death_of_the_controller() {
    let kafka = TestCluster::shared();
    let controller = block_on(kafka.admin().quorum()).unwrap().leader.unwrap().0;
    let others: Vec<_> = (1..=3).filter(|broker| *broker != controller).collect();
    survives_the_death_of(&kafka, controller, others[0], others[1]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_topic_that_is_deleted_mid_move_is_skipped_and_never_made_again() {
    let kafka = TestCluster::shared();
    let (doomed, other) = (filled(&kafka, &[[1, 2]; 2], LARGE), filled(&kafka, &[[1, 2]], MB / 10));
    let plan = merged([doomed.plan([[4, 2]; 2]), other.plan([[4, 2]])]);
    let migration = Migration::under_way(&kafka, json!({ "plan": plan, "max_moves_per_broker": 1 }));
    let name = doomed.name.clone();
    drop(doomed);
    migration.hurry();

    let report = &migration.wait_for("succeeded")["report"];
    assert_eq!(
        (&report["moved"], &report["skipped"], &report["deleted_topics"]),
        (&json!(1), &json!(2), &json!([name]))
    );
    assert_eq!(other.replicas(), [[4, 2]]);
    assert!(kafka.metadata(Scope::All).topic(&name).is_none() && kafka.throttles().is_empty());
}

#[test]
#[ignore = "needs Kafka"]
fn another_tools_move_is_left_alone_and_waited_for() {
    let kafka = TestCluster::shared();
    let (theirs, ours) = (filled(&kafka, &[[1, 2]], LARGE), filled(&kafka, &[[1, 3]], MB));
    theirs.set_config(keys::FOLLOWER_REPLICAS, "0:4");
    kafka.set_broker_config(4, keys::FOLLOWER_RATE, &CRAWL.to_string());
    theirs.reassign([[4, 2]]);
    let before = kafka.throttles();

    let migration = Migration::trigger(&kafka, "", &json!({ "plan": ours.plan([[4, 3]]) }));
    migration.wait_until_it_says(&theirs.id(0).to_string());
    assert_eq!(kafka.moving(), theirs.ids());
    let meanwhile = kafka.throttles();
    assert!(before.iter().all(|(key, value)| meanwhile.get(key) == Some(value)), "{meanwhile:?}");

    kafka.set_broker_config(4, keys::FOLLOWER_RATE, &(100 * MB).to_string());
    let before =
        kafka.throttles().into_iter().filter(|(key, _)| key.contains(&theirs.name)).collect::<Vec<_>>();
    let run = migration.wait_for("succeeded");
    assert_eq!((theirs.replicas(), ours.replicas()), (vec![vec![4, 2]], vec![vec![4, 3]]));
    assert!(!run["actions"].to_string().contains(&theirs.name));
    let after = kafka.throttles();
    assert!(before.iter().all(|(key, value)| after.get(key) == Some(value)));
    assert_eq!(after[&format!("broker 4: {}", keys::FOLLOWER_RATE)], (100 * MB).to_string());
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_stalled_move_names_its_blocker_and_is_cancelled_while_the_rest_goes_on() {
    let kafka = TestCluster::shared();
    let (stalling, other) = (filled(&kafka, &[[1, 2]], LARGE), filled(&kafka, &[[1, 2]], MB));
    let plan = merged([stalling.plan([[4, 2]]), other.plan([[3, 2]])]);
    let settings = json!({ "plan": plan, "max_moves_per_broker": 1, "stall_timeout": "12s", "ignore_down_brokers": [4] });
    let migration = Migration::under_way(&kafka, settings);
    migration.post("throttle", json!({ "min": MB, "max": MB }));
    let _outage = kafka.stop(4);

    let run = migration.wait_for("failed");
    assert_has(
        &run["error"],
        &format!("{}: cancelled after 12s without progress: broker 4 is down", stalling.id(0)),
    );
    assert_eq!((stalling.replicas(), other.replicas()), (vec![vec![1, 2]], vec![vec![3, 2]]));
    assert_eq!(actions(&run, "cancel").len(), 1);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_the_throttle_of_a_broker_that_is_dead_during_clean_up_goes_when_it_is_back() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[2, 4]], LARGE);
    let migration = Migration::under_way(&kafka, json!({ "plan": topic.plan([[2, 1]]) }));
    let outage = kafka.stop(4);
    migration.hurry();
    migration.wait_for("succeeded");
    let leases = || migration.server.items("/v1/clusters/test/leases");
    assert!(!leases().is_empty());
    assert!(
        leases().iter().all(|lease| lease["resource"] == "broker 4" && lease["state"] == "pending"),
        "{:?}",
        leases()
    );

    drop(outage);
    wait_until("the pending leases to be undone", || leases().is_empty());
    assert!(kafka.throttles().is_empty());
}

/// Listed all at once, its throttled replicas would not fit into one config value.
#[test]
#[ignore = "needs Kafka"]
fn slow_a_topic_of_3000_partitions_moves_under_a_throttle() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("wide", [[2]; 3000]);
    let settings = json!({
        "plan": topic.plan([[2, 4]; 3000]), "allow_replication_factor_change": true,
        "max_moves_per_broker": 1000, "throttle": { "initial": 10 * MB },
    });
    let migration = Migration::trigger(&kafka, "", &settings);
    let ended = || Some(migration.run()).filter(|run| !run["finished_at"].is_null());
    let run = wait_for_within("the run to end", std::time::Duration::from_secs(900), ended);
    assert_eq!(
        (&run["state"], &run["report"]["moved"]),
        (&json!("succeeded"), &json!(3000)),
        "{}",
        run["error"]
    );
    assert!(!actions(&run, "throttle").is_empty());
    assert!(topic.replicas().iter().all(|replicas| *replicas == [2, 4]) && kafka.throttles().is_empty());
}
