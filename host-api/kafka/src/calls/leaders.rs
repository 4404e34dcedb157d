//! Elects partitions' leaders.

use std::collections::{BTreeSet, HashMap};

use kastellan_model::{ClusterResult, Outcomes, PartitionId};
use krafka::__private::protocol::{ElectLeadersRequest, ElectLeadersTopicPartitions, ElectionType};
use krafka::error::ErrorCode;

use super::{by_topic, in_batches, left_out, metadata};
use crate::link::{Acl, CONTROLLER_TIME_MS, Link, check, confirm};

pub async fn elect(link: &Link, partitions: &[PartitionId]) -> ClusterResult<Outcomes> {
    in_batches(partitions, |batch| elect_batch(link, batch)).await
}

async fn elect_batch(link: &Link, partitions: &[PartitionId]) -> ClusterResult<Outcomes> {
    let acl = Acl::Cluster("Alter");
    let view = link.locate().await?;
    let topics = by_topic(partitions.iter().map(|id| (id, id.partition)));
    let request = ElectLeadersRequest {
        election_type: ElectionType::Preferred,
        topic_partitions: Some(
            topics.map(|(topic, partitions)| ElectLeadersTopicPartitions { topic, partitions }).collect(),
        ),
        timeout_ms: CONTROLLER_TIME_MS,
    };
    let answer = link.send_to_controller(&view, &request).await?;
    check(answer.error_code, None, acl, || "elect leaders".into())?;
    let mut answers = HashMap::new();
    for topic in &answer.replica_election_results {
        answers.extend(
            topic.partition_results.iter().map(|result| ((&*topic.topic, result.partition_id), result)),
        );
    }
    let mut outcomes = Outcomes::new();
    for id in partitions {
        outcomes.push(match answers.get(&(&*id.topic, id.partition)) {
            None => Err(left_out(id)),
            Some(result) if result.error_code == ErrorCode::ElectionNotNeeded => Ok(()),
            Some(result) => check(result.error_code, result.error_message.as_deref(), acl, || {
                format!("elect the preferred leader of {id}")
            }),
        });
    }
    let topics: &BTreeSet<&str> = &partitions.iter().map(|id| &*id.topic).collect();
    let name = |at: usize| format!("the election for {}", partitions[at]);
    confirm(view.addresses(), &mut outcomes, name, |address| async move {
        let known = metadata::ask(link, address, Some(topics)).await?;
        let led =
            |id| known.partition(id).is_some_and(|shown| shown.leader.as_ref() == shown.replicas.first());
        Ok(partitions.iter().map(led).collect())
    })
    .await;
    Ok(outcomes)
}
