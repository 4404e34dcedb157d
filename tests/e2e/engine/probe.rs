//! The latency probe's topic is made through the gate.

use kastellan_model::{PROBE_TOPIC, Scope};
use kastellan_tests::{Kastellan, MB, TestCluster, block_on, wait_until};
use serde_json::json;

use super::{MOVE_JOB, Migration, list, on_cluster};

#[test]
#[ignore = "needs Kafka"]
fn the_making_of_the_probes_topic_is_an_action_of_the_run() {
    let kafka = TestCluster::shared();
    block_on(kafka.admin().delete_topic(PROBE_TOPIC)).unwrap();
    let migration = Migration::new(&kafka, 2, 30 * MB);
    let kastellan = Kastellan::on(&kafka, MOVE_JOB);
    let server = kastellan.serve();
    let mut settings = migration.settings("1MiB/s");
    settings["throttle"] = json!({"initial": "1MiB/s", "min": "1MiB/s", "max": "2MiB/s"});
    (settings["max_produce_latency"], settings["adjust_every"]) = (json!("20s"), json!("2s"));
    let id = server.trigger("move", json!({"settings": settings}));
    wait_until("the probe's action", || {
        list(&server.run(&id), "actions").iter().any(|it| it["kind"] == "probe" && it["outcome"] == "applied")
    });
    assert_eq!(kafka.metadata(Scope::All).topic(PROBE_TOPIC).unwrap().partitions.len(), 4);
    on_cluster(&kastellan, &["runs", "cancel", &id]).success();
    server.wait_for_state(&id, "cancelled");
    assert!(kafka.moving().is_empty());
}
