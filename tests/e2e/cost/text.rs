//! Text from a cluster or a user cannot begin a line of its own.

use kastellan_tests::Kastellan;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{plan, simulated};

const FORGERY: &str = "x\nFORGED\u{1b}[2J";

#[track_caller]
fn assert_spelt_out(text: &str) {
    assert!(text.contains(r"x\nFORGED\"), "{text}");
    assert!(
        !text.contains('\u{1b}')
            && text.lines().all(|line| !line.contains("FORGED") || line.contains(r"\nFORGED")),
        "{text}"
    );
}

#[test]
fn a_newline_in_a_name_reaches_neither_the_log_nor_the_terminal() {
    let kastellan = simulated("").env("KASTELLAN_LOG", "debug");
    let mut snapshot: Value =
        serde_json::from_slice(&std::fs::read(kastellan.dir().join("cluster.json")).unwrap()).unwrap();
    snapshot["groups"] =
        json!([{"id": FORGERY, "committed": [{"topic": "orders", "partition": 0, "offset": 0}]}]);
    kastellan.write("cluster.json", snapshot.to_string());
    assert_spelt_out(&kastellan.run(&["status", "groups"]).success().stdout);
    assert_spelt_out(&kastellan.run(&["run", "migrate", "--settings", FORGERY]).exits(2).stderr);

    let server = kastellan.serve();
    let mut plan = plan();
    plan["partitions"][0]["topic"] = json!(FORGERY);
    let id = server.start_run(json!({"policy": "migrate", "settings": {"plan": plan}}));
    server.wait_for_state(&id, "failed");
    assert_spelt_out(&kastellan.run(&["runs", "show", &id]).stdout);

    server.http.post("/v1/clusters/test/freeze", json!({"reason": FORGERY})).status(200);
    assert_spelt_out(&kastellan.run(&["clusters", "list"]).success().stdout);

    kastellan.write(Kastellan::CONFIG, format!("{} = 1", json!(FORGERY)));
    server.process.signal(Signal::HUP);
    server.process.wait_for_output("the config was not reloaded");
    assert_spelt_out(&server.stop().stderr);
}
