//! Reading the history.

use async_trait::async_trait;
use kastellan_records::{Action, Event, FileInfo, History, Move, Run, RunFilter, RunId, StoreResult};
use serde_json::from_str;

use crate::database::SqlStore;
use crate::sql::{Dialect, Sql, sql};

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

fn page(table: &str, run: RunId, after: u64, limit: u32) -> Sql {
    sql!(
        format!("SELECT data FROM {table} WHERE run = $1 AND seq > $2 ORDER BY seq LIMIT $3"),
        run.0,
        after,
        limit
    )
}

impl SqlStore {
    async fn read_runs(&self, sql: Sql) -> StoreResult<Vec<Run>> {
        self.db.rows(sql).await?.into_iter().map(parse_run).collect()
    }
}

#[async_trait]
impl History for SqlStore {
    async fn run(&self, id: RunId) -> StoreResult<Option<Run>> {
        Ok(self.read_runs(sql!("SELECT id, spec, status FROM runs WHERE id = $1", id.0)).await?.pop())
    }

    async fn run_by_idempotency_key(&self, key: &str) -> StoreResult<Option<Run>> {
        Ok(self
            .read_runs(sql!("SELECT id, spec, status FROM runs WHERE idempotency_key = $1", key))
            .await?
            .pop())
    }

    async fn runs(&self, filter: &RunFilter, limit: u32) -> StoreResult<Vec<Run>> {
        let (dialect, before) = (self.db.dialect(), filter.before.map_or(i64::MAX, |id| id.0));
        let index = if filter.live { Some("finish".to_owned()) } else { index_for(filter) };
        // PostgreSQL takes no hint, and would walk the primary key for a filter that it expects to match often. Its
        // filters' indexes end in `-id`, an order that the primary key cannot give.
        let (older, order, bound) = match (dialect, &index) {
            (Dialect::Postgres, Some(_)) => ("-id >", "-id", before.saturating_neg()),
            _ => ("id <", "id DESC", before),
        };
        let index = index.map_or(String::new(), |it| dialect.indexed_by(&format!("runs_by_{it}")));
        let mut sql = sql!(format!("SELECT id, spec, status FROM runs {index} WHERE {older} $1"), bound);
        sql.push(if filter.live { " AND finished_ms IS NULL" } else { "" });
        let state = filter.state.map(|state| state.name().to_owned());
        for (column, value) in [
            ("job", &filter.job),
            ("cluster", &filter.cluster),
            ("policy", &filter.policy),
            ("state", &state),
        ] {
            if let Some(value) = value {
                sql.push(&format!(" AND {column} = ")).bind(value);
            }
        }
        for (column, values) in [("job", &filter.among_jobs), ("cluster", &filter.among_clusters)] {
            if let Some(values) = values {
                // An expression, so that it has no say in the choice of the index.
                sql.push(&format!(" AND {column} || '' IN ")).bind_list(values);
            }
        }
        sql.push(&format!(" ORDER BY {order} LIMIT ")).bind(limit);
        self.read_runs(sql).await
    }

    async fn actions(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Action>> {
        self.db.records(page("actions", run, after, limit)).await
    }

    async fn events(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Event>> {
        self.db.records(page("events", run, after, limit)).await
    }

    async fn moves(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Move>> {
        self.db.records(page("moves", run, after, limit)).await
    }

    async fn counts(&self, run: RunId) -> StoreResult<(u64, u64)> {
        let actions = self.db.count(sql!("SELECT count(*) FROM actions WHERE run = $1", run.0)).await?;
        Ok((
            actions,
            self.db.count(sql!("SELECT coalesce(max(seq), 0) FROM events WHERE run = $1", run.0)).await?,
        ))
    }

    async fn files(&self, run: RunId) -> StoreResult<Vec<FileInfo>> {
        let text = "SELECT key, CAST(length(data) AS BIGINT) FROM run_values WHERE run = $1 AND kind = 'file' ORDER BY key";
        let file = |(name, size): (String, i64)| FileInfo {
            name: self.db.dialect().unescape(name),
            size_bytes: size.unsigned_abs(),
        };
        Ok(self.db.rows(sql!(text, run.0)).await?.into_iter().map(file).collect())
    }

    async fn job_values(&self, job: &str) -> StoreResult<Vec<(String, Vec<u8>)>> {
        let rows =
            self.db.rows(sql!("SELECT key, data FROM job_values WHERE job = $1 ORDER BY key", job)).await?;
        Ok(rows.into_iter().map(|(key, data)| (self.db.dialect().unescape(key), data)).collect())
    }
}
