//! A password, right or wrong, reaches no log, file, export or answer.

use std::path::Path;

use kastellan_tests::{Kastellan, TestCluster};
use serde_json::json;

use super::{Listener, login};

pub fn stay_secret(kafka: &TestCluster) {
    for (password, state) in [("admin-secret", "succeeded"), ("wrong-secret", "failed")] {
        let kastellan = Kastellan::new().env("KAFKA_PASSWORD", password).env(
            "KASTELLAN_LOG",
            "debug,kastellan=trace,krafka=trace,librdkafka=trace,cranelift=off,wasmtime=off",
        );
        let login = login("PLAIN", "admin", "${env:KAFKA_PASSWORD}");
        kastellan.write("client.properties", format!("security.protocol=SASL_PLAINTEXT\n{login}"));
        let address = Listener::Sasl.of(kafka);
        let cluster = format!(
            "[clusters.test]\nbootstrap_servers = \"{address}\"\ncommand_config = \"client.properties\""
        );
        kastellan.write(Kastellan::CONFIG, cluster);

        let server = kastellan.serve();
        let id = server.start_run(json!({"policy": "leader-rebalance", "cluster": "test"}));
        let mut seen = server.wait_for_state(&id, state).to_string();
        assert_eq!(seen.contains("wrong user name or password"), state == "failed", "{seen}");
        for path in [
            "/v1/clusters",
            "/v1/clusters/test/leases",
            "/v1/clusters/test/brokers",
            "/v1/jobs",
            "/metrics",
            "/readyz",
        ] {
            seen += &server.http.get(path).body;
        }
        for command in [&["check"][..], &["snapshot"], &["runs", "export", &id]] {
            seen += &kastellan.run(&[command, &["--config", Kastellan::CONFIG]].concat()).to_string();
        }
        seen += &server.stop().to_string();
        seen += &contents(kastellan.dir());
        assert!(seen.contains(&address) && !seen.contains(password));
    }
}

fn contents(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| contents(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned(),
    }
}
