//! The owners of the engine's state, and how they are rebuilt from the journal.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kastellan_catalog::Catalog;
use kastellan_config::EngineConfig;
use kastellan_model::{Clock, Timestamp};
use kastellan_records::{Journal, LeaseKind, NoticeKind};
use parking_lot::RwLock;

use crate::clusters::{Clusters, Connector};
use crate::identity::Identity;
use crate::runs::{Components, DryRunQueues, Runs};
use crate::scheduler::Scheduler;
use crate::{EngineResult, leases, runs};

/// What the engine is made of.
#[derive(Clone)]
pub struct Parts {
    pub catalog: Arc<Catalog>,
    pub connector: Arc<dyn Connector>,
    pub clock: Arc<dyn Clock>,
    /// Tells another Kastellan who holds a cluster: a host and a data folder, say.
    pub holder: String,
}

/// How often a cluster is read for changes that nobody tells the engine of. `None` is whenever the engine is
/// advanced anyway.
#[derive(Clone, Copy)]
pub(crate) struct Polling {
    /// How long an address is trusted to lead to the same cluster.
    pub identity_lasts: Duration,
    pub held_leases: Option<Duration>,
    pub wake_events: Option<Duration>,
    /// Whether another tool may write to the cluster.
    pub for_drift: bool,
}

impl Polling {
    pub const REAL_TIME: Self = Self {
        identity_lasts: Duration::from_secs(2),
        held_leases: Some(leases::RECONCILE_EVERY),
        wake_events: Some(Duration::from_secs(1)),
        for_drift: true,
    };

    /// For a caller that advances the engine after each change to the cluster.
    pub const NONE: Self =
        Self { identity_lasts: Duration::MAX, held_leases: None, wake_events: None, for_drift: true };

    /// For a copy of a cluster, which nothing else can reach.
    pub const ALONE: Self = Self { for_drift: false, ..Self::NONE };
}

pub(crate) struct Runner {
    pub parts: Parts,
    pub journal: Arc<dyn Journal>,
    pub polling: Polling,
    pub identity: Identity,
    pub clusters: Clusters,
    pub runs: Runs,
    pub scheduler: Scheduler,
    pub components: Components,
    pub dry_runs: DryRunQueues,
    config: RwLock<Arc<EngineConfig>>,
    stopping: AtomicBool,
}

impl Runner {
    pub async fn open(
        parts: Parts,
        journal: Arc<dyn Journal>,
        config: EngineConfig,
        polling: Polling,
    ) -> EngineResult<Arc<Self>> {
        let runner = Self::recover(parts, journal, config, polling).await?;
        runner.clusters.rebind_default(&runner.runs).await?;
        Ok(Arc::new(runner))
    }

    /// Writes nothing to a journal that another runner has opened before.
    pub async fn recover(
        parts: Parts,
        journal: Arc<dyn Journal>,
        config: EngineConfig,
        polling: Polling,
    ) -> EngineResult<Self> {
        let stored = journal.recover().await?;
        let runner = Self {
            clusters: Clusters::recover(journal.clone(), stored.clusters, stored.leases).await?,
            identity: Identity::new(stored.instance, stored.restored),
            runs: Runs::new(stored.last_run),
            scheduler: Scheduler::new(stored.slots),
            components: Components::new(stored.components),
            dry_runs: DryRunQueues::default(),
            config: RwLock::default(),
            stopping: AtomicBool::new(false),
            parts,
            journal,
            polling,
        };
        for live in stored.runs {
            let cluster = runner.clusters.remember(&live.run.spec.cluster);
            let (run, state) = (runner.runs.adopt(live, cluster.clone()), cluster.state());
            let throttles = state.leases.any(|it| it.is_held_by(run.id) && it.kind == LeaseKind::Throttle);
            let status = run.status();
            let is_on_nodes = !run.has_ended() && (status.nodes_away().next().is_some() || status.reordered);
            if throttles || run.flights.is_copying() || is_on_nodes {
                state.mover.seat(run.id);
            }
        }
        runner.configure(config)?;
        runner.clusters.reconnect_unfinished(&*runner.parts.connector, &runner.runs);
        Ok(runner)
    }

    /// All of the config, or none of it.
    pub fn configure(&self, config: EngineConfig) -> EngineResult<()> {
        self.clusters.configure(&*self.parts.connector, &config.clusters)?;
        *self.config.write() = Arc::new(config);
        self.runs.wake_all();
        Ok(())
    }

    pub fn config(&self) -> Arc<EngineConfig> {
        self.config.read().clone()
    }

    pub fn webhooks(&self, kind: NoticeKind) -> Vec<String> {
        kind.subscribers(&self.config().subscribers)
    }

    pub fn now(&self) -> Timestamp {
        self.parts.clock.now()
    }

    pub fn after(&self, delay: Duration) -> Timestamp {
        crate::later(self.now(), delay)
    }

    /// Steps under way are abandoned, and the next start repeats them.
    pub fn stop(&self) {
        self.stopping.store(true, Ordering::SeqCst);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::SeqCst)
    }

    /// Does all that is due now, and says when more will be; `None` if nothing will happen unprompted.
    pub async fn tick(self: &Arc<Self>) -> Option<Timestamp> {
        let mut due = Vec::new();
        for run in self.runs.all() {
            runs::advance(self, &run).await;
        }
        for cluster in self.clusters.in_use(&self.runs) {
            due.extend(leases::reconcile(self, &cluster).await);
        }
        // Asked afterwards, since one run's step can make another due.
        due.extend(self.runs.all().iter().filter_map(|run| runs::due(self, run)));
        due.into_iter().min()
    }
}
