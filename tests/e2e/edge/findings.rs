//! A finding belongs to its cluster, whoever reports it and whatever becomes of them.

use kastellan_tests::{Kastellan, Server, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{column, secret, token};

/// `orders` has two replicas, which is too few by default.
const THIN: &str = "low-replication-factor";

fn configure(kastellan: &Kastellan, cluster: &str, rest: &str) {
    let head = format!("[clusters.{cluster}]\nsnapshot = 'cluster.json'\ndefault_jobs = false\n");
    kastellan.write(Kastellan::CONFIG, head + rest);
}

/// Its schedule never comes round in a test.
fn job(name: &str, settings: &str) -> String {
    format!(
        "[jobs.{name}]\npolicy = 'audit'\nschedule = '0 0 29 2 *'\ntrigger_settings = '*'\nsettings = {{ {settings} }}\n"
    )
}

fn serve(jobs: &str) -> (Kastellan, Server) {
    let kastellan = super::kastellan("");
    configure(&kastellan, "a", jobs);
    let server = kastellan.serve();
    (kastellan, server)
}

fn reload(kastellan: &Kastellan, server: &Server, cluster: &str, jobs: &[(&str, &str)]) {
    configure(
        kastellan,
        cluster,
        &jobs.iter().map(|(name, settings)| job(name, settings)).collect::<String>(),
    );
    server.process.signal(Signal::HUP);
    let names = Value::from_iter(jobs.iter().map(|job| job.0));
    wait_until("the reload", || column(&server.items("/v1/jobs"), "name") == names);
}

fn trigger(server: &Server, job: &str, settings: Value) {
    server.wait_for_state(&server.trigger(job, json!({ "settings": settings })), "succeeded");
}

fn thin(server: &Server, path: &str) -> Vec<Value> {
    server.items(&format!("/v1/clusters/{path}")).into_iter().filter(|it| it["code"] == THIN).collect()
}

#[test]
fn jobs_and_ad_hoc_runs_share_a_finding_that_no_narrower_run_resolves() {
    let (kastellan, server) = serve(&(job("strict", "") + &job("lenient", "min_replication_factor = 1")));
    kastellan.run(&["run", "audit"]).success();
    trigger(&server, "strict", json!({}));
    kastellan.run(&["run", "audit"]).success();
    trigger(&server, "lenient", json!({}));
    trigger(&server, "strict", json!({"ignore": [THIN]}));
    kastellan.run(&["run", "audit", "--set", "min_replication_factor=1"]).success();
    assert_eq!(column(&thin(&server, "a/findings"), "reported_by"), json!([["audit@a", "strict"]]));

    let listed = server.items("/v1/clusters/a/findings");
    assert_eq!(kastellan.run(&["findings", "list", "--json"]).success().json()["items"], json!(listed));
    kastellan.run(&["findings", "list"]).success().says("topic orders");
    let warnings = listed.iter().filter(|it| it["severity"] == "warning").count();
    let metric = format!(r#"kastellan_findings{{cluster="a",severity="warning"}} {warnings}.0"#);
    assert!(server.http.get("/metrics").body.contains(&metric));

    reload(&kastellan, &server, "a", &[("strict", "min_replication_factor = 2")]);
    trigger(&server, "strict", json!({}));
    assert_eq!(thin(&server, "a/findings").len(), 0);
    kastellan.run(&["findings", "list", "--resolved"]).success().says(THIN);
}

#[test]
fn a_renamed_job_resolves_its_old_findings_and_those_of_a_removed_one_expire() {
    let (kastellan, server) = serve(&job("old", ""));
    trigger(&server, "old", json!({}));
    reload(&kastellan, &server, "a", &[("new", "min_replication_factor = 2")]);
    assert_eq!(thin(&server, "a/findings").len(), 1);
    trigger(&server, "new", json!({}));
    assert_eq!(column(&thin(&server, "a/findings?resolved=true"), "expired"), json!([false]));

    reload(&kastellan, &server, "a", &[("last", "")]);
    trigger(&server, "last", json!({}));
    assert_eq!(thin(&server, "a/findings").len(), 1);
    reload(&kastellan, &server, "a", &[]);
    wait_until("the findings to expire", || server.items("/v1/clusters/a/findings").is_empty());
    kastellan.run(&["findings", "list", "--resolved"]).success().says("(expired)");
}

#[test]
fn findings_follow_a_renamed_cluster() {
    let (kastellan, server) = serve(&job("a-audit", ""));
    trigger(&server, "a-audit", json!({}));
    let opened = column(&thin(&server, "a/findings"), "first_seen_at");
    reload(&kastellan, &server, "b", &[("b-audit", "")]);
    wait_until("the findings to move", || thin(&server, "b/findings").len() == 1);
    trigger(&server, "b-audit", json!({}));
    let moved = thin(&server, "b/findings");
    assert_eq!(
        (column(&moved, "first_seen_at"), column(&moved, "reported_by")),
        (opened, json!([["b-audit"]]))
    );
}

#[test]
fn a_token_for_one_job_sees_only_that_jobs_reports() {
    let jobs = job("mine", "min_insync_replicas = 1") + &job("theirs", "min_replication_factor = 5");
    let (_kastellan, mut server) =
        serve(&(jobs + &token("all", "admin", "") + &token("one", "viewer", "jobs = ['mine']")));
    let bare = server.http.clone();
    server.http = bare.token(&secret("all"));
    trigger(&server, "mine", json!({}));
    trigger(&server, "theirs", json!({}));
    assert_eq!(column(&thin(&server, "a/findings"), "reported_by"), json!([["mine", "theirs"]]));
    server.http = bare.token(&secret("one"));
    let seen = server.items("/v1/clusters/a/findings");
    assert!(seen.len() == 1 && !json!(seen).to_string().contains("theirs"), "{seen:?}");
}
