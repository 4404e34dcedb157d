//! SQLite: opening the file, with checks first and then migrations, and its one writer.

mod backup;
mod reserve;

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kastellan_records::{Store, StoreError, StoreResult};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, SqliteConnection, SqlitePool};

pub(crate) use self::backup::finish_backup;
use self::reserve::Reserve;
use crate::database::{Database, WhenFull, Work};
use crate::error::failed;
use crate::sql::{self, Row, Sql};

/// The database's name in the data folder.
pub const FILE_NAME: &str = "kastellan.db";

/// The schema's version is how many of these have been applied. A released one never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_initial.sql"),
    include_str!("../../migrations/0002_run_phases.sql"),
    include_str!("../../migrations/0003_findings_of_clusters.sql"),
];

/// "KSTL", in the file's header.
const APPLICATION_ID: i64 = 0x4b53_544c;

/// Reading every page of a larger file would delay the start by seconds.
const FULL_CHECK_BYTES: u64 = 64 << 20;

const IF_DAMAGED: &str = "; restore a backup, or move it away to start afresh";

const READERS: u32 = 4;

/// The mode of every file: settings may hold secrets.
const PRIVATE: u32 = 0o600;

const RESERVE_SUFFIX: &str = "-reserve";

pub struct SqliteStore {
    /// One connection, since SQLite has one writer.
    writer: SqlitePool,
    readers: SqlitePool,
    pub(crate) reserve: Reserve,
    /// A caller has given up in the middle of a transaction.
    is_left_open: AtomicBool,
}

pub(crate) fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(Duration::from_secs(10))
        .disable_statement_logging()
}

impl SqliteStore {
    /// Creates the database if need be. The caller makes sure that no other process writes to it.
    pub async fn open(path: &Path) -> StoreResult<Arc<dyn Store>> {
        let reserve = Reserve::open(&beside(path, RESERVE_SUFFIX));
        let reserve = reserve.map_err(|error| unusable(&beside(path, RESERVE_SUFFIX), error))?;
        let writer = reserve.spend(|| connect(path)).await?;
        // A full disk is no reason not to start: there may be something to undo.
        let _ = reserve.check().await;
        let readers = pool(READERS)
            .idle_timeout(Duration::from_secs(60))
            .connect_lazy_with(options(path).read_only(true));
        Ok(Self::over(writer, readers, reserve))
    }

    /// A store that needs no folder, and is gone once it is closed or dropped.
    pub async fn in_memory() -> StoreResult<Arc<dyn Store>> {
        let options = SqliteConnectOptions::new().in_memory(true).disable_statement_logging();
        // The database lives in its one connection, which readers share.
        let writer = lasting_pool().connect_with(options).await.map_err(failed)?;
        migrate(&writer, 0).await.map_err(failed)?;
        Ok(Self::over(writer.clone(), writer, Reserve::none()))
    }

    fn over(writer: SqlitePool, readers: SqlitePool, reserve: Reserve) -> Arc<dyn Store> {
        Database::Sqlite(Self { writer, readers, reserve, is_left_open: false.into() }).into_store()
    }

    pub(crate) async fn rows<T: Row>(&self, sql: &Sql) -> StoreResult<Vec<T>> {
        sql::Connection::Sqlite(&mut *self.readers.acquire().await.map_err(failed)?).rows(sql).await
    }

    pub(crate) async fn transact(&self, work: Work<'_>, when_full: WhenFull) -> StoreResult<u64> {
        let thrifty = || async {
            // The write-ahead log then starts over in the space that it has, and does not grow.
            if self.reserve.is_full() {
                sqlx::query("PRAGMA wal_checkpoint(PASSIVE)").execute(&self.writer).await.map_err(failed)?;
            }
            self.transact_once(work).await
        };
        match when_full {
            WhenFull::Refuse => self.reserve.spare(self.transact_once(work)).await,
            WhenFull::Try => self.transact_once(work).await,
            WhenFull::UseReserve => self.reserve.spend(thrifty).await,
        }
    }

    async fn transact_once(&self, work: Work<'_>) -> StoreResult<u64> {
        let mut db = self.writer.acquire().await.map_err(failed)?;
        // After a full disk SQLite may roll back by itself, which sqlx's transactions do not expect.
        if self.is_left_open.swap(true, Ordering::SeqCst) {
            let _ = sqlx::query("ROLLBACK").execute(&mut *db).await;
        }
        let result = async {
            sqlx::query("BEGIN IMMEDIATE").execute(&mut *db).await.map_err(failed)?;
            let changed = work.perform(sql::Connection::Sqlite(&mut db)).await?;
            sqlx::query("COMMIT").execute(&mut *db).await.map_err(failed)?;
            Ok(changed)
        }
        .await;
        if result.is_err() {
            let _ = sqlx::query("ROLLBACK").execute(&mut *db).await;
        }
        self.is_left_open.store(false, Ordering::SeqCst);
        result
    }

    /// Folds the write-ahead log into the database.
    pub(crate) async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

pub(crate) fn unusable(path: &Path, cause: impl ToString) -> StoreError {
    StoreError::Unusable { place: path.display().to_string(), cause: cause.to_string() }
}

pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// SQLite would create it for all to read. It gives the files that it keeps beside a database that one's mode.
pub(crate) fn create_private(path: &Path) -> io::Result<()> {
    OpenOptions::new().write(true).create_new(true).mode(PRIVATE).open(path).map(drop)
}

fn pool(size: u32) -> SqlitePoolOptions {
    SqlitePoolOptions::new().max_connections(size).test_before_acquire(false)
}

pub(crate) fn lasting_pool() -> SqlitePoolOptions {
    pool(1).idle_timeout(None).max_lifetime(None)
}

/// Gives the writer of a database that is sound, private and of this release's format.
async fn connect(path: &Path) -> StoreResult<SqlitePool> {
    let version = match fs::metadata(path) {
        Ok(file) if file.len() > 0 => inspect(path, file.len()).await,
        Ok(_) => Ok(0),
        Err(_) => create_private(path).map(|()| 0).map_err(|error| error.to_string()),
    };
    let version = version.map_err(|cause| unusable(path, cause))?;
    for file in ["", "-wal", "-shm", RESERVE_SUFFIX].map(|suffix| beside(path, suffix)) {
        match fs::set_permissions(&file, Permissions::from_mode(PRIVATE)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!(%error, "{} cannot be closed to other users", file.display());
            }
            _ => {}
        }
    }
    // As SQLite does for its own files, so that a command run as root does not lock the server out.
    let _ = fs::metadata(path)
        .and_then(|db| lchown(beside(path, RESERVE_SUFFIX), Some(db.uid()), Some(db.gid())));
    let durable = options(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("journal_size_limit", "67108864");
    let writer = lasting_pool().connect_with(durable).await;
    let writer = writer.map_err(|error| unusable(path, error))?;
    if let Err(error) = migrate(&writer, version).await {
        writer.close().await;
        return Err(failed(error));
    }
    Ok(writer)
}

/// Gives the schema's version, and writes nothing.
async fn inspect(path: &Path, size_bytes: u64) -> Result<usize, String> {
    let damaged = |cause: String| format!("it is damaged ({cause}){IF_DAMAGED}");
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

pub(crate) async fn migrate(writer: &SqlitePool, from: usize) -> sqlx::Result<()> {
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
