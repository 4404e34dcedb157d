//! Reading findings.

use async_trait::async_trait;
use kastellan_records::{Finding, Findings, RunId, Severity, StoreResult};
use sqlx::{Row, query, query_as};

use crate::SqliteStore;
use crate::error::failed;
use crate::history::{signed, time};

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
        let rows = query(
            "SELECT * FROM findings WHERE cluster = ?1 AND (resolved_ms IS NOT NULL) = ?2
               AND (?3 IS NULL OR job IN (SELECT value FROM json_each(?3)))
             ORDER BY resolved_ms DESC, CASE severity WHEN 'critical' THEN 0 WHEN 'warning' THEN 1 ELSE 2 END,
                      code, subject, id
             LIMIT ?4 OFFSET ?5",
        );
        let jobs = jobs.map(|jobs| serde_json::Value::from(jobs).to_string());
        let rows = rows.bind(cluster).bind(resolved).bind(jobs).bind(limit).bind(signed(skip));
        let rows = rows.fetch_all(&self.readers).await.map_err(failed)?;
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
        rows.iter().map(finding).collect::<sqlx::Result<_>>().map_err(failed)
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
