//! Reads the brokers' log directories, and moves replicas between them.

use std::collections::HashSet;

use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, LogDir, PartitionId, ReplicaLog, Scope, Storage,
};
use krafka::__private::protocol::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic, AlterReplicaLogDirsRequest, DescribableLogDirTopic,
    DescribeLogDirsRequest, DescribeLogDirsResult,
};
use krafka::error::ErrorCode;

use super::{by_topic, could_be_topic, left_out, metadata};
use crate::link::{Acl, Link, check, confirm, each_broker};

pub async fn read(link: &Link, scope: Scope<'_>) -> ClusterResult<Storage> {
    link.read(|view| async move {
        let wanted: Option<Vec<PartitionId>> = match scope {
            Scope::All => None,
            Scope::Nothing => Some(Vec::new()),
            Scope::Partitions(ids) => {
                Some(ids.iter().filter(|id| could_be_topic(&id.topic)).cloned().collect())
            }
            scope => {
                Some(metadata::layout(link, &view, scope).await?.partitions().map(|(id, _)| id).collect())
            }
        };
        let request = &request(wanted.as_deref());
        let mut storage = Storage::default();
        let mut silence = None;
        for (broker, dirs) in
            each_broker(&view, |broker, address| describe(link, broker, address, request)).await
        {
            match dirs {
                Ok(dirs) => add(&mut storage, broker, dirs),
                Err(error @ ClusterError::Unreachable(_)) => silence = Some(error),
                Err(error) => return Err(error),
            }
        }
        if let Some(error) = silence.filter(|_| storage.dirs.is_empty()) {
            return Err(error);
        }
        for logs in storage.topics.values_mut() {
            logs.sort_unstable_by_key(|log| (log.partition, log.broker, log.future));
        }
        Ok(storage)
    })
    .await
}

fn request(partitions: Option<&[PartitionId]>) -> DescribeLogDirsRequest {
    let topics = partitions.map(|ids| {
        let once: HashSet<&PartitionId> = ids.iter().collect();
        let topics = by_topic(once.into_iter().map(|id| (id, id.partition)));
        topics.map(|(topic, partitions)| DescribableLogDirTopic { topic, partitions }).collect()
    });
    DescribeLogDirsRequest { topics }
}

/// One broker's directories, with the logs of these partitions or of all.
pub async fn dirs(
    link: &Link,
    broker: BrokerId,
    address: &str,
    partitions: Option<&[PartitionId]>,
) -> ClusterResult<Vec<DescribeLogDirsResult>> {
    describe(link, broker, address, &request(partitions)).await
}

async fn describe(
    link: &Link,
    broker: BrokerId,
    address: &str,
    request: &DescribeLogDirsRequest,
) -> ClusterResult<Vec<DescribeLogDirsResult>> {
    let answer = link.send(address, request).await?;
    // Older brokers deny the request by listing no directory.
    let denied = answer.error_code.is_ok() && answer.results.is_empty();
    let code = if denied { ErrorCode::ClusterAuthorizationFailed } else { answer.error_code };
    check(code, None, Acl::Cluster("Describe"), || format!("read the log directories of broker {broker}"))?;
    Ok(answer.results)
}

fn add(storage: &mut Storage, broker: BrokerId, mut dirs: Vec<DescribeLogDirsResult>) {
    dirs.sort_unstable_by(|a, b| a.log_dir.cmp(&b.log_dir));
    for found in dirs {
        let dir = storage.dirs.len() as u32;
        storage.dirs.push(LogDir {
            broker,
            path: found.log_dir,
            total_bytes: found.total_bytes.try_into().ok(),
            usable_bytes: found.usable_bytes.try_into().ok(),
            offline: !found.error_code.is_ok(),
            cordoned: found.is_cordoned,
        });
        for topic in found.topics.into_iter().filter(|topic| !topic.partitions.is_empty()) {
            let logs = topic.partitions.iter().filter_map(|log| {
                let bytes = log.partition_size.try_into().ok()?;
                Some(ReplicaLog {
                    partition: log.partition_index,
                    broker,
                    dir,
                    bytes,
                    future: log.is_future_key,
                })
            });
            storage.topics.entry(topic.name.into()).or_default().extend(logs);
        }
    }
}

pub async fn set_log_dir(link: &Link, id: &PartitionId, broker: BrokerId, dir: &str) -> ClusterResult<()> {
    let action = || format!("put {id} in {dir} on broker {broker}");
    let acl = Acl::Cluster("Alter");
    let view = link.locate().await?;
    let address = view.address(broker)?;
    let ids = std::slice::from_ref(id);
    if metadata::layout(link, &view, Scope::Partitions(ids)).await?.partition(id).is_none() {
        return check(ErrorCode::UnknownTopicOrPartition, None, acl, action);
    }
    let topics = vec![AlterReplicaLogDirTopic { name: id.topic.to_string(), partitions: vec![id.partition] }];
    let alter =
        AlterReplicaLogDirsRequest { dirs: vec![AlterReplicaLogDir { path: dir.to_owned(), topics }] };
    let answer = link.send(address, &alter).await?;
    let result =
        answer.results.iter().flat_map(|topic| &topic.partitions).next().ok_or_else(|| left_out(id))?;
    // The broker has no such replica yet, and remembers where to create it.
    if result.error_code == ErrorCode::ReplicaNotAvailable {
        return Ok(());
    }
    let mut outcomes = vec![check(result.error_code, None, acl, action)];
    let name = |_| format!("the move of {id} to {dir}");
    confirm(vec![address], &mut outcomes, name, |address| async move {
        let dirs = dirs(link, broker, address, Some(ids)).await?;
        let mut holding =
            dirs.iter().filter(|found| found.topics.iter().any(|topic| !topic.partitions.is_empty()));
        Ok(vec![holding.any(|found| found.log_dir.trim_end_matches('/') == dir.trim_end_matches('/'))])
    })
    .await;
    outcomes.into_iter().collect()
}
