//! A cluster that is renamed in mid-run.

use kastellan_tests::{Kastellan, MB, TestCluster, wait_until};
use rustix::process::Signal;
use serde_json::json;

use super::{MOVE_JOB, Migration, on_cluster};

#[test]
#[ignore = "needs Kafka"]
fn a_run_obeys_a_freeze_of_the_new_name_and_its_rollback_finds_the_cluster_there() {
    let kafka = TestCluster::shared();
    let migration = Migration::new(&kafka, 6, 6 * MB);
    let original = migration.topic.replicas();
    let kastellan = Kastellan::on(&kafka, MOVE_JOB);
    let server = kastellan.serve();
    let mut settings = migration.settings("1MiB/s");
    settings["max_moves_per_broker"] = json!(1);
    let id = server.trigger("move", json!({"settings": settings}));
    wait_until("the moves to start", || !kafka.moving().is_empty());

    kastellan
        .write(Kastellan::CONFIG, format!("[clusters.new]\nbootstrap_servers = \"{}\"", kafka.bootstrap()));
    server.process.signal(Signal::HUP);
    let names = || Vec::from_iter(server.items("/v1/clusters").iter().map(|it| it["name"].clone()));
    wait_until("the new name", || names() == ["new", "test"]);
    server.http.post("/v1/clusters/new/freeze", json!({"reason": "incident"})).status(200);
    wait_until("the run to give way", || kafka.overrides() == migration.before);
    let frozen = server.run(&id);
    assert!(frozen["reason"].as_str().unwrap().ends_with(": incident"), "{frozen:#}");
    assert_ne!(migration.topic.replicas(), migration.targets);

    on_cluster(&kastellan, &["runs", "throttle", &id, "50MB/s"]).success();
    on_cluster(&kastellan, &["unfreeze"]).success();
    let done = server.wait_for_state(&id, "succeeded");
    migration.assert_done();
    wait_until("the old name to go", || names() == ["new"]);

    let back = on_cluster(&kastellan, &["runs", "rollback", &id, "--wait", "--json"]).success().json();
    assert_eq!((&back["cluster"], &back["throttle_bounds"]), (&json!("new"), &done["throttle_bounds"]));
    assert_eq!((migration.topic.replicas(), kafka.overrides()), (original, migration.before.clone()));
}
