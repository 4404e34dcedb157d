//! `--cancel`: cancels the run that carries out a reassignment, or the moves that another tool started for it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use kastellan_model::guardrails::judge_cancel;
use kastellan_model::{ClusterWriter, PartitionId, Scope};
use serde_json::{Value, json};

use super::files::Plan;
use super::runs::{self, LiveRun, Summary};
use super::verify::Status;
use super::{join, plural, say, throttles};
use crate::exit::{Exit, bad_input};
use crate::output;
use crate::session::{self, Session};
use crate::target::Target;

const POLL: Duration = Duration::from_millis(250);
const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(300);

pub async fn run(target: &Target, plan: &Plan, preserve_throttles: bool) -> anyhow::Result<Exit> {
    let cluster = target.direct()?.cluster;
    let mut cancelled = moving(&*cluster, plan).await?;
    let (ours, others): (Vec<_>, Vec<_>) =
        runs::live(target).await?.into_iter().partition(|run| run.overlaps(plan));
    if !ours.is_empty() {
        session::with(target, async |session| cancel_runs(session, &ours, plan).await).await?;
    }
    let refused = cancel_moves(&*cluster, plan).await?;
    cancelled.retain(|id| !refused.contains_key(id));

    if !cancelled.is_empty() {
        let (s, ids) = (plural(cancelled.len()), join(&cancelled, ","));
        say(target, format_args!("Successfully cancelled partition reassignment{s} for: {ids}"))?;
    } else if refused.is_empty() {
        say(target, "None of the specified partition reassignments are active.")?;
    }
    if !refused.is_empty() {
        let (s, lines) =
            (plural(refused.len()), join(refused.iter().map(|(id, why)| format!("{id}: {why}")), "\n"));
        say(target, format_args!("Error cancelling partition reassignment{s} for:\n{lines}"))?;
    }
    cancel_dir_moves(target, &*cluster, plan).await?;

    // A run of ours has put back exactly what it found.
    if !preserve_throttles
        && ours.is_empty()
        && (!others.is_empty() || !throttles::clear_if_idle(target, &*cluster, plan).await?)
    {
        output::note("the throttles stay, since other moves are running; --verify clears them afterwards");
    }
    if target.json {
        let ids: Vec<_> = ours.iter().map(|run| &run.id).collect();
        let refused = refused
            .iter()
            .map(|(id, why)| json!({ "topic": id.topic, "partition": id.partition, "reason": why }));
        output::json(
            &json!({ "runs": ids, "cancelled": cancelled, "refused": refused.collect::<Vec<_>>() }),
        )?;
    }
    Ok(if refused.is_empty() { Exit::Success } else { Exit::Failure })
}

async fn moving(cluster: &dyn ClusterWriter, plan: &Plan) -> anyhow::Result<Vec<PartitionId>> {
    let metadata = cluster.metadata(Scope::Moving).await?;
    Ok(metadata.partitions().map(|(id, _)| id).filter(|id| plan.contains_key(id)).collect())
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

/// Cancels what no run of ours started, and gives the reason for each move that goes on.
async fn cancel_moves(
    cluster: &dyn ClusterWriter,
    plan: &Plan,
) -> anyhow::Result<BTreeMap<PartitionId, String>> {
    let metadata = cluster.metadata(Scope::Moving).await?;
    let min_isr = (cluster as &dyn kastellan_model::Cluster).min_isr(&metadata).await?;
    let (mut safe, mut refused) = (Vec::new(), BTreeMap::new());
    for (id, partition) in metadata.partitions().filter(|(id, _)| plan.contains_key(id)) {
        match judge_cancel(&id, partition, min_isr.get(&id.topic).copied().unwrap_or(1)) {
            Ok(()) => safe.push(id),
            Err(error) => {
                let why = error.message.trim_start_matches(&format!("{id}: ")).to_owned();
                refused.insert(id, why);
            }
        }
    }
    if !safe.is_empty() {
        let outcomes = cluster.cancel(&safe).await?;
        refused.extend(
            safe.into_iter().zip(outcomes).filter_map(|(id, outcome)| Some((id, outcome.err()?.to_string()))),
        );
        output::note(
            "Kafka does not keep the order of a moving partition's replicas; --execute its rollback file to restore it",
        );
    }
    Ok(refused)
}

async fn cancel_dir_moves(target: &Target, cluster: &dyn ClusterWriter, plan: &Plan) -> anyhow::Result<()> {
    let status = Status::read(cluster, plan, &[]).await?;
    let active: Vec<_> = status
        .log_dirs
        .iter()
        .filter_map(|it| Some((it, it.future_dir.as_ref().and(it.dir.as_ref())?)))
        .collect();
    if active.is_empty() {
        return say(target, "None of the specified partition moves are active.");
    }
    for (replica, dir) in active {
        let (id, broker) = (&replica.id, replica.broker);
        cluster
            .set_log_dir(id, broker, dir)
            .await
            .with_context(|| format!("cannot keep {id} in {dir} on broker {broker}"))?;
        say(
            target,
            format_args!(
                "Successfully started moving log directory to {dir} for replica {id} with broker {broker}"
            ),
        )?;
    }
    Ok(())
}
