//! Moves between two directories of one broker.

use chrono::{Duration, Timelike, Utc};
use kastellan_model::{BrokerId, Cluster, ClusterWriter, Scope, Storage, keys};
use kastellan_tests::{Kastellan, MB, TestCluster, TestTopic, block_on, wait_until};
use serde_json::{Value, json};

use super::{CRAWL, LARGE, Migration, assert_has, filled};

/// More than Kafka's first burst and a test's time at [`CRAWL`]. With no throttle it is copied in a second or two.
const SIZE: u64 = LARGE + 15 * MB;

/// Broker 1's replica of a topic's only partition.
struct Replica<'a> {
    topic: TestTopic<'a>,
    from: String,
    to: String,
}

impl<'a> Replica<'a> {
    fn new(kafka: &'a TestCluster, bytes: u64) -> Self {
        let topic = filled(kafka, &[[1, 2]], bytes);
        let storage = storage(&topic);
        let from = storage.dir_of(&topic.id(0), BrokerId(1), false).unwrap().to_owned();
        let to = storage.dirs.into_iter().find(|dir| dir.broker.0 == 1 && dir.path != from).unwrap().path;
        Self { topic, from, to }
    }

    fn plan(&self) -> Value {
        let mut plan = self.topic.plan([[1, 2]]);
        plan["partitions"][0]["log_dirs"] = json!([self.to, "any"]);
        plan
    }

    /// Its directory, and the one that it is being copied to.
    fn dirs(&self) -> [Option<String>; 2] {
        let storage = storage(&self.topic);
        [false, true].map(|future| storage.dir_of(&self.topic.id(0), BrokerId(1), future).map(str::to_owned))
    }

    fn rests_in(&self, dir: &str) -> bool {
        self.dirs() == [Some(dir.to_owned()), None]
    }

    fn is_copied_at(&self, rate: u64) -> bool {
        let set = self.topic.cluster().throttles().remove(&format!("broker 1: {}", keys::LOG_DIR_RATE));
        set == Some(rate.to_string()) && self.dirs()[1].as_ref() == Some(&self.to)
    }
}

fn storage(topic: &TestTopic) -> Storage {
    block_on(topic.cluster().admin().storage(Scope::Partitions(&topic.ids()))).unwrap()
}

impl Migration {
    /// They come a second apart while data is being copied.
    fn wait_for_three_steps(&self) {
        let steps = self.run()["steps"].as_u64().unwrap();
        self.wait_until("three more steps", |run| run["steps"].as_u64() > Some(steps + 2));
    }
}

#[test]
#[ignore = "needs Kafka"]
fn it_stays_throttled_in_a_pause_and_in_a_freeze_and_a_cancel_stops_it() {
    let kafka = TestCluster::with("--log-dirs 2");
    let (replica, before) = (Replica::new(&kafka, SIZE), kafka.overrides());
    let migration = Migration::under_way(&kafka, json!({ "plan": replica.plan() }));
    migration.post("pause", Value::Null);
    migration.wait_for_three_steps();
    assert!(replica.is_copied_at(CRAWL));

    migration.kastellan.run(&["freeze"]).success();
    migration.post("resume", Value::Null);
    migration.wait_until_it_says("is frozen");
    migration.wait_for_three_steps();
    assert!(replica.is_copied_at(CRAWL));

    migration.post("cancel", Value::Null);
    migration.wait_for("cancelled");
    assert!(replica.rests_in(&replica.from), "{:?}", replica.dirs());
    assert_eq!(kafka.overrides(), before);
}

#[test]
#[ignore = "needs Kafka"]
fn its_dry_run_shows_the_bytes_and_the_time_and_a_rollback_undoes_it() {
    let kafka = TestCluster::with("--log-dirs 2");
    let (replica, before) = (Replica::new(&kafka, 9 * MB), kafka.overrides());
    let kastellan = Kastellan::on(&kafka, "").env("KASTELLAN_CONFIG", Kastellan::CONFIG);
    kastellan.write("plan.json", replica.plan().to_string());
    let migrate = |more: &[&str]| {
        kastellan
            .run(&[&["run", "migrate", "--json", "--set", "plan=plan.json"], more].concat())
            .success()
            .json()
    };

    let preview = migrate(&["--set", "throttle=100KB/s", "--dry-run"])["preview"].take();
    let bytes = replica.topic.bytes_on(1);
    assert_eq!(preview["bytes_to_copy"], bytes);
    let least_secs = bytes as f64 / 100e3;
    assert!(
        (least_secs..least_secs * 1.2).contains(&preview["duration_secs"].as_f64().unwrap()),
        "{preview}"
    );
    assert!(replica.rests_in(&replica.from));

    let run = migrate(&[]);
    assert!(replica.rests_in(&replica.to), "{:?}", replica.dirs());
    kastellan.run(&["runs", "rollback", run["id"].as_str().unwrap()]).success();
    assert!(replica.rests_in(&replica.from), "{:?}", replica.dirs());
    assert_eq!(kafka.overrides(), before);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_it_gives_way_to_an_urgent_run_and_is_left_alone_once_another_tool_has_cancelled_it() {
    let kafka = TestCluster::with("--log-dirs 2");
    let (replica, urgent) = (Replica::new(&kafka, SIZE), filled(&kafka, &[[2, 3]], MB));
    let migration = Migration::under_way(&kafka, json!({ "plan": replica.plan() }));
    migration.kastellan.write("urgent.json", urgent.plan([[4, 3]]).to_string());
    migration.kastellan.run(&["run", "migrate", "--set", "plan=urgent.json", "--preempt"]).success();
    wait_until("the copy to start again", || replica.is_copied_at(CRAWL));
    assert_eq!(super::actions(&migration.run(), "cancel").len(), 1);

    migration.wait_for_three_steps();
    block_on(kafka.admin().set_log_dir(&replica.topic.id(0), BrokerId(1), &replica.from)).unwrap();
    assert_has(&migration.wait_for("failed")["error"], "another tool cancelled");
    assert!(replica.rests_in(&replica.from) && kafka.throttles().is_empty());
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_closing_window_slows_it() {
    let kafka = TestCluster::with("--log-dirs 2");
    let replica = Replica::new(&kafka, 3 * SIZE);
    let closes = (Utc::now() + Duration::seconds(75)).with_second(0).unwrap();
    let opens = closes - Duration::hours(1);
    let windows =
        format!("timezone = \"UTC\"\nwindows = [\"{}-{}\"]", opens.format("%H:%M"), closes.format("%H:%M"));
    let settings = json!({ "plan": replica.plan(), "throttle": { "initial": MB, "min": CRAWL } });
    let migration = Migration::trigger(&kafka, &windows, &settings);
    wait_until("the rate to drop", || replica.is_copied_at(CRAWL));
    migration.wait_for_three_steps();
    assert!(replica.is_copied_at(CRAWL));

    migration.hurry();
    migration.wait_for("succeeded");
    assert!(replica.rests_in(&replica.to) && kafka.throttles().is_empty());
}
