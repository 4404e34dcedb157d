//! `kastellan serve`: keeps the schedules, finishes every run, and answers the API and the console.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use kastellan_config::{ClusterSource, Config, Secrets, ServerConfig};
use kastellan_http::{Listener, ServeError};
use kastellan_server::{Database, Folder, Lock, Node, check_jobs_at_start};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::reload::{Reloader, When};
use crate::exit::{Exit, bad_input};
use crate::logs;
use crate::signals::{Signal, Signals};
use crate::strimzi::Mounts;
use crate::target::Target;

#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// The address and port to listen on [default: the config's listen, or 127.0.0.1:7717]
    #[arg(long, value_name = "ADDRESS", value_parser = ServerConfig::parse_listen)]
    listen: Option<SocketAddr>,
    /// The URL at which clients reach this server. A standby sends them there while this one leads [default: the address
    /// that it listens on]
    #[arg(long, value_name = "URL", env = "KASTELLAN_ADVERTISE", value_parser = ServerConfig::parse_url)]
    advertise: Option<String>,
    /// Replace Cruise Control in a Strimzi pod, and take the config from the files that Strimzi mounts under ROOT
    #[arg(long, value_name = "ROOT", num_args = 0..=1, default_missing_value = "/")]
    strimzi: Option<PathBuf>,
    /// When to read the config, secrets, certificates and client.properties again
    #[arg(long, value_enum, default_value_t, value_name = "WHEN", env = "KASTELLAN_RELOAD")]
    reload: When,
    /// The format of the server's log, which goes to standard error
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT", env = "KASTELLAN_LOG_FORMAT")]
    pub log_format: logs::Format,
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    let mut signals = Signals::catch()?;
    let config = load(target, &args)?;
    let reloader = reloader(&config, target.clone(), args.clone());
    let catalog = target.catalog(&config);
    let (folder, scratch) = data_folder(target, &config)?;
    let lock = lock(&folder).await?;
    let listener = bind(&config.server).await?;
    let open = async {
        let database = Database::open_to_serve(&config, &folder, &lock).await?;
        check_jobs_at_start(&config, &catalog, &database, &lock).await.map(|()| database)
    };
    let database = tokio::select! {
        opened = open => opened?,
        () = async { while signals.next().await == Signal::Hangup {} } => return Ok(Exit::Success),
    };
    let node = Node::for_server(catalog, config, database, lock).await?;

    let (clusters, jobs) = (node.engine().clusters().len(), node.engine().config().jobs.len());
    let (version, data_dir) = (env!("CARGO_PKG_VERSION"), folder.path().display());
    tracing::info!(version, %data_dir, clusters, jobs, unfinished_runs = node.engine().live_runs().len(), "listening on {}", listener.url());
    args.strimzi.iter().for_each(|root| Mounts(root).log_what_is_ignored());
    if clusters == 0 {
        tracing::warn!("no cluster is configured; give --bootstrap-server or --config");
    }
    if node.engine().is_restored() {
        tracing::warn!("the database is a backup: nothing is changed until `kastellan unfreeze`");
    }

    let (stop, hangups) = (CancellationToken::new(), Notify::new());
    let answer_signals = async {
        while signals.next().await == Signal::Hangup {
            hangups.notify_one();
        }
        tracing::info!(
            unfinished_runs = node.engine().live_runs().len(),
            "stopping; the next start carries on"
        );
        stop.cancel();
        std::future::pending().await
    };
    let served = tokio::select! {
        served = node.serve(listener, args.advertise.clone(), stop.clone()) => served,
        never = answer_signals => never,
        never = reloader.run(&node, &hangups) => match never {},
    };
    let stop_again = async { while signals.next().await == Signal::Hangup {} };
    tokio::select! {
        () = node.stop() => tracing::info!("stopped"),
        () = stop_again => tracing::warn!("stopped at once; the next start settles the actions that were under way"),
    }
    drop(scratch);
    Ok(served.map(|()| Exit::Success)?)
}

fn reloader(config: &Config, target: Target, args: Args) -> Reloader {
    // A pipe can be read only once.
    let is_pipe = target.config.as_ref().is_some_and(|path| !path.is_file());
    Reloader::new(config, if is_pipe { When::OnSignal } else { args.reload }, move || load(&target, &args))
}

fn load(target: &Target, args: &Args) -> anyhow::Result<Config> {
    let mut config = match &args.strimzi {
        Some(root) => Mounts(root).config(target).map_err(|error| bad_input(format_args!("{error:#}")))?,
        None => target.load_config_with(Secrets::Read)?,
    };
    if target.snapshot.is_some() {
        // A rehearsal must reach no real cluster, and page nobody.
        let engine = &mut config.engine;
        engine.clusters.retain(|_, cluster| matches!(cluster.source, ClusterSource::Snapshot(_)));
        for job in engine.jobs.values_mut() {
            job.stages.iter_mut().for_each(|stage| stage.retain(|name| engine.clusters.contains_key(name)));
            job.stages.retain(|stage| !stage.is_empty());
        }
        engine.jobs.retain(|_, job| !job.stages.is_empty());
        engine.subscribers.clear();
        config.server.webhooks.clear();
        config.database = None;
    }
    config.server.listen = args.listen.unwrap_or(config.server.listen);
    Ok(config)
}

/// A simulated cluster must not take over the runs and leases of a real one, so it gets a folder of its own.
fn data_folder(target: &Target, config: &Config) -> anyhow::Result<(Arc<Folder>, Option<tempfile::TempDir>)> {
    if target.snapshot.is_some() && target.data_dir.is_none() {
        let scratch = tempfile::Builder::new().prefix("kastellan-").tempdir()?;
        return Ok((Folder::create(scratch.path())?, Some(scratch)));
    }
    Ok((Folder::create(&target.data_dir_under(config)?)?, None))
}

pub async fn lock(folder: &Folder) -> anyhow::Result<Lock> {
    folder.lock_to_serve().await?.with_context(|| {
        let (holder, path) = (folder.describe_holder(), folder.path().display());
        format!("{holder} is running the engine on {path}; stop it, or choose another folder with --data-dir")
    })
}

pub async fn bind(config: &ServerConfig) -> anyhow::Result<Listener> {
    Listener::bind(config).await.map_err(|error| match error {
        ServeError::Socket { .. } => anyhow::anyhow!("{error}; choose another address with --listen"),
        _ => bad_input(error),
    })
}
