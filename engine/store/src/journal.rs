//! The store as the engine's journal.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use kastellan_model::Timestamp;
use kastellan_records::{FindingRecord, Journal, Key, LiveRun, Recovered, RunId, StoreResult, Write};
use serde_json::from_str;

use crate::database::{Database, SqlStore};
use crate::history::parse_run;
use crate::sql::{Dialect, Sql, sql};
use crate::write::by_key;

/// The highest id that a run has ever had, though it may have been pruned.
pub(crate) fn last_run(dialect: Dialect) -> Sql {
    sql!(match dialect {
        Dialect::Sqlite => "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'runs'",
        Dialect::Postgres => "SELECT greatest(last_run, (SELECT max(id) FROM runs)) FROM installation",
    })
}

#[async_trait]
impl Journal for SqlStore {
    async fn commit(&self, writes: Vec<Write>) -> StoreResult<()> {
        if writes.is_empty() { Ok(()) } else { self.enqueue(writes).await }
    }

    async fn has_room(&self) -> bool {
        match &*self.db {
            Database::Sqlite(db) => db.reserve.require_room().await.is_ok(),
            Database::Postgres(_) => true,
        }
    }

    async fn value(&self, key: &Key) -> StoreResult<Option<Arc<[u8]>>> {
        Ok(self.db.rows::<(Vec<u8>,)>(by_key("SELECT data", key)).await?.pop().map(|(data,)| data.into()))
    }

    async fn job_bytes(&self, job: &str) -> StoreResult<u64> {
        let text = "SELECT coalesce(sum(octet_length(key) + length(data)), 0) FROM job_values WHERE job = $1";
        self.db.count(sql!(text, job)).await
    }

    async fn policy_findings(&self, cluster: &str, policy: &str) -> StoreResult<Vec<FindingRecord>> {
        let text = format!(
            "SELECT data FROM findings WHERE cluster = $1 AND resolved_ms IS NULL AND $2 IN (SELECT value FROM {})",
            self.db.dialect().items_of("policies")
        );
        self.db.records(sql!(text, cluster, policy)).await
    }

    async fn recover(&self) -> StoreResult<Recovered> {
        let db = &self.db;
        let mut meta: BTreeMap<String, String> =
            db.rows(sql!("SELECT key, value FROM meta")).await?.into_iter().collect();
        let components = db.rows::<(String,)>(sql!("SELECT digest FROM components")).await?;
        let mut recovered = Recovered {
            instance: meta.remove("instance").unwrap_or_default(),
            restored: meta.contains_key("restored"),
            last_run: db.rows(last_run(db.dialect())).await?.pop().map_or(0, |(id,)| id),
            runs: self.live_runs().await?,
            components: components.into_iter().map(|(digest,)| digest).collect(),
            ..Recovered::default()
        };
        for (cluster, data) in db.rows::<(String, String)>(sql!("SELECT cluster, data FROM leases")).await? {
            recovered.leases.push((cluster, from_str(&data)?));
        }
        for (name, data) in db.rows::<(String, String)>(sql!("SELECT name, data FROM clusters")).await? {
            recovered.clusters.insert(name, from_str(&data)?);
        }
        for (job, schedule, until_ms) in db.rows(sql!("SELECT job, schedule, until_ms FROM slots")).await? {
            recovered
                .slots
                .insert(job, (schedule, Timestamp::from_timestamp_millis(until_ms).unwrap_or_default()));
        }
        Ok(recovered)
    }
}

impl SqlStore {
    async fn live_runs(&self) -> StoreResult<Vec<LiveRun>> {
        let live = sql!(
            "SELECT id, spec, status,
                    (SELECT coalesce(max(seq), 0) FROM actions WHERE run = id),
                    (SELECT coalesce(max(seq), 0) FROM events WHERE run = id)
             FROM runs WHERE id IN (SELECT id FROM runs WHERE finished_ms IS NULL UNION SELECT run FROM leases)"
        );
        let mut runs = BTreeMap::new();
        for (id, spec, status, action, event) in self.db.rows::<(i64, String, String, i64, i64)>(live).await?
        {
            let (last_action, last_event) = (action.unsigned_abs(), event.unsigned_abs());
            runs.insert(
                RunId(id),
                LiveRun { last_action, last_event, ..LiveRun::new(parse_run((id, spec, status))?) },
            );
        }
        let open = |table: &str, index: &str, test: &str| {
            let index = self.db.dialect().indexed_by(index);
            let text = format!("SELECT run, data FROM {table} {index} WHERE {test} ORDER BY run, seq");
            self.db.rows::<(i64, String)>(sql!(text))
        };
        for (run, data) in open("actions", "actions_unsettled", "NOT settled").await? {
            if let Some(live) = runs.get_mut(&RunId(run)) {
                live.pending_actions.push(from_str(&data)?);
            }
        }
        for (run, data) in open("moves", "moves_in_flight", "in_flight").await? {
            if let Some(live) = runs.get_mut(&RunId(run)) {
                live.moves_in_flight.push(from_str(&data)?);
            }
        }
        Ok(runs.into_values().collect())
    }
}
