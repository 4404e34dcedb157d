//! Opening the database: checks first, then migrations.

use std::path::Path;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, SqliteConnection, SqlitePool};
use tokio::sync::mpsc;

use crate::write::{self, Request};
use crate::{StoreError, StoreResult};

/// The database's name in the data folder.
pub const FILE_NAME: &str = "kastellan.db";

/// The schema's version is how many of these have been applied. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("../migrations/0001_initial.sql")];

/// "KSTL", in the file's header.
const APPLICATION_ID: i64 = 0x4b53_544c;

/// Reading every page of a larger file would delay the start by seconds.
const FULL_CHECK_BYTES: u64 = 64 << 20;

const READERS: u32 = 4;

/// Cheap to clone.
#[derive(Clone)]
pub struct Store {
    /// One connection, since SQLite has one writer.
    pub(crate) writer: SqlitePool,
    pub(crate) readers: SqlitePool,
    pub(crate) commits: mpsc::Sender<Request>,
}

pub(crate) fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(Duration::from_secs(10))
        .disable_statement_logging()
}

impl Store {
    /// Creates the database if need be. The caller makes sure that no other process writes to it.
    pub async fn open(path: &Path) -> StoreResult<Self> {
        let unusable = |cause: String| StoreError::Unusable { path: path.to_owned(), cause };
        let version = match std::fs::metadata(path) {
            Ok(file) if file.len() > 0 => inspect(path, file.len()).await.map_err(unusable)?,
            _ => 0,
        };
        let durable = options(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("journal_size_limit", "67108864");
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
        let writer = pool(1).idle_timeout(None).max_lifetime(None).connect_with(durable).await;
        let writer = writer.map_err(|error| unusable(error.to_string()))?;
        migrate(&writer, version).await?;
        let readers = pool(READERS)
            .idle_timeout(Duration::from_secs(60))
            .connect_lazy_with(options(path).read_only(true));
        Ok(Self { commits: write::spawn(writer.clone()), writer, readers })
    }

    /// Folds the write-ahead log into the database. Later calls fail.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

/// Gives the schema's version, and writes nothing.
async fn inspect(path: &Path, size_bytes: u64) -> Result<usize, String> {
    let damaged =
        |cause: String| format!("it is damaged ({cause}); restore a backup, or move it away to start afresh");
    let failed = |error: sqlx::Error| {
        damaged(error.as_database_error().map_or(error.to_string(), |it| it.message().into()))
    };
    let mut db: SqliteConnection = options(path).read_only(true).connect().await.map_err(failed)?;
    let (application, version, tables): (i64, i64, i64) = sqlx::query_as(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
    )
    .fetch_one(&mut db)
    .await
    .map_err(failed)?;
    if tables > 0 && application != APPLICATION_ID {
        return Err("it is not a Kastellan database".to_owned());
    }
    let known = usize::try_from(version).ok().filter(|&version| version <= MIGRATIONS.len()).ok_or_else(|| {
        format!(
            "a newer release wrote it (its format is {version}, and this release reads up to {}); upgrade Kastellan",
            MIGRATIONS.len()
        )
    })?;
    let check =
        if size_bytes <= FULL_CHECK_BYTES { "PRAGMA quick_check(1)" } else { "PRAGMA quick_check(leases)" };
    let verdict: String = sqlx::query_scalar(check).fetch_one(&mut db).await.map_err(failed)?;
    db.close().await.map_err(failed)?;
    if verdict == "ok" { Ok(known) } else { Err(damaged(verdict.replace('\n', " "))) }
}

async fn migrate(writer: &SqlitePool, from: usize) -> StoreResult<()> {
    for (at, migration) in MIGRATIONS.iter().enumerate().skip(from) {
        let mut transaction = writer.begin().await?;
        let sql = format!(
            "{migration}\nPRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {};",
            at + 1
        );
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *transaction).await?;
        transaction.commit().await?;
    }
    Ok(())
}
