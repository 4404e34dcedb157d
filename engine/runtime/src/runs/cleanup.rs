//! However a run ends: retention is restored, its moves finish or are cancelled, and its throttles go.

use std::time::Duration;

use kastellan_model::host::{HostResult, Level};
use kastellan_records::{
    ActionOutcome, Ending, Lease, LeaseKind, Notice, NoticeKind, RunError, RunState, RunStatus, StoreResult,
    Write,
};

use super::ActiveRun;
use super::advance::TEND_EVERY;
use crate::Runner;
use crate::actions::{LATE, unjournaled};
use crate::text::some_of;

impl Runner {
    pub(super) fn ending(&self, run: &ActiveRun, state: RunState) -> Ending {
        let grace = if state == RunState::Cancelled { 0 } else { run.spec.cleanup_deadline_secs };
        Ending { state, deadline: self.after(Duration::from_secs(grace)) }
    }

    pub(crate) fn notice(&self, run: &ActiveRun, kind: NoticeKind, message: String) -> Write {
        let (cluster, job) = (run.spec.cluster.clone(), run.spec.job.clone());
        let notice =
            Notice { kind, at: self.now(), cluster, job, run: run.id, message, findings: Vec::new() };
        Write::Notice { notice, webhooks: if run.spec.dry_run { Vec::new() } else { self.webhooks(kind) } }
    }

    /// Begins the end of a run that has not begun to end already.
    pub(crate) async fn fail(
        &self,
        run: &ActiveRun,
        error: RunError,
        mut writes: Vec<Write>,
    ) -> StoreResult<()> {
        let message =
            format!("run {} of {} failed: {}: {}", run.id, run.spec.policy, error.kind, error.message);
        writes.push(self.notice(run, NoticeKind::Failure, message));
        let ending = self.ending(run, RunState::Failed);
        let end = |status: &mut RunStatus| {
            (status.error, status.reason, status.next_step_at) = (Some(error), None, None);
            status.ending.replace(ending).is_none()
        };
        run.update_if(self, writes, end).await?;
        run.wake.notify_one();
        Ok(())
    }

    pub(super) async fn clean_up(&self, run: &ActiveRun) -> HostResult<()> {
        let Some(ending) = run.status().ending else { return Ok(()) };
        let own = |lease: &Lease| lease.run == Some(run.id);
        // A quota override is meant to outlive its run, but not a run that was cancelled or failed.
        let ends_with_run = |lease: &Lease| {
            own(lease) && (lease.kind != LeaseKind::Quota || ending.state != RunState::Succeeded)
        };
        let leased = run.cluster.state().leases.values().any(own);
        if leased {
            let acting = self.act_locally(&run.cluster).await;
            let serves_moves = |lease: &Lease| matches!(lease.kind, LeaseKind::Throttle | LeaseKind::MinIsr);
            acting.release(|lease| ends_with_run(lease) && !serves_moves(lease)).await?;
        }
        if !run.in_flight().is_empty() && !self.wind_down_moves(run, ending).await? {
            return Ok(());
        }
        if leased || run.has_turn() {
            self.act_locally(&run.cluster).await.release(ends_with_run).await?;
            self.end_turn(run);
            // What cannot be undone now is the reconciler's, and keeps no run from ending.
            let undone = async {
                let acting = self.act(&run.cluster).await?;
                acting.undo().await?;
                acting.publish().await
            };
            if let Err(error) = undone.await {
                run.note(self.now(), Level::Warn, error.message);
            }
        }
        if self.settle_actions(run).await.is_ok() && !run.memory().pending.is_empty() {
            run.memory().retry_at = Some(self.after(LATE / 4));
            return Ok(());
        }
        self.finish(run).await.map_err(unjournaled)
    }

    /// Whether no move is left in flight.
    async fn wind_down_moves(&self, run: &ActiveRun, ending: Ending) -> HostResult<bool> {
        self.settle(run).await?;
        let acting = self.act(&run.cluster).await?;
        acting.undo().await?;
        let overdue = self.now() >= ending.deadline;
        let refusals = if overdue { acting.cancel_moves(run, |_| true).await? } else { Vec::new() };
        let left = run.in_flight();
        if left.is_empty() {
            return Ok(true);
        }
        acting.restore_min_isr(run).await?;
        acting.sync_throttles(run, &[], "following the moves in flight").await?;
        let reason = Some(match refusals.first() {
            Some((_, refusal)) => format!("{refusal}; it stays throttled until it ends or can be cancelled"),
            None if overdue => format!("cancelling {}", some_of(&left)),
            None => {
                format!("letting {} finish, until {}", some_of(&left), ending.deadline.format("%F %T UTC"))
            }
        });
        if run.status().reason != reason {
            run.update(self, Vec::new(), |status| status.reason = reason).await.map_err(unjournaled)?;
        }
        run.memory().retry_at =
            Some(self.after(if refusals.is_empty() { TEND_EVERY / 2 } else { TEND_EVERY * 5 }));
        Ok(false)
    }

    async fn finish(&self, run: &ActiveRun) -> StoreResult<()> {
        let now = self.now();
        let pending: Vec<String> = {
            let state = run.cluster.state();
            let leases = state.leases.values().filter(|lease| lease.run == Some(run.id) && lease.released);
            leases.map(|lease| lease.setting.to_string()).collect()
        };
        let reason = (!pending.is_empty())
            .then(|| format!("not undone yet, and tried until it is: {}", some_of(&pending)));
        if let Some(reason) = reason {
            run.note(now, Level::Warn, reason);
        }
        let mut unsettled: Vec<_> = run.memory().pending.values().cloned().collect();
        for action in &mut unsettled {
            action.outcome = ActionOutcome::Unknown;
        }
        let writes = if unsettled.is_empty() { Vec::new() } else { vec![Write::Actions(run.id, unsettled)] };
        run.update(self, writes, |status| (status.finished_at, status.reason) = (Some(now), None)).await?;
        run.memory().program = None;
        if !self.simulated {
            tracing::info!(run = %run.id, policy = run.spec.policy, state = %run.status().state, "run ended");
        }
        self.milestone(run);
        self.retire(run);
        if run.spec.preempt {
            self.wake_runs();
        }
        Ok(())
    }
}
