//! A request that is refused takes at most ten times its size in memory.

use kastellan_tests::Server;
use serde_json::json;

use super::{plan, simulated, slow_migration};

const BYTES: usize = 3_000_000;

fn kilobytes(server: &Server, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// How far above its present size the server grows during `work`.
fn growth_bytes(server: &Server, work: impl FnOnce()) -> usize {
    std::fs::write(format!("/proc/{}/clear_refs", server.process.pid()), "5").unwrap();
    let before = kilobytes(server, "VmRSS:");
    work();
    kilobytes(server, "VmHWM:").saturating_sub(before) * 1_024
}

fn many(item: &str) -> String {
    vec![item; BYTES / (item.len() + 1)].join(",")
}

#[test]
fn no_refused_request_takes_ten_times_its_size() {
    let settings = |members: String| format!(r#"{{"policy": "migrate", "settings": {{{members}}}}}"#);
    let entry = |rest: String| {
        settings(format!(r#""plan": {{"partitions": [{{"topic": "t", "partition": 0, {rest}}}]}}"#))
    };
    let (long, entries) = ("\u{7f}".repeat(BYTES), many(r#"{"topic":"t","partition":0,"replicas":[1]}"#));
    let as_text = json!(vec!["1,".repeat(30_000); BYTES / 60_000]);
    let cases = [
        (settings(format!(r#""ignore_down_brokers": [{}]"#, many(r#""x""#))), "limit of 100000 values"),
        (settings(format!(r#""throttle": {{"schedule": [{}]}}"#, many("{}"))), "limit of 100000 values"),
        (settings(format!(r#""ignore_down_brokers": "{}""#, many("1"))), "limit of 65.5 kB"),
        (settings(format!(r#""ignore_down_brokers": {as_text}"#)), "expected a whole number"),
        (settings(format!(r#""{long}": 1"#)), "limit of 65.5 kB"),
        (settings(many(r#""a":1"#)), "limit of 1000 keys"),
        (format!(r#"{{"dry_run": "{long}", "dry_run": true}}"#), "limit of 65.5 kB"),
        (format!(r#"{{"windows": [{}]}}"#, many(r#""""#)), "limit of 100000 values"),
        (entry(format!(r#""replicas": [{}]"#, many("1"))), "limit of 1000 replicas"),
        (entry(format!(r#""replicas": [[{}]]"#, many("1"))), "too long for a whole number"),
        (format!(r#""{long}""#), "expected a JSON object"),
        (entry(format!(r#""replicas": "{long}""#)), "limit of 65.5 kB"),
        (settings(format!(r#""plan": {{"partitions": [{entries}]}}"#)), "listed twice"),
        (settings(format!(r#""plan": {{"partitions": [{entries}, 1]}}"#)), "invalid type"),
    ];
    let kastellan = simulated("");
    let server = kastellan.serve();
    server.http.post("/v1/runs", json!({"policy": "migrate"})).status(400);
    for (body, cause) in cases {
        let size = body.len();
        let grown = growth_bytes(&server, || {
            let answer = server.http.send("POST", "/v1/runs", body).status(400).body;
            assert!(answer.contains(cause), "no {cause:?} in {answer}");
        });
        assert!(grown < 10 * size, "{cause}: {grown} bytes for {size}");
    }
}

#[test]
fn a_plan_may_have_more_values_than_any_other_setting() {
    let kastellan = simulated("");
    let server = kastellan.serve();
    let mut padded = plan();
    padded["notes"] = json!(vec![0; 100_001]);
    let mut request = slow_migration(padded);
    request["dry_run"] = json!(true);
    assert_eq!(
        server.wait_for_state(&server.start_run(request), "succeeded")["preview"]["action_counts"]["reassign"],
        1
    );
}
