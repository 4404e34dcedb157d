//! The Python and JavaScript SDKs, and the WASI that their interpreters get.

use std::io::ErrorKind;
use std::net::TcpListener;

use kastellan_tests::{Kastellan, Server};
use serde_json::{Value, json};

use super::{built, scenario, simulated, text};

const HOOKS: &str = "declare it as [hooks.NAME] in the config";

fn serve(source: &str) -> (Kastellan, Server) {
    let component = built(source);
    let kastellan = simulated("[limits]\nstep_time = \"10s\"").env("A_SECRET", "swordfish");
    let scenarios = [scenario("tour.toml"), scenario("hands-over.toml")];
    kastellan.run(&["policy", "test", &text(&component), &scenarios[0], &scenarios[1]]).success();
    kastellan.write("policies/guest.wasm", std::fs::read(component).unwrap());
    let server = kastellan.serve();
    (kastellan, server)
}

fn fails(server: &Server, settings: Value, kind: &str, texts: &[&str]) -> Value {
    let run =
        server.wait_for_state(&server.start_run(json!({"policy": "guest", "settings": settings})), "failed");
    let message = run["error"]["message"].as_str().unwrap();
    assert!(
        run["error"]["kind"] == kind && texts.iter().all(|text| message.contains(text)),
        "{}",
        run["error"]
    );
    assert!(!run.to_string().contains("swordfish"));
    run
}

fn behaves_as_every_language_must(server: &Server) {
    let printer = server.start_run(json!({"policy": "guest", "settings": {"then": "print"}}));
    let log = server.wait_for_state(&printer, "succeeded")["log"].clone();
    for (level, message) in [("info", "to the log: é"), ("warn", "no line end")] {
        let is_it = |line: &Value| line["level"] == level && line["message"] == message;
        assert!(log.as_array().unwrap().iter().any(is_it), "{log}");
    }
    // Every instance starts from one snapshot, and must not draw the same numbers for that.
    let [first, second] = [(); 2].map(|()| {
        let run = server.start_run(json!({"policy": "guest", "settings": {"then": "draw"}}));
        server.wait_for_state(&run, "succeeded")["report"].as_f64().unwrap()
    });
    assert_ne!(first, second);
    assert_eq!(
        fails(server, json!({"then": "fail"}), "policy-error", &["failed on purpose"])["report"],
        json!({"got": 1})
    );
    fails(server, json!({"then": "tour"}), "denied", &[r#"grants = ["throttle"]"#]);
    fails(server, json!({"then": "sleep"}), "time-limit", &["tried to sleep"]);
    fails(server, json!({"then": "flood"}), "limit", &["host calls"]);
    fails(server, json!({"then": "loop"}), "time-limit", &["10s"]);
    reads_units_as_the_host_does(server);
}

fn reads_units_as_the_host_does(server: &Server) {
    let written = json!({"then": "units", "wait": "2 Hours 5 min", "size": "1.5 KiB", "rate": 52_428_800});
    for (settings, read) in
        [(json!({"then": "units"}), [1_000, 5, 7]), (written, [7_500_000, 1_536, 52_428_800])]
    {
        let run = server.start_run(json!({"policy": "guest", "settings": settings}));
        assert_eq!(server.wait_for_state(&run, "succeeded")["report"], json!(read));
    }
    for (key, value, cause) in [
        ("wait", json!("3M"), "wait: \"3M\" is not a duration: M is ambiguous"),
        ("wait", json!(90), "wait: \"90\" is not a duration: 90 is ambiguous"),
        ("size", json!("50M"), "size: \"50M\" is not a size: M is ambiguous"),
        ("rate", json!(20), "rate: \"20\" is not a rate: it has no unit"),
    ] {
        let request = json!({"policy": "guest", "settings": {"then": "units", key: value}});
        let refusal = server.http.post("/v1/runs", request).json();
        assert!(refusal["detail"].as_str().unwrap().contains(cause), "{refusal}");
    }
}

#[test]
#[ignore = "installs tools"]
fn slow_a_python_policy_has_the_whole_api_and_no_files_environment_or_network() {
    let (kastellan, server) = serve("policies/fixtures/hostile.py");
    behaves_as_every_language_must(&server);
    let traceback = ["ZeroDivisionError", "File \"policy.py\"", "1 // len(settings.target)"];
    let crashed = fails(&server, json!({"then": "raise"}), "policy-error", &traceback);
    assert!(!crashed.to_string().contains(HOOKS));

    let file = text(kastellan.write("secret.txt", "swordfish"));
    fails(&server, json!({"then": "read-file", "target": file}), "policy-error", &["FileNotFoundError"]);
    fails(&server, json!({"then": "read-environment", "target": "A_SECRET"}), "policy-error", &["KeyError"]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    fails(&server, json!({"then": "connect", "target": port}), "policy-error", &["PermissionError", HOOKS]);
    fails(&server, json!({"then": "open-url", "target": port}), "policy-error", &["URLError", HOOKS]);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
#[ignore = "installs tools"]
fn slow_a_javascript_policy_has_the_whole_api() {
    let (_kastellan, server) = serve("policies/fixtures/hostile.js");
    behaves_as_every_language_must(&server);
    fails(&server, json!({"then": "raise"}), "policy-error", &["TypeError", "at step"]);
    for attempt in ["fetch", "await-fetch"] {
        fails(&server, json!({ "then": attempt }), "policy-error", &[HOOKS]);
    }
}
