//! Follows the runs that one start of a job has made, one for each of its clusters.

use kastellan_records::{Rollout, RunId, RunState};
use serde_json::json;

use super::{Followed, Stance, follow, for_real, see_out};
use crate::exit::Exit;
use crate::output;
use crate::session::Session;
use crate::signals::Signals;
use crate::target::Target;

/// `first` has been followed already. Once the user stops following one run, the others are only listed.
pub async fn see_rollout_out(
    target: &Target,
    session: &Session,
    rollout: Rollout,
    first: Followed,
    wait: bool,
) -> anyhow::Result<Exit> {
    let (mut signals, mut follows, mut runs) = (Signals::catch()?, wait, vec![first.view]);
    for id in (rollout.first.0 + 1..=rollout.last.0).map(RunId) {
        follows &= runs.last().is_some_and(|run| run.summary.state.is_final());
        if follows {
            follow(session, id, Stance::Started, &mut signals).await?;
        }
        let run = Followed::fetch(session, id).await?.view;
        see_out(session, &run, &mut signals).await?;
        runs.push(run);
    }
    if target.json {
        output::json(&json!({ "items": runs }))?;
    } else {
        for run in runs.iter().filter(|run| run.summary.started_at.is_some() && wait) {
            output::line(format_args!(
                "== {}\n{}\n",
                run.summary.cluster,
                output::run::outcome(
                    run,
                    super::left_by(session, &run.summary).await?.as_ref(),
                    target.detail()
                )
            ))?;
        }
        output::line(output::run_table(runs.iter().map(|run| &run.summary)))?;
        for_real::offer(target, &runs.iter().map(|run| &run.summary).collect::<Vec<_>>())?;
    }
    let is_good = |state: RunState| state == RunState::Succeeded || !(wait || state.is_final());
    Ok(if runs.iter().all(|run| is_good(run.summary.state)) { Exit::Success } else { Exit::Failure })
}
