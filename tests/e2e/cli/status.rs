//! `status` shows what holds a cluster back, with a server and without.

use kastellan_tests::Kastellan;
use serde_json::json;

use super::simulated;

#[test]
fn a_freeze_a_mark_and_a_waiting_run_show_whoever_holds_the_data_folder() {
    let kastellan = simulated("");
    let free = kastellan.run(&["status", "--json"]).success().json();
    assert_eq!([&free["frozen"], &free["marks"], &free["runs"]], [&json!(null), &json!({}), &json!([])]);

    let server = kastellan.serve();
    kastellan.run(&["brokers", "cordon", "3"]).success();
    kastellan.run(&["freeze", "--reason", "the sale"]).success();
    kastellan.run(&["run", "leader-rebalance", "--start-at", "90m", "--detach"]).success();
    let status = |more: &[&str]| {
        let shown = kastellan.run(&[&["status"], more].concat()).success();
        shown
            .says("and it is frozen")
            .says("the sale")
            .says("broker 3 is cordoned")
            .says("1 (leader-rebalance) is")
    };
    status(&[]);
    status(&["--live"]);
    server.stop();
    status(&[]).says("no server is running");

    kastellan.run(&["unfreeze"]).success();
    assert_eq!(kastellan.run(&["status", "--json"]).success().json()["frozen"], json!(null));
}

#[test]
fn the_configs_freeze_shows_with_no_data_folder() {
    let kastellan = simulated("");
    let cluster = |name, frozen| format!("[clusters.{name}]\nsnapshot = 'cluster.json'\nfrozen = {frozen}\n");
    kastellan.write(Kastellan::CONFIG, cluster("prod", true) + &cluster("test", false));
    kastellan.run(&["status", "--cluster", "prod"]).success().says("frozen in the config");
    let both = kastellan.run(&["status", "--json"]).success().json();
    assert_eq!(
        [&both["items"][0]["frozen"], &both["items"][1]["frozen"]],
        [&json!("frozen in the config"), &json!(null)]
    );
    assert!(!kastellan.data_dir().exists());
}

#[test]
fn a_dry_run_tells_of_a_freeze_and_meets_a_cordon_with_or_without_a_server() {
    let kastellan = simulated("");
    let dry_run = || kastellan.run(&["run", "migrate", "--set", "plan=plan.json", "--dry-run"]);
    assert!(!dry_run().success().stderr.contains("frozen"));
    kastellan.run(&["brokers", "restore", "9"]).exits(2).says("has no broker 9");
    kastellan.run(&["freeze", "--reason", "sale"]).success();
    for is_served in [false, true] {
        let _server = is_served.then(|| kastellan.serve());
        dry_run().success().says("cluster test is frozen (by ").says("sale)");
        kastellan.run(&["brokers", "cordon", "4"]).success();
        dry_run().exits(1).says("cordoned");
        kastellan.run(&["brokers", "restore", "4"]).success();
    }
}
