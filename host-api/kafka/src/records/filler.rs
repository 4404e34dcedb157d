//! Gives partitions something to copy.

use kastellan_model::{ClusterError, ClusterResult, PartitionId};
use rdkafka::producer::BaseRecord;

use super::{Clients, deliver};
use crate::link::Link;

const RECORD_BYTES: u64 = 32 << 10;
const RECORDS_AT_ONCE: usize = 256;

pub async fn produce(link: &Link, partitions: &[PartitionId], bytes_each: u64) -> ClusterResult<()> {
    let clients = Clients::new(link, &*link.locate().await?);
    let partitions = partitions.to_vec();
    let work = move || {
        let producer = clients.producer(&[("enable.idempotence", "true"), ("batch.size", "262144")])?;
        let mut noise = vec![0; RECORD_BYTES as usize];
        fastrand::fill(&mut noise);
        let sizes =
            (0..bytes_each).step_by(RECORD_BYTES as usize).map(|at| (bytes_each - at).min(RECORD_BYTES));
        for topic in partitions.chunk_by(|a, b| a.topic == b.topic) {
            let noise = &noise;
            let records = sizes.clone().flat_map(|size| {
                let record = move |id: &'_ PartitionId| (id.partition, &noise[..size as usize]);
                topic.iter().map(record)
            });
            let name = &topic[0].topic;
            let mut records =
                records.map(|(at, value)| BaseRecord::to(name).partition(at).payload(value)).peekable();
            while records.peek().is_some() {
                deliver(&producer, name, records.by_ref().take(RECORDS_AT_ONCE))?;
            }
        }
        Ok(())
    };
    let stopped = |error| Err(ClusterError::Unreachable(format!("the producer stopped: {error}")));
    tokio::task::spawn_blocking(work).await.unwrap_or_else(stopped)
}
