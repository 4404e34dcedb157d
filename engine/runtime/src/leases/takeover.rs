//! Takes a cluster from another Kastellan: at an operator's word, or as the restored backup of that one.

use std::collections::BTreeSet;
use std::sync::Arc;

use kastellan_model::host::HostResult;
use kastellan_model::{Scope, keys};
use kastellan_records::{Claim, Lease, Write};

use super::Leases;
use super::ledger::{Book, entry};
use super::throttles::copies_between_dirs;
use crate::clusters::{ManagedCluster, identify};
use crate::gate::Gate;
use crate::{EngineResult, Runner};

/// A lease of another Kastellan's moves, which stays until those have ended.
pub(super) fn is_inherited(lease: &Lease) -> bool {
    lease.run.is_none() && lease.kind.serves_moves() && !lease.released
}

impl Leases<'_> {
    /// Takes the cluster from the instances that `chosen` picks, and inherits the leases under their claim.
    pub(super) async fn take_over(&self, chosen: impl Fn(&str) -> bool) -> HostResult<()> {
        let Some(book) = Book::read(self.cluster).await? else { return Ok(()) };
        self.accept_ousting(&book).await.ok();
        let records = self.ousting_records(&book, chosen);
        self.inherit(&book).await?;
        self.remember(Claim::Written).await?;
        self.table().set_ledger_behind(true);
        self.write_ledger(&records).await?;
        // The old holder may have written more in the meantime.
        self.inherit(&Book::read(self.cluster).await?.unwrap_or_default()).await
    }

    /// The ledger is newer than a store that is empty or restored, so its word stands.
    async fn inherit(&self, book: &Book) -> HostResult<()> {
        let known: BTreeSet<_> = self.table().select(|_| true).iter().map(entry).collect();
        let leases = book.leases()?.into_iter().filter(|lease| !known.contains(&entry(lease)));
        let inherit = |lease: Lease| {
            self.state.save(Lease {
                run: None,
                confirmed: true,
                released: !lease.kind.serves_moves(),
                ..lease
            })
        };
        self.commit(None, leases.map(inherit).collect()).await
    }

    /// Names what the inherited leases still throttle, and releases them once that is nothing.
    pub async fn tend_inherited(&self) -> HostResult<Vec<String>> {
        let leases = self.table().select(is_inherited);
        if leases.is_empty() {
            return Ok(Vec::new());
        }
        let topics: BTreeSet<_> = leases.iter().filter_map(|lease| lease.setting.topic()).collect();
        let metadata = self.cluster.metadata(Scope::Moving).await?;
        let moving =
            metadata.partitions().filter(|(id, it)| !it.adding.is_empty() && topics.contains(&id.topic));
        let mut copies: Vec<String> = moving.map(|(id, _)| id.to_string()).collect();
        let dir_rates = leases.iter().filter(|lease| lease.setting.key == keys::LOG_DIR_RATE);
        let brokers: Vec<_> =
            dir_rates.filter_map(|it| it.setting.broker()).filter(|&it| metadata.is_alive(it)).collect();
        if !brokers.is_empty() {
            let storage = self.cluster.kafka()?.storage(Scope::All).await?;
            copies.extend(brokers.into_iter().flat_map(|broker| copies_between_dirs(&storage, broker)));
        }
        if copies.is_empty() {
            self.release(is_inherited).await?;
        }
        Ok(copies)
    }

    /// Replaces the leases that a backup remembers by those that the ledger still shows of its original.
    async fn succeed_original(&self) -> HostResult<()> {
        let identity = &self.runner.identity;
        let Some(book) = Book::read(self.cluster).await? else { return Ok(()) };
        let overrides = book.overrides.values().filter(|record| identity.is_related_to(&record.owner));
        let overrides: Vec<Lease> =
            overrides.map(|record| Lease { run: None, confirmed: true, ..record.lease.clone() }).collect();
        let mut writes: Vec<Write> =
            self.table().select(|_| true).iter().map(|it| self.state.drop_lease(it)).collect();
        writes.extend(overrides.iter().map(|lease| self.state.save(lease.clone())));
        self.commit(None, writes).await?;
        self.remember(Claim::Written).await?;
        self.table().set_ledger_behind(true);
        self.announce(overrides.iter().collect()).await?;
        if book.holder().is_some_and(|holder| identity.is_related_to(holder)) {
            self.take_over(|instance| identity.is_related_to(instance)).await?;
        }
        Ok(())
    }
}

/// Lets a store that was restored from a backup act on one cluster, in its original's place. What it remembers of
/// unfinished work is out of date, so that cluster's runs are paused.
pub(crate) async fn accept_restore(runner: &Runner, cluster: &Arc<ManagedCluster>) -> EngineResult<()> {
    runner.identity.renew_if_restored(&*runner.journal, &runner.clusters).await?;
    let has_ledger = |name: &ManagedCluster| name.line().is_ok_and(|line| line.has_ledger());
    if has_ledger(cluster) {
        identify(runner, cluster).await?;
    }
    let names = runner.clusters.in_use(&runner.runs);
    let name = names.iter().find(|name| name.is(cluster) && has_ledger(name)).unwrap_or(cluster);
    let gate = Gate::enter_locally(runner, name).await;
    if !runner.identity.is_restored_on(name) {
        return Ok(());
    }
    for run in runner.runs.on(name).iter().filter(|run| !run.is_ending()) {
        let reason = "restored from a backup; check that it is still wanted, then resume or cancel it";
        run.update(runner, Vec::new(), |status| status.paused = Some(reason.to_owned())).await?;
    }
    if has_ledger(name) {
        gate.leases().succeed_original().await?;
    }
    gate.state.record.update(&*runner.journal, |record| record.restored = false).await?;
    gate.state.wake.notify_one();
    Ok(())
}
