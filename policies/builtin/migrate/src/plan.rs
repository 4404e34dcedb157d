//! A plan, to and from Kafka's reassignment JSON.

use kastellan_input::{kafka, text};
use kastellan_sdk::{BrokerId, Context, PartitionId, Result};
use serde_json::value::RawValue;

use crate::cluster::Partition;
use crate::queue::Entry;

const ANY_DIR: &str = "any";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub id: PartitionId,
    pub replicas: Vec<BrokerId>,
    /// For the replicas whose directory is not `any`.
    pub dirs: Vec<(BrokerId, String)>,
}

/// The setting is the JSON itself, or a file's text.
pub fn from_setting(setting: &RawValue) -> Result<Vec<Assignment>> {
    let text = serde_json::from_str::<String>(setting.get());
    from_bytes(text.as_deref().unwrap_or(setting.get()).as_bytes()).context("plan")
}

pub fn from_bytes(bytes: &[u8]) -> Result<Vec<Assignment>> {
    let file = kafka::parse_reassignment(&text::decode_cow(bytes)?)?;
    let read = |entry: kafka::Assignment| {
        let dirs = entry.replicas.iter().copied().zip(entry.log_dirs.into_iter().flatten());
        let dirs = dirs.filter(|(_, dir)| dir != ANY_DIR).collect();
        Assignment { id: PartitionId::new(entry.topic, entry.partition), replicas: entry.replicas, dirs }
    };
    Ok(file.partitions.into_iter().map(read).collect())
}

pub fn to_json(plan: &[Assignment]) -> Result<Vec<u8>> {
    let write = |Assignment { id, replicas, dirs }: &Assignment| {
        let dir = |broker| {
            dirs.iter().find(|(other, _)| other == broker).map_or(ANY_DIR, |(_, dir)| dir).to_owned()
        };
        let log_dirs = (!dirs.is_empty()).then(|| replicas.iter().map(dir).collect());
        kafka::Assignment {
            topic: id.topic.clone(),
            partition: id.partition,
            replicas: replicas.clone(),
            log_dirs,
        }
    };
    Ok(serde_json::to_vec(&kafka::Reassignment::new(plan.iter().map(write).collect()))?)
}

/// False if the topic was deleted and made again.
pub fn is_same_topic(entry: &Entry, partition: &Partition) -> bool {
    entry.topic_id == partition.topic_id || entry.topic_id.is_empty() || partition.topic_id.is_empty()
}

pub fn is_same_dir(a: &str, b: &str) -> bool {
    a.trim_end_matches('/') == b.trim_end_matches('/')
}

/// Whether the broker's replica is there, and is staying there.
pub fn is_in_dir(partition: &Partition, broker: BrokerId, dir: &str) -> bool {
    let mut logs = partition.logs.iter().filter(|log| log.broker == broker).peekable();
    logs.peek().is_some() && logs.all(|log| !log.future && is_same_dir(&log.dir, dir))
}
