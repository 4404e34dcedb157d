//! Deletes records from the front of partitions, with one request to each leader.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::future::join_all;
use kastellan_model::{BrokerId, ClusterError, ClusterResult, Outcomes, PartitionId, Scope};
use krafka::__private::protocol::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic, DescribeTopicPartitionsRequest,
};
use krafka::error::ErrorCode;

use super::{by_topic, in_batches, leader_of, left_out, metadata, offsets};
use crate::link::{Acl, Link, View, check, confirm};

/// The leader deletes at once, and then waits this long for its followers to say that they have.
const FOLLOWER_TIME_MS: i32 = 2_000;

type Cut = (PartitionId, i64);

pub async fn delete(link: &Link, cuts: &[Cut]) -> ClusterResult<Outcomes> {
    let mut named = HashSet::new();
    if let Some((twice, _)) = cuts.iter().find(|(id, _)| !named.insert(id)) {
        return Err(ClusterError::Refused(format!("one call deletes records of {twice} twice")));
    }
    in_batches(cuts, |batch| delete_batch(link, batch)).await
}

pub async fn check_acl(link: &Link, topic: &str) -> ClusterResult<()> {
    const DELETE_BIT: i32 = 1 << 6;
    let request = &DescribeTopicPartitionsRequest::new(vec![topic.to_owned()]);
    let answer = match link.read(|view| async move { link.send(&view.home, request).await }).await {
        // A Kafka without the call tells only when it is asked to delete.
        Err(ClusterError::Unsupported(_)) => return Ok(()),
        answer => answer?,
    };
    // A negative set of operations means that the broker has not worked it out.
    let allowed =
        answer.topics.iter().filter(|it| it.error_code.is_ok()).map(|it| it.topic_authorized_operations);
    if allowed.filter(|&bits| bits >= 0).all(|bits| bits & DELETE_BIT != 0) {
        return Ok(());
    }
    let action = || format!("delete records of topic {topic}");
    check(ErrorCode::TopicAuthorizationFailed, None, Acl::Topic("Delete", topic), action)
}

fn action((id, offset): &Cut) -> String {
    format!("delete the records of {id} below offset {offset}")
}

async fn delete_batch(link: &Link, cuts: &[Cut]) -> ClusterResult<Outcomes> {
    let ids: &Vec<PartitionId> = &cuts.iter().map(|(id, _)| id.clone()).collect();
    let located = link.read(|view| async move {
        metadata::layout(link, &view, Scope::Partitions(ids)).await.map(|layout| (view, layout))
    });
    let (view, layout) = &located.await?;
    let mut outcomes = vec![Ok(()); cuts.len()];
    let mut led: BTreeMap<BrokerId, Vec<usize>> = BTreeMap::new();
    for (at, cut) in cuts.iter().enumerate() {
        match leader_of(layout, &cut.0, || action(cut)) {
            Ok(leader) => led.entry(leader).or_default().push(at),
            Err(error) => outcomes[at] = Err(error),
        }
    }
    let writes = led.into_iter().map(|(leader, places)| async move {
        let own: Vec<&Cut> = places.iter().map(|&at| &cuts[at]).collect();
        let written = delete_at(link, view, leader, &own).await;
        (places, written.unwrap_or_else(|error| vec![Err(error); own.len()]))
    });
    for (places, written) in join_all(writes.collect::<Vec<_>>()).await {
        for (at, outcome) in places.into_iter().zip(written) {
            outcomes[at] = outcome;
        }
    }
    Ok(outcomes)
}

async fn delete_at(link: &Link, view: &View, leader: BrokerId, cuts: &[&Cut]) -> ClusterResult<Outcomes> {
    let address = view.address(leader)?;
    // To Kafka, offset -1 stands for every record.
    let partitions = cuts.iter().map(|(id, offset)| {
        (id, DeleteRecordsPartition { partition_index: id.partition, offset: *offset.max(&0) })
    });
    let topics = by_topic(partitions).map(|(name, partitions)| DeleteRecordsTopic { name, partitions });
    let request = DeleteRecordsRequest { topics: topics.collect(), timeout_ms: FOLLOWER_TIME_MS };
    let answer = link.send(address, &request).await?;
    let mut codes = HashMap::new();
    for topic in &answer.topics {
        codes.extend(topic.partitions.iter().map(|it| ((&*topic.name, it.partition_index), it.error_code)));
    }
    let mut outcomes = Outcomes::new();
    for cut @ (id, _) in cuts {
        let code = codes.get(&(&*id.topic, id.partition)).ok_or_else(|| left_out(id));
        outcomes.push(code.and_then(|&code| outcome(code, cut)));
    }
    let ids: &Vec<PartitionId> = &cuts.iter().map(|(id, _)| id.clone()).collect();
    let name = |at: usize| format!("deleting records of {}", ids[at]);
    confirm(vec![address], &mut outcomes, name, |address| async move {
        let starts = offsets::starts(link, address, ids).await?;
        Ok(cuts.iter().map(|(id, offset)| starts.get(id).is_some_and(|start| start >= offset)).collect())
    })
    .await;
    Ok(outcomes)
}

fn outcome(code: ErrorCode, cut: &Cut) -> ClusterResult<()> {
    let cause = match code {
        // A follower is slow or dead. Reading back tells whether the leader has deleted.
        ErrorCode::RequestTimedOut => return Ok(()),
        ErrorCode::OffsetOutOfRange => "that is past its high watermark",
        ErrorCode::PolicyViolation => "its topic's cleanup.policy does not include delete",
        ErrorCode::InvalidTopic => "its topic is one of Kafka's own",
        code => return check(code, None, Acl::Topic("Delete", &cut.0.topic), || action(cut)),
    };
    Err(ClusterError::Refused(format!("cannot {}: {cause}", action(cut))))
}
