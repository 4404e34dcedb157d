//! How the sandbox shares time with its host. Every test has a single thread, which a guest must never stall.
//! What each misdeed does to a run is tested end to end.

mod stub;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kastellan_model::policy::{Compiler, Fault, Limits, Outcome, Policy};
use kastellan_sandbox::{API_VERSION, Sandbox};
use serde_json::json;
use stub::Stub;
use tokio::task::JoinHandle;

const HOSTILE: &[u8] = include_bytes!("../../../../policies/dist/fixtures/hostile.wasm");
const BARE: &str = include_str!("../../../../policies/fixtures/bare.wat");

async fn hostile() -> Arc<dyn Policy> {
    let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    Sandbox::new(Some(cache)).compile(HOSTILE.into()).await.unwrap()
}

async fn compile(text: &str) -> Result<Arc<dyn Policy>, String> {
    Sandbox::new(None).compile(wat::parse_str(text).unwrap().into()).await
}

fn start(policy: &Arc<dyn Policy>, host: &Arc<Stub>, limits: Limits) -> JoinHandle<Result<Outcome, Fault>> {
    let (policy, host) = (policy.clone(), host.clone());
    tokio::spawn(async move { policy.step(host, None, limits).await })
}

fn done() -> Result<Outcome, Fault> {
    Ok(Outcome::Done { report: "{}".into() })
}

#[test]
fn the_api_version_is_the_wits() {
    assert!(
        include_str!("../../../../wit/policy.wit")
            .contains(&format!("package kastellan:policy@{API_VERSION};"))
    );
}

#[tokio::test]
async fn guests_that_loop_or_wait_for_a_dead_cluster_hold_up_no_other() {
    let policy = hostile().await;
    let looping = Stub::answering(json!({"then": "loop"}));
    let dead = Stub::silent(json!({"then": "succeed", "throttle": 1}));
    let loops: Vec<_> = (0..8).map(|_| start(&policy, &looping, Limits::default())).collect();
    let waits: Vec<_> = (0..200).map(|_| start(&policy, &dead, Limits::default())).collect();

    let quick = Stub::answering(json!({"then": "succeed", "throttle": 1}));
    assert_eq!(start(&policy, &quick, Limits::default()).await.unwrap(), done());
    assert!(!loops.iter().chain(&waits).any(JoinHandle::is_finished));

    looping.abandon.store(true, Ordering::SeqCst);
    dead.answers.add_permits(1);
    for step in loops {
        assert_eq!(step.await.unwrap(), Err(Fault::Abandoned));
    }
    for step in waits {
        assert_eq!(step.await.unwrap(), done());
    }
}

#[tokio::test]
async fn a_slow_host_call_costs_no_guest_time_and_is_not_cut_short_by_the_wall_time() {
    let policy = hostile().await;
    let limit = Duration::from_secs(1);
    let hosts = [(); 2].map(|()| Stub::silent(json!({"then": "succeed", "throttle": 1})));
    let by_guest_time = start(&policy, &hosts[0], Limits { guest_time: limit, ..Limits::default() });
    let by_wall_time = start(&policy, &hosts[1], Limits { wall_time: limit, ..Limits::default() });
    for host in &hosts {
        host.asked.notified().await;
    }
    tokio::time::sleep(limit).await;
    hosts.iter().for_each(|host| host.answers.add_permits(1));

    assert_eq!(by_guest_time.await.unwrap(), done());
    assert!(matches!(by_wall_time.await.unwrap(), Err(Fault::TimeLimit(_))));
    assert_eq!(*hosts[1].calls.lock(), ["metadata"]);
}

#[tokio::test]
async fn a_step_that_is_dropped_finishes_its_host_call_and_makes_no_other() {
    let host = Stub::silent(json!({"then": "succeed", "throttle": 1}));
    let step = start(&hostile().await, &host, Limits::default());
    host.asked.notified().await;
    step.abort();
    assert!(step.await.unwrap_err().is_cancelled());

    host.answers.add_permits(1);
    while Arc::strong_count(&host) > 1 {
        tokio::task::yield_now().await;
    }
    assert_eq!(*host.calls.lock(), ["metadata"]);
}

#[tokio::test]
async fn more_memory_hogs_than_may_be_large_at_once_each_reach_their_limit() {
    let (policy, host) = (hostile().await, Stub::answering(json!({"then": "exhaust-memory"})));
    let steps: Vec<_> = (0..20).map(|_| start(&policy, &host, Limits::default())).collect();
    for step in steps {
        assert_eq!(
            step.await.unwrap(),
            Err(Fault::MemoryLimit("the policy needed more than its memory limit of 536.9 MB".into()))
        );
    }
}

#[tokio::test]
async fn the_smallest_policy_runs() {
    let policy = compile(BARE).await.unwrap();
    assert_eq!(policy.description().name, "bare");
    assert_eq!(policy.validate("{}", Limits::default()).await, Ok(Ok(())));
    assert_eq!(start(&policy, &Stub::answering(json!({})), Limits::default()).await.unwrap(), done());
}

#[tokio::test]
async fn what_is_not_a_policy_is_refused_with_the_reason() {
    let importing = |import: &str| {
        BARE.replacen(
            "(component",
            &format!("(component (import \"{import}\" (instance (export \"f\" (func))))"),
            1,
        )
    };
    for (text, reason) in [
        ("(module)".to_owned(), "module, not a component"),
        ("(component)".to_owned(), "does not export kastellan:policy/lifecycle"),
        (BARE.replace("@1.0.0", "@1.10.0"), "built for policy API 1.10.0, and this Kastellan offers 1.0.0"),
        (importing("kastellan:policy/acls@2.0.0"), "built for policy API 2.0.0"),
        (importing("wasi:http/outgoing-handler@0.2.0"), "wasi:http/outgoing-handler"),
        (BARE.replace("(;START;)", "unreachable"), "it does not start"),
        (BARE.replace("\\\"name", "\\\"nome"), "missing field `name`"),
        (
            BARE.replace("(memory (export \"memory\") 1)", "(memory (export \"memory\") 60000)"),
            "memory limit",
        ),
    ] {
        let error = compile(&text).await.err().unwrap();
        assert!(error.contains(reason), "{error}");
    }
}
