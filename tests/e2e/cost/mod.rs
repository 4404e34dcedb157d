//! What input, clients and a full disk can cost, and what still works meanwhile.

mod crowds;
mod files;
mod full_disk;
mod memory;
mod text;

use std::net::TcpListener;
use std::process::Command;

use kastellan_tests::{Http, Kastellan, MB, Process, Server, wait_until};
use serde_json::{Value, json};

/// Three brokers, of which the third is empty. The job `reviewed` has leaders to elect.
fn simulated(config: &str) -> Kastellan {
    let kastellan = Kastellan::new();
    let partition = |id| json!({"partition": id, "replicas": [1, 2], "leader": 2, "size_bytes": 500 * MB});
    let snapshot = json!({
        "brokers": ([1, 2, 3].map(|id| json!({"id": id, "disk_bytes": 100_000 * MB}))),
        "topics": [{"name": "orders", "partitions": ([0, 1, 2].map(partition))}],
    });
    kastellan.write("cluster.json", snapshot.to_string());
    let common = "[clusters.test]\nsnapshot = 'cluster.json'\ndefault_jobs = false\n\
                  [jobs.reviewed]\npolicy = 'leader-rebalance'\napproval = 'manual'";
    kastellan.write(Kastellan::CONFIG, format!("{config}\n{common}"));
    kastellan.env("KASTELLAN_CONFIG", Kastellan::CONFIG)
}

/// A request for a run that outlasts any test.
fn slow_migration(plan: Value) -> Value {
    json!({"policy": "migrate", "settings": {"plan": plan, "throttle": "1MiB/s"}})
}

fn plan() -> Value {
    json!({"partitions": [{"topic": "orders", "partition": 0, "replicas": [3, 2]}]})
}

/// The command, as the arguments of a program that sets its surroundings up.
fn under(wrapper: &[&str], kastellan: &Kastellan, arguments: &[&str]) -> Command {
    let (inner, mut outer) = (kastellan.command(arguments), Command::new(wrapper[0]));
    outer.args(&wrapper[1..]).arg(inner.get_program()).args(inner.get_args()).current_dir(kastellan.dir());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
    outer
}

fn serve_under(wrapper: &[&str], kastellan: &Kastellan) -> Server {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut process = Process::start(under(wrapper, kastellan, &["serve", "--listen", &address]));
    let http = Http::new(format!("http://{address}"));
    wait_until("the server to answer", || {
        assert!(process.is_running(), "the server has ended");
        http.try_get("/healthz").is_some()
    });
    Server { process, http }
}
