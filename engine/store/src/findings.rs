//! The table of findings.

use async_trait::async_trait;
use kastellan_records::{Finding, FindingChange, FindingRecord, Findings, Severity, StoreResult};
use serde_json::to_string;

use crate::database::{SqlStore, parse};
use crate::sql::{Connection, Sql, sql, values};
use crate::write::notify;

/// Takes out the open findings that the change reads, and gives the statements that store what it makes of them.
pub(crate) async fn change_findings(
    db: &mut Connection<'_>,
    change: &FindingChange,
) -> StoreResult<Vec<Sql>> {
    let keys = change.reads().into_iter().map(|(cluster, key)| values![cluster, &key.code, &key.subject]);
    let head =
        "DELETE FROM findings WHERE resolved_ms IS NULL AND (cluster, code, subject) IN (SELECT * FROM (";
    let mut taken = Vec::new();
    for statement in Sql::batches(head, keys.collect(), ") AS wanted) RETURNING data") {
        taken.extend(parse::<FindingRecord>(db.rows(&statement).await?)?);
    }
    let (changed, mut rows) = (change.apply(taken), Vec::new());
    for record in &changed.records {
        rows.push(values![
            &record.cluster,
            &record.key.code,
            &record.key.subject,
            record.severity().name(),
            record.severity() as i64,
            to_string(&record.jobs())?,
            to_string(&record.policies())?,
            record.resolved_at.map(|at| at.timestamp_millis()),
            to_string(record)?,
        ]);
    }
    let head =
        "INSERT INTO findings (cluster, code, subject, severity, rank, jobs, policies, resolved_ms, data)";
    let mut statements = Sql::batches(head, rows, "");
    for (notice, webhooks) in &changed.notices {
        statements.extend(notify(notice, webhooks)?);
    }
    Ok(statements)
}

#[async_trait]
impl Findings for SqlStore {
    async fn findings(
        &self,
        cluster: &str,
        jobs: Option<&[String]>,
        resolved: bool,
        skip: u64,
        limit: u32,
    ) -> StoreResult<Vec<Finding>> {
        let mut sql = sql!("SELECT data FROM findings WHERE cluster = $1 AND resolved_ms ", cluster);
        // Not a parameter, since each has an index of its own.
        sql.push(if resolved { "IS NOT NULL" } else { "IS NULL" });
        if let Some(jobs) = jobs {
            sql.push(&format!(
                " AND EXISTS (SELECT 1 FROM {} WHERE value IN ",
                self.db.dialect().items_of("jobs")
            ));
            sql.bind_list(jobs).push(")");
        }
        sql.push(" ORDER BY resolved_ms DESC, rank DESC, code, subject, id");
        sql.push(" LIMIT ").bind(limit).push(" OFFSET ").bind(skip);
        let records: Vec<FindingRecord> = self.db.records(sql).await?;
        Ok(records.iter().filter_map(|record| record.shown(jobs)).collect())
    }

    async fn open_findings(&self) -> StoreResult<Vec<FindingRecord>> {
        let index = self.db.dialect().indexed_by("findings_open");
        self.db.records(sql!(format!("SELECT data FROM findings {index} WHERE resolved_ms IS NULL"))).await
    }

    async fn finding_counts(&self) -> StoreResult<Vec<(String, Severity, u64)>> {
        let sql =
            sql!("SELECT cluster, severity, count(*) FROM findings WHERE resolved_ms IS NULL GROUP BY 1, 2");
        let count = |(cluster, severity, count): (String, String, i64)| {
            (cluster, Severity::from_name(&severity), count.unsigned_abs())
        };
        Ok(self.db.rows(sql).await?.into_iter().map(count).collect())
    }
}
