//! Starts and cancels moves.

use std::collections::{BTreeSet, HashMap};

use kastellan_model::{ClusterResult, Outcomes, PartitionId, Replicas, show_brokers};
use krafka::__private::protocol::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use krafka::error::ErrorCode;

use super::{by_topic, in_batches, left_out, metadata};
use crate::link::{Acl, CONTROLLER_TIME_MS, Link, View, check, confirm};

const ACL: Acl<'_> = Acl::Cluster("Alter");

type Answers = HashMap<PartitionId, (ErrorCode, Option<String>)>;

pub async fn reassign(link: &Link, targets: &[(PartitionId, Replicas)]) -> ClusterResult<Outcomes> {
    in_batches(targets, |batch| reassign_batch(link, batch)).await
}

async fn reassign_batch(link: &Link, targets: &[(PartitionId, Replicas)]) -> ClusterResult<Outcomes> {
    let view = link.locate().await?;
    let answers = send(link, &view, targets.iter().map(|(id, target)| (id, Some(target))).collect()).await?;
    let mut outcomes = Outcomes::new();
    for (id, target) in targets {
        let result = outcome(&answers, id, || format!("move {id} to {}", show_brokers(target)));
        if result.is_ok() {
            link.recent_moves.forget(id);
        }
        outcomes.push(result);
    }
    // The moves were accepted whatever comes of this read, so its failure only leaves them unconfirmed.
    let running = link.read(|view| async move { metadata::moves(link, &view).await }).await;
    let topics: BTreeSet<&str> = targets.iter().map(|(id, _)| &*id.topic).collect();
    let (running, topics) = (&running, &topics);
    let name = |at: usize| format!("the move of {}", targets[at].0);
    confirm(view.addresses(), &mut outcomes, name, |address| async move {
        let running = running.as_ref().map_err(Clone::clone)?;
        let known = metadata::ask(link, address, Some(topics)).await?;
        let shown = targets.iter().map(|(id, target)| {
            known.partition(id).is_some_and(|shown| {
                shown.replicas == *target
                    || running.get(id).is_some_and(|running| running.replicas == shown.replicas)
            })
        });
        Ok(shown.collect())
    })
    .await;
    Ok(outcomes)
}

pub async fn cancel(link: &Link, partitions: &[PartitionId]) -> ClusterResult<Outcomes> {
    in_batches(partitions, |batch| cancel_batch(link, batch)).await
}

async fn cancel_batch(link: &Link, partitions: &[PartitionId]) -> ClusterResult<Outcomes> {
    let (view, mut running) = link
        .read(|view| async move { metadata::moves(link, &view).await.map(|moves| (view, moves)) })
        .await?;
    let answers = send(link, &view, partitions.iter().map(|id| (id, None)).collect()).await?;
    let is_idle =
        |id: &PartitionId| matches!(answers.get(id), Some((ErrorCode::NoReassignmentInProgress, _)));
    // In ZooKeeper mode, that is also the answer for a partition that does not exist.
    let idle: BTreeSet<&str> = partitions.iter().filter(|id| is_idle(id)).map(|id| &*id.topic).collect();
    let known = if idle.is_empty() { None } else { metadata::ask(link, &view.home, Some(&idle)).await.ok() };
    let mut outcomes = Outcomes::new();
    for id in partitions {
        let action = || format!("cancel the move of {id}");
        let result = outcome(&answers, id, action);
        if is_idle(id) {
            running.remove(id);
            let missing = known.as_ref().is_some_and(|known| known.partition(id).is_none());
            outcomes.push(if missing {
                check(ErrorCode::UnknownTopicOrPartition, None, ACL, action)
            } else {
                Ok(())
            });
            continue;
        }
        outcomes.push(result);
    }
    let topics: BTreeSet<&str> = partitions.iter().map(|id| &*id.topic).collect();
    let (running, topics) = (&running, &topics);
    let name = |at: usize| format!("cancelling the move of {}", partitions[at]);
    confirm(view.addresses(), &mut outcomes, name, |address| async move {
        let known = metadata::ask(link, address, Some(topics)).await?;
        // A move that has just finished is waited for as well, so that the next read tells it from a cancel.
        let unfinished = link.recent_moves.still_running(link.recent_moves.unfinished_in(&known));
        let shown = partitions.iter().map(|id| match (running.get(id), known.partition(id)) {
            (Some(cancelled), Some(shown)) => {
                cancelled.adding.iter().all(|new| !shown.replicas.contains(new))
            }
            _ => !unfinished.contains_key(id),
        });
        Ok(shown.collect())
    })
    .await;
    for (id, _) in partitions.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok()) {
        link.recent_moves.forget(id);
    }
    Ok(outcomes)
}

/// No target cancels.
async fn send(
    link: &Link,
    view: &View,
    targets: Vec<(&PartitionId, Option<&Replicas>)>,
) -> ClusterResult<Answers> {
    let partitions = targets.into_iter().map(|(id, target)| {
        let replicas = target.map(|target| target.iter().map(|broker| broker.0).collect());
        (id, ReassignablePartition { partition_index: id.partition, replicas })
    });
    let request = AlterPartitionReassignmentsRequest {
        timeout_ms: CONTROLLER_TIME_MS,
        // Kafka 3 has no other choice. The guardrails refuse a change that nobody asked for.
        allow_replication_factor_change: true,
        topics: by_topic(partitions)
            .map(|(name, partitions)| ReassignableTopic { name, partitions })
            .collect(),
    };
    let answer = link.send_to_controller(view, &request).await?;
    check(answer.error_code, answer.error_message.as_deref(), ACL, || "start or cancel moves".into())?;
    let mut answers = Answers::new();
    for topic in answer.responses {
        for partition in topic.partitions {
            let id = PartitionId::new(topic.name.as_str(), partition.partition_index);
            answers.insert(id, (partition.error_code, partition.error_message));
        }
    }
    Ok(answers)
}

fn outcome(answers: &Answers, id: &PartitionId, action: impl FnOnce() -> String) -> ClusterResult<()> {
    let (code, message) = answers.get(id).ok_or_else(|| left_out(id))?;
    check(*code, message.as_deref(), ACL, action)
}
