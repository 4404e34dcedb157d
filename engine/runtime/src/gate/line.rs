//! A cluster's connection. Anyone may read through it, and only the gate can write.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kastellan_model::host::HostResult;
use kastellan_model::{BrokerId, ClusterResult, ClusterWriter, LedgerRecord};

use super::Gate;
use crate::clusters::{ManagedCluster, identify};
use crate::{Connection, HookProgress, HookReader, Hooks, Reader, Runner};

#[derive(Clone)]
pub(crate) struct Line(Connection);

impl Line {
    pub fn new(connection: Connection, with_ledger: bool) -> Self {
        Self(Connection { ledger: connection.ledger.filter(|_| with_ledger), ..connection })
    }

    pub fn reader(&self) -> Reader {
        Reader { cluster: self.0.cluster.clone(), metrics: self.0.metrics.clone() }
    }

    pub(super) fn writer(&self) -> &dyn ClusterWriter {
        &*self.0.cluster
    }

    pub(super) fn hooks(&self) -> &dyn Hooks {
        &*self.0.hooks
    }

    pub fn hook_reader(&self) -> Arc<dyn HookReader> {
        self.0.hooks.clone()
    }

    pub async fn hook_progress(&self, key: &str) -> HookProgress {
        self.0.hooks.progress(key).await
    }

    pub async fn forget_hook(&self, key: &str) {
        self.0.hooks.forget(key).await;
    }

    pub fn has_ledger(&self) -> bool {
        self.0.ledger.is_some()
    }

    /// `None` where there is no ledger.
    pub async fn read_ledger(&self) -> ClusterResult<Option<Vec<LedgerRecord>>> {
        let Some(ledger) = &self.0.ledger else { return Ok(None) };
        ledger.read().await.map(Some)
    }

    /// The probe writes records, but only to its own topic, which a change has made.
    pub async fn produce_latency(&self) -> ClusterResult<BTreeMap<BrokerId, Duration>> {
        self.0.cluster.produce_latency().await
    }
}

impl Gate<'_> {
    /// The ledger is a record of changes, so its writes have no action of their own.
    pub async fn write_ledger(&self, records: &[(String, Option<String>)]) -> ClusterResult<()> {
        match self.cluster.line()?.0.ledger {
            Some(ledger) if !records.is_empty() => ledger.write(records).await,
            _ => Ok(()),
        }
    }
}

/// For a record that no change depends on, and so does not hold up the gate.
pub(crate) async fn sign_ledger(
    runner: &Runner,
    cluster: &Arc<ManagedCluster>,
    records: &[(String, Option<String>)],
) -> HostResult<()> {
    identify(runner, cluster).await?;
    match cluster.line()?.0.ledger {
        Some(ledger) => Ok(ledger.write(records).await?),
        None => Ok(()),
    }
}
