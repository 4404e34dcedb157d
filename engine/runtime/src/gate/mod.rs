//! The one way to change a cluster:
//!
//! ```text
//! grant > window, pause, freeze > guardrails > approval > journal > send > mark
//! ```
//!
//! [`apply`] owns that order, and only this module can reach the write half of a connection. What each kind of
//! change means is in [`crate::changes`].

mod blocks;
mod change;
mod grants;
mod line;
mod permits;
mod premises;
mod recovery;
mod send;

pub(crate) use blocks::{block, freeze, unblocked};
pub(crate) use change::{Change, Consent, Entry, Request, Sent, Verdict};
pub(crate) use grants::{Need, authorize};
pub(crate) use line::{Line, sign_ledger};
pub(crate) use permits::{Permits, approvals_given, approved, approved_so_far};
pub(crate) use premises::{Premise, Premises, check_premises};
pub(crate) use recovery::{Sight, settle_actions};
pub(crate) use send::{Batch, Wire, each, refusals};

use std::sync::Arc;
use std::time::Duration;

use kastellan_model::ClusterError;
use kastellan_model::host::{ErrorCode, HostError, HostResult, Refusals};
use kastellan_records::Write;
use tokio::sync::OwnedMutexGuard;

use crate::Runner;
use crate::clusters::{ClusterState, ManagedCluster, identify};
use crate::identity::RESTORED;
use crate::journal::{self, unjournaled};
use crate::runs::ActiveRun;

/// How long after it was sent a write may still show up, or a read may still miss it.
pub(crate) const LATE: Duration = Duration::from_secs(10);

/// Why a request did not pass.
pub(crate) enum Stop {
    Error(HostError),
    /// An operator has to see these changes first.
    Approval(Vec<Box<dyn Change>>),
}

impl From<HostError> for Stop {
    fn from(error: HostError) -> Self {
        Self::Error(error)
    }
}

impl From<ClusterError> for Stop {
    fn from(error: ClusterError) -> Self {
        Self::Error(error.into())
    }
}

/// What became of a request that passed.
pub(crate) struct Applied<C> {
    pub sent: Vec<Sent<C>>,
    /// The partitions that were left out before the sending.
    pub refused: Refusals,
}

impl<C: Change> Applied<C> {
    /// Each partition that was left as it was, by the host or by Kafka.
    pub fn refusals(mut self) -> Refusals {
        self.refused.extend(send::refusals(self.sent));
        self.refused
    }

    /// Fails unless every change was made.
    pub fn whole(self) -> HostResult<()> {
        self.sent.into_iter().try_for_each(|sent| sent.outcome)?;
        self.refused.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// Takes a run's request through every check, and sends the changes that it comes to.
pub(crate) async fn apply<R: Request>(
    runner: &Runner,
    run: &ActiveRun,
    mut request: R,
) -> Result<Applied<R::Change>, Stop> {
    authorize(run, &request.needs())?;
    if !request.check(run)? {
        return Ok(Applied { sent: Vec::new(), refused: Refusals::new() });
    }
    unblocked(runner, run)?;
    let gate = Gate::enter(runner, &run.cluster).await?;
    // An operator may step in during each wait.
    unblocked(runner, run)?;
    let mut verdict = request.judge(&gate, run).await?;
    premises::refuse_outdated(runner, run, &mut verdict).await?;
    let mut sent = Vec::new();
    if !verdict.changes.is_empty() {
        verdict.changes = approved(runner, run, verdict.changes).await?;
        unblocked(runner, run)?;
        request.prepare(&Admitted { gate: &gate, run }, &mut verdict).await?;
        unblocked(runner, run)?;
        sent = gate.send(Some(run), verdict.changes).await?;
        request.conclude(&gate, run, &sent).await?;
    }
    Ok(Applied { sent, refused: verdict.refused })
}

/// A change that keeps earlier ones safe, or undoes them. It is journaled like any other, but needs no grant or
/// approval of its own, and goes on under a pause or a freeze.
pub(crate) trait Upkeep: Change {}

/// The right to change a cluster. It has one holder at a time, so that what was judged is what is changed.
pub(crate) struct Gate<'a> {
    pub runner: &'a Runner,
    pub cluster: &'a ManagedCluster,
    pub state: Arc<ClusterState>,
    _locked: OwnedMutexGuard<()>,
}

impl<'a> Gate<'a> {
    /// Waits for the cluster's other changes, and makes sure that it is the right cluster.
    pub async fn enter(runner: &'a Runner, cluster: &'a Arc<ManagedCluster>) -> HostResult<Self> {
        // Before the lock, so that runs on a dead cluster do not wait out each other's timeouts.
        identify(runner, cluster).await?;
        if runner.identity.is_restored_on(cluster) {
            return Err(HostError::new(ErrorCode::Blocked, RESTORED));
        }
        Ok(Self::enter_locally(runner, cluster).await)
    }

    /// For a change to the engine's own records, which needs no answer from the cluster.
    pub async fn enter_locally(runner: &'a Runner, cluster: &'a ManagedCluster) -> Self {
        loop {
            let state = cluster.state();
            let locked = state.lock().await;
            // The name may have come to mean another cluster during the wait.
            if Arc::ptr_eq(&state, &cluster.state()) {
                return Self { runner, cluster, state, _locked: locked };
            }
        }
    }

    pub async fn commit(&self, run: Option<&ActiveRun>, writes: Vec<Write>) -> HostResult<()> {
        journal::commit(self.runner, &self.state, run, writes).await.map_err(unjournaled)
    }

    /// A lease that has no run is its own record, and gets no action.
    pub async fn upkeep<C: Upkeep>(
        &self,
        run: Option<&ActiveRun>,
        changes: Vec<C>,
    ) -> HostResult<Vec<Sent<C>>> {
        self.send(run, changes).await
    }
}

/// The gate, for a request that has passed every check.
pub(crate) struct Admitted<'a> {
    pub gate: &'a Gate<'a>,
    pub run: &'a ActiveRun,
}

impl Admitted<'_> {
    /// Sends changes that the request's own need first, and that their approval covers.
    pub async fn send_first<C: Change>(&self, changes: Vec<C>) -> HostResult<Refusals> {
        Ok(send::refusals(self.gate.send(Some(self.run), changes).await?))
    }
}
