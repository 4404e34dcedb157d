//! A throttled migration, undisturbed and killed, and what the history keeps of it.

use std::time::{Duration, Instant};

use kastellan_model::keys;
use kastellan_tests::{Kastellan, MB, TestCluster, repository, wait_until};
use serde_json::{Value, json};

use super::{MOVE_JOB, Migration, list, on_cluster};

#[test]
#[ignore = "needs Kafka"]
fn a_migration_under_load_keeps_to_its_throttle_and_loses_nothing() {
    const RATE: f64 = 4e6;
    let kafka = TestCluster::shared();
    let mut migration = Migration::new(&kafka, 6, 18 * MB);
    let second = kafka.topic("payments", [[2, 1], [1, 3]]);
    second.fill(18 * MB);
    migration.before = kafka.overrides();
    let mut settings = migration.settings("4MB/s");
    let more = second.plan([[2, 4], [4, 3]]);
    settings["plan"]["partitions"].as_array_mut().unwrap().extend_from_slice(list(&more, "partitions"));

    let kastellan = Kastellan::on(&kafka, MOVE_JOB);
    let server = kastellan.serve();
    kafka.wait_until_earlier_copies_are_forgotten();
    let loads = [migration.topic.load(50_000), second.load(50_000)];
    let id = server.trigger("move", json!({"settings": settings}));

    wait_until("the first move", || !kafka.moving().is_empty());
    let start = Instant::now();
    wait_until("the last move to end", || {
        assert!(kafka.moving().len() <= 3, "more moves than max_moves_per_broker");
        migration.topic.replicas() == migration.targets && second.replicas() == [[2, 4], [4, 3]]
    });
    let took = start.elapsed();
    let share = (migration.topic.bytes_on(4) + second.bytes_on(4)) as f64 / took.as_secs_f64() / RATE;
    eprintln!("copied at {share:.2} of the throttle over {took:.0?}");
    assert!(took >= Duration::from_secs(30) && (0.75..=1.15).contains(&share));

    server.wait_for_state(&id, "succeeded");
    migration.assert_done();
    for report in loads.map(|load| load.finish()) {
        assert!(report.failed == 0 && report.consumed_live > 0, "{report:?}");
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_killed_server_finishes_the_same_run_and_keeps_its_whole_history() {
    let kafka = TestCluster::shared();
    let migration = Migration::new(&kafka, 6, 8 * MB);
    let kastellan = Kastellan::on(&kafka, MOVE_JOB);
    let load = migration.topic.load(50_000);
    let server = kastellan.serve();
    kafka.wait_until_earlier_copies_are_forgotten();
    let id = migration.trigger(&server, "4MB/s");
    migration.wait_until_copying();
    server.kill();
    assert_ne!(migration.topic.replicas(), migration.targets);
    assert_ne!(kafka.overrides(), migration.before);

    let server = kastellan.serve();
    let run = server.wait_for_state(&id, "succeeded");
    migration.assert_done();
    assert_eq!(load.finish().failed, 0);
    assert_eq!(server.items("/v1/runs").iter().filter(|run| run["policy"] == "migrate").count(), 1);
    assert_tells_the_whole_story(&run, &migration);

    server.stop();
    let shown = on_cluster(&kastellan, &["runs", "show", &id, "--json"]).success().json();
    assert_eq!(shown, run);
    assert_eq!(kastellan.serve().run(&id), run);
}

fn assert_tells_the_whole_story(run: &Value, migration: &Migration<'_>) {
    let component = std::fs::read(repository("policies/dist/migrate.wasm")).unwrap();
    let digest: String = openssl::sha::sha256(&component).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(
        (&run["trigger"], &run["job"], &run["digest"]),
        (&json!("http"), &json!("move"), &json!(digest))
    );
    assert_eq!(run["settings"], migration.settings("4MB/s"));
    assert!(list(run, "log").iter().any(|line| line["from_policy"] == true), "{run:#}");
    assert!(run["report"].is_object() && run["error"].is_null(), "{run:#}");

    let changes = |subject: &str| -> Vec<(Value, Value)> {
        let actions = list(run, "actions").iter().filter(|action| action["outcome"] == "applied");
        let actions = actions.filter(|action| action["subject"].as_str().unwrap().contains(subject));
        actions.map(|action| (action["before"].clone(), action["after"].clone())).collect()
    };
    let moves = changes(&migration.topic.id(1).to_string());
    assert_eq!(moves, [(json!([3, 1]), json!([3, 4]))], "{run:#}");
    let rates = changes(&format!("{} of broker 4", keys::FOLLOWER_RATE));
    let expected = [(json!("66000000"), json!("4000000")), (json!("4000000"), json!("66000000"))];
    assert_eq!(rates, expected, "{run:#}");
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_run_that_is_killed_again_and_again_ends_as_an_undisturbed_one() {
    let kafka = TestCluster::shared();
    let migration = Migration::new(&kafka, 12, 5 * MB);
    let kastellan = Kastellan::on(&kafka, MOVE_JOB);
    let mut server = kastellan.serve();
    let id = migration.trigger(&server, "3MB/s");
    let mut kills = 0;
    // Each kill comes as soon as the journal has grown, which is while an action is under way.
    loop {
        let actions = server.run(&id)["action_count"].clone();
        let run = kastellan_tests::wait_for("the next action", || {
            Some(server.run(&id))
                .filter(|run| run["action_count"] != actions || !run["finished_at"].is_null())
        });
        if !run["finished_at"].is_null() {
            break;
        }
        server.kill();
        kills += 1;
        server = kastellan.serve();
    }
    server.wait_for_state(&id, "succeeded");
    migration.assert_done();
    assert!(kills >= 3, "only {kills} kills");
}
