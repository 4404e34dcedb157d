//! What an operator can do to an unfinished run.

use kastellan_model::GrantKind;
use kastellan_model::host::{HostResult, Level, RateBounds};
use kastellan_records::{NoticeKind, Phase, RunState, RunStatus};

use super::ActiveRun;
use super::cleanup::notice;
use crate::gate::Gate;
use crate::journal::unjournaled;
use crate::{EngineError, EngineResult, Runner};

/// Changes the run's status and says so in its log, unless `change` answers false.
async fn steer(
    runner: &Runner,
    run: &ActiveRun,
    what: String,
    change: impl FnOnce(&mut RunStatus) -> bool,
) -> EngineResult<()> {
    let steer = |status: &mut RunStatus| {
        let allowed = !matches!(status.phase, Phase::Ended { .. }) && change(status);
        if allowed {
            run.note(runner.now(), Level::Info, what);
        }
        allowed
    };
    if !run.update_if(runner, Vec::new(), steer).await? {
        return Err(EngineError::Conflict(format!("run {} is {}", run.id, run.status().state)));
    }
    run.alarm.nudge();
    Ok(())
}

/// A run that is paused already keeps the first reason.
pub(crate) async fn pause(runner: &Runner, run: &ActiveRun, by: &str) -> EngineResult<()> {
    let pause = |status: &mut RunStatus| {
        status.paused.get_or_insert_with(|| format!("by {by}"));
        !status.phase.is_ending()
    };
    steer(runner, run, format!("paused by {by}"), pause).await
}

/// Pauses a run whose moves cannot be kept throttled, and has them cancelled: Kafka cannot pause a copy. That needs an
/// operator, so the failure webhooks are told.
pub(crate) async fn hold(runner: &Runner, run: &ActiveRun, reason: String) -> HostResult<()> {
    let notice = notice(runner, run, NoticeKind::Failure, format!("run {} is held: {reason}", run.id));
    let hold = |status: &mut RunStatus| {
        match &mut status.phase {
            Phase::Ended { .. } => return false,
            Phase::CleaningUp { deadline, .. } if *deadline <= runner.now() => return false,
            Phase::CleaningUp { deadline, .. } => *deadline = runner.now(),
            _ if status.held_at.is_some() => return false,
            _ => (status.paused, status.held_at) = (Some(reason.clone()), Some(runner.now())),
        }
        run.note(runner.now(), Level::Warn, format!("held: {reason}"));
        true
    };
    run.update_if(runner, vec![notice], hold).await.map_err(unjournaled)?;
    run.alarm.nudge();
    Ok(())
}

/// A run that is not paused is left as it is.
pub(crate) async fn resume(runner: &Runner, run: &ActiveRun, by: &str) -> EngineResult<()> {
    let resume = |status: &mut RunStatus| {
        (status.reason, status.throttles_released, status.held_at) = (None, false, None);
        status.paused.take().is_some()
    };
    match steer(runner, run, format!("resumed by {by}"), resume).await {
        Err(EngineError::Conflict(_)) => Ok(()),
        resumed => resumed,
    }
}

/// Also cuts short the wait of a run that is cleaning up.
pub(crate) async fn cancel(runner: &Runner, run: &ActiveRun, by: &str) -> EngineResult<()> {
    let cancel = |status: &mut RunStatus| {
        match &mut status.phase {
            Phase::CleaningUp { deadline, .. } => *deadline = runner.now(),
            _ => return status.begin_ending(RunState::Cancelled, runner.now()),
        }
        true
    };
    steer(runner, run, format!("cancelled by {by}"), cancel).await
}

/// Stores the operator's bounds, which hold from then on whatever the cluster answers. Gives the reason for
/// [`apply_bounds`].
pub(crate) async fn bound_rates(
    runner: &Runner,
    run: &ActiveRun,
    bounds: RateBounds,
    by: &str,
) -> EngineResult<String> {
    let RateBounds { min_bytes_per_sec: min, max_bytes_per_sec: max } = bounds;
    if max == Some(0) {
        let message = "Kafka does not stop copying at a rate of 0; pause the run instead";
        return Err(EngineError::Invalid(message.into()));
    }
    if min.zip(max).is_some_and(|(min, max)| min > max) || min.max(max) > Some(i64::MAX as u64) {
        return Err(EngineError::Invalid("the lowest rate is above the highest".into()));
    }
    if !run.spec.grants.has(GrantKind::Throttle) {
        let message = format!("run {} has no throttle grant, so no rate to bound", run.id);
        return Err(EngineError::Conflict(message));
    }
    let reason = match [min, max].map(|bound| bound.map(kastellan_input::Rate)) {
        [None, None] => format!("{by} left the throttle to the policy again"),
        [Some(min), None] => format!("{by} set the throttle to at least {min}"),
        [None, Some(max)] => format!("{by} set the throttle to at most {max}"),
        [Some(min), Some(max)] if min == max => format!("{by} set the throttle to {max}"),
        [Some(min), Some(max)] => format!("{by} set the throttle to between {min} and {max}"),
    };
    let bound = |status: &mut RunStatus| {
        status.bounds = bounds;
        true
    };
    steer(runner, run, reason.clone(), bound).await.map(|()| reason)
}

/// If this fails, the run applies the bounds when it is next advanced.
pub(crate) async fn apply_bounds(runner: &Runner, run: &ActiveRun, reason: &str) -> HostResult<()> {
    if run.has_turn() {
        Gate::enter(runner, &run.cluster).await?.leases().sync_throttles(run, &[], reason).await?;
    }
    Ok(())
}
