//! The sampler's history: blocks of bytes that only it can read, by series and time.

use async_trait::async_trait;
use kastellan_records::{SampleBlock, Samples, StoreResult};
use sqlx::{query, query_as};

use crate::SqliteStore;
use crate::error::failed;

/// The journal shares the one writer, so a long write is cut into transactions of this many blocks.
const BLOCKS_PER_TRANSACTION: usize = 1_000;

/// The text that sorts after every series that begins with `prefix`.
fn after(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}

#[async_trait]
impl Samples for SqliteStore {
    async fn put_samples(&self, cluster: &str, blocks: &[SampleBlock]) -> StoreResult<()> {
        self.reserve.spare(self.write_samples(cluster, blocks)).await
    }

    async fn samples(&self, cluster: &str, series: &str, from_ms: i64) -> StoreResult<Vec<SampleBlock>> {
        self.samples_between(cluster, series, series, from_ms).await
    }

    async fn samples_under(
        &self,
        cluster: &str,
        prefix: &str,
        from_ms: i64,
    ) -> StoreResult<Vec<SampleBlock>> {
        self.samples_between(cluster, prefix, &after(prefix), from_ms).await
    }

    async fn prune_samples(&self, cluster: &str, prefix: &str, before_ms: i64) -> StoreResult<()> {
        let sql = "DELETE FROM samples WHERE cluster = ? AND series BETWEEN ? AND ? AND start_ms < ?";
        query(sql)
            .bind(cluster)
            .bind(prefix)
            .bind(after(prefix))
            .bind(before_ms)
            .execute(&self.writer)
            .await
            .map_err(failed)?;
        Ok(())
    }
}

impl SqliteStore {
    async fn write_samples(&self, cluster: &str, blocks: &[SampleBlock]) -> StoreResult<()> {
        let sql = "INSERT INTO samples (cluster, series, start_ms, data) VALUES (?, ?, ?, ?)
                   ON CONFLICT (cluster, series, start_ms) DO UPDATE SET data = excluded.data";
        for blocks in blocks.chunks(BLOCKS_PER_TRANSACTION) {
            let mut transaction = self.writer.begin().await.map_err(failed)?;
            for SampleBlock { series, start_ms, data } in blocks {
                query(sql)
                    .bind(cluster)
                    .bind(series)
                    .bind(start_ms)
                    .bind(data)
                    .execute(&mut *transaction)
                    .await
                    .map_err(failed)?;
            }
            transaction.commit().await.map_err(failed)?;
        }
        Ok(())
    }

    async fn samples_between(
        &self,
        cluster: &str,
        first: &str,
        last: &str,
        from_ms: i64,
    ) -> StoreResult<Vec<SampleBlock>> {
        let sql = "SELECT series, start_ms, data FROM samples
                   WHERE cluster = ? AND series BETWEEN ? AND ? AND start_ms >= ? ORDER BY series, start_ms";
        let rows: Vec<(String, i64, Vec<u8>)> = query_as(sql)
            .bind(cluster)
            .bind(first)
            .bind(last)
            .bind(from_ms)
            .fetch_all(&self.readers)
            .await
            .map_err(failed)?;
        Ok(rows.into_iter().map(|(series, start_ms, data)| SampleBlock { series, start_ms, data }).collect())
    }
}
