//! Decides what a run needs now, and when it will next need anything.

use std::sync::Arc;
use std::time::Duration;

use kastellan_model::Timestamp;
use kastellan_model::host::{ErrorCode, HostError, HostResult, Level};
use kastellan_records::{FailureKind, RunError, StoreError};

use super::ActiveRun;
use crate::actions::unjournaled;
use crate::{Runner, since};

/// How often moves are looked at while no step does so.
pub(super) const TEND_EVERY: Duration = Duration::from_secs(2);

const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// A run that has begun outlasts an outage of this length.
const UNREACHABLE_FOR: Duration = Duration::from_secs(24 * 3_600);

impl Runner {
    /// `None` if only an operator or another run can make it go on.
    pub(crate) fn due(&self, run: &ActiveRun) -> Option<Timestamp> {
        let (status, now) = (run.status(), self.now());
        if status.state.is_final() || (self.is_restored() && status.started_at.is_some()) {
            return None;
        }
        if let Some(retry_at) = run.memory().retry_at {
            return Some(retry_at);
        }
        if status.ending.is_some() {
            return Some(now);
        }
        if status.started_at.is_none() {
            return status.paused.is_none().then(|| run.spec.start_at.unwrap_or(now).max(now));
        }
        if self.step_is_due(run) {
            return Some(now);
        }
        let windows = &run.spec.windows;
        let window_edge = if windows.is_open(now) { windows.closes_at(now) } else { windows.next_open(now) };
        let giving_way = run.has_turn() && self.must_give_way(run);
        let tending = (giving_way || !run.memory().pending.is_empty()).then(|| self.after(TEND_EVERY));
        let steps = [status.next_step_at, window_edge, self.watch_due(run)];
        steps.into_iter().filter(|_| !status.approval.awaited).chain([tending]).flatten().min()
    }

    fn step_is_due(&self, run: &ActiveRun) -> bool {
        let status = run.status();
        let block = self.block(run).map(|block| block.reason);
        let memory = run.memory();
        !status.approval.awaited
            && (memory.nudged
                || memory.last_block != block
                || status.next_step_at.is_none_or(|at| at <= self.now()))
    }

    /// Does what the run needs now, if anything.
    pub(crate) async fn advance(self: &Arc<Self>, run: &Arc<ActiveRun>) {
        let now = self.now();
        let held_back = run.memory().retry_at.is_some_and(|at| now < at);
        if held_back || (self.due(run).is_none() && run.status().started_at.is_none()) {
            return;
        }
        run.memory().retry_at = None;
        match self.try_advance(run).await {
            Ok(()) => run.memory().unreachable_since = None,
            Err(error) => self.stumble(run, error).await,
        }
    }

    async fn try_advance(self: &Arc<Self>, run: &Arc<ActiveRun>) -> HostResult<()> {
        let (status, now) = (run.status(), self.now());
        if status.state.is_final() || (self.is_restored() && status.started_at.is_some()) {
            return Ok(());
        }
        if status.ending.is_none() && status.started_at.is_none() {
            if run.spec.start_at.is_some_and(|at| now < at) {
                return Ok(());
            }
            run.update(self, Vec::new(), |status| status.started_at = Some(now))
                .await
                .map_err(unjournaled)?;
            self.milestone(run);
        }
        if status.ending.is_none() && !self.journal.has_room().await && self.step_is_due(run) {
            return self.wait_for_room(run).await;
        }
        if status.ending.is_none() && run.spec.dry_run && !self.simulated {
            self.dry_run(run).await?;
        } else if status.ending.is_none() {
            self.watch(run).await;
            let stepping = self.step_is_due(run);
            if stepping || self.must_give_way(run) || !run.memory().pending.is_empty() {
                self.settle(run).await?;
            }
            // Or it would take another Kastellan's moves for another tool's, and wait for them.
            let means_to_copy = run.memory().means_to_copy;
            if stepping && means_to_copy && !run.has_turn() && self.block(run).is_none() {
                self.act_locally(&run.cluster).await.refuse_if_held().await?;
            }
            if stepping {
                self.step(run).await?;
            }
            if run.status().ending.is_none() {
                self.tend_turn(run).await?;
            }
        }
        if run.status().ending.is_some() {
            self.clean_up(run).await?;
        }
        Ok(())
    }

    /// On a full disk a run takes no step. Its moves finish, and its throttles are then lifted.
    async fn wait_for_room(&self, run: &ActiveRun) -> HostResult<()> {
        self.settle(run).await?;
        if !run.is_copying() {
            self.end_turn(run);
        }
        self.tend_turn(run).await?;
        Err(unjournaled(StoreError::Full))
    }

    /// Brings the journal up to date with the cluster.
    pub(super) async fn settle(&self, run: &ActiveRun) -> HostResult<()> {
        self.settle_actions(run).await?;
        if !run.in_flight().is_empty() {
            let acting = self.act(&run.cluster).await?;
            acting.settle_moves(run).await?;
            acting.settle_dir_moves(run).await?;
        }
        Ok(())
    }

    /// Tries again later, unless the run has changed nothing yet and cannot reach its cluster, or is refused.
    async fn stumble(&self, run: &Arc<ActiveRun>, error: HostError) {
        let (status, now) = (run.status(), self.now());
        let (begun, first_failure) = {
            let mut memory = run.memory();
            (status.steps > 0 || memory.last_action > 0, *memory.unreachable_since.get_or_insert(now))
        };
        let failing_for = since(first_failure, now);
        let kind = match error.code {
            _ if status.ending.is_some() => None,
            ErrorCode::Unreachable => {
                (!begun || failing_for > UNREACHABLE_FOR).then_some(FailureKind::ClusterUnreachable)
            }
            ErrorCode::Blocked | ErrorCode::Busy => None,
            // Moves in flight are worth waiting for a fixed address or ACL.
            _ if run.is_copying() && failing_for <= UNREACHABLE_FOR => None,
            ErrorCode::Denied => Some(FailureKind::Denied),
            _ => Some(FailureKind::ClusterError),
        };
        if let Some(kind) = kind
            && self.fail(run, RunError { kind, message: error.message.clone() }, Vec::new()).await.is_ok()
        {
            return;
        }
        if status.reason.as_ref() != Some(&error.message) {
            if failing_for.is_zero() {
                run.note(now, Level::Warn, format!("{error}; trying again"));
            }
            // The store may be what has failed.
            let _ = run.update(self, Vec::new(), |status| status.reason = Some(error.message)).await;
        }
        run.memory().retry_at =
            Some(self.after((failing_for / 4).clamp(Duration::from_secs(1), LONGEST_RETRY)));
    }

    pub(crate) fn milestone(&self, run: &ActiveRun) {
        if self.milestones.receiver_count() > 0 {
            let _ = self.milestones.send((&run.record()).into());
        }
    }
}
