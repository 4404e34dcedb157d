//! Connects the config's clusters, real or simulated, and keeps a sampler for each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use kastellan_config::{ClusterConfig, ClusterSource};
use kastellan_kafka::Renewal;
use kastellan_model::SystemClock;
use kastellan_records::Store;
use kastellan_runtime::{Connection, Connector, FakeHooks, Hooks, Reader, Symptoms};
use kastellan_sampler::Sampler;
use kastellan_sim::{Sim, Snapshot};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::hooks::RealHooks;
use crate::leadership::Lead;
use crate::link::Link;

#[derive(Clone)]
struct Connected {
    source: ClusterSource,
    link: Link,
    sampler: Arc<Sampler>,
    hooks: Arc<dyn Hooks>,
    /// Ends the sampler's task, if it has one.
    sampling: Option<CancellationToken>,
}

#[derive(Default)]
pub(crate) struct Clusters {
    /// Without one, the samplers keep their history in memory.
    store: Option<Arc<dyn Store>>,
    data_folder: Option<PathBuf>,
    /// Every change to a real cluster must pass it.
    lead: Option<Lead>,
    /// The latest that the engine was given for each name.
    offered: Mutex<BTreeMap<String, Connected>>,
    /// Those of the config that the engine has accepted.
    adopted: Mutex<BTreeMap<String, Connected>>,
    /// A copy that was made ahead of the one dry run or snapshot that it is for.
    copy: Mutex<Option<(Snapshot, Option<Reader>)>>,
    tasks: TaskTracker,
}

impl Clusters {
    pub fn new(store: Arc<dyn Store>, data_folder: &Path, lead: Option<Lead>) -> Self {
        Self { store: Some(store), data_folder: Some(data_folder.to_owned()), lead, ..Self::default() }
    }

    /// One cluster, on a connection that is there already.
    pub fn of(name: &str, config: &ClusterConfig, link: Link) -> Result<Self, String> {
        let clusters = Self::default();
        let connected = clusters.open(name, config, link)?;
        clusters.adopted.lock().insert(name.to_owned(), connected);
        Ok(clusters)
    }

    pub fn set_copy(&self, snapshot: Snapshot, origin: Option<Reader>) {
        *self.copy.lock() = Some((snapshot, origin));
    }

    pub fn sampler(&self, name: &str) -> Option<Arc<Sampler>> {
        self.adopted.lock().get(name).map(|connected| connected.sampler.clone())
    }

    pub fn sim(&self, name: &str) -> Option<Arc<Sim>> {
        self.adopted.lock().get(name)?.link.sim.clone()
    }

    /// Call once the engine has accepted a config: one that it refuses must leave the samplers as they were.
    pub fn adopt(&self, configs: &BTreeMap<String, ClusterConfig>) {
        let (mut offered, mut adopted) = (self.offered.lock(), self.adopted.lock());
        for (name, connected) in std::mem::take(&mut *offered) {
            if configs.get(&name).is_none_or(|config| config.source == connected.source) {
                let replaced = adopted.insert(name, connected).and_then(|old| old.sampling);
                replaced.inspect(|sampling| sampling.cancel());
            }
        }
        for (name, config) in configs {
            adopted.get(name).inspect(|connected| connected.sampler.reconfigure(config));
        }
    }

    /// For the connections that the new config keeps, and whose properties files have changed.
    pub async fn prepare_renewals(
        &self,
        configs: &BTreeMap<String, ClusterConfig>,
    ) -> anyhow::Result<Vec<Renewal>> {
        let mut renewals = Vec::new();
        for (name, config) in configs {
            let kept = self.adopted.lock().get(name).filter(|it| it.source == config.source).cloned();
            if let Some(kafka) = kept.and_then(|it| it.link.kafka) {
                renewals.push(async move {
                    kafka.prepare_renewal().await.with_context(|| format!("cluster {name}"))
                });
            }
        }
        Ok(futures::future::try_join_all(renewals).await?.into_iter().flatten().collect())
    }

    /// Stops sampling all others, and closes their connections.
    pub fn keep_only(&self, in_use: &[String]) {
        for (name, unused) in self.adopted.lock().extract_if(.., |name, _| !in_use.contains(name)) {
            unused.sampling.inspect(|sampling| sampling.cancel());
            tracing::info!(cluster = name, "stopped sampling a cluster that has left the config");
        }
    }

    /// Samples one cluster, or all, from now on.
    pub fn keep_sampling(&self, only: Option<&str>) {
        let mut adopted = self.adopted.lock();
        let all = adopted.len() as f64;
        let idle = adopted
            .iter_mut()
            .enumerate()
            .filter(|(_, (name, it))| it.sampling.is_none() && only.is_none_or(|only| only == *name));
        for (at, (_, connected)) in idle {
            let (sampler, stop) =
                (connected.sampler.clone(), connected.sampling.insert(CancellationToken::new()).clone());
            self.tasks.spawn(async move { sampler.run(at as f64 / all, stop).await });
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

    fn open(&self, name: &str, config: &ClusterConfig, link: Link) -> Result<Connected, String> {
        let opening =
            Sampler::open(name, link.cluster.clone(), config, Arc::new(SystemClock), self.store.clone());
        // One short read of the store, from a call that cannot be async.
        let sampler = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(opening));
        let sampler = sampler.map_err(|error| error.to_string())?;
        link.sim.clone().into_iter().for_each(|sim| sampler.take_traffic_from(sim));
        let real = Arc::new(RealHooks::new(self.data_folder.as_deref(), self.lead.clone()));
        let hooks: Arc<dyn Hooks> = match link.sim.clone() {
            Some(sim) => Arc::new(FakeHooks::new(sim, Some(real), BTreeMap::new())),
            None => real,
        };
        Ok(Connected { source: config.source.clone(), link, sampler, hooks, sampling: None })
    }
}

impl Connector for Clusters {
    fn connect(&self, name: &str, config: &ClusterConfig) -> Result<Connection, String> {
        let same =
            self.adopted.lock().get(name).filter(|connected| connected.source == config.source).cloned();
        let Connected { link, sampler, hooks, .. } = match same {
            Some(connected) => connected,
            None => {
                let fence = self.lead.as_ref().map(|lead| lead.term.clone() as _);
                let connected = self.open(name, config, Link::fenced(&config.source, fence)?)?;
                self.offered.lock().insert(name.to_owned(), connected.clone());
                connected
            }
        };
        Ok(Connection { cluster: link.cluster, ledger: Some(link.ledger), hooks, metrics: sampler })
    }

    fn take_copy(&self, _: &str) -> Option<(Snapshot, Option<Reader>)> {
        self.copy.lock().take()
    }

    fn changed(&self, name: &str) {
        self.sampler(name).inspect(|sampler| sampler.sample_soon());
    }

    fn health_changed(&self, name: &str, now: &Symptoms) {
        if let Some(sampler) = self.sampler(name) {
            sampler.health_changed(now.unanswering.clone(), now.unreachable.clone());
        }
    }
}
