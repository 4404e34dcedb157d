//! Files and flags as people write them, against a snapshot.

use kastellan_tests::{Kastellan, Output};
use serde_json::{Value, json};

use super::{actions, assert_has};

const PLAN: &str = r#"{"version": 1,
"partitions": [{"topic": "orders", "partition": 0, "replicas": [3, 2], "log_dirs": ["any", "any"]}]}"#;

fn on_snapshot(file: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let kastellan = Kastellan::new();
    let partition = |number, leader| json!({ "partition": number, "replicas": [1, 2], "leader": leader, "size_bytes": 900_000_000 });
    let snapshot = json!({
        "brokers": [{ "id": 1 }, { "id": 2 }, { "id": 3 }],
        "topics": [{ "name": "orders", "partitions": [partition(0, 1), partition(1, 2)] }],
    });
    kastellan.write("snapshot.json", snapshot.to_string());
    kastellan.write("file", file);
    kastellan.run(&[flags, &["--snapshot", "snapshot.json"]].concat())
}

fn execute(file: impl AsRef<[u8]>) -> Output {
    on_snapshot(
        file,
        &[
            "reassign",
            "--execute",
            "--reassignment-json-file",
            "file",
            "--throttle",
            "10000000",
            "--dry-run",
            "--json",
        ],
    )
}

#[test]
fn a_plan_is_read_however_it_was_saved() {
    let utf16: Vec<u8> = format!("\u{feff}{PLAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let current = PLAN.replace("[3, 2]", "[1, 2]");
    let pasted = format!(
        "Current partition replica assignment\n{current}\n\nProposed partition reassignment configuration\n{PLAN}\n"
    );
    let texts =
        [format!("\u{feff}{PLAN}"), PLAN.replace('\n', "\r\n"), PLAN.replace(": 0", ": \"0\""), pasted];
    for file in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let run: Value = execute(&file).success().json();
        assert_eq!(actions(&run, "reassign")[0]["after"], json!([3, 2]));
        let secs = run["preview"]["duration_secs"].as_f64().unwrap();
        assert!((85.0..110.0).contains(&secs), "900 MB at 10 MB/s took {secs} s");
    }
}

#[test]
fn a_bad_plan_is_refused_with_its_place_and_cause() {
    execute(PLAN.replace("[3, 2]", "[3, 3]")).exits(2).says("orders-0");
    execute(&PLAN[..40]).exits(2).says("line 2");
    assert_has(&execute(PLAN.replace("[3, 2]", "[9, 2]")).exits(1).json()["error"], "broker 9");
    assert_has(
        &execute(PLAN.replace("orders", "odrers")).exits(1).json()["error"],
        "odrers-0: there is no such partition",
    );
}

#[test]
fn zookeeper_gets_the_flag_to_use_instead() {
    for command in [["reassign", "--list"], ["elect", "--all-topic-partitions"]] {
        Kastellan::new()
            .run(&[&command[..], &["--zookeeper", "localhost:2181"]].concat())
            .exits(2)
            .says("--bootstrap-server");
    }
}

#[test]
fn elect_takes_the_older_tools_file_and_makes_no_unclean_election() {
    let file = r#"{"partitions": [{"topic": "orders", "partition": "1"}]}"#;
    let run =
        on_snapshot(file, &["elect", "--path-to-json-file", "file", "--dry-run", "--json"]).success().json();
    assert_eq!(actions(&run, "elect")[0]["subject"], "orders-1");
    on_snapshot(file, &["elect", "--election-type", "UNCLEAN", "--path-to-json-file", "file"])
        .exits(2)
        .says("loses data");
}
