//! Sessions for the commands that change nothing, and so need no data folder: with a server if there is one, and
//! otherwise with a transient engine in this process.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use kastellan_catalog::Catalog;
use kastellan_config::ClusterSource;
use kastellan_server::Transient;

use super::transport::Transport;
use super::{Remembered, Session};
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
            transient.marks = Remembered::of(target).await?.marks();
        }
        Ok(Self::within(target, transient.for_reading().await?))
    }

    /// With no server: good for one dry run, or one snapshot.
    pub async fn on_copy(target: &Target, catalog: Arc<Catalog>) -> anyhow::Result<Self> {
        let mut transient = transient(target, catalog)?;
        if target.json || target.verbose {
            // No history keeps them, so they are all printed.
            transient.config.dry_run_actions = usize::MAX;
        }
        // A snapshot that is named on the command line has only its own marks.
        if target.snapshot.is_none() {
            transient.marks = Remembered::of(target).await.context("cannot read the brokers' marks")?.marks();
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
