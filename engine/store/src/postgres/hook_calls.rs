//! The record of each hook call, which its supervisor keeps and any leader can read.

use std::time::Duration;

use kastellan_records::StoreResult;

use super::{Postgres, TermId};
use crate::sql::{Row, Sql, sql};

const ANSWER_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, Eq)]
pub enum HookRecord {
    /// No hook was started, and none can be by an earlier leader.
    Missing,
    Running,
    /// Its supervisor has not been heard from for 20 s in which the database was up.
    Silent,
    Ended(String),
}

impl Postgres {
    async fn of_hook<T: Row>(&self, sql: Sql) -> StoreResult<Option<T>> {
        Ok(self.0.hooks.rows(&sql, ANSWER_TIME).await?.pop())
    }

    /// False if the term is no longer the latest. The hook must then not be started.
    pub async fn begin_hook(&self, key: &str, term: TermId) -> StoreResult<bool> {
        let text = "INSERT INTO hook_calls
                    SELECT $1, clock_timestamp() FROM leader WHERE epoch = $2 AND token = $3 FOR KEY SHARE
                    ON CONFLICT (key) DO UPDATE SET seen_at = excluded.seen_at RETURNING key";
        Ok(self.of_hook::<(String,)>(sql!(text, key, term.epoch, term.token)).await?.is_some())
    }

    /// With no outcome, says that the hook is still running.
    pub async fn report_hook(&self, key: &str, outcome: Option<String>) -> StoreResult<()> {
        let text = "UPDATE hook_calls SET seen_at = clock_timestamp(), outcome = coalesce($2, outcome) WHERE key = $1";
        self.of_hook::<()>(sql!(text, key, outcome)).await.map(drop)
    }

    pub async fn hook_record(&self, key: &str) -> StoreResult<HookRecord> {
        let text = "SELECT outcome, greatest(seen_at, pg_postmaster_start_time()) > now() - interval '20 s'
                    FROM hook_calls WHERE key = $1";
        Ok(match self.of_hook(sql!(text, key)).await? {
            None => HookRecord::Missing,
            Some((Some(outcome), _)) => HookRecord::Ended(outcome),
            Some((None, true)) => HookRecord::Running,
            Some((None, false)) => HookRecord::Silent,
        })
    }

    pub async fn forget_hook(&self, key: &str) -> StoreResult<()> {
        self.of_hook::<()>(sql!("DELETE FROM hook_calls WHERE key = $1", key)).await.map(drop)
    }
}
