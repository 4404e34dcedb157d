//! A plan, to and from Kafka's reassignment JSON.

pub use kastellan_input::Assignment;
use kastellan_input::Reassignment;
use kastellan_sdk::{BrokerId, Context, PartitionId, Result};
use serde_json::value::RawValue;

use crate::cluster::Partition;
use crate::queue::Entry;

/// The setting is the JSON itself, or a file's text.
pub fn from_setting(setting: &RawValue) -> Result<Vec<Assignment>> {
    let text = serde_json::from_str::<String>(setting.get());
    Ok(text.as_deref().unwrap_or(setting.get()).parse::<Reassignment>().context("plan")?.partitions)
}

/// A file that a policy has stored with the run.
pub fn from_bytes(bytes: &[u8]) -> Result<Vec<Assignment>> {
    Ok(std::str::from_utf8(bytes)?.parse::<Reassignment>()?.partitions)
}

pub fn to_json(partitions: Vec<Assignment>) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Reassignment { partitions })?)
}

pub fn id(assignment: &Assignment) -> PartitionId {
    PartitionId::new(&assignment.topic, assignment.partition)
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
