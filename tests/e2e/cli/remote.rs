//! Commands on a machine that has nothing but `--server` and a token, and commands that have no data folder.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use kastellan_tests::{Kastellan, repository};
use serde_json::json;

use super::simulated;

const SECRET: &str = "remote-0123456789abcdef";

fn with_files(kastellan: Kastellan, from: &Kastellan) -> Kastellan {
    kastellan.write("plan.json", std::fs::read(from.dir().join("plan.json")).unwrap());
    kastellan.write("topics.json", json!({"version": 1, "topics": [{"topic": "orders"}]}).to_string());
    kastellan
}

#[test]
fn every_command_works_with_a_server_alone() {
    let config = format!(
        "policy_dir = 'policies'
         [tokens.remote]
         secret = '{SECRET}'
         role = 'admin'
         grants = ['elect', 'reassign', 'throttle']
         [jobs.leaders]
         policy = 'leader-rebalance'
         approval = 'manual'"
    );
    let host = simulated(&config);
    std::fs::create_dir(host.dir().join("policies")).unwrap();
    let server = host.serve();
    let laptop = with_files(Kastellan::new().env("KASTELLAN_TOKEN", SECRET), &host);
    std::fs::copy(repository("policies/dist/fixtures/hostile.wasm"), laptop.dir().join("mine.wasm")).unwrap();

    let mut walked = BTreeSet::new();
    let mut run = |line: &str| {
        let words: Vec<&str> = line.split(' ').collect();
        walked.insert(words[0].to_owned());
        laptop.run(&[&words[..], &["--server", server.url()]].concat())
    };
    let id = |output: kastellan_tests::Output| output.success().json()["id"].as_str().unwrap().to_owned();
    let waiting = id(run("jobs run leaders --json"));
    let queued = id(run("run migrate --set plan=plan.json --start-at 90m --detach --json"));
    let file = "--reassignment-json-file plan.json";
    for (line, says) in [
        ("check", "leaders: leader-rebalance on test"),
        ("status", "4 not on the preferred leader"),
        ("status topics orders --live", "orders-3"),
        ("status brokers --rates 1s", "LEADERS"),
        ("snapshot", r#""name":"orders""#),
        ("plan --remove-brokers 1", r#""topic":"orders""#),
        ("jobs list", "leaders"),
        ("clusters list", "test"),
        ("findings list --json", "items"),
        ("run leader-rebalance --dry-run", "4 leader elections"),
        (&format!("runs pause {queued}"), "paused"),
        (&format!("runs throttle {queued} 5MB/s"), &queued),
        (&format!("runs resume {queued}"), &queued),
        (&format!("runs cancel {queued}"), &queued),
        (
            "elect --topic orders --partition 0",
            "Successfully completed leader election (PREFERRED) for partitions orders-0",
        ),
        (
            "reassign --generate --topics-to-move-json-file topics.json --broker-list 3,4",
            "Proposed partition",
        ),
        ("reassign --list", "No partition reassignments found."),
        (&format!("reassign --verify {file}"), "replica set is 1,2 rather than 4,2."),
        (&format!("reassign --cancel {file}"), "None of the specified partition reassignments are active."),
        ("brokers safe-to-stop 3", "Safe."),
        ("brokers cordon 3", "is cordoned"),
        ("brokers demote 3", "is demoted"),
        ("brokers restore 3 --cordon", "is not cordoned"),
        ("brokers restore 3 --demotion", "is not demoted"),
        ("brokers restore 3", "has no marks"),
        ("freeze", "is frozen"),
        ("unfreeze", "is not frozen"),
        ("leases list --json", "items"),
        ("leases release --json", "remaining"),
        ("policy push mine.wasm --name mine", "Pushed mine"),
        ("policy inspect mine", "Policy   mine"),
        ("policy new fresh", "--server is not used"),
        ("completions bash", "--server is not used"),
        ("backup restored.db", "Wrote restored.db"),
    ] {
        run(line).success().says(says);
    }
    run(&format!("runs approve {waiting} --wait")).success().says("succeeded");
    run(&format!("reassign --execute {file}"))
        .success()
        .says("Reassignment of partition orders-3 is completed.");
    let moved = run("runs list --json").success().json()["items"][0]["id"].as_str().unwrap().to_owned();
    run(&format!("runs show {moved} --actions")).success().says("orders-3");
    run(&format!("runs export {moved}")).success().says("snapshot");
    run(&format!("runs rollback {moved} --wait")).success();
    run("brokers forget 3").exits(1).says("broker 3 is alive");
    run("clusters forget test").success();
    for line in ["serve", "demo", "database import", "restore restored.db"] {
        run(line).exits(2).says("leave out --server");
    }

    let help = laptop.run(&["--help"]).success().stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let listed = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    assert_eq!(walked, listed.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect());
    assert!(!laptop.data_dir().exists());

    let backup = laptop.dir().join("restored.db");
    assert_eq!(backup.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    laptop.write("restored/kastellan.db", std::fs::read(backup).unwrap());
    laptop.run(&["runs", "show", &queued, "--data-dir", "restored"]).success().says("cancelled");
}

#[test]
fn checking_a_server_finds_a_job_that_has_lost_its_file() {
    let host = simulated("[jobs.move]\npolicy = 'migrate'\nsettings.plan = 'plan.json'");
    let server = host.serve();
    let check = || Kastellan::new().run(&["check", "--server", server.url()]);
    check().success().says("is valid: 1 cluster, 1 job.");
    std::fs::remove_file(host.dir().join("plan.json")).unwrap();
    check().exits(2).says("jobs.move.settings");
}

#[test]
fn what_only_reads_makes_no_data_folder_and_says_what_a_server_says() {
    let host = simulated("");
    let bare = with_files(Kastellan::new(), &host);
    let (snapshot, server) = (host.dir().join("cluster.json"), host.serve());
    for line in [
        "status topics orders",
        "plan --remove-brokers 1",
        "run migrate --set plan=plan.json --set throttle=1MB/s --dry-run",
        "reassign --list",
        "reassign --verify --reassignment-json-file plan.json",
        "brokers safe-to-stop 3",
    ] {
        let run = |target: &[&str]| {
            let words: Vec<&str> = line.split(' ').chain(["--cluster", "test"]).collect();
            let printed = bare.run(&[&words, target].concat()).success().stdout;
            // A dry run's actions show when they would be taken, and traffic needs a server's two samples.
            printed
                .lines()
                .take_while(|line| !line.starts_with("Actions"))
                .map(|line| line.chars().take(60).collect())
                .collect::<Vec<String>>()
        };
        assert_eq!(
            run(&["--snapshot", snapshot.to_str().unwrap()]),
            run(&["--server", server.url()]),
            "{line}"
        );
    }
    assert!(!bare.data_dir().exists());
}

#[test]
fn a_dry_run_does_not_wait_for_its_start() {
    let kastellan = simulated("");
    let dry_run = || kastellan.run(&["run", "leader-rebalance", "--dry-run", "--start-at", "90m"]);
    dry_run().success().says("4 leader elections");
    let _server = kastellan.serve();
    dry_run().success().says("4 leader elections");
}
