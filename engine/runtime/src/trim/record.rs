//! What a run remembers of its trims. A restart loses it, harmlessly.

use std::collections::HashMap;
use std::sync::Arc;

use kastellan_model::{PartitionId, Storage, Topic, TopicName};
use parking_lot::Mutex;

use super::remains::Remains;

#[derive(Default)]
pub(crate) struct Trims {
    /// The id that each topic had when a trim of it was last estimated.
    estimated: Mutex<HashMap<TopicName, Option<Arc<str>>>>,
    remains: Mutex<Remains>,
}

impl Trims {
    pub fn note_estimate(&self, topic: &Topic) {
        self.estimated.lock().insert(topic.name.clone(), topic.id.clone());
    }

    /// Whether another topic of its name was estimated.
    pub fn is_replaced(&self, topic: &Topic) -> bool {
        self.estimated.lock().get(&topic.name).is_some_and(|id| *id != topic.id)
    }

    /// `before` is from just before the trim.
    pub fn add_remains(&self, id: &PartitionId, deleted_bytes: u64, before: &Storage) {
        self.remains.lock().add(id, deleted_bytes, before);
    }

    /// Makes each log's size that of the records that are left in it.
    pub fn subtract_remains(&self, storage: &mut Storage) {
        self.remains.lock().subtract_from(storage);
    }
}
