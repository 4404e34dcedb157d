//! An engine with no data folder, for a command that only reads a cluster or plays a dry run on a copy of it.
//!
//! It serves the same routes as any other. Its store is in memory, so its cluster is frozen: a change would be in
//! no journal.

use std::collections::BTreeMap;
use std::sync::Arc;

use kastellan_catalog::Catalog;
use kastellan_config::{ClusterConfig, ClusterSource, Config, EngineConfig, share_an_address, strictest};
use kastellan_model::{Guardrails, Marks, NoMetrics};
use kastellan_records::{ClusterRecord, Write};
use kastellan_runtime::{IDENTIFY_PATIENCE, Reader};
use kastellan_sim::Snapshot;
use kastellan_store::SqliteStore;

use crate::assembly::Assembly;
use crate::clusters::Clusters;
use crate::link::{Link, cluster_id, read_snapshot};
use crate::{Node, bad_input};

pub struct Transient {
    pub catalog: Arc<Catalog>,
    /// Its jobs and webhooks are not used, and of its other clusters only the guardrails.
    pub config: EngineConfig,
    pub name: String,
    pub cluster: ClusterConfig,
    /// What a data folder remembers, by Kafka's cluster id.
    pub marks: BTreeMap<String, Marks>,
}

impl Transient {
    /// For samples, and for reading the cluster as it is now.
    pub async fn for_reading(mut self) -> anyhow::Result<Node> {
        let link = Link::new(&self.cluster.source).map_err(bad_input)?;
        let mut record = None;
        if !self.marks.is_empty() {
            let id = link.cluster_id().await?;
            record = self.marks.remove(&id).map(|marks| ClusterRecord {
                id: Some(id),
                marks,
                ..Default::default()
            });
        }
        let clusters = Clusters::of(&self.name, &self.cluster, link).map_err(anyhow::Error::msg)?;
        self.start(clusters, record).await
    }

    /// For one dry run, or one snapshot. The engine is handed the only copy of the cluster, and takes no sample
    /// unless a policy asks for a metric.
    pub async fn for_one_copy(mut self) -> anyhow::Result<Node> {
        let (link, mut snapshot) = match self.cluster.source.clone() {
            ClusterSource::Snapshot(path) => {
                let snapshot = tokio::task::spawn_blocking(move || read_snapshot(&path)).await?;
                let mut snapshot = snapshot.map_err(bad_input)?;
                if !self.marks.is_empty() {
                    let id = Link::simulated(snapshot.clone()).cluster_id().await?;
                    snapshot.marks.extend(self.marks.remove(&id).unwrap_or_default());
                }
                (Link::simulated(Snapshot::default()), snapshot)
            }
            source @ ClusterSource::Kafka { .. } => {
                let link = Link::new(&source).map_err(bad_input)?;
                let mut snapshot = Snapshot::capture(&*link.cluster, &NoMetrics).await?;
                // A plan that ignored a cordon would refill a drained broker.
                snapshot.marks =
                    snapshot.cluster_id.as_ref().and_then(|id| self.marks.remove(id)).unwrap_or_default();
                self.cluster.guardrails = self.guardrails_of(snapshot.cluster_id.as_deref()).await;
                (link, snapshot)
            }
        };
        if !self.cluster.regions.is_empty() {
            snapshot.regions.clone_from(&self.cluster.regions);
        }
        snapshot.capacities.extend(&self.cluster.capacities);
        let live = link.sim.is_none().then(|| link.cluster.clone());
        let clusters = Clusters::of(&self.name, &self.cluster, link).map_err(anyhow::Error::msg)?;
        let origin =
            live.zip(clusters.sampler(&self.name)).map(|(cluster, metrics)| Reader { cluster, metrics });
        clusters.set_copy(snapshot, origin);
        self.start(clusters, None).await
    }

    /// A dry run meets the guardrails of each name that the config has for the cluster, as a real run does.
    async fn guardrails_of(&self, id: Option<&str>) -> Guardrails {
        let if_same_cluster = async |other: &ClusterConfig| {
            let is_same = match (&self.cluster.source, &other.source) {
                (_, ClusterSource::Snapshot(_)) => false,
                (
                    ClusterSource::Kafka { bootstrap_servers: ours, .. },
                    ClusterSource::Kafka { bootstrap_servers: theirs, .. },
                ) if share_an_address(ours, theirs) => true,
                (_, source) => matches!(
                    tokio::time::timeout(IDENTIFY_PATIENCE, cluster_id(source)).await,
                    Ok(Ok(theirs)) if Some(theirs.as_str()) == id
                ),
            };
            is_same.then(|| other.guardrails.clone())
        };
        let own = &self.cluster.guardrails;
        let others = self
            .config
            .clusters
            .values()
            .filter(|it| ![own, &Guardrails::default()].contains(&&it.guardrails));
        let others = futures::future::join_all(others.map(if_same_cluster)).await;
        strictest(others.into_iter().flatten().chain([own.clone()]))
    }

    async fn start(self, clusters: Clusters, record: Option<ClusterRecord>) -> anyhow::Result<Node> {
        let store = SqliteStore::in_memory().await?;
        if let Some(record) = record {
            store.commit(vec![Write::Cluster(self.name.clone(), Box::new(record))]).await?;
        }
        let cluster = ClusterConfig { frozen: true, ledger: false, ..self.cluster };
        let engine = EngineConfig {
            clusters: [(self.name, cluster)].into(),
            hooks: self.config.hooks,
            limits: self.config.limits,
            dry_run_actions: self.config.dry_run_actions,
            ..Default::default()
        };
        let assembly = Assembly::transient(self.catalog, engine, store, clusters).await?;
        Ok(Node::around(assembly, Config::default(), None, false))
    }
}
