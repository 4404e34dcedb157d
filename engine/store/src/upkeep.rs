//! Pruning.

use std::collections::BTreeSet;

use async_trait::async_trait;
use kastellan_model::Timestamp;
use kastellan_records::{StoreResult, Upkeep};

use crate::database::{Database, SqlStore, WhenFull};
use crate::sql::{Dialect, sql};

/// Small enough that a commit never waits long behind it.
const PRUNE_BATCH: u32 = 200;

#[async_trait]
impl Upkeep for SqlStore {
    async fn prune(&self, before: Timestamp) -> StoreResult<u64> {
        let (before_ms, execute) = (before.timestamp_millis(), |sql| self.db.execute(sql, WhenFull::Try));
        execute(sql!("DELETE FROM findings WHERE resolved_ms < $1", before_ms)).await?;
        let mut newest = i64::MAX;
        if self.db.dialect() == Dialect::Postgres {
            execute(sql!(
                "UPDATE installation SET last_run = greatest(last_run, (SELECT max(id) FROM runs))"
            ))
            .await?;
            newest =
                self.db.rows(sql!("SELECT last_run FROM installation")).await?.pop().map_or(0, |(id,)| id);
        }
        let mut pruned = 0;
        loop {
            let text = "DELETE FROM runs WHERE id IN (
                            SELECT id FROM runs WHERE finished_ms < $1 AND id + 0 <= $2
                               AND id NOT IN (SELECT run FROM leases WHERE run IS NOT NULL) LIMIT $3)";
            match execute(sql!(text, before_ms, newest, PRUNE_BATCH)).await? {
                0 => return Ok(pruned),
                rows => pruned += rows,
            }
        }
    }

    async fn retain_components(&self, digests: &BTreeSet<&str>) -> StoreResult<()> {
        let mut sql = sql!("DELETE FROM components WHERE digest NOT IN ");
        sql.bind_list(digests.iter().copied());
        self.db.execute(sql, WhenFull::Try).await.map(drop)
    }

    async fn check_room(&self) -> StoreResult<()> {
        match &*self.db {
            Database::Sqlite(db) => db.reserve.check().await,
            Database::Postgres(_) => Ok(()),
        }
    }

    async fn close(&self) {
        match &*self.db {
            Database::Sqlite(db) => db.close().await,
            Database::Postgres(db) => db.close(),
        }
    }
}
