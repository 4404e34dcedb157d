//! Commands that need no engine, and what they say to bad input.

use std::process::Stdio;

use kastellan_tests::{Kastellan, repository};
use serde_json::json;

use super::simulated;

#[test]
fn a_dry_run_shows_its_changes_and_makes_no_data_folder() {
    let kastellan = simulated("");
    let dry_run = ["run", "migrate", "--set", "plan=plan.json", "--set", "throttle=1MiB/s", "--dry-run"];
    kastellan.run(&dry_run).success().says("nothing was changed").says("It would copy 80.0 MB in about 1m");
    let run = kastellan.run(&[&dry_run[..], &["--json"]].concat()).success().json();
    let mut moves = run["actions"].as_array().unwrap().iter().filter(|action| action["kind"] == "reassign");
    assert_eq!((moves.clone().count(), &moves.next().unwrap()["after"]), (4, &json!([4, 2])));
    assert!(!kastellan.data_dir().exists());
}

#[test]
fn bad_input_exits_with_2_and_names_its_place() {
    let kastellan = simulated("");
    kastellan.write("twice.json", r#"{"brokers": [{"id": 1}, {"id": "1"}]}"#);
    let cases: [(&[&str], &str); 12] = [
        (&["run", "migrat"], "migrate"),
        (&["run", "migrate", "--set", "plan=absent.json"], "cannot read absent.json"),
        (&["run", "migrate", "--set", "plan=plan.json", "--set", "throtle=1MB/s"], "throttle"),
        (
            &["run", "rebalance", "--set", "migrate.throtle=1MB/s"],
            "migrate.throtle: there is no such setting",
        ),
        (
            &["run", "migrate", "--set", "plan=plan.json", "--set", "then.policy=audt"],
            "then: there is no policy",
        ),
        (&["run", "rebalance", "--set", "throttle=1MB/s"], "write migrate.throttle"),
        (&["plan", "--exclude-topics", "logs-*"], "write \"logs-.*\""),
        (&["run", "leader-rebalance", "--window", "Someday"], "Someday"),
        (&["run", "leader-rebalance", "--start-at", "2001-01-01 00:00"], "ago"),
        (&["run", "audit", "--cluster", "other"], "there is no cluster \"other\""),
        (&["runs", "show", "7"], "there is no run 7"),
        (&["snapshot", "--snapshot", "twice.json"], "twice.json: brokers[1].id: broker 1 is listed twice"),
    ];
    for (arguments, cause) in cases {
        assert_eq!(kastellan.run(arguments).exits(2).says(cause).stdout, "");
    }
    assert_eq!(kastellan.run(&["runs", "list", "--json"]).success().json()["items"], json!([]));
}

#[test]
fn a_snapshot_reads_the_same_however_it_was_saved() {
    let kastellan = Kastellan::new();
    let clean = r#"{"brokers":[{"id":1,"rack":"a"}],"topics":[{"name":"t","configs":{"min.insync.replicas":"2"},
                    "partitions":[{"partition":0,"replicas":[1],"size_bytes":1000}]}]}"#;
    let untidy = "\u{feff}// prod\r\n{\"brokers\":[{\"id\":\"1\",\"rack\":\"a \",\"alive\":\"True\"},],\"topics\":[{\"name\":\"t\",\
        \"configs\":{\"min.insync.replicas\":2},\"partitions\":[{\"partition\":\"0\",\"replicas\":[\"1\"],\"size_bytes\":1e3}]}]}";
    kastellan.write("clean.json", clean);
    kastellan.write("untidy.json", untidy.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let read = |file| kastellan.run(&["snapshot", "--snapshot", file]).success().json();
    assert_eq!(read("untidy.json"), read("clean.json"));
    assert_eq!(read("clean.json")["topics"][0]["partitions"][0]["size_bytes"], 1000);
}

#[test]
fn check_shows_five_starts_inside_the_windows_and_refuses_bad_settings() {
    let job =
        "[jobs.night]\npolicy = 'leader-rebalance'\nschedule = '0 * * * *'\nwindows = ['02:00-03:00']\n";
    let checked = simulated(job).run(&["check", "--json"]).success().json();
    let starts = checked["jobs"][0]["next_starts"].as_array().unwrap();
    assert!(
        starts.len() == 5 && starts.iter().all(|start| start.as_str().unwrap().ends_with("T02:00:00Z")),
        "{starts:?}"
    );

    let misspelt = simulated(&format!("{job}settings = {{ imbalance_precent = 5 }}"));
    for command in [&["check"][..], &["serve", "--listen", "127.0.0.1:0"]] {
        misspelt.run(command).exits(2).says("jobs.night.settings").says("imbalance_percent");
    }
}

#[test]
fn the_example_config_and_the_completions_are_good() {
    let (kastellan, example) = (Kastellan::new(), repository("dist/kastellan.example.toml"));
    kastellan.run(&["check", "--config", example.to_str().unwrap()]).success().says("nightly-leaders");
    for shell in ["bash", "zsh", "fish"] {
        kastellan.run(&["completions", shell]).success().says("safe-to-stop");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let kastellan = simulated("");
    let ended = kastellan.command(&["snapshot"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), Vec::new()));
}
