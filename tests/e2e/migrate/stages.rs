//! The stages of a migration, and its throttle.

use kastellan_model::{BrokerId, Cluster, Scope, keys};
use kastellan_tests::{Kastellan, MB, TestCluster, block_on, wait_for, wait_until};
use serde_json::json;

use super::{LARGE, Migration, actions, assert_has, filled};

#[test]
#[ignore = "needs Kafka"]
fn slow_a_canary_goes_first_and_then_no_broker_has_more_moves_than_allowed() {
    let kafka = TestCluster::shared();
    // Large enough that Kafka's first burst does not copy each between two steps.
    let topic = filled(&kafka, &[[1, 2]; 7], 12 * MB);
    let settings = json!({
        "plan": topic.plan([[4, 2]; 7]), "canary": 1, "canary_wait": "1s",
        "max_moves_per_broker": 2, "throttle": { "initial": 5 * MB },
    });
    let migration = Migration::trigger(&kafka, "", &settings);
    let (mut most, mut shown) = (0, None);
    wait_until("the run to end", || {
        let (moving, run) = (kafka.moving().len(), migration.run());
        most = most.max(moving);
        let mut partitions = run["progress"]["partitions"].as_array().into_iter().flatten();
        if partitions.any(|partition| partition["bytes_done"].as_u64() > Some(0)) {
            shown = Some(run["progress"].clone());
        }
        !run["finished_at"].is_null()
    });
    let run = migration.wait_for("succeeded");
    assert_eq!((most, &run["report"]["moved"]), (2, &json!(7)));
    assert_has(&run["log"], "the canary moved");
    let moves = migration.server.items(&format!("/v1/runs/{}/moves", migration.id));
    let time = |at: usize, key: &str| {
        chrono::DateTime::parse_from_rfc3339(moves[at][key].as_str().unwrap()).unwrap()
    };
    assert!(time(1, "started_at") - time(0, "finished_at") >= chrono::TimeDelta::seconds(1), "{moves:#?}");
    let shown = shown.expect("no partition's progress was shown");
    assert!(shown["seconds_left"].is_u64() && shown["bytes_total"].as_u64() >= Some(84 * MB), "{shown:#}");
    assert_eq!((topic.replicas(), topic.leaders()), (vec![vec![4, 2]; 7], vec![4; 7]));
    let rollback = migration.server.http.get(&format!("/v1/runs/{}/files/rollback.json", migration.id));
    assert_eq!(rollback.status(200).json(), topic.plan([[1, 2]; 7]));
}

#[test]
#[ignore = "needs Kafka"]
fn log_dirs_are_honoured_for_a_new_replica_and_for_one_that_stays() {
    let kafka = TestCluster::with("--log-dirs 2");
    let topic = filled(&kafka, &[[1, 2]], 2 * MB);
    let ids = topic.ids();
    let storage = || block_on(kafka.admin().storage(Scope::Partitions(&ids))).unwrap();
    let dirs_of = |broker| {
        let storage = storage();
        let logs = storage.logs(&ids[0]).iter().filter(|log| log.broker == BrokerId(broker));
        logs.map(|log| storage.dirs[log.dir as usize].path.clone()).collect::<Vec<_>>()
    };
    let other = |broker| {
        let dirs = storage().dirs.into_iter().filter(|dir| dir.broker == BrokerId(broker));
        dirs.map(|dir| dir.path).rfind(|path| !dirs_of(broker).contains(path)).unwrap()
    };
    let wanted = [other(4), other(2)];
    let mut plan = topic.plan([[4, 2]]);
    plan["partitions"][0]["log_dirs"] = json!(wanted);
    let kastellan = Kastellan::new();
    kastellan.write("plan.json", plan.to_string());
    kastellan
        .run(&["run", "migrate", "--set", "plan=plan.json", "--bootstrap-server", kafka.bootstrap()])
        .success();
    assert_eq!([dirs_of(4), dirs_of(2)], wanted.map(|dir| vec![dir]));
    assert!(kafka.throttles().is_empty());
}

#[test]
#[ignore = "needs Kafka"]
fn the_rate_rises_with_a_reason_and_comes_back_when_another_tool_removes_it() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2]], 4 * LARGE);
    let throttle = json!({ "initial": MB, "max": 2 * MB });
    let settings = json!({ "plan": topic.plan([[4, 2]]), "throttle": throttle, "adjust_every": "2s" });
    let migration = Migration::trigger(&kafka, "", &settings);
    let rate = || kafka.throttles().get(&format!("broker 4: {}", keys::FOLLOWER_RATE)).cloned();
    wait_until("the rate to rise", || rate() == Some((2 * MB).to_string()));
    assert_has(&json!(actions(&migration.run(), "throttle")), "the broker is healthy");

    kafka.set_config(kastellan_model::ConfigResource::Broker(BrokerId(4)), keys::FOLLOWER_RATE, None);
    assert_eq!(wait_for("the rate to be put back", rate), (2 * MB).to_string());
    migration.hurry();
    migration.wait_for("succeeded");
    assert!(kafka.throttles().is_empty());
}

#[test]
#[ignore = "needs Kafka"]
fn a_move_that_its_own_traffic_would_outrun_is_never_started() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("hot", [[1, 2]]);
    let load = topic.load(MB);
    wait_until("the load to begin", || topic.bytes_on(1) > MB);
    let kastellan = Kastellan::new();
    kastellan.write("plan.json", topic.plan([[4, 2]]).to_string());
    let settings = ["--set", "plan=plan.json", "--set", "throttle.initial=200KB/s"];
    let output = kastellan.run(
        &[&["run", "migrate", "--json", "--bootstrap-server", kafka.bootstrap()], &settings[..]].concat(),
    );
    let run = output.exits(1).json();
    assert_has(&run["error"], "could never finish");
    assert_eq!((&run["actions"], topic.replicas()), (&json!([]), vec![vec![1, 2]]));
    load.finish();
}
