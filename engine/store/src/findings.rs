//! The table of findings.

use async_trait::async_trait;
use kastellan_records::{Finding, FindingChange, FindingRecord, Findings, Severity, StoreResult};
use serde_json::{from_str, to_string};
use sqlx::{SqliteConnection, query, query_as, query_scalar};

use crate::SqliteStore;
use crate::error::failed;
use crate::history::signed;
use crate::write::notify;

pub(crate) fn parse_findings(rows: sqlx::Result<Vec<String>>) -> StoreResult<Vec<FindingRecord>> {
    rows.map_err(failed)?.iter().map(|row| Ok(from_str(row)?)).collect()
}

/// In the caller's transaction.
pub(crate) async fn change_findings(db: &mut SqliteConnection, change: &FindingChange) -> StoreResult<()> {
    let keys: Vec<_> =
        change.reads().into_iter().map(|(cluster, key)| (cluster, &key.code, &key.subject)).collect();
    let taken = query_scalar(
        "DELETE FROM findings WHERE resolved_ms IS NULL
           AND (cluster, code, subject) IN (SELECT value ->> 0, value ->> 1, value ->> 2 FROM json_each(?))
         RETURNING data",
    );
    let changed = change.apply(parse_findings(taken.bind(to_string(&keys)?).fetch_all(&mut *db).await)?);
    for record in &changed.records {
        query(
            "INSERT INTO findings (cluster, code, subject, severity, rank, jobs, policies, resolved_ms, data)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )
        .bind(&record.cluster)
        .bind(&record.key.code)
        .bind(&record.key.subject)
        .bind(record.severity().name())
        .bind(record.severity() as u8)
        .bind(to_string(&record.jobs())?)
        .bind(to_string(&record.policies())?)
        .bind(record.resolved_at.map(|at| at.timestamp_millis()))
        .bind(to_string(record)?)
        .execute(&mut *db)
        .await
        .map_err(failed)?;
    }
    for (notice, webhooks) in &changed.notices {
        notify(db, notice, webhooks).await?;
    }
    Ok(())
}

#[async_trait]
impl Findings for SqliteStore {
    async fn findings(
        &self,
        cluster: &str,
        jobs: Option<&[String]>,
        resolved: bool,
        skip: u64,
        limit: u32,
    ) -> StoreResult<Vec<Finding>> {
        let sql = format!(
            "SELECT data FROM findings WHERE cluster = ?1 AND resolved_ms {}
               AND (?2 IS NULL OR EXISTS (
                   SELECT 1 FROM json_each(jobs) WHERE value IN (SELECT value FROM json_each(?2))))
             ORDER BY resolved_ms DESC, rank DESC, code, subject, id LIMIT ?3 OFFSET ?4",
            // Not a parameter, since each has an index of its own.
            if resolved { "IS NOT NULL" } else { "IS NULL" }
        );
        let rows =
            query_scalar(sqlx::AssertSqlSafe(sql)).bind(cluster).bind(jobs.map(to_string).transpose()?);
        let records = parse_findings(rows.bind(limit).bind(signed(skip)).fetch_all(&self.readers).await)?;
        Ok(records.iter().filter_map(|record| record.shown(jobs)).collect())
    }

    async fn open_findings(&self) -> StoreResult<Vec<FindingRecord>> {
        let sql = "SELECT data FROM findings INDEXED BY findings_open WHERE resolved_ms IS NULL";
        parse_findings(query_scalar(sql).fetch_all(&self.readers).await)
    }

    async fn finding_counts(&self) -> StoreResult<Vec<(String, Severity, u64)>> {
        let sql = "SELECT cluster, severity, count(*) FROM findings WHERE resolved_ms IS NULL GROUP BY 1, 2";
        let rows: Vec<(String, String, u64)> =
            query_as(sql).fetch_all(&self.readers).await.map_err(failed)?;
        Ok(rows
            .into_iter()
            .map(|(cluster, severity, count)| (cluster, Severity::from_name(&severity), count))
            .collect())
    }
}
