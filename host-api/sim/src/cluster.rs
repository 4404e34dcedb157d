//! The simulated cluster's public face.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kastellan_model::{
    Batch, BrokerId, Clock, Cluster, ClusterError, ClusterResult, ClusterWriter, ConfigChange,
    ConfigResource, Configs, Endpoint, Group, Metadata, MetadataVersion, OffsetSpec, Outcomes, PartitionId,
    Pings, ProbeNeeds, Quorum, Quota, QuotaChange, Replicas, Scope, Storage, Voter,
};
use parking_lot::{Mutex, MutexGuard};

use crate::state::State;
use crate::{Event, Snapshot};

pub struct Sim {
    state: Mutex<State>,
    clock: Arc<dyn Clock>,
    origin: Option<Arc<dyn Cluster>>,
    noted: Mutex<Noted>,
}

/// The disks as they were when someone asked to have them noted.
enum Noted {
    Unasked,
    /// Nothing has changed since, so they need not be listed yet.
    Unchanged,
    Listed(Storage),
}

impl Sim {
    /// The snapshot is how the cluster is at the clock's present time.
    pub fn new(snapshot: Snapshot, clock: Arc<dyn Clock>) -> Self {
        Self {
            state: Mutex::new(State::new(snapshot, clock.now())),
            clock,
            origin: None,
            noted: Mutex::new(Noted::Unasked),
        }
    }

    /// Asks the cluster that the snapshot came from for what no snapshot can hold: the offset at a past time,
    /// and record batches. Those two reads are the only calls that it gets.
    #[must_use]
    pub fn with_origin(self, origin: Arc<dyn Cluster>) -> Self {
        Self { origin: Some(origin), ..self }
    }

    /// Gives offsets to the topics that have none and that no group reads, so that a trim can be rehearsed on a
    /// snapshot that only has sizes.
    #[must_use]
    pub fn assuming_offsets(mut self) -> Self {
        let state = self.state.get_mut();
        let groups = state.groups().unwrap_or_default();
        let read = |group: &Group| {
            let partitions = group.committed.keys().chain(&group.assigned).map(|id| id.topic.clone());
            partitions.chain(group.subscribed.iter().cloned()).collect::<Vec<_>>()
        };
        let read: HashSet<_> = groups.iter().flat_map(read).collect();
        state.offsets_to_assume = state.topics.keys().filter(|name| !read.contains(*name)).cloned().collect();
        self
    }

    /// The partitions that have refused writes with `acks=all` at any moment so far, however short: they had no
    /// leader, or fewer replicas in sync than their effective minimum.
    pub fn refused_writes(&self) -> BTreeSet<PartitionId> {
        self.now().refused_writes.clone()
    }

    /// An event that cannot happen changes nothing.
    pub fn apply(&self, event: &Event) -> Result<(), String> {
        self.now().apply(event).map_err(|error| error.to_string())
    }

    pub fn snapshot(&self) -> Snapshot {
        self.now().snapshot()
    }

    /// Has the disks listed just before they first can change. A plan never gets that far, and saves the time.
    pub fn note_storage(&self) {
        *self.noted.lock() = Noted::Unchanged;
    }

    /// The disks as they were at [`Self::note_storage`].
    pub fn take_noted_storage(&self) -> Storage {
        let state = self.look();
        match std::mem::replace(&mut *self.noted.lock(), Noted::Unasked) {
            Noted::Listed(storage) => storage,
            Noted::Unasked | Noted::Unchanged => state.storage(Scope::All),
        }
    }

    fn before_change(&self, state: &State) {
        let mut noted = self.noted.lock();
        if matches!(*noted, Noted::Unchanged) {
            *noted = Noted::Listed(state.storage(Scope::All));
        }
    }

    fn now(&self) -> MutexGuard<'_, State> {
        let mut state = self.look();
        self.before_change(&state);
        state.assume_offsets();
        state
    }

    /// For a read that needs no offsets. A plan makes no other, and takes no time.
    pub(crate) fn look(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let now = state.seconds_at(self.clock.now());
        if now > state.now {
            self.before_change(&state);
            state.assume_offsets();
            state.advance_to(now);
        }
        state
    }

    fn connect(&self) -> ClusterResult<MutexGuard<'_, State>> {
        answering(self.now(), Scope::Nothing)
    }

    fn each<T>(
        &self,
        items: &[T],
        write: impl Fn(&mut State, &T) -> ClusterResult<()>,
    ) -> ClusterResult<Outcomes> {
        let mut state = self.connect()?;
        Ok(items.iter().map(|item| write(&mut state, item)).collect())
    }
}

/// A read that names a hidden topic fails as a whole; any other leaves such topics out.
fn answering<'a>(state: MutexGuard<'a, State>, scope: Scope<'_>) -> ClusterResult<MutexGuard<'a, State>> {
    if !state.reachable || !state.nodes.iter().any(|node| node.broker.alive) {
        return Err(ClusterError::Unreachable("the simulated cluster does not answer".to_owned()));
    }
    match scope {
        Scope::Topics(names) => names.iter().try_for_each(|name| state.check_visible(name))?,
        Scope::Partitions(ids) => ids.iter().try_for_each(|id| state.check_visible(&id.topic))?,
        Scope::All | Scope::Nothing | Scope::Moving | Scope::OutOfSync => {}
    }
    Ok(state)
}

fn check_access(state: &State, resource: &ConfigResource) -> ClusterResult<()> {
    match resource {
        ConfigResource::Topic(name) => state.check_visible(name),
        ConfigResource::Broker(_) | ConfigResource::Cluster => Ok(()),
    }
}

#[async_trait]
impl Cluster for Sim {
    async fn metadata(&self, scope: Scope<'_>) -> ClusterResult<Metadata> {
        Ok(answering(self.look(), scope)?.metadata(scope))
    }

    async fn storage(&self, scope: Scope<'_>) -> ClusterResult<Storage> {
        Ok(answering(self.look(), scope)?.storage(scope))
    }

    async fn configs(&self, resources: &[ConfigResource], keys: &[&str]) -> ClusterResult<Outcomes<Configs>> {
        let state = answering(self.look(), Scope::Nothing)?;
        let read = |resource| check_access(&state, resource).and_then(|()| state.configs(resource, keys));
        Ok(resources.iter().map(read).collect())
    }

    async fn quotas(&self) -> ClusterResult<Vec<Quota>> {
        self.connect()?.quotas.list()
    }

    async fn offsets(&self, scope: Scope<'_>, spec: OffsetSpec) -> ClusterResult<HashMap<PartitionId, i64>> {
        if let (Some(origin), OffsetSpec::At(time)) = (&self.origin, spec) {
            let real = origin.offsets(scope, spec).await.unwrap_or_default();
            let mut state = self.connect()?;
            let then = state.seconds_at(time);
            for (id, offset) in real {
                if let Some(topic) = state.topics.get_mut(&id.topic)
                    && let Some(at) = topic.position(id.partition)
                {
                    // Of a time after the snapshot, the real cluster can only tell its present end.
                    topic.logs[at].set_landmark(then.min(0.0), offset);
                }
            }
        }
        Ok(answering(self.now(), scope)?.offsets(scope, spec))
    }

    async fn batches(&self, partition: &PartitionId, from: i64, max_bytes: u32) -> ClusterResult<Vec<Batch>> {
        let (end, simulated) = {
            let state = self.connect()?;
            let (log, start, end) = state.served_log(partition)?;
            (end, from < start || log.is_simulated(from))
        };
        let Some(origin) = self.origin.as_ref().filter(|_| !simulated) else {
            return self.connect()?.batches(partition, from, max_bytes);
        };
        let mut batches = origin.batches(partition, from, max_bytes).await?;
        // The real log has grown since the snapshot.
        batches.retain(|batch| batch.first_offset < end);
        let mut state = self.connect()?;
        let now = state.now;
        state.log_mut(partition)?.learn(&batches, now);
        Ok(batches)
    }

    async fn may_delete_records(&self, topic: &str) -> ClusterResult<()> {
        match &self.origin {
            Some(origin) => origin.may_delete_records(topic).await,
            None => self.connect()?.check_visible(topic),
        }
    }

    async fn groups(&self) -> ClusterResult<Vec<Group>> {
        self.connect()?.groups()
    }

    async fn quorum(&self) -> ClusterResult<Quorum> {
        self.connect()?.quorum()
    }

    async fn metadata_version(&self) -> ClusterResult<MetadataVersion> {
        answering(self.look(), Scope::Nothing)?.metadata_version()
    }

    async fn ping(&self) -> ClusterResult<Pings> {
        let state = answering(self.look(), Scope::Nothing)?;
        let live = state.nodes.iter().filter(|node| node.broker.alive);
        Ok(live.map(|node| (node.broker.id, (!node.unreachable).then_some(node.produce_latency))).collect())
    }

    async fn probe_needs(&self) -> ClusterResult<ProbeNeeds> {
        // Its latencies are modelled, and need no topic.
        self.connect().map(|_| ProbeNeeds::default())
    }
}

#[async_trait]
impl ClusterWriter for Sim {
    async fn alter_configs(&self, changes: &[ConfigChange]) -> ClusterResult<Outcomes> {
        let mut named = HashSet::new();
        if let Some(change) = changes.iter().find(|change| !named.insert(&change.resource)) {
            return Err(ClusterError::Refused(format!("one request names {} twice", change.resource)));
        }
        self.each(changes, |state, change| {
            check_access(state, &change.resource)?;
            state.alter_configs(change)
        })
    }

    async fn reassign(&self, targets: &[(PartitionId, Replicas)]) -> ClusterResult<Outcomes> {
        self.each(targets, |state, (id, target)| state.reassign(id, target))
    }

    async fn cancel(&self, partitions: &[PartitionId]) -> ClusterResult<Outcomes> {
        self.each(partitions, State::cancel)
    }

    async fn elect(&self, partitions: &[PartitionId]) -> ClusterResult<Outcomes> {
        self.each(partitions, State::elect)
    }

    async fn set_log_dir(&self, partition: &PartitionId, broker: BrokerId, dir: &str) -> ClusterResult<()> {
        self.connect()?.set_log_dir(partition, broker, dir)
    }

    async fn alter_quotas(&self, changes: &[QuotaChange]) -> ClusterResult<Outcomes> {
        self.each(changes, |state, change| state.quotas.alter(change))
    }

    async fn delete_records(&self, cuts: &[(PartitionId, i64)]) -> ClusterResult<Outcomes> {
        let mut named = HashSet::new();
        if let Some((id, _)) = cuts.iter().find(|(id, _)| !named.insert(id)) {
            return Err(ClusterError::Refused(format!("one request names {id} twice")));
        }
        cuts.iter().try_for_each(|(id, _)| self.now().check_visible(&id.topic))?;
        self.each(cuts, |state, (id, offset)| state.delete_records(id, *offset))
    }

    async fn add_voter(&self, observer: &Voter, endpoints: &[Endpoint]) -> ClusterResult<()> {
        self.connect()?.add_voter(observer.id, endpoints)
    }

    async fn remove_voter(&self, voter: &Voter) -> ClusterResult<()> {
        self.connect()?.remove_voter(voter.id)
    }

    async fn finalize_metadata_version(&self, level: i16) -> ClusterResult<()> {
        self.connect()?.finalize(level)
    }

    async fn unregister_broker(&self, broker: BrokerId) -> ClusterResult<()> {
        self.connect()?.unregister(broker)
    }

    async fn produce_latency(&self) -> ClusterResult<BTreeMap<BrokerId, Duration>> {
        let mut state = self.connect()?;
        let live = state.nodes.iter_mut().filter(|node| node.broker.alive);
        Ok(live
            .map(|node| (node.broker.id, std::mem::replace(&mut node.slowest_produce, node.produce_latency)))
            .collect())
    }

    async fn make_probe_topic(&self, _: &[Replicas]) -> ClusterResult<()> {
        Err(ClusterError::Unsupported("a simulated cluster has no probe topic".to_owned()))
    }
}
