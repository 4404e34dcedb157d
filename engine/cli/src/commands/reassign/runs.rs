//! The runs behind `reassign`: those that are carrying out a reassignment, and those of its own commands.

use kastellan_records::{FailureKind, RunState};
use serde::Deserialize;
use serde_json::Value;

use super::files::{self, Plan};
use crate::launch::{self, Followed, Stance};
use crate::session::{self, Conflict, Session, escape};
use crate::target::Target;

#[derive(Deserialize)]
pub struct Summary {
    pub id: String,
    state: RunState,
    #[serde(default)]
    dry_run: bool,
}

impl Summary {
    pub fn is_live(&self) -> bool {
        !self.state.is_final()
    }
}

pub struct LiveRun {
    pub id: String,
    pub plan: Plan,
}

impl LiveRun {
    pub fn path(&self) -> String {
        format!("/v1/runs/{}", escape(&self.id))
    }

    pub fn overlaps(&self, plan: &Plan) -> bool {
        self.plan.keys().any(|id| plan.contains_key(id))
    }
}

async fn of_session(session: &Session) -> anyhow::Result<Vec<LiveRun>> {
    let Ok(cluster) = session.cluster().await else {
        // If the engine answers at all, it manages other clusters.
        return session.list::<Value>("/v1/clusters").await.map(|_| Vec::new());
    };
    let live: Vec<Summary> =
        session.list(&format!("/v1/runs?live=true&cluster={}", escape(&cluster))).await?;
    let mut runs = Vec::new();
    for run in live.into_iter().filter(|run| !run.dry_run) {
        // Most policies store no plan, and their runs have no such file.
        let file = session.download(&format!("/v1/runs/{}/files/plan.json", escape(&run.id))).await;
        let plan =
            file.ok().and_then(|bytes| files::parse_reassignment(&String::from_utf8_lossy(&bytes)).ok());
        runs.extend(plan.map(|plan| LiveRun { id: run.id, plan }));
    }
    Ok(runs)
}

/// The cluster's unfinished runs that have stored a plan, those of a command that was killed included.
/// It creates no data folder.
pub async fn live(target: &Target) -> anyhow::Result<Vec<LiveRun>> {
    if target.snapshot.is_some() || (target.server.is_none() && target.existing_folder()?.is_none()) {
        return Ok(Vec::new());
    }
    session::with(target, async |session| of_session(session).await).await
}

/// Starts the run of an operator's command, and fails unless that succeeds.
pub async fn command(
    session: &Session,
    path: &str,
    body: &Value,
    stance: Stance,
) -> anyhow::Result<Followed> {
    let run = launch::start_as(session, path, body, true, stance).await?;
    if run.view.summary.state == RunState::AwaitingApproval {
        let id = run.view.summary.id;
        return Err(Conflict(format!("run {id} awaits approval; see `kastellan runs show {id}`")).into());
    }
    let (Some(error), summary) = (run.error(), &run.view.summary) else { return Ok(run) };
    let message = format!("run {}: {error}", summary.id);
    // A freeze or a claim can come between the request and the run.
    let is_refusal = summary.error.as_ref().is_some_and(|error| error.kind == FailureKind::Denied);
    Err(if is_refusal { Conflict(message).into() } else { anyhow::Error::msg(message) })
}
