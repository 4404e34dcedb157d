//! `kastellan demo`: a server, a cluster and a story, with nothing to set up.

mod real;
mod simulated;
mod story;

use std::net::SocketAddr;
use std::time::Duration;

use kastellan_config::{Config, ServerConfig};
use kastellan_http::Listener;
use kastellan_model::{QuotaEntity, QuotaName};
use kastellan_server::{Database, Folder, Node};
use tokio_util::sync::CancellationToken;

use self::real::Real;
use self::story::Story;
use super::serve;
use crate::exit::{Exit, bad_input};
use crate::output;
use crate::signals::Signals;
use crate::target::Target;

const CLUSTER: &str = "demo";
const CLIENT_ID: &str = "kastellan-demo";
const QUOTA_KEY: &str = "producer_byte_rate";
const QUOTA_BYTES_PER_SEC: u64 = 5_000_000;
const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The address of the web console [default: 127.0.0.1:7717, or any free port]
    #[arg(long, value_name = "ADDRESS", value_parser = ServerConfig::parse_listen)]
    listen: Option<SocketAddr>,
    /// Move less data, and do not pause for reading
    #[arg(long)]
    quick: bool,
    /// Exit when the demo ends, instead of serving the console until Ctrl-C
    #[arg(long)]
    exit: bool,
}

fn quota_entity() -> QuotaEntity {
    QuotaEntity([("client-id".to_owned(), QuotaName::Named(CLIENT_ID.to_owned()))].into())
}

fn quota_job() -> String {
    format!(
        "[jobs.quotas]
         policy = 'quotas'
         schedule = '*/5 * * * *'
         settings.quotas = [{{ client_id = '{CLIENT_ID}', {QUOTA_KEY} = {QUOTA_BYTES_PER_SEC} }}]\n"
    )
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    if target.snapshot.is_some() {
        return Err(bad_input(
            "the demo has a cluster of its own; `kastellan serve --snapshot FILE` serves yours",
        ));
    }
    let mut signals = Signals::catch()?;
    let listener = listen(args.listen).await?;
    let Some(servers) = &target.bootstrap_server else {
        return perform(target, &args, listener, None, &mut signals).await;
    };
    let real = Real::connect(servers, target.command_config.as_deref()).await?;
    let performed = perform(target, &args, listener, Some(&real), &mut signals).await;
    let cleared = real.clear().await;
    performed.and_then(|exit| cleared.map(|()| exit))
}

async fn listen(address: Option<SocketAddr>) -> anyhow::Result<Listener> {
    let mut config = ServerConfig::default();
    match address {
        Some(address) => config.listen = address,
        None => match Listener::bind(&config).await {
            Ok(listener) => return Ok(listener),
            Err(_) => config.listen.set_port(0),
        },
    }
    serve::bind(&config).await
}

/// In a data folder of its own, so that it can touch no real run or lease.
async fn perform(
    target: &Target,
    args: &Args,
    listener: Listener,
    real: Option<&Real>,
    signals: &mut Signals,
) -> anyhow::Result<Exit> {
    output::line(match real {
        Some(real) => real.introduction(),
        None => {
            "This is a simulated Kafka cluster. The engine, the policies and the console are the real ones."
                .to_owned()
        }
    })?;
    let scratch = tempfile::Builder::new().prefix("kastellan-demo-").tempdir()?;
    let folder = Folder::create(scratch.path())?;
    let lock = serve::lock(&folder).await?;
    let config: Config = match real {
        Some(real) => real.config(folder.path())?,
        None => simulated::prepare(&folder, args.quick).await?,
    };
    let database = Database::open_to_serve(&config, &folder, &lock).await?;
    let node = Node::for_server(target.catalog(&config), config, database, lock).await?;
    let (url, stop) = (listener.url(), CancellationToken::new());
    let story = Story::new(&node, &url, args.quick);

    let tell = async {
        output::line(format_args!("\n  Console   {url}\n  Commands  kastellan runs list --server {url}"))?;
        match real {
            Some(real) => real.tell(&story).await?,
            None => simulated::tell(&story).await?,
        }
        output::line("\nThat is the demo. Every run, with each change that it made, is in the history.")?;
        if !args.exit {
            output::line(format_args!("The console stays up at {url} until Ctrl-C."))?;
            std::future::pending::<()>().await;
        }
        anyhow::Ok(Exit::Success)
    };
    let ended = tokio::select! {
        told = tell => told,
        served = node.serve(listener, None, stop) => served.map(|()| Exit::Success).map_err(Into::into),
        _ = signals.next() => Ok(Exit::Success),
    };
    if real.is_some() && tokio::time::timeout(CLEAN_UP_PATIENCE, cancel_all(&node)).await.is_err() {
        output::note("warning: throttles may be left; `kastellan leases release --take-over` undoes them");
    }
    node.stop().await;
    ended
}

/// The data folder is about to go, so nothing may be left for a later start.
async fn cancel_all(node: &Node) {
    let engine = node.engine();
    for run in engine.live_runs() {
        // It fails only for a run that has just ended.
        let _ = engine.cancel(run.id, "the end of the demo").await;
    }
    while !engine.live_runs().is_empty() || engine.clusters().iter().any(|cluster| cluster.leases > 0) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
