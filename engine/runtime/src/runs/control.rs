//! What an operator can do to an unfinished run.

use kastellan_model::host::{HostResult, Level, RateBounds};
use kastellan_records::{NoticeKind, RunState, RunStatus};

use super::ActiveRun;
use crate::actions::unjournaled;
use crate::{EngineError, EngineResult, Runner};

impl Runner {
    /// Changes the status of a run that has not begun to end, and says so in its log.
    async fn steer(
        &self,
        run: &ActiveRun,
        what: String,
        change: impl FnOnce(&mut RunStatus),
    ) -> EngineResult<()> {
        let steer = |status: &mut RunStatus| {
            let live = status.ending.is_none();
            if live {
                run.note(self.now(), Level::Info, what);
                change(status);
            }
            live
        };
        if !run.update_if(self, Vec::new(), steer).await? {
            return Err(EngineError::Conflict(format!("run {} is {}", run.id, run.status().state)));
        }
        run.nudge();
        Ok(())
    }

    pub(crate) async fn pause(&self, run: &ActiveRun, by: &str) -> EngineResult<()> {
        self.steer(run, format!("paused by {by}"), |status| status.paused = Some(format!("by {by}"))).await
    }

    /// The host pauses a run only for what needs an operator, so the failure webhooks are told.
    pub(crate) async fn pause_for_fault(&self, run: &ActiveRun, reason: String) -> HostResult<()> {
        let notice = self.notice(run, NoticeKind::Failure, format!("run {} is paused: {reason}", run.id));
        run.note(self.now(), Level::Warn, format!("paused: {reason}"));
        run.update(self, vec![notice], |status| status.paused = Some(reason)).await.map_err(unjournaled)?;
        run.nudge();
        Ok(())
    }

    pub(crate) async fn resume(&self, run: &ActiveRun, by: &str) -> EngineResult<()> {
        let resume = |status: &mut RunStatus| {
            (status.reason, status.throttles_released) = (None, false);
            status
                .paused
                .take()
                .inspect(|_| run.note(self.now(), Level::Info, format!("resumed by {by}")))
                .is_some()
        };
        if run.update_if(self, Vec::new(), resume).await? {
            run.nudge();
        }
        Ok(())
    }

    /// Also cuts short the wait of a run that is cleaning up.
    pub(crate) async fn cancel(&self, run: &ActiveRun, by: &str) -> EngineResult<()> {
        let cancelled = self.ending(run, RunState::Cancelled);
        let cancel = |status: &mut RunStatus| {
            run.note(self.now(), Level::Info, format!("cancelled by {by}"));
            status.ending.get_or_insert(cancelled).deadline = cancelled.deadline;
            (status.next_step_at, status.reason, status.approval.awaited) = (None, None, false);
        };
        run.update(self, Vec::new(), cancel).await?;
        run.nudge();
        Ok(())
    }

    /// Replaces the operator's bounds, and applies them before it returns.
    pub(crate) async fn bound_rates(
        &self,
        run: &ActiveRun,
        bounds: RateBounds,
        by: &str,
    ) -> EngineResult<()> {
        let RateBounds { min_bytes_per_sec: min, max_bytes_per_sec: max } = bounds;
        if max == Some(0) {
            return Err(EngineError::Invalid(
                "Kafka does not stop copying at a rate of 0; pause the run instead".into(),
            ));
        }
        if min.zip(max).is_some_and(|(min, max)| min > max) || min.max(max) > Some(i64::MAX as u64) {
            return Err(EngineError::Invalid("the lowest rate is above the highest".into()));
        }
        if !run.spec.grants.has(kastellan_model::GrantKind::Throttle) {
            return Err(EngineError::Conflict(format!(
                "run {} has no throttle grant, so no rate to bound",
                run.id
            )));
        }
        let show = |bound: Option<u64>| {
            bound.map_or("none".to_owned(), |rate| kastellan_input::Rate(rate).to_string())
        };
        let reason = format!("{by} set the bounds: lowest {}, highest {}", show(min), show(max));
        run.note(self.now(), Level::Info, reason.clone());
        run.update(self, Vec::new(), |status| status.bounds = bounds).await?;
        run.nudge();
        if run.has_turn() {
            self.act(&run.cluster).await?.sync_throttles(run, &[], &reason).await?;
        }
        Ok(())
    }
}
