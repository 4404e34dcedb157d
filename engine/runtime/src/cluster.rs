//! A cluster as the engine manages it: its connection, its leases, and whose turn it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use kastellan_config::{ClusterConfig, ClusterSource};
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{
    Cluster, ClusterError, ClusterResult, ClusterWriter, Guardrails, Ledger, Metadata, Metrics, Scope,
    Timestamp,
};
use kastellan_records::{Address, ClusterRecord, Journal, Lease, RunId, Setting, StoreResult, Write};
use kastellan_sim::Snapshot;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::ClusterView;

#[derive(Clone)]
pub struct Connection {
    pub cluster: Arc<dyn ClusterWriter>,
    /// Unused where the config turns the ledger off.
    pub ledger: Option<Arc<dyn Ledger>>,
    pub metrics: Arc<dyn Metrics>,
}

/// The half of a connection that cannot change the cluster.
#[derive(Clone)]
pub struct Reader {
    pub cluster: Arc<dyn Cluster>,
    pub metrics: Arc<dyn Metrics>,
}

impl From<Connection> for Reader {
    fn from(Connection { cluster, metrics, .. }: Connection) -> Self {
        Self { cluster, metrics }
    }
}

pub trait Connector: Send + Sync {
    /// Called when the engine opens, and when a cluster's config has changed. It must not wait for the
    /// cluster; an error is a fault in the config.
    fn connect(&self, name: &str, config: &ClusterConfig) -> Result<Connection, String>;
}

pub(crate) struct ManagedCluster {
    pub name: String,
    state: Mutex<ClusterState>,
    /// Held from the judging of an action until its outcome is marked, and while leases are reconciled.
    pub acting: tokio::sync::Mutex<()>,
    updating: tokio::sync::Mutex<()>,
    /// Wakes the reconciler.
    pub wake: Notify,
}

pub(crate) struct ClusterState {
    pub config: Option<Arc<ClusterConfig>>,
    /// False for one that is kept only to finish its runs and undo its leases.
    pub configured: bool,
    pub connection: Result<Connection, String>,
    pub record: ClusterRecord,
    pub leases: BTreeMap<Setting, Lease>,
    /// Other Kastellans' quota overrides, as the ledger last showed them.
    pub foreign_overrides: Vec<Lease>,
    /// Why each released lease is not undone yet.
    pub obstacles: BTreeMap<Setting, String>,
    pub mover: Option<RunId>,
    /// The ledger may differ from `leases`.
    pub ledger_behind: bool,
    pub identified_at: Option<Timestamp>,
}

impl ManagedCluster {
    pub fn new(name: &str, record: ClusterRecord) -> Self {
        let state = ClusterState {
            config: None,
            configured: false,
            connection: Err(format!("cluster {name} is no longer in the config")),
            record,
            leases: BTreeMap::new(),
            foreign_overrides: Vec::new(),
            obstacles: BTreeMap::new(),
            mover: None,
            ledger_behind: true,
            identified_at: None,
        };
        let (acting, updating, wake) = Default::default();
        Self { name: name.to_owned(), state: Mutex::new(state), acting, updating, wake }
    }

    pub fn state(&self) -> MutexGuard<'_, ClusterState> {
        self.state.lock()
    }

    pub fn connection(&self) -> ClusterResult<Connection> {
        self.state().connection.clone().map_err(ClusterError::Unreachable)
    }

    pub fn kafka(&self) -> ClusterResult<Arc<dyn ClusterWriter>> {
        Ok(self.connection()?.cluster)
    }

    pub fn ledger(&self) -> Option<Arc<dyn Ledger>> {
        let state = self.state();
        state.config.as_ref().filter(|config| config.ledger)?;
        state.connection.as_ref().ok()?.ledger.clone()
    }

    /// Changes the record once the change is durable.
    pub async fn update(
        &self,
        journal: &dyn Journal,
        change: impl FnOnce(&mut ClusterRecord),
    ) -> StoreResult<()> {
        let _updating = self.updating.lock().await;
        let mut record = self.state().record.clone();
        change(&mut record);
        if record != self.state().record {
            journal.commit(vec![Write::Cluster(self.name.clone(), Box::new(record.clone()))]).await?;
            self.state().record = record;
        }
        Ok(())
    }

    /// Refuses an answer from any other cluster than the one that this name has always meant.
    pub async fn metadata(&self, scope: Scope<'_>) -> HostResult<Metadata> {
        let metadata = self.kafka()?.metadata(scope).await?;
        match &self.state().record.id {
            Some(known) if *known != metadata.cluster_id => Err(HostError::new(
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

    pub async fn snapshot(&self) -> HostResult<Snapshot> {
        self.metadata(Scope::Nothing).await?;
        let connection = self.connection()?;
        let mut snapshot = Snapshot::capture(&*connection.cluster, &*connection.metrics).await?;
        let state = self.state();
        snapshot.marks = state.record.marks.clone();
        snapshot.regions = state.config.as_ref().map(|config| config.regions.clone()).unwrap_or_default();
        Ok(snapshot)
    }

    pub fn guardrails(&self) -> Guardrails {
        self.state().config.as_ref().map(|config| config.guardrails.clone()).unwrap_or_default()
    }

    pub fn frozen(&self) -> Option<String> {
        let state = self.state();
        let by_config = state.config.as_ref().is_some_and(|config| config.frozen);
        state.record.frozen.clone().or_else(|| by_config.then(|| "frozen in the config".to_owned()))
    }

    pub fn view(&self) -> ClusterView {
        let frozen = self.frozen();
        let state = self.state();
        let marks = state.record.marks.iter();
        ClusterView {
            name: self.name.clone(),
            id: state.record.id.clone(),
            simulated: state
                .config
                .as_ref()
                .is_some_and(|it| matches!(it.source, ClusterSource::Snapshot(_))),
            frozen,
            marks: marks
                .map(|(broker, marks)| (broker.to_string(), marks.iter().copied().collect()))
                .collect(),
            mover: state.mover,
            leases: state.leases.len(),
            pending_leases: state.leases.values().filter(|lease| lease.released).count(),
        }
    }
}

pub(crate) fn address_of(config: &ClusterConfig) -> Option<Address> {
    let ClusterSource::Kafka { bootstrap_servers, command_config } = config.source.clone() else {
        return None;
    };
    Some(Address {
        bootstrap_servers,
        command_config,
        ledger: config.ledger,
        guardrails: config.guardrails.clone(),
    })
}

pub(crate) fn config_at(address: Address) -> ClusterConfig {
    let Address { bootstrap_servers, command_config, ledger, guardrails } = address;
    ClusterConfig {
        ledger,
        guardrails,
        ..ClusterConfig::new(ClusterSource::Kafka { bootstrap_servers, command_config })
    }
}
