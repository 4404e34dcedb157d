//! Reads partitions' offsets, with one request to each leader.

use std::collections::HashMap;

use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, Metadata, OffsetSpec, PartitionId, Scope, TopicName,
};
use krafka::__private::protocol::{ListOffsetsRequest, ListOffsetsRequestPartition, ListOffsetsRequestTopic};

use super::{by_topic, metadata};
use crate::link::{Link, View, each_broker};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const NO_SUCH_RECORD: i64 = -1;

pub async fn read(
    link: &Link,
    scope: Scope<'_>,
    spec: OffsetSpec,
) -> ClusterResult<HashMap<PartitionId, i64>> {
    link.read(|view| async move {
        let layout = metadata::layout(link, &view, scope).await?;
        from_leaders(link, &view, &layout, spec).await
    })
    .await
}

pub async fn from_leaders(
    link: &Link,
    view: &View,
    layout: &Metadata,
    spec: OffsetSpec,
) -> ClusterResult<HashMap<PartitionId, i64>> {
    let mut led: HashMap<BrokerId, Vec<PartitionId>> = HashMap::new();
    for (id, partition) in layout.partitions() {
        if let Some(leader) = partition.leader {
            led.entry(leader).or_default().push(id);
        }
    }
    let led = &led;
    let answers = each_broker(view, |broker, address| async move {
        let Some(ids) = led.get(&broker) else { return Ok(HashMap::new()) };
        match spec {
            OffsetSpec::Earliest => list(link, address, ids, EARLIEST).await,
            OffsetSpec::Latest => list(link, address, ids, LATEST).await,
            OffsetSpec::At(time) => {
                // The end comes first: a record that arrives between the two is then not skipped.
                let ends = list(link, address, ids, LATEST).await?;
                let mut found = list(link, address, ids, time.timestamp_millis().max(0)).await?;
                for (id, offset) in found.iter_mut().filter(|(_, offset)| **offset == NO_SUCH_RECORD) {
                    *offset = ends.get(id).copied().unwrap_or(NO_SUCH_RECORD);
                }
                Ok(found)
            }
        }
    })
    .await;
    let mut offsets = HashMap::new();
    for (_, answer) in answers {
        match answer {
            Ok(found) => offsets.extend(found.into_iter().filter(|(_, offset)| *offset >= 0)),
            Err(ClusterError::Unreachable(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(offsets)
}

/// Where the logs that one broker leads start.
pub async fn starts(
    link: &Link,
    address: &str,
    ids: &[PartitionId],
) -> ClusterResult<HashMap<PartitionId, i64>> {
    list(link, address, ids, EARLIEST).await
}

async fn list(
    link: &Link,
    address: &str,
    ids: &[PartitionId],
    timestamp: i64,
) -> ClusterResult<HashMap<PartitionId, i64>> {
    let mut partitions = Vec::with_capacity(ids.len());
    for id in ids {
        let partition_index = id.partition;
        partitions
            .push((id, ListOffsetsRequestPartition { partition_index, current_leader_epoch: -1, timestamp }));
    }
    let topics =
        by_topic(partitions).map(|(name, partitions)| ListOffsetsRequestTopic { name, partitions }).collect();
    let request = ListOffsetsRequest { replica_id: -1, isolation_level: 0, topics, timeout_ms: None };
    let mut offsets = HashMap::with_capacity(ids.len());
    for topic in link.send(address, &request).await?.topics {
        let name: TopicName = topic.name.into();
        for found in topic.partitions.iter().filter(|found| found.error_code.is_ok()) {
            offsets.insert(PartitionId::new(name.clone(), found.partition_index), found.offset);
        }
    }
    Ok(offsets)
}
