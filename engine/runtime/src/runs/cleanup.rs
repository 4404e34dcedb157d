//! However a run ends: retention is restored, its moves finish or are cancelled, and its throttles go.

use std::time::Duration;

use kastellan_model::Timestamp;
use kastellan_model::hooks::{CallState, HookCall};
use kastellan_model::host::{HostResult, Level};
use kastellan_records::{
    ActionKind, ActionOutcome, Lease, LeaseKind, Notice, NoticeKind, Phase, RunError, RunState, RunStatus,
    StoreResult, Write,
};

use super::advance::{TEND_EVERY, settle};
use super::{ActiveRun, rest, rollout};
use crate::changes::leaders;
use crate::gate::{Gate, LATE, settle_actions};
use crate::journal::unjournaled;
use crate::text::some_of;
use crate::{Runner, hooks, later, moves};

/// A hook may return before its node stops. The run keeps its turn for this long, so that no other node is restarted.
const LATE_STOP: Duration = Duration::from_secs(120);

/// When the moves of a run that ends now are cancelled.
pub(super) fn deadline(runner: &Runner, run: &ActiveRun) -> Timestamp {
    runner.after(Duration::from_secs(run.spec.cleanup_deadline_secs))
}

pub(crate) fn notice(runner: &Runner, run: &ActiveRun, kind: NoticeKind, message: String) -> Write {
    let (cluster, job) = (run.spec.cluster.clone(), run.spec.job.clone());
    let notice =
        Notice { kind, at: runner.now(), cluster, job, run: Some(run.id), message, findings: Vec::new() };
    Write::Notice { notice, webhooks: if run.spec.dry_run { Vec::new() } else { runner.webhooks(kind) } }
}

/// Begins the end of a run that has not begun to end already.
pub(crate) async fn fail(
    runner: &Runner,
    run: &ActiveRun,
    error: RunError,
    mut writes: Vec<Write>,
) -> StoreResult<()> {
    let message = format!("run {} of {} failed ({}): {}", run.id, run.spec.policy, error.kind, error.message);
    writes.push(notice(runner, run, NoticeKind::Failure, message));
    let end = |status: &mut RunStatus| {
        status.error = Some(error);
        status.begin_ending(RunState::Failed, deadline(runner, run))
    };
    run.update_if(runner, writes, end).await?;
    run.alarm.wake();
    Ok(())
}

pub(super) async fn clean_up(runner: &Runner, run: &ActiveRun) -> HostResult<()> {
    let Phase::CleaningUp { outcome, deadline } = run.phase() else { return Ok(()) };
    let own = |lease: &Lease| lease.run == Some(run.id);
    // A quota override is meant to outlive its run, but not a run that was cancelled or failed.
    let ends_with_run =
        |it: &Lease| own(it) && (it.kind != LeaseKind::Quota || outcome != RunState::Succeeded);
    let leased = run.cluster.state().leases.any(own);
    if leased {
        let gate = Gate::enter_locally(runner, &run.cluster).await;
        gate.leases().release(|lease| ends_with_run(lease) && !lease.kind.serves_moves()).await?;
    }
    if !run.flights.is_empty() && !wind_down_moves(runner, run, deadline).await? {
        return Ok(());
    }
    if !wind_down_hooks(runner, run, deadline).await? {
        return Ok(());
    }
    // The run may have given up its turn a step ago. With no server, nothing would drop the claim after it.
    let state = run.cluster.state();
    let claim_is_idle = state.must_publish() && state.mover.holder().is_none();
    if leased || run.has_turn() || claim_is_idle {
        Gate::enter_locally(runner, &run.cluster).await.leases().release(ends_with_run).await?;
        moves::end_turn(runner, run);
        // What cannot be undone now is the reconciler's, and keeps no run from ending.
        let undone = async {
            let gate = Gate::enter(runner, &run.cluster).await?;
            gate.leases().undo().await?;
            gate.leases().publish().await
        };
        if let Err(error) = undone.await {
            run.note(runner.now(), Level::Warn, error.message);
        }
    }
    if settle_actions(runner, run).await.is_ok()
        && run.actions.pending().iter().any(|it| it.kind != ActionKind::Hook)
    {
        run.alarm.hold_until(Some(runner.after(LATE / 4)));
        return Ok(());
    }
    finish(runner, run, outcome).await.map_err(unjournaled)
}

/// Whether no hook is left running, and no replica list out of order. A hook is never cut short, since half a
/// restart is worse than a whole one; its own timeout bounds the wait.
async fn wind_down_hooks(runner: &Runner, run: &ActiveRun, deadline: Timestamp) -> HostResult<bool> {
    hooks::settle(runner, run).await?;
    leaders::repair(runner, run).await?;
    let status = run.status();
    let running = status.calls.values().find(|it| it.state == CallState::Running);
    let may_yet_stop = |call: &HookCall| {
        let until = later(call.ended_at.unwrap_or(deadline), LATE_STOP);
        Some((call.awaited_node()?, until)).filter(|_| runner.now() < until)
    };
    let reason = match (running, status.calls.values().find_map(may_yet_stop)) {
        (Some(call), _) => format!("letting hook {} finish", call.hook),
        (_, Some((node, until))) => {
            format!("node {node} may yet stop, so waiting until {}", until.format("%F %T UTC"))
        }
        _ if status.reordered => "putting replica lists back in order".to_owned(),
        _ => return Ok(true),
    };
    if status.reason.as_ref() != Some(&reason) {
        run.update(runner, Vec::new(), |status| status.reason = Some(reason)).await.map_err(unjournaled)?;
    }
    run.alarm.hold_until(Some(runner.after(hooks::WATCH_EVERY)));
    Ok(false)
}

/// Whether no move is left in flight.
async fn wind_down_moves(runner: &Runner, run: &ActiveRun, deadline: Timestamp) -> HostResult<bool> {
    settle(runner, run).await?;
    let gate = Gate::enter(runner, &run.cluster).await?;
    gate.leases().undo().await?;
    let overdue = runner.now() >= deadline;
    let refusals = if overdue { moves::cancel(&gate, run, |_| true).await? } else { Vec::new() };
    let left = run.flights.partitions();
    if left.is_empty() {
        return Ok(true);
    }
    gate.leases().restore_min_isr(run).await?;
    gate.leases().sync_throttles(run, &[], "following the moves in flight").await?;
    let reason = Some(match refusals.first() {
        Some((_, refusal)) => format!("{refusal}; it stays throttled until it ends or can be cancelled"),
        None if overdue => format!("cancelling {}", some_of(&left)),
        None => format!("letting {} finish, until {}", some_of(&left), deadline.format("%F %T UTC")),
    });
    if run.status().reason != reason {
        run.update(runner, Vec::new(), |status| status.reason = reason).await.map_err(unjournaled)?;
    }
    run.alarm.hold_until(Some(runner.after(if refusals.is_empty() {
        TEND_EVERY / 2
    } else {
        TEND_EVERY * 5
    })));
    Ok(false)
}

async fn finish(runner: &Runner, run: &ActiveRun, outcome: RunState) -> StoreResult<()> {
    let (now, state) = (runner.now(), run.cluster.state());
    let pending = state.leases.select(|lease| lease.run == Some(run.id) && lease.released);
    if !pending.is_empty() {
        let settings = some_of(pending.iter().map(|lease| &lease.setting));
        run.note(now, Level::Warn, format!("not undone yet, and tried until it is: {settings}"));
    }
    let awaited = run
        .status()
        .calls
        .values()
        .filter(|it| it.is_under_way())
        .filter_map(HookCall::awaited_node)
        .collect::<Vec<_>>();
    if !awaited.is_empty() {
        run.note(
            now,
            Level::Warn,
            format!("do not restart node {} now: that may no longer be safe", some_of(awaited)),
        );
    }
    let mut unsettled = run.actions.pending();
    unsettled.iter_mut().for_each(|action| action.outcome = ActionOutcome::Unknown);
    let mut writes = if unsettled.is_empty() { Vec::new() } else { vec![Write::Actions(run.id, unsettled)] };
    if outcome == RunState::Succeeded {
        let message = format!("run {} of {} has succeeded", run.id, run.spec.policy);
        writes.push(notice(runner, run, NoticeKind::Succeeded, message));
    }
    rollout::skip_the_rest(runner, run, outcome).await?;
    let end = |status: &mut RunStatus| {
        status.progress = rest::final_progress(status);
        status.end(outcome, now);
    };
    run.update(runner, writes, end).await?;
    if !run.spec.dry_run && !run.actions.is_empty() {
        runner.parts.connector.changed(&run.cluster.name);
    }
    rollout::pass_the_turn(runner, run);
    run.program.clear();
    state.mover.forget(run.id);
    runner.runs.announce(&run.record());
    runner.runs.retire(run.id);
    if run.spec.preempt {
        runner.runs.wake_all();
    }
    Ok(())
}
