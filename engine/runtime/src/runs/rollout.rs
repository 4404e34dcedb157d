//! One start of a job with several clusters. All of its runs are stored together, and each stays queued until its turn.
//!
//! Nothing else is stored: whose turn it is follows from the runs that are unfinished. So a run that fails must skip the
//! others before it ends.

use std::sync::Arc;

use kastellan_records::{Phase, Rollout, RunId, RunSpec, RunState, RunStatus, StoreResult};

use super::ActiveRun;
use crate::{Fleet, Runner};

pub(super) fn specs(spec: &RunSpec, fleet: &Fleet, first: RunId) -> Vec<RunSpec> {
    let Fleet { stages, max_parallel, stop_on_failure } = fleet.clone();
    let last = RunId(first.0 + stages.concat().len() as i64 - 1);
    let clusters =
        stages.iter().enumerate().flat_map(|(stage, names)| names.iter().map(move |name| (stage, name)));
    let of_cluster = |(position, (stage, cluster)): (usize, (usize, &String))| RunSpec {
        cluster: cluster.clone(),
        idempotency_key: spec.idempotency_key.clone().filter(|_| position == 0),
        rollout: Some(Rollout { first, last, position, stage, max_parallel, stop_on_failure }),
        ..spec.clone()
    };
    clusters.enumerate().map(of_cluster).collect()
}

pub(super) fn first_reason(spec: &RunSpec) -> Option<String> {
    let Rollout { first, last, position, stage, max_parallel, .. } = spec.rollout?;
    (stage > 0 || position >= max_parallel)
        .then(|| format!("it waits for its turn among runs {first} to {last}"))
}

fn is_failing(run: &ActiveRun) -> bool {
    matches!(run.phase(), Phase::CleaningUp { outcome, .. } if outcome != RunState::Succeeded)
}

/// The runs of its rollout whose turn it is.
fn in_turn(runner: &Runner, run: &ActiveRun) -> Vec<Arc<ActiveRun>> {
    let (mut runs, stage) =
        (runner.runs.rollout_of(run), |run: &ActiveRun| run.spec.rollout.map(|it| it.stage));
    let Some(rollout) = runs.first().and_then(|earliest| earliest.spec.rollout) else { return runs };
    let is_stopping = rollout.stop_on_failure && runs.iter().any(|run| is_failing(run));
    runs.truncate(if is_stopping { 0 } else { rollout.max_parallel });
    runs.retain(|run| stage(run) == Some(rollout.stage));
    runs
}

pub(super) fn must_wait(runner: &Runner, run: &ActiveRun) -> bool {
    run.spec.rollout.is_some()
        && run.phase() == Phase::Queued
        && in_turn(runner, run).iter().all(|it| it.id != run.id)
}

/// For a run that is about to end.
pub(super) async fn skip_the_rest(runner: &Runner, run: &ActiveRun, outcome: RunState) -> StoreResult<()> {
    if outcome == RunState::Succeeded || !run.spec.rollout.is_some_and(|rollout| rollout.stop_on_failure) {
        return Ok(());
    }
    let how = if outcome == RunState::Cancelled { "was cancelled" } else { "failed" };
    let reason = format!("run {} on {} {how}", run.id, run.spec.cluster);
    for other in runner.runs.rollout_of(run) {
        skip_if_queued(runner, &other, &reason).await?;
    }
    Ok(())
}

async fn skip_if_queued(runner: &Runner, run: &ActiveRun, reason: &str) -> StoreResult<()> {
    let skip = |status: &mut RunStatus| {
        let is_queued = status.phase == Phase::Queued;
        status.end(RunState::Skipped, runner.now());
        status.reason = Some(reason.to_owned());
        is_queued
    };
    if run.update_if(runner, Vec::new(), skip).await? {
        runner.runs.announce(&run.record());
        runner.runs.retire(run.id);
        run.alarm.wake();
    }
    Ok(())
}

/// Whether the config has taken the run's cluster out of the job since the rollout began.
pub(super) fn has_left_its_job(runner: &Runner, run: &ActiveRun) -> bool {
    let config = runner.config();
    let job = run.spec.rollout.and(run.spec.job.as_ref()).and_then(|job| config.jobs.get(job));
    job.is_some_and(|job| !job.covers(&run.spec.cluster))
}

pub(super) async fn leave_out(runner: &Runner, run: &ActiveRun) -> StoreResult<()> {
    skip_if_queued(runner, run, &format!("its job no longer has the cluster {}", run.spec.cluster)).await?;
    pass_the_turn(runner, run);
    Ok(())
}

/// For a run that has ended.
pub(super) fn pass_the_turn(runner: &Runner, run: &ActiveRun) {
    in_turn(runner, run).iter().for_each(|next| next.alarm.wake());
}
