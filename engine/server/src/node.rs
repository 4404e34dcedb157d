//! An engine with all that it needs around it. A server runs one, and so does a command that finds no server.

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
use kastellan_records::{RunState, Store};
use kastellan_runtime::{Engine, Mode, Parts, RunSummary};
use kastellan_sim::Sim;
use kastellan_store::SqliteStore;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::clusters::Clusters;
use crate::error::refusal;
use crate::folder::{Folder, Lock};
use crate::held_folder::HeldFolder;
use crate::installation::Installation;
use crate::jobs::{job_faults, refuse_or_warn};

/// Names the local user, for the history.
pub const USER_HEADER: &str = "x-kastellan-user";

/// How soon a cluster that has left the config is let go of, once its work has ended.
const TIDY_EVERY: Duration = Duration::from_secs(1);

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
    folder: Option<HeldFolder>,
    /// Held while the engine's clusters and `clusters` are brought into step.
    adopting: Mutex<()>,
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
        let (clusters, folder) =
            (Clusters::new(store.clone(), folder.path()), HeldFolder::new(folder.clone(), lock));
        Self::assemble(catalog, config, store, clusters, Some(folder), mode).await
    }

    pub(crate) async fn assemble(
        catalog: Arc<Catalog>,
        config: Config,
        store: Arc<dyn Store>,
        clusters: Clusters,
        folder: Option<HeldFolder>,
        mode: Mode,
    ) -> anyhow::Result<Self> {
        let (clusters, fixed) = (Arc::new(clusters), Fixed::of(&config));
        let holder = folder.as_ref().map(HeldFolder::whereabouts).unwrap_or_default();
        let parts = Parts { catalog, connector: clusters.clone(), clock: Arc::new(SystemClock), holder };
        let engine = Engine::open(parts, store, config.engine, mode).await.map_err(refusal)?;
        let installation =
            Installation::new(clusters.clone(), folder.as_ref().map(|held| held.folder.clone()));
        let api = Api::new(engine.clone(), config.server, Arc::new(installation));
        let local_router = api.router().layer(axum::middleware::map_request(trust));
        let adopting = Mutex::default();
        let node =
            Self(Arc::new(Inner { engine, api, clusters, mode, fixed, local_router, folder, adopting }));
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
        let tidy = async {
            loop {
                tokio::time::sleep(TIDY_EVERY).await;
                let _adopting = self.0.adopting.lock();
                self.drop_unused_clusters();
            }
        };
        tokio::select! {
            served = self.0.api.serve(listener, stop) => served,
            never = tidy => never,
            never = rescan, if self.0.fixed.policy_dir.is_some() => never,
        }
    }

    /// A simulated cluster, for the demo to make things happen to.
    pub fn sim(&self, cluster: &str) -> Option<Arc<Sim>> {
        self.0.clusters.sim(cluster)
    }

    /// Whether it has no data folder, and so can change no cluster.
    pub fn is_transient(&self) -> bool {
        self.0.folder.is_none()
    }

    /// Takes every caller for an admin.
    pub fn local_router(&self) -> Router {
        self.0.local_router.clone()
    }

    /// Takes the whole of a new config, or none of it.
    pub async fn reload(&self, config: Config) -> anyhow::Result<()> {
        self.0.fixed.check(&config)?;
        let (faults, old) =
            (job_faults(&config.engine, self.engine().catalog()).await, self.engine().config());
        refuse_or_warn(faults, |job| old.jobs.get(job) != config.engine.jobs.get(job))?;
        let access = self.0.api.prepare(config.server).await?;
        let _adopting = self.0.adopting.lock();
        self.engine().reload(config.engine)?;
        self.0.api.reload(access);
        self.adopt_clusters();
        Ok(())
    }

    fn adopt_clusters(&self) {
        self.0.clusters.adopt(&self.engine().config().clusters);
        self.drop_unused_clusters();
        if self.0.mode == Mode::Serve {
            self.0.clusters.keep_sampling(None);
        }
    }

    /// The engine lists a cluster that has left the config for as long as it has unfinished work.
    fn drop_unused_clusters(&self) {
        let in_use: Vec<String> = self.engine().clusters().into_iter().map(|cluster| cluster.name).collect();
        self.0.clusters.keep_only(&in_use);
    }

    /// In the foreground: drives a run, learns its cluster's traffic, and lets other commands reach it.
    pub async fn look_after(&self, run: &RunSummary) {
        let Some(folder) = &self.0.folder else { return };
        if run.state.is_final() || self.0.mode == Mode::Serve {
            return;
        }
        folder.record(run.id);
        self.open_socket();
        self.0.clusters.keep_sampling(Some(&run.cluster));
        if run.state != RunState::Paused {
            // Changes nothing in a run that is not paused, and fails only for one that has just ended.
            let _ = self.engine().resume(run.id, "the command line").await;
        }
    }

    /// For a process that holds the folder for more than a moment.
    pub fn open_socket(&self) {
        self.0.folder.iter().for_each(|folder| folder.open_socket(self.local_router()));
    }

    /// Lets actions under way finish, and frees the data folder.
    pub async fn stop(&self) {
        // Other commands must find the socket closed, and not an engine that is half gone.
        if let Some(folder) = &self.0.folder {
            folder.close_socket().await;
        }
        self.engine().shutdown().await;
        self.0.clusters.stop().await;
        self.engine().store().close().await;
        self.0.folder.iter().for_each(HeldFolder::unlock);
    }
}

async fn trust(mut request: Request) -> Request {
    let user = request.headers().get(USER_HEADER).and_then(|name| name.to_str().ok());
    let caller = Caller::local(user.unwrap_or("local"));
    request.extensions_mut().insert(caller);
    request
}
