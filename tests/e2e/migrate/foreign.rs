//! `reassign --verify` and `--cancel` on what Kafka's own tool has started: each change is a run.

use kastellan_model::{BrokerId, Cluster, Scope, keys};
use kastellan_tests::{Kastellan, MB, Output, TestCluster, TestTopic, block_on, wait_until};
use serde_json::{Value, json};

use super::{CRAWL, LARGE, Migration, filled};

/// An installation with no config and no server, and a reassignment file.
struct Operator<'a> {
    kafka: &'a TestCluster,
    kastellan: Kastellan,
    file: String,
}

impl<'a> Operator<'a> {
    fn new(kafka: &'a TestCluster, plan: &Value) -> Self {
        let kastellan = Kastellan::new();
        let file = kastellan.write("plan.json", plan.to_string()).to_str().unwrap().to_owned();
        Self { kafka, kastellan, file }
    }

    fn run(&self, words: &[&str]) -> Output {
        self.kastellan.run(&[words, &["--bootstrap-server", self.kafka.bootstrap()]].concat())
    }

    fn reassign(&self, action: &str) -> Output {
        self.run(&["reassign", action, "--reassignment-json-file", &self.file])
    }

    fn execute_with_kafkas_tool(&self, throttle_flag: &str, rate: u64) {
        let words = ["reassign", "--execute", "--additional", "--reassignment-json-file", &self.file];
        self.kafka.tool(&[&words[..], &[throttle_flag, &rate.to_string()]].concat()).success();
    }

    /// Of each run, oldest first.
    fn journal(&self) -> Vec<Vec<Value>> {
        let runs = self.run(&["runs", "list", "--json"]).success().json();
        let actions = |run: &Value| {
            let shown = self.run(&["runs", "show", run["id"].as_str().unwrap(), "--json"]).success().json();
            shown["actions"].as_array().unwrap().clone()
        };
        runs["items"].as_array().unwrap().iter().rev().map(actions).collect()
    }
}

/// Where broker 1 keeps partition 0, and where it is copying it to.
fn dirs(topic: &TestTopic<'_>) -> [Option<String>; 2] {
    let storage = block_on(topic.cluster().admin().storage(Scope::Partitions(&topic.ids()))).unwrap();
    [false, true].map(|future| storage.dir_of(&topic.id(0), BrokerId(1), future).map(str::to_owned))
}

fn plan_for_the_other_dir(topic: &TestTopic<'_>) -> Value {
    let storage = block_on(topic.cluster().admin().storage(Scope::Nothing)).unwrap();
    let [now, _] = dirs(topic);
    let other = storage.dirs.iter().find(|dir| dir.broker.0 == 1 && Some(&dir.path) != now.as_ref()).unwrap();
    let mut plan = topic.plan([[1, 2]]);
    plan["partitions"][0]["log_dirs"] = json!([other.path, "any"]);
    plan
}

#[test]
#[ignore = "needs Kafka"]
fn verify_journals_what_it_clears_but_not_under_a_freeze_and_starts_no_run_for_nothing() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2]], MB);
    let operator = Operator::new(&kafka, &topic.plan([[4, 2]]));
    operator.reassign("--verify").success().says("Clearing broker-level throttles on brokers 1,2,3,4");
    assert!(!operator.kastellan.data_dir().exists());

    operator.execute_with_kafkas_tool("--throttle", 9 * MB);
    wait_until("the move to end", || topic.replicas() == [[4, 2]] && kafka.moving().is_empty());
    let left = kafka.throttles();
    operator.run(&["freeze", "--reason", "the sale"]).success();
    let refused = operator.reassign("--verify").success().says("is completed.").says("the sale");
    assert!(!refused.stdout.contains("Clearing") && kafka.throttles() == left && !left.is_empty());

    operator.run(&["unfreeze"]).success();
    for _ in 0..2 {
        operator.reassign("--verify").success().says("Clearing topic-level throttles");
    }
    assert!(kafka.throttles().is_empty());
    let [actions] = &operator.journal()[..] else { panic!("{:?}", operator.journal()) };
    let mut removed: Vec<_> = actions.iter().map(|action| action["before"].as_str().unwrap()).collect();
    let mut expected: Vec<_> = left.values().map(String::as_str).collect();
    removed.sort_unstable();
    expected.sort_unstable();
    assert_eq!(removed, expected);
    assert!(actions.iter().all(|action| action["outcome"] == "applied" && action["after"].is_null()));
}

#[test]
#[ignore = "needs Kafka"]
fn cancel_is_journaled_but_refused_under_a_freeze() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2]], 2 * LARGE);
    let operator = Operator::new(&kafka, &topic.plan([[4, 2]]));
    operator.execute_with_kafkas_tool("--throttle", CRAWL);
    let throttles = kafka.throttles();
    operator.run(&["freeze", "--reason", "the sale"]).success();
    operator.reassign("--cancel").exits(1).says("the sale");
    assert_eq!((kafka.moving(), kafka.throttles()), (topic.ids(), throttles));

    operator.run(&["unfreeze"]).success();
    operator.reassign("--cancel").success().says("Successfully cancelled partition reassignment for:");
    assert!(kafka.moving().is_empty() && kafka.throttles().is_empty());
    let [cancels, removals] = &operator.journal()[..] else { panic!("{:?}", operator.journal()) };
    assert_eq!(
        (&cancels[0]["kind"], &cancels[0]["subject"]),
        (&json!("cancel"), &json!(topic.id(0).to_string()))
    );
    assert!(removals.iter().any(|action| action["before"] == json!(CRAWL.to_string())));
}

#[test]
#[ignore = "needs Kafka"]
fn neither_changes_a_cluster_that_another_kastellan_holds() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2]], 2 * LARGE);
    let plan = topic.plan([[4, 2]]);
    let operator = Operator::new(&kafka, &plan);
    let holder = Migration::under_way(&kafka, json!({"plan": plan}));
    holder.server.kill();
    let throttles = kafka.throttles();
    operator.reassign("--cancel").exits(1).says("held by another Kastellan");
    assert_eq!(kafka.moving(), topic.ids());

    // Its claim and its throttles outlast its move.
    kafka
        .tool(&["reassign", "--cancel", "--preserve-throttles", "--reassignment-json-file", &operator.file])
        .success();
    wait_until("the move to be cancelled", || kafka.moving().is_empty());
    operator.reassign("--verify").success().says("rather than 4,2.").says("held by another Kastellan");
    assert!(kafka.throttles() == throttles && !throttles.is_empty());
    assert!(operator.journal().concat().is_empty());
}

#[test]
#[ignore = "needs Kafka"]
fn a_move_between_directories_keeps_its_throttle_until_it_is_cancelled() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2]], 2 * LARGE);
    let (at_first, operator) = (dirs(&topic), Operator::new(&kafka, &plan_for_the_other_dir(&topic)));
    operator.execute_with_kafkas_tool("--replica-alter-log-dirs-throttle", CRAWL);
    operator.reassign("--verify").success().says("-1 is still in progress.");
    // A file that names no directory does not show the copy, which needs its throttle all the same.
    let unrelated = Operator::new(&kafka, &topic.plan([[1, 2]]));
    unrelated.reassign("--verify").success().says("is completed.");
    assert!(kafka.throttles().keys().any(|key| key.ends_with(keys::LOG_DIR_RATE)));
    assert!(!unrelated.kastellan.data_dir().exists());

    operator.reassign("--cancel").success().says("Successfully started moving log directory to");
    wait_until("the copy to be gone", || dirs(&topic) == at_first);
    assert!(kafka.throttles().is_empty());
}

#[test]
#[ignore = "needs Kafka"]
fn the_current_assignment_names_directories_as_kafkas_tool_does_and_so_rolls_back() {
    let kafka = TestCluster::shared();
    let topic = filled(&kafka, &[[1, 2]], MB);
    let (at_first, operator) = (dirs(&topic), Operator::new(&kafka, &plan_for_the_other_dir(&topic)));
    let current = |output: Output| -> Value {
        serde_json::from_str(output.success().stdout.lines().find(|line| line.starts_with('{')).unwrap())
            .unwrap()
    };
    let topics = json!({"version": 1, "topics": [{"topic": topic.name}]}).to_string();
    let topics = operator.kastellan.write("topics.json", topics);
    let generate = [
        "reassign",
        "--generate",
        "--topics-to-move-json-file",
        topics.to_str().unwrap(),
        "--broker-list",
        "3,4",
    ];
    let rollback = current(operator.run(&generate));
    assert_eq!(rollback["partitions"][0]["log_dirs"][0], json!(at_first[0]));
    let theirs = current(kafka.tool(&generate));
    // Before 4.2, Kafka's tool prints `any`.
    assert!(rollback == theirs || theirs["partitions"][0]["log_dirs"] == json!(["any", "any"]), "{theirs}");

    assert_eq!(current(operator.reassign("--execute")), rollback);
    assert_ne!(dirs(&topic), at_first);
    Operator::new(&kafka, &rollback).reassign("--execute").success();
    assert_eq!(dirs(&topic), at_first);
}
