//! The engine's state, and how it is rebuilt from the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use kastellan_catalog::Catalog;
use kastellan_config::{ClusterConfig, EngineConfig};
use kastellan_model::{Clock, Timestamp};
use kastellan_records::{Address, Claim, ClusterRecord, Journal, LeaseKind, NoticeKind, Recovered, RunId};
use parking_lot::{Mutex, RwLock};
use tokio::sync::broadcast;

use crate::cluster::{Connector, ManagedCluster, address_of, config_at};
use crate::runs::{ActiveRun, DryRunQueues};
use crate::scheduler::Slots;
use crate::{EngineError, EngineResult, RunSummary};

/// What the engine is made of.
#[derive(Clone)]
pub struct Parts {
    pub catalog: Arc<Catalog>,
    pub connector: Arc<dyn Connector>,
    pub clock: Arc<dyn Clock>,
    /// Tells another Kastellan who holds a cluster: a host and a data folder, say.
    pub holder: String,
}

pub struct Runner {
    pub(crate) parts: Parts,
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) instance: String,
    config: RwLock<Arc<EngineConfig>>,
    clusters: RwLock<BTreeMap<String, Arc<ManagedCluster>>>,
    /// The unfinished runs, and those that still have a lease.
    pub(crate) runs: Mutex<BTreeMap<RunId, Arc<ActiveRun>>>,
    pub(crate) last_run: AtomicI64,
    pub(crate) stored_components: Mutex<BTreeSet<String>>,
    pub(crate) slots: Mutex<Slots>,
    pub(crate) restored: AtomicBool,
    pub(crate) stopping: AtomicBool,
    /// The clock is virtual, and the cluster changes only when it is told to: polling it would be wasted.
    pub(crate) simulated: bool,
    pub(crate) dry_runs: DryRunQueues,
    pub(crate) milestones: broadcast::Sender<RunSummary>,
}

impl Runner {
    /// For a caller that drives it with [`tick`](Self::tick) on a virtual clock.
    pub async fn simulated(
        parts: Parts,
        journal: Arc<dyn Journal>,
        config: EngineConfig,
    ) -> EngineResult<Arc<Self>> {
        let recovered = journal.recover().await?;
        Self::new(parts, journal, config, recovered, true)
    }

    pub(crate) fn new(
        parts: Parts,
        journal: Arc<dyn Journal>,
        config: EngineConfig,
        recovered: Recovered,
        simulated: bool,
    ) -> EngineResult<Arc<Self>> {
        let managed =
            |(name, record): (String, _)| (name.clone(), Arc::new(ManagedCluster::new(&name, record)));
        let runner = Self {
            parts,
            journal,
            instance: recovered.instance,
            config: RwLock::default(),
            clusters: RwLock::new(recovered.clusters.into_iter().map(managed).collect()),
            runs: Mutex::default(),
            last_run: AtomicI64::new(recovered.last_run),
            stored_components: Mutex::new(recovered.components),
            slots: Mutex::new(Slots::new(recovered.slots)),
            restored: AtomicBool::new(recovered.restored),
            stopping: AtomicBool::new(false),
            simulated,
            dry_runs: DryRunQueues::default(),
            milestones: broadcast::channel(1_024).0,
        };
        for (name, lease) in recovered.leases {
            let cluster = runner.manage(&name);
            let mut state = cluster.state();
            if lease.kind == LeaseKind::Throttle && !lease.released {
                state.mover = state.mover.or(lease.run);
            }
            state.leases.insert(lease.setting.clone(), lease);
        }
        for live in recovered.runs {
            let cluster = runner.manage(&live.run.spec.cluster);
            let run = Arc::new(ActiveRun::new(live, cluster));
            if run.is_copying() {
                run.cluster.state().mover.get_or_insert(run.id);
            }
            runner.runs.lock().insert(run.id, run);
        }
        runner.configure(config)?;
        runner.reconnect_unconfigured();
        runner.rebind_default();
        Ok(Arc::new(runner))
    }

    fn manage(&self, name: &str) -> Arc<ManagedCluster> {
        let new = || Arc::new(ManagedCluster::new(name, Default::default()));
        self.clusters.write().entry(name.to_owned()).or_insert_with(new).clone()
    }

    /// All of the config, or none of it.
    pub(crate) fn configure(&self, config: EngineConfig) -> EngineResult<()> {
        let current = self.config();
        let changed =
            config.clusters.iter().filter(|(name, cluster)| current.clusters.get(*name) != Some(cluster));
        let connect =
            |(name, cluster): (&String, &ClusterConfig)| match self.parts.connector.connect(name, cluster) {
                Ok(connection) => Ok((name.clone(), Arc::new(cluster.clone()), connection)),
                Err(cause) => Err(EngineError::Invalid(format!("cluster {name}: {cause}"))),
            };
        for (name, cluster, connection) in changed.map(connect).collect::<EngineResult<Vec<_>>>()? {
            let managed = self.manage(&name);
            let mut state = managed.state();
            (state.config, state.connection, state.identified_at) = (Some(cluster), Ok(connection), None);
        }
        for cluster in self.all_clusters() {
            cluster.state().configured = config.clusters.contains_key(&cluster.name);
        }
        *self.config.write() = Arc::new(config);
        self.wake_runs();
        Ok(())
    }

    /// A cluster with unfinished work is reached at its last address, even if the config has dropped it.
    fn reconnect_unconfigured(&self) {
        for cluster in self.all_clusters() {
            let has_runs = self.active_runs().iter().any(|run| run.cluster.name == cluster.name);
            let mut state = cluster.state();
            let unfinished = has_runs || !state.leases.is_empty() || state.record.claim == Claim::Written;
            if let Some(address) = state.record.address.clone().filter(|_| unfinished && !state.configured) {
                let config = config_at(address);
                state.connection = self.parts.connector.connect(&cluster.name, &config);
                state.config = Some(Arc::new(config));
            }
        }
    }

    /// `default` is whatever `--bootstrap-server` names, so a new address may mean a new cluster, as long as
    /// nothing that is remembered of the old one still matters.
    fn rebind_default(&self) {
        let Ok(cluster) = self.cluster(Some("default")) else { return };
        let has_runs = self.active_runs().iter().any(|run| run.cluster.name == cluster.name);
        let mut state = cluster.state();
        let servers = |address: Option<Address>| address.map(|address| address.bootstrap_servers);
        let moved =
            servers(state.config.as_deref().and_then(address_of)) != servers(state.record.address.clone());
        let record = &state.record;
        let plain = record.marks.is_empty() && record.frozen.is_none() && record.claim == Claim::None;
        if moved && plain && !has_runs && state.leases.is_empty() {
            state.record = ClusterRecord::default();
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.parts.clock.now()
    }

    pub(crate) fn after(&self, delay: Duration) -> Timestamp {
        crate::later(self.now(), delay)
    }

    pub(crate) fn config(&self) -> Arc<EngineConfig> {
        self.config.read().clone()
    }

    pub(crate) fn webhooks(&self, kind: NoticeKind) -> Vec<String> {
        self.config().subscribers.get(kind.name()).cloned().unwrap_or_default()
    }

    pub(crate) fn is_restored(&self) -> bool {
        self.restored.load(Ordering::SeqCst)
    }

    pub(crate) fn all_clusters(&self) -> Vec<Arc<ManagedCluster>> {
        self.clusters.read().values().cloned().collect()
    }

    /// Those that can be reached.
    pub(crate) fn clusters(&self) -> Vec<Arc<ManagedCluster>> {
        self.all_clusters().into_iter().filter(|cluster| cluster.state().config.is_some()).collect()
    }

    /// With no name, the only one.
    pub(crate) fn cluster(&self, name: Option<&str>) -> EngineResult<Arc<ManagedCluster>> {
        let mut known = self.clusters();
        if name.is_none() && known.iter().any(|cluster| cluster.state().configured) {
            known.retain(|cluster| cluster.state().configured);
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

    pub(crate) fn active_run(&self, id: RunId) -> Option<Arc<ActiveRun>> {
        self.runs.lock().get(&id).cloned()
    }

    pub(crate) fn active_runs(&self) -> Vec<Arc<ActiveRun>> {
        self.runs.lock().values().cloned().collect()
    }

    /// Has every run look again at whether it is blocked.
    pub(crate) fn wake_runs(&self) {
        self.active_runs().iter().for_each(|run| run.wake.notify_one());
    }

    /// Forgets a run that has ended and has no lease left.
    pub(crate) fn retire(&self, run: &ActiveRun) {
        let leased = || run.cluster.state().leases.values().any(|lease| lease.run == Some(run.id));
        if run.status().state.is_final() && !leased() {
            self.runs.lock().remove(&run.id);
        }
    }

    /// Does all that is due now, and says when more will be; `None` if nothing will happen unprompted.
    pub async fn tick(self: &Arc<Self>) -> Option<Timestamp> {
        let mut due = Vec::new();
        for run in self.active_runs() {
            self.advance(&run).await;
        }
        for cluster in self.all_clusters() {
            due.extend(self.reconcile(&cluster).await);
        }
        // Asked afterwards, since one run's step can make another due.
        due.extend(self.active_runs().iter().filter_map(|run| self.due(run)));
        due.into_iter().min()
    }
}
