//! What an operator can see of a cluster, and say about it. A name may be left out where there is only one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kastellan_model::host::ErrorCode;
use kastellan_model::{BrokerId, Mark, PartitionId, Scope, show_brokers};
use kastellan_records::{Claim, ClusterRecord, Notice, NoticeKind, RunId, Write};
use kastellan_sim::Snapshot;

use super::{Engine, Mode};
use crate::clusters::{self, ManagedCluster, identify};
use crate::gate::Gate;
use crate::identity::RESTORED;
use crate::{
    ClusterView, EngineError, EngineResult, LeaseChoice, LeaseList, Reader, Released, leases, moves,
};

/// How long a name is given to say which cluster it means. A freeze must also work on one that does not answer.
pub const IDENTIFY_PATIENCE: Duration = Duration::from_secs(2);

impl Engine {
    pub fn clusters(&self) -> Vec<ClusterView> {
        self.in_use().iter().map(|cluster| self.view(cluster)).collect()
    }

    pub fn cluster_names(&self) -> Vec<String> {
        self.in_use().iter().map(|cluster| cluster.name.clone()).collect()
    }

    pub fn cluster(&self, name: Option<&str>) -> EngineResult<ClusterView> {
        Ok(self.view(&*self.find(name)?))
    }

    fn view(&self, cluster: &ManagedCluster) -> ClusterView {
        let (view, restored) = (cluster.view(), self.runner().identity.is_restored_on(cluster));
        ClusterView { frozen: restored.then(|| RESTORED.to_owned()).or(view.frozen), restored, ..view }
    }

    pub fn reader(&self, name: Option<&str>) -> EngineResult<Reader> {
        Ok(self.find(name)?.reader()?)
    }

    /// With the cluster's marks and regions.
    pub async fn snapshot(&self, name: Option<&str>) -> EngineResult<Snapshot> {
        Ok(clusters::copy(self.runner(), &*self.find(name)?).await?.0)
    }

    /// Has new names learn which clusters they mean, so that they find those clusters' state, if they answer soon.
    async fn identify_soon(&self, clusters: Vec<Arc<ManagedCluster>>) {
        let identified = clusters.into_iter().filter(|cluster| cluster.id().is_none()).map(|cluster| {
            let engine = self.clone();
            // Not among the tasks that a stop waits for, since the cluster may be down.
            tokio::spawn(async move { identify(engine.runner(), &cluster).await })
        });
        let _ = tokio::time::timeout(IDENTIFY_PATIENCE, futures::future::join_all(identified)).await;
    }

    /// Finds out which of the config's names mean the same cluster as another name. A server does so by itself.
    pub async fn match_names(&self) {
        let clusters = &self.runner().clusters;
        if self.0.mode == Mode::Foreground && clusters.count_names(|_| true) > 1 {
            self.identify_soon(clusters.unidentified()).await;
        }
    }

    pub(super) async fn find_identified(&self, name: Option<&str>) -> EngineResult<Arc<ManagedCluster>> {
        let cluster = self.find(name)?;
        if self.runner().clusters.count_names(|_| true) > 1 {
            self.identify_soon(vec![cluster.clone()]).await;
        }
        Ok(cluster)
    }

    async fn record(
        &self,
        cluster: Arc<ManagedCluster>,
        change: impl FnOnce(&mut ClusterRecord) + Send + 'static,
    ) -> EngineResult<ClusterView> {
        self.unbroken(async move |engine| {
            cluster.update_shared(&*engine.runner().journal, change).await?;
            engine.runner().runs.wake_all();
            Ok(engine.view(&cluster))
        })
        .await
    }

    pub async fn mark(&self, name: &str, broker: BrokerId, mark: Mark) -> EngineResult<ClusterView> {
        let cluster = self.find_identified(Some(name)).await?;
        self.needs_broker(&cluster, broker).await?;
        self.record(cluster, move |record| record.marks.entry(broker).or_default().extend([mark])).await
    }

    /// Removes all of a broker's marks, also when Kafka no longer knows the broker.
    pub async fn clear_marks(&self, name: &str, broker: BrokerId) -> EngineResult<ClusterView> {
        let cluster = self.find_identified(Some(name)).await?;
        self.record(cluster, move |record| drop(record.marks.remove(&broker))).await
    }

    /// Removes one mark, and leaves the broker's others.
    pub async fn unmark(&self, name: &str, broker: BrokerId, mark: Mark) -> EngineResult<ClusterView> {
        let cluster = self.find_identified(Some(name)).await?;
        self.needs_broker_or_marks(&cluster, broker).await?;
        self.record(cluster, move |record| {
            record.marks.entry(broker).or_default().remove(&mark);
            record.marks.retain(|_, marks| !marks.is_empty());
        })
        .await
    }

    /// A mark can be removed while the cluster does not answer, and after its broker has gone.
    pub(super) async fn needs_broker_or_marks(
        &self,
        cluster: &Arc<ManagedCluster>,
        broker: BrokerId,
    ) -> EngineResult<()> {
        if cluster.marks().contains_key(&broker) { Ok(()) } else { self.needs_broker(cluster, broker).await }
    }

    async fn needs_broker(&self, cluster: &Arc<ManagedCluster>, broker: BrokerId) -> EngineResult<()> {
        identify(self.runner(), cluster).await?;
        let mut known = cluster.metadata(Scope::OutOfSync).await?;
        cluster.add_missing_brokers(&mut known);
        let ids: Vec<BrokerId> = known.brokers.iter().map(|it| it.id).collect();
        let message =
            || format!("cluster {} has no broker {broker}; it has {}", cluster.name, show_brokers(&ids));
        if ids.contains(&broker) { Ok(()) } else { Err(EngineError::NotFound(message())) }
    }

    /// With a reason, refuses all new changes to the cluster. With none, allows them again, and lets a store
    /// that was restored from a backup act on it.
    pub async fn freeze(&self, name: &str, reason: Option<String>) -> EngineResult<ClusterView> {
        let cluster = self.find_identified(Some(name)).await?;
        let reason = reason.map(|reason| crate::printable(&reason, 500));
        if let Some(key) = cluster.frozen_by_key().filter(|_| reason.is_none()) {
            return Err(EngineError::Conflict(format!(
                "cluster {name} stays frozen, because the config sets `{key} = true`. Remove that from the config file"
            )));
        }
        let is_frozen_former_name =
            |other: &ManagedCluster| !other.is_configured() && other.frozen().is_some();
        if reason.is_none()
            && cluster.id().or_else(|| cluster.frozen()).is_none()
            && self.runner().clusters.count_names(is_frozen_former_name) > 0
        {
            return Err(EngineError::Cluster(format!(
                "cluster {name} has never answered under this name, so it may be one that is frozen under another; \
                 try again when it answers"
            )));
        }
        if reason.is_none() && self.runner().identity.is_restored_on(&cluster) {
            let cluster = cluster.clone();
            self.unbroken(async move |engine| leases::accept_restore(engine.runner(), &cluster).await)
                .await?;
        }
        let was_frozen = cluster.state().record.read(|record| record.frozen.is_some());
        let news = match &reason {
            Some(reason) => {
                Some(format!("cluster {name} is frozen ({reason}), so no run makes a new change"))
            }
            None => {
                was_frozen.then(|| format!("cluster {name} is no longer frozen, so runs may change it again"))
            }
        };
        let change = |record: &mut ClusterRecord| match reason {
            Some(reason) => record.freeze(&reason),
            None => record.frozen = None,
        };
        let view = self.record(cluster, change).await?;
        if let Some(message) = news {
            self.tell_of_freeze(name, message).await;
        }
        Ok(view)
    }

    /// The freeze holds whether or not anyone can be told of it.
    pub(super) async fn tell_of_freeze(&self, cluster: &str, message: String) {
        let (kind, runner) = (NoticeKind::Freeze, self.runner());
        let (at, cluster, webhooks) = (runner.now(), cluster.to_owned(), runner.webhooks(kind));
        let notice = Notice { kind, at, cluster, job: None, run: None, message, findings: Vec::new() };
        if !webhooks.is_empty()
            && let Err(error) = runner.journal.commit(vec![Write::Notice { notice, webhooks }]).await
        {
            tracing::warn!(%error, "the webhooks could not be told of a freeze");
        }
    }

    /// `None` with no server, and while the cluster does not answer.
    pub fn health(&self, name: &str) -> Option<crate::HealthCounts> {
        self.find(Some(name)).ok()?.health.counts()
    }

    pub fn restarts(&self, name: &str) -> EngineResult<crate::Planned> {
        Ok(crate::Planned::now(self.runner(), &*self.find(Some(name))?))
    }

    /// Lets the name mean whichever cluster its address now leads to. The old one's marks and leases are dropped,
    /// unless the data folder knows it by another name too.
    pub async fn forget_cluster(&self, name: &str) -> EngineResult<ClusterView> {
        let cluster = self.find(Some(name))?;
        let alone = self.runner().clusters.count_names(|other| other.is(&cluster)) == 1;
        let mut runs = self.runner().runs.on(&cluster);
        runs.retain(|run| !run.has_ended() && (alone || run.cluster.name == name));
        let answer = cluster.metadata(Scope::Nothing).await;
        let replaced = answer.as_ref().is_err_and(|error| error.code == ErrorCode::Denied);
        if (answer.is_ok() && !runs.is_empty()) || (alone && !replaced && cluster.view().leases > 0) {
            let advice = match answer {
                Ok(_) => "It still answers, so let them end first",
                Err(_) => "If it is gone for good, run `kastellan leases release --all --abandon` first",
            };
            return Err(EngineError::Conflict(format!(
                "cluster {name} has unfinished runs or leases, and no other cluster answers in its place. {advice}"
            )));
        }
        if let Some(run) = runs.iter().find(|run| !alone || !run.is_ending()) {
            let message = format!("run {} on cluster {name} is unfinished; cancel it first", run.id);
            return Err(EngineError::Conflict(message));
        }
        self.unbroken(async move |engine| {
            let (runner, journal) = (engine.runner(), &*engine.runner().journal);
            let gate = Gate::enter_locally(runner, &cluster).await;
            let frozen = gate.state.record.get().frozen;
            if alone {
                for run in &runs {
                    moves::disown(&gate, run).await?;
                    moves::end_turn(runner, run);
                    run.alarm.nudge();
                }
                gate.leases().release(|_| true).await?;
                gate.leases().abandon().await?;
                let forget = |it: &mut ClusterRecord| {
                    (it.marks, it.claim, it.frozen) = (Default::default(), Claim::None, None)
                };
                gate.state.record.update(journal, forget).await?;
            }
            cluster.unbind(journal, ClusterRecord { id: None, frozen, ..cluster.record.get() }).await?;
            let forgotten = engine.view(&cluster);
            if !alone {
                // If it is still the same cluster, this name's guardrails hold for the other names without a gap.
                engine.identify_soon(vec![cluster]).await;
            }
            Ok(forgotten)
        })
        .await
    }

    pub async fn leases(&self, name: Option<&str>) -> EngineResult<LeaseList> {
        let cluster = self.find_identified(name).await?;
        // With no server, whoever sees that an override has expired ends it. One that is left is listed.
        if self.0.mode == Mode::Foreground {
            let cluster = cluster.clone();
            let end =
                async move |engine: Self| Ok(leases::end_expired_overrides(engine.runner(), &cluster).await?);
            self.unbroken(end).await.ok();
        }
        Ok(leases::list(self.runner(), &cluster).await)
    }

    /// The partitions that this Kastellan is moving, each with the run that moves it.
    pub fn own_moves(&self, name: &str) -> EngineResult<BTreeMap<PartitionId, RunId>> {
        let runs = self.runner().runs.on(&*self.find(Some(name))?);
        Ok(runs.iter().flat_map(|run| run.flights.partitions().into_iter().map(|id| (id, run.id))).collect())
    }

    /// In the foreground: keeps the cluster's leases in force and ends them on time, as a server does.
    pub fn look_after_leases(&self, name: &str) -> EngineResult<()> {
        self.reconcile(&self.find(Some(name))?);
        Ok(())
    }

    /// Undoes the pending leases and the chosen ones, before it returns.
    pub async fn release_leases(&self, name: Option<&str>, choice: LeaseChoice) -> EngineResult<Released> {
        let cluster = self.find(name)?;
        self.unbroken(async move |engine| leases::release_chosen(engine.runner(), &cluster, choice).await)
            .await
    }
}
