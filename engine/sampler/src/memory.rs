//! What Kafka forgets and the sampler keeps: brokers that went missing, and past controllers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use kastellan_model::{Broker, BrokerId, Metadata, Quorum, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ControllerChange;

const MAX_CONTROLLER_CHANGES: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memory {
    cluster_id: String,
    pub brokers: BTreeMap<BrokerId, KnownBroker>,
    /// Dead brokers that an operator has forgotten, but that Kafka may list until they are unregistered.
    pub forgotten: BTreeSet<BrokerId>,
    /// Newest first.
    pub controllers: VecDeque<ControllerChange>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct KnownBroker {
    pub rack: Option<String>,
    pub address: Option<String>,
    pub down_since: Option<Timestamp>,
}

impl Memory {
    pub fn note_brokers(&mut self, metadata: &Metadata, at: Timestamp) {
        if self.cluster_id != metadata.cluster_id {
            *self = Self { cluster_id: metadata.cluster_id.clone(), ..Self::default() };
        }
        self.forgotten.retain(|&id| {
            !metadata.is_alive(id)
                && !metadata
                    .topics
                    .iter()
                    .flat_map(|topic| &topic.partitions)
                    .any(|p| p.replicas.contains(&id))
        });
        for broker in metadata.brokers.iter().filter(|broker| !self.forgotten.contains(&broker.id)) {
            let known = self.brokers.entry(broker.id).or_default();
            if broker.alive || broker.rack.is_some() {
                known.rack.clone_from(&broker.rack);
            }
            if broker.address.is_some() {
                known.address.clone_from(&broker.address);
            }
        }
        for (&id, known) in &mut self.brokers {
            known.down_since = if metadata.is_alive(id) { None } else { known.down_since.or(Some(at)) };
        }
    }

    /// Answers whether there has been an election since the last quorum that it was told of.
    pub fn note_quorum(&mut self, quorum: &Quorum, at: Timestamp) -> bool {
        let last = self.controllers.front();
        if last.is_some_and(|last| (last.controller, last.epoch) == (quorum.leader, quorum.epoch)) {
            return false;
        }
        let (changed, previous) = (last.is_some(), last.and_then(|last| last.controller));
        self.controllers.push_front(ControllerChange {
            at,
            controller: quorum.leader,
            previous,
            epoch: quorum.epoch,
        });
        self.controllers.truncate(MAX_CONTROLLER_CHANGES);
        changed
    }

    pub fn forget(&mut self, id: BrokerId) {
        self.brokers.remove(&id);
        self.forgotten.insert(id);
    }

    pub fn missing_brokers(&self) -> Vec<Broker> {
        let missing = self.brokers.iter().filter(|(_, known)| known.down_since.is_some());
        missing
            .map(|(&id, known)| Broker {
                id,
                rack: known.rack.clone(),
                alive: false,
                address: known.address.clone(),
            })
            .collect()
    }
}
