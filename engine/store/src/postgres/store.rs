//! Reads and transactions. Only a leader commits, and every commit checks its epoch.

use std::sync::Arc;
use std::time::Duration;

use kastellan_records::{StoreError, StoreResult};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, raw_sql};

use super::election::session_name;
use super::pool::{Borrowed, Pool, within};
use super::{Term, TermId};
use crate::database::Work;
use crate::error::failed;
use crate::sql::{Connection, Row, Sql};

const READERS: u32 = 8;
const READ_TIME: Duration = Duration::from_secs(15);
const BEGIN_TIME: Duration = Duration::from_secs(5);
const TRANSACTION_TIME: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(crate) struct PostgresStore {
    /// `None` on a standby.
    pub term: Option<Arc<Term>>,
    readers: Pool,
    /// One for the journal, and one for samples and pruning.
    journal: Writer,
    others: Writer,
}

/// One connection, with a queue that has no time limit.
struct Writer(Pool, tokio::sync::Mutex<()>);

impl PostgresStore {
    pub(super) fn new(options: &PgConnectOptions, term: Option<Arc<Term>>) -> Self {
        let writer = || Writer(Pool::new(options, 1), Default::default());
        Self { term, readers: Pool::new(options, READERS), journal: writer(), others: writer() }
    }

    /// A leader waits out an outage, for as long as its term lasts. Its runs then never see one.
    pub async fn rows<T: Row>(&self, sql: &Sql) -> StoreResult<Vec<T>> {
        let read = || self.readers.rows(sql, READ_TIME);
        match &self.term {
            Some(term) => persist(term, read).await,
            None => read().await,
        }
    }

    pub async fn transact(&self, work: Work<'_>) -> StoreResult<u64> {
        let term = self.term.as_ref().ok_or(StoreError::NotLeader)?;
        let Writer(pool, queue) = if matches!(work, Work::Commits(_)) { &self.journal } else { &self.others };
        let _turn = queue.lock().await;
        let Some(mut db) = persist(term, || within(BEGIN_TIME, begin(pool, term.id))).await? else {
            term.end("another server has taken over");
            return Err(StoreError::NotLeader);
        };
        let mut is_committing = false;
        let transaction = within(TRANSACTION_TIME, async {
            let result = work.perform(Connection::Postgres(db.get()?)).await;
            is_committing = result.is_ok();
            raw_sql(if is_committing { "COMMIT" } else { "ROLLBACK" })
                .execute(db.get()?)
                .await
                .map_err(failed)?;
            Ok(result)
        });
        let answer = tokio::select! {
            biased;
            answer = transaction => answer,
            () = term.ended() => Err(StoreError::NotLeader),
        };
        match answer {
            Ok(result) => {
                db.give_back();
                result
            }
            // Memory may now differ from the journal, and the transaction may still hold its locks. The next term
            // ends it, and starts from what the database has.
            Err(cause) => {
                term.end(&format!("a transaction got no answer: {cause}"));
                Err(if is_committing { StoreError::InDoubt } else { StoreError::NotLeader })
            }
        }
    }

    pub fn close(&self) {
        [&self.readers, &self.journal.0, &self.others.0].into_iter().for_each(Pool::close);
    }
}

/// Repeats what is safe to repeat while the database is away, for one term's length at most.
async fn persist<T, F: Future<Output = StoreResult<T>>>(
    term: &Term,
    attempt: impl Fn() -> F,
) -> StoreResult<T> {
    let began = std::time::Instant::now();
    let attempts = async {
        loop {
            match attempt().await {
                Err(StoreError::Unreachable(_)) if began.elapsed() < super::term::GRANTED_FOR => {}
                result => return result,
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    };
    tokio::select! {
        biased;
        () = term.ended() => Err(StoreError::NotLeader),
        result = attempts => result,
    }
}

/// `None` if the term is no longer the latest. Otherwise nobody can take over until the transaction has ended.
async fn begin(pool: &Pool, TermId { epoch, token }: TermId) -> StoreResult<Option<Borrowed>> {
    let mut db = pool.borrow().await?;
    let text = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED;
         SET LOCAL application_name = '{}';
         SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)
         FROM leader WHERE epoch = {epoch} AND token = {token} FOR KEY SHARE",
        session_name(epoch)
    );
    let rows = raw_sql(AssertSqlSafe(text)).fetch_all(db.get()?).await.map_err(failed)?;
    Ok((!rows.is_empty()).then_some(db))
}
