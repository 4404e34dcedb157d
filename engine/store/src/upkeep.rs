//! Pruning and backups.

use std::fs::File;
use std::path::Path;

use kastellan_model::Timestamp;
use sqlx::{ConnectOptions, Connection, query};

use crate::open::{beside, create_private, options, unusable};
use crate::{Store, StoreResult};

/// Small enough that a commit never waits long behind it.
const PRUNE_BATCH: u32 = 200;

impl Store {
    /// Deletes what ended before `before`, and says how many runs went. A run that still has a lease stays.
    pub async fn prune(&self, before: Timestamp) -> StoreResult<u64> {
        let before_ms = before.timestamp_millis();
        query("DELETE FROM findings WHERE resolved_ms < ?").bind(before_ms).execute(&self.writer).await?;
        let mut pruned = 0;
        loop {
            let batch = query(
                "DELETE FROM runs WHERE id IN (
                     SELECT id FROM runs
                     WHERE finished_ms < ? AND id NOT IN (SELECT run FROM leases WHERE run IS NOT NULL) LIMIT ?)",
            );
            match batch.bind(before_ms).bind(PRUNE_BATCH).execute(&self.writer).await?.rows_affected() {
                0 => return Ok(pruned),
                rows => pruned += rows,
            }
        }
    }

    /// Deletes the components that no live run pins. Only before any run is created.
    pub async fn prune_components(&self) -> StoreResult<()> {
        query(
            "DELETE FROM components WHERE NOT EXISTS (
                 SELECT 1 FROM runs
                 WHERE finished_ms IS NULL AND digest IN (spec ->> 'digest', status ->> '$.stage.digest'))",
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }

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
            query("VACUUM INTO ?").bind(name).execute(&mut db).await?;
            db.close().await?;
            let mut copy = options(partial).connect().await?;
            query("INSERT OR REPLACE INTO meta VALUES ('restored', 'true')").execute(&mut copy).await?;
            copy.close().await?;
            File::open(partial)
                .and_then(|file| file.sync_all())
                .and_then(|()| std::fs::rename(partial, destination))
                .map_err(|error| unusable(destination, error))
        };
        copy.await.inspect_err(|_| drop(std::fs::remove_file(partial)))
    }
}
