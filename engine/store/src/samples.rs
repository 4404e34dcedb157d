//! The sampler's history: blocks of bytes that only it can read, by series and time.

use sqlx::{query, query_as};

use crate::{Store, StoreResult};

/// The journal shares the one writer, so a long write is cut into transactions of this many blocks.
const BLOCKS_PER_TRANSACTION: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SampleBlock {
    pub series: String,
    pub start_ms: i64,
    pub data: Vec<u8>,
}

/// The text that sorts after every series that begins with `prefix`.
fn after(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}

impl Store {
    /// Replaces any block of the same series and start. After a failure, some may have been written.
    pub async fn put_samples(&self, cluster: &str, blocks: &[SampleBlock]) -> StoreResult<()> {
        self.reserve.spare(self.write_samples(cluster, blocks)).await
    }

    async fn write_samples(&self, cluster: &str, blocks: &[SampleBlock]) -> StoreResult<()> {
        let sql = "INSERT INTO samples (cluster, series, start_ms, data) VALUES (?, ?, ?, ?)
                   ON CONFLICT (cluster, series, start_ms) DO UPDATE SET data = excluded.data";
        for blocks in blocks.chunks(BLOCKS_PER_TRANSACTION) {
            let mut transaction = self.writer.begin().await?;
            for SampleBlock { series, start_ms, data } in blocks {
                query(sql)
                    .bind(cluster)
                    .bind(series)
                    .bind(start_ms)
                    .bind(data)
                    .execute(&mut *transaction)
                    .await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }

    /// One series' blocks that start at or after `from_ms`, oldest first.
    pub async fn samples(&self, cluster: &str, series: &str, from_ms: i64) -> StoreResult<Vec<SampleBlock>> {
        self.samples_between(cluster, series, series, from_ms).await
    }

    /// The same, for every series that begins with `prefix`.
    pub async fn samples_under(
        &self,
        cluster: &str,
        prefix: &str,
        from_ms: i64,
    ) -> StoreResult<Vec<SampleBlock>> {
        self.samples_between(cluster, prefix, &after(prefix), from_ms).await
    }

    /// Deletes the blocks that start before `before_ms`, of every series that begins with `prefix`.
    pub async fn prune_samples(&self, cluster: &str, prefix: &str, before_ms: i64) -> StoreResult<()> {
        let sql = "DELETE FROM samples WHERE cluster = ? AND series BETWEEN ? AND ? AND start_ms < ?";
        query(sql)
            .bind(cluster)
            .bind(prefix)
            .bind(after(prefix))
            .bind(before_ms)
            .execute(&self.writer)
            .await?;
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
        let rows: Vec<(String, i64, Vec<u8>)> =
            query_as(sql).bind(cluster).bind(first).bind(last).bind(from_ms).fetch_all(&self.readers).await?;
        Ok(rows.into_iter().map(|(series, start_ms, data)| SampleBlock { series, start_ms, data }).collect())
    }
}
