//! Notices that webhooks have yet to accept.

use kastellan_model::Timestamp;
use sqlx::{query, query_as};

use crate::write::Statement;
use crate::{Notice, Store, StoreResult};

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: i64,
    pub webhook: String,
    pub attempts: u32,
    pub notice: Notice,
}

impl Store {
    /// Oldest first.
    pub async fn due_deliveries(&self, now: Timestamp, limit: u32) -> StoreResult<Vec<Delivery>> {
        let sql = "SELECT id, webhook, attempts, data FROM notices WHERE due_ms <= ? ORDER BY id LIMIT ?";
        let rows: Vec<(i64, String, u32, String)> =
            query_as(sql).bind(now.timestamp_millis()).bind(limit).fetch_all(&self.readers).await?;
        rows.into_iter()
            .map(|(id, webhook, attempts, data)| {
                Ok(Delivery { id, webhook, attempts, notice: serde_json::from_str(&data)? })
            })
            .collect()
    }

    pub async fn retry_delivery(&self, id: i64, at: Timestamp) -> StoreResult<()> {
        let sql = "UPDATE notices SET attempts = attempts + 1, due_ms = ? WHERE id = ?";
        self.mark_delivery(|| query(sql).bind(at.timestamp_millis()).bind(id)).await
    }

    /// It was accepted, or is given up.
    pub async fn end_delivery(&self, id: i64) -> StoreResult<()> {
        self.mark_delivery(|| query("DELETE FROM notices WHERE id = ?").bind(id)).await
    }

    /// Also on a full disk, where the notice would otherwise be sent over and over.
    async fn mark_delivery<'q>(&self, mark: impl Fn() -> Statement<'q>) -> StoreResult<()> {
        self.reserve.spend(|| async { Ok(mark().execute(&self.writer).await.map(drop)?) }).await
    }
}
