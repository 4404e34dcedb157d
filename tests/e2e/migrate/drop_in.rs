//! `kastellan reassign` and `kastellan elect`, beside Kafka's own tools.

use kastellan_tests::{Kastellan, MB, Output, TestCluster, wait_until};
use serde_json::{Value, json};

use super::{CRAWL, LARGE, filled};

/// The same flags, for either tool.
struct Tools<'a> {
    kafka: &'a TestCluster,
    kastellan: Kastellan,
}

impl Tools<'_> {
    fn ours(&self, flags: &[&str]) -> Output {
        self.kastellan.run(&[flags, &["--bootstrap-server", self.kafka.bootstrap()]].concat())
    }

    fn file(&self, name: &str, text: impl ToString) -> String {
        self.kastellan.write(name, text.to_string()).to_str().unwrap().to_owned()
    }

    #[track_caller]
    fn agree(&self, flags: &[&str]) -> String {
        let (ours, theirs) = (self.ours(flags).success().stdout, self.kafka.tool(flags).success().stdout);
        assert_eq!(ours.trim_end(), theirs.trim_end(), "{flags:?}");
        ours
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .filter(|line| line.starts_with('{'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn replicas_in(plan: &Value) -> Vec<Vec<i32>> {
    let entries = plan["partitions"].as_array().unwrap().iter();
    entries.map(|entry| serde_json::from_value(entry["replicas"].clone()).unwrap()).collect()
}

#[test]
#[ignore = "needs Kafka"]
fn each_tool_executes_what_the_other_generates() {
    let kafka = TestCluster::shared();
    let tools = Tools { kafka: &kafka, kastellan: Kastellan::new() };
    let topic = filled(&kafka, &[[1, 2], [2, 1]], MB);
    let topics = tools.file("topics.json", json!({ "version": 1, "topics": [{ "topic": topic.name }] }));
    let generate =
        |brokers| ["reassign", "--generate", "--topics-to-move-json-file", &topics, "--broker-list", brokers];

    let theirs = kafka.tool(&generate("3,4")).success().stdout;
    let pasted = tools.file("pasted.txt", &theirs);
    let executed =
        tools.ours(&["reassign", "--execute", "--reassignment-json-file", &pasted, "--throttle", "9000000"]);
    let executed = executed
        .success()
        .says("Save this to use as the --reassignment-json-file option during rollback")
        .says("The inter-broker throttle limit was set to 9000000 B/s")
        .says(&format!("Successfully started partition reassignments for {},{}", topic.id(0), topic.id(1)));
    assert_eq!(topic.replicas(), replicas_in(&json_lines(&theirs)[1]));
    assert_eq!(replicas_in(&json_lines(&executed.stdout)[0]), [[1, 2], [2, 1]]);
    assert!(kafka.throttles().is_empty());

    let ours = tools.ours(&generate("1, 2")).success().stdout;
    let prose = |text: &str| {
        text.lines().filter(|line| !line.starts_with('{')).map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(prose(&ours), prose(&theirs));
    let dirs = |printed: &str| json_lines(printed)[0]["partitions"][0]["log_dirs"].clone();
    let theirs = dirs(&kafka.tool(&generate("1,2")).success().stdout);
    assert!(dirs(&ours)[0].as_str().unwrap().starts_with('/'), "{ours}");
    // Kafka's tool names the current directories from 4.2 on.
    assert!(theirs == dirs(&ours) || theirs == json!(["any", "any"]), "{ours}\n{theirs}");
    let proposed = tools.file("proposed.json", &json_lines(&ours)[1]);
    kafka
        .tool(&["reassign", "--execute", "--reassignment-json-file", &proposed, "--throttle", "9000000"])
        .success();
    wait_until("the moves to end", || topic.replicas() == replicas_in(&json_lines(&ours)[1]));
    assert!(!kafka.throttles().is_empty());
    let verify = ["reassign", "--verify", "--reassignment-json-file", &proposed];
    let verified = tools.ours(&verify).success().says("is completed.");
    assert!(kafka.throttles().is_empty());
    assert_eq!(verified.stdout, kafka.tool(&verify).success().stdout);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_both_tools_list_and_verify_a_running_move_alike_and_ours_cancels_it() {
    let kafka = TestCluster::shared();
    let tools = Tools { kafka: &kafka, kastellan: Kastellan::new() };
    let topic = filled(&kafka, &[[1, 2]], 2 * LARGE);
    let plan = tools.file("plan.json", topic.plan([[2, 4]]));
    let (crawl, cancelled) =
        (CRAWL.to_string(), format!("Successfully cancelled partition reassignment for: {}", topic.id(0)));
    let execute = ["reassign", "--execute", "--reassignment-json-file", &plan, "--throttle", &crawl];
    let cancel = ["reassign", "--cancel", "--reassignment-json-file", &plan];
    let verify = ["reassign", "--verify", "--reassignment-json-file", &plan, "--preserve-throttles"];

    let running = tools.kastellan.spawn(&[&execute[..], &["--bootstrap-server", kafka.bootstrap()]].concat());
    wait_until("our move to start", || !kafka.moving().is_empty());
    assert!(tools.agree(&["reassign", "--list"]).contains("replicas: 2,4,1. adding: 4. removing: 1."));
    assert!(tools.agree(&verify).contains("is still in progress."));
    tools.ours(&[&execute[..6], &["--additional"]].concat()).success().says("already carrying out");
    tools.ours(&verify[..4]).success();
    assert!(!kafka.throttles().is_empty());
    tools.ours(&cancel).success().says(&cancelled);
    running.wait().exits(1);
    assert!(topic.replicas() == [[1, 2]] && kafka.throttles().is_empty());
    assert!(tools.agree(&verify).contains("replica set is 1,2 rather than 2,4."));

    kafka.tool(&execute).success();
    tools.ours(&execute).exits(1).says("Cannot execute because there is an existing partition assignment.");
    tools.ours(&cancel).success().says(&cancelled);
    assert!(kafka.moving().is_empty() && kafka.throttles().is_empty());
    assert_eq!(tools.agree(&["reassign", "--list"]), "No partition reassignments found.\n");
}

#[test]
#[ignore = "needs Kafka"]
fn elect_prints_what_kafkas_tool_prints() {
    let kafka = TestCluster::shared();
    let tools = Tools { kafka: &kafka, kastellan: Kastellan::new() };
    let topic = kafka.topic("led", [[1, 2], [2, 3]]);
    let entry = |partition| json!({ "topic": topic.name, "partition": partition });
    let file = tools.file("election.json", json!({ "partitions": [entry(0), entry(1)] }));
    let flags = ["elect", "--election-type", "PREFERRED", "--path-to-json-file", &file];

    topic.reassign([[2, 1]]);
    let ours = tools.ours(&flags).success().stdout;
    assert_eq!(topic.leaders(), [2, 2]);
    topic.reassign([[1, 2]]);
    assert_eq!(ours, kafka.tool(&flags).success().stdout);
    tools.agree(&["elect", "--election-type", "preferred", "--topic", &topic.name, "--partition", "1"]);

    topic.reassign([[2, 1], [3, 2]]);
    tools.ours(&["elect", "--all-topic-partitions"]).success().says(&format!(
        "{}, {}",
        topic.id(0),
        topic.id(1)
    ));
    assert_eq!(topic.leaders(), [2, 3]);
    let unknown = tools.ours(&["elect", "--topic", &topic.name, "--partition", "9"]);
    unknown
        .exits(1)
        .says(&format!("Error completing leader election (PREFERRED) for partition: {}", topic.id(9)));
}
