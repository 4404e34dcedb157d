//! Finds the replicas in failed log directories that the controller does not know of.
//!
//! A KRaft broker may not report the directory of a replica that a move has added until it restarts. If that
//! directory fails, metadata does not list the replica as offline, and an idle partition keeps it in its ISR.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kastellan_model::{BrokerId, ClusterResult, Metadata, Partition};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::storage;
use crate::link::{Link, View, each_broker};

/// A silent broker holds up a read of metadata for no longer than this.
const ANSWER_TIME: Duration = Duration::from_secs(3);
const RECHECK_TIME: Duration = Duration::from_secs(5);
/// A broker with one directory dies with it, so it is only asked in case it has been given more.
const SINGLE_DIR_RECHECK_TIME: Duration = Duration::from_secs(300);

/// For each broker: whether it has a failed directory, and when to ask it again.
#[derive(Default)]
pub struct FailedDirs(Mutex<HashMap<BrokerId, (bool, Instant)>>);

impl FailedDirs {
    async fn on(&self, link: &Link, broker: BrokerId, address: &str) -> bool {
        let known = self.0.lock().get(&broker).copied();
        if let Some((failed, _)) = known.filter(|(_, due)| Instant::now() < *due) {
            return failed;
        }
        let (failed, pause) =
            match timeout(ANSWER_TIME, storage::dirs(link, broker, address, Some(&[]))).await {
                Ok(Ok(dirs)) if dirs.len() == 1 => (false, SINGLE_DIR_RECHECK_TIME),
                Ok(Ok(dirs)) => (dirs.iter().any(|dir| !dir.error_code.is_ok()), RECHECK_TIME),
                _ => (known.is_some_and(|(failed, _)| failed), RECHECK_TIME),
            };
        self.0.lock().insert(broker, (failed, Instant::now() + pause));
        failed
    }
}

pub async fn mark(link: &Link, view: &View, metadata: &mut Metadata) -> ClusterResult<()> {
    let partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
    let holders: &HashSet<BrokerId> =
        &partitions.flat_map(|partition| partition.replicas.iter().copied()).collect();
    let answers = each_broker(view, |broker, address| async move {
        if !holders.contains(&broker) || !link.failed_dirs.on(link, broker, address).await {
            return Ok(None);
        }
        let dirs = storage::dirs(link, broker, address, None).await?;
        Ok(dirs.iter().any(|dir| !dir.error_code.is_ok()).then_some(dirs))
    });
    for (broker, dirs) in answers.await {
        let Some(dirs) = dirs? else { continue };
        let mut held = HashSet::new();
        for topic in dirs.iter().flat_map(|dir| &dir.topics) {
            let current = topic.partitions.iter().filter(|log| !log.is_future_key);
            held.extend(current.map(|log| (&*topic.name, log.partition_index)));
        }
        for topic in metadata.topics.iter_mut().map(Arc::make_mut) {
            for partition in
                topic.partitions.iter_mut().filter(|it| !held.contains(&(&*topic.name, it.index)))
            {
                lose(partition, broker);
            }
        }
    }
    Ok(())
}

/// A replica that is being added may just have no log yet.
fn lose(partition: &mut Partition, broker: BrokerId) {
    if partition.originals().contains(&broker) && !partition.offline.contains(&broker) {
        partition.offline.push(broker);
        partition.isr.retain(|id| *id != broker);
        partition.leader = partition.leader.filter(|leader| *leader != broker);
    }
}
