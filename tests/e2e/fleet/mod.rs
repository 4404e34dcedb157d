//! One server with several clusters.

use std::net::TcpListener;

use kastellan_tests::{Kastellan, wait_until};
use serde_json::{Value, json};

const ADMIN: &str = "admin-0123456789abcdef";
const EU: &str = "eu-0123456789abcdefghij";

/// In each cluster, one partition is not led by its first replica.
fn fleet(more: &str) -> Kastellan {
    let kastellan = Kastellan::new().env("KASTELLAN_CONFIG", Kastellan::CONFIG);
    let topics =
        json!([{"name": "orders", "partitions": [{"partition": 0, "replicas": [1, 2], "leader": 2}]}]);
    for (name, keys) in [("staging", ""), ("prod-eu", "approval = 'manual'"), ("prod-us", "")] {
        let snapshot = json!({"cluster_id": name, "brokers": [{"id": 1}, {"id": 2}], "topics": topics});
        kastellan.write(&format!("{name}.json"), snapshot.to_string());
        let cluster = format!("[clusters.{name}]\nsnapshot = '../{name}.json'\ndefault_jobs = false\n{keys}");
        kastellan.write(&format!("clusters/{name}.toml"), cluster);
    }
    let job = "[jobs.leaders]\npolicy = 'leader-rebalance'\nclusters = ['staging', 'prod-*']";
    kastellan.write(Kastellan::CONFIG, format!("include = 'clusters/*.toml'\n{more}\n{job}"));
    kastellan
}

fn column(list: &Value, key: &str) -> String {
    let cells = list["items"].as_array().unwrap().iter().map(|item| item[key].as_str().unwrap_or("-"));
    cells.collect::<Vec<_>>().join(" ")
}

/// A cluster on a port that nothing listens on.
fn dead(name: &str) -> String {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    format!("clusters.{name} = {{ bootstrap_servers = '{address}', default_jobs = false }}")
}

#[test]
fn a_job_goes_through_its_clusters_in_order_and_waits_where_one_requires_approval() {
    let tokens = format!(
        "tokens.admin = {{ secret = '{ADMIN}', role = 'admin' }}\n\
         tokens.eu = {{ secret = '{EU}', role = 'operator', clusters = 'prod-eu' }}"
    );
    let kastellan = fleet(&tokens);
    kastellan.run(&["check", "--no-secrets"]).success().says("on staging, then prod-eu, prod-us");
    let server = kastellan.serve();
    let (admin, eu) = (server.http.token(ADMIN), server.http.token(EU));
    eu.post("/v1/jobs/leaders/runs", Value::Null).status(403);
    assert_eq!(eu.get("/v1/jobs/leaders").status(200).json()["stages"], json!([["prod-eu"]]));

    let command = kastellan.spawn(&["jobs", "run", "leaders", "--wait", "--json"]);
    let states = || column(&admin.get("/v1/runs").json(), "state");
    wait_until("the approval", || states() == "queued awaiting-approval succeeded");
    kastellan.run(&["runs", "approve", "2", "--comment", "CHG-42 <b>"]).success();
    let runs = command.wait().success().json();
    assert_eq!(column(&runs, "cluster"), "staging prod-eu prod-us");
    assert_eq!(column(&runs, "approval_comment"), "- CHG-42 <b> -");

    let alone = eu.post("/v1/jobs/leaders/runs", json!({"cluster": "prod-eu"})).status(202).json();
    assert_eq!((&alone["cluster"], &alone["rollout"]), (&json!("prod-eu"), &Value::Null));
}

#[test]
fn with_no_server_a_failure_skips_the_clusters_after_it() {
    let kastellan = fleet(&dead("prod-asia"));
    let runs = kastellan.run(&["jobs", "run", "leaders", "--json"]).exits(1).json();
    assert_eq!(column(&runs, "state"), "succeeded failed skipped skipped");
    assert_eq!(runs["items"][3]["reason"], "run 2 on prod-asia failed");
}

#[test]
fn a_slot_starts_one_run_on_each_cluster() {
    let kastellan = fleet("jobs.often = { policy = 'audit', clusters = '*', schedule = '*/2 * * * * ?' }");
    let server = kastellan.serve();
    wait_until("a slot", || server.items("/v1/runs?state=succeeded").len() >= 3);
    let runs = server.items("/v1/runs");
    let of_slot = runs.iter().rev().filter(|run| run["slot"] == runs.last().unwrap()["slot"]);
    assert_eq!(column(&json!({"items": of_slot.collect::<Vec<_>>()}), "cluster"), "prod-eu prod-us staging");
}

#[test]
fn status_and_freeze_work_across_clusters_with_a_server_and_without() {
    let kastellan = fleet(&dead("prod-asia"));
    let health = || column(&kastellan.run(&["status", "--live", "--json"]).success().json(), "health");
    assert_eq!(health(), "unreachable healthy healthy healthy");
    let server = kastellan.serve();
    assert_eq!(health(), "unreachable healthy healthy healthy");
    kastellan.run(&["findings"]).success().says("cluster prod-asia cannot be read");
    kastellan.run(&["clusters", "list"]).success().says("unreachable");

    kastellan.run(&["freeze"]).exits(2).says("choose a cluster");
    kastellan.run(&["freeze", "--cluster", "pord-*"]).exits(2).says("there is no cluster");
    kastellan.run(&["run", "audit", "--cluster", "stag*"]).exits(2).says("not a pattern");
    let frozen = kastellan.run(&["freeze", "--cluster", "prod-*", "--json"]).success().json();
    assert_eq!(column(&frozen, "name"), "prod-asia prod-eu prod-us");
    kastellan.run(&["freeze", "--all", "--cluster", "staging"]).exits(2);
    server.stop();
    assert_eq!(kastellan.run(&["status"]).success().stdout.matches("frozen: by").count(), 3);
    assert_eq!(
        column(&kastellan.run(&["unfreeze", "--all", "--json"]).success().json(), "frozen"),
        "- - - -"
    );
}

#[test]
fn a_restored_backup_is_released_one_cluster_at_a_time_and_a_dead_one_holds_up_no_other() {
    let kastellan = fleet(&dead("gone"));
    kastellan.run(&["freeze", "--cluster", "staging"]).success();
    kastellan.run(&["backup", "backup.db"]).success();
    let kastellan = kastellan.env("KASTELLAN_DATA_DIR", "restored");
    kastellan.run(&["restore", "backup.db"]).success();
    let held = || {
        let clusters = kastellan.run(&["clusters", "list", "--json"]).success().json();
        let held = clusters["items"].as_array().unwrap().iter().filter(|it| it["frozen"].is_string());
        column(&json!({ "items": held.collect::<Vec<_>>() }), "name")
    };
    kastellan.run(&["unfreeze", "--cluster", "staging"]).success();
    assert_eq!(held(), "gone prod-eu prod-us");
    kastellan.run(&["jobs", "run", "leaders", "--cluster", "staging"]).success();
    kastellan.run(&["unfreeze", "--cluster", "prod-*"]).success();
    assert_eq!(held(), "gone");
}
