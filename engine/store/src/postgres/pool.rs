//! Connections, and a bound on every wait: a network that drops packets gives no error by itself.

use std::time::Duration;

use kastellan_records::{StoreError, StoreResult};
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection as _, PgConnection, PgPool};

use crate::error::failed;
use crate::sql::{Connection, Row, Sql};

const CONNECT_TIME: Duration = Duration::from_secs(5);

/// A connection that has been idle for longer is tried before it is used.
const TRUSTED_FOR: Duration = Duration::from_millis(500);
const PING_TIME: Duration = Duration::from_secs(2);

pub(super) struct Pool(PgPool);

/// A connection that is thrown away unless it is [given back](Self::give_back), since it may be in the middle of a
/// statement or a transaction.
pub(super) struct Borrowed(Option<PoolConnection<sqlx::Postgres>>);

pub(super) async fn within<T>(time: Duration, work: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
    let late = |_| StoreError::Unreachable(format!("no answer in {} s", time.as_secs()));
    tokio::time::timeout(time, work).await.map_err(late)?
}

impl Pool {
    pub fn new(options: &PgConnectOptions, size: u32) -> Self {
        let pool = PgPoolOptions::new().max_connections(size).acquire_timeout(CONNECT_TIME);
        let pool = pool.test_before_acquire(false).before_acquire(|db, facts| {
            Box::pin(async move {
                if facts.idle_for > TRUSTED_FOR {
                    tokio::time::timeout(PING_TIME, db.ping())
                        .await
                        .map_err(|_| sqlx::Error::PoolTimedOut)??;
                }
                Ok(true)
            })
        });
        Self(pool.connect_lazy_with(options.clone()))
    }

    pub async fn borrow(&self) -> StoreResult<Borrowed> {
        Ok(Borrowed(Some(self.0.acquire().await.map_err(failed)?)))
    }

    /// Runs one statement, in a transaction of its own.
    pub async fn rows<T: Row>(&self, sql: &Sql, time: Duration) -> StoreResult<Vec<T>> {
        within(time, async {
            let mut db = self.borrow().await?;
            let rows = Connection::Postgres(db.get()?).rows(sql).await?;
            db.give_back();
            Ok(rows)
        })
        .await
    }

    pub fn close(&self) {
        let pool = self.0.clone();
        // The pool is closed by the call. Only its idle connections are left to the task.
        drop(self.0.close());
        tokio::spawn(async move { tokio::time::timeout(CONNECT_TIME, pool.close()).await });
    }
}

impl Borrowed {
    pub fn get(&mut self) -> StoreResult<&mut PgConnection> {
        self.0.as_deref_mut().ok_or_else(|| StoreError::Failed("the connection is gone".to_owned()))
    }

    pub fn give_back(mut self) {
        self.0.take();
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        drop(self.0.take().map(PoolConnection::detach));
    }
}
