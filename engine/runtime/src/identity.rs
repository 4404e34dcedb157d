//! The name that this Kastellan has in the ledgers of its clusters.

use std::sync::atomic::{AtomicBool, Ordering};

use kastellan_records::{Journal, StoreResult, Write};
use parking_lot::Mutex;

pub(crate) const RESTORED: &str = "this data folder was restored from a backup, and nothing is changed until an operator runs `kastellan unfreeze`";

pub(crate) struct Identity {
    /// The id of the first data folder; for a restored backup, that id, a dot and a random part.
    instance: Mutex<String>,
    restored: AtomicBool,
}

fn ancestor(instance: &str) -> &str {
    instance.split_once('.').map_or(instance, |(ancestor, _)| ancestor)
}

impl Identity {
    pub fn new(instance: String, restored: bool) -> Self {
        Self { instance: Mutex::new(instance), restored: AtomicBool::new(restored) }
    }

    pub fn instance(&self) -> String {
        self.instance.lock().clone()
    }

    /// The store is a backup, and no operator has yet allowed it to act.
    pub fn is_restored(&self) -> bool {
        self.restored.load(Ordering::SeqCst)
    }

    /// Whether `other` is this data folder, the one that it was restored from, or another copy of that one.
    pub fn is_related_to(&self, other: &str) -> bool {
        ancestor(other) == ancestor(&self.instance.lock())
    }

    /// The original of a backup may still be running, and the ledger must tell the two apart.
    pub async fn renew(&self, journal: &dyn Journal) -> StoreResult<()> {
        let instance = format!("{}.{:016x}", ancestor(&self.instance()), fastrand::u64(..));
        journal.commit(vec![Write::Instance(instance.clone())]).await?;
        *self.instance.lock() = instance;
        Ok(())
    }

    pub async fn accept_restore(&self, journal: &dyn Journal) -> StoreResult<()> {
        journal.commit(vec![Write::AcceptRestore]).await?;
        self.restored.store(false, Ordering::SeqCst);
        Ok(())
    }
}
