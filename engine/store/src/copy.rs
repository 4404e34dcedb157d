//! Copies all records between SQLite and PostgreSQL, in one transaction on each side.

use std::path::Path;

use futures::{StreamExt, TryStreamExt};
use kastellan_records::{StoreError, StoreResult, Write};
use sqlx::{AssertSqlSafe, ColumnIndex, ConnectOptions, Connection as _, Decode, Row, Type, raw_sql};

use crate::error::failed;
use crate::journal::last_run;
use crate::sql::{Connection, Dialect, Sql, Value, sql};
use crate::sqlite::{beside, finish_backup, lasting_pool, migrate, options, unusable};
use crate::{Postgres, SqliteStore, write};

/// Each table, with its columns in their order: a number, a flag, text or bytes.
const TABLES: [(&str, &str); 14] = [
    ("meta", "tt"),
    ("clusters", "tt"),
    ("runs", "nttttnnttt"),
    ("run_values", "nttb"),
    ("job_values", "ttb"),
    ("components", "tb"),
    ("actions", "nnft"),
    ("events", "nnt"),
    ("moves", "nnft"),
    ("leases", "ttnt"),
    ("findings", "nttttnttnt"),
    ("slots", "ttn"),
    ("notices", "ntnnt"),
    ("samples", "ttnb"),
];

/// Rows are written once there are this many, or this many bytes of them.
const BATCH_ROWS: usize = 1_024;
const BATCH_BYTES: usize = 8 << 20;

fn read_row<R: Row>(row: &R, columns: &str, dialect: Dialect) -> sqlx::Result<Vec<Value>>
where
    usize: ColumnIndex<R>,
    i64: for<'r> Decode<'r, R::Database> + Type<R::Database>,
    bool: for<'r> Decode<'r, R::Database> + Type<R::Database>,
    String: for<'r> Decode<'r, R::Database> + Type<R::Database>,
    Vec<u8>: for<'r> Decode<'r, R::Database> + Type<R::Database>,
{
    if row.len() != columns.len() {
        return Err(sqlx::Error::Protocol("a table has other columns than this release knows".to_owned()));
    }
    let value = |(at, kind)| match kind {
        'n' => row.try_get(at).map(Value::Int),
        'f' => row.try_get(at).map(Value::Flag),
        't' => row.try_get(at).map(|text: Option<String>| Value::Text(text.map(|it| dialect.unescape(it)))),
        _ => row.try_get(at).map(|bytes: Vec<u8>| Value::Bytes(bytes.into())),
    };
    columns.chars().enumerate().map(value).collect()
}

fn size_bytes(value: &Value) -> usize {
    match value {
        Value::Text(Some(text)) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        _ => 0,
    }
}

/// `to` has no records.
async fn copy(from: &mut Connection<'_>, to: &mut Connection<'_>) -> StoreResult<()> {
    to.execute(&sql!("DELETE FROM meta")).await?;
    let dialect = from.dialect();
    for (table, columns) in TABLES {
        let all = AssertSqlSafe(format!("SELECT * FROM {table}"));
        let mut rows = match from {
            Connection::Sqlite(db) => {
                sqlx::query(all).fetch(&mut **db).map(|row| read_row(&row?, columns, dialect)).boxed()
            }
            Connection::Postgres(db) => {
                sqlx::query(all).fetch(&mut **db).map(|row| read_row(&row?, columns, dialect)).boxed()
            }
        };
        let (mut batch, mut bytes, insert) = (Vec::new(), 0, format!("INSERT INTO {table}"));
        while let Some(row) = rows.try_next().await.map_err(failed)? {
            bytes += row.iter().map(size_bytes).sum::<usize>();
            batch.push(row);
            if batch.len() == BATCH_ROWS || bytes >= BATCH_BYTES {
                to.execute_all(&Sql::batches(&insert, std::mem::take(&mut batch), "")).await?;
                bytes = 0;
            }
        }
        to.execute_all(&Sql::batches(&insert, batch, "")).await?;
    }
    let last: i64 = from.rows(&last_run(dialect)).await?.pop().map_or(0, |(id,)| id);
    let counters = match to.dialect() {
        Dialect::Sqlite => vec![
            sql!("DELETE FROM sqlite_sequence WHERE name = 'runs'"),
            sql!("INSERT INTO sqlite_sequence VALUES ('runs', $1)", last),
        ],
        Dialect::Postgres => vec![
            sql!("UPDATE installation SET last_run = $1", last),
            sql!("SELECT setval(pg_get_serial_sequence('findings', 'id'), max(id)) FROM findings"),
            sql!("SELECT setval(pg_get_serial_sequence('notices', 'id'), max(id)) FROM notices"),
            sql!("ANALYZE runs, findings, samples"),
        ],
    };
    to.execute_all(&counters).await.map(drop)
}

impl Postgres {
    /// As [`SqliteStore::backup`].
    pub async fn backup(&self, destination: &Path) -> StoreResult<()> {
        let partial = beside(destination, ".partial");
        finish_backup(&partial, destination, async {
            let mut from = self.connect().await?;
            raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                .execute(&mut from)
                .await
                .map_err(failed)?;
            let file = lasting_pool().connect_with(options(&partial)).await.map_err(failed)?;
            let filled = async {
                migrate(&file, 0).await.map_err(failed)?;
                let mut to = file.begin().await.map_err(failed)?;
                copy(&mut Connection::Postgres(&mut from), &mut Connection::Sqlite(&mut to)).await?;
                to.commit().await.map_err(failed)
            };
            let filled = filled.await;
            file.close().await;
            filled
        })
        .await
    }

    /// Fills a database that has no history from a SQLite file that nothing is using, and adds `writes`. All of it
    /// or nothing.
    pub async fn load(&self, file: &Path, writes: Vec<Write>) -> StoreResult<()> {
        // Brings it up to this release's format.
        SqliteStore::open(file).await?.close().await;
        let mut from = options(file).connect().await.map_err(|error| unusable(file, error))?;
        let mut db = self.connect().await?;
        let mut transaction = db.begin().await.map_err(failed)?;
        let mut to = Connection::Postgres(&mut transaction);
        if let Some(leader) = self.leader().await? {
            let host = leader.candidate.host;
            return Err(self.unusable(format!("a Kastellan on {host} is using it; stop every server first")));
        }
        // The new epoch keeps every other process out until the end.
        let text = "UPDATE leader SET epoch = epoch + 1 WHERE expires_at <= clock_timestamp()
                    RETURNING EXISTS (SELECT FROM runs) OR EXISTS (SELECT FROM clusters)
                           OR EXISTS (SELECT FROM job_values) OR EXISTS (SELECT FROM samples)";
        if to.rows::<(bool,)>(&sql!(text)).await? != [(false,)] {
            return Err(self.unusable("it has a history already; create an empty database"));
        }
        copy(&mut Connection::Sqlite(&mut from), &mut to).await?;
        write::apply(&mut to, &[writes]).await?;
        transaction.commit().await.map_err(|error| match failed(error) {
            StoreError::Unreachable(_) => StoreError::InDoubt,
            error => error,
        })?;
        from.close().await.map_err(failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_table_is_copied() {
        let db = lasting_pool().connect("sqlite::memory:").await.unwrap();
        migrate(&db, 0).await.unwrap();
        let text = "SELECT name, (SELECT count(*) FROM pragma_table_info(t.name)) FROM sqlite_schema t
                    WHERE type = 'table' AND name != 'sqlite_sequence' ORDER BY name";
        let stored: Vec<(String, i64)> = sqlx::query_as(text).fetch_all(&db).await.unwrap();
        let mut copied = TABLES.map(|(table, columns)| (table.to_owned(), columns.len() as i64));
        copied.sort();
        assert_eq!(stored, copied);
    }
}
