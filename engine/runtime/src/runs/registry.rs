//! The runs that the engine holds in memory: the unfinished ones, and those that still have a lease.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use kastellan_records::{LiveRun, Run, RunId};
use parking_lot::Mutex;
use tokio::sync::broadcast;

use super::ActiveRun;
use crate::RunSummary;
use crate::clusters::ManagedCluster;

pub(crate) struct Runs {
    active: Mutex<BTreeMap<RunId, Arc<ActiveRun>>>,
    last_id: AtomicI64,
    /// The last that was created before the engine opened.
    last_recovered: RunId,
    milestones: broadcast::Sender<RunSummary>,
}

impl Runs {
    pub fn new(last_id: i64) -> Self {
        Self {
            active: Mutex::default(),
            last_id: last_id.into(),
            last_recovered: RunId(last_id),
            milestones: broadcast::channel(1_024).0,
        }
    }

    pub fn next_id(&self) -> RunId {
        self.next_ids(1)
    }

    /// The first of so many in a row.
    pub fn next_ids(&self, count: usize) -> RunId {
        RunId(self.last_id.fetch_add(count as i64, Ordering::SeqCst) + 1)
    }

    pub fn was_recovered(&self, id: RunId) -> bool {
        id <= self.last_recovered
    }

    /// For a run that is in the journal.
    pub fn adopt(&self, live: LiveRun, cluster: Arc<ManagedCluster>) -> Arc<ActiveRun> {
        self.adopt_all(vec![(live, cluster)]).swap_remove(0)
    }

    /// At once, so that no run of a rollout is seen without the others.
    pub fn adopt_all(&self, runs: Vec<(LiveRun, Arc<ManagedCluster>)>) -> Vec<Arc<ActiveRun>> {
        let runs: Vec<_> =
            runs.into_iter().map(|(live, cluster)| Arc::new(ActiveRun::new(live, cluster))).collect();
        self.active.lock().extend(runs.iter().map(|run| (run.id, run.clone())));
        runs
    }

    /// The unfinished runs of its rollout, in order. None if it is in none.
    pub fn rollout_of(&self, run: &ActiveRun) -> Vec<Arc<ActiveRun>> {
        let Some(rollout) = run.spec.rollout else { return Vec::new() };
        let active = self.active.lock();
        active
            .range(rollout.first..=rollout.last)
            .map(|(_, run)| run)
            .filter(|it| !it.has_ended())
            .cloned()
            .collect()
    }

    pub fn get(&self, id: RunId) -> Option<Arc<ActiveRun>> {
        self.active.lock().get(&id).cloned()
    }

    pub fn count(&self) -> usize {
        self.active.lock().len()
    }

    /// Oldest first.
    pub fn all(&self) -> Vec<Arc<ActiveRun>> {
        self.active.lock().values().cloned().collect()
    }

    /// Under any of the cluster's names.
    pub fn on(&self, cluster: &ManagedCluster) -> Vec<Arc<ActiveRun>> {
        self.all().into_iter().filter(|run| run.cluster.is(cluster)).collect()
    }

    /// The oldest such run that has not ended.
    pub fn unfinished(&self, test: impl Fn(&ActiveRun) -> bool) -> Option<Arc<ActiveRun>> {
        self.active.lock().values().find(|run| test(run) && !run.has_ended()).cloned()
    }

    /// Has every run look again at whether it is blocked.
    pub fn wake_all(&self) {
        self.all().iter().for_each(|run| run.alarm.wake());
    }

    /// Forgets a run that has ended and has no lease left.
    pub fn retire(&self, id: RunId) {
        let Some(run) = self.get(id).filter(|run| run.has_ended()) else { return };
        if !run.cluster.state().leases.any(|lease| lease.run == Some(id)) {
            self.active.lock().remove(&id);
        }
    }

    /// Each run as it starts, and as it ends. A receiver that falls behind misses some.
    pub fn subscribe(&self) -> broadcast::Receiver<RunSummary> {
        self.milestones.subscribe()
    }

    pub fn announce(&self, run: &Run) {
        if self.milestones.receiver_count() > 0 {
            let _ = self.milestones.send(run.into());
        }
    }
}
