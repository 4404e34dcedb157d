//! PostgreSQL: a database that any number of servers share, of which one leads.

mod election;
mod hook_calls;
mod pool;
mod store;
mod term;
mod url;

use std::sync::Arc;
use std::time::Duration;

use kastellan_records::{Store, StoreError, StoreResult};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection, PgConnection, query_as, query_scalar, raw_sql};

pub use self::election::{Candidate, Leader, Seat};
pub use self::hook_calls::HookRecord;
use self::pool::{Pool, within};
pub(crate) use self::store::PostgresStore;
pub use self::term::{Term, TermId};
use crate::database::Database;
use crate::error::failed;

/// The schema's format is how many of these have been applied. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("../../migrations/postgres/0001_initial.sql")];

/// "KSTL". Held while the tables are made, since servers may start together.
const MIGRATION_LOCK: i64 = 0x4b53_544c;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const MIGRATION_TIME: Duration = Duration::from_secs(60);

/// Cheap to clone.
#[derive(Clone)]
pub struct Postgres(Arc<Inner>);

struct Inner {
    options: PgConnectOptions,
    files: Vec<(String, String)>,
    /// Of its own, so that a renewal waits for no other statement.
    election: Pool,
    hooks: Pool,
}

fn check_format(format: i64) -> Result<usize, String> {
    usize::try_from(format).ok().filter(|&format| format <= MIGRATIONS.len()).ok_or_else(|| {
        format!(
            "a newer release wrote it (its format is {format}, and this release reads up to {}); upgrade Kastellan",
            MIGRATIONS.len()
        )
    })
}

impl Postgres {
    /// Checks the URL, and connects to nothing yet.
    pub fn new(url: &str) -> Result<Self, String> {
        let (options, files) = (url::parse(url)?, url::files(url));
        Ok(Self(Arc::new(Inner {
            election: Pool::new(&options, 2),
            hooks: Pool::new(&options, 2),
            options,
            files,
        })))
    }

    /// Its host, port and name.
    pub fn place(&self) -> String {
        url::describe(&self.0.options)
    }

    pub(crate) fn unusable(&self, cause: impl ToString) -> StoreError {
        StoreError::Unusable { place: format!("the database at {}", self.place()), cause: cause.to_string() }
    }

    pub(crate) async fn connect(&self) -> StoreResult<PgConnection> {
        // sqlx would not say which file it is.
        for (key, path) in &self.0.files {
            std::fs::File::open(path)
                .map_err(|error| self.unusable(format!("its {key} cannot be read: {error}")))?;
        }
        let options = &self.0.options;
        let connected = within(CONNECT_TIME, async { Ok(options.connect().await) }).await;
        connected.map_err(|error| self.unusable(error))?.map_err(|error| {
            let cause = error.as_database_error().map_or(error.to_string(), |it| it.message().to_owned());
            let is_of_tls = matches!(error, sqlx::Error::Tls(_)) || cause.contains("UnknownIssuer");
            match options.get_ssl_mode() {
                PgSslMode::VerifyFull | PgSslMode::VerifyCa if is_of_tls => self.unusable(format!(
                    "{cause}. Name the authority's certificate with ?sslrootcert=FILE in the URL, or go without TLS \
                     with ?sslmode=disable"
                )),
                _ => self.unusable(cause),
            }
        })
    }

    /// Makes sure that the database can be used, and makes the tables in an empty one.
    pub async fn prepare(&self) -> StoreResult<()> {
        let mut db = self.connect().await?;
        within(MIGRATION_TIME, migrate(&mut db)).await.map_err(|error| match error {
            StoreError::Failed(cause) => self.unusable(cause),
            error => self.unusable(error),
        })?;
        db.close().await.map_err(failed)
    }

    /// With no term, it only reads.
    pub fn store(&self, term: Option<Arc<Term>>) -> Arc<dyn Store> {
        Database::Postgres(PostgresStore::new(&self.0.options, term)).into_store()
    }
}

async fn migrate(db: &mut PgConnection) -> StoreResult<()> {
    let mut db = db.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await.map_err(failed)?;
    sqlx::query("SELECT pg_advisory_xact_lock($1)")
        .bind(MIGRATION_LOCK)
        .execute(&mut *db)
        .await
        .map_err(failed)?;
    let facts = query_as(
        "SELECT current_setting('server_encoding'), pg_is_in_recovery(),
                EXISTS (SELECT FROM pg_tables WHERE tablename = 'installation' AND schemaname = current_schema())",
    );
    let (encoding, is_replica, has_tables): (String, bool, bool) =
        facts.fetch_one(&mut *db).await.map_err(failed)?;
    if is_replica {
        return Err(StoreError::Failed("it is a read-only replica; give the primary's address".to_owned()));
    } else if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
        return Err(StoreError::Failed(format!(
            "its encoding is {encoding}; create it with ENCODING 'UTF8'"
        )));
    }
    let format = match has_tables {
        true => query_scalar("SELECT format FROM installation").fetch_one(&mut *db).await.map_err(failed)?,
        false => 0,
    };
    for migration in &MIGRATIONS[check_format(format).map_err(StoreError::Failed)?..] {
        raw_sql(*migration).execute(&mut *db).await.map_err(|error| {
            let cause = error.as_database_error().map_or(error.to_string(), |it| it.message().to_owned());
            StoreError::Failed(format!(
                "its tables cannot be made: {cause}. Kastellan needs an empty database that it owns"
            ))
        })?;
        raw_sql("UPDATE installation SET format = format + 1").execute(&mut *db).await.map_err(failed)?;
    }
    db.commit().await.map_err(failed)
}
