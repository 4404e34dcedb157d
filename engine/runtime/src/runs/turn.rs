//! When a run may make changes, and whose turn it is to move data.

use kastellan_model::host::{Block, ErrorCode, HostError, HostResult, Level};
use kastellan_records::LeaseKind;

use super::ActiveRun;
use crate::Runner;
use crate::actions::RESTORED;

impl Runner {
    /// Why the run may make no new change now.
    pub(crate) fn block(&self, run: &ActiveRun) -> Option<Block> {
        let block = |reason, message| Some(Block { reason, message });
        let (windows, now) = (&run.spec.windows, self.now());
        if let Some(why) = &run.status().paused {
            return block("paused", format!("paused: {why}"));
        }
        if self.is_restored() {
            return block("frozen", RESTORED.to_owned());
        }
        if let Some(why) = run.cluster.frozen() {
            return block("frozen", format!("cluster {} is frozen: {why}", run.cluster.name));
        }
        let preempted_by = run.memory().preempted_by;
        if let Some(urgent) = preempted_by.and_then(|id| self.active_run(id))
            && !urgent.status().state.is_final()
            && (urgent.has_turn() || !(urgent.status().approval.awaited || self.block(&urgent).is_some()))
        {
            return block("preempted", format!("giving way to run {}", urgent.id));
        }
        if !windows.is_open(now) {
            let opens = windows
                .next_open(now)
                .map(|at| at.with_timezone(&windows.timezone()).format("%a %F %H:%M %Z"));
            let opens = opens.map_or(String::new(), |at| format!("; the next opens {at}"));
            return block("window", format!("outside its windows ({windows}){opens}"));
        }
        None
    }

    pub(super) fn must_give_way(&self, run: &ActiveRun) -> bool {
        run.has_turn() && (run.status().approval.awaited || self.block(run).is_some())
    }

    /// A broker has one throttle budget, so one run a cluster copies data at a time.
    pub(crate) fn take_turn(&self, run: &ActiveRun) -> HostResult<()> {
        let mover = *run.cluster.state().mover.get_or_insert(run.id);
        if mover == run.id {
            return Ok(());
        }
        run.memory().behind = Some(mover);
        if let Some(other) = self.active_run(mover).filter(|other| run.spec.preempt && !other.spec.preempt) {
            if other.memory().preempted_by.replace(run.id).is_none() {
                other.note(self.now(), Level::Info, format!("preempted by run {}", run.id));
            }
            other.wake.notify_one();
        }
        Err(HostError::new(ErrorCode::Busy, format!("waiting for run {mover}, which is moving data")))
    }

    pub(crate) fn end_turn(&self, run: &ActiveRun) {
        {
            let mut state = run.cluster.state();
            if state.mover.take_if(|mover| *mover == run.id).is_none() {
                return;
            }
            state.ledger_behind = true;
        }
        run.cluster.wake.notify_one();
        let mut waiting = self.active_runs();
        waiting.retain(|other| other.memory().behind == Some(run.id));
        // The urgent first, and then the oldest.
        waiting.iter().min_by_key(|other| (!other.spec.preempt, other.id)).inspect(|next| next.nudge());
    }

    /// After a step: gives the turn up if the run has no use for it, and keeps its leases in step with its moves.
    pub(super) async fn tend_turn(&self, run: &ActiveRun) -> HostResult<()> {
        let holds_leases = || {
            let state = run.cluster.state();
            let mut own = state.leases.values().filter(|lease| lease.run == Some(run.id) && !lease.released);
            own.any(|lease| matches!(lease.kind, LeaseKind::Throttle | LeaseKind::MinIsr))
        };
        if !run.has_turn() && !holds_leases() {
            return Ok(());
        }
        let acting = self.act(&run.cluster).await?;
        acting.restore_min_isr(run).await?;
        if !run.is_copying() && self.must_give_way(run) {
            run.note(
                self.now(),
                Level::Info,
                "its moves have settled; lifting its throttles until it goes on".to_owned(),
            );
            self.end_turn(run);
        } else if !run.is_copying() && run.status().rates.is_empty() {
            self.end_turn(run);
        }
        acting.sync_throttles(run, &[], "following the moves in flight").await
    }
}
