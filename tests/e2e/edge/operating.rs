//! Metrics and webhooks.

use kastellan_tests::{Receiver, Server, repository, wait_until};
use serde_json::{Value, json};

use super::{hostile, kastellan, plan};

const FAILING_JOB: &str = "[jobs.broken]\npolicy = 'mine'\ncluster = 'a'\nsettings = { then = 'fail' }\n";

#[track_caller]
fn wait_for_metric(server: &Server, line: &str) {
    wait_until(line, || server.http.get("/metrics").status(200).body.lines().any(|it| it == line));
}

#[test]
fn a_failure_is_sent_again_until_it_is_accepted_even_across_a_kill() {
    let receiver = Receiver::new();
    let kastellan = kastellan(&format!(
        "api.public_url = 'http://k.example'\n{}{FAILING_JOB}",
        receiver.config("pager", "")
    ));
    kastellan.write("policies/mine.wasm", hostile());
    let server = kastellan.serve();
    let id = server.trigger("broken", Value::Null);
    let first = receiver.answer(503);
    let notice = &first.1;
    assert_eq!(
        (&notice["kind"], &notice["job"], &notice["run"]),
        (&json!("failure"), &json!("broken"), &json!(id))
    );
    assert!(notice["message"].as_str().unwrap().contains("failed on purpose"), "{notice}");
    server.kill();
    // A call that the killed server had begun is not the next one's.
    receiver.drop_waiting();

    let server = kastellan.serve();
    assert_eq!(receiver.answer(204), first);
    wait_for_metric(&server, r#"kastellan_webhook_deliveries_total{webhook="pager",outcome="delivered"} 1"#);
}

#[test]
fn slack_hears_only_its_events_and_a_broken_webhook_neither_stops_it_nor_shows_its_url() {
    let (chat, broken) = (Receiver::new(), Receiver::new());
    let webhooks =
        chat.config("chat", "format = 'slack'\nevents = ['approval']") + &broken.config("broken", "");
    let kastellan = kastellan(&(webhooks + FAILING_JOB));
    kastellan.write("policies/mine.wasm", hostile());
    let server = kastellan.serve();
    server.wait_for_state(&server.trigger("broken", Value::Null), "failed");
    wait_until("a call to the broken webhook", || broken.drop_waiting() > 0);
    server.process.wait_for_output("will be sent again");

    server.trigger("reviewed", Value::Null);
    let (_, message) = chat.answer(200);
    assert!(message["text"].as_str().unwrap().starts_with("Cluster b, job reviewed: run "), "{message}");
    assert!(!server.process.stderr().contains("secret-path"));
}

#[test]
fn a_finding_is_sent_listed_and_counted() {
    let receiver = Receiver::new();
    let kastellan = kastellan(&receiver.config("pager", "events = ['finding']"));
    let lone = json!({"brokers": [{"id": 1, "alive": false}, {"id": 2}], "topics": [
        {"name": "orders", "partitions": [{"partition": 0, "replicas": [1], "leader": -1, "isr": []}]}]});
    kastellan.write("cluster.json", lone.to_string());
    let server = kastellan.serve();
    server.start_run(json!({"policy": "audit", "cluster": "a"}));
    let (_, notice) = receiver.answer(200);
    let listed = server.items("/v1/clusters/a/findings");
    assert_eq!(
        (&notice["kind"], &notice["findings"][0]["severity"]),
        (&json!("finding"), &json!("critical"))
    );
    assert!(listed.iter().any(|finding| finding["message"] == notice["findings"][0]["message"]));
    assert_eq!(server.items("/v1/clusters/a/findings?cursor=1"), listed[1..]);
    let critical = listed.iter().filter(|finding| finding["severity"] == "critical").count();
    wait_for_metric(
        &server,
        &format!(r#"kastellan_findings{{cluster="a",severity="critical"}} {critical}.0"#),
    );
}

#[test]
fn a_webhook_gets_its_headers_a_link_and_only_what_passes_its_filters() {
    let receiver = Receiver::new();
    let filters = "events = ['started', 'succeeded', 'freeze', 'finding']\nclusters = ['a']\njobs = ['leaders']\n\
                   min_severity = 'critical'\nheaders = { X-Token = 'hush' }";
    let kastellan = kastellan(
        &("api.public_url = 'https://k.example/'\n".to_owned() + &receiver.config("pager", filters)),
    );
    let server = kastellan.serve();
    server.wait_for_state(&server.start_run(json!({"policy": "audit", "cluster": "a"})), "succeeded");
    kastellan.run(&["freeze", "--cluster", "b"]).success();
    kastellan.run(&["unfreeze", "--cluster", "b"]).success();
    let id = server.trigger("leaders", Value::Null);
    server.wait_for_state(&id, "succeeded");
    kastellan.run(&["freeze", "--cluster", "a"]).success();
    kastellan.run(&["unfreeze", "--cluster", "a"]).success();

    let calls = [(); 4].map(|()| receiver.reply("204 X", ""));
    assert!(calls.iter().all(|call| call.header("x-token") == Some("hush")));
    let bodies = calls.map(|call| call.json());
    assert_eq!(super::column(&bodies, "kind"), json!(["started", "succeeded", "freeze", "freeze"]));
    assert_eq!(bodies[0]["link"], format!("https://k.example/#/runs/{id}?cluster=a"));
    assert_eq!(bodies[3]["message"], "cluster a is no longer frozen, so runs may change it again");
}

#[test]
fn metrics_show_runs_leases_and_progress_and_all_that_the_alerts_name() {
    let receiver = Receiver::new();
    let ticking = "[jobs.tick]\npolicy = 'mine'\ncluster = 'b'\nschedule = '* * * * * ?'\nsettings = { then = 'succeed' }\n";
    let kastellan = kastellan(&(receiver.config("pager", "") + ticking + FAILING_JOB));
    kastellan.write("policies/mine.wasm", hostile());
    let large = json!({"brokers": [{"id": 1}, {"id": 2}, {"id": 3}], "topics": [{"name": "orders", "partitions": [
        {"partition": 0, "replicas": [1, 2], "size_bytes": 1_000_000_000_000_u64, "end_offset": 100_000_000_000_u64,
         "bytes_in_per_sec": 100}]}]});
    kastellan.write("cluster.json", large.to_string());
    let server = kastellan.serve();
    let failures = r#"kastellan_runs_total{cluster="a",kastellan_job="broken",policy="mine",state="failed"}"#;
    wait_for_metric(&server, &format!("{failures} 0"));
    server.trigger("broken", Value::Null);
    receiver.answer(200);
    wait_for_metric(&server, &format!("{failures} 1"));
    wait_for_metric(
        &server,
        r#"kastellan_run_duration_seconds_count{cluster="a",kastellan_job="broken",policy="mine"} 1"#,
    );

    let id = server.start_run(json!({"policy": "migrate", "cluster": "a", "settings": {"plan": plan()}}));
    let run = format!(r#"{{cluster="a",kastellan_job="",policy="migrate",run="{id}"}}"#);
    wait_for_metric(&server, &format!("kastellan_run_progress_planned{run} 1.0"));
    wait_until("the leases to be counted", || {
        let leases = server.items("/v1/clusters/a/leases").len();
        leases > 0
            && server
                .http
                .get("/metrics")
                .body
                .contains(&format!("kastellan_leases{{cluster=\"a\"}} {leases}.0"))
    });

    let alerts = std::fs::read_to_string(repository("dist/alerts.yml")).unwrap();
    let words = alerts.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    for name in words.filter(|word| word.starts_with("kastellan_") && *word != "kastellan_job") {
        let is_it = |line: &str| line.split(['{', ' ']).next() == Some(name);
        wait_until(name, || server.http.get("/metrics").body.lines().any(is_it));
    }
}
