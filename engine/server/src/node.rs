//! An engine with all that it needs around it. A server runs one, and so does a command that finds no server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use kastellan_catalog::Catalog;
use kastellan_config::{Config, SecretSource};
use kastellan_http::{Caller, Front, Installation, Listener, ServeError};
use kastellan_kafka::Renewal;
use kastellan_records::RunState;
use kastellan_runtime::{Engine, Mode, RunSummary};
use kastellan_sim::Sim;
use kastellan_store::{Seat, Term};
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use crate::assembly::Assembly;
use crate::held_folder::HeldFolder;
use crate::jobs::{job_faults, refuse_or_warn};
use crate::leadership::{self, candidate};
use crate::{Database, Lock};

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
    database: Option<SecretSource>,
}

impl Fixed {
    fn of(config: &Config) -> Self {
        let Config { policy_dir, data_dir, database, server, .. } = config.clone();
        Self { listen: server.listen, policy_dir, data_dir, database }
    }

    fn check(&self, config: &Config) -> anyhow::Result<()> {
        anyhow::ensure!(config.server.listen == self.listen, "a new listen needs a restart");
        anyhow::ensure!(config.policy_dir == self.policy_dir, "a new policy_dir needs a restart");
        anyhow::ensure!(config.data_dir == self.data_dir, "a new data_dir needs a restart");
        anyhow::ensure!(config.database == self.database, "a new database needs a restart");
        Ok(())
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Node(Arc<Inner>);

struct Inner {
    assembly: RwLock<Arc<Assembly>>,
    /// Held while the assembly is replaced, or given a new config.
    changing: tokio::sync::Mutex<()>,
    front: Front,
    serves: bool,
    fixed: Fixed,
    local_router: Router,
    database: Option<Database>,
    folder: Option<HeldFolder>,
}

impl Node {
    /// On PostgreSQL it starts as a standby, and [`serve`](Self::serve) makes it stand for election.
    pub async fn for_server(
        catalog: Arc<Catalog>,
        config: Config,
        database: Database,
        lock: Lock,
    ) -> anyhow::Result<Self> {
        let mode = if database.shared.is_some() { Mode::Standby } else { Mode::Serve };
        let assembly = Assembly::open(catalog, config.engine.clone(), &database, None, mode).await?;
        let node = Self::around(assembly, config, Some((database, Some(lock))), true);
        node.open_socket();
        if mode == Mode::Serve {
            node.keep_sampling();
        }
        Ok(node)
    }

    /// On PostgreSQL it leads until it is stopped. If another process leads, it only reads, and needs no lock.
    pub async fn for_command(
        catalog: Arc<Catalog>,
        config: Config,
        database: Database,
        lock: Lock,
    ) -> anyhow::Result<Self> {
        let (mut term, mut mode) = (None, Mode::Foreground);
        if let Some(shared) = &database.shared {
            match shared.postgres.campaign(&candidate(database.folder.path(), None)).await? {
                Seat::Won(won) => term.insert(won).quiet().await,
                Seat::Taken(_) | Seat::Contested => mode = Mode::Standby,
            }
        }
        let lock = Some(lock).filter(|_| mode == Mode::Foreground);
        match Assembly::open(catalog, config.engine.clone(), &database, term.clone(), mode).await {
            Ok(assembly) => Ok(Self::around(assembly, config, Some((database, lock)), false)),
            Err(error) => {
                resign(Some(&database), term.as_deref()).await;
                Err(error)
            }
        }
    }

    pub(crate) fn around(
        assembly: Arc<Assembly>,
        config: Config,
        home: Option<(Database, Option<Lock>)>,
        serves: bool,
    ) -> Self {
        let (fixed, (database, lock)) = (Fixed::of(&config), home.unzip());
        let folder =
            database.as_ref().zip(lock.flatten()).map(|(it, lock)| HeldFolder::new(it.folder.clone(), lock));
        let front = Front::new(config.server, assembly.clone());
        let local_router = front.router().layer(axum::middleware::map_request(trust));
        let (assembly, changing) = (RwLock::new(assembly), Default::default());
        Self(Arc::new(Inner { assembly, changing, front, serves, fixed, local_router, database, folder }))
    }

    pub(crate) fn assembly(&self) -> Arc<Assembly> {
        self.0.assembly.read().clone()
    }

    pub fn engine(&self) -> Engine {
        self.assembly().engine()
    }

    /// Drops all that it remembers, and starts again from the database.
    pub(crate) async fn reassemble(&self, term: Option<Arc<Term>>, mode: Mode) -> anyhow::Result<()> {
        let (_changing, Some(database)) = (self.0.changing.lock().await, &self.0.database) else {
            return Ok(());
        };
        let (catalog, config) = (self.engine().catalog().clone(), (*self.engine().config()).clone());
        let assembly = Assembly::open(catalog, config, database, term, mode).await?;
        self.0.front.switch_to(assembly.clone());
        let former = std::mem::replace(&mut *self.0.assembly.write(), assembly);
        if self.0.serves {
            tokio::spawn(async move { former.close().await });
            self.keep_sampling();
        }
        Ok(())
    }

    fn keep_sampling(&self) {
        self.assembly().clusters.keep_sampling(None);
    }

    /// Answers requests from the network, watches the policy folder and stands for election, until `stop`. A standby
    /// sends callers to the `advertised` URL of the leader.
    pub async fn serve(
        &self,
        listener: Listener,
        advertised: Option<String>,
        stop: CancellationToken,
    ) -> Result<(), ServeError> {
        let (stop, url) =
            (stop.child_token(), advertised.unwrap_or_else(|| listener.url_on(&leadership::host())));
        let shared = self.0.database.as_ref().and_then(|it| Some((it.shared.as_deref()?, it.folder.path())));
        let election = async {
            if let Some((shared, folder)) = shared {
                self.keep_sampling();
                self.stand_for_election(shared, &candidate(folder, Some(url)), &stop).await;
            }
        };
        let rescan = async {
            loop {
                let (assembly, catalog) = (self.assembly(), self.engine().catalog().clone());
                // A standby also compiles what it would need as the leader.
                if !assembly.is_leader() && assembly.catch_up().await.is_ok() {
                    for run in assembly.engine().live_runs() {
                        let _ = catalog.get(&run.continued_as.map_or(run.policy, |stage| stage.policy)).await;
                    }
                }
                catalog.rescan().await;
                tokio::time::sleep(RESCAN_EVERY).await;
            }
        };
        let tidy = async {
            loop {
                tokio::time::sleep(TIDY_EVERY).await;
                self.assembly().drop_unused_clusters();
            }
        };
        let requests = async {
            let _ends_the_election = stop.clone().drop_guard();
            tokio::select! {
                served = self.0.front.serve(listener, stop.clone()) => served,
                never = tidy => never,
                never = rescan, if self.0.fixed.policy_dir.is_some() || shared.is_some() => never,
            }
        };
        tokio::join!(requests, election).0
    }

    /// A simulated cluster, for the demo to make things happen to.
    pub fn sim(&self, cluster: &str) -> Option<Arc<Sim>> {
        self.assembly().clusters.sim(cluster)
    }

    /// Whether it has no database, and so can change no cluster.
    pub fn is_transient(&self) -> bool {
        self.0.database.is_none()
    }

    /// Takes every caller for an admin.
    pub fn local_router(&self) -> Router {
        self.0.local_router.clone()
    }

    /// Takes the whole of a new config, or none of it.
    pub async fn reload(&self, config: Config) -> anyhow::Result<()> {
        self.0.fixed.check(&config)?;
        let engine = self.engine();
        let (faults, old) = (job_faults(&config.engine, engine.catalog()).await, engine.config());
        refuse_or_warn(faults, |job| old.jobs.get(job) != config.engine.jobs.get(job))?;
        let access = self.0.front.prepare(config.server).await?;
        let renewals = self.assembly().clusters.prepare_renewals(&config.engine.clusters).await?;
        let _changing = self.0.changing.lock().await;
        self.assembly().reload(config.engine).await?;
        renewals.into_iter().for_each(Renewal::apply);
        self.0.front.reload(access);
        self.keep_sampling();
        Ok(())
    }

    /// For the metrics and the console: why the server has not taken the config that its files hold, if it has not.
    pub fn set_config_refused(&self, cause: Option<&str>) {
        self.0.front.set_config_refused(cause);
    }

    /// In the foreground: drives a run, learns its cluster's traffic, and lets other commands reach it.
    pub async fn look_after(&self, run: &RunSummary) {
        let Some(folder) = &self.0.folder else { return };
        if run.state.is_final() || self.0.serves {
            return;
        }
        folder.record(run.id);
        self.open_socket();
        self.assembly().clusters.keep_sampling(Some(&run.cluster));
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
        self.let_go(&self.assembly()).await;
    }

    pub(crate) async fn let_go(&self, assembly: &Assembly) {
        // Other commands must find the socket closed, and not an engine that is half gone.
        if let Some(folder) = &self.0.folder {
            folder.close_socket().await;
        }
        // Whatever a former leader is still waiting for, it can neither send nor store.
        if assembly.term.as_ref().is_none_or(|term| term.is_held()) {
            assembly.close().await;
            resign(self.0.database.as_ref(), assembly.term.as_deref()).await;
        }
        self.0.folder.iter().for_each(HeldFolder::unlock);
    }
}

async fn resign(database: Option<&Database>, term: Option<&Term>) {
    if let Some((shared, term)) = database.and_then(|it| it.shared.as_ref()).zip(term)
        && let Err(error) = shared.postgres.resign(term).await
    {
        tracing::warn!(%error, "the lead could not be given up, so it runs out");
    }
}

async fn trust(mut request: Request) -> Request {
    let user = request.headers().get(USER_HEADER).and_then(|name| name.to_str().ok());
    let caller = Caller::local(user.unwrap_or("local"));
    request.extensions_mut().insert(caller);
    request
}
