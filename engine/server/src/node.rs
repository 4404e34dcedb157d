//! An engine on a data folder, with all that it needs around it. A server and a foreground command both run one.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use kastellan_catalog::Catalog;
use kastellan_config::Config;
use kastellan_http::{Api, Caller, Listener, ServeError};
use kastellan_model::SystemClock;
use kastellan_records::RunState;
use kastellan_runtime::{Engine, Mode, Parts, RunSummary};
use kastellan_store::SqliteStore;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::clusters::Clusters;
use crate::folder::{Folder, Lock};
use crate::jobs::{job_faults, refuse_or_warn};
use crate::refusal;

/// Names the local user, for the history.
pub const USER_HEADER: &str = "x-kastellan-user";

/// How long the requests of other commands may go on once this process is stopping.
const DRAIN: Duration = Duration::from_secs(5);

/// A new file in the policy folder is compiled ahead of its first run.
const RESCAN_EVERY: Duration = Duration::from_secs(5);

/// The part of a config that only a restart can change.
struct Fixed {
    listen: SocketAddr,
    policy_dir: Option<PathBuf>,
    data_dir: Option<PathBuf>,
}

impl Fixed {
    fn of(config: &Config) -> Self {
        let Config { policy_dir, data_dir, .. } = config;
        Self { listen: config.server.listen, policy_dir: policy_dir.clone(), data_dir: data_dir.clone() }
    }

    fn check(&self, config: &Config) -> anyhow::Result<()> {
        anyhow::ensure!(config.server.listen == self.listen, "a new listen needs a restart");
        anyhow::ensure!(config.policy_dir == self.policy_dir, "a new policy_dir needs a restart");
        anyhow::ensure!(config.data_dir == self.data_dir, "a new data_dir needs a restart");
        Ok(())
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Node(Arc<Inner>);

struct Inner {
    engine: Engine,
    api: Api,
    clusters: Arc<Clusters>,
    mode: Mode,
    fixed: Fixed,
    local_router: Router,
    folder: Arc<Folder>,
    lock: Mutex<Option<Lock>>,
    socket_task: TaskTracker,
    close_socket: CancellationToken,
}

impl Node {
    pub async fn start(
        catalog: Arc<Catalog>,
        config: Config,
        folder: &Arc<Folder>,
        lock: Lock,
        mode: Mode,
    ) -> anyhow::Result<Self> {
        let store = SqliteStore::open(&folder.database()).await?;
        let clusters = Arc::new(Clusters::new(store.clone()));
        let (host, fixed) = (host_name(), Fixed::of(&config));
        let holder = format!("{host}:{}", folder.path().display());
        let parts = Parts { catalog, connector: clusters.clone(), clock: Arc::new(SystemClock), holder };
        let engine = Engine::open(parts, store, config.engine, mode).await.map_err(refusal)?;
        let samplers = clusters.clone();
        let api = Api::new(engine.clone(), config.server, move |name| samplers.sampler(name));
        let node = Self(Arc::new(Inner {
            local_router: api.router().layer(axum::middleware::map_request(trust)),
            engine,
            api,
            clusters,
            mode,
            fixed,
            folder: folder.clone(),
            lock: Mutex::new(Some(lock)),
            socket_task: TaskTracker::new(),
            close_socket: CancellationToken::new(),
        }));
        node.adopt_clusters();
        if mode == Mode::Serve {
            node.open_socket();
        }
        Ok(node)
    }

    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Answers requests from the network and watches the policy folder, until `stop`.
    pub async fn serve(&self, listener: Listener, stop: CancellationToken) -> Result<(), ServeError> {
        let rescan = async {
            loop {
                self.engine().catalog().rescan().await;
                tokio::time::sleep(RESCAN_EVERY).await;
            }
        };
        tokio::select! {
            served = self.0.api.serve(listener, stop) => served,
            never = rescan, if self.0.fixed.policy_dir.is_some() => never,
        }
    }

    pub fn clusters(&self) -> &Clusters {
        &self.0.clusters
    }

    /// Takes every caller for an admin.
    pub fn local_router(&self) -> Router {
        self.0.local_router.clone()
    }

    /// Takes the whole of a new config, or none of it.
    pub async fn reload(&self, config: Config) -> anyhow::Result<()> {
        self.0.fixed.check(&config)?;
        let (faults, old) = (job_faults(&config, self.engine().catalog()).await, self.engine().config());
        refuse_or_warn(faults, |job| old.jobs.get(job) != config.engine.jobs.get(job))?;
        let access = self.0.api.prepare(config.server).await?;
        self.engine().reload(config.engine)?;
        self.0.api.reload(access);
        self.adopt_clusters();
        Ok(())
    }

    fn adopt_clusters(&self) {
        let in_use: Vec<String> = self.engine().clusters().into_iter().map(|cluster| cluster.name).collect();
        self.clusters().adopt(&self.engine().config().clusters, &in_use);
        if self.0.mode == Mode::Serve {
            self.clusters().keep_sampling(None);
        }
    }

    /// In the foreground: drives a run, learns its cluster's traffic, and lets other commands reach it.
    pub async fn look_after(&self, run: &RunSummary) {
        if run.state.is_final() || self.0.mode == Mode::Serve {
            return;
        }
        self.0.lock.lock().as_ref().inspect(|lock| lock.record(false, Some(run.id)));
        self.open_socket();
        self.clusters().keep_sampling(Some(&run.cluster));
        if run.state != RunState::Paused {
            // Changes nothing in a run that is not paused, and fails only for one that has just ended.
            let _ = self.engine().resume(run.id, "the command line").await;
        }
    }

    /// For a process that holds the folder for more than a moment.
    pub fn open_socket(&self) {
        if !self.0.socket_task.close() {
            return;
        }
        match self.0.folder.listen() {
            Ok(listener) => {
                let closing = self.0.close_socket.clone();
                self.0.socket_task.spawn(kastellan_http::serve_socket(
                    listener,
                    self.local_router(),
                    closing,
                ));
            }
            Err(error) => {
                tracing::warn!("{error:#}; other commands cannot reach this process through its data folder")
            }
        }
    }

    /// Lets actions under way finish, and frees the data folder.
    pub async fn stop(&self) {
        self.0.close_socket.cancel();
        self.0.socket_task.close();
        // Other commands must find the socket closed, and not an engine that is half gone.
        let _ = tokio::time::timeout(DRAIN, self.0.socket_task.wait()).await;
        self.engine().shutdown().await;
        self.clusters().stop().await;
        self.engine().store().close().await;
        self.0.lock.lock().take();
    }
}

/// Only for telling another Kastellan's operator where this one is.
fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").or_else(|_| std::env::var("HOSTNAME"));
    name.map_or_else(|_| "an unnamed host".to_owned(), |name| name.trim().to_owned())
}

async fn trust(mut request: Request) -> Request {
    let user = request.headers().get(USER_HEADER).and_then(|name| name.to_str().ok());
    let caller = Caller::local(user.unwrap_or("local"));
    request.extensions_mut().insert(caller);
    request
}
