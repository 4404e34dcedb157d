//! The HTTP API of a real server, over simulated clusters: what is tested here does not depend on Kafka.

mod findings;
mod guards;
mod operating;
mod reassignments;
mod reloading;
mod removal;
mod retries;
mod routes;
mod tokens;

use kastellan_tests::{Kastellan, Response, repository};
use serde_json::{Value, json};

/// Keeps a run queued for as long as a test lasts.
const FAR_OFF: &str = "2999-01-01T00:00:00Z";

const COMMON: &str = r#"
[clusters.a]
snapshot = "cluster.json"
default_jobs = false

[clusters.b]
snapshot = "cluster.json"
default_jobs = false

[jobs.leaders]
policy = "leader-rebalance"
cluster = "a"
trigger_settings = ["topics"]

[jobs.reviewed]
policy = "leader-rebalance"
cluster = "b"
approval = "second-person"
"#;

/// Two clusters, in each of which broker 2 leads three partitions that prefer broker 1.
fn kastellan(config: &str) -> Kastellan {
    let kastellan = Kastellan::new();
    let partition = |id| json!({"partition": id, "replicas": [1, 2], "leader": 2, "size_bytes": 1_000});
    let snapshot = json!({
        "version": 1,
        "brokers": [{"id": 1}, {"id": 2}, {"id": 3}],
        "topics": [{"name": "orders", "partitions": ([0, 1, 2].map(partition))}],
    });
    kastellan.write("cluster.json", snapshot.to_string());
    std::fs::create_dir(kastellan.dir().join("policies")).unwrap();
    configure(&kastellan, config);
    kastellan
}

fn configure(kastellan: &Kastellan, config: &str) {
    kastellan.write(Kastellan::CONFIG, format!("policy_dir = 'policies'\n{config}\n{COMMON}"));
}

fn hostile() -> Vec<u8> {
    std::fs::read(repository("policies/dist/fixtures/hostile.wasm")).unwrap()
}

fn plan() -> Value {
    json!({"version": 1, "partitions": [{"topic": "orders", "partition": 0, "replicas": [3, 2]}]})
}

fn secret(token: &str) -> String {
    format!("{token}-0123456789abcdef")
}

fn token(name: &str, role: &str, more: &str) -> String {
    format!("[tokens.{name}]\nsecret = '{}'\nrole = '{role}'\n{more}\n", secret(name))
}

/// Asserts that the answer is a problem document with this status, whose detail has these words.
#[track_caller]
fn refused(response: Response, status: u16, words: &str) {
    let response = response.status(status);
    assert_eq!(response.header("content-type"), Some("application/problem+json"));
    let problem = response.json();
    assert_eq!(problem["status"], status);
    assert!(problem["detail"].as_str().unwrap().contains(words), "no {words:?} in {problem}");
}

fn column(items: &[Value], key: &str) -> Value {
    items.iter().map(|item| item[key].clone()).collect()
}
