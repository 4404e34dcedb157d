//! Pruning and backups.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use async_trait::async_trait;
use kastellan_model::Timestamp;
use kastellan_records::{StoreResult, Upkeep};
use sqlx::{ConnectOptions, Connection, query};

use crate::SqliteStore;
use crate::error::failed;
use crate::open::{beside, create_private, options, unusable};

/// Small enough that a commit never waits long behind it.
const PRUNE_BATCH: u32 = 200;

#[async_trait]
impl Upkeep for SqliteStore {
    async fn prune(&self, before: Timestamp) -> StoreResult<u64> {
        let before_ms = before.timestamp_millis();
        query("DELETE FROM findings WHERE resolved_ms < ?")
            .bind(before_ms)
            .execute(&self.writer)
            .await
            .map_err(failed)?;
        let mut pruned = 0;
        loop {
            let batch = query(
                "DELETE FROM runs WHERE id IN (
                     SELECT id FROM runs
                     WHERE finished_ms < ? AND id NOT IN (SELECT run FROM leases WHERE run IS NOT NULL) LIMIT ?)",
            );
            match batch
                .bind(before_ms)
                .bind(PRUNE_BATCH)
                .execute(&self.writer)
                .await
                .map_err(failed)?
                .rows_affected()
            {
                0 => return Ok(pruned),
                rows => pruned += rows,
            }
        }
    }

    async fn retain_components(&self, digests: &BTreeSet<&str>) -> StoreResult<()> {
        let sql = "DELETE FROM components WHERE digest NOT IN (SELECT value FROM json_each(?))";
        query(sql).bind(serde_json::to_string(digests)?).execute(&self.writer).await.map(drop).map_err(failed)
    }

    async fn check_room(&self) -> StoreResult<()> {
        self.reserve.check().await
    }

    /// Folds the write-ahead log into the database.
    async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

impl SqliteStore {
    /// Copies the database at `source`, which may be in use, to a new file. The copy is marked, so that an
    /// engine started from it changes nothing until an operator allows it.
    pub async fn backup(source: &Path, destination: &Path) -> StoreResult<()> {
        if destination.exists() {
            return Err(unusable(destination, "it exists already"));
        }
        // Built under another name, so that no unmarked or partial copy can be taken for a backup.
        let partial = &beside(destination, ".partial");
        let name = partial.to_str().ok_or_else(|| unusable(destination, "its name is not UTF-8"))?;
        let _ = std::fs::remove_file(partial);
        create_private(partial).map_err(|error| unusable(destination, error))?;
        let copy = async {
            let db = options(source).read_only(true).connect().await;
            let mut db = db.map_err(|error| unusable(source, error))?;
            query("VACUUM INTO ?").bind(name).execute(&mut db).await.map_err(failed)?;
            db.close().await.map_err(failed)?;
            let mut copy = options(partial).connect().await.map_err(failed)?;
            query("INSERT OR REPLACE INTO meta VALUES ('restored', 'true')")
                .execute(&mut copy)
                .await
                .map_err(failed)?;
            copy.close().await.map_err(failed)?;
            File::open(partial)
                .and_then(|file| file.sync_all())
                .and_then(|()| std::fs::rename(partial, destination))
                .map_err(|error| unusable(destination, error))
        };
        copy.await.inspect_err(|_| drop(std::fs::remove_file(partial)))
    }
}
