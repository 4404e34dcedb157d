//! `--cancel`: cancels the run that carries out a reassignment, or the moves that another tool started for it.

use std::time::Duration;

use anyhow::Context;
use kastellan_catalog::MAX_VALUES;
use kastellan_http::{ForeignMoves, Placement, ReplicaDir};
use kastellan_model::{BrokerId, PartitionId};
use kastellan_runtime::ReplicaId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::files::{self, Plan};
use super::live::{Live, Placements, topics_of};
use super::runs::{self, LiveRun, Summary};
use super::throttles::{self, Outcome};
use super::{join, plural, say};
use crate::exit::{Exit, bad_input};
use crate::launch::Stance;
use crate::output;
use crate::session::{self, Session};
use crate::target::Target;

const POLL: Duration = Duration::from_millis(250);
const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(300);

/// A request holds only so many values.
const PARTITIONS_PER_RUN: usize = MAX_VALUES / 20;

/// A move that goes on, or has finished.
#[derive(Serialize, Deserialize)]
struct Refusal {
    #[serde(flatten)]
    id: PartitionId,
    reason: String,
}

pub async fn run(target: &Target, plan: &Plan, preserve_throttles: bool) -> anyhow::Result<Exit> {
    let cluster = Live::open(target).await?;
    let mut now = cluster.of_topics(&topics_of(plan.keys()), files::names_dirs(plan)).await?;
    let moving: Vec<Placement> =
        plan.keys().filter_map(|id| now.get(id)).filter(|it| it.is_moving()).cloned().collect();
    let (ours, others): (Vec<_>, Vec<_>) =
        runs::live(target).await?.into_iter().partition(|run| run.overlaps(plan));
    if !ours.is_empty() {
        session::with(target, async |session| cancel_runs(session, &ours, plan).await).await?;
        now = cluster.of_topics(&topics_of(plan.keys()), files::names_dirs(plan)).await?;
    }
    let mut foreign: Vec<&Placement> = plan.keys().filter_map(|id| now.get(id)).collect();
    foreign.retain(|it| it.is_moving() || dir_moves(plan, it).next().is_some());
    let mut refused = Vec::new();
    if !foreign.is_empty() {
        refused =
            session::with(target, async |session| cancel_foreign(session, plan, &foreign).await).await?;
    }
    let after = cluster.of_topics(&topics_of(moving.iter().map(|it| &it.id)), false).await?;
    refused.extend(too_late(&moving, &after, &refused));
    let goes_on = |id: &PartitionId| refused.iter().any(|refusal| refusal.id == *id);
    let cancelled: Vec<_> = moving.iter().map(|it| &it.id).filter(|id| !goes_on(id)).collect();
    foreign.retain(|it| !goes_on(&it.id));
    if foreign.iter().any(|it| it.is_moving()) {
        output::note(
            "Kafka does not keep the order of a moving partition's replicas; --execute its rollback file to restore it",
        );
    }

    if !cancelled.is_empty() {
        let (s, ids) = (plural(cancelled.len()), join(&cancelled, ","));
        say(target, format_args!("Successfully cancelled partition reassignment{s} for: {ids}"))?;
    } else if refused.is_empty() {
        say(target, "None of the specified partition reassignments are active.")?;
    }
    if !refused.is_empty() {
        let (s, lines) =
            (plural(refused.len()), join(refused.iter().map(|it| format!("{}: {}", it.id, it.reason)), "\n"));
        say(target, format_args!("Error cancelling partition reassignment{s} for:\n{lines}"))?;
    }
    say_dir_moves(target, plan, &foreign)?;

    // A run of ours has put back exactly what it found.
    if !preserve_throttles
        && ours.is_empty()
        && (!others.is_empty() || throttles::clear_if_idle(target, &cluster, plan).await? == Outcome::Moving)
    {
        output::note("the throttles stay, since other moves are running; --verify clears them afterwards");
    }
    if target.json {
        let ids: Vec<_> = ours.iter().map(|run| &run.id).collect();
        output::json(&json!({ "runs": ids, "cancelled": cancelled, "refused": refused }))?;
    }
    Ok(if refused.is_empty() { Exit::Success } else { Exit::Failure })
}

/// The moves that reached their targets before the cancel did, and that `refused` does not name already.
fn too_late(moving: &[Placement], after: &Placements, refused: &[Refusal]) -> Vec<Refusal> {
    let has_arrived = |was: &&Placement| {
        after.get(&was.id).is_some_and(|now| !now.is_moving() && now.replicas == was.target())
            && refused.iter().all(|it| it.id != was.id)
    };
    let reason = "it had just reached its target, and stays there";
    moving
        .iter()
        .filter(has_arrived)
        .map(|was| Refusal { id: was.id.clone(), reason: reason.to_owned() })
        .collect()
}

async fn cancel_runs(session: &Session, runs: &[LiveRun], plan: &Plan) -> anyhow::Result<()> {
    if let Some(run) = runs.iter().find(|run| run.plan.keys().any(|id| !plan.contains_key(id))) {
        return Err(bad_input(format_args!(
            "run {0} also moves partitions that are not in the file; to cancel all of it: kastellan runs cancel {0}",
            run.id
        )));
    }
    for run in runs {
        output::note(format_args!("cancelling run {}", run.id));
        session.post::<Value>(&format!("{}/cancel", run.path()), &json!({})).await?;
    }
    for run in runs {
        let ended = async {
            // A run in another terminal's foreground takes its engine with it when it ends.
            while session.get::<Summary>(&run.path()).await.is_ok_and(|run| run.is_live()) {
                tokio::time::sleep(POLL).await;
            }
        };
        let late = || format!("run {0} is still cleaning up; see: kastellan runs show {0}", run.id);
        tokio::time::timeout(CLEAN_UP_PATIENCE, ended).await.ok().with_context(late)?;
    }
    Ok(())
}

/// The replicas that are being copied to another directory, among those for which the plan names one.
fn dir_moves<'a>(plan: &'a Plan, now: &'a Placement) -> impl Iterator<Item = &'a ReplicaDir> {
    let named = plan.get(&now.id).into_iter().flat_map(|wanted| &wanted.dirs);
    named
        .filter_map(|(broker, _)| now.dir_on(BrokerId(*broker)))
        .filter(|replica| replica.future_dir.is_some())
}

/// Cancels what no run of ours started.
async fn cancel_foreign(
    session: &Session,
    plan: &Plan,
    moves: &[&Placement],
) -> anyhow::Result<Vec<Refusal>> {
    let (path, mut refused) = (format!("{}/moves/cancel", session.cluster_path().await?), Vec::new());
    for batch in moves.chunks(PARTITIONS_PER_RUN) {
        let mut moves = ForeignMoves::default();
        for now in batch {
            moves.partitions.extend(now.is_moving().then(|| now.id.clone()));
            let ids = dir_moves(plan, now)
                .map(|replica| ReplicaId { partition: now.id.clone(), broker: replica.broker });
            moves.replicas.extend(ids);
        }
        let run = runs::command(session, &path, &json!(moves), Stance::Started).await?;
        refused.extend(
            Vec::deserialize(&run.report()["refused"]).context("the run's report is another release's")?,
        );
    }
    Ok(refused)
}

fn say_dir_moves(target: &Target, plan: &Plan, cancelled: &[&Placement]) -> anyhow::Result<()> {
    let mut replicas: Vec<_> = cancelled
        .iter()
        .flat_map(|now| dir_moves(plan, now).map(|it| (it.broker, &now.id, &it.dir)))
        .collect();
    replicas.sort();
    if replicas.is_empty() {
        return say(target, "None of the specified partition moves are active.");
    }
    replicas.into_iter().try_for_each(|(broker, id, dir)| {
        say(
            target,
            format_args!(
                "Successfully started moving log directory to {dir} for replica {id} with broker {broker}"
            ),
        )
    })
}

#[cfg(test)]
mod tests {
    use kastellan_model::Replicas;

    use super::*;

    fn placement(index: i32, replicas: &[i32], adding: &[i32], removing: &[i32]) -> Placement {
        let list = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect::<Replicas>();
        Placement {
            id: PartitionId::new("orders", index),
            leader: None,
            replicas: list(replicas),
            isr: Replicas::new(),
            adding: list(adding),
            removing: list(removing),
            log_dirs: Vec::new(),
        }
    }

    #[test]
    fn a_move_that_finished_first_is_not_called_cancelled() {
        let moving = [0, 1, 2].map(|index| placement(index, &[3, 2, 1], &[3], &[1]));
        let after = [placement(0, &[3, 2], &[], &[]), placement(1, &[1, 2], &[], &[]), moving[2].clone()];
        let after = after.into_iter().map(|it| (it.id.clone(), it)).collect();
        let late = too_late(&moving, &after, &[]);
        assert_eq!(Vec::from_iter(late.iter().map(|it| it.id.partition)), [0]);
        assert!(too_late(&moving, &after, &late).is_empty());
    }
}
