//! Each misdeed, from the config to the run's outcome, with a real component on a running server.

use chrono::{Datelike, Days, Utc};
use kastellan_tests::{Kastellan, Server, wait_until};
use serde_json::{Value, json};

use super::{bare, job, simulated};

const SHORT_STEPS: &str = "[limits]\nstep_time = \"3s\"\n";

fn hostile(name: &str, grants: &str, settings: &str) -> String {
    job(name, "hostile", &format!("grants = {grants}\nsettings = {{ {settings} }}"))
}

fn failure(server: &Server, id: &str) -> (String, String, Value) {
    let run = server.wait_for_state(id, "failed");
    let part = |name: &str| run["error"][name].as_str().unwrap().to_owned();
    (part("kind"), part("message"), run.clone())
}

/// Runs each in turn beside a scheduled job. Each sets a throttle first.
fn each_fails_cleanly(limits: &str, deeds: &[(&str, &str, &str)]) {
    let misdeed = |&(deed, ..): &(&str, &str, &str)| {
        hostile(deed, r#"["throttle"]"#, &format!("then = {deed:?}, throttle = 1000"))
    };
    let bystander =
        job("bystander", "hostile", "schedule = \"* * * * * ?\"\nsettings = { then = \"succeed\" }");
    let kastellan =
        simulated(&format!("{limits}{bystander}{}", deeds.iter().map(misdeed).collect::<String>()));
    let server = kastellan.serve();
    let succeeded = || server.items("/v1/runs?job=bystander&state=succeeded&limit=500").len();

    for &(deed, wanted_kind, wanted_text) in deeds {
        let (kind, message, run) = failure(&server, &server.trigger(deed, json!({})));
        assert!(kind == wanted_kind && message.contains(wanted_text), "{deed}: {kind}: {message}");
        assert!(
            run["actions"].as_array().unwrap().iter().any(|action| action["kind"] == "throttle"),
            "{deed}"
        );
        assert_eq!(server.items("/v1/clusters/test/leases"), [] as [Value; 0], "{deed}");
    }
    let so_far = succeeded();
    wait_until("the bystander runs again", || succeeded() > so_far);
    assert_eq!(server.items("/v1/runs?job=bystander&state=failed"), [] as [Value; 0]);
    assert!(bytes_in(&kastellan) < 64 << 20, "the floods filled the data folder");
}

fn bytes_in(kastellan: &Kastellan) -> u64 {
    kastellan.data_dir().read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn a_trap_a_loop_and_exhausted_memory_or_stack_are_named_and_leave_no_lease() {
    each_fails_cleanly(
        SHORT_STEPS,
        &[
            ("fail", "policy-error", "failed on purpose"),
            ("trap", "trap", "hostile/src/lib.rs"),
            ("loop", "time-limit", "time limit of 3s"),
            ("exhaust-memory", "memory-limit", "memory limit of 536.9 MB"),
            ("exhaust-stack", "memory-limit", "exhausted its stack"),
        ],
    );
}

#[test]
fn floods_and_an_absurd_delay_are_named_and_leave_no_lease() {
    each_fails_cleanly(
        // On a busy machine the time limit would come first.
        "[limits]\nstep_time = \"150s\"\n",
        &[
            ("flood-log", "limit", "lines"),
            ("flood-calls", "limit", "host calls"),
            ("flood-findings", "limit", "findings"),
            ("flood-handles", "limit", "50000 handles"),
            ("flood-storage", "limit", ""),
            ("huge-argument", "limit", "67.1 MB in one call"),
            ("huge-state", "limit", "over its limit of 1.0 MB"),
            ("huge-report", "limit", "over its limit of 16.8 MB"),
            ("absurd-delay", "limit", "31 days"),
        ],
    );
}

#[test]
fn other_jobs_keep_their_schedule_while_more_guests_loop_than_there_are_cores() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let bystander =
        job("bystander", "hostile", "schedule = \"* * * * * ?\"\nsettings = { then = \"succeed\" }");
    let kastellan = simulated(&format!("[limits]\nstep_time = \"4m\"\n{bystander}"));
    let server = kastellan.serve();
    let start = |_| server.start_run(json!({"policy": "hostile", "settings": {"then": "loop"}}));
    let loops: Vec<_> = (0..cores + 2).map(start).collect();
    loops.iter().for_each(|id| drop(server.wait_for_state(id, "running")));

    let succeeded = || server.items("/v1/runs?job=bystander&state=succeeded&limit=500").len();
    let before = succeeded();
    wait_until("the bystander has run three more times", || succeeded() >= before + 3);
    for id in &loops {
        assert_eq!(server.run(id)["state"], "running");
        server.http.post(&format!("/v1/runs/{id}/cancel"), json!({}));
        server.wait_for_state(id, "cancelled");
    }
}

#[test]
fn a_table_that_grows_without_end_is_a_memory_limit() {
    let kastellan = simulated(&job("hoarder", "hoarder", ""));
    kastellan.write("policies/hoarder.wasm", bare("", "(call $hoard)"));
    let server = kastellan.serve();
    let (kind, message, _) = failure(&server, &server.trigger("hoarder", json!({})));
    assert!(kind == "memory-limit" && message.contains("grew a table"), "{kind}: {message}");
}

#[test]
fn a_loop_during_start_up_or_validation_is_refused() {
    let kastellan = simulated(SHORT_STEPS);
    let server = kastellan.serve();
    let upload = server.http.send("PUT", "/v1/policies/spinner", bare("(call $spin)", "")).status(400).json();
    assert!(
        upload["detail"].as_str().unwrap().contains("does not start: the policy computed for longer"),
        "{upload}"
    );
    let request = json!({"policy": "hostile", "settings": {"then": "loop-in-validate"}});
    let refusal = server.http.post("/v1/runs", request).json();
    assert!(refusal["detail"].as_str().unwrap().contains("while checking its settings"), "{refusal}");
    assert!(server.items("/v1/runs").iter().all(|run| run["policy"] != "hostile"));
}

#[test]
fn an_action_outside_its_grants_or_topics_or_past_a_guardrail_changes_nothing() {
    let set = |key: &str, value: &str| {
        format!(r#"then = "set-configs", topic = "orders", configs = {{ "{key}" = "{value}" }}"#)
    };
    let elect = r#"then = "elect", topic = "orders""#.to_owned();
    let configs = r#"["configs"]"#;
    let cases = [
        ("[]", elect.clone(), "denied", r#"grants = ["elect"]"#),
        (r#"{ elect = ["other.*"] }"#, elect, "denied", "orders"),
        (r#"["elect"]"#, r#"then = "succeed", throttle = 1"#.to_owned(), "denied", "throttle"),
        (
            r#"["reassign"]"#,
            r#"then = "reassign", topic = "orders", replicas = [9, 2]"#.to_owned(),
            "guardrail",
            "9",
        ),
        (configs, set("retention.ms", "1"), "denied", "retention"),
        (configs, set("retention.bytes", "1"), "denied", "retention"),
        (configs, set("cleanup.policy", "compact"), "denied", "retention"),
        (configs, set("leader.replication.throttled.replicas", "*"), "denied", "throttle"),
        (configs, set("min.insync.replicas", "3"), "guardrail", "min.insync.replicas"),
        (configs, set("unclean.leader.election.enable", "true"), "guardrail", "unclean"),
    ];
    let jobs = cases
        .iter()
        .enumerate()
        .map(|(at, (grants, settings, ..))| hostile(&format!("case-{at}"), grants, settings));
    let kastellan = simulated(&jobs.collect::<String>());
    let server = kastellan.serve();
    for (at, (_, settings, wanted_kind, wanted_text)) in cases.iter().enumerate() {
        let (kind, message, run) = failure(&server, &server.trigger(&format!("case-{at}"), json!({})));
        assert!(kind == *wanted_kind && message.contains(wanted_text), "{settings}: {kind}: {message}");
        assert_eq!(run["actions"], json!([]), "{settings}");
    }
}

#[test]
fn an_action_outside_its_window_waits_for_it() {
    let day = (Utc::now() + Days::new(3)).weekday();
    let rest = format!(
        "windows = [\"{day} 02:00-03:00\"]\ngrants = [\"elect\"]\nsettings = {{ then = \"elect\", topic = \"orders\" }}"
    );
    let kastellan = simulated(&job("early", "hostile", &rest));
    let server = kastellan.serve();
    let run = server.wait_for_state(&server.trigger("early", json!({})), "waiting");
    assert!(run["reason"].as_str().unwrap().contains("window"), "{run}");
    assert_eq!(run["actions"], json!([]));
}

#[test]
fn terminal_escapes_reach_no_terminal() {
    let kastellan = simulated(&hostile("rude", "[]", r#"then = "escapes""#));
    let server = kastellan.serve();
    let id = server.trigger("rude", json!({}));
    server.wait_for_state(&id, "failed");
    let shown = kastellan.run(&["runs", "show", &id]).says("before");
    let as_json = kastellan.run(&["runs", "show", &id, "--json"]).says("before");
    let followed = kastellan.run(&["jobs", "run", "rude", "--wait"]).exits(1).says("before");
    for output in [shown, as_json, followed, kastellan.run(&["runs", "list"]), server.stop()] {
        let text = output.stdout + &output.stderr;
        assert!(!text.contains(['\x1b', '\x07', '\u{9b}', '\r']), "{text:?}");
    }
}
