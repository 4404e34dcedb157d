//! A ledger in memory.

use async_trait::async_trait;
use kastellan_model::{ClusterResult, Ledger, LedgerRecord};
use parking_lot::Mutex;

#[derive(Default)]
pub struct MemoryLedger(Mutex<Vec<LedgerRecord>>);

#[async_trait]
impl Ledger for MemoryLedger {
    async fn read(&self) -> ClusterResult<Vec<LedgerRecord>> {
        Ok(self.0.lock().clone())
    }

    async fn write(&self, records: &[(String, Option<String>)]) -> ClusterResult<()> {
        let mut kept = self.0.lock();
        for (key, value) in records {
            kept.retain(|record| record.key != *key);
            kept.extend(value.clone().map(|value| LedgerRecord { key: key.clone(), value }));
        }
        Ok(())
    }
}
