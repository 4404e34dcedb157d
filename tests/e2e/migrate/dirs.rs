//! Moves between two directories of one broker.

use kastellan_model::{BrokerId, Cluster, Scope, keys};
use kastellan_tests::{MB, TestCluster, block_on, wait_until};
use serde_json::{Value, json};

use super::{LARGE, Migration, filled};

#[test]
#[ignore = "needs Kafka"]
fn it_stays_throttled_in_a_pause_and_can_be_cancelled_and_rolled_back() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2]], LARGE + 15 * MB);
    let storage = || block_on(kafka.admin().storage(Scope::Partitions(&topic.ids()))).unwrap();
    let dirs =
        || [false, true].map(|future| storage().dir_of(&topic.id(0), BrokerId(1), future).map(str::to_owned));
    let (before, at_first) = (kafka.overrides(), dirs());
    let other =
        storage().dirs.into_iter().find(|dir| dir.broker.0 == 1 && Some(&dir.path) != at_first[0].as_ref());
    let other = other.unwrap().path;
    let mut plan = topic.plan([[1, 2]]);
    plan["partitions"][0]["log_dirs"] = json!([other, "any"]);

    let migration = Migration::under_way(&kafka, json!({"plan": plan}));
    migration.post("pause", Value::Null);
    let steps = migration.run()["steps"].as_u64().unwrap();
    migration.wait_until("two steps in the pause", |run| run["steps"].as_u64() > Some(steps + 1));
    assert!(kafka.throttles().keys().any(|key| key.ends_with(keys::LOG_DIR_RATE)) && dirs()[1].is_some());
    migration.post("cancel", Value::Null);
    migration.wait_for("cancelled");
    assert_eq!((dirs(), kafka.overrides()), (at_first.clone(), before.clone()));

    let migration = Migration::trigger(&kafka, "", &json!({"plan": plan, "throttle": "100MB/s"}));
    migration.wait_for("succeeded");
    assert_eq!(dirs(), [Some(other), None]);
    let rollback = migration.post("rollback", json!({}));
    migration.server.wait_for_state(rollback["id"].as_str().unwrap(), "succeeded");
    wait_until("the replica to be back", || dirs() == at_first);
    assert_eq!(kafka.overrides(), before);
}
