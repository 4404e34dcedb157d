//! Deleted records stay on a broker's disk until it drops their whole segment, but no new replica copies them.

use std::collections::HashMap;

use kastellan_model::{BrokerId, PartitionId, Storage};

/// The bytes that a run's trims have left on the disks.
#[derive(Default)]
pub(super) struct Remains(HashMap<PartitionId, Vec<Replica>>);

struct Replica {
    broker: BrokerId,
    last_size: u64,
    deleted_bytes: u64,
}

impl Remains {
    /// `before` is from just before the trim.
    pub fn add(&mut self, id: &PartitionId, deleted_bytes: u64, before: &Storage) {
        let logs = before.logs(id).iter().filter(|log| !log.future);
        let replicas = logs.map(|log| Replica { broker: log.broker, last_size: log.bytes, deleted_bytes });
        self.0.insert(id.clone(), replicas.collect());
    }

    /// Makes each log's size that of the records that are left in it.
    pub fn subtract_from(&mut self, storage: &mut Storage) {
        if self.0.is_empty() {
            return;
        }
        for (topic, logs) in &mut storage.topics {
            for log in logs.iter_mut().filter(|log| !log.future) {
                let replicas = self.0.get_mut(&PartitionId::new(topic.clone(), log.partition));
                if let Some(it) = replicas.into_iter().flatten().find(|it| it.broker == log.broker) {
                    let dropped = std::mem::replace(&mut it.last_size, log.bytes).saturating_sub(log.bytes);
                    it.deleted_bytes = it.deleted_bytes.saturating_sub(dropped);
                    log.bytes = log.bytes.saturating_sub(it.deleted_bytes);
                }
            }
        }
    }
}
