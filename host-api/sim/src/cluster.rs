//! The simulated cluster's public face.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kastellan_model::{
    Batch, BrokerId, Clock, Cluster, ClusterError, ClusterResult, ConfigChange, ConfigResource, Configs,
    Group, Metadata, OffsetSpec, Outcomes, PartitionId, Quorum, Quota, QuotaChange, Replicas, Scope, Storage,
    Voter,
};
use parking_lot::{Mutex, MutexGuard};

use crate::state::State;
use crate::{Event, Snapshot};

pub struct Sim {
    state: Mutex<State>,
    clock: Arc<dyn Clock>,
    origin: Option<Arc<dyn Cluster>>,
}

impl Sim {
    /// The snapshot is how the cluster is at the clock's present time.
    pub fn new(snapshot: Snapshot, clock: Arc<dyn Clock>) -> Self {
        Self { state: Mutex::new(State::new(snapshot, clock.now())), clock, origin: None }
    }

    /// Asks the cluster that the snapshot came from for what no snapshot can hold: the offset at a past time.
    /// That is the only call that it gets.
    #[must_use]
    pub fn with_origin(self, origin: Arc<dyn Cluster>) -> Self {
        Self { origin: Some(origin), ..self }
    }

    /// An event that cannot happen changes nothing.
    pub fn apply(&self, event: &Event) -> Result<(), String> {
        self.now().apply(event).map_err(|error| error.to_string())
    }

    pub fn snapshot(&self) -> Snapshot {
        self.now().snapshot()
    }

    pub(crate) fn now(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let now = state.seconds_at(self.clock.now());
        state.advance_to(now);
        state
    }

    fn connect(&self) -> ClusterResult<MutexGuard<'_, State>> {
        let state = self.now();
        if !state.reachable || !state.nodes.iter().any(|node| node.broker.alive) {
            return Err(ClusterError::Unreachable("the simulated cluster does not answer".to_owned()));
        }
        Ok(state)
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

#[async_trait]
impl Cluster for Sim {
    async fn metadata(&self, scope: Scope<'_>) -> ClusterResult<Metadata> {
        Ok(self.connect()?.metadata(scope))
    }

    async fn storage(&self, scope: Scope<'_>) -> ClusterResult<Storage> {
        Ok(self.connect()?.storage(scope))
    }

    async fn configs(&self, resources: &[ConfigResource], keys: &[&str]) -> ClusterResult<Outcomes<Configs>> {
        let state = self.connect()?;
        Ok(resources.iter().map(|resource| state.configs(resource, keys)).collect())
    }

    async fn alter_configs(&self, changes: &[ConfigChange]) -> ClusterResult<Outcomes> {
        let mut named = HashSet::new();
        if let Some(change) = changes.iter().find(|change| !named.insert(&change.resource)) {
            return Err(ClusterError::Refused(format!("one request names {} twice", change.resource)));
        }
        self.each(changes, State::alter_configs)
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

    async fn quotas(&self) -> ClusterResult<Vec<Quota>> {
        self.connect()?.quotas.list()
    }

    async fn alter_quotas(&self, changes: &[QuotaChange]) -> ClusterResult<Outcomes> {
        self.each(changes, |state, change| state.quotas.alter(change))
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
        Ok(self.connect()?.offsets(scope, spec))
    }

    async fn batches(&self, _: &PartitionId, _: i64, _: u32) -> ClusterResult<Vec<Batch>> {
        Err(ClusterError::Unsupported("reading batches".to_owned()))
    }

    async fn delete_records(&self, _: &[(PartitionId, i64)]) -> ClusterResult<Outcomes> {
        Err(ClusterError::Unsupported("deleting records".to_owned()))
    }

    async fn unregister_broker(&self, _: BrokerId) -> ClusterResult<()> {
        Err(ClusterError::Unsupported("unregistering a broker".to_owned()))
    }

    async fn groups(&self) -> ClusterResult<Vec<Group>> {
        self.connect()?.groups()
    }

    async fn quorum(&self) -> ClusterResult<Quorum> {
        let quorum = self.connect()?.rest.quorum.clone();
        let quorum =
            quorum.ok_or_else(|| ClusterError::Unknown("the snapshot has no quorum key".to_owned()))?;
        let voters = quorum.voters.into_iter().map(|id| Voter { id, caught_up: None }).collect();
        Ok(Quorum { leader: quorum.leader, epoch: quorum.epoch, voters })
    }

    async fn produce_latency(&self) -> ClusterResult<BTreeMap<BrokerId, Duration>> {
        let mut state = self.connect()?;
        let live = state.nodes.iter_mut().filter(|node| node.broker.alive);
        Ok(live
            .map(|node| (node.broker.id, std::mem::replace(&mut node.slowest_produce, node.produce_latency)))
            .collect())
    }
}
