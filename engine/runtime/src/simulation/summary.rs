//! Sums up a dry run: its bytes, its duration, and each broker before and after.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kastellan_model::{BrokerId, Cluster, ClusterResult, Metadata, Metrics, Scope, Storage, Timestamp};
use kastellan_records::{Action, ActionKind, Move, MoveState};
use kastellan_sim::Sim;

use crate::{BrokerChange, DirChange, Load, Preview};

pub(super) struct Before {
    metadata: Metadata,
    metrics: Arc<dyn Metrics>,
    at: Timestamp,
}

impl Before {
    pub async fn read(cluster: &Sim, metrics: Arc<dyn Metrics>, at: Timestamp) -> ClusterResult<Self> {
        cluster.note_storage();
        Ok(Self { metadata: cluster.metadata(Scope::All).await?, metrics, at })
    }

    pub async fn compare(
        &self,
        cluster: &Sim,
        actions: &[Action],
        moves: &[Move],
        duration: Duration,
    ) -> ClusterResult<Preview> {
        let mut preview = Preview { duration_secs: duration.as_secs_f64(), ..Preview::default() };
        actions.iter().filter_map(crate::changes::read).for_each(|change| preview.count(&*change));
        for done in moves.iter().filter(|done| done.state == MoveState::Done && done.between_dirs.is_some()) {
            preview.bytes_to_copy += done.size_bytes.unwrap_or(0);
            preview.moves_of_unknown_size += u64::from(done.size_bytes.is_none());
        }
        if actions.is_empty() && moves.is_empty() {
            return Ok(preview);
        }
        let storage = cluster.take_noted_storage();
        if !moves.is_empty() && storage.dirs.windows(2).any(|pair| pair[0].broker == pair[1].broker) {
            preview.dirs = dir_changes(&storage, &cluster.storage(Scope::All).await?);
        }
        if !actions.iter().any(|action| matches!(action.kind, ActionKind::Elect | ActionKind::Reassign)) {
            return Ok(preview);
        }
        let (mut received, mut sent): (BTreeMap<BrokerId, u64>, BTreeMap<BrokerId, u64>) = Default::default();
        for done in moves.iter().filter(|done| done.state == MoveState::Done) {
            let source = self.metadata.partition(&done.partition).and_then(|partition| partition.leader);
            preview.moves_of_unknown_size +=
                u64::from(done.size_bytes.is_none() && done.destinations().next().is_some());
            for (destination, bytes) in
                done.destinations().filter_map(|broker| Some((broker, done.size_bytes?)))
            {
                preview.bytes_to_copy += bytes;
                *received.entry(destination).or_default() += bytes;
                source.inspect(|&source| *sent.entry(source).or_default() += bytes);
            }
        }
        // Sizes are read again only after a trim, so that growth during the run does not pass for imbalance.
        let is_trimmed = actions.iter().any(|action| action.kind == ActionKind::Retention);
        let trimmed = if is_trimmed { Some(cluster.storage(Scope::All).await?) } else { None };
        let before = loads(&self.metadata, &storage, None);
        let metadata = cluster.metadata(Scope::All).await?;
        let after = loads(&metadata, &storage, trimmed.as_ref());
        let change = |broker: &kastellan_model::Broker| BrokerChange {
            id: broker.id,
            rack: broker.rack.clone(),
            bytes_in: received.get(&broker.id).copied().unwrap_or(0),
            bytes_out: sent.get(&broker.id).copied().unwrap_or(0),
            before: before.get(&broker.id).copied().unwrap_or_default(),
            after: after.get(&broker.id).copied().unwrap_or_default(),
        };
        preview.brokers = self.metadata.brokers.iter().map(change).collect();
        super::traffic::add(&mut preview, (&self.metadata, &storage, &metadata), &*self.metrics, self.at)
            .await;
        Ok(preview)
    }
}

/// After a trim, each replica counts at its own size: a new one holds only what was left.
fn loads(metadata: &Metadata, storage: &Storage, trimmed: Option<&Storage>) -> BTreeMap<BrokerId, Load> {
    let mut loads: BTreeMap<BrokerId, Load> = BTreeMap::new();
    for (id, partition) in metadata.partitions() {
        let size = storage.size(&id).unwrap_or(0);
        for &broker in &partition.replicas {
            let load = loads.entry(broker).or_default();
            load.replicas += 1;
            load.leaders += u64::from(partition.leader == Some(broker));
            load.size_bytes += trimmed.and_then(|logs| logs.size_on(&id, broker)).unwrap_or(size);
        }
    }
    loads
}

/// The directories of the brokers that have several, if any of them changes.
fn dir_changes(before: &Storage, after: &Storage) -> Vec<DirChange> {
    let mut dirs: BTreeMap<BrokerId, BTreeMap<&str, [u64; 2]>> = BTreeMap::new();
    for (side, storage) in [before, after].into_iter().enumerate() {
        let mut bytes = vec![0u64; storage.dirs.len()];
        storage.topics.values().flatten().for_each(|log| bytes[log.dir as usize] += log.bytes);
        for (dir, bytes) in storage.dirs.iter().zip(bytes).filter(|(dir, _)| !dir.offline) {
            dirs.entry(dir.broker).or_default().entry(&dir.path).or_default()[side] = bytes;
        }
    }
    dirs.retain(|_, own| own.len() > 1 && own.values().any(|[before, after]| before != after));
    let rows = dirs.into_iter().flat_map(|(broker, own)| own.into_iter().map(move |dir| (broker, dir)));
    rows.map(|(broker, (path, [bytes_before, bytes_after]))| DirChange {
        broker,
        path: path.to_owned(),
        bytes_before,
        bytes_after,
    })
    .collect()
}
