//! Does what a run's phase calls for, and tries again after a failure.

use std::sync::Arc;
use std::time::Duration;

use kastellan_model::Timestamp;
use kastellan_model::host::{ErrorCode, HostError, HostResult, Level};
use kastellan_records::{FailureKind, NoticeKind, Phase, RunError, RunStatus, StoreError};

use super::phase::{self, Facts, Next, Work};
use super::{ActiveRun, cleanup, dry_run, rollout, step, watch};
use crate::changes::leaders;
use crate::gate::{self, Gate, settle_actions};
use crate::journal::unjournaled;
use crate::{Runner, hooks, moves, since};

/// How often moves are looked at while no step does so.
pub(super) const TEND_EVERY: Duration = Duration::from_secs(2);

const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// A run that has begun outlasts an outage of this length.
const UNREACHABLE_FOR: Duration = Duration::from_secs(24 * 3_600);

fn needs_tending(runner: &Runner, run: &ActiveRun) -> bool {
    moves::must_give_way(runner, run)
        || run.actions.has_pending()
        || hooks::is_following(run)
        || run.status().reordered
}

fn next(runner: &Runner, run: &ActiveRun) -> Next {
    let (now, windows) = (runner.now(), &run.spec.windows);
    let window_edge = if windows.is_open(now) { windows.closes_at(now) } else { windows.next_open(now) };
    let tend_every = if hooks::is_following(run) { hooks::WATCH_EVERY } else { TEND_EVERY };
    let facts = Facts {
        now,
        // A dry run's own clock skips to its start.
        start_at: run.spec.start_at.filter(|_| !run.spec.dry_run),
        behind_others: rollout::must_wait(runner, run),
        restored: runner.identity.is_restored_on(&run.cluster) && runner.runs.was_recovered(run.id),
        not_before: run.alarm.not_before(),
        has_news: run.alarm.has_news(gate::block(runner, run).map(|block| block.reason)),
        look_at: window_edge.into_iter().chain(watch::due(runner, run)).min(),
        tend_at: needs_tending(runner, run).then(|| runner.after(tend_every)),
    };
    phase::next(&run.status(), &facts)
}

/// `None` if only an operator or another run can make it go on.
pub(crate) fn due(runner: &Runner, run: &ActiveRun) -> Option<Timestamp> {
    next(runner, run).due
}

/// Does what the run needs now, if anything.
pub(crate) async fn advance(runner: &Arc<Runner>, run: &Arc<ActiveRun>) {
    let Some(mut work) = next(runner, run).work else { return };
    run.alarm.hold_until(None);
    loop {
        let phase = run.phase();
        if let Err(error) = perform(runner, run, work).await {
            return retry_or_fail(runner, run, error).await;
        }
        // A new phase is entered at once.
        match next(runner, run).work.filter(|_| run.phase() != phase) {
            Some(more) => work = more,
            None => return run.alarm.succeeded(),
        }
    }
}

async fn perform(runner: &Arc<Runner>, run: &Arc<ActiveRun>, work: Work) -> HostResult<()> {
    match work {
        Work::Start if rollout::has_left_its_job(runner, run) => {
            rollout::leave_out(runner, run).await.map_err(unjournaled)
        }
        Work::Start => start(runner, run).await,
        Work::Rehearse | Work::Step if !runner.journal.has_room().await => wait_for_room(runner, run).await,
        Work::Rehearse => dry_run::rehearse(runner, run).await,
        Work::Step => {
            watch::look(runner, run).await;
            settle(runner, run).await?;
            // Or it would take another Kastellan's moves for another tool's, and wait for them.
            if run.flights.expects_copies() && !run.has_turn() && gate::block(runner, run).is_none() {
                Gate::enter_locally(runner, &run.cluster).await.leases().refuse_if_held().await?;
            }
            if !run.is_ending() {
                step::step(runner, run).await?;
            }
            if run.is_ending() { Ok(()) } else { moves::tend_turn(runner, run).await }
        }
        Work::Tend => {
            watch::look(runner, run).await;
            if needs_tending(runner, run) {
                settle(runner, run).await?;
            }
            moves::tend_turn(runner, run).await
        }
        Work::CleanUp => cleanup::clean_up(runner, run).await,
    }
}

async fn start(runner: &Runner, run: &ActiveRun) -> HostResult<()> {
    let begin = |status: &mut RunStatus| {
        (status.started_at, status.reason) = (Some(runner.now()), None);
        let phase = if run.spec.dry_run { Phase::Rehearsing } else { Phase::Working };
        std::mem::replace(&mut status.phase, phase) == Phase::Queued
    };
    let why = run.spec.event.as_ref().map_or(String::new(), |event| format!(", because {event}"));
    let message = format!("run {} of {} has started{why}", run.id, run.spec.policy);
    let told = vec![cleanup::notice(runner, run, NoticeKind::Started, message)];
    if run.update_if(runner, told, begin).await.map_err(unjournaled)? {
        runner.runs.announce(&run.record());
    }
    Ok(())
}

/// On a full disk a run takes no step. Its moves finish, and its throttles are then lifted.
async fn wait_for_room(runner: &Runner, run: &ActiveRun) -> HostResult<()> {
    settle(runner, run).await?;
    if !run.flights.is_copying() && !hooks::is_following(run) {
        moves::end_turn(runner, run);
    }
    moves::tend_turn(runner, run).await?;
    Err(unjournaled(StoreError::Full))
}

/// Brings the journal up to date with the cluster.
pub(super) async fn settle(runner: &Runner, run: &ActiveRun) -> HostResult<()> {
    hooks::settle(runner, run).await?;
    leaders::repair(runner, run).await?;
    settle_actions(runner, run).await?;
    if !run.flights.is_empty() {
        moves::settle(&Gate::enter(runner, &run.cluster).await?, run).await?;
    }
    Ok(())
}

/// Tries again later, unless the run has changed nothing yet and cannot reach its cluster, or is refused.
async fn retry_or_fail(runner: &Runner, run: &ActiveRun, error: HostError) {
    let (status, now) = (run.status(), runner.now());
    let begun = status.steps > 0 || !run.actions.is_empty();
    let failing_for = since(run.alarm.failed(now), now);
    let kind = match error.code {
        _ if run.is_ending() => None,
        ErrorCode::Unreachable => {
            (!begun || failing_for > UNREACHABLE_FOR).then_some(FailureKind::ClusterUnreachable)
        }
        ErrorCode::Blocked | ErrorCode::Busy => None,
        // Moves in flight are worth waiting for a fixed address or ACL.
        _ if run.flights.is_copying() && failing_for <= UNREACHABLE_FOR => None,
        ErrorCode::Denied => Some(FailureKind::Denied),
        _ => Some(FailureKind::ClusterError),
    };
    if let Some(kind) = kind
        && cleanup::fail(runner, run, RunError { kind, message: error.message.clone() }, Vec::new())
            .await
            .is_ok()
    {
        return;
    }
    if status.reason.as_ref() != Some(&error.message) {
        if failing_for.is_zero() {
            run.note(now, Level::Warn, format!("{error}; trying again"));
        }
        let held_up = |status: &mut RunStatus| {
            (status.reason, status.progress) = (Some(error.message), status.progress_at_rest());
        };
        // The store may be what has failed.
        let _ = run.update(runner, Vec::new(), held_up).await;
    }
    run.alarm.hold_until(Some(runner.after((failing_for / 4).clamp(Duration::from_secs(1), LONGEST_RETRY))));
}
