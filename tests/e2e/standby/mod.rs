//! Servers that share a PostgreSQL database.

mod moving;
mod on_kafka;
mod serving;

use kastellan_tests::{Kastellan, Server, wait_for};
use serde_json::json;

/// A simulated cluster, and a job that ends at once.
const SIMULATED: &str = "jobs.elect = { policy = 'leader-rebalance' }\n\
                         clusters.test = { snapshot = 'cluster.json', default_jobs = false }";

/// One machine. The URL is in its environment.
fn machine(url: &str, rest: &str) -> Kastellan {
    let machine = Kastellan::new().env("DATABASE_URL", url).env("KASTELLAN_CONFIG", Kastellan::CONFIG);
    configure(&machine, &format!("database = {{ env = 'DATABASE_URL' }}\n{rest}"));
    machine
}

fn configure(machine: &Kastellan, config: &str) {
    let topics = json!([{"name": "orders", "partitions": [{"partition": 0, "replicas": [1]}]}]);
    machine.write("cluster.json", json!({"brokers": [{"id": 1}], "topics": topics}).to_string());
    machine.write(Kastellan::CONFIG, config);
}

fn is_ready(server: &Server) -> bool {
    server.http.get("/readyz").code == 200
}

/// Waits until it leads.
fn lead(machine: &Kastellan) -> Server {
    let server = machine.serve();
    leader([&server]);
    server
}

fn leader<const N: usize>(servers: [&Server; N]) -> usize {
    wait_for("a leader", || servers.iter().position(|server| is_ready(server)))
}
