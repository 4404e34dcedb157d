//! Only a run that could check a finding resolves it.

use kastellan_model::host::{NewFinding, Unchecked};
use kastellan_model::{BrokerId, ConfigResource};
use serde_json::json;

use super::world::*;
use crate::RunRequest;

const SUBJECTS: [&str; 4] = ["b", "broker 4", "cluster", "secret-0"];

/// Gives the subjects of the findings that are still open after the run.
async fn open_after(world: &mut World, request: RunRequest) -> Vec<String> {
    let run = world.submit(RunRequest { job: Some("watch".to_owned()), ..request }).await;
    world.succeed(run).await;
    world.rig.journal.open_findings().into_iter().map(|finding| finding.subject).collect()
}

async fn with_findings(policy: &str, snapshot: serde_json::Value) -> World {
    let mut world = World::new(snapshot).await;
    let report = script_named(policy.into(), async |host, _| {
        for subject in SUBJECTS {
            let (code, subject) = ("bad".to_owned(), subject.to_owned());
            let (severity, message, remedy) = Default::default();
            host.finding(NewFinding { code, subject, severity, message, remedy });
        }
        Ok(None)
    });
    assert_eq!(open_after(&mut world, report).await, SUBJECTS);
    world
}

fn finding_nothing(policy: &str) -> RunRequest {
    script_named(policy.into(), async |_, _| Ok(None))
}

#[tokio::test]
async fn findings_of_a_hidden_topic_or_a_dead_broker_stay_open_whatever_the_policy_knows() {
    let mut snapshot = small_cluster();
    let partitions = json!([{"partition": 0, "replicas": [1], "size_bytes": 1}]);
    snapshot["topics"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "secret", "hidden": true, "partitions": partitions}));
    let policy = "blind-watch";
    let mut world = with_findings(policy, snapshot).await;
    world.apply(json!({"event": "broker-dies", "broker": 4}));
    assert_eq!(open_after(&mut world, finding_nothing(policy)).await, ["broker 4", "secret-0"]);
    world.apply(json!({"event": "broker-returns", "broker": 4}));
    assert_eq!(open_after(&mut world, finding_nothing(policy)).await, ["secret-0"]);
}

#[tokio::test]
async fn a_failed_read_keeps_all_findings_open_unless_the_policy_says_which() {
    let mut snapshot = small_cluster();
    snapshot["brokers"][1]["configs_unknown"] = json!(true);
    let policy = "reading-watch";
    let mut world = with_findings(policy, snapshot).await;
    // The read fails in the first of two steps.
    let reading = |unchecked: Option<&'static [&'static str]>| {
        script_named(policy.into(), move |host, step| async move {
            if step > 0 {
                return Ok(None);
            }
            assert!(host.configs(&[ConfigResource::Broker(BrokerId(2))], &[]).await?[0].is_err());
            if let Some(subjects) = unchecked {
                let of = |subject: &&str| Unchecked { code: None, subject: Some((*subject).to_owned()) };
                host.not_checked(subjects.iter().map(of).collect());
            }
            Ok(Some(secs(1)))
        })
    };
    assert_eq!(open_after(&mut world, reading(None)).await, SUBJECTS);
    assert_eq!(open_after(&mut world, reading(Some(&["cluster"]))).await, ["cluster"]);
    assert_eq!(open_after(&mut world, reading(Some(&[]))).await, [""; 0]);
}
