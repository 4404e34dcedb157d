//! The engine in real time: a task for each run and each cluster, one for the scheduler, and the store.

mod clusters;
mod commands;
mod health;
mod history;
mod jobs;
mod outcome;
mod retry;
mod runs;
mod tasks;

pub use clusters::IDENTIFY_PATIENCE;

use std::collections::BTreeSet;
use std::sync::Arc;

use kastellan_catalog::Catalog;
use kastellan_config::EngineConfig;
use kastellan_records::{RunId, Store};
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::clusters::ManagedCluster;
use crate::runner::Polling;
use crate::{EngineResult, Parts, RunSummary, Runner};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Carries on with all unfinished work, and keeps the schedules.
    Serve,
    /// Drives only the runs that it is asked to start or steer, and any that those wait for.
    Foreground,
    /// Shows what the store held when it was opened, and does nothing. Another process leads.
    Standby,
}

/// Cheap to clone. The caller makes sure that no other process has an engine on the same store.
#[derive(Clone)]
pub struct Engine(Arc<Inner>);

struct Inner {
    runner: Arc<Runner>,
    store: Arc<dyn Store>,
    mode: Mode,
    tasks: TaskTracker,
    stop: CancellationToken,
    /// The runs and the clusters that have a task.
    driven: Mutex<BTreeSet<RunId>>,
    reconciling: Mutex<BTreeSet<String>>,
    /// Held while a rollback or a retry is worked out and stored, so that two cannot start together.
    following_up: tokio::sync::Mutex<()>,
    reconfigured: Notify,
    /// The config has changed, or a cluster has told its id.
    sweep_due: Notify,
}

impl Engine {
    pub async fn open(
        parts: Parts,
        store: Arc<dyn Store>,
        config: EngineConfig,
        mode: Mode,
    ) -> EngineResult<Self> {
        let runner = if mode == Mode::Standby {
            Arc::new(Runner::recover(parts, store.clone(), config, Polling::REAL_TIME).await?)
        } else {
            if let Err(error) = store.prune_components().await {
                tracing::warn!(%error, "unused components were not pruned");
            }
            Runner::open(parts, store.clone(), config, Polling::REAL_TIME).await?
        };
        let (tasks, stop, driven, reconciling, following_up, reconfigured, sweep_due) = Default::default();
        let inner = Inner {
            runner,
            store,
            mode,
            tasks,
            stop,
            driven,
            reconciling,
            following_up,
            reconfigured,
            sweep_due,
        };
        let engine = Self(Arc::new(inner));
        if mode != Mode::Standby {
            engine.sweep_findings().await;
        }
        if mode == Mode::Serve {
            engine.serve();
        }
        Ok(engine)
    }

    /// For a standby: another engine on the same connections, with what the store holds now.
    pub async fn reopen(&self) -> EngineResult<Self> {
        Self::open(self.runner().parts.clone(), self.0.store.clone(), (*self.config()).clone(), Mode::Standby)
            .await
    }

    pub fn mode(&self) -> Mode {
        self.0.mode
    }

    /// Takes the whole of a new config, or none of it. Runs keep the job settings that they began with.
    pub fn reload(&self, config: EngineConfig) -> EngineResult<()> {
        let before = self.config();
        self.runner().configure(config)?;
        for (name, cluster) in &self.config().clusters {
            if self.0.mode != Mode::Standby
                && before.clusters.get(name).is_some_and(|old| old.frozen != cluster.frozen)
            {
                let state = if cluster.frozen { "frozen" } else { "no longer frozen" };
                let (engine, name) = (self.clone(), name.clone());
                let message = format!("cluster {name} is {state} in the config");
                self.0.tasks.spawn(async move { engine.tell_of_freeze(&name, message).await });
            }
        }
        self.0.reconfigured.notify_one();
        self.0.sweep_due.notify_one();
        Ok(())
    }

    /// Lets actions under way finish, and abandons the steps that made them: the next start repeats those.
    /// Throttles stay, since moves go on.
    pub async fn shutdown(&self) {
        self.runner().stop();
        self.0.stop.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    pub fn store(&self) -> &dyn Store {
        &*self.0.store
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.runner().parts.catalog
    }

    pub fn config(&self) -> Arc<EngineConfig> {
        self.runner().config()
    }

    /// Each run as it starts, and as it ends. A receiver that falls behind misses some.
    pub fn subscribe(&self) -> broadcast::Receiver<RunSummary> {
        self.runner().runs.subscribe()
    }

    /// The store is a backup, and nothing is changed until [`freeze`](Self::freeze) lifts that.
    pub fn is_restored(&self) -> bool {
        self.runner().identity.is_restored()
    }

    fn runner(&self) -> &Arc<Runner> {
        &self.0.runner
    }

    /// With no name, the only cluster.
    fn find(&self, name: Option<&str>) -> EngineResult<Arc<ManagedCluster>> {
        self.runner().clusters.find(name, &self.runner().runs)
    }

    fn in_use(&self) -> Vec<Arc<ManagedCluster>> {
        self.runner().clusters.in_use(&self.runner().runs)
    }

    /// Finishes `work` even if the caller goes away, as an HTTP client may: a commit and what follows it in
    /// memory must not be parted.
    async fn unbroken<T: Send + 'static, F>(&self, work: impl FnOnce(Self) -> F) -> EngineResult<T>
    where
        F: Future<Output = EngineResult<T>> + Send + 'static,
    {
        match self.0.tasks.spawn(work(self.clone())).await {
            Ok(result) => result,
            Err(error) => Err(kastellan_records::StoreError::Failed(error.to_string()).into()),
        }
    }
}
