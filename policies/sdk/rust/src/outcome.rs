//! The ways in which a step can end well.

use std::time::Duration;

use kastellan_input::{Assignment, Reassignment};
use serde::Serialize;

use crate::{Context, Result, Target};

/// What comes after a step. [`done`], [`again`], [`migrate`], [`rebalance`] and [`continue_as`] make one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome<State = ()> {
    /// The report is JSON text.
    Done {
        report: String,
    },
    Again {
        delay: Duration,
        state: State,
    },
    /// The settings are JSON text.
    ContinueAs {
        policy: String,
        settings: String,
    },
}

/// The run has succeeded.
pub fn done<State>(report: impl Serialize) -> Result<Outcome<State>> {
    Ok(Outcome::Done { report: serde_json::to_string(&report).context("the report is not JSON")? })
}

/// Asks for another step, which gets `state`.
pub fn again<State>(delay: Duration, state: State) -> Result<Outcome<State>> {
    Ok(Outcome::Again { delay, state })
}

/// Asks for another step once [`run::blocked`](crate::run::blocked) is `None`. That step must check again, since it
/// can also come sooner.
pub fn again_when_unblocked<State>(state: State) -> Result<Outcome<State>> {
    // The host wakes a run that is no longer blocked, so this only bounds the wait.
    again(Duration::from_secs(30), state)
}

/// The run goes on as another policy, with the same grants and approval.
pub fn continue_as<State>(policy: &str, settings: impl Serialize) -> Result<Outcome<State>> {
    let settings = serde_json::to_string(&settings).context(format_args!("the settings for {policy}"))?;
    Ok(Outcome::ContinueAs { policy: policy.to_owned(), settings })
}

/// Hands a plan to `migrate`, which needs the `reassign`, `throttle` and `elect` grants.
pub fn migrate<State>(plan: &[Target]) -> Result<Outcome<State>> {
    migrate_with(plan, serde_json::Map::new())
}

/// Hands a plan to `migrate`, with an object of its other settings.
pub fn migrate_with<State>(plan: &[Target], settings: impl Serialize) -> Result<Outcome<State>> {
    #[derive(Serialize)]
    struct Settings<Rest> {
        plan: Reassignment,
        #[serde(flatten)]
        rest: Rest,
    }
    let entry =
        |it: &Target| Assignment::new(&it.partition.topic, it.partition.partition, it.replicas.clone());
    continue_as("migrate", Settings { plan: plan.iter().map(entry).collect(), rest: settings })
}

/// Hands a goal, which is an object of its settings, to `rebalance`.
pub fn rebalance<State>(goal: impl Serialize) -> Result<Outcome<State>> {
    continue_as("rebalance", goal)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{PartitionId, json};

    #[test]
    fn a_plan_is_handed_over_in_kafkas_format() {
        let plan = [Target::new(PartitionId::new("a", 0), [2, 1])];
        let settings =
            r#"{"plan":{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[2,1]}]},"x":1}"#;
        assert_eq!(
            migrate_with::<()>(&plan, json!({"x": 1})),
            Ok(Outcome::ContinueAs { policy: "migrate".into(), settings: settings.into() })
        );
    }
}
