//! Notices that webhooks have yet to accept.

use async_trait::async_trait;
use kastellan_model::Timestamp;
use kastellan_records::{Delivery, Outbox, StoreResult};
use sqlx::{query, query_as};

use crate::SqliteStore;
use crate::error::failed;
use crate::write::Statement;

#[async_trait]
impl Outbox for SqliteStore {
    async fn due_deliveries(&self, now: Timestamp, limit: u32) -> StoreResult<Vec<Delivery>> {
        let sql = "SELECT id, webhook, attempts, data FROM notices WHERE due_ms <= ? ORDER BY id LIMIT ?";
        let rows: Vec<(i64, String, u32, String)> = query_as(sql)
            .bind(now.timestamp_millis())
            .bind(limit)
            .fetch_all(&self.readers)
            .await
            .map_err(failed)?;
        rows.into_iter()
            .map(|(id, webhook, attempts, data)| {
                Ok(Delivery { id, webhook, attempts, notice: serde_json::from_str(&data)? })
            })
            .collect()
    }

    async fn retry_delivery(&self, id: i64, at: Timestamp) -> StoreResult<()> {
        let sql = "UPDATE notices SET attempts = attempts + 1, due_ms = ? WHERE id = ?";
        self.mark_delivery(|| query(sql).bind(at.timestamp_millis()).bind(id)).await
    }

    async fn end_delivery(&self, id: i64) -> StoreResult<()> {
        self.mark_delivery(|| query("DELETE FROM notices WHERE id = ?").bind(id)).await
    }
}

impl SqliteStore {
    /// Also on a full disk, where the notice would otherwise be sent over and over.
    async fn mark_delivery<'q>(&self, mark: impl Fn() -> Statement<'q>) -> StoreResult<()> {
        self.reserve.spend(|| async { mark().execute(&self.writer).await.map(drop).map_err(failed) }).await
    }
}
