//! A cluster that is renamed in mid-run, or has two names.

use kastellan_tests::{Kastellan, MB, TestCluster, wait_until};
use rustix::process::Signal;
use serde_json::json;

use super::{MOVE_JOB, Migration, on_cluster};

#[test]
#[ignore = "needs Kafka"]
fn slow_a_run_obeys_a_freeze_of_the_new_name_and_its_rollback_finds_the_cluster_there() {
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
    wait_until("its id", || server.items("/v1/clusters").iter().all(|it| it["id"].is_string()));
    kastellan.run(&["freeze", "--reason", "incident"]).success();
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

#[test]
#[ignore = "needs Kafka"]
fn a_topic_that_one_name_protects_is_safe_under_another_at_all_times() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("protected", [[1, 2]]);
    let kastellan = Kastellan::new();
    let (one, two) = (kafka.bootstrap(), kafka.bootstrap().replace("127.0.0.1", "localhost"));
    let config = format!(
        "[clusters.one]\nbootstrap_servers = '{one}'\nguardrails.protected_topics = ['*']\n\
         [clusters.two]\nbootstrap_servers = '{two}'"
    );
    kastellan.write(Kastellan::CONFIG, config);
    kastellan.write("plan.json", topic.plan([[3, 2]]).to_string());
    let is_refused = |flags: &[&str]| {
        let command =
            ["run", "migrate", "--cluster", "two", "--set", "plan=plan.json", "--set", "throttle=none"];
        on_cluster(&kastellan, &[&command, flags].concat()).exits(1).says("it is protected");
    };
    is_refused(&["--dry-run"]);
    let _server = kastellan.serve();
    for name in ["one", "two"] {
        kastellan.run(&["clusters", "forget", name]).success();
        is_refused(&["--dry-run"]);
        is_refused(&[]);
    }
    assert_eq!(topic.replicas(), [[1, 2]]);
}
