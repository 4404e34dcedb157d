//! Reads eligible leader replicas (ELR), which a Metadata answer leaves out.

use std::collections::HashMap;
use std::sync::Arc;

use kastellan_model::{BrokerId, ClusterError, ClusterResult, Metadata, Partition, PartitionId, Replicas};
use krafka::__private::protocol::{DescribeTopicPartitionsCursor, DescribeTopicPartitionsRequest};
use krafka::error::ErrorCode;

use crate::link::{Acl, Link, check};

const TOPICS_PER_REQUEST: usize = 500;

/// An eligible replica is outside the ISR, so a healthy cluster is asked nothing.
fn may_have_some(partition: &Partition) -> bool {
    partition.isr.len() < partition.replicas.len()
}

pub async fn add(link: &Link, address: &str, metadata: &mut Metadata) -> ClusterResult<()> {
    let wanted = metadata.partitions().filter(|(_, partition)| may_have_some(partition));
    let wanted: Vec<PartitionId> = wanted.map(|(id, _)| id).collect();
    let found = match read(link, address, &wanted).await {
        // A Kafka without the call has no ELR either.
        Err(ClusterError::Unsupported(_)) => return Ok(()),
        found => found?,
    };
    if found.is_empty() {
        return Ok(());
    }
    for topic in metadata.topics.iter_mut().map(Arc::make_mut) {
        for partition in &mut topic.partitions {
            if let Some(eligible) = found.get(&PartitionId::new(topic.name.clone(), partition.index)) {
                partition.eligible =
                    eligible.iter().copied().filter(|id| !partition.isr.contains(id)).collect();
            }
        }
    }
    Ok(())
}

/// `wanted` is sorted, as Kafka's pages are. Each page starts at the first partition that is still wanted.
async fn read(
    link: &Link,
    address: &str,
    mut wanted: &[PartitionId],
) -> ClusterResult<HashMap<PartitionId, Replicas>> {
    let mut found = HashMap::new();
    while let Some(first) = wanted.first() {
        let topics: Vec<_> = wanted.chunk_by(|a, b| a.topic == b.topic).take(TOPICS_PER_REQUEST).collect();
        let mut request =
            DescribeTopicPartitionsRequest::new(topics.iter().map(|ids| ids[0].topic.to_string()).collect());
        request.cursor = Some(DescribeTopicPartitionsCursor {
            topic_name: first.topic.to_string(),
            partition_index: first.partition,
        });
        let answer = link.send(address, &request).await?;
        for topic in answer.topics {
            let name = topic.name.unwrap_or_default();
            if topic.error_code != ErrorCode::UnknownTopicOrPartition {
                check(topic.error_code, None, Acl::Topic("Describe", &name), || {
                    format!("read the eligible leader replicas of topic {name}")
                })?;
            }
            for partition in topic.partitions {
                let listed = [partition.eligible_leader_replicas, partition.last_known_elr];
                let mut eligible: Replicas = listed.into_iter().flatten().flatten().map(BrokerId).collect();
                eligible.sort_unstable();
                eligible.dedup();
                if !eligible.is_empty() {
                    found.insert(PartitionId::new(name.as_str(), partition.partition_index), eligible);
                }
            }
        }
        let served = match answer.next_cursor {
            Some(next) => {
                let next = PartitionId::new(next.topic_name, next.partition_index);
                wanted.partition_point(|id| *id < next)
            }
            None => topics.iter().map(|ids| ids.len()).sum(),
        };
        if served == 0 {
            return Err(super::left_out(first));
        }
        wanted = &wanted[served..];
    }
    Ok(found)
}
