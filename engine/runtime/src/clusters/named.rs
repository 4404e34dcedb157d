//! A cluster under one name: its config and its connection, of which only the read half is offered here.

use std::sync::Arc;

use kastellan_config::{ApprovalRule, ClusterConfig, ClusterSource, share_an_address, strictest};
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{
    Cluster, ClusterError, ClusterResult, Guardrails, Hidden, Marks, Metadata, Region, Scope, Timestamp,
};
use kastellan_records::{Address, ClusterRecord, Journal, StoreResult};
use kastellan_sim::Snapshot;
use parking_lot::Mutex;

use super::state::Record;
use super::{ClusterState, Connection, Reader};
use crate::ClusterView;
use crate::gate::Line;
use crate::runs::Runs;

pub(crate) struct ManagedCluster {
    pub name: String,
    /// The id that the name means, its address and its regions.
    pub record: Arc<Record>,
    pub health: crate::health::Health,
    link: Mutex<Link>,
    /// Until the id is known, a state of the name's own, on the name's record.
    state: Mutex<Arc<ClusterState>>,
    /// Held while the name is bound to an id, so that no freeze lands on the state that it leaves.
    pub(super) binding: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Link {
    /// The latest config, which stays when the name leaves the config file.
    connected: Option<(Arc<ClusterConfig>, Result<Line, String>)>,
    configured: bool,
    identified_at: Option<Timestamp>,
}

impl ManagedCluster {
    pub(super) fn new(record: Arc<Record>) -> Arc<Self> {
        let state = Mutex::new(ClusterState::new(record.clone()));
        Arc::new(Self {
            name: record.key.clone(),
            record,
            health: Default::default(),
            link: Mutex::default(),
            state,
            binding: Default::default(),
        })
    }

    pub fn state(&self) -> Arc<ClusterState> {
        self.state.lock().clone()
    }

    /// Whether the two names mean one cluster.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state(), &other.state())
    }

    pub fn id(&self) -> Option<String> {
        self.record.read(|record| record.id.clone())
    }

    /// Changes the cluster's marks or freeze, without waiting for the gate.
    pub async fn update_shared(
        &self,
        journal: &dyn Journal,
        change: impl FnOnce(&mut ClusterRecord),
    ) -> StoreResult<()> {
        let _binding = self.binding.lock().await;
        // Until the id is known, only the address tells which cluster was meant.
        let address = self.address().filter(|_| self.id().is_none());
        let change = |record: &mut ClusterRecord| {
            change(record);
            record.address = address.or(record.address.take());
        };
        self.state().record.update(journal, change).await
    }

    /// Whether it was frozen before it first answered, and has not answered since.
    pub(super) fn holds_a_freeze_itself(&self) -> bool {
        self.record.read(|record| record.id.is_none() && record.frozen.is_some())
    }

    pub(super) fn point_at(self: &Arc<Self>, state: Arc<ClusterState>) {
        state.add_name(self);
        // The task that waits on the former state must find the new one.
        std::mem::replace(&mut *self.state.lock(), state).wake.notify_one();
    }

    /// Lets the name mean whichever cluster answers next.
    pub async fn unbind(&self, journal: &dyn Journal, record: ClusterRecord) -> StoreResult<()> {
        self.record.update(journal, |own| *own = record).await?;
        let former = std::mem::replace(&mut *self.state.lock(), ClusterState::new(self.record.clone()));
        former.remove_name(self);
        former.wake.notify_one();
        self.link.lock().identified_at = None;
        Ok(())
    }

    pub(super) fn connect(&self, config: ClusterConfig, connection: Result<Connection, String>) {
        let line = connection.map(|connection| Line::new(connection, config.ledger));
        let mut link = self.link.lock();
        (link.connected, link.identified_at) = (Some((Arc::new(config), line)), None);
    }

    pub(super) fn set_configured(&self, configured: bool) {
        self.link.lock().configured = configured;
    }

    pub fn is_configured(&self) -> bool {
        self.link.lock().configured
    }

    pub(super) fn is_configured_as(&self, config: &ClusterConfig) -> bool {
        self.is_configured() && self.own_config().is_some_and(|own| *own == *config)
    }

    pub fn identified_at(&self) -> Option<Timestamp> {
        self.link.lock().identified_at
    }

    pub(super) fn set_identified_at(&self, at: Timestamp) {
        self.link.lock().identified_at = Some(at);
    }

    /// The other names that the config has for the cluster.
    fn aliases(&self) -> Vec<Arc<Self>> {
        self.state().configured_names().into_iter().filter(|other| other.name != self.name).collect()
    }

    /// For a name that has left the config: the one that the cluster has there now, whose config it follows.
    pub(super) fn stand_in(&self) -> Option<Arc<Self>> {
        if self.is_configured() { None } else { self.aliases().into_iter().next() }
    }

    pub(super) fn has_unfinished_work(&self, runs: &Runs) -> bool {
        let state = self.state();
        runs.unfinished(|run| run.cluster.name == self.name).is_some()
            || ((state.is_claimed() || state.leases.any(|_| true)) && self.stand_in().is_none())
    }

    fn own_config(&self) -> Option<Arc<ClusterConfig>> {
        self.link.lock().connected.as_ref().map(|(config, _)| config.clone())
    }

    pub fn config(&self) -> Option<Arc<ClusterConfig>> {
        self.stand_in().as_deref().unwrap_or(self).own_config()
    }

    pub fn address(&self) -> Option<Address> {
        let config = self.own_config()?;
        let ClusterSource::Kafka { bootstrap_servers, command_config } = config.source.clone() else {
            return None;
        };
        let (ledger, guardrails) = (config.ledger, config.guardrails.clone());
        Some(Address { bootstrap_servers, command_config, ledger, guardrails })
    }

    pub fn shares_an_address(&self, other: &Self) -> bool {
        let both = self.address().zip(other.address());
        both.is_some_and(|(ours, theirs)| {
            share_an_address(&ours.bootstrap_servers, &theirs.bootstrap_servers)
        })
    }

    pub(super) fn has_new_address(&self) -> bool {
        self.address().is_some_and(|now| self.record.read(|record| record.address.as_ref() != Some(&now)))
    }

    /// Whether the config gives it other brokers than it last answered at.
    pub(super) fn has_moved(&self) -> bool {
        let servers = |address: Option<Address>| address.map(|address| address.bootstrap_servers);
        self.is_configured() && servers(self.address()) != servers(self.record.get().address)
    }

    pub(super) fn last_config(&self) -> Option<ClusterConfig> {
        let Address { bootstrap_servers, command_config, ledger, guardrails } = self.record.get().address?;
        let source = ClusterSource::Kafka { bootstrap_servers, command_config };
        Some(ClusterConfig { ledger, guardrails, ..ClusterConfig::new(source) })
    }

    pub fn line(&self) -> ClusterResult<Line> {
        let stand_in = self.stand_in();
        let line = stand_in.as_deref().unwrap_or(self).link.lock().connected.clone().map(|(_, line)| line);
        let dropped = || Err(format!("cluster {} is no longer in the config", self.name));
        line.unwrap_or_else(dropped).map_err(ClusterError::Unreachable)
    }

    pub fn reader(&self) -> ClusterResult<Reader> {
        Ok(self.line()?.reader())
    }

    pub fn kafka(&self) -> ClusterResult<Arc<dyn Cluster>> {
        Ok(self.reader()?.cluster)
    }

    /// Refuses an answer from any other cluster than the one that this name has always meant.
    pub async fn metadata(&self, scope: Scope<'_>) -> HostResult<Metadata> {
        let metadata = self.kafka()?.metadata(scope).await?;
        match self.id() {
            Some(known) if known != metadata.cluster_id => Err(HostError::new(
                ErrorCode::Denied,
                format!(
                    "the address of cluster {name} leads to the cluster with id {found}, but this data folder knows \
                     {name} as {known}. Correct the address, or give the other cluster a name of its own with \
                     --cluster. If {name} was rebuilt, run `kastellan clusters forget {name}`",
                    name = self.name,
                    found = metadata.cluster_id,
                ),
            )),
            _ => Ok(metadata),
        }
    }

    /// Kafka forgets a dead broker, or its rack; the sampler remembers both.
    pub fn add_missing_brokers(&self, metadata: &mut Metadata) {
        let Ok(reader) = self.reader() else { return };
        for missing in reader.metrics.missing_brokers() {
            match metadata.brokers.binary_search_by_key(&missing.id, |broker| broker.id) {
                Ok(at) if !metadata.brokers[at].alive && metadata.brokers[at].rack.is_none() => {
                    metadata.brokers[at] = missing
                }
                Ok(_) => {}
                Err(at) => metadata.brokers.insert(at, missing),
            }
        }
    }

    /// As [`metadata`](Self::metadata), with the brokers that only the sampler remembers, and without those that an
    /// operator has called gone: Kafka lists a dead broker until it is unregistered.
    pub async fn all_brokers(&self, scope: Scope<'_>) -> HostResult<Metadata> {
        let mut metadata = self.metadata(scope).await?;
        self.add_missing_brokers(&mut metadata);
        for id in self.reader()?.metrics.forgotten_brokers() {
            if !metadata.partitions().any(|(_, partition)| partition.replicas.contains(&id)) {
                metadata.brokers.retain(|broker| broker.id != id || broker.alive);
            }
        }
        Ok(metadata)
    }

    /// With the brokers that only the sampler remembers among the unread ones, and without the forgotten.
    pub async fn hidden(&self) -> HostResult<Hidden> {
        let reader = self.reader()?;
        let mut hidden = Hidden::read(&*reader.cluster).await?;
        let missing = reader.metrics.missing_brokers().into_iter().map(|broker| broker.id);
        hidden.unread.extend(missing.filter(|&id| hidden.storage.dirs.iter().all(|dir| dir.broker != id)));
        let forgotten = reader.metrics.forgotten_brokers();
        hidden.unread.retain(|id| !forgotten.contains(id));
        Ok(hidden)
    }

    pub async fn snapshot(&self) -> HostResult<Snapshot> {
        self.metadata(Scope::Nothing).await?;
        let reader = self.reader()?;
        let mut snapshot = Snapshot::capture(&*reader.cluster, &*reader.metrics).await?;
        (snapshot.marks, snapshot.regions) = (self.marks(), self.regions());
        snapshot.capacities = self.capacities();
        Ok(snapshot)
    }

    pub fn marks(&self) -> Marks {
        self.state().record.read(|record| record.marks.clone())
    }

    pub fn capacities(&self) -> kastellan_model::Capacities {
        self.config().map(|config| config.capacities.clone()).unwrap_or_default()
    }

    pub fn regions(&self) -> Vec<Region> {
        self.config().map(|config| config.regions.clone()).unwrap_or_default()
    }

    /// Where the config gives guardrails to several of the cluster's names, the strictest of each holds for all.
    pub fn guardrails(&self) -> Guardrails {
        let aliases = self.aliases();
        let configs = aliases.iter().map(|other| other.own_config()).chain([self.config()]).flatten();
        strictest(configs.map(|config| config.guardrails.clone()))
    }

    pub fn approval(&self) -> ApprovalRule {
        self.configured_approval().unwrap_or_else(|| self.state().record.read(|record| record.approval))
    }

    pub async fn remember_approval(&self, journal: &dyn Journal) -> StoreResult<()> {
        match self.configured_approval().filter(|&rule| self.state().record.read(|it| it.approval != rule)) {
            Some(rule) => self.update_shared(journal, |record| record.approval = rule).await,
            None => Ok(()),
        }
    }

    /// The strictest among the cluster's names.
    fn configured_approval(&self) -> Option<ApprovalRule> {
        let aliases = self.aliases();
        let configs = aliases.iter().map(|other| other.own_config()).chain([self.config()]).flatten();
        configs.filter_map(|config| config.approval).max()
    }

    /// A freeze under any of the cluster's names holds for all of them.
    pub fn frozen(&self) -> Option<String> {
        let by_operator = self.state().record.read(|record| record.frozen.clone());
        by_operator.or_else(|| self.frozen_by_key().map(|_| "frozen in the config".to_owned()))
    }

    /// The key of the config that freezes the cluster, if one does.
    pub fn frozen_by_key(&self) -> Option<String> {
        let aliases = self.aliases();
        let own = Some(self).filter(|_| self.stand_in().is_none());
        let mut names = own.into_iter().chain(aliases.iter().map(Arc::as_ref));
        let frozen = names.find(|name| name.own_config().is_some_and(|config| config.frozen))?;
        Some(format!("clusters.{}.frozen", frozen.name))
    }

    pub fn view(&self) -> ClusterView {
        let state = self.state();
        let leases = state.leases.select(|_| true);
        ClusterView {
            name: self.name.clone(),
            id: self.id(),
            simulated: self.config().is_some_and(|it| matches!(it.source, ClusterSource::Snapshot(_))),
            frozen: self.frozen(),
            frozen_by_key: self.frozen_by_key(),
            restored: state.record.read(|record| record.restored),
            needs_approval: self.approval() != ApprovalRule::None,
            marks: (self.marks().into_iter())
                .map(|(broker, marks)| (broker.to_string(), marks.into_iter().collect()))
                .collect(),
            mover: state.mover.holder(),
            leases: leases.len(),
            pending_leases: leases.iter().filter(|lease| lease.released).count(),
        }
    }
}
