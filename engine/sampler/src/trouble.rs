//! What can be wrong with one partition.

use std::collections::HashMap;

use kastellan_model::{BrokerId, Cluster, ClusterResult, Metadata, Partition, Topic, TopicName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::topic::is_preferred;

/// A partition can be in several of these states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PartitionState {
    /// It has no leader.
    Offline,
    /// It has a leader, and refuses writes with `acks=all`.
    UnderMinIsr,
    /// It is under-replicated and takes writes, but would not if one more replica fell out of sync.
    AtRisk,
    UnderReplicated,
    /// Its leader is not its first replica.
    NotPreferred,
    Moving,
}

/// `min.insync.replicas` of the topics that have a replica out of sync. Other topics meet any minimum.
#[derive(Default)]
pub(crate) struct MinIsr(HashMap<TopicName, usize>);

impl MinIsr {
    pub async fn read(cluster: &dyn Cluster, metadata: &Metadata) -> ClusterResult<Self> {
        let short = metadata.topics.iter().filter(|topic| topic.partitions.iter().any(is_short));
        let names = short.map(|topic| Topic {
            name: topic.name.clone(),
            id: None,
            internal: false,
            partitions: Vec::new(),
        });
        let short = Metadata { topics: names.map(Into::into).collect(), ..Metadata::default() };
        if short.topics.is_empty() { Ok(Self::default()) } else { cluster.min_isr(&short).await.map(Self) }
    }

    /// `None` if that depends on a minimum which is unknown.
    pub fn is(&self, state: PartitionState, topic: &Topic, partition: &Partition) -> Option<bool> {
        let is_lagging = || partition.lagging().next().is_some();
        // Kafka asks for no more than the partition has replicas.
        let needed = || self.0.get(&topic.name).map(|&min| min.clamp(1, partition.replicas.len().max(1)));
        Some(match state {
            PartitionState::Offline => partition.leader.is_none(),
            PartitionState::UnderMinIsr => is_short(partition) && in_sync(partition) < needed()?,
            PartitionState::AtRisk => is_short(partition) && is_lagging() && in_sync(partition) == needed()?,
            PartitionState::UnderReplicated => is_lagging(),
            PartitionState::NotPreferred => !is_preferred(partition),
            PartitionState::Moving => partition.is_moving(),
        })
    }

    /// `None` if it is unknown for any of them.
    pub fn count<'a>(
        &self,
        state: PartitionState,
        partitions: impl IntoIterator<Item = (&'a Topic, &'a Partition)>,
    ) -> Option<usize> {
        partitions.into_iter().map(|(topic, it)| self.is(state, topic, it).map(usize::from)).sum()
    }
}

pub(crate) fn all_partitions(metadata: &Metadata) -> impl Iterator<Item = (&Topic, &Partition)> + Clone {
    metadata
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(move |partition| (&**topic, partition)))
}

/// The brokers whose replica is out of sync or lost. The ISR of an offline partition may still name a lost one.
pub(crate) fn missing(partition: &Partition) -> impl Iterator<Item = BrokerId> {
    let is_lost = |id: &BrokerId| partition.isr.contains(id);
    partition.lagging().chain(partition.offline.iter().copied().filter(is_lost))
}

fn in_sync(partition: &Partition) -> usize {
    partition.isr.iter().filter(|id| !partition.offline.contains(id)).count()
}

fn is_short(partition: &Partition) -> bool {
    partition.leader.is_some() && in_sync(partition) < partition.replicas.len()
}
