//! The name that this Kastellan has in the ledgers of its clusters.

use std::sync::atomic::{AtomicBool, Ordering};

use kastellan_records::{Journal, StoreResult, Write};
use parking_lot::Mutex;

use crate::clusters::{Clusters, ManagedCluster};

pub(crate) const RESTORED: &str = "the records were restored from a backup, and nothing is changed on this cluster until an operator runs `kastellan unfreeze`";

pub(crate) struct Identity {
    /// The id of the first data folder; for a restored backup, that id, a dot and a random part.
    instance: Mutex<String>,
    restored: AtomicBool,
    renewing: tokio::sync::Mutex<()>,
}

fn ancestor(instance: &str) -> &str {
    instance.split_once('.').map_or(instance, |(ancestor, _)| ancestor)
}

impl Identity {
    pub fn new(instance: String, restored: bool) -> Self {
        Self {
            instance: Mutex::new(instance),
            restored: AtomicBool::new(restored),
            renewing: Default::default(),
        }
    }

    pub fn instance(&self) -> String {
        self.instance.lock().clone()
    }

    /// The store is a backup, and no operator has yet allowed it to act on any cluster.
    pub fn is_restored(&self) -> bool {
        self.restored.load(Ordering::SeqCst)
    }

    /// The store is a backup, and may not yet act on this cluster.
    pub fn is_restored_on(&self, cluster: &ManagedCluster) -> bool {
        self.is_restored() || cluster.state().record.read(|record| record.restored)
    }

    /// Whether `other` is this data folder, the one that it was restored from, or another copy of that one.
    pub fn is_related_to(&self, other: &str) -> bool {
        ancestor(other) == ancestor(&self.instance.lock())
    }

    /// Gives a backup a name of its own, since its original may still be running. From then on each cluster's record
    /// says whether the backup may act on it.
    pub async fn renew_if_restored(&self, journal: &dyn Journal, clusters: &Clusters) -> StoreResult<()> {
        let _renewing = self.renewing.lock().await;
        if !self.is_restored() {
            return Ok(());
        }
        for cluster in clusters.all() {
            cluster.update_shared(journal, |record| record.restored = true).await?;
        }
        let instance = format!("{}.{:016x}", ancestor(&self.instance()), fastrand::u64(..));
        journal.commit(vec![Write::Instance(instance.clone()), Write::AcceptRestore]).await?;
        *self.instance.lock() = instance;
        self.restored.store(false, Ordering::SeqCst);
        Ok(())
    }
}
