//! The health watch, the shipped event jobs, and the shipped alert rules in a real Prometheus.

use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use kastellan_tests::{Http, Kastellan, Process, Receiver, Server, TestCluster, repository, wait_until};
use serde_json::{Value, json};

/// Prints how long it took.
fn wait_for_finding(server: &Server, code: &str, is_open: bool) {
    let began = Instant::now();
    wait_until(&format!("{code} to be {}", if is_open { "open" } else { "resolved" }), || {
        server.items("/v1/clusters/test/findings").iter().any(|it| it["code"] == code) == is_open
    });
    println!("{code} open: {is_open}, after {:.1?}", began.elapsed());
}

/// The jobs as they are shipped, with seconds in place of their minutes.
fn serve_event_jobs(kafka: &TestCluster) -> (Kastellan, Server) {
    let jobs = std::fs::read_to_string(repository("dist/event-jobs.toml")).unwrap();
    let jobs = jobs.replace("\"30m\"", "\"8s\"").replace("\"25m\"", "\"1s\"").replace("\"15m\"", "\"1s\"");
    let kastellan = Kastellan::new();
    let cluster =
        format!("[clusters.test]\nbootstrap_servers = {:?}\nsample_every = '2s'", kafka.bootstrap());
    kastellan.write(Kastellan::CONFIG, jobs.replace("m\"\n", "s\"\n") + &cluster);
    let server = kastellan.serve();
    wait_until("the first look", || server.http.get("/metrics").body.contains("kastellan_dead_brokers{"));
    (kastellan, server)
}

/// Gives its report.
fn wait_for_run(server: &Server, job: &str) -> Value {
    let runs = || server.items(&format!("/v1/runs?job={job}"));
    wait_until(&format!("a run of {job}"), || !runs().is_empty());
    let mut run = server.wait_for_state(runs()[0]["id"].as_str().unwrap(), "succeeded");
    assert_eq!(run["trigger"], "event");
    run["report"].take()
}

#[test]
#[ignore = "needs Kafka"]
fn a_stopped_broker_is_told_to_a_webhook_and_so_is_its_return() {
    let (kafka, receiver) = (TestCluster::shared(), Receiver::new());
    let filters = "events = ['finding', 'resolved']\nmin_severity = 'critical'";
    let _topic = kafka.topic("lone", [[4]]);
    let kastellan = Kastellan::on(&kafka, &receiver.config("pager", filters));
    let server = kastellan.serve();
    let next = |kind: &str| loop {
        let notice = receiver.answer(200).1;
        if notice["kind"] == kind && notice.to_string().contains("offline-partitions") {
            break;
        }
    };
    kastellan.run(&["run", "audit", "--set", "fail_on=critical"]).success();
    let outage = kafka.stop(4);
    next("finding");
    kastellan.run(&["findings"]).success().says("Broker 4 is down");
    kastellan
        .run(&["run", "audit", "--set", "fail_on=critical"])
        .exits(1)
        .says("\n  fail_on: 1 finding")
        .says("1 partition offline");
    drop(outage);
    next("resolved");
    wait_for_finding(&server, "broker-down", false);
}

#[test]
#[ignore = "needs Kafka"]
fn slow_the_shipped_jobs_demote_heal_and_fill() {
    let kafka = TestCluster::private("--log-dirs 2");
    let lists: Vec<[i32; 2]> = (0..12).map(|at| [at % 4 + 1, [2, 3, 4, 2][at as usize % 4]]).collect();
    let topic = kafka.topic("orders", &lists);
    topic.fill(100_000);
    let (_kastellan, server) = serve_event_jobs(&kafka);
    let holds = |broker: i32| topic.replicas().concat().contains(&broker);

    let stutter = kafka.slow(4, Duration::from_millis(300), Duration::from_millis(200));
    wait_for_finding(&server, "slow-broker", true);
    wait_for_run(&server, "demote-slow-broker");
    wait_until("the demotion", || !topic.leaders().contains(&4));
    drop(stutter);
    wait_for_finding(&server, "slow-broker", false);
    wait_until("the same leaders as before", || topic.replicas() == lists && topic.leaders().contains(&4));

    let failed = kafka.fail_log_dir(4, &kafka.log_dir(4, 2));
    wait_for_finding(&server, "failed-log-dir", true);
    wait_for_run(&server, "heal-failed-disk");
    wait_until("whole partitions", || {
        topic.partitions().iter().all(|it| it.isr.len() == 2 && it.offline.is_empty())
    });
    std::mem::forget(failed);

    kafka.script(&["add", "5"]).success();
    let report = wait_for_run(&server, "fill-new-broker");
    assert!(holds(5), "{report:#}");

    kafka.script(&["kill", "5"]).success();
    wait_for_finding(&server, "broker-down", true);
    wait_for_run(&server, "heal-dead-broker");
    assert!(!holds(5) && topic.partitions().iter().all(|it| it.isr.len() == 2));
}

#[test]
#[ignore = "needs Kafka"]
fn slow_prometheus_fires_the_shipped_alerts_for_a_killed_broker_and_ends_them() {
    let kafka = TestCluster::shared();
    let _topic = kafka.topic_with("tight", [[3, 4]], &[("min.insync.replicas", "2")]);
    let kastellan = Kastellan::new();
    let cluster =
        format!("[clusters.test]\nbootstrap_servers = {:?}\nsample_every = '5s'", kafka.bootstrap());
    kastellan.write(Kastellan::CONFIG, cluster);
    let server = kastellan.serve();
    let rules = std::fs::read_to_string(repository("dist/alerts.yml")).unwrap();
    kastellan.write(
        "alerts.yml",
        rules.replace("for: 1m", "for: 1s").replace("for: 30s", "for: 1s").replace("for: 5m", "for: 1s"),
    );
    let scrape =
        json!({"job_name": "kastellan", "static_configs": [{"targets": [&server.url()["http://".len()..]]}]});
    let every = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
    kastellan.write(
        "prometheus.yml",
        json!({"global": every, "rule_files": ["alerts.yml"], "scrape_configs": [scrape]}).to_string(),
    );
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new("prometheus");
    command.current_dir(kastellan.dir()).args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]);
    command.arg(format!("--web.listen-address={address}"));
    let (_prometheus, api) = (Process::start(command), Http::new(format!("http://{address}")));
    let firing = || {
        let alerts =
            api.try_get("/api/v1/alerts").filter(|it| it.code == 200)?.json()["data"]["alerts"].take();
        let firing = alerts.as_array()?.iter().filter(|it| it["state"] == "firing");
        let names = firing.filter_map(|it| it["labels"]["alertname"].as_str()?.strip_prefix("Kafka"));
        Some(
            names
                .map(str::to_owned)
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect::<Vec<_>>(),
        )
    };
    wait_until("Prometheus, with no alert", || firing().is_some_and(|all| all.is_empty()));

    let outage = kafka.kill(4);
    wait_for_finding(&server, "broker-down", true);
    wait_for_finding(&server, "under-min-isr", true);
    wait_until("the alerts", || {
        firing().is_some_and(|all| all == ["BrokerDown", "UnderMinIsr", "UnderReplicated"])
    });
    outage.start();
    wait_for_finding(&server, "broker-down", false);
    wait_for_finding(&server, "under-min-isr", false);
    wait_until("the alerts to end", || firing().is_some_and(|all| all.is_empty()));
}
