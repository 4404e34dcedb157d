//! What follows a run that has ended.

use kastellan_tests::{Kastellan, Server, wait_until};
use serde_json::{Value, json};

use super::{column, configure, kastellan, plan, refused, secret, token};

/// `orders-0` is tiny, and `orders-1` would copy for days.
fn uneven(config: &str) -> (Kastellan, Server) {
    let kastellan = kastellan(config);
    let partition = |id, bytes: u64| json!({"partition": id, "replicas": [1, 2], "size_bytes": bytes});
    let snapshot = json!({
        "brokers": [{"id": 1}, {"id": 2}, {"id": 3}],
        "topics": [{"name": "orders", "partitions": [partition(0, 1_000), partition(1, 6_000_000_000)]}],
    });
    kastellan.write("cluster.json", snapshot.to_string());
    let server = kastellan.serve();
    (kastellan, server)
}

fn both() -> Value {
    let to_three = |id| json!({"topic": "orders", "partition": id, "replicas": [3, 2]});
    json!({"plan": {"version": 1, "partitions": ([0, 1].map(to_three))}, "throttle": "10MB/s"})
}

fn retry(server: &Server, id: &str, body: Value) -> String {
    let answer = server.http.post(&format!("/v1/runs/{id}/retry"), body);
    answer.json()["id"].as_str().unwrap_or_else(|| panic!("{}", answer.body)).to_owned()
}

fn outcome(server: &Server, id: &str) -> Value {
    server.http.get(&format!("/v1/runs/{id}/outcome")).json()
}

fn cancel(server: &Server, id: &str) {
    server.http.post(&format!("/v1/runs/{id}/cancel"), json!({})).json();
    server.wait_for_state(id, "cancelled");
}

#[test]
fn a_cancelled_run_says_what_it_did_and_a_retry_takes_only_the_rest() {
    let (_kastellan, server) = uneven("");
    let id = server.start_run(json!({"policy": "migrate", "cluster": "a", "settings": both()}));
    wait_until("the small move is done", || server.run(&id)["progress"]["done"] == 1);
    refused(server.http.post(&format!("/v1/runs/{id}/retry"), json!({})), 409, "cancel it first");
    server.http.post(&format!("/v1/runs/{id}/throttle"), json!({"max": "2MB/s"})).json();
    cancel(&server, &id);
    assert_eq!(server.run(&id)["progress"]["seconds_left"], Value::Null);
    let ended = outcome(&server, &id);
    assert_eq!(
        ended["done"],
        json!([
            "Its plan had 2 partitions to change.",
            "It finished 1 move, which copied 1 kB.",
            "It cancelled 1 move, which left the replicas where they were.",
        ])
    );
    let kinds = column(&server.items(&format!("/v1/runs/{id}/actions?without=throttle")), "kind");
    assert_eq!(kinds, json!(["reassign", "reassign", "cancel"]));
    assert!(ended["rollback"].is_object() && ended["retry"]["refused"].is_null(), "{ended}");

    let dry = retry(&server, &id, json!({"dry_run": true}));
    let foreseen = server.wait_for_state(&dry, "succeeded");
    assert_eq!(foreseen["preview"]["bytes_to_copy"], 6_000_000_000u64);
    assert!(foreseen["preview"]["duration_secs"].as_f64() > Some(3_000.0), "the bound of 2 MB/s stays");
    assert!(foreseen["report"]["summary"].as_str().unwrap().starts_with("would move 1 partition"));

    let rest = retry(&server, &dry, json!({}));
    wait_until("the rest is under way", || server.run(&rest)["progress"]["total"] == 1);
    assert_eq!(outcome(&server, &id)["followed_by"][0]["id"], rest);
    for earlier in [&id, &dry] {
        let again = server.http.post(&format!("/v1/runs/{earlier}/retry"), json!({}));
        refused(again, 409, &format!("run {rest} has taken over from run {id}"));
    }
    cancel(&server, &rest);
    assert_eq!(outcome(&server, &rest)["rollback"], Value::Null);

    server.http.post("/v1/clusters/a/freeze", json!({})).json();
    let back = server.http.post(&format!("/v1/runs/{id}/rollback"), json!({})).json();
    let back = back["id"].as_str().unwrap();
    server.http.post(&format!("/v1/runs/{back}/throttle"), json!({"max": "1MB/s"})).json();
    cancel(&server, back);
    let again = server.run(&retry(&server, back, json!({})));
    assert_eq!(
        (&again["rollback_of"], &again["throttle_bounds"]["max_bytes_per_sec"]),
        (&json!(id), &json!(1_000_000))
    );
}

#[test]
fn a_bound_on_a_run_that_awaits_approval_changes_how_long_it_would_take() {
    let (_kastellan, server) = uneven("");
    let id = server
        .start_run(json!({"policy": "migrate", "cluster": "a", "settings": both(), "approval": "manual"}));
    let before = server.wait_for_state(&id, "awaiting-approval")["preview"].clone();
    server.http.post(&format!("/v1/runs/{id}/throttle"), json!({"max": "2MB/s"})).json();
    wait_until("it is foreseen again", || {
        server.run(&id)["preview"]["throttle_bounds"]["max_bytes_per_sec"] == 2_000_000
    });
    let after = server.run(&id)["preview"].clone();
    let ratio = after["duration_secs"].as_f64().unwrap() / before["duration_secs"].as_f64().unwrap();
    assert!((4.5..5.5).contains(&ratio), "{ratio}");
    assert_eq!(after["changes"], before["changes"]);
}

#[test]
fn a_mistyped_broker_is_a_wrong_setting() {
    let kastellan = kastellan("");
    let server = kastellan.serve();
    let astray =
        json!({"version": 1, "partitions": [{"topic": "orders", "partition": 0, "replicas": [9, 2]}]});
    for (policy, settings) in [
        ("rebalance", json!({"remove_brokers": [9], "measure": "0s"})),
        ("leader-rebalance", json!({"brokers": [9]})),
        ("migrate", json!({"plan": astray})),
    ] {
        let id = server.start_run(json!({"policy": policy, "cluster": "a", "settings": settings}));
        assert_eq!(server.wait_for_state(&id, "failed")["error"]["kind"], "bad-settings", "{policy}");
        let ended = outcome(&server, &id);
        assert_eq!((&ended["label"], &ended["has_changed"]), (&json!("wrong settings"), &json!(false)));
    }
}

#[test]
fn a_dry_run_is_run_for_real_only_within_the_callers_grants() {
    let tokens =
        [token("root", "admin", "grants = ['elect', 'reassign', 'throttle']"), token("weak", "operator", "")];
    let kastellan = kastellan(&tokens.concat());
    let mut server = kastellan.serve();
    let [weak, root] = ["weak", "root"].map(|name| server.http.token(&secret(name)));
    server.http = weak;
    let dry = server.start_run(
        json!({"policy": "migrate", "cluster": "a", "settings": {"plan": plan()}, "dry_run": true}),
    );
    server.wait_for_state(&dry, "succeeded");
    let offer = &outcome(&server, &dry)["retry"];
    assert!(offer["refused"].as_str().unwrap().contains("grants of token weak"), "{offer}");
    assert_eq!(offer["dry_run_refused"], Value::Null);
    refused(server.http.post(&format!("/v1/runs/{dry}/retry"), json!({})), 403, "needs the grant");

    server.http = root;
    let real = retry(&server, &dry, json!({"needs_approval": true}));
    assert_eq!(server.wait_for_state(&real, "awaiting-approval")["settings"], server.run(&dry)["settings"]);
}

#[test]
fn a_jobs_dry_run_keeps_its_triggers_settings_and_is_refused_once_the_job_has_changed() {
    let job = |size| {
        format!(
            "[jobs.few]\npolicy = 'leader-rebalance'\ncluster = 'a'\ntrigger_settings = ['topics']\n\
             settings = {{ batch_size = {size} }}\n"
        )
    };
    let kastellan = kastellan(&job(5));
    let server = kastellan.serve();
    let [first, second] = [(); 2].map(|()| {
        let id = server.trigger("few", json!({"dry_run": true, "settings": {"topics": ["orders"]}}));
        server.wait_for_state(&id, "succeeded");
        id
    });
    assert_eq!(server.run(&first)["report"]["summary"], "would elect 3 leaders");
    let real = server.wait_for_state(&retry(&server, &first, json!({})), "succeeded");
    assert_eq!((&real["job"], &real["settings"]), (&json!("few"), &server.run(&first)["settings"]));
    refused(
        server.http.post(&format!("/v1/runs/{}/retry", real["id"].as_str().unwrap()), json!({})),
        409,
        "has succeeded",
    );

    configure(&kastellan, &job(6));
    wait_until("the config is reloaded", || {
        server.http.get("/v1/jobs/few").json()["settings"]["batch_size"] == 6
    });
    refused(
        server.http.post(&format!("/v1/runs/{second}/retry"), json!({})),
        409,
        "the job few is no longer",
    );
}
