//! Changes of the voters, judged by Kafka's own tool.

use kastellan_tests::{TestCluster, wait_until};

use super::configured;

/// The ids of the voters that have all of the log, or nearly.
fn working_voters(kafka: &TestCluster) -> Vec<i32> {
    let table = kafka.tool(&["metadata-quorum", "describe", "--replication"]).success().stdout;
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let voters = rows.filter(|row| matches!(row.last(), Some(&"Leader" | &"Follower")));
    let mut ids: Vec<i32> = voters
        .map(|row| if row[3].parse::<i64>().unwrap() < 10 { row[0].parse().unwrap() } else { -1 })
        .collect();
    ids.sort_unstable();
    ids
}

#[test]
#[ignore = "needs Kafka"]
fn a_static_quorum_says_why_its_voters_cannot_change() {
    let kafka = TestCluster::shared();
    let kastellan = configured(&kafka, "");
    kastellan.run(&["run", "voters", "--set", "voters=1,2"]).exits(1).says("the quorum is static");
    kastellan.run(&["run", "voters", "--set", "voters=1,2,3"]).success();
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_controllers_disk_and_the_active_controllers_host_are_replaced() {
    let kafka = TestCluster::private("--profile production --brokers 3");
    let topic = kafka.topic("steady", [[1, 2, 3]]);
    let (kastellan, load) = (configured(&kafka, ""), topic.load(50_000));
    let declare = |ids: &[i32], more: &[&str]| {
        let voters = format!("voters={}", ids.iter().map(i32::to_string).collect::<Vec<_>>().join(","));
        kastellan.run(&[&["run", "voters", "--set", &voters], more].concat())
    };
    let mut kept = kafka.dedicated_nodes();
    let active = kafka.active_controller();
    kept.retain(|&id| id != active);

    kafka.script(&["add", &kept[0].to_string()]).success();
    declare(&[11, 12, 13], &[]).success().says("add voter");
    wait_until("the new disk to vote", || working_voters(&kafka) == [11, 12, 13]);

    let endpoint = |id: i32| format!("endpoints.{id}=127.0.0.1:{}", kafka.port() + 13);
    declare(&[11, 12, 13, 3], &["--set", &endpoint(3)]).exits(1).says("it is a broker");
    let wanted = [kept[0], kept[1], 14];
    declare(&wanted, &["--set", &endpoint(14), "--set", "timeout=2s"]).exits(1).says("is not running");
    kafka.script(&["add", "14"]).success();
    let unused = format!("endpoints.14=127.0.0.1:{}", kafka.port() + 80);
    declare(&wanted, &["--set", &unused, "--set", "timeout=10s"]).exits(1).says("controller can reach");
    declare(&wanted, &["--set", &endpoint(14), "--dry-run"]).success();
    assert_eq!(working_voters(&kafka), [11, 12, 13]);
    declare(&wanted, &["--set", &endpoint(14)]).success();
    wait_until("the new host to vote", || working_voters(&kafka) == wanted);
    assert_eq!(load.finish().failed, 0);
}
