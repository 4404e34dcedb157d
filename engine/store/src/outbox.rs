//! Notices that webhooks have yet to accept.

use async_trait::async_trait;
use kastellan_model::Timestamp;
use kastellan_records::{Backlog, Delivery, Outbox, StoreResult};

use crate::database::{SqlStore, WhenFull};
use crate::sql::sql;

/// A delivery is marked on a full disk too, where its notice would otherwise be sent over and over.
#[async_trait]
impl Outbox for SqlStore {
    async fn due_deliveries(&self, now: Timestamp, limit: u32) -> StoreResult<Vec<Delivery>> {
        let text = "SELECT id, webhook, attempts, data FROM notices WHERE due_ms <= $1 ORDER BY id LIMIT $2";
        let delivery = |(id, webhook, attempts, data): (i64, String, i64, String)| {
            let attempts = attempts.try_into().unwrap_or(u32::MAX);
            Ok(Delivery { id, webhook, attempts, notice: serde_json::from_str(&data)? })
        };
        self.db.rows(sql!(text, now.timestamp_millis(), limit)).await?.into_iter().map(delivery).collect()
    }

    async fn retry_delivery(&self, id: i64, at: Timestamp) -> StoreResult<()> {
        let text = "UPDATE notices SET attempts = attempts + 1, due_ms = $1 WHERE id = $2";
        self.db.execute(sql!(text, at.timestamp_millis(), id), WhenFull::UseReserve).await.map(drop)
    }

    async fn backlogs(&self) -> StoreResult<Vec<Backlog>> {
        let text = "SELECT webhook, COUNT(*), MAX(attempts) FROM notices GROUP BY webhook ORDER BY webhook";
        let backlog = |(webhook, notices, attempts): (String, i64, i64)| Backlog {
            webhook,
            notices: notices.unsigned_abs(),
            failed_attempts: attempts.unsigned_abs(),
        };
        Ok(self.db.rows(sql!(text)).await?.into_iter().map(backlog).collect())
    }

    async fn end_delivery(&self, id: i64) -> StoreResult<()> {
        self.db.execute(sql!("DELETE FROM notices WHERE id = $1", id), WhenFull::UseReserve).await.map(drop)
    }
}
