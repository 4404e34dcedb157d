//! The store as the engine's journal.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use kastellan_records::{FindingRecord, Journal, Key, LiveRun, Recovered, RunId, StoreResult, Write};
use serde_json::from_str;
use sqlx::{Row, query, query_as, query_scalar};

use crate::SqliteStore;
use crate::error::failed;
use crate::findings::parse_findings;
use crate::history::{parse_run, time};
use crate::write::bind_key;

#[async_trait]
impl Journal for SqliteStore {
    async fn commit(&self, writes: Vec<Write>) -> StoreResult<()> {
        if writes.is_empty() { Ok(()) } else { self.enqueue(writes).await }
    }

    async fn has_room(&self) -> bool {
        self.reserve.require_room().await.is_ok()
    }

    async fn value(&self, key: &Key) -> StoreResult<Option<Arc<[u8]>>> {
        let sql = match key {
            Key::Part(..) | Key::File(..) => {
                "SELECT data FROM run_values WHERE run = ? AND kind = ? AND key = ?"
            }
            Key::Job(..) => "SELECT data FROM job_values WHERE job = ? AND key = ?",
            Key::Component(_) => "SELECT data FROM components WHERE digest = ?",
        };
        let row = bind_key(query(sql), key).fetch_optional(&self.readers).await.map_err(failed)?;
        row.map(|row| row.try_get::<&[u8], _>(0).map(Arc::from)).transpose().map_err(failed)
    }

    async fn job_bytes(&self, job: &str) -> StoreResult<u64> {
        let sql = "SELECT coalesce(sum(octet_length(key) + length(data)), 0) FROM job_values WHERE job = ?";
        query_scalar(sql).bind(job).fetch_one(&self.readers).await.map_err(failed)
    }

    async fn policy_findings(&self, cluster: &str, policy: &str) -> StoreResult<Vec<FindingRecord>> {
        let sql = "SELECT data FROM findings
                   WHERE cluster = ? AND resolved_ms IS NULL AND ? IN (SELECT value FROM json_each(policies))";
        parse_findings(query_scalar(sql).bind(cluster).bind(policy).fetch_all(&self.readers).await)
    }

    async fn recover(&self) -> StoreResult<Recovered> {
        let db = &self.writer;
        let mut meta: BTreeMap<String, String> = query_as("SELECT key, value FROM meta")
            .fetch_all(db)
            .await
            .map_err(failed)?
            .into_iter()
            .collect();
        let mut recovered = Recovered {
            instance: meta.remove("instance").unwrap_or_default(),
            restored: meta.contains_key("restored"),
            last_run: query_scalar("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'runs'")
                .fetch_one(db)
                .await
                .map_err(failed)?,
            runs: self.live_runs().await?,
            components: query_scalar("SELECT digest FROM components")
                .fetch_all(db)
                .await
                .map_err(failed)?
                .into_iter()
                .collect(),
            ..Recovered::default()
        };
        for (cluster, data) in query_as::<_, (String, String)>("SELECT cluster, data FROM leases")
            .fetch_all(db)
            .await
            .map_err(failed)?
        {
            recovered.leases.push((cluster, from_str(&data)?));
        }
        for (name, data) in query_as::<_, (String, String)>("SELECT name, data FROM clusters")
            .fetch_all(db)
            .await
            .map_err(failed)?
        {
            recovered.clusters.insert(name, from_str(&data)?);
        }
        for (job, schedule, until_ms) in
            query_as("SELECT job, schedule, until_ms FROM slots").fetch_all(db).await.map_err(failed)?
        {
            recovered.slots.insert(job, (schedule, time(until_ms)));
        }
        Ok(recovered)
    }
}

impl SqliteStore {
    async fn live_runs(&self) -> StoreResult<Vec<LiveRun>> {
        let db = &self.writer;
        let rows: Vec<(i64, String, String, u64, u64)> = query_as(
            "SELECT id, spec, status,
                    (SELECT coalesce(max(seq), 0) FROM actions WHERE run = id),
                    (SELECT coalesce(max(seq), 0) FROM events WHERE run = id)
             FROM runs WHERE id IN (SELECT id FROM runs WHERE finished_ms IS NULL UNION SELECT run FROM leases)",
        )
        .fetch_all(db)
        .await.map_err(failed)?;
        let mut runs = BTreeMap::new();
        for (id, spec, status, last_action, last_event) in rows {
            runs.insert(
                RunId(id),
                LiveRun { last_action, last_event, ..LiveRun::new(parse_run((id, spec, status))?) },
            );
        }
        let rows = |sql| query_as::<_, (i64, String)>(sql).fetch_all(db);
        for (run, data) in
            rows("SELECT run, data FROM actions INDEXED BY actions_unsettled WHERE NOT settled")
                .await
                .map_err(failed)?
        {
            if let Some(live) = runs.get_mut(&RunId(run)) {
                live.pending_actions.push(from_str(&data)?);
            }
        }
        for (run, data) in rows("SELECT run, data FROM moves INDEXED BY moves_in_flight WHERE in_flight")
            .await
            .map_err(failed)?
        {
            if let Some(live) = runs.get_mut(&RunId(run)) {
                live.moves_in_flight.push(from_str(&data)?);
            }
        }
        Ok(runs.into_values().collect())
    }
}
