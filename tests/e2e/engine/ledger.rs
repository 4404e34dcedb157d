//! The ledger: a lost machine, a second Kastellan, a backup, and a cluster that allows no ledger.

use kastellan_kafka::LEDGER_TOPIC;
use kastellan_model::Scope;
use kastellan_tests::{Kastellan, MB, TestCluster, block_on, wait_for, wait_until};
use serde_json::json;

use super::{MOVE_JOB, Migration, list, on_cluster};

const HELD: &str = "held by another Kastellan";

#[test]
#[ignore = "needs Kafka"]
fn slow_an_empty_folder_finds_and_undoes_what_a_lost_machine_left() {
    let kafka = TestCluster::shared();
    let migration = Migration::new(&kafka, 2, 20 * MB);
    let idle = kafka.topic("idle", [[1, 2]]);
    let before = kafka.overrides();
    let lost = Kastellan::on(&kafka, MOVE_JOB);
    let server = lost.serve();
    server.trigger("move", json!({"settings": migration.settings("1MiB/s")}));
    wait_until("the moves to start", || !kafka.moving().is_empty());
    server.kill();
    drop(lost);
    let left = kafka.overrides();

    let fresh = Kastellan::new();
    let run = |command: &[&str]| fresh.run(&[command, &["--bootstrap-server", kafka.bootstrap()]].concat());
    let leases = run(&["leases", "list", "--json"]).success().json();
    for (name, value) in left.iter().filter(|(name, value)| before.get(*name) != Some(value)) {
        let named = |lease: &&serde_json::Value| {
            *name == format!("{}: {}", lease["resource"].as_str().unwrap(), lease["key"].as_str().unwrap())
        };
        let lease =
            list(&leases, "items").iter().find(named).unwrap_or_else(|| panic!("no {name} in {leases:#}"));
        assert_eq!((&lease["value"], &lease["original"]), (&json!(value), &json!(before.get(name))));
    }

    fresh.write("plan.json", idle.plan([[4, 2]]).to_string());
    run(&["run", "migrate", "--set", "plan=plan.json"]).exits(1).says(HELD).says("--take-over");
    run(&["leases", "release", "--all"]).exits(1).says(HELD);
    assert_eq!((kafka.overrides(), idle.replicas()), (left.clone(), vec![vec![1, 2]]));

    run(&["leases", "release", "--all", "--take-over"]).success().says("stay until their moves end");
    assert_eq!(kafka.overrides(), left);
    wait_until("the moves that were left to end", || kafka.moving().is_empty());
    run(&["leases", "release"]).success();
    assert_eq!(kafka.overrides(), before);
    assert!(list(&run(&["leases", "list", "--json"]).success().json(), "items").is_empty());
    run(&["run", "migrate", "--set", "plan=plan.json"]).success();
    assert_eq!((kafka.overrides(), idle.replicas()), (before, vec![vec![4, 2]]));
}

#[test]
#[ignore = "needs Kafka"]
fn of_two_that_start_together_exactly_one_moves_data() {
    let kafka = TestCluster::shared();
    let mut migrations = [(); 2].map(|()| Migration::new(&kafka, 1, 30 * MB));
    let before = kafka.overrides();
    migrations.iter_mut().for_each(|migration| migration.before = before.clone());
    let installations = [(); 2].map(|()| Kastellan::on(&kafka, MOVE_JOB));
    let servers = installations.each_ref().map(Kastellan::serve);

    let ids = std::thread::scope(|scope| {
        let start = |at: usize| {
            let (server, settings) = (&servers[at], migrations[at].settings("1MiB/s"));
            scope.spawn(move || server.trigger("move", json!({"settings": settings})))
        };
        [0, 1].map(start).map(|started| started.join().unwrap())
    });
    let loser =
        wait_for("one to be refused", || (0..2).find(|&at| servers[at].run(&ids[at])["state"] == "failed"));
    let winner = 1 - loser;
    let refused = servers[loser].run(&ids[loser]);
    let message = refused["error"]["message"].as_str().unwrap();
    assert!(
        message.contains(HELD) && message.contains(installations[winner].dir().to_str().unwrap()),
        "{message}"
    );
    assert!(list(&refused, "actions").is_empty(), "{refused:#}");

    migrations[winner].wait_until_copying();
    on_cluster(&installations[winner], &["runs", "throttle", &ids[winner], "100MB/s"]).success();
    servers[winner].wait_for_state(&ids[winner], "succeeded");
    migrations[winner].assert_done();
    assert_eq!(migrations[loser].topic.replicas(), [[1, 2]]);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_holder_that_was_taken_over_stops_and_puts_nothing_back() {
    let kafka = TestCluster::shared();
    let migration = Migration::new(&kafka, 6, 10 * MB);
    let (first, second) = (Kastellan::on(&kafka, MOVE_JOB), Kastellan::on(&kafka, ""));
    let server = first.serve();
    let id = migration.trigger(&server, "1MiB/s");
    migration.wait_until_copying();

    let _successor = second.serve();
    on_cluster(&second, &["leases", "release", "--all", "--take-over"]).success();
    let ousted = server.wait_for_state(&id, "failed");
    assert!(ousted["error"]["message"].as_str().unwrap().contains("taken over"), "{ousted:#}");
    wait_until("the moves in flight to end", || kafka.moving().is_empty());
    wait_until("the successor to lift their throttles", || kafka.overrides() == migration.before);
    assert_ne!(migration.topic.replicas(), migration.targets);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_server_started_from_a_backup_changes_nothing_until_it_is_told_to() {
    let kafka = TestCluster::shared();
    let migration = Migration::new(&kafka, 6, 8 * MB);
    let (original, restored) = (Kastellan::on(&kafka, MOVE_JOB), Kastellan::on(&kafka, MOVE_JOB));
    let server = original.serve();
    kafka.wait_until_earlier_copies_are_forgotten();
    let id = migration.trigger(&server, "2MB/s");
    migration.wait_until_copying();
    std::fs::create_dir_all(restored.data_dir()).unwrap();
    on_cluster(&original, &["backup", restored.data_dir().join("kastellan.db").to_str().unwrap()]).success();
    server.kill();
    wait_until("the moves in flight to end", || kafka.moving().is_empty());
    let left = (kafka.overrides(), migration.topic.replicas());
    assert_ne!(left.0, migration.before);

    let server = restored.serve();
    let asked = server
        .start_run(json!({"policy": "migrate", "cluster": "test", "settings": migration.settings("50MB/s")}));
    wait_until("a new run to say why it waits", || server.run(&asked).to_string().contains("backup"));
    assert_eq!((kafka.overrides(), migration.topic.replicas()), left);

    on_cluster(&restored, &["runs", "cancel", &asked]).success();
    on_cluster(&restored, &["unfreeze"]).success();
    server.wait_for_state(&id, "paused");
    on_cluster(&restored, &["runs", "resume", &id]).success();
    server.wait_for_state(&id, "succeeded");
    migration.assert_done();
}

#[test]
#[ignore = "needs Kafka"]
fn a_deleted_ledger_is_written_again_and_a_restored_backup_ousts_its_running_original() {
    let kafka = TestCluster::shared();
    let migration = Migration::new(&kafka, 6, 12 * MB);
    let (original, restored) = (Kastellan::on(&kafka, MOVE_JOB), Kastellan::on(&kafka, MOVE_JOB));
    let first = original.serve();
    let id = migration.trigger(&first, "1MiB/s");
    migration.wait_until_copying();
    // The topic may be back before its absence can be confirmed.
    let _ = block_on(kafka.admin().delete_topic(LEDGER_TOPIC));
    wait_until("the ledger to show the holder and its leases again", || {
        let leases = Kastellan::new()
            .run(&["leases", "list", "--json", "--bootstrap-server", kafka.bootstrap()])
            .json();
        leases["held_by"].is_string() && !list(&leases, "items").is_empty()
    });

    std::fs::create_dir_all(restored.data_dir()).unwrap();
    on_cluster(&original, &["backup", restored.data_dir().join("kastellan.db").to_str().unwrap()]).success();
    let second = restored.serve();
    on_cluster(&restored, &["unfreeze"]).success();
    let ousted = first.wait_for_state(&id, "failed");
    assert!(ousted["error"]["message"].as_str().unwrap().contains("taken over"), "{ousted:#}");
    on_cluster(&restored, &["runs", "throttle", &id, "100MB/s"]).success();
    on_cluster(&restored, &["runs", "resume", &id]).success();
    second.wait_for_state(&id, "succeeded");
    wait_until("the throttles to go", || kafka.overrides() == migration.before);
    migration.assert_done();
}

#[test]
#[ignore = "needs Kafka"]
fn with_the_ledger_off_a_migration_creates_no_topic() {
    let kafka = TestCluster::shared();
    let migration = Migration::new(&kafka, 2, MB);
    let kastellan = Kastellan::new();
    kastellan.write(
        Kastellan::CONFIG,
        format!("[clusters.test]\nbootstrap_servers = \"{}\"\nledger = false", kafka.bootstrap()),
    );
    kastellan.write("settings.json", migration.settings("50MB/s").to_string());
    on_cluster(&kastellan, &["run", "migrate", "--settings", "settings.json"]).success();
    migration.assert_done();
    assert!(kafka.metadata(Scope::All).topic(LEDGER_TOPIC).is_none());
}
