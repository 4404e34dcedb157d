//! Reading the history.

use kastellan_model::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::from_str;
use sqlx::{QueryBuilder, Row, Sqlite, query, query_as, query_scalar};
use utoipa::ToSchema;

use crate::{Action, Event, Finding, Move, Run, RunId, RunState, Severity, Store, StoreResult};

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub job: Option<String>,
    pub cluster: Option<String>,
    pub policy: Option<String>,
    pub state: Option<RunState>,
    /// Only runs that have not ended.
    pub live: bool,
    /// Only these jobs' runs and these clusters' runs, for a caller who may not see all.
    pub among_jobs: Option<Vec<String>>,
    pub among_clusters: Option<Vec<String>>,
    /// The cursor: only runs older than this one.
    pub before: Option<RunId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FileInfo {
    pub name: String,
    pub size_bytes: u64,
}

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

fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

impl Store {
    pub async fn run(&self, id: RunId) -> StoreResult<Option<Run>> {
        let row = query_as("SELECT id, spec, status FROM runs WHERE id = ?").bind(id.0);
        row.fetch_optional(&self.readers).await?.map(parse_run).transpose()
    }

    pub async fn run_by_idempotency_key(&self, key: &str) -> StoreResult<Option<Run>> {
        let row = query_as("SELECT id, spec, status FROM runs WHERE idempotency_key = ?").bind(key);
        row.fetch_optional(&self.readers).await?.map(parse_run).transpose()
    }

    /// Newest first.
    pub async fn runs(&self, filter: &RunFilter, limit: u32) -> StoreResult<Vec<Run>> {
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
        sql.build_query_as().fetch_all(&self.readers).await?.into_iter().map(parse_run).collect()
    }

    /// In order, from the one numbered above `after`. So too for events and moves.
    pub async fn actions(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Action>> {
        self.page(
            "SELECT data FROM actions WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?",
            run,
            after,
            limit,
        )
        .await
    }

    pub async fn events(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Event>> {
        self.page("SELECT data FROM events WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?", run, after, limit)
            .await
    }

    pub async fn moves(&self, run: RunId, after: u64, limit: u32) -> StoreResult<Vec<Move>> {
        self.page("SELECT data FROM moves WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?", run, after, limit)
            .await
    }

    async fn page<T: DeserializeOwned>(
        &self,
        sql: &'static str,
        run: RunId,
        after: u64,
        limit: u32,
    ) -> StoreResult<Vec<T>> {
        let rows: Vec<String> =
            query_scalar(sql).bind(run.0).bind(signed(after)).bind(limit).fetch_all(&self.readers).await?;
        rows.iter().map(|row| Ok(from_str(row)?)).collect()
    }

    /// How many actions and how many events a run has.
    pub async fn counts(&self, run: RunId) -> StoreResult<(u64, u64)> {
        let sql = "SELECT (SELECT count(*) FROM actions WHERE run = ?1),
                          (SELECT coalesce(max(seq), 0) FROM events WHERE run = ?1)";
        Ok(query_as(sql).bind(run.0).fetch_one(&self.readers).await?)
    }

    pub async fn files(&self, run: RunId) -> StoreResult<Vec<FileInfo>> {
        let sql = "SELECT key, length(data) FROM run_values WHERE run = ? AND kind = 'file' ORDER BY key";
        let rows: Vec<(String, u64)> = query_as(sql).bind(run.0).fetch_all(&self.readers).await?;
        Ok(rows.into_iter().map(|(name, size_bytes)| FileInfo { name, size_bytes }).collect())
    }

    /// What a job's runs have stored, by key.
    pub async fn job_values(&self, job: &str) -> StoreResult<Vec<(String, Vec<u8>)>> {
        let sql = "SELECT key, data FROM job_values WHERE job = ? ORDER BY key";
        Ok(query_as(sql).bind(job).fetch_all(&self.readers).await?)
    }

    /// The open findings of a cluster, or the resolved ones; most severe first. No `jobs` means all of them.
    pub async fn findings(
        &self,
        cluster: &str,
        jobs: Option<&[String]>,
        resolved: bool,
        skip: u64,
        limit: u32,
    ) -> StoreResult<Vec<Finding>> {
        let rows = query(
            "SELECT * FROM findings WHERE cluster = ?1 AND (resolved_ms IS NOT NULL) = ?2
               AND (?3 IS NULL OR job IN (SELECT value FROM json_each(?3)))
             ORDER BY resolved_ms DESC, CASE severity WHEN 'critical' THEN 0 WHEN 'warning' THEN 1 ELSE 2 END,
                      code, subject, id
             LIMIT ?4 OFFSET ?5",
        );
        let jobs = jobs.map(|jobs| serde_json::Value::from(jobs).to_string());
        let rows = rows.bind(cluster).bind(resolved).bind(jobs).bind(limit).bind(signed(skip));
        let rows = rows.fetch_all(&self.readers).await?;
        let finding = |row: &sqlx::sqlite::SqliteRow| {
            Ok(Finding {
                cluster: row.try_get("cluster")?,
                job: row.try_get("job")?,
                code: row.try_get("code")?,
                subject: row.try_get("subject")?,
                severity: Severity::from_name(row.try_get("severity")?),
                message: row.try_get("message")?,
                remedy: row.try_get("remedy")?,
                run: RunId(row.try_get("run")?),
                first_seen_at: time(row.try_get("first_ms")?),
                last_seen_at: time(row.try_get("last_ms")?),
                resolved_at: row.try_get::<Option<i64>, _>("resolved_ms")?.map(time),
            })
        };
        rows.iter().map(finding).collect()
    }

    /// Open findings by cluster and severity.
    pub async fn finding_counts(&self) -> StoreResult<Vec<(String, Severity, u64)>> {
        let sql = "SELECT cluster, severity, count(*) FROM findings WHERE resolved_ms IS NULL GROUP BY 1, 2";
        let rows: Vec<(String, String, u64)> = query_as(sql).fetch_all(&self.readers).await?;
        Ok(rows
            .into_iter()
            .map(|(cluster, severity, count)| (cluster, Severity::from_name(&severity), count))
            .collect())
    }
}
