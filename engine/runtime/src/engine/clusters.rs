//! What an operator can see of a cluster, and say about it. A name may be left out where there is only one.

use kastellan_model::host::ErrorCode;
use kastellan_model::{BrokerId, Mark, Scope, show_brokers};
use kastellan_records::{Claim, ClusterRecord};
use kastellan_sim::Snapshot;

use super::{Engine, Mode};
use crate::actions::RESTORED;
use crate::cluster::ManagedCluster;
use crate::{ClusterView, Connection, EngineError, EngineResult, LeaseChoice, LeaseList, Released};

impl Engine {
    pub fn clusters(&self) -> Vec<ClusterView> {
        self.runner().clusters().iter().map(|cluster| self.view(cluster)).collect()
    }

    pub fn cluster(&self, name: Option<&str>) -> EngineResult<ClusterView> {
        Ok(self.view(&*self.runner().cluster(name)?))
    }

    fn view(&self, cluster: &ManagedCluster) -> ClusterView {
        let view = cluster.view();
        ClusterView { frozen: self.is_restored().then(|| RESTORED.to_owned()).or(view.frozen), ..view }
    }

    pub fn connection(&self, name: Option<&str>) -> EngineResult<Connection> {
        Ok(self.runner().cluster(name)?.connection()?)
    }

    /// With the cluster's marks and regions.
    pub async fn snapshot(&self, name: Option<&str>) -> EngineResult<Snapshot> {
        Ok(self.runner().cluster(name)?.snapshot().await?)
    }

    async fn record(
        &self,
        name: &str,
        change: impl FnOnce(&mut ClusterRecord) + Send + 'static,
    ) -> EngineResult<ClusterView> {
        let cluster = self.runner().cluster(Some(name))?;
        self.unbroken(async move |engine| {
            cluster.update(&*engine.runner().journal, change).await?;
            engine.runner().wake_runs();
            Ok(engine.view(&cluster))
        })
        .await
    }

    /// `None` removes all of the broker's marks.
    pub async fn mark(&self, name: &str, broker: BrokerId, mark: Option<Mark>) -> EngineResult<ClusterView> {
        let cluster = self.runner().cluster(Some(name))?;
        if mark.is_some() {
            self.runner().identify(&cluster).await?;
            let mut known = cluster.metadata(Scope::OutOfSync).await?.brokers;
            known.extend(cluster.connection()?.metrics.missing_brokers());
            let ids: Vec<BrokerId> = known.iter().map(|it| it.id).collect();
            if !ids.contains(&broker) {
                return Err(EngineError::NotFound(format!(
                    "cluster {name} has no broker {broker}; it has {}",
                    show_brokers(&ids)
                )));
            }
        }
        self.record(name, move |record| match mark {
            Some(mark) => drop(record.marks.entry(broker).or_default().insert(mark)),
            None => drop(record.marks.remove(&broker)),
        })
        .await
    }

    /// With a reason, refuses all new changes to the cluster. With none, allows them again, and lets a store
    /// that was restored from a backup act.
    pub async fn freeze(&self, name: &str, reason: Option<String>) -> EngineResult<ClusterView> {
        let reason = reason.map(|reason| crate::printable(&reason, 500));
        if reason.is_none() && self.is_restored() {
            self.unbroken(async |engine| engine.runner().accept_restore().await).await?;
        }
        self.record(name, |record| record.frozen = reason).await
    }

    /// Lets the name mean whichever cluster its address now leads to. The old one's marks and leases are dropped.
    pub async fn forget_cluster(&self, name: &str) -> EngineResult<ClusterView> {
        let cluster = self.runner().cluster(Some(name))?;
        let mut runs = self.runner().active_runs();
        runs.retain(|run| run.cluster.name == name && !run.status().state.is_final());
        let answer = cluster.metadata(Scope::Nothing).await;
        let replaced = answer.as_ref().is_err_and(|error| error.code == ErrorCode::Denied);
        if (answer.is_ok() && !runs.is_empty()) || (!replaced && cluster.view().leases > 0) {
            return Err(EngineError::Conflict(format!(
                "cluster {name} has unfinished runs or leases, and no other cluster answers in its place. If it is \
                 gone for good, run `kastellan leases release --all --abandon` first"
            )));
        }
        if let Some(run) = runs.iter().find(|run| run.status().ending.is_none()) {
            return Err(EngineError::Conflict(format!(
                "run {} on cluster {name} is unfinished; cancel it first",
                run.id
            )));
        }
        self.unbroken(async move |engine| {
            let acting = engine.runner().act_locally(&cluster).await;
            for run in &runs {
                acting.disown_moves(run).await?;
                run.nudge();
            }
            acting.release(|_| true).await?;
            acting.abandon().await?;
            cluster.state().identified_at = None;
            Ok(())
        })
        .await?;
        self.record(name, |record| {
            (record.id, record.marks, record.claim) = (None, Default::default(), Claim::None)
        })
        .await
    }

    pub async fn leases(&self, name: Option<&str>) -> EngineResult<LeaseList> {
        let cluster = self.runner().cluster(name)?;
        // With no server, whoever sees that an override has expired ends it. One that is left is listed.
        if self.0.mode == Mode::Foreground {
            let cluster = cluster.clone();
            self.unbroken(async move |engine| Ok(engine.runner().end_expired_overrides(&cluster).await?))
                .await
                .ok();
        }
        Ok(self.runner().list_leases(&cluster).await)
    }

    /// In the foreground: keeps the cluster's leases in force and ends them on time, as a server does.
    pub fn look_after_leases(&self, name: &str) -> EngineResult<()> {
        self.reconcile(&self.runner().cluster(Some(name))?);
        Ok(())
    }

    /// Undoes the pending leases and the chosen ones, before it returns.
    pub async fn release_leases(&self, name: Option<&str>, choice: LeaseChoice) -> EngineResult<Released> {
        let cluster = self.runner().cluster(name)?;
        self.unbroken(async move |engine| engine.runner().release_leases(&cluster, choice).await).await
    }
}
