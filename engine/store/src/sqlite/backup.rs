//! Backups. Whichever database it is of, a backup is one SQLite file.

use std::fs::File;
use std::path::Path;

use kastellan_records::StoreResult;
use sqlx::{ConnectOptions, Connection, query};

use super::{IF_DAMAGED, SqliteStore, beside, create_private, inspect, options, unusable};
use crate::error::failed;

impl SqliteStore {
    /// Copies the database at `source`, which may be in use, to a new file. The copy is marked, so that an
    /// engine started from it changes nothing until an operator allows it.
    pub async fn backup(source: &Path, destination: &Path) -> StoreResult<()> {
        let partial = beside(destination, ".partial");
        finish_backup(&partial, destination, async {
            let name = partial.to_str().ok_or_else(|| unusable(destination, "its name is not UTF-8"))?;
            let db = options(source).read_only(true).connect().await;
            let mut db = db.map_err(|error| unusable(source, error))?;
            query("VACUUM INTO ?").bind(name).execute(&mut db).await.map_err(failed)?;
            db.close().await.map_err(failed)
        })
        .await
    }

    /// As [`backup`](Self::backup), from a file that may be anything.
    pub async fn restore(backup: &Path, destination: &Path) -> StoreResult<()> {
        let size_bytes = std::fs::metadata(backup).map_err(|error| unusable(backup, error))?.len();
        match inspect(backup, size_bytes).await {
            Ok(0) => Err(unusable(backup, "it is empty")),
            Ok(_) => Self::backup(backup, destination).await,
            Err(cause) => Err(unusable(backup, cause.replace(IF_DAMAGED, ""))),
        }
    }
}

/// `fill` writes `partial`, so that no unmarked or partial copy can be taken for a backup.
pub(crate) async fn finish_backup(
    partial: &Path,
    destination: &Path,
    fill: impl Future<Output = StoreResult<()>>,
) -> StoreResult<()> {
    if destination.exists() {
        return Err(unusable(destination, "it exists already"));
    }
    let _ = std::fs::remove_file(partial);
    create_private(partial).map_err(|error| unusable(destination, error))?;
    let copy = async {
        fill.await?;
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
