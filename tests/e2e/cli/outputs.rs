//! The main outputs, word for word, on the cluster in `outputs/`.
//!
//! After a deliberate change, run `INSTA_UPDATE=always cargo test cli::outputs`, and read the difference with git.

use kastellan_tests::{Kastellan, repository, wait_until};
use regex::Regex;
use serde_json::json;

const SCREEN_LINES: usize = 30;

/// What differs from run to run, and what stands for it.
const MASKS: [(&str, &str); 5] = [
    (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d( \+00:00| UTC)?", "[time]"),
    (r"([A-Z][a-z]{2} \d\d )?\d\d:\d\d:\d\d", "[clock]"),
    (r"just now|(\d+m )?\d+[ms] ago", "[age]"),
    (r"after (\d+m )?\d+(ms|s|m)\b", "after [span]"),
    (r"sha256 [0-9a-f]{12}", "sha256 [digest]"),
];

/// Broker 4 is new and empty, and two partitions are not on their preferred leader.
fn installation() -> Kastellan {
    let kastellan = Kastellan::new().env("TZ", "UTC").env("SUDO_USER", "oncall");
    for name in ["cluster.json", "plan.json", Kastellan::CONFIG] {
        kastellan.write(name, std::fs::read(repository("tests/e2e/cli/outputs").join(name)).unwrap());
    }
    kastellan
}

fn printed(kastellan: &Kastellan, line: &str, code: i32) -> String {
    let output = kastellan.run(&Vec::from_iter(line.split(' '))).exits(code);
    masked(output.stderr + &output.stdout)
}

fn masked(text: String) -> String {
    let mask = |text: String, (pattern, mask): (&str, &str)| {
        Regex::new(pattern).unwrap().replace_all(&text, mask).into_owned()
    };
    MASKS.into_iter().fold(text, mask)
}

#[track_caller]
fn check(name: &str, line: &str, text: &str) {
    insta::with_settings!({snapshot_path => "outputs", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, format!("$ kastellan {line}\n{text}"));
    });
}

#[test]
fn a_dry_run_of_each_built_in_policy_fits_a_screen_and_claims_nothing() {
    let cases = [
        ("audit", "audit"),
        ("capacity", "capacity"),
        ("leader-rebalance", "leader-rebalance"),
        ("migrate", "migrate --set plan=plan.json"),
        (
            "quotas",
            "quotas --set override.user=etl --set override.producer_byte_rate=20MB/s --set override.for=1h",
        ),
        ("rebalance", "rebalance"),
        ("rebalance-disks", "rebalance --set disks=true"),
        ("roll", "roll --set hook=restart --grant hooks=restart"),
        ("voters", "voters --set voters=101,102,104 --set endpoints.104=kafka-104:9093"),
    ];
    for policy in kastellan_catalog::builtins() {
        assert!(cases.iter().any(|(name, _)| *name == policy.name), "{} has no case", policy.name);
    }
    let raw = Regex::new(r#"\{"|\de[-+]\d|\d{4}\.\d%|\b(moved|elected|restarted|copied) \d"#).unwrap();
    let kastellan = installation();
    for (name, arguments) in cases {
        let line = format!("run {arguments} --dry-run");
        let text = printed(&kastellan, &line, 0);
        assert!(text.lines().count() <= SCREEN_LINES && !raw.is_match(&text), "{text}");
        assert!(text.ends_with(&format!("  kastellan run {arguments}\n")), "{text}");
        check(&format!("dry-run-{name}"), &line, &text);
    }
}

#[test]
fn a_plan_a_policys_help_and_a_whole_dry_run() {
    let kastellan = installation();
    for (name, line) in [
        ("plan", "plan --remove-brokers 1"),
        ("help-migrate", "run migrate --help"),
        ("dry-run-verbose", "run leader-rebalance --dry-run --verbose"),
    ] {
        check(name, line, &printed(&kastellan, line, 0));
    }
}

#[test]
fn runs_and_their_findings() {
    let kastellan = installation();
    for (name, line) in [("run", "run leader-rebalance"), ("runs-show", "runs show 1")] {
        check(name, line, &printed(&kastellan, line, 0));
    }
    kastellan.run(&["run", "audit"]).success();
    check("findings", "findings", &printed(&kastellan, "findings", 0));
    // The widths of its columns follow from how long the runs took.
    let list = printed(&kastellan, "runs list", 0);
    let list = Regex::new(r"(\d+m )?\d+(ms|s|m)\b").unwrap().replace_all(&list, "[span]");
    check("runs-list", "runs list", &Regex::new(" {2,}").unwrap().replace_all(&list, "  "));
}

#[test]
fn a_failed_run_says_what_it_did_and_what_can_follow() {
    let kastellan = installation();
    let line = "run rebalance --set remove_brokers=9 --set measure=0s";
    check("run-mistyped", line, &printed(&kastellan, line, 1));
    let server = kastellan.serve();
    let id = server.start_run(
        json!({"policy": "leader-rebalance", "settings": {"batch_size": 1, "batch_interval": "1h"}}),
    );
    wait_until("one election", || server.run(&id)["progress"]["done"] == 1);
    for (name, line) in [("runs-cancel", "runs cancel 2 --wait"), ("runs-retry", "runs retry 2 --dry-run")] {
        let output = kastellan.run(&Vec::from_iter(line.split(' '))).success();
        check(name, line, &masked(output.stdout));
    }
}

#[test]
fn the_status_of_a_healthy_cluster_and_of_a_broken_and_frozen_one() {
    let kastellan = installation();
    check("status", "status", &printed(&kastellan, "status", 0));

    let healthy = std::fs::read_to_string(kastellan.dir().join("cluster.json")).unwrap();
    kastellan.write("cluster.json", healthy.replace(r#"{"id": 3,"#, r#"{"id": 3, "alive": false,"#));
    kastellan.run(&["freeze", "--reason", "broker 3 is being replaced"]).success();
    kastellan.run(&["brokers", "cordon", "3"]).success();
    check("status-broken", "status", &printed(&kastellan, "status", 0));
}

#[test]
fn a_dry_run_with_many_brokers_still_fits_and_shows_those_that_change_most() {
    let kastellan = Kastellan::new();
    let partitions =
        (0..120).map(|at| json!({"partition": at, "replicas": [at % 10 + 1], "size_bytes": 1_000}));
    let snapshot = json!({"brokers": Vec::from_iter((1..=12).map(|id| json!({"id": id}))),
        "topics": [{"name": "orders", "partitions": Vec::from_iter(partitions)}]});
    kastellan.write("cluster.json", snapshot.to_string());
    let text = printed(&kastellan, "run rebalance --snapshot cluster.json", 0);
    let filled = Regex::new(r"(?m)^ +1[12] +- +0 -> ").unwrap().find_iter(&text).count();
    assert!(text.lines().count() <= SCREEN_LINES && filled == 2 && text.contains("and 4 more"), "{text}");
}
