//! A run continues as the version of a policy that was there when the run was created.

use std::sync::Arc;

use async_trait::async_trait;
use kastellan_catalog::Entry;
use kastellan_model::host::Host;
use kastellan_model::policy::{Description, Fault, Limits, Outcome, Policy};
use kastellan_model::{GrantKind, Grants};
use serde_json::json;

use super::world::*;
use crate::RunRequest;

/// Continues as the named policy, or is done.
struct Relay(Description, Option<String>);

#[async_trait]
impl Policy for Relay {
    fn description(&self) -> &Description {
        &self.0
    }

    async fn validate(&self, _: &str, _: Limits) -> Result<Result<(), String>, Fault> {
        Ok(Ok(()))
    }

    async fn step(&self, _: Arc<dyn Host>, _: Option<&[u8]>, _: Limits) -> Result<Outcome, Fault> {
        Ok(match self.1.clone() {
            Some(policy) => Outcome::ContinueAs { policy, settings: "{}".to_owned() },
            None => Outcome::Done { report: "{}".to_owned() },
        })
    }
}

/// Gives its digest.
fn install(name: &str, version: u8, next: Option<&str>) -> String {
    let policy = Arc::new(Relay(Description::default(), next.map(str::to_owned)));
    let entry = Entry::new(name, false, format!("{name} {version}").as_bytes().into(), policy);
    let digest = entry.digest.clone();
    CATALOG.insert(entry);
    digest
}

#[tokio::test]
async fn a_policy_that_is_pushed_after_a_run_was_created_never_gets_its_grants() {
    let mut world = World::new(small_cluster()).await;
    let granted = |name| RunRequest { grants: Grants::of([GrantKind::Configs]), ..request(name, json!({})) };
    install("to-replaced", 1, Some("replaced"));
    install("to-added", 1, Some("added"));
    install("replaced", 1, None);
    let runs = [world.submit(granted("to-replaced")).await, world.submit(granted("to-added")).await];
    let pushed = [install("replaced", 2, None), install("added", 1, None)];
    for (run, pushed) in runs.into_iter().zip(pushed) {
        let status = world.finish(run).await;
        assert!(status.stage.as_ref().is_none_or(|stage| stage.digest != pushed), "{status:?}");
        // The earlier version is used while it is in memory.
        assert!(
            status.stage.is_some() || status.error.unwrap().message.contains("after the run was created")
        );
    }
}

#[tokio::test]
async fn a_job_that_pins_its_policy_must_pin_those_that_it_continues_as() {
    let mut world = World::new(small_cluster()).await;
    let (first, second) = (install("first", 1, Some("second")), install("second", 1, None));
    let pinned = |digests| RunRequest { digests, ..request("first", json!({})) };
    assert!(world.refusal(pinned(vec![first.clone()])).await.contains("the job's digest does not list it"));
    let run = world.submit(pinned(vec![first, second.clone()])).await;
    world.succeed(run).await;
    assert_eq!(world.status(run).stage.unwrap().digest, second);
}
