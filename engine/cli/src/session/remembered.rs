//! What a data folder remembers of its clusters, read without starting an engine on it.

use std::collections::BTreeMap;

use kastellan_config::EngineConfig;
use kastellan_http::Cluster;
use kastellan_model::Marks;
use kastellan_runtime::RunSummary;
use kastellan_server::{Database, cluster_id};
use serde::Deserialize;

use super::{Reached, Session, reach};
use crate::target::Target;

const RESTORED: &str = "the database was restored from a backup";
pub const FROZEN_BY_CONFIG: &str = "frozen in the config";

#[derive(Default)]
pub struct Remembered {
    clusters: Vec<Record>,
    /// Those that have not ended.
    pub runs: Vec<RunSummary>,
    /// A process is running the engine on the folder.
    pub is_held: bool,
}

#[derive(Deserialize)]
pub struct Record {
    pub name: String,
    id: Option<String>,
    marks: Marks,
    frozen: Option<String>,
}

impl Remembered {
    /// Empty if the target has no data folder.
    pub async fn of(target: &Target) -> anyhow::Result<Self> {
        let Some(folder) = target.existing_folder()? else { return Ok(Self::default()) };
        match reach(&folder).await? {
            Reached::Free(lock) => {
                let found = Database::open(&target.load_config()?, &folder).await?.recover(&lock).await?;
                let clusters = found.clusters.into_iter().map(|(name, record)| {
                    let restored = (found.restored || record.restored).then(|| RESTORED.to_owned());
                    Record { name, id: record.id, marks: record.marks, frozen: restored.or(record.frozen) }
                });
                let runs = found.runs.iter().map(|live| (&live.run).into());
                Ok(Self { clusters: clusters.collect(), runs: runs.collect(), is_held: false })
            }
            Reached::Held(socket) => {
                let holder = Session::new(&Target::default(), None, socket);
                let (clusters, runs) =
                    (holder.list("/v1/clusters").await?, holder.list("/v1/runs?live=true").await?);
                Ok(Self { clusters, runs, is_held: true })
            }
        }
    }

    /// By Kafka's cluster id.
    pub fn marks(self) -> BTreeMap<String, Marks> {
        let mut by_id = BTreeMap::<_, Marks>::new();
        for Record { id, marks, .. } in self.clusters {
            if let Some(id) = id.filter(|_| !marks.is_empty()) {
                by_id.entry(id).or_default().extend(marks);
            }
        }
        by_id
    }

    /// Those of the cluster with this id, under whatever name. A name that has never answered stands for itself.
    pub fn records_of(&self, name: &str, id: Option<&str>) -> Vec<&Record> {
        let is_its = |record: &&Record| match (&record.id, id) {
            (Some(own), Some(id)) => own == id,
            _ => record.name == name,
        };
        self.clusters.iter().filter(is_its).collect()
    }

    /// Why an operator or the config has frozen that cluster.
    pub fn frozen(&self, config: &EngineConfig, name: &str, id: Option<&str>) -> Option<String> {
        let records = self.records_of(name, id);
        let mut names = records.iter().map(|record| record.name.as_str()).chain([name]);
        let by_config = names.any(|name| config.clusters.get(name).is_some_and(|it| it.frozen));
        let by_operator = records.iter().find_map(|record| record.frozen.clone());
        by_operator.or_else(|| by_config.then(|| FROZEN_BY_CONFIG.to_owned()))
    }
}

impl Session {
    /// Why a real run would change nothing on the cluster of this name.
    pub async fn frozen(&self, name: &str) -> anyhow::Result<Option<String>> {
        if self.target.snapshot.is_some() {
            return Ok(None);
        }
        if self.is_transient() {
            // The engine in this process is always frozen.
            let (config, remembered) = (self.target.load_config()?, Remembered::of(&self.target).await?);
            let id = match remembered.clusters.iter().any(|record| record.frozen.is_some()) {
                true => Some(cluster_id(&self.target.choose(&config)?.1.source).await?),
                false => None,
            };
            return Ok(remembered.frozen(&config.engine, name, id.as_deref()));
        }
        let clusters: Vec<Cluster> = self.list("/v1/clusters").await?;
        Ok(clusters.into_iter().find(|it| it.summary.name == name).and_then(|it| it.frozen))
    }
}
