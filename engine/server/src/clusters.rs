//! Connects the config's clusters, real or simulated, and keeps a sampler for each.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use kastellan_config::{ClusterConfig, ClusterSource};
use kastellan_input::file;
use kastellan_kafka::Kafka;
use kastellan_model::{ClusterWriter, Ledger, SystemClock};
use kastellan_records::Store;
use kastellan_runtime::{Connection, Connector};
use kastellan_sampler::Sampler;
use kastellan_sim::{MemoryLedger, Sim, Snapshot};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// A cluster that has been sent nothing yet.
#[derive(Clone)]
pub struct Link {
    pub cluster: Arc<dyn ClusterWriter>,
    pub ledger: Arc<dyn Ledger>,
    pub sim: Option<Arc<Sim>>,
}

impl Link {
    /// An error is a fault in the address or in a file.
    pub fn new(source: &ClusterSource) -> Result<Self, String> {
        match source {
            ClusterSource::Kafka { bootstrap_servers, command_config } => {
                let kafka = Kafka::new(bootstrap_servers, command_config.as_deref())
                    .map_err(|error| error.to_string())?;
                Ok(Self { ledger: kafka.ledger(), cluster: Arc::new(kafka), sim: None })
            }
            ClusterSource::Snapshot(path) => {
                let mut snapshot = read_snapshot(path)?;
                // Or a store would take it for the cluster that it is a snapshot of, and undo that one's leases here.
                snapshot.cluster_id = snapshot.cluster_id.map(|id| format!("simulated-{id}"));
                let sim = Arc::new(Sim::new(snapshot, Arc::new(SystemClock)));
                Ok(Self { cluster: sim.clone(), ledger: Arc::new(MemoryLedger::default()), sim: Some(sim) })
            }
        }
    }
}

pub fn read_snapshot(path: &Path) -> Result<Snapshot, String> {
    let limit = file::MAX_DATA_BYTES;
    let read = if path == Path::new("-") { file::read_stdin(limit) } else { file::read(path, limit) };
    let bytes = read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Snapshot::parse(&bytes).map_err(|fault| format!("{}: {fault}", path.display()))
}

#[derive(Clone)]
struct Connected {
    source: ClusterSource,
    link: Link,
    sampler: Arc<Sampler>,
    /// Ends the sampler's task, if it has one.
    sampling: Option<CancellationToken>,
}

pub struct Clusters {
    store: Arc<dyn Store>,
    /// The latest that the engine was given for each name.
    offered: Mutex<BTreeMap<String, Connected>>,
    /// Those of the config that the engine has accepted.
    adopted: Mutex<BTreeMap<String, Connected>>,
    tasks: TaskTracker,
}

impl Clusters {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, offered: Mutex::default(), adopted: Mutex::default(), tasks: TaskTracker::new() }
    }

    pub fn sampler(&self, name: &str) -> Option<Arc<Sampler>> {
        self.adopted.lock().get(name).map(|connected| connected.sampler.clone())
    }

    pub fn sim(&self, name: &str) -> Option<Arc<Sim>> {
        self.adopted.lock().get(name)?.link.sim.clone()
    }

    /// Call once the engine has accepted a config: one that it refuses must leave the samplers as they were.
    /// `in_use` names its clusters, and any that the engine keeps for their unfinished work.
    pub fn adopt(&self, configs: &BTreeMap<String, ClusterConfig>, in_use: &[String]) {
        let (mut offered, mut adopted) = (self.offered.lock(), self.adopted.lock());
        for (name, connected) in std::mem::take(&mut *offered) {
            if configs.get(&name).is_none_or(|config| config.source == connected.source) {
                let replaced = adopted.insert(name, connected).and_then(|old| old.sampling);
                replaced.inspect(|sampling| sampling.cancel());
            }
        }
        for (_, unused) in adopted.extract_if(.., |name, _| !in_use.contains(name)) {
            unused.sampling.inspect(|sampling| sampling.cancel());
        }
        for (name, config) in configs {
            adopted.get(name).inspect(|connected| connected.sampler.reconfigure(config));
        }
    }

    /// Samples one cluster, or all, from now on.
    pub fn keep_sampling(&self, only: Option<&str>) {
        let mut adopted = self.adopted.lock();
        let idle = adopted
            .iter_mut()
            .filter(|(name, it)| it.sampling.is_none() && only.is_none_or(|only| only == *name));
        for (_, connected) in idle {
            let (sampler, stop) =
                (connected.sampler.clone(), connected.sampling.insert(CancellationToken::new()).clone());
            self.tasks.spawn(async move { sampler.run(stop).await });
        }
    }

    /// Waits until the samplers have saved what they have.
    pub async fn stop(&self) {
        self.adopted
            .lock()
            .values()
            .filter_map(|connected| connected.sampling.as_ref())
            .for_each(CancellationToken::cancel);
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn open(&self, name: &str, config: &ClusterConfig) -> Result<Connected, String> {
        let link = Link::new(&config.source)?;
        let opening = Sampler::open(
            name,
            link.cluster.clone(),
            config,
            Arc::new(SystemClock),
            Some(self.store.clone()),
        );
        // One short read of the store, from a call that cannot be async.
        let sampler = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(opening));
        Ok(Connected {
            source: config.source.clone(),
            link,
            sampler: sampler.map_err(|error| error.to_string())?,
            sampling: None,
        })
    }
}

impl Connector for Clusters {
    fn connect(&self, name: &str, config: &ClusterConfig) -> Result<Connection, String> {
        let same =
            self.adopted.lock().get(name).filter(|connected| connected.source == config.source).cloned();
        let Connected { link, sampler, .. } = match same {
            Some(connected) => connected,
            None => {
                let connected = self.open(name, config)?;
                self.offered.lock().insert(name.to_owned(), connected.clone());
                connected
            }
        };
        Ok(Connection { cluster: link.cluster, ledger: Some(link.ledger), metrics: sampler })
    }
}
