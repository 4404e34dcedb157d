//! Finds the topics that ACLs hide. Metadata leaves them out with no error, but log directories list them.

use std::collections::BTreeSet;

use crate::{BrokerId, Cluster, ClusterResult, Scope, Storage};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hidden {
    /// The directories that were read, with the logs of hidden topics alone.
    pub storage: Storage,
    /// The brokers that are down or did not answer. What they hold is unknown.
    pub unread: BTreeSet<BrokerId>,
}

impl Hidden {
    pub async fn read(cluster: &dyn Cluster) -> ClusterResult<Self> {
        let first = Self::read_once(cluster).await?;
        if first.storage.topics.is_empty() {
            return Ok(first);
        }
        // A topic that is being deleted is gone from the second read, and a new one has reached its metadata.
        let mut second = Self::read_once(cluster).await?;
        let newly_read = &first.unread - &second.unread;
        second.storage.topics.retain(|name, logs| {
            first.storage.topics.contains_key(name) || logs.iter().any(|log| newly_read.contains(&log.broker))
        });
        Ok(second)
    }

    async fn read_once(cluster: &dyn Cluster) -> ClusterResult<Self> {
        let mut storage = cluster.storage(Scope::All).await?;
        let metadata = cluster.metadata(Scope::All).await?;
        storage.topics.retain(|name, logs| !logs.is_empty() && metadata.topic(name).is_none());
        let answered: BTreeSet<BrokerId> = storage.dirs.iter().map(|dir| dir.broker).collect();
        let unread = metadata.brokers.iter().map(|it| it.id).filter(|id| !answered.contains(id)).collect();
        Ok(Self { storage, unread })
    }
}
