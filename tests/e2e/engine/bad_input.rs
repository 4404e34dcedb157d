//! Bad plans, and clusters that are absent or not the one that was meant.

use std::time::{Duration, Instant};

use kastellan_model::Cluster;
use kastellan_tests::{Kastellan, TestCluster, block_on};
use serde_json::json;
use tokio::net::TcpSocket;

use super::{MOVE_JOB, on_cluster};

/// Holds a port on which nothing listens.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

#[test]
fn a_command_gives_up_on_an_unreachable_cluster_within_15_seconds() {
    let (_held, closed) = closed_port();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_address = silent.local_addr().unwrap().to_string();
    // The first run may have to compile the policy, which is no part of the wait for the cluster.
    Kastellan::new().run(&["run", "leader-rebalance", "--bootstrap-server", &closed]).exits(1);

    let commands: [&[&str]; 4] =
        [&["run", "leader-rebalance"], &["snapshot"], &["status"], &["leases", "list"]];
    std::thread::scope(|scope| {
        for (address, cause) in [(&closed, "refused the connection"), (&silent_address, "did not answer")] {
            for command in commands {
                scope.spawn(move || {
                    let start = Instant::now();
                    let output = Kastellan::new().run(&[command, &["--bootstrap-server", address]].concat());
                    let output =
                        output.exits(1).says(&format!("cannot reach Kafka at {address}")).says(cause);
                    assert!(start.elapsed() < Duration::from_secs(15), "{:?} for {output}", start.elapsed());
                });
            }
        }
    });
}

#[test]
#[ignore = "needs Kafka"]
fn a_dead_cluster_does_not_hold_up_a_live_one() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("live", [[1, 2]]);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = format!("[clusters.dead]\nbootstrap_servers = \"{}\"", silent.local_addr().unwrap());
    let kastellan = Kastellan::on(&kafka, &dead);
    let server = kastellan.serve();

    let start = |cluster| server.start_run(json!({"policy": "leader-rebalance", "cluster": cluster}));
    server.wait_for_state(&start("test"), "succeeded");
    topic.reassign([[2, 1]]);
    let stuck: Vec<String> = (0..20).map(|_| start("dead")).collect();
    let live = server.wait_for_state(&start("test"), "succeeded");
    assert_eq!(topic.leaders(), [2]);

    let dead = server.wait_for_state(stuck.last().unwrap(), "failed");
    assert_eq!(dead["error"]["kind"], "cluster-unreachable");
    assert!(live["finished_at"].as_str() < dead["finished_at"].as_str(), "the live cluster's run came last");
}

#[test]
#[ignore = "needs Kafka"]
fn slow_a_server_outlasts_its_cluster_and_refuses_another_at_the_same_address() {
    let kafka = TestCluster::private("--brokers 1");
    let job = r#"
        [jobs.quota]
        policy = "quotas"
        cluster = "test"
        settings = { quotas = [{ user = "etl", producer_byte_rate = "5MB/s" }] }
    "#;
    let kastellan = Kastellan::on(&kafka, job);
    let quotas = |kafka: &TestCluster| block_on(kafka.admin().quotas()).unwrap().len();
    let outage = kafka.kill(1);
    let server = kastellan.serve();
    let run_until = |state| server.wait_for_state(&server.trigger("quota", json!(null)), state);
    assert_eq!(run_until("failed")["error"]["kind"], "cluster-unreachable");
    drop(outage);
    run_until("succeeded");
    assert_eq!(quotas(&kafka), 1);

    drop(kafka);
    let another = TestCluster::private("--brokers 1");
    let refused = run_until("failed");
    assert!(refused["error"].to_string().contains("leads to the cluster with id"), "{refused:#}");
    assert_eq!(quotas(&another), 0);
}

#[test]
#[ignore = "needs Kafka"]
fn a_bad_plan_is_refused_by_name_before_anything_changes() {
    let kafka = TestCluster::shared();
    let topic = kafka.topic("orders", [[1, 2], [1, 3]]);
    let before = kafka.overrides();
    let kastellan = Kastellan::on(&kafka, MOVE_JOB);
    let second = topic.id(1).to_string();
    let plans = [
        (topic.plan([[4, 2], [9, 3]]).to_string(), [&*second, "broker 9"]),
        (topic.plan([[4, 2], [3, 3]]).to_string(), ["partitions[1]", "broker 3"]),
        (topic.plan([[4, 2], [4, 3], [4, 2]]).to_string(), [&topic.id(2).to_string(), "no such partition"]),
        (topic.plan([[4, 2], [1, 4]]).to_string(), [&*second, "rack"]),
        (topic.plan([[4, 2]]).to_string().replace("]}]", "]]"), ["partitions[0]", "line 1"]),
    ]
    .map(|(plan, words)| (plan, words.map(str::to_owned)));
    for (plan, [place, cause]) in plans {
        kastellan.write("plan.json", plan);
        let output =
            on_cluster(&kastellan, &["run", "migrate", "--set", "plan=plan.json"]).says(&place).says(&cause);
        assert_ne!(output.code, Some(0), "{output}");
        assert_eq!((topic.replicas(), kafka.overrides()), (vec![vec![1, 2], vec![1, 3]], before.clone()));
    }
}
