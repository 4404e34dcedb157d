//! A cluster that a reload takes out of the config.

use kastellan_tests::{Kastellan, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{FAR_OFF, column, kastellan, refused};

#[test]
fn it_is_listed_sampled_and_exported_only_until_its_work_has_ended() {
    let kastellan = kastellan("");
    let server = kastellan.serve();
    server.wait_for_state(&server.trigger("leaders", Value::Null), "succeeded");
    let unfinished = server.trigger("leaders", json!({"start_at": FAR_OFF}));
    let metrics = || server.http.get("/metrics").status(200).body;
    wait_until("a sample", || metrics().contains(r#"kastellan_cluster_up{cluster="a"} 1"#));

    let only_b = "policy_dir = 'policies'\n[clusters.b]\nsnapshot = 'cluster.json'\ndefault_jobs = false";
    kastellan.write(Kastellan::CONFIG, only_b);
    server.process.signal(Signal::HUP);
    server.process.wait_for_output("reloaded the config");
    assert_eq!(column(&server.items("/v1/clusters"), "name"), json!(["a", "b"]));
    assert_eq!(server.items("/v1/clusters/a/brokers").len(), 3);
    assert!(metrics().contains(r#"kastellan_runs_total{cluster="a""#));

    server.http.post(&format!("/v1/runs/{unfinished}/cancel"), Value::Null).status(200);
    server.process.wait_for_output("stopped sampling a cluster that has left the config");
    assert_eq!(column(&server.items("/v1/clusters"), "name"), json!(["b"]));
    refused(server.http.get("/v1/clusters/a/brokers"), 404, "no cluster");
    let metrics = metrics();
    assert!(!metrics.contains(r#"cluster="a""#) && metrics.contains(r#"cluster="b""#), "{metrics}");

    super::configure(&kastellan, "");
    server.process.signal(Signal::HUP);
    wait_until("it to be sampled again", || server.http.get("/v1/clusters/a").json()["partitions"] == 3);
}
