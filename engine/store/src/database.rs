//! The store, over either kind of database.

use std::sync::Arc;

use kastellan_records::{Store, StoreResult, Write};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use crate::postgres::PostgresStore;
use crate::sql::{Connection, Dialect, Row, Sql};
use crate::sqlite::SqliteStore;
use crate::write::{self, Request};

pub(crate) struct SqlStore {
    pub db: Arc<Database>,
    pub commits: mpsc::Sender<Request>,
}

pub(crate) enum Database {
    Sqlite(SqliteStore),
    Postgres(PostgresStore),
}

/// What one transaction does.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    Commits(&'a [Vec<Write>]),
    Statements(&'a [Sql]),
}

/// What becomes of a transaction on a full disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenFull {
    Refuse,
    /// It may free some room.
    Try,
    UseReserve,
}

impl Work<'_> {
    /// Gives the number of rows that statements have changed.
    pub async fn perform(self, mut db: Connection<'_>) -> StoreResult<u64> {
        match self {
            Self::Commits(commits) => write::apply(&mut db, commits).await.map(|()| 0),
            Self::Statements(statements) => db.execute_all(statements).await,
        }
    }
}

impl Database {
    pub fn into_store(self) -> Arc<dyn Store> {
        let db = Arc::new(self);
        Arc::new(SqlStore { commits: write::spawn(db.clone()), db })
    }

    pub fn dialect(&self) -> Dialect {
        if matches!(self, Self::Sqlite(_)) { Dialect::Sqlite } else { Dialect::Postgres }
    }

    pub async fn rows<T: Row>(&self, sql: Sql) -> StoreResult<Vec<T>> {
        match self {
            Self::Sqlite(db) => db.rows(&sql).await,
            Self::Postgres(db) => db.rows(&sql).await,
        }
    }

    /// Of a statement that gives one count.
    pub async fn count(&self, sql: Sql) -> StoreResult<u64> {
        Ok(self.rows::<(i64,)>(sql).await?.pop().map_or(0, |(count,)| count.unsigned_abs()))
    }

    /// Of a statement that gives one column of JSON.
    pub async fn records<T: DeserializeOwned>(&self, sql: Sql) -> StoreResult<Vec<T>> {
        parse(self.rows(sql).await?)
    }

    pub async fn transact(&self, work: Work<'_>, when_full: WhenFull) -> StoreResult<u64> {
        match self {
            Self::Sqlite(db) => db.transact(work, when_full).await,
            Self::Postgres(db) => db.transact(work).await,
        }
    }

    pub async fn execute(&self, sql: Sql, when_full: WhenFull) -> StoreResult<u64> {
        self.transact(Work::Statements(&[sql]), when_full).await
    }
}

pub(crate) fn parse<T: DeserializeOwned>(rows: Vec<(String,)>) -> StoreResult<Vec<T>> {
    rows.iter().map(|(json,)| Ok(serde_json::from_str(json)?)).collect()
}
