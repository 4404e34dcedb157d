//! Tokens, their roles and their limits.

use kastellan_tests::{Kastellan, Server, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{FAR_OFF, column, configure, kastellan, plan, refused, secret, token};

/// The server's own client has the token `root`, an admin's.
fn serve(tokens: &[String]) -> (Kastellan, Server, impl Fn(&str) -> kastellan_tests::Http + use<>) {
    let kastellan =
        kastellan(&(token("root", "admin", "grants = ['elect', 'reassign', 'throttle']") + &tokens.concat()));
    let mut server = kastellan.serve();
    let bare = server.http.clone();
    let client = move |name: &str| if name.is_empty() { bare.clone() } else { bare.token(&secret(name)) };
    server.http = server.http.token(&secret("root"));
    (kastellan, server, client)
}

/// Every route in the OpenAPI document that is not public, aimed at run 1, cluster `b` and job `reviewed`.
fn guarded_routes(server: &Server) -> Vec<(String, String)> {
    let mut routes = Vec::new();
    for (path, item) in server.http.get("/openapi.json").json()["paths"].as_object().unwrap() {
        let parts = [
            ("{id}", "1"),
            ("{cluster}", "b"),
            ("{job}", "reviewed"),
            ("{name}", "x"),
            ("{topic}", "orders"),
        ];
        let path = parts.iter().fold(path.clone(), |path, (part, value)| path.replace(part, value));
        let query = match path.rsplit('/').next() {
            Some("series") => "?metric=broker.leaders",
            Some("lag") => "?group=billing",
            _ => "",
        };
        if !["/healthz", "/readyz", "/v1/sign-in", "/v1/sign-out"].contains(&path.as_str()) {
            routes.extend(
                item.as_object()
                    .unwrap()
                    .keys()
                    .map(|method| (method.to_uppercase(), format!("{path}{query}"))),
            );
        }
    }
    assert!(routes.len() > 40, "{routes:?}");
    routes
}

#[test]
fn every_route_needs_a_token_and_every_change_more_than_a_viewers() {
    let (_kastellan, server, client) = serve(&[token("eye", "viewer", "")]);
    server.trigger("reviewed", json!({"start_at": FAR_OFF}));
    for (method, path) in guarded_routes(&server) {
        refused(client("").send(&method, &path, ""), 401, "needs a token");
        refused(client("nobody").send(&method, &path, ""), 401, "not one of");
        let answer = client("eye").send(&method, &path, "");
        assert_eq!(
            answer.code == 403,
            method != "GET" || path.ends_with("/step"),
            "{method} {path}: {}",
            answer.body
        );
    }
    for path in ["/healthz", "/readyz", "/openapi.json"] {
        client("").get(path).status(200);
    }
    assert_eq!(client("").get("/v1/sign-in").json(), json!({"tokens": true, "sso_url": null}));
    assert_eq!(client("eye").get("/v1/me").json()["role"], "viewer");
}

#[test]
fn an_operator_cannot_do_what_an_admin_can() {
    let (_kastellan, _server, client) = serve(&[token("op", "operator", "")]);
    for path in ["unfreeze", "forget", "leases/release", "brokers/1/forget"] {
        refused(client("op").post(&format!("/v1/clusters/a/{path}"), Value::Null), 403, "needs admin");
    }
    for method in ["PUT", "DELETE"] {
        refused(client("op").send(method, "/v1/policies/x", ""), 403, "needs admin");
    }
    refused(client("op").post("/v1/runs", json!({"component": "AA=="})), 403, "needs admin");
    client("op").post("/v1/clusters/a/freeze", Value::Null).status(200);
    client("root").post("/v1/clusters/a/unfreeze", Value::Null).status(200);
}

#[test]
fn a_limited_token_reaches_nothing_beyond_its_jobs_and_clusters() {
    let (_kastellan, server, client) =
        serve(&[token("job", "admin", "jobs = ['leaders']"), token("site", "admin", "clusters = ['a']")]);
    server.trigger("reviewed", json!({"start_at": FAR_OFF}));
    let body = |path: &str| {
        if path == "/v1/runs" { r#"{"policy": "leader-rebalance", "cluster": "b"}"# } else { "" }
    };
    for (method, path) in guarded_routes(&server) {
        let general = ["/v1/me", "/v1/jobs", "/v1/runs", "/v1/clusters", "/v1/policies", "/v1/policies/x"];
        if method != "GET" || !general.contains(&path.as_str()) {
            refused(client("site").send(&method, &path, body(&path)), 403, "limited to the clusters [a]");
            if method != "GET" || !path.starts_with("/v1/clusters") {
                refused(
                    client("job").send(&method, &path, body(&path)),
                    403,
                    "limited to the jobs [leaders]",
                );
            }
        }
    }
    let listed = |name, path, key| column(client(name).get(path).json()["items"].as_array().unwrap(), key);
    client("job").post("/v1/jobs/leaders/runs", json!({"start_at": FAR_OFF})).status(202);
    for name in ["job", "site"] {
        assert_eq!(listed(name, "/v1/runs", "requested_by"), json!(["job"]));
        assert_eq!(listed(name, "/v1/jobs", "name"), json!(["leaders"]));
    }
    assert_eq!(listed("site", "/v1/clusters", "name"), json!(["a"]));
}

#[test]
fn a_token_of_several_jobs_pages_through_their_runs_in_order() {
    let (_kastellan, server, client) = serve(&[token("both", "viewer", "jobs = ['reviewed', 'leaders']")]);
    for job in ["leaders", "reviewed", "reviewed", "leaders"] {
        server.trigger(job, json!({"start_at": FAR_OFF}));
    }
    server.start_run(json!({"policy": "leader-rebalance", "cluster": "a", "start_at": FAR_OFF}));
    for (query, ids, next) in
        [("", json!(["4", "3", "2"]), json!("2")), ("&cursor=2", json!(["1"]), Value::Null)]
    {
        let page = client("both").get(&format!("/v1/runs?limit=3{query}")).json();
        assert_eq!((column(page["items"].as_array().unwrap(), "id"), &page["next"]), (ids, &next));
    }
}

#[test]
fn a_second_person_approves_and_both_are_recorded() {
    let (_kastellan, server, client) = serve(&[token("op", "operator", "")]);
    let id = server.trigger("reviewed", Value::Null);
    server.wait_for_state(&id, "awaiting-approval");
    let approve = |name| client(name).post(&format!("/v1/runs/{id}/approve"), Value::Null);
    refused(approve("root"), 403, "someone else");
    approve("op").status(200);
    let run = server.wait_for_state(&id, "succeeded");
    assert_eq!((&run["requested_by"], &run["approved_by"]), (&json!("root"), &json!("op")));
}

#[test]
fn an_ad_hoc_run_gets_no_more_than_its_tokens_grants() {
    let (_kastellan, server, client) =
        serve(&[token("bare", "operator", ""), token("some", "operator", "grants = { elect = ['logs-*'] }")]);
    let start = |name, dry_run: bool, grants: Value| {
        let body =
            json!({"policy": "leader-rebalance", "cluster": "b", "dry_run": dry_run, "grants": grants});
        client(name).post("/v1/runs", body)
    };
    refused(start("bare", false, json!([])), 403, "grants of token bare");
    start("bare", true, json!([])).status(202);
    refused(start("some", false, json!({"elect": ["orders"]})), 403, "elect");
    let id = start("some", false, json!(["elect"])).status(202).json()["id"].as_str().unwrap().to_owned();
    assert_eq!(server.run(&id)["grants"], json!({"elect": ["logs-*"]}));

    let id = server.start_run(json!({"policy": "migrate", "cluster": "a", "settings": {"plan": plan()}}));
    server.wait_for_state(&id, "succeeded");
    refused(
        client("bare").post(&format!("/v1/runs/{id}/rollback"), Value::Null),
        403,
        "grants of token bare",
    );
}

#[test]
fn a_reload_replaces_the_tokens_and_no_secret_is_logged() {
    let (kastellan, server, client) = serve(&[]);
    configure(&kastellan, &token("next", "viewer", ""));
    server.process.signal(Signal::HUP);
    wait_until("the new token to work", || client("next").get("/v1/me").code == 200);
    refused(client("root").get("/v1/me"), 401, "not one of");
    assert!(!server.process.stderr().contains(&secret("")));
}

#[test]
fn a_token_of_one_job_can_neither_preempt_nor_roll_back() {
    let (_kastellan, server, client) = serve(&[token("job", "operator", "jobs = ['leaders']")]);
    refused(
        client("job").post("/v1/jobs/leaders/runs", json!({"preempt": true})),
        403,
        "limited to the jobs",
    );
    let id = server.trigger("leaders", Value::Null);
    server.wait_for_state(&id, "succeeded");
    refused(client("job").post(&format!("/v1/runs/{id}/rollback"), Value::Null), 403, "limited to the jobs");
}
