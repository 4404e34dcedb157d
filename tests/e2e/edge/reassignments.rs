//! Who may clear another tool's throttles, and cancel its moves.

use kastellan_tests::Kastellan;
use serde_json::json;

use super::{column, kastellan, refused, secret, token};

#[test]
fn a_token_needs_the_grant_that_a_run_would_need() {
    let tokens = [
        token("eye", "viewer", ""),
        token("bare", "operator", ""),
        token("team", "operator", "grants = { reassign = ['team-*'] }"),
        token("on-call", "operator", "grants = ['reassign', 'throttle']"),
    ];
    let kastellan = kastellan(&tokens.concat());
    let snapshot = json!({
        "brokers": [{"id": 1, "configs": {"leader.replication.throttled.rate": "5000000"}}, {"id": 2}],
        "topics": [{"name": "orders", "partitions": [{"partition": 0, "replicas": [1, 2]}]}],
    });
    kastellan.write("cluster.json", snapshot.to_string());
    let server = kastellan.serve();
    let client = |name| server.http.token(&secret(name));
    let moves = json!({"partitions": [{"topic": "orders", "partition": 0}]});
    let cancel = |name| client(name).post("/v1/clusters/a/moves/cancel", moves.clone());
    refused(cancel("bare"), 403, "needs the grant reassign");
    refused(cancel("team"), 403, "for topic orders");
    refused(client("on-call").post("/v1/clusters/a/moves/cancel", json!({})), 400, "name the moves");
    cancel("on-call").status(202);

    let verify = |name| {
        let laptop =
            Kastellan::new().env("KASTELLAN_TOKEN", secret(name)).env("KASTELLAN_SERVER", server.url());
        laptop.write(
            "plan.json",
            json!({"partitions": [{"topic": "orders", "partition": 0, "replicas": [1, 2]}]}).to_string(),
        );
        let verified =
            laptop.run(&["reassign", "--verify", "--reassignment-json-file", "plan.json", "--cluster", "a"]);
        verified.success().says("Reassignment of partition orders-0 is completed.")
    };
    let throttles = || {
        let found = client("eye").get("/v1/clusters/a/throttles?topics=orders").status(200).json();
        column(found["items"].as_array().unwrap(), "resource")
    };
    verify("eye").says("were not cleared: token eye has the role viewer");
    verify("team").says("were not cleared: this needs the grant throttle");
    assert_eq!(throttles(), json!(["broker 1"]));
    verify("on-call").says("Clearing broker-level throttles on brokers 1,2");
    assert_eq!(throttles(), json!([]));
    verify("eye").says("Clearing broker-level throttles on brokers 1,2");
}
