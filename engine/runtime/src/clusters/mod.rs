//! The clusters that the engine knows. State belongs to Kafka's cluster id, and a name is only a way to find it.

mod mover;
mod named;
mod state;

pub(crate) use named::ManagedCluster;
pub(crate) use state::ClusterState;

use std::collections::BTreeMap;
use std::sync::Arc;

use kastellan_config::ClusterConfig;
use kastellan_model::host::HostResult;
use kastellan_model::{Cluster, ClusterWriter, Ledger, Metrics, Scope};
use kastellan_records::{Claim, ClusterRecord, Journal, Lease, StoreResult, Write};
use kastellan_sim::Snapshot;
use parking_lot::{Mutex, RwLock};

use self::state::Record;
use crate::journal::unjournaled;
use crate::runs::Runs;
use crate::{EngineError, EngineResult, Runner, since};

/// Begins the key under which the state of a cluster id is stored. Any other key is a name.
const ID_KEY: &str = "kafka-id:";

#[derive(Clone)]
pub struct Connection {
    pub cluster: Arc<dyn ClusterWriter>,
    /// Unused where the config turns the ledger off.
    pub ledger: Option<Arc<dyn Ledger>>,
    pub hooks: Arc<dyn crate::Hooks>,
    pub metrics: Arc<dyn Metrics>,
}

/// The half of a connection that cannot change the cluster.
#[derive(Clone)]
pub struct Reader {
    pub cluster: Arc<dyn Cluster>,
    pub metrics: Arc<dyn Metrics>,
}

pub trait Connector: Send + Sync {
    /// Called when the engine opens, and when a cluster's config has changed. It must not wait for the
    /// cluster; an error is a fault in the config.
    fn connect(&self, name: &str, config: &ClusterConfig) -> Result<Connection, String>;

    /// A snapshot that the next dry run takes as it is, in place of reading the cluster, and the live cluster that
    /// it is of.
    fn take_copy(&self, _name: &str) -> Option<(Snapshot, Option<Reader>)> {
        None
    }

    /// The health watch has seen trouble begin or end, so the last sample is out of date.
    fn health_changed(&self, _name: &str, _now: &crate::Symptoms) {}

    /// A run has changed the cluster, so the last sample is out of date.
    fn changed(&self, _name: &str) {}
}

pub(crate) struct Clusters {
    journal: Arc<dyn Journal>,
    by_name: RwLock<BTreeMap<String, Arc<ManagedCluster>>>,
    by_id: Mutex<BTreeMap<String, Arc<ClusterState>>>,
}

impl Clusters {
    pub async fn recover(
        journal: Arc<dyn Journal>,
        records: BTreeMap<String, ClusterRecord>,
        leases: Vec<(String, Lease)>,
    ) -> StoreResult<Self> {
        let clusters = Self { journal, by_name: RwLock::default(), by_id: Mutex::default() };
        for (key, record) in records {
            let record = Record::new(key.clone(), record);
            match key.strip_prefix(ID_KEY) {
                Some(id) => drop(clusters.by_id.lock().insert(id.to_owned(), ClusterState::new(record))),
                None => drop(clusters.by_name.write().insert(key, ManagedCluster::new(record))),
            }
        }
        for (key, lease) in leases {
            let state = match key.strip_prefix(ID_KEY) {
                Some(id) => clusters.state_of(id),
                None => clusters.remember(&key).state(),
            };
            state.leases.insert(lease);
        }
        for cluster in clusters.all() {
            if let Some(id) = cluster.id() {
                clusters.bind(&cluster, &id).await?;
            }
        }
        Ok(clusters)
    }

    /// The name, whether or not the config has it.
    pub fn remember(&self, name: &str) -> Arc<ManagedCluster> {
        let new = || ManagedCluster::new(Record::new(name.to_owned(), ClusterRecord::default()));
        self.by_name.write().entry(name.to_owned()).or_insert_with(new).clone()
    }

    fn state_of(&self, id: &str) -> Arc<ClusterState> {
        let record = || ClusterRecord { id: Some(id.to_owned()), ..ClusterRecord::default() };
        let new = || ClusterState::new(Record::new(format!("{ID_KEY}{id}"), record()));
        self.by_id.lock().entry(id.to_owned()).or_insert_with(new).clone()
    }

    pub fn all(&self) -> Vec<Arc<ManagedCluster>> {
        self.by_name.read().values().cloned().collect()
    }

    /// All of the config, or none of it.
    pub fn configure(
        &self,
        connector: &dyn Connector,
        configs: &BTreeMap<String, ClusterConfig>,
    ) -> EngineResult<()> {
        let mut changed = Vec::new();
        for (name, config) in configs {
            if !self.by_name.read().get(name).is_some_and(|known| known.is_configured_as(config)) {
                let invalid = |cause| EngineError::Invalid(format!("cluster {name}: {cause}"));
                changed.push((name, config, connector.connect(name, config).map_err(invalid)?));
            }
        }
        for (name, config, connection) in changed {
            self.remember(name).connect(config.clone(), Ok(connection));
        }
        self.all().iter().for_each(|cluster| cluster.set_configured(configs.contains_key(&cluster.name)));
        Ok(())
    }

    /// A cluster with unfinished work is reached at its last address, even if the config has dropped it.
    pub fn reconnect_unfinished(&self, connector: &dyn Connector, runs: &Runs) {
        let matters = |it: &ManagedCluster| it.has_unfinished_work(runs) || it.holds_a_freeze_itself();
        for cluster in self.all().iter().filter(|it| !it.is_configured() && matters(it)) {
            if let Some(config) = cluster.last_config() {
                let connection = connector.connect(&cluster.name, &config);
                cluster.connect(config, connection);
            }
        }
    }

    /// `default` is whatever `--bootstrap-server` names, so a new address may mean a new cluster, as long as
    /// nothing that is remembered of the old one still matters.
    pub async fn rebind_default(&self, runs: &Runs) -> StoreResult<()> {
        let Some(cluster) = self.by_name.read().get("default").cloned() else { return Ok(()) };
        let record = cluster.state().record.get();
        let plain = record.marks.is_empty() && record.frozen.is_none();
        if plain && cluster.id().is_some() && cluster.has_moved() && !cluster.has_unfinished_work(runs) {
            cluster.unbind(&*self.journal, ClusterRecord::default()).await?;
        }
        Ok(())
    }

    /// Those of the config, and those that it has dropped while their work is unfinished.
    pub fn in_use(&self, runs: &Runs) -> Vec<Arc<ManagedCluster>> {
        let mut clusters = self.all();
        clusters.retain(|it| it.is_configured() || (it.config().is_some() && it.has_unfinished_work(runs)));
        clusters
    }

    /// With no name, the only one.
    pub fn find(&self, name: Option<&str>, runs: &Runs) -> EngineResult<Arc<ManagedCluster>> {
        let named = name.and_then(|name| self.by_name.read().get(name).cloned());
        if let Some(cluster) = named.filter(|cluster| cluster.is_configured()) {
            return Ok(cluster);
        }
        let mut known = self.in_use(runs);
        if name.is_none() && known.iter().any(|cluster| cluster.is_configured()) {
            known.retain(|cluster| cluster.is_configured());
        }
        let names = || known.iter().map(|cluster| cluster.name.as_str()).collect::<Vec<_>>().join(", ");
        match (name, known.as_slice()) {
            (_, []) => Err(EngineError::NotFound(
                "no cluster is configured; give --bootstrap-server or --config".into(),
            )),
            (None, [only]) => Ok(only.clone()),
            (None, _) => Err(EngineError::Invalid(format!("name one of the clusters: {}", names()))),
            (Some(name), _) => known.iter().find(|cluster| cluster.name == name).cloned().ok_or_else(|| {
                EngineError::NotFound(format!("there is no cluster {name:?}; the clusters are: {}", names()))
            }),
        }
    }

    /// The cluster that an earlier run knew by this name, under the name that it has now.
    pub fn successor(&self, name: &str, runs: &Runs) -> EngineResult<Arc<ManagedCluster>> {
        let former = self.by_name.read().get(name).cloned();
        former.and_then(|it| it.stand_in()).map_or_else(|| self.find(Some(name), runs), Ok)
    }

    /// The names of the config that have yet to answer, so that nobody knows which cluster they mean.
    /// One that was frozen and then renamed counts until it has handed its freeze over.
    pub fn unidentified(&self) -> Vec<Arc<ManagedCluster>> {
        let all = self.all();
        let was_renamed =
            |it: &ManagedCluster| all.iter().any(|new| new.is_configured() && new.shares_an_address(it));
        let counts =
            |it: &ManagedCluster| it.is_configured() || (it.holds_a_freeze_itself() && was_renamed(it));
        all.iter().filter(|it| it.id().is_none() && counts(it)).cloned().collect()
    }

    /// The names that are remembered, whether or not the config has them.
    pub fn count_names(&self, test: impl Fn(&ManagedCluster) -> bool) -> usize {
        self.all().iter().filter(|cluster| test(cluster)).count()
    }

    /// Makes the name mean the cluster with this id, and hands that one all that was stored under the name.
    async fn bind(&self, cluster: &Arc<ManagedCluster>, id: &str) -> StoreResult<()> {
        let (state, address) = (self.state_of(id), cluster.address());
        let _binding = cluster.binding.lock().await;
        let own = cluster.state();
        let leases = if Arc::ptr_eq(&own, &state) { Vec::new() } else { own.leases.select(|_| true) };
        let mut writes = Vec::new();
        let mut moved = Vec::new();
        for lease in leases {
            writes.push(Write::DropLease { cluster: cluster.name.clone(), setting: lease.setting.clone() });
            // Of two leases on one setting, the older knows the original value.
            if state.leases.get(&lease.setting).is_none_or(|other| lease.created_at < other.created_at) {
                writes.push(state.save(lease.clone()));
                moved.push(lease);
            }
        }
        let is_first_name = self.count_names(|other| other.id().as_deref() == Some(id)) == 0;
        let hand_over = |name: &mut ClusterRecord, shared: &mut ClusterRecord| {
            name.id = Some(id.to_owned());
            name.address = address.or(name.address.take());
            for (broker, marks) in std::mem::take(&mut name.marks) {
                shared.marks.entry(broker).or_default().extend(marks);
            }
            shared.approval = shared.approval.max(std::mem::take(&mut name.approval));
            shared.restored |= std::mem::take(&mut name.restored) && is_first_name;
            name.frozen.take().inspect(|reason| shared.freeze(reason));
            if std::mem::take(&mut name.claim) == Claim::Written {
                shared.claim = Claim::Written;
            }
        };
        cluster.record.update_with(&state.record, &*self.journal, writes, hand_over).await?;
        for lease in moved {
            state.leases.insert(lease);
        }
        cluster.point_at(state.clone());
        Ok(())
    }
}

/// Makes sure that the name leads to the cluster that it has always meant, or learns which one that is.
pub(crate) async fn identify(runner: &Runner, cluster: &Arc<ManagedCluster>) -> HostResult<()> {
    let lasts = runner.polling.identity_lasts;
    // The answer holds for the other names at this address, whose guardrails must count from the first change.
    let mut unbound = runner.clusters.unidentified();
    unbound.retain(|other| other.name != cluster.name && other.shares_an_address(cluster));
    if unbound.is_empty() && cluster.identified_at().is_some_and(|at| since(at, runner.now()) < lasts) {
        return Ok(());
    }
    let id = cluster.metadata(Scope::Nothing).await?.cluster_id;
    if cluster.id().is_none() || cluster.has_new_address() {
        unbound.push(cluster.clone());
    }
    for name in unbound {
        runner.clusters.bind(&name, &id).await.map_err(unjournaled)?;
        // Another name's runs may now be frozen, or free to go on.
        runner.runs.wake_all();
    }
    cluster.set_identified_at(runner.now());
    Ok(())
}

/// The cluster as it is now, with its marks and regions, and the live cluster for what a snapshot cannot hold.
pub(crate) async fn copy(
    runner: &Runner,
    cluster: &ManagedCluster,
) -> HostResult<(Snapshot, Option<Reader>)> {
    match runner.parts.connector.take_copy(&cluster.name) {
        Some(copy) => Ok(copy),
        None => Ok((cluster.snapshot().await?, Some(cluster.reader()?))),
    }
}
