//! Sessions for the commands that change nothing, and so need no data folder: with a server if there is one, and
//! otherwise with a transient engine in this process.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use kastellan_catalog::Catalog;
use kastellan_config::ClusterSource;
use kastellan_model::Marks;
use kastellan_server::{Database, Transient};
use serde::Deserialize;

use super::transport::Transport;
use super::{Reached, Session, reach};
use crate::target::Target;

/// What a command reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// The sampler's views, as of a server's last sample if there is one.
    LastSample,
    /// The sampler's views, as of now.
    NewSample,
    /// Partitions and throttles, as of now.
    Placement,
}

impl Session {
    /// A server that is already running and knows the target's cluster, if there is one.
    pub async fn server(target: &Target) -> anyhow::Result<Option<Self>> {
        if target.snapshot.is_some() {
            return Ok(None);
        }
        if target.server.is_some() {
            return Self::open(target).await.map(Some);
        }
        let Some(folder) = target.existing_folder()? else { return Ok(None) };
        let Some(transport) = Transport::socket(&folder).await? else { return Ok(None) };
        let session = Self::new(target, Some(folder), transport);
        Ok((session.is_served() && (target.is_bare() || session.clusters().await.is_ok())).then_some(session))
    }

    pub async fn reading(target: &Target, what: Reading) -> anyhow::Result<Self> {
        // Asking Kafka from here works with the credentials that were given, and when a local server is stuck.
        let names_kafka = || {
            let chosen = target.load_config().and_then(|config| target.choose(&config));
            chosen.is_ok_and(|(_, cluster)| matches!(cluster.source, ClusterSource::Kafka { .. }))
        };
        if (what == Reading::LastSample || target.server.is_some() || !names_kafka())
            && let Some(session) = Self::server(target).await?
        {
            return Ok(session);
        }
        let mut transient = transient(target, target.catalog(&target.load_config()?))?;
        if what != Reading::Placement {
            transient.marks = remembered_marks(target).await?;
        }
        Ok(Self::within(target, transient.for_reading().await?))
    }

    /// With no server: good for one dry run, or one snapshot.
    pub async fn on_copy(target: &Target, catalog: Arc<Catalog>) -> anyhow::Result<Self> {
        let mut transient = transient(target, catalog)?;
        if target.json {
            // No history keeps them, so they are all printed.
            transient.config.dry_run_actions = usize::MAX;
        }
        // A snapshot has its own marks.
        if matches!(transient.cluster.source, ClusterSource::Kafka { .. }) {
            transient.marks = remembered_marks(target).await.context("cannot read the brokers' marks")?;
        }
        Ok(Self::within(target, transient.for_one_copy().await?))
    }

    pub fn is_transient(&self) -> bool {
        self.node().is_some_and(|node| node.is_transient())
    }
}

fn transient(target: &Target, catalog: Arc<Catalog>) -> anyhow::Result<Transient> {
    let config = target.load_config()?;
    let (name, cluster) = target.choose(&config)?;
    Ok(Transient { catalog, config: config.engine, name, cluster, marks: BTreeMap::new() })
}

/// The marks in the target's data folder, by Kafka's cluster id. It starts no engine.
async fn remembered_marks(target: &Target) -> anyhow::Result<BTreeMap<String, Marks>> {
    #[derive(Deserialize)]
    struct Marked {
        id: Option<String>,
        marks: Marks,
    }
    let mut by_id = BTreeMap::<_, Marks>::new();
    let Some(folder) = target.existing_folder()? else { return Ok(by_id) };
    let clusters: Vec<Marked> = match reach(&folder).await? {
        Reached::Free(lock) => {
            let database = Database::open(&target.load_config()?, &folder).await?;
            let records = database.recover(&lock).await?.clusters.into_values();
            records.map(|record| Marked { id: record.id, marks: record.marks }).collect()
        }
        Reached::Held(socket) => Session::new(&Target::default(), None, socket).list("/v1/clusters").await?,
    };
    for Marked { id, marks } in clusters {
        if let Some(id) = id.filter(|_| !marks.is_empty()) {
            by_id.entry(id).or_default().extend(marks);
        }
    }
    Ok(by_id)
}
