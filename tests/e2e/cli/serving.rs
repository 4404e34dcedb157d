//! `kastellan serve`, and the commands that find it.

use kastellan_tests::{Kastellan, repository};
use rustix::process::Signal;
use serde_json::json;

use super::{SLOW_MIGRATION, show, simulated, throttling_run};

#[test]
fn commands_find_the_server_that_holds_the_folder_and_ctrl_c_leaves_the_run_to_it() {
    let kastellan = simulated("");
    let server = kastellan.serve();
    kastellan.run(&["serve", "--listen", "127.0.0.1:0"]).exits(1).says("`kastellan serve` (process");

    let follower = kastellan.spawn(&SLOW_MIGRATION);
    let id = throttling_run(&kastellan);
    follower.signal(Signal::INT);
    follower.wait().exits(1).says("goes on in the server");
    assert_eq!(server.run(&id)["trigger"], "cli");

    kastellan.run(&["runs", "throttle", &id, "100MB/s", "--server", server.url()]).success();
    kastellan.run(&["runs", "show", &id, "--follow"]).success().says("moved 4 partitions");
    kastellan.run(&["runs", "rollback", &id, "--dry-run"]).success().says("It would copy 80.0 MB");
    server.stop().success();
    assert_eq!(show(&kastellan, &id)["state"], "succeeded");
}

#[test]
fn a_runs_leases_are_released_without_naming_its_cluster() {
    let kastellan = simulated("[clusters.other]\nsnapshot = 'cluster.json'\ndefault_jobs = false");
    let _server = kastellan.serve();
    let limit = r#"override={"client_id": "loader", "producer_byte_rate": "1MB/s", "for": "2h"}"#;
    let run =
        kastellan.run(&["run", "quotas", "--set", limit, "--cluster", "other", "--json"]).success().json();
    kastellan.run(&["leases", "release", "--all"]).exits(2).says("--cluster");
    kastellan
        .run(&["leases", "release", "--run", run["id"].as_str().unwrap()])
        .success()
        .says("Undid 1 lease");
    kastellan.run(&["leases", "list"]).success().says("There are no leases");
}

#[test]
fn a_job_waits_for_its_approval_and_shows_what_it_would_do() {
    let kastellan =
        simulated("[jobs.move]\npolicy = 'migrate'\napproval = 'manual'\ntrigger_settings = ['plan']");
    let server = kastellan.serve();
    let run = kastellan.run(&["jobs", "run", "move", "--set", "plan=plan.json", "--json"]).success().json();
    let id = run["id"].as_str().unwrap();
    server.wait_for_state(id, "awaiting-approval");
    kastellan
        .run(&["runs", "show", id])
        .success()
        .says("0 -> 4")
        .says(&format!("kastellan runs approve {id}"));
    kastellan.run(&["runs", "approve", id, "--wait"]).success().says("moved 4 partitions");
    kastellan.run(&["jobs", "list"]).success().says(&format!("{id} succeeded"));
}

#[test]
fn sighup_takes_a_good_config_and_keeps_the_old_one_over_a_bad_one() {
    let kastellan = simulated("").env("KASTELLAN_LOG_FORMAT", "json");
    let server = kastellan.serve();
    let config = std::fs::read_to_string(kastellan.dir().join(Kastellan::CONFIG)).unwrap();
    kastellan.write(Kastellan::CONFIG, format!("{config}[jobs.first]\npolicy = 'audit'"));
    server.process.signal(Signal::HUP);
    server.process.wait_for_output("reloaded the config");
    kastellan
        .write(Kastellan::CONFIG, format!("{config}[jobs.second]\npolicy = 'audit'\nsettings.nonsense = 1"));
    server.process.signal(Signal::HUP);
    server.process.wait_for_output("the old one stays: jobs.second.settings");

    let jobs = server.items("/v1/jobs");
    assert_eq!(jobs.iter().map(|job| job["name"].as_str().unwrap()).collect::<Vec<_>>(), ["first"]);
    for line in server.stop().success().stderr.lines() {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].is_string(), "{line}");
    }
}

#[test]
fn a_backup_is_made_while_the_server_runs_and_overwrites_nothing() {
    let kastellan = simulated("");
    let _server = kastellan.serve();
    kastellan.run(&["run", "leader-rebalance"]).success();
    std::fs::create_dir(kastellan.dir().join("restored")).unwrap();
    kastellan.run(&["backup", "restored/kastellan.db"]).success();
    kastellan.run(&["backup", "restored/kastellan.db"]).exits(2).says("exists already");
    kastellan.run(&["runs", "list", "--data-dir", "restored"]).success().says("leader-rebalance");
    let clusters = kastellan.run(&["clusters", "list", "--data-dir", "restored", "--json"]).success().json();
    assert!(clusters["items"][0]["frozen"].as_str().unwrap().contains("restored from a backup"));
}

#[test]
fn a_data_folder_too_deep_for_a_socket_still_works() {
    let kastellan = simulated("").env("KASTELLAN_DATA_DIR", "deep/".repeat(40));
    let server = kastellan.serve();
    let run = kastellan.run(&["run", "leader-rebalance", "--detach", "--json"]).success().json();
    server.wait_for_state(run["id"].as_str().unwrap(), "succeeded");
}

#[test]
fn a_command_for_another_config_or_a_snapshot_never_reaches_the_servers_cluster() {
    let kastellan = simulated("");
    let server = kastellan.serve();
    kastellan.write("other.toml", "[clusters.other]\nsnapshot = 'cluster.json'\n");
    kastellan.run(&["freeze", "--config", "other.toml"]).exits(2).says("none of this config's clusters");
    kastellan.run(&["freeze", "--snapshot", "cluster.json", "--server", server.url()]).exits(2);
    assert!(server.items("/v1/clusters")[0]["frozen"].is_null());
    let component = repository("policies/dist/fixtures/hostile.wasm");
    let push = ["policy", "push", component.to_str().unwrap(), "--config", "other.toml"];
    kastellan.run(&push).exits(2).says("none of this config's clusters");
}

#[test]
fn a_rehearsal_leaves_out_the_configs_real_clusters() {
    let kastellan = simulated("[clusters.real]\nbootstrap_servers = '127.0.0.1:1'");
    let rehearsal = kastellan.spawn(&[
        "serve",
        "--snapshot",
        "cluster.json",
        "--cluster",
        "test",
        "--listen",
        "127.0.0.1:0",
    ]);
    rehearsal.wait_for_output("clusters=1 jobs=0");
}

#[test]
fn a_jobs_fault_stops_a_start_only_while_nothing_is_unfinished() {
    let kastellan =
        simulated("[jobs.move]\npolicy = 'migrate'\nsettings = { plan = 'plan.json', throttle = '1MiB/s' }");
    let plan = std::fs::read(kastellan.dir().join("plan.json")).unwrap();
    let lose_the_plan = || std::fs::remove_file(kastellan.dir().join("plan.json")).unwrap();
    lose_the_plan();
    kastellan.run(&["serve", "--listen", "127.0.0.1:0"]).exits(2).says("jobs.move.settings");

    kastellan.write("plan.json", plan);
    let server = kastellan.serve();
    let id = server.trigger("move", json!({}));
    throttling_run(&kastellan);
    server.kill();
    lose_the_plan();
    let server = kastellan.serve();
    server.process.wait_for_output("jobs.move.settings");
    server.process.signal(Signal::HUP);
    server.process.wait_for_output("reloaded the config");
    kastellan.run(&["runs", "cancel", &id]).success();
    server.wait_for_state(&id, "cancelled");
}

#[test]
fn only_a_server_needs_the_secrets() {
    let kastellan = simulated("[tokens.ci]\nsecret = { env = 'NOT_IN_THIS_SHELL' }\nrole = 'viewer'");
    kastellan.run(&["freeze"]).success();
    kastellan.run(&["check"]).exits(2).says("NOT_IN_THIS_SHELL");
    kastellan.run(&["serve", "--listen", "127.0.0.1:0"]).exits(2).says("NOT_IN_THIS_SHELL");
}

#[test]
fn marks_and_a_freeze_follow_a_cluster_to_its_new_name() {
    let kastellan = simulated("");
    kastellan.run(&["brokers", "cordon", "4"]).success();
    kastellan.run(&["freeze", "--reason", "the sale"]).success();
    assert_eq!(
        kastellan.run(&["status", "brokers", "--json"]).success().json()["items"][3]["marks"],
        json!(["cordoned"])
    );

    kastellan.write(Kastellan::CONFIG, "[clusters.renamed]\nsnapshot = 'cluster.json'\ndefault_jobs = false");
    let server = kastellan.serve();
    let id = server.start_run(json!({"policy": "leader-rebalance"}));
    server.wait_for_state(&id, "waiting");
    let cluster = server.http.get("/v1/clusters/renamed").json();
    assert!(cluster["frozen"].as_str().unwrap().contains("the sale"), "{cluster}");
    assert_eq!(
        (&cluster["marks"], &server.run(&id)["action_count"]),
        (&json!({"4": ["cordoned"]}), &json!(0))
    );
}
