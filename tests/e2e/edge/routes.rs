//! What the routes do for a caller who may do everything.

use std::collections::BTreeSet;

use kastellan_tests::{Server, wait_until};
use serde_json::{Value, json};

use super::{FAR_OFF, column, hostile, kastellan, plan, refused};

/// The items of each page.
fn pages(server: &Server, path: &str) -> Vec<Vec<Value>> {
    let get = |query: &str| server.http.get(&format!("{path}{query}")).status(200).json();
    std::iter::successors(Some(get("")), |page| Some(get(&format!("&cursor={}", page["next"].as_str()?))))
        .map(|page| page["items"].as_array().unwrap().clone())
        .collect()
}

#[test]
fn a_triggered_run_and_its_actions_are_in_the_history_after_a_restart() {
    let kastellan = kastellan("");
    let server = kastellan.serve();
    let id = server.trigger("leaders", Value::Null);
    let run = server.wait_for_state(&id, "succeeded");
    assert_eq!((&run["trigger"], &run["requested_by"]), (&json!("http"), &json!("anonymous")));
    let actions = run["actions"].as_array().unwrap();
    assert_eq!((column(actions, "before"), column(actions, "after")), (json!([2, 2, 2]), json!([1, 1, 1])));
    server.stop();

    let server = kastellan.serve();
    assert_eq!(server.run(&id), run);
    assert_eq!(pages(&server, &format!("/v1/runs/{id}/actions?limit=2")), [&actions[..2], &actions[2..]]);
    assert_eq!(json!(pages(&server, &format!("/v1/runs/{id}/events?limit=1")).concat()), run["log"]);
    assert_eq!(server.items(&format!("/v1/runs/{id}/actions?cursor={}", actions[1]["seq"])), actions[2..]);
    let short = server.http.get(&format!("/v1/runs/{id}?actions=1")).json();
    assert_eq!((&short["actions"], &short["action_count"]), (&json!(actions[..1]), &json!(3)));
}

#[test]
fn runs_are_paged_newest_first_and_filtered() {
    let kastellan = kastellan("");
    let server = kastellan.serve();
    for job in ["leaders", "reviewed", "leaders", "leaders"] {
        server.trigger(job, json!({"start_at": FAR_OFF}));
    }
    server.http.post("/v1/runs/3/cancel", Value::Null).status(200);
    server.wait_for_state("3", "cancelled");
    let ids = |query: &str| -> Value {
        pages(&server, &format!("/v1/runs?limit=2&{query}")).iter().map(|page| column(page, "id")).collect()
    };
    assert_eq!(ids(""), json!([["4", "3"], ["2", "1"]]));
    assert_eq!(ids("job=leaders"), json!([["4", "3"], ["1"]]));
    assert_eq!(ids("cluster=b"), json!([["2"]]));
    assert_eq!(ids("state=cancelled"), json!([["3"]]));
    assert_eq!(ids("live=true&job=leaders"), json!([["4", "1"]]));
    assert_eq!(ids("policy=migrate"), json!([[]]));
}

#[test]
fn one_idempotency_key_makes_one_run_even_in_a_race_and_across_a_kill() {
    let kastellan = kastellan("");
    let server = kastellan.serve();
    let trigger = |http: &kastellan_tests::Http, body| {
        http.header("idempotency-key", "k").post("/v1/jobs/leaders/runs", body)
    };
    let id = |http| trigger(http, json!({"start_at": FAR_OFF})).status(202).json()["id"].to_string();
    let http = server.http.clone();
    let ids: BTreeSet<String> = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| id(&http))).into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert_eq!(ids.len(), 1);
    server.kill();

    let server = kastellan.serve();
    assert!(ids.contains(&id(&server.http)));
    refused(trigger(&server.http, json!({"dry_run": true})), 409, "different request");
    assert_eq!(server.items("/v1/runs").len(), 1);
}

#[test]
fn a_run_is_paused_throttled_resumed_and_cancelled() {
    let kastellan = kastellan("");
    let server = kastellan.serve();
    let id = server.start_run(
        json!({"policy": "migrate", "cluster": "a", "settings": {"plan": plan()}, "start_at": FAR_OFF}),
    );
    let steer = |verb: &str, body| server.http.post(&format!("/v1/runs/{id}/{verb}"), body);
    steer("pause", Value::Null).status(200);
    assert_eq!(server.wait_for_state(&id, "paused")["reason"], "by anonymous");
    for (body, min, max) in [
        (json!({"rate": "2 MiB/s"}), json!(2_097_152), json!(2_097_152)),
        (json!({"max": 5_000_000}), Value::Null, json!(5_000_000)),
        (json!({"clear": true}), Value::Null, Value::Null),
    ] {
        steer("throttle", body).status(200);
        assert_eq!(
            server.run(&id)["throttle_bounds"],
            json!({"min_bytes_per_sec": min, "max_bytes_per_sec": max})
        );
    }
    refused(steer("throttle", json!({"rate": "fast"})), 400, "rate: ");
    refused(steer("throttle", json!({"max": 20})), 400, "max: \"20\" is not a rate: it has no unit");
    refused(steer("throttle", json!({"rate": "1MB/s", "max": "2MB/s"})), 400, "either");
    refused(steer("throttle", Value::Null), 400, "either");
    refused(steer("approve", Value::Null), 409, &id);
    steer("resume", Value::Null).status(200);
    steer("cancel", Value::Null).status(200);
    server.wait_for_state(&id, "cancelled");
    refused(steer("pause", Value::Null), 409, "has ended");
}

#[test]
fn a_migration_is_rolled_back() {
    let kastellan = kastellan("");
    let server = kastellan.serve();
    let replicas = || {
        server.http.get("/v1/clusters/a/snapshot").json()["topics"][0]["partitions"][0]["replicas"].clone()
    };
    let id = server.start_run(json!({"policy": "migrate", "cluster": "a", "settings": {"plan": plan()}}));
    server.wait_for_state(&id, "succeeded");
    assert_eq!(column(&server.items(&format!("/v1/runs/{id}/moves")), "target"), json!([[3, 2]]));
    assert_eq!(replicas(), json!([3, 2]));

    let keyed = server.http.header("idempotency-key", "undo");
    let roll_back = || keyed.post(&format!("/v1/runs/{id}/rollback"), Value::Null).status(202).json();
    let rollback = roll_back();
    assert_eq!(server.wait_for_state(rollback["id"].as_str().unwrap(), "succeeded")["rollback_of"], id);
    assert_eq!(roll_back()["id"], rollback["id"]);
    assert_eq!(replicas(), json!([1, 2]));
    assert_eq!(server.items("/v1/clusters/a/leases"), [Value::Null; 0]);
}

#[test]
fn a_frozen_cluster_is_not_changed_until_it_is_unfrozen() {
    let kastellan = kastellan("");
    let server = kastellan.serve();
    let frozen = server.http.post("/v1/clusters/a/freeze", json!({"reason": "sale"})).status(200).json();
    assert_eq!(frozen["frozen"], "by anonymous: sale");
    let id = server.start_run(json!({"policy": "migrate", "cluster": "a", "settings": {"plan": plan()}}));
    assert_eq!(server.wait_for_state(&id, "waiting")["action_count"], 0);
    server.http.post("/v1/clusters/a/unfreeze", Value::Null).status(200);
    server.wait_for_state(&id, "succeeded");
}

#[test]
fn a_clusters_views_show_its_samples_and_marks() {
    let kastellan = kastellan("");
    let server = kastellan.serve();
    wait_until("a sample", || server.http.get("/v1/clusters/a").json()["partitions"] == 3);
    let mark = |path: &str| server.http.post(&format!("/v1/clusters/a/brokers/{path}"), Value::Null);
    for path in ["1/cordon", "3/demote", "1/restore"] {
        mark(path).status(200);
    }
    refused(mark("9/cordon"), 404, "no broker 9");
    let brokers = server.items("/v1/clusters/a/brokers");
    assert_eq!(
        (column(&brokers, "leaders"), column(&brokers, "marks")),
        (json!([0, 3, 0]), json!([[], [], ["demoted"]]))
    );
    assert_eq!(column(&server.items("/v1/clusters/a/topics?search=ORD"), "name"), json!(["orders"]));
    assert_eq!(server.items("/v1/clusters/a/topics/orders/partitions").len(), 3);
    assert_eq!(column(&server.items("/v1/clusters"), "name"), json!(["a", "b"]));
    refused(server.http.get("/v1/clusters/c/brokers"), 404, "no cluster");
}

#[test]
fn a_policy_is_stored_run_and_deleted() {
    let kastellan = kastellan("");
    let server = kastellan.serve();
    refused(server.http.send("PUT", "/v1/policies/mine", "not a component"), 400, "cannot be loaded");
    refused(server.http.send("PUT", "/v1/policies/migrate", hostile()), 409, "migrate");
    refused(server.http.send("PUT", "/v1/policies/..%2Fmine", hostile()), 400, "name");
    let stored = server.http.send("PUT", "/v1/policies/mine", hostile()).status(200).json();
    assert_eq!(server.http.get("/v1/policies/mine").json(), stored);
    assert!(server.items("/v1/policies").contains(&stored));

    let id = server.start_run(json!({"policy": "mine", "cluster": "a", "settings": {"then": "succeed"}}));
    assert_eq!(server.wait_for_state(&id, "succeeded")["digest"], stored["digest"]);
    server.http.send("DELETE", "/v1/policies/mine", "").status(204);
    refused(server.http.get("/v1/policies/mine"), 404, "mine");
}

#[test]
fn a_bad_request_names_its_fault_and_makes_no_run() {
    let kastellan = kastellan("");
    kastellan.write("plan.json", plan().to_string());
    let server = kastellan.serve();
    for (more, words) in [
        (json!({"dryrun": true}), "dryrun"),
        (json!({"policy": null}), "policy: "),
        (json!({"policy": "leader-rebalanse"}), "leader-rebalance"),
        (json!({"cluster": null}), "cluster"),
        (json!({"start_at": "tomorrow"}), "start_at: "),
        (json!({"grants": ["elekt"]}), "elekt"),
        (json!({"windows": ["Someday"]}), "windows: "),
        (json!({"timezone": "Mars/Base"}), "timezone: "),
        (json!({"cleanup_deadline": "soon"}), "cleanup_deadline: "),
        (json!({"settings": {"imbalance_percent": "many"}}), "imbalance_percent"),
        // The file is there, and must not be read.
        (json!({"policy": "migrate", "settings": {"plan": kastellan.dir().join("plan.json")}}), "plan"),
    ] {
        let mut body = json!({"policy": "leader-rebalance", "cluster": "a"});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        refused(server.http.post("/v1/runs", body), 400, words);
    }
    for (body, words) in [("{\n\"dry_run\": tru", "line 2"), ("[]", "object"), ("{} {}", "trailing")] {
        refused(server.http.send("POST", "/v1/jobs/leaders/runs", body), 400, words);
    }
    refused(server.http.post("/v1/jobs/leader/runs", Value::Null), 404, "did you mean leaders");
    for (query, words) in
        [("limit=0", "limit"), ("state=done", "succeeded"), ("cursor=x", "cursor"), ("stat=failed", "stat")]
    {
        refused(server.http.get(&format!("/v1/runs?{query}")), 400, words);
    }
    refused(server.http.get("/v1/runs/first"), 404, "first");
    refused(server.http.get("/v2/runs"), 404, "/openapi.json");
    refused(server.http.send("DELETE", "/v1/runs", ""), 405, "DELETE");
    assert_eq!(server.items("/v1/runs"), [Value::Null; 0]);
}
