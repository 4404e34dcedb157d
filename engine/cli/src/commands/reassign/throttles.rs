//! Clears the throttles that Kafka's own `--execute` leaves behind. A run of Kastellan's leaves none.

use kastellan_http::ThrottleValue;
use kastellan_records::ActionOutcome;
use kastellan_runtime::{LeaseList, LeaseState};
use kastellan_server::BadInput;
use serde_json::json;

use super::files::Plan;
use super::live::{Live, Topics, topics_of};
use super::{join, plural, runs, say};
use crate::launch::Stance;
use crate::output;
use crate::session::{self, Conflict, Session};
use crate::target::Target;

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// None is left, if there were any.
    Cleared,
    /// They stay, since a move is running.
    Moving,
    /// They stay, and the reason has been given.
    Refused,
}

/// Starts a run only if there is a throttle to remove, since people poll `--verify`.
pub async fn clear_if_idle(target: &Target, cluster: &Live, plan: &Plan) -> anyhow::Result<Outcome> {
    let topics = topics_of(plan.keys());
    let found = cluster.throttles(&topics).await?;
    if found.moving {
        return Ok(Outcome::Moving);
    }
    if !found.items.is_empty() {
        match session::with(target, async |session| clear(session, &topics, &found.items).await).await {
            Ok(Outcome::Cleared) => {}
            Err(refusal) if refusal.is::<Conflict>() || refusal.is::<BadInput>() => {
                output::note(format_args!("warning: the throttles were not cleared: {refusal:#}"));
                return Ok(Outcome::Refused);
            }
            other => return other,
        }
    }
    let (s, ids) = (plural(found.brokers.len()), join(&found.brokers, ","));
    say(target, format_args!("Clearing broker-level throttles on broker{s} {ids}"))?;
    for id in found.down {
        output::note(format_args!(
            "broker {id} is down and keeps any throttle; verify again when it is back"
        ));
    }
    let (s, names) = (plural(topics.len()), join(&topics, ","));
    say(target, format_args!("Clearing topic-level throttles on topic{s} {names}"))?;
    Ok(Outcome::Cleared)
}

async fn clear(session: &Session, topics: &Topics<'_>, found: &[ThrottleValue]) -> anyhow::Result<Outcome> {
    let cluster = session.cluster_path().await?;
    let leases: LeaseList = session.get(&format!("{cluster}/leases")).await?;
    let is_leased = |value: &ThrottleValue| {
        let mut own = leases.items.iter().filter(|lease| lease.state != LeaseState::Foreign);
        own.any(|lease| lease.resource == value.resource && lease.key == value.key)
    };
    if found.iter().all(is_leased) {
        return Err(Conflict(
            "Kastellan has set them, and undoes them itself; see `kastellan leases list`".into(),
        )
        .into());
    }
    let (path, body) = (format!("{cluster}/throttles/clear"), json!({ "topics": topics }));
    let run = runs::command(session, &path, &body, Stance::Hurries).await?;
    for action in run.view.actions.iter().filter(|action| action.outcome == ActionOutcome::Applied) {
        output::note(format_args!(
            "run {} removed {} = {}",
            run.view.summary.id, action.subject, action.before
        ));
    }
    Ok(if run.report()["moving"] == true { Outcome::Moving } else { Outcome::Cleared })
}
