//! The sampler's history: blocks of bytes that only it can read, by series and time.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use kastellan_records::{SampleBlock, Samples, StoreResult};

use crate::database::{Database, SqlStore, WhenFull, Work};
use crate::sql::{Sql, sql, values};

/// The journal shares the one writer, so a long write is cut into transactions of this many blocks.
const BLOCKS_PER_TRANSACTION: usize = 1_024;

/// The text that sorts after every series that begins with `prefix`.
fn after(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}

#[async_trait]
impl Samples for SqlStore {
    fn takes_samples(&self) -> bool {
        !matches!(&*self.db, Database::Postgres(db) if db.term.is_none())
    }

    async fn put_samples(&self, cluster: &str, blocks: &[SampleBlock]) -> StoreResult<()> {
        let row =
            |it: &SampleBlock| values![cluster, &it.series, it.start_ms, Arc::<[u8]>::from(&it.data[..])];
        let tail = "ON CONFLICT (cluster, series, start_ms) DO UPDATE SET data = excluded.data";
        // Each key once, and in the order of the index.
        let blocks: BTreeMap<_, _> = blocks.iter().map(|it| ((&it.series, it.start_ms), it)).collect();
        for blocks in Vec::from_iter(blocks.into_values()).chunks(BLOCKS_PER_TRANSACTION) {
            let statements =
                Sql::batches("INSERT INTO samples", blocks.iter().copied().map(row).collect(), tail);
            self.db.transact(Work::Statements(&statements), WhenFull::Refuse).await?;
        }
        Ok(())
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
        let text = "DELETE FROM samples WHERE cluster = $1 AND series BETWEEN $2 AND $3 AND start_ms < $4";
        self.db.execute(sql!(text, cluster, prefix, after(prefix), before_ms), WhenFull::Try).await.map(drop)
    }
}

impl SqlStore {
    async fn samples_between(
        &self,
        cluster: &str,
        first: &str,
        last: &str,
        from_ms: i64,
    ) -> StoreResult<Vec<SampleBlock>> {
        let text = "SELECT series, start_ms, data FROM samples
                    WHERE cluster = $1 AND series BETWEEN $2 AND $3 AND start_ms >= $4 ORDER BY series, start_ms";
        let block = |(series, start_ms, data)| SampleBlock {
            series: self.db.dialect().unescape(series),
            start_ms,
            data,
        };
        Ok(self.db.rows(sql!(text, cluster, first, last, from_ms)).await?.into_iter().map(block).collect())
    }
}
