//! Pausing, cancelling, rolling back, preempting, approving, and windows.

use chrono::{Duration, Timelike, Utc};
use kastellan_model::keys;
use kastellan_tests::{MB, TestCluster, wait_until};
use serde_json::{Value, json};

use super::{CRAWL, LARGE, Migration, actions, assert_has, filled};

#[test]
#[ignore = "needs Kafka"]
fn a_paused_run_starts_nothing_and_its_rollback_puts_everything_back() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2]; 2], LARGE);
    let migration =
        Migration::under_way(&kafka, json!({ "plan": topic.plan([[4, 2]; 2]), "max_moves_per_broker": 1 }));
    migration.post("pause", Value::Null);
    migration.hurry();
    wait_until("the move in flight to end and the throttle to go", || {
        kafka.moving().is_empty() && kafka.throttles().is_empty()
    });
    assert_eq!(actions(&migration.wait_for("paused"), "reassign").len(), 1);

    migration.post("resume", Value::Null);
    migration.wait_for("succeeded");
    assert_eq!(topic.replicas(), [[4, 2]; 2]);

    let id = migration.post("rollback", Value::Null)["id"].as_str().unwrap().to_owned();
    let rollback = Migration { id, ..migration };
    rollback.hurry();
    rollback.wait_for("succeeded");
    assert_eq!((topic.replicas(), topic.leaders()), (vec![vec![1, 2]; 2], vec![1; 2]));
    assert!(kafka.throttles().is_empty());
}

#[test]
#[ignore = "needs Kafka"]
fn a_cancelled_run_leaves_each_partition_on_its_replicas_in_their_order() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2], [1, 3]], LARGE);
    let before = kafka.overrides();
    let migration = Migration::under_way(&kafka, json!({ "plan": topic.plan([[4, 2], [3, 4]]) }));
    migration.kastellan.run(&["runs", "cancel", &migration.id]).success();
    migration.wait_for("cancelled");
    assert_eq!((topic.replicas(), kafka.overrides()), (vec![vec![1, 2], vec![1, 3]], before));
}

#[test]
#[ignore = "needs Kafka"]
fn an_urgent_run_preempts_a_long_one_which_then_goes_on() {
    let kafka = TestCluster::shared();
    let (long, urgent) = (filled(&kafka, &[[1, 2]], 2 * LARGE), filled(&kafka, &[[1, 3]], MB));
    let migration = Migration::under_way(&kafka, json!({ "plan": long.plan([[4, 2]]) }));
    migration.kastellan.write("urgent.json", urgent.plan([[4, 3]]).to_string());
    migration.kastellan.run(&["run", "migrate", "--set", "plan=urgent.json", "--preempt"]).success();
    assert_eq!(urgent.replicas(), [[4, 3]]);
    assert_eq!(actions(&migration.run(), "cancel").len(), 1);

    migration.hurry();
    migration.wait_for("succeeded");
    assert_eq!(long.replicas(), [[4, 2]]);
    assert!(kafka.throttles().is_empty());
}

#[test]
#[ignore = "needs Kafka"]
fn a_job_that_needs_approval_shows_its_dry_run_and_changes_nothing_until_then() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2], [2, 1]], MB);
    let settings = json!({ "plan": topic.plan([[4, 2], [4, 2]]) });
    let migration = Migration::trigger(&kafka, "approval = \"manual\"", &settings);
    let run = migration.wait_for("awaiting-approval");
    assert_eq!((&run["preview"]["action_counts"]["reassign"], &run["actions"]), (&json!(2), &json!([])));
    assert!(run["preview"]["bytes_to_copy"].as_u64() >= Some(2 * MB));
    assert!(kafka.throttles().is_empty() && topic.replicas() == [[1, 2], [2, 1]]);

    migration.post("approve", Value::Null);
    migration.wait_for("succeeded");
    assert_eq!((topic.replicas(), topic.leaders()), (vec![vec![4, 2]; 2], vec![4; 2]));
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_closing_window_slows_the_move_in_flight_and_the_next_window_finishes_the_rest() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2]; 2], 4 * LARGE);
    let closes = (Utc::now() + Duration::seconds(75)).with_second(0).unwrap();
    let at = |minutes| (closes + Duration::minutes(minutes)).format("%H:%M");
    let windows =
        format!("timezone = \"UTC\"\nwindows = [\"{}-{}\", \"{}-{}\"]", at(-60), at(0), at(1), at(60));
    let throttle = json!({ "initial": MB, "min": CRAWL });
    let settings =
        json!({ "plan": topic.plan([[4, 2]; 2]), "max_moves_per_broker": 1, "throttle": throttle });
    let migration = Migration::trigger(&kafka, &windows, &settings);
    migration.wait_until_copying();

    let rate = || kafka.throttles().get(&format!("broker 4: {}", keys::FOLLOWER_RATE)).cloned();
    wait_until("the rate to drop", || rate() == Some(CRAWL.to_string()));
    assert_has(&json!(actions(&migration.run(), "throttle")), "the window closed");
    migration.hurry();
    let run = migration.wait_for("succeeded");
    let second: chrono::DateTime<Utc> = actions(&run, "reassign")[1]["at"].as_str().unwrap().parse().unwrap();
    assert!(second.timestamp() >= closes.timestamp() + 60, "the second move began at {second}");
    assert_eq!(topic.replicas(), [[4, 2]; 2]);
}
