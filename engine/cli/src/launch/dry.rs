//! A dry run in this process, which needs no data folder.

use std::sync::Arc;

use anyhow::Context;
use kastellan_config::{ClusterConfig, ClusterSource};
use kastellan_model::host::Level;
use kastellan_model::{Grants, NoMetrics, SystemClock};
use kastellan_runtime::simulation::{Setup, Simulation};
use kastellan_runtime::{PolicySource, Reader, RunRequest};
use kastellan_sampler::Sampler;
use kastellan_schedule::{Windows, parse_timezone};
use kastellan_server::{Link, read_snapshot, refusal};
use kastellan_sim::Snapshot;

use super::{Followed, Request, settings};
use crate::exit::bad_input;
use crate::output;
use crate::session;
use crate::target::Target;

/// The log of a simulated three-day run is no reading.
const MAX_WARNINGS: usize = 20;

pub async fn run(target: &Target, mut request: Request) -> anyhow::Result<Followed> {
    let config = target.load_config()?;
    let (name, cluster) = target.choose(&config)?;
    let catalog = target.catalog(&config);
    let zone = parse_timezone(request.timezone.as_deref().unwrap_or("UTC")).map_err(bad_input)?;
    let windows = Windows::parse(&request.windows, zone).map_err(bad_input)?;
    let policy = match request.component()? {
        Some(component) => PolicySource::Component(component.into()),
        None => PolicySource::Name(request.policy.clone()),
    };
    let compile = async {
        let entry = match &policy {
            PolicySource::Component(component) => catalog.load(component.clone()).await,
            PolicySource::Name(name) => catalog.get(name).await,
        };
        entry.map_err(bad_input)
    };
    // Compiling a policy and reading a large cluster take about as long as each other.
    let (entry, (snapshot, origin)) = tokio::try_join!(biased; compile, capture(target, &name, &cluster))?;
    settings::read_files(&mut request.settings, &entry.policy.description().files)?;

    let setup = Setup {
        cluster: name,
        guardrails: cluster.guardrails,
        limits: config.engine.limits,
        origin,
        ..Setup::default()
    };
    let mut simulation = Simulation::new(snapshot, catalog, setup).await?;
    let request = RunRequest {
        grants: Grants::of(request.grants),
        relax: request.relax.into_iter().collect(),
        windows,
        start_at: request.start_at,
        ..RunRequest::new(policy, request.settings)
    };
    let view = simulation.dry_run(request).await.map_err(refusal)?;
    let told =
        |message: &str| view.summary.error.as_ref().is_some_and(|error| message.contains(&error.message));
    let warnings = view.log.iter().filter(|event| event.level >= Level::Warn && !told(&event.message));
    warnings
        .take(MAX_WARNINGS)
        .for_each(|event| output::note(format_args!("warning: {}", output::one_line(&event.message))));
    let files = simulation
        .journal()
        .files(view.summary.id)
        .into_iter()
        .map(|(name, content)| (name, content.to_vec()));
    let followed = Followed { files: files.collect(), view };
    // Freeing a large cluster piece by piece takes a while, and nobody need wait for it.
    std::thread::spawn(move || drop(simulation));
    Ok(followed)
}

/// The cluster as it is now, with its regions and marks; and for a live one, the connection to it.
pub async fn capture(
    target: &Target,
    name: &str,
    config: &ClusterConfig,
) -> anyhow::Result<(Snapshot, Option<Reader>)> {
    let (mut snapshot, origin) = match &config.source {
        ClusterSource::Snapshot(path) => {
            let path = path.clone();
            (tokio::task::spawn_blocking(move || read_snapshot(&path)).await?.map_err(bad_input)?, None)
        }
        source @ ClusterSource::Kafka { .. } => {
            let cluster = Link::new(source).map_err(bad_input)?.cluster;
            let mut snapshot = Snapshot::capture(&*cluster, &NoMetrics).await?;
            // A plan that ignored a cordon would refill a drained broker.
            snapshot.marks = session::remembered_marks(target, snapshot.cluster_id.as_ref())
                .await
                .context("cannot read the brokers' marks")?;
            let metrics = Sampler::open(name, cluster.clone(), config, Arc::new(SystemClock), None).await?;
            (snapshot, Some(Reader { cluster, metrics }))
        }
    };
    if !config.regions.is_empty() {
        snapshot.regions.clone_from(&config.regions);
    }
    Ok((snapshot, origin))
}
