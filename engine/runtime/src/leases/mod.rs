//! Leases: temporary changes that are journaled with their original value, and undone whatever happens.

mod binding;
mod drift;
mod hold;
mod ledger;
mod listing;
mod lists;
mod min_isr;
mod operator;
mod overrides;
mod shared;
mod throttles;
mod undo;

pub(crate) use hold::{Want, Wanted};
pub(crate) use lists::MAX_OWN_LIST_BYTES;

use std::time::Duration;

use kastellan_model::host::{HostResult, Level};
use kastellan_model::{Metadata, Outcomes, Scope, Timestamp, TopicName};
use kastellan_records::{ActionKind, Claim, Lease, LeaseKind, Write};

use crate::actions::{Acting, Intent, marked};
use crate::cluster::ManagedCluster;
use crate::runs::ActiveRun;
use crate::{Runner, settings};

/// How often leases are compared with the cluster, and an undo that failed is tried again.
const RECONCILE_EVERY: Duration = Duration::from_secs(3);

/// A write on a lease's behalf.
struct LeaseWrite {
    lease: Lease,
    before: Option<String>,
    after: Option<String>,
}

impl LeaseWrite {
    fn intent(&self) -> Intent {
        let kind = match self.lease.kind {
            LeaseKind::Throttle => ActionKind::Throttle,
            LeaseKind::Retention => ActionKind::Retention,
            LeaseKind::Quota => ActionKind::QuotaOverride,
            LeaseKind::MinIsr => ActionKind::Config,
        };
        Intent::setting(kind, &self.lease.setting, self.before.as_deref(), self.after.as_deref())
    }
}

impl Runner {
    /// Undoes what is released or has expired, and puts back what another tool has removed. Says when it is
    /// next needed.
    pub(crate) async fn reconcile(&self, cluster: &ManagedCluster) -> Option<Timestamp> {
        self.reconcile_due(cluster)?;
        let pass = async {
            let now = self.now();
            // A stored lease on a topic's whole retention lets Kafka delete unread records for as long as it stands.
            let deletes = |lease: &Lease| {
                lease.kind == LeaseKind::Retention && !lease.setting.key.starts_with("local.")
            };
            self.act_locally(cluster).await.release(|lease| lease.has_expired(now) || deletes(lease)).await?;
            let acting = self.act(cluster).await?;
            acting.check_claim().await?;
            let ownerless = |lease: &Lease| {
                lease.run.is_none()
                    && matches!(lease.kind, LeaseKind::Throttle | LeaseKind::MinIsr)
                    && !lease.released
            };
            if !cluster.leases(ownerless).is_empty()
                && cluster.metadata(Scope::Moving).await?.topics.is_empty()
            {
                acting.release(ownerless).await?;
            }
            let bound = acting.keep_overrides_binding().await;
            let undone = acting.undo().await;
            acting.correct_drift().await?;
            acting.publish().await?;
            undone.and(bound)
        };
        if let Err(error) = pass.await {
            tracing::warn!(cluster = cluster.name, %error, "leases could not be reconciled; trying again");
            cluster.note_obstacle(&error.message);
        }
        self.reconcile_due(cluster)
    }

    pub(crate) fn reconcile_due(&self, cluster: &ManagedCluster) -> Option<Timestamp> {
        let state = cluster.state();
        let publishing = state.ledger_behind && state.record.claim == Claim::Written;
        if self.is_restored() || (state.leases.is_empty() && !publishing) {
            return None;
        }
        let polling = publishing || !self.simulated || state.leases.values().any(|lease| lease.released);
        let expiries =
            state.leases.values().filter(|lease| !lease.released).filter_map(|lease| lease.expires_at);
        let soonest = self.after(Duration::from_millis(100));
        let due = expiries.chain(polling.then(|| self.after(RECONCILE_EVERY))).min();
        // A simulation looks at held leases whenever anything else happens, and needs no time of its own.
        Some(due.map_or(Timestamp::MAX_UTC, |due| due.max(soonest)))
    }
}

impl ManagedCluster {
    fn leases(&self, keep: impl Fn(&Lease) -> bool) -> Vec<Lease> {
        self.state().leases.values().filter(|lease| keep(lease)).cloned().collect()
    }

    fn note_obstacle(&self, obstacle: &str) {
        for lease in self.leases(|lease| lease.released) {
            self.state().obstacles.insert(lease.setting, obstacle.to_owned());
        }
    }

    fn save(&self, lease: Lease) -> Write {
        Write::Lease { cluster: self.name.clone(), lease }
    }

    fn drop_lease(&self, lease: &Lease) -> Write {
        Write::DropLease { cluster: self.name.clone(), setting: lease.setting.clone() }
    }
}

impl Acting<'_> {
    /// The brokers, and the topics that the leases are on.
    async fn survey(&self, leases: &[Lease]) -> HostResult<Metadata> {
        let mut topics: Vec<TopicName> =
            leases.iter().filter_map(|lease| lease.setting.topic().cloned()).collect();
        topics.dedup();
        self.cluster.metadata(Scope::Topics(&topics)).await
    }

    /// Tells the lease's run, or the process's log if it has none.
    fn report(&self, lease: &Lease, message: String) {
        match lease.run.and_then(|id| self.runner.active_run(id)) {
            Some(run) => run.note(self.runner.now(), Level::Warn, message),
            None => tracing::warn!(cluster = self.cluster.name, "{message}"),
        }
    }

    /// Journals the leases and the intents, tells the ledger, sends, and marks. A write that the cluster
    /// confirms gets the record that `confirmed` makes of its lease.
    async fn write_leases(
        &self,
        run: Option<&ActiveRun>,
        writes: Vec<LeaseWrite>,
        reason: &str,
        confirmed: impl Fn(Lease) -> Write,
    ) -> HostResult<Outcomes> {
        let actions = run
            .map(|run| (run, self.draft(run, writes.iter().map(LeaseWrite::intent).collect(), Some(reason))));
        let mut records: Vec<Write> =
            writes.iter().map(|write| self.cluster.save(write.lease.clone())).collect();
        records.extend(actions.clone().map(|(run, actions)| Write::Actions(run.id, actions)));
        self.commit(run, records).await?;

        let changes: Vec<_> =
            writes.iter().map(|write| (write.lease.setting.clone(), write.after.clone())).collect();
        // An undo waits for no ledger.
        let outcomes =
            match self.announce(writes.iter().map(|write| &write.lease).filter(|it| !it.released)).await {
                Ok(()) => settings::write(&*self.cluster.kafka()?, &changes).await,
                Err(error) => vec![Err(error); changes.len()],
            };

        let applied = writes.into_iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
        let mut records: Vec<Write> = applied.map(|(write, _)| confirmed(write.lease)).collect();
        records.extend(actions.map(|(run, actions)| marked(run, actions, &outcomes)));
        self.commit(run, records).await?;
        Ok(outcomes)
    }
}

/// Quota overrides are shared through the ledger, and need no claim.
fn is_quota(lease: &Lease) -> bool {
    lease.kind == LeaseKind::Quota
}

/// Whether the lease's topic was deleted, and perhaps made again.
fn is_gone(lease: &Lease, metadata: &Metadata) -> bool {
    lease
        .setting
        .topic()
        .is_some_and(|name| metadata.topic(name).is_none_or(|topic| topic.id != lease.topic_id))
}
