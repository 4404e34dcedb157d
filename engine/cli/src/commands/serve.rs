//! `kastellan serve`: keeps the schedules, finishes every run, and answers the API and the console.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kastellan_config::{ClusterSource, Config, Secrets, ServerConfig};
use kastellan_http::{Listener, ServeError};
use kastellan_runtime::Mode;
use tokio_util::sync::CancellationToken;

use super::check::{JobFault, job_faults};
use crate::exit::{Exit, bad_input};
use crate::folder::{Folder, Lock};
use crate::logs;
use crate::node::Node;
use crate::signals::{Signal, Signals};
use crate::target::Target;

/// Long enough for a command such as `runs list` to let go of the data folder.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// A new file in the policy folder is compiled ahead of its first run.
const RESCAN_EVERY: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to listen [default: the config's, or 127.0.0.1:7717]
    #[arg(long, value_name = "ADDRESS", value_parser = ServerConfig::parse_listen)]
    listen: Option<SocketAddr>,
    /// The form of the log on standard error
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT", env = "KASTELLAN_LOG_FORMAT")]
    pub log_format: logs::Format,
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    let target = &target.or_local_config();
    let mut signals = Signals::catch()?;
    let config = load(target, &args)?;
    let (catalog, started_with) = (target.catalog(&config), config.clone());
    let (folder, scratch) = data_folder(target, &config)?;
    let lock = lock(&folder).await?;
    let listener = bind(&config.server).await?;
    let faults = tokio::select! {
        faults = job_faults(&config, &catalog) => faults,
        () = async { while signals.next().await == Signal::Hangup {} } => return Ok(Exit::Success),
    };
    // No job's fault is worth leaving a throttle on for.
    let must_start = !faults.is_empty() && {
        let stored = folder.recover(&lock).await?;
        !stored.runs.is_empty() || !stored.leases.is_empty()
    };
    refuse_or_warn(faults, |_| !must_start)?;
    let node = Node::start(catalog, config, &folder, lock, Mode::Serve).await?;

    let (clusters, jobs) = (node.engine().clusters().len(), started_with.engine.jobs.len());
    let (version, data_dir) = (env!("CARGO_PKG_VERSION"), folder.path().display());
    tracing::info!(version, %data_dir, clusters, jobs, unfinished_runs = node.engine().live_runs().len(), "listening on {}", listener.url());
    if clusters == 0 {
        tracing::warn!("no cluster is configured; give --bootstrap-server or --config");
    }
    if node.engine().is_restored() {
        tracing::warn!("the database is a backup: nothing is changed until `kastellan unfreeze`");
    }

    let stop = CancellationToken::new();
    let answer_signals = async {
        while signals.next().await == Signal::Hangup {
            match reload(target, &args, &node, &started_with).await {
                Ok(()) => tracing::info!("reloaded the config"),
                Err(error) => {
                    tracing::error!("the config was not reloaded, and the old one stays: {error:#}")
                }
            }
        }
        tracing::info!(
            unfinished_runs = node.engine().live_runs().len(),
            "stopping; the next start carries on"
        );
        stop.cancel();
        std::future::pending().await
    };
    let rescan = async {
        loop {
            node.engine().catalog().rescan().await;
            tokio::time::sleep(RESCAN_EVERY).await;
        }
    };
    let served = tokio::select! {
        served = node.api().serve(listener, stop.clone()) => served,
        never = answer_signals => never,
        never = rescan, if started_with.policy_dir.is_some() => never,
    };
    let stop_again = async { while signals.next().await == Signal::Hangup {} };
    tokio::select! {
        () = node.stop() => tracing::info!("stopped"),
        () = stop_again => tracing::warn!("stopped at once; the next start settles the actions that were under way"),
    }
    drop(scratch);
    Ok(served.map(|()| Exit::Success)?)
}

fn load(target: &Target, args: &Args) -> anyhow::Result<Config> {
    let mut config = target.load_config_with(Secrets::Read)?;
    if target.snapshot.is_some() {
        // A rehearsal must reach no real cluster, and page nobody.
        let engine = &mut config.engine;
        engine.clusters.retain(|_, cluster| matches!(cluster.source, ClusterSource::Snapshot(_)));
        engine.jobs.retain(|_, job| engine.clusters.contains_key(&job.cluster));
        engine.subscribers.clear();
        config.server.webhooks.clear();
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
    let began = Instant::now();
    loop {
        if let Some(lock) = folder.try_lock(true)? {
            return Ok(lock);
        }
        if began.elapsed() > LOCK_PATIENCE {
            let (holder, path) = (folder.describe_holder(), folder.path().display());
            anyhow::bail!(
                "{holder} is running the engine on {path}; stop it, or choose another folder with --data-dir"
            );
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

pub async fn bind(config: &ServerConfig) -> anyhow::Result<Listener> {
    Listener::bind(config).await.map_err(|error| match error {
        ServeError::Socket { .. } => anyhow::anyhow!("{error}; choose another address with --listen"),
        _ => bad_input(error),
    })
}

/// A custom policy that is missing or broken, or that refuses its settings, stops only its own jobs.
fn refuse_or_warn(faults: Vec<JobFault>, may_refuse: impl Fn(&str) -> bool) -> anyhow::Result<()> {
    let (refused, borne): (Vec<_>, Vec<_>) =
        faults.into_iter().partition(|fault| !fault.of_policy && may_refuse(&fault.job));
    if !refused.is_empty() {
        return Err(bad_input(refused.into_iter().map(|fault| fault.message).collect::<Vec<_>>().join("; ")));
    }
    borne.iter().for_each(|fault| tracing::warn!("{}", fault.message));
    Ok(())
}

async fn reload(target: &Target, args: &Args, node: &Node, started_with: &Config) -> anyhow::Result<()> {
    let config = load(target, args)?;
    let fixed = [
        ("listen", config.server.listen == started_with.server.listen),
        ("policy_dir", config.policy_dir == started_with.policy_dir),
        ("data_dir", config.data_dir == started_with.data_dir),
    ];
    if let Some((key, _)) = fixed.iter().find(|(_, same)| !same) {
        anyhow::bail!("a new {key} needs a restart");
    }
    let (faults, old) = (job_faults(&config, node.engine().catalog()).await, node.engine().config());
    refuse_or_warn(faults, |job| old.jobs.get(job) != config.engine.jobs.get(job))?;
    node.reload(config).await
}
