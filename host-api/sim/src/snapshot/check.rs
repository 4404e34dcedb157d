//! Reads a snapshot file, and refuses one that no cluster could have given.

use std::collections::HashSet;

use kastellan_input::{MAX_REPLICAS, json, text};
use kastellan_model::{BrokerId, show_brokers};

use super::{NO_LEADER, Partition, Records, Snapshot, VERSION};

/// Names the place and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SnapshotError(String);

impl Snapshot {
    /// Takes UTF-8 or UTF-16, comments, and numbers in quotes.
    pub fn parse(bytes: &[u8]) -> Result<Self, SnapshotError> {
        let snapshot: Self = text::decode(bytes)
            .and_then(|text| json::from_str(&text))
            .map_err(|fault| SnapshotError(fault.0))?;
        snapshot.check()?;
        Ok(snapshot)
    }

    /// For a snapshot that did not come through [`Snapshot::parse`].
    pub fn check(&self) -> Result<(), SnapshotError> {
        self.first_fault().map_err(SnapshotError)
    }

    fn first_fault(&self) -> Result<(), String> {
        if self.version != VERSION {
            return Err(format!(
                "version: this release reads snapshots of version {VERSION}, not {}",
                self.version
            ));
        }
        if self.brokers.is_empty() {
            return Err(
                "brokers: a snapshot lists at least one broker; `kastellan snapshot` writes one".to_owned()
            );
        }
        let mut brokers = HashSet::new();
        for (at, broker) in self.brokers.iter().enumerate() {
            if broker.id.0 < 0 {
                return Err(format!("brokers[{at}].id: {} is negative", broker.id));
            }
            if !brokers.insert(broker.id) {
                return Err(format!("brokers[{at}].id: broker {} is listed twice", broker.id));
            }
            if broker.unregistered && broker.alive {
                return Err(format!("brokers[{at}].unregistered: such a broker needs \"alive\": false"));
            }
            let mut paths = HashSet::new();
            if let Some(dir) = broker.log_dirs.iter().find(|dir| !paths.insert(&dir.path)) {
                return Err(format!("brokers[{at}].log_dirs: {:?} is listed twice", dir.path));
            }
            if broker.disk_bytes == Some(0) {
                return Err(format!(
                    "brokers[{at}].disk_bytes: a disk cannot be of size 0; leave it out if unknown"
                ));
            }
        }
        if self.zookeeper && (self.quorum.is_some() || self.elr) {
            return Err("zookeeper: a cluster in ZooKeeper mode has neither quorum nor elr".to_owned());
        }
        if let Some(quorum) = &self.quorum {
            for (key, list) in
                [("lagging", &quorum.lagging), ("caught_up_unknown", &quorum.caught_up_unknown)]
            {
                if let Some(id) = list.iter().find(|id| !quorum.voters.contains(id)) {
                    return Err(format!("quorum.{key}: {id} is not one of the voters"));
                }
            }
        }
        let mut names = HashSet::new();
        let mut numbers = HashSet::new();
        for (at, topic) in self.topics.iter().enumerate() {
            let name = &topic.name;
            check_topic_name(name).map_err(|cause| format!("topics[{at}].name: {cause}"))?;
            if !names.insert(name) {
                return Err(format!("topics[{at}].name: topic {name} is listed twice"));
            }
            numbers.clear();
            let ascending = topic.partitions.is_sorted_by(|a, b| a.partition < b.partition);
            for (place, partition) in topic.partitions.iter().enumerate() {
                let repeated = !ascending && !numbers.insert(partition.partition);
                let checked =
                    if repeated { Err("it is listed twice".to_owned()) } else { check_partition(partition) };
                checked.map_err(|cause| {
                    format!("topics[{at}].partitions[{place}] ({name}-{}): {cause}", partition.partition)
                })?;
            }
        }
        if let Some(at) = self.metrics.iter().position(|series| series.step_ms == 0) {
            return Err(format!("metrics[{at}].step_ms: it must be above 0"));
        }
        Ok(())
    }
}

pub(crate) fn check_topic_name(name: &str) -> Result<(), String> {
    let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if name.is_empty() || name.len() > 249 || !name.chars().all(legal) {
        return Err(format!(
            "{name:?} is not a topic name: Kafka allows 1 to 249 letters, digits, '.', '_' and '-'"
        ));
    }
    Ok(())
}

fn check_partition(partition: &Partition) -> Result<(), String> {
    let replicas = &partition.replicas;
    if partition.partition < 0 {
        return Err("a partition's number cannot be negative".to_owned());
    }
    if replicas.is_empty() {
        return Err("it has no replicas".to_owned());
    }
    if replicas.len() > MAX_REPLICAS {
        return Err(format!("it is over the limit of {MAX_REPLICAS} replicas for a partition"));
    }
    if let Some(broker) = replicas.iter().find(|broker| broker.0 < 0) {
        return Err(format!("replica {broker} is not a broker's id"));
    }
    let isr = partition.isr.as_deref();
    let lists: [(&str, &[BrokerId]); 6] = [
        ("replicas", replicas),
        ("isr", isr.unwrap_or_default()),
        ("adding", &partition.adding),
        ("removing", &partition.removing),
        ("offline", &partition.offline),
        ("eligible", &partition.eligible),
    ];
    for (key, list) in lists {
        for (at, broker) in list.iter().enumerate() {
            if list[..at].contains(broker) {
                return Err(format!("{key} names broker {broker} twice"));
            }
            if !replicas.contains(broker) {
                return Err(format!(
                    "{key} names broker {broker}, which is not in {}",
                    show_brokers(replicas)
                ));
            }
        }
    }
    if partition.adding.len() == replicas.len() || partition.removing.len() == replicas.len() {
        return Err("while it moves, replicas must hold both the old replicas and the new ones".to_owned());
    }
    if let Some(leader) = partition.leader.filter(|&leader| leader != NO_LEADER) {
        if !replicas.contains(&leader) {
            return Err(format!("leader {leader} is not one of its replicas {}", show_brokers(replicas)));
        }
        if let Some(isr) = isr.filter(|isr| !isr.contains(&leader)) {
            return Err(format!("leader {leader} is not in its isr {}", show_brokers(isr)));
        }
    }
    for (key, rate) in [
        ("bytes_in_per_sec", partition.bytes_in_per_sec),
        ("sustained_bytes_in_per_sec", partition.sustained_bytes_in_per_sec),
        ("bytes_out_per_sec", partition.bytes_out_per_sec),
    ] {
        if rate.is_some_and(|rate| !rate.is_finite() || rate < 0.0) {
            return Err(format!("{key} must be 0 or more"));
        }
    }
    let start = partition.start_offset.unwrap_or(0);
    if start < 0 || partition.end_offset.is_some_and(|end| end < start) {
        return Err("start_offset must be from 0 to end_offset".to_owned());
    }
    let mut end = start;
    for (at, records) in partition.records.iter().enumerate() {
        records.check().map_err(|cause| format!("records[{at}]: {cause}"))?;
        end = end.checked_add(records.count.into()).ok_or("its records pass the highest offset")?;
    }
    if let Some(stated) = partition.end_offset.filter(|&it| !partition.records.is_empty() && it != end) {
        return Err(format!("its records end at offset {end}, but end_offset is {stated}"));
    }
    Ok(())
}

impl Records {
    pub(crate) fn check(&self) -> Result<(), String> {
        if !(0.0..=f64::from(i32::MAX)).contains(&self.record_bytes()) {
            return Err(format!("bytes must be the size of one record, from 0 to {}", i32::MAX));
        }
        Ok(())
    }
}
