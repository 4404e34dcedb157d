//! One engine with its connections and samplers. On PostgreSQL a process has a new one for each term that it leads,
//! and for each time that it stands by, so nothing that it remembers outlives a change of leader.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use kastellan_catalog::{Catalog, Entry};
use kastellan_config::EngineConfig;
use kastellan_http::{DatabaseKind, DatabaseView, Installation, Leader};
use kastellan_model::SystemClock;
use kastellan_records::{Store, StoreError, StoreResult};
use kastellan_runtime::{Engine, EngineResult, Mode, Parts};
use kastellan_sampler::Sampler;
use kastellan_store::{SqliteStore, Term};
use parking_lot::{Mutex, RwLock};

use crate::clusters::Clusters;
use crate::error::refusal;
use crate::leadership::{Lead, host, shown};
use crate::{Database, job_faults, uploads};

/// How old a standby's answers may be.
const CATCH_UP_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Assembly {
    /// A standby's is replaced as it catches up.
    engine: RwLock<Engine>,
    pub clusters: Arc<Clusters>,
    /// `None` for a store in memory.
    database: Option<Database>,
    pub term: Option<Arc<Term>>,
    is_stopping: AtomicBool,
    /// Held while the engine's clusters and `clusters` are brought into step.
    adopting: Mutex<()>,
    caught_up: tokio::sync::Mutex<Option<(Instant, Option<Leader>)>>,
    /// One backup is made at a time.
    backing_up: tokio::sync::Mutex<()>,
}

impl Assembly {
    /// On PostgreSQL, every mode but a standby's needs a term.
    pub async fn open(
        catalog: Arc<Catalog>,
        config: EngineConfig,
        database: &Database,
        term: Option<Arc<Term>>,
        mode: Mode,
    ) -> anyhow::Result<Arc<Self>> {
        let (folder, mut lead) = (database.folder.path(), None);
        let mut holder = format!("{}:{}", host(), folder.display());
        let store = match &database.shared {
            None => SqliteStore::open(&database.folder.database()).await?,
            Some(shared) => {
                catalog.keep_uploads_in(shared.uploads.path().to_owned());
                shared.uploads.forget().await;
                shared.uploads.update(&*shared.reader).await?;
                lead = term.clone().map(|term| Lead { term, shared: shared.clone() });
                holder.extend(term.as_ref().map(|term| format!(", leader {}", term.id.epoch)));
                shared.postgres.store(term.clone())
            }
        };
        let clusters = Clusters::new(store.clone(), folder, lead);
        let (clusters, engine) = Self::start(catalog, config, store, clusters, holder, mode).await?;
        Ok(Self::of(engine, clusters, Some(database.clone()), term))
    }

    pub async fn transient(
        catalog: Arc<Catalog>,
        config: EngineConfig,
        store: Arc<dyn Store>,
        clusters: Clusters,
    ) -> anyhow::Result<Arc<Self>> {
        let (clusters, engine) =
            Self::start(catalog, config, store, clusters, String::new(), Mode::Foreground).await?;
        Ok(Self::of(engine, clusters, None, None))
    }

    async fn start(
        catalog: Arc<Catalog>,
        config: EngineConfig,
        store: Arc<dyn Store>,
        clusters: Clusters,
        holder: String,
        mode: Mode,
    ) -> anyhow::Result<(Arc<Clusters>, Engine)> {
        let clusters = Arc::new(clusters);
        let parts = Parts { catalog, connector: clusters.clone(), clock: Arc::new(SystemClock), holder };
        Ok((clusters, Engine::open(parts, store, config, mode).await.map_err(refusal)?))
    }

    fn of(
        engine: Engine,
        clusters: Arc<Clusters>,
        database: Option<Database>,
        term: Option<Arc<Term>>,
    ) -> Arc<Self> {
        let (is_stopping, adopting, caught_up, backing_up) = Default::default();
        let engine = RwLock::new(engine);
        let assembly =
            Self { engine, clusters, database, term, is_stopping, adopting, caught_up, backing_up };
        assembly.adopt_clusters();
        Arc::new(assembly)
    }

    /// Takes the whole of a new config, or none of it.
    pub async fn reload(&self, config: EngineConfig) -> EngineResult<()> {
        let _engine_stays = self.caught_up.lock().await;
        self.reload_now(config)
    }

    fn reload_now(&self, config: EngineConfig) -> EngineResult<()> {
        let _adopting = self.adopting.lock();
        self.engine().reload(config).map(|()| self.adopt_clusters())
    }

    fn adopt_clusters(&self) {
        self.clusters.adopt(&self.engine().config().clusters);
        self.keep_clusters_in_use();
    }

    /// The engine lists a cluster that has left the config for as long as it has unfinished work.
    fn keep_clusters_in_use(&self) {
        self.clusters.keep_only(&self.engine().cluster_names());
    }

    pub fn drop_unused_clusters(&self) {
        let _adopting = self.adopting.lock();
        self.keep_clusters_in_use();
    }

    /// Lets actions under way finish, and the samplers save what they have.
    pub async fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        let engine = self.engine();
        tokio::join!(engine.shutdown(), self.clusters.stop());
    }

    pub async fn close(&self) {
        self.stop().await;
        self.engine().store().close().await;
    }
}

#[async_trait]
impl Installation for Assembly {
    fn engine(&self) -> Engine {
        self.engine.read().clone()
    }

    fn sampler(&self, cluster: &str) -> Option<Arc<Sampler>> {
        self.clusters.sampler(cluster)
    }

    fn is_leader(&self) -> bool {
        match &self.term {
            Some(term) => term.is_held() && !self.is_stopping.load(Ordering::SeqCst),
            None => self.engine.read().mode() != Mode::Standby,
        }
    }

    fn database(&self) -> Option<DatabaseView> {
        let Database { folder, shared } = self.database.as_ref()?;
        Some(match shared {
            Some(shared) => DatabaseView { kind: DatabaseKind::Postgres, place: shared.postgres.place() },
            None => {
                DatabaseView { kind: DatabaseKind::Sqlite, place: folder.database().display().to_string() }
            }
        })
    }

    fn epoch(&self) -> Option<i64> {
        self.term.as_ref().map(|term| term.id.epoch)
    }

    async fn catch_up(&self) -> EngineResult<Option<Leader>> {
        // A former leader's memory is out of date, and it has yet to open an engine that only reads.
        let shared = self.database.as_ref().and_then(|it| it.shared.as_ref()).filter(|_| self.term.is_none());
        let shared = shared.ok_or(StoreError::NotLeader)?;
        let mut caught_up = self.caught_up.lock().await;
        if let Some((_, leader)) = caught_up.as_ref().filter(|(at, _)| at.elapsed() < CATCH_UP_EVERY) {
            return Ok(leader.clone());
        }
        let (began, leader) = (Instant::now(), shared.postgres.leader().await?);
        let engine = self.engine().reopen().await?;
        *self.engine.write() = engine;
        if let Err(error) = shared.uploads.update(&*shared.reader).await {
            tracing::warn!("the uploaded policies could not be copied: {error:#}");
        }
        let leader = leader.and_then(|leader| shown(leader, self.database.as_ref()?.folder.path()));
        Ok(caught_up.insert((began, leader)).1.clone())
    }

    async fn job_faults(&self) -> Vec<String> {
        let engine = self.engine();
        job_faults(&engine.config(), engine.catalog()).await.into_iter().map(|fault| fault.message).collect()
    }

    async fn backup(&self) -> StoreResult<File> {
        let failed = |cause: std::io::Error| StoreError::Failed(format!("cannot make a backup: {cause}"));
        let database =
            self.database.as_ref().ok_or_else(|| StoreError::Failed("there is no data folder".to_owned()))?;
        let _turn = self.backing_up.lock().await;
        // Not in the system's temporary folder, which may be in memory.
        let scratch =
            tempfile::Builder::new().prefix("backup-").tempdir_in(database.folder.path()).map_err(failed)?;
        let copy = scratch.path().join(kastellan_store::FILE_NAME);
        database.backup(&copy).await?;
        File::open(copy).map_err(failed)
    }

    async fn share_policy(&self, name: &str, entry: Option<&Entry>) -> StoreResult<()> {
        if self.database.as_ref().is_none_or(|database| database.shared.is_none()) {
            return Ok(());
        }
        self.engine().store().commit(uploads::writes(name, entry.map(|it| &it.component))).await
    }
}
