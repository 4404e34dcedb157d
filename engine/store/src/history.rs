//! Reading the history.

use async_trait::async_trait;
use kastellan_model::Timestamp;
use kastellan_records::{Action, Event, FileInfo, History, Move, Run, RunFilter, RunId, StoreResult};
use serde::de::DeserializeOwned;
use serde_json::from_str;
use sqlx::{QueryBuilder, Sqlite, query_as, query_scalar};

use crate::SqliteStore;
use crate::error::failed;

pub(crate) fn time(ms: i64) -> Timestamp {
    Timestamp::from_timestamp_millis(ms).unwrap_or_default()
}

pub(crate) fn parse_run((id, spec, status): (i64, String, String)) -> StoreResult<Run> {
    Ok(Run { id: RunId(id), spec: from_str(&spec)?, status: from_str(&status)? })
}

/// With no statistics, SQLite would as soon take the cluster's index, which matches nearly every run.
fn index_for(filter: &RunFilter) -> Option<String> {
    let given = [
        ("job", filter.job.is_some()),
        ("policy", filter.policy.is_some()),
        ("cluster", filter.cluster.is_some()),
        ("state", filter.state.is_some()),
    ];
    let mut columns = given.into_iter().filter_map(|(column, given)| given.then_some(column));
    let narrowest = columns.next()?;
    Some(columns.next_back().map_or(narrowest.to_owned(), |last| format!("{narrowest}_and_{last}")))
}

pub(crate) fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

impl SqliteStore {
    async fn page<T: DeserializeOwned>(
        &self,
        sql: &'static str,
        run: RunId,
        after: u64,
        limit: u32,
    ) -> StoreResult<Vec<T>> {
        let rows: Vec<String> = query_scalar(sql)
            .bind(run.0)
            .bind(signed(after))
            .bind(limit)
            .fetch_all(&self.readers)
            .await
            .map_err(failed)?;
        rows.iter().map(|row| Ok(from_str(row)?)).collect()
    }
}

#[async_trait]
impl History for SqliteStore {
    async fn run(&self, id: RunId) -> StoreResult<Option<Run>> {
        let row = query_as("SELECT id, spec, status FROM runs WHERE id = ?").bind(id.0);
        row.fetch_optional(&self.readers).await.map_err(failed)?.map(parse_run).transpose()
    }

    async fn run_by_idempotency_key(&self, key: &str) -> StoreResult<Option<Run>> {
        let row = query_as("SELECT id, spec, status FROM runs WHERE idempotency_key = ?").bind(key);
        row.fetch_optional(&self.readers).await.map_err(failed)?.map(parse_run).transpose()
    }

    async fn runs(&self, filter: &RunFilter, limit: u32) -> StoreResult<Vec<Run>> {
        let mut sql = QueryBuilder::<Sqlite>::new("SELECT id, spec, status FROM runs ");
        sql.push(match index_for(filter) {
            _ if filter.live => "INDEXED BY runs_by_finish WHERE finished_ms IS NULL AND id < ".to_owned(),
            Some(columns) => format!("INDEXED BY runs_by_{columns} WHERE id < "),
            None => "WHERE id < ".to_owned(),
        });
        sql.push_bind(filter.before.map_or(i64::MAX, |id| id.0));
        let state = filter.state.map(|state| state.name().to_owned());
        for (column, value) in [
            ("job", &filter.job),
            ("cluster", &filter.cluster),
            ("policy", &filter.policy),
            ("state", &state),
        ] {
            if let Some(value) = value {
                sql.push(format_args!(" AND {column} = ")).push_bind(value.clone());
            }
        }
        for (column, values) in [("job", &filter.among_jobs), ("cluster", &filter.among_clusters)] {
            if let Some(values) = values {
                sql.push(format_args!(" AND +{column} IN (SELECT value FROM json_each("));
                sql.push_bind(serde_json::to_string(values)?).push("))");
            }
        }
        sql.push(" ORDER BY id DESC LIMIT ").push_bind(limit);
        sql.build_query_as()
            .fetch_all(&self.readers)
            .await
            .map_err(failed)?
            .into_iter()
            .map(parse_run)
            .collect()
    }

    async fn actions(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Action>> {
        self.page(
            "SELECT data FROM actions WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?",
            run,
            after,
            limit,
        )
        .await
    }

    async fn events(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Event>> {
        self.page("SELECT data FROM events WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?", run, after, limit)
            .await
    }

    async fn moves(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Move>> {
        self.page("SELECT data FROM moves WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?", run, after, limit)
            .await
    }

    async fn counts(&self, run: RunId) -> StoreResult<(u64, u64)> {
        let sql = "SELECT (SELECT count(*) FROM actions WHERE run = ?1),
                          (SELECT coalesce(max(seq), 0) FROM events WHERE run = ?1)";
        query_as(sql).bind(run.0).fetch_one(&self.readers).await.map_err(failed)
    }

    async fn files(&self, run: RunId) -> StoreResult<Vec<FileInfo>> {
        let sql = "SELECT key, length(data) FROM run_values WHERE run = ? AND kind = 'file' ORDER BY key";
        let rows: Vec<(String, u64)> =
            query_as(sql).bind(run.0).fetch_all(&self.readers).await.map_err(failed)?;
        Ok(rows.into_iter().map(|(name, size_bytes)| FileInfo { name, size_bytes }).collect())
    }

    async fn job_values(&self, job: &str) -> StoreResult<Vec<(String, Vec<u8>)>> {
        let sql = "SELECT key, data FROM job_values WHERE job = ? ORDER BY key";
        query_as(sql).bind(job).fetch_all(&self.readers).await.map_err(failed)
    }
}
