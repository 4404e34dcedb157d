//! Records for the cases to store.

use std::sync::Arc;

use kastellan_model::host::Level;
use kastellan_model::{BrokerId, ConfigResource, Timestamp};
use kastellan_records::*;
use serde_json::{from_value, json};

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_timestamp(1_800_000_000 + seconds, 0).unwrap()
}

pub fn spec(job: Option<&str>, cluster: &str, policy: &str) -> RunSpec {
    RunSpec { job: job.map(Into::into), cluster: cluster.into(), policy: policy.into(), ..RunSpec::default() }
}

pub fn create_as(id: i64, spec: RunSpec) -> Write {
    Write::CreateRun(Run { id: RunId(id), spec: Arc::new(spec), status: RunStatus::default() })
}

pub fn create(id: i64) -> Write {
    create_as(id, spec(None, "prod", "migrate"))
}

pub fn finish(id: i64, seconds: i64) -> Write {
    let status =
        RunStatus { state: RunState::Succeeded, finished_at: Some(at(seconds)), ..RunStatus::default() };
    Write::Status(RunId(id), Box::new(status))
}

pub fn put(key: Key, value: &[u8]) -> Write {
    Write::Value(key, Some(value.into()))
}

pub fn action(seq: u64, outcome: ActionOutcome) -> Action {
    from_value(json!({"seq": seq, "at": at(0), "kind": "cordon", "subject": "broker \"1\" é", "target": {"broker": 1},
        "before": null, "after": u64::MAX, "outcome": outcome}))
    .unwrap()
}

pub fn moved(seq: u64, state: MoveState) -> Move {
    from_value(
        json!({"seq": seq, "topic": "orders", "partition": 0, "original": [1], "target": [2], "state": state,
        "started_at": at(0)}),
    )
    .unwrap()
}

pub fn event(seq: u64) -> Event {
    Event { seq, at: at(0), level: Level::Info, from_policy: true, message: format!("line {seq}") }
}

pub fn setting(broker: i32) -> Setting {
    Setting::config(ConfigResource::Broker(BrokerId(broker)), "leader.replication.throttled.rate")
}

pub fn lease(cluster: &str, broker: i32, run: Option<i64>, value: &str) -> Write {
    let lease = json!({"setting": setting(broker), "kind": "throttle", "run": run.map(RunId), "value": value,
        "earlier": [], "confirmed": false, "displaced": false, "adopted": false, "released": false,
        "created_at": at(0), "changed_at": at(0)});
    Write::Lease { cluster: cluster.into(), lease: from_value(lease).unwrap() }
}

/// The only step of a job's run, at the second of its id. The job's policy has the job's name.
pub fn check(cluster: &str, job: &str, run: i64, reported: &[(&str, Severity)], absent: &[&str]) -> Write {
    let key = |subject: &str| FindingKey { code: "bad".into(), subject: subject.into() };
    let said = |severity| Observation { severity, message: format!("says {job}"), remedy: "mend it".into() };
    let check = Check {
        cluster: cluster.into(),
        cluster_id: Some(format!("id of {cluster}")),
        run: RunId(run),
        at: at(run),
        reporter: Reporter {
            job: Some(job.into()),
            as_configured: true,
            policy: job.into(),
            ..Reporter::default()
        },
        roster: Roster::default(),
        webhooks: [("finding".into(), vec!["pager".into()])].into(),
        disproved: Default::default(),
        reported: reported.iter().map(|&(subject, severity)| (key(subject), said(severity))).collect(),
        unchecked: Default::default(),
        absent: absent.iter().copied().map(key).collect(),
    };
    Write::Findings(Box::new(FindingChange::Check(check)))
}
