//! Whose turn it is to move data. A broker has one throttle budget, so only one run per cluster copies at a time.

use std::collections::BTreeMap;

use kastellan_records::RunId;
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Mover(Mutex<Turns>);

#[derive(Default)]
struct Turns {
    holder: Option<RunId>,
    /// By waiting run, the run that had the turn when it last asked.
    behind: BTreeMap<RunId, RunId>,
    /// By run, the urgent run that it gives way to.
    preempted: BTreeMap<RunId, RunId>,
}

impl Mover {
    pub fn holder(&self) -> Option<RunId> {
        self.0.lock().holder
    }

    /// After a restart, for a run that had the turn.
    pub fn seat(&self, run: RunId) {
        self.0.lock().holder.get_or_insert(run);
    }

    /// Gives the run the turn, or queues it and names the run that has it.
    pub fn ask(&self, run: RunId) -> Result<(), RunId> {
        let mut turns = self.0.lock();
        let holder = *turns.holder.get_or_insert(run);
        if holder == run {
            return Ok(());
        }
        turns.behind.insert(run, holder);
        Err(holder)
    }

    /// Gives the runs that wait for the turn, or `None` if the run did not have it.
    pub fn release(&self, run: RunId) -> Option<Vec<RunId>> {
        let mut turns = self.0.lock();
        turns.holder.take_if(|holder| *holder == run)?;
        Some(turns.behind.keys().copied().filter(|&id| id != run).collect())
    }

    pub fn ahead_of(&self, run: RunId) -> Option<RunId> {
        self.0.lock().behind.get(&run).copied()
    }

    pub fn leave_queue(&self, run: RunId) {
        self.0.lock().behind.remove(&run);
    }

    /// Whether the run was not giving way already.
    pub fn preempt(&self, run: RunId, urgent: RunId) -> bool {
        self.0.lock().preempted.insert(run, urgent).is_none()
    }

    pub fn preempted_by(&self, run: RunId) -> Option<RunId> {
        self.0.lock().preempted.get(&run).copied()
    }

    /// For a run that has ended.
    pub fn forget(&self, run: RunId) {
        let mut turns = self.0.lock();
        turns.behind.remove(&run);
        turns.preempted.remove(&run);
    }
}
