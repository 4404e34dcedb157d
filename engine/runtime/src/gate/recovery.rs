//! Learns from the cluster what became of changes whose answer was lost, to a crash or to the network.

use std::collections::HashMap;

use kastellan_model::host::HostResult;
use kastellan_model::{Metadata, OffsetSpec, PartitionId, Scope, Storage};
use kastellan_records::{Action, ActionOutcome, Setting, Target, Write};

use super::LATE;
use crate::clusters::ManagedCluster;
use crate::journal::unjournaled;
use crate::runs::ActiveRun;
use crate::{Runner, changes, settings, since};

/// What the cluster shows of some actions' targets, read in one go.
pub(crate) struct Sight<'a> {
    pub cluster: &'a ManagedCluster,
    /// The brokers, and the targets' partitions.
    pub metadata: Metadata,
    /// Of the targets that are replicas.
    pub storage: Storage,
    /// The first offsets of the targets that are logs.
    pub starts: HashMap<PartitionId, i64>,
    values: settings::Values,
}

impl<'a> Sight<'a> {
    pub async fn of(cluster: &'a ManagedCluster, actions: &[Action]) -> HostResult<Self> {
        let targets = || actions.iter().map(|action| &action.target);
        let partitions = |wanted: fn(&Target) -> bool| -> Vec<PartitionId> {
            targets().filter(|it| wanted(it)).filter_map(Target::partition).cloned().collect()
        };
        let (all, kafka) = (partitions(|_| true), cluster.kafka()?);
        let replicas = partitions(|target| matches!(target, Target::Replica { .. }));
        let logs = partitions(|target| matches!(target, Target::Log { .. }));
        let keys: Vec<&Setting> =
            targets().filter_map(|it| if let Target::Setting(key) = it { Some(key) } else { None }).collect();
        let metadata = cluster.metadata(Scope::Partitions(&all)).await?;
        let values = settings::read(&*kafka, &metadata, keys.into_iter()).await?;
        let (mut storage, mut starts) = Default::default();
        if !replicas.is_empty() {
            storage = kafka.storage(Scope::Partitions(&replicas)).await?;
        }
        if !logs.is_empty() {
            starts = kafka.offsets(Scope::Partitions(&logs), OffsetSpec::Earliest).await?;
        }
        Ok(Self { cluster, metadata, storage, starts, values })
    }

    /// Whether the setting has this value of its own; `None` if it could not be read.
    pub fn has(&self, setting: &Setting, value: Option<&str>) -> Option<bool> {
        Some(self.values.get(setting)?.as_ref().ok()?.as_deref() == value)
    }

    pub async fn shows(&self, action: &Action) -> HostResult<Option<bool>> {
        match changes::read(action) {
            Some(change) => change.is_applied(self).await,
            None => Ok(None),
        }
    }
}

/// Marks the run's pending actions, as far as the cluster tells.
pub(crate) async fn settle_actions(runner: &Runner, run: &ActiveRun) -> HostResult<()> {
    let mut pending = run.actions.pending();
    pending.retain(|action| !changes::read(action).is_some_and(|change| change.outlasts_its_send()));
    if pending.is_empty() {
        return Ok(());
    }
    let sight = Sight::of(&run.cluster, &pending).await?;
    let mut settled = Vec::new();
    for mut action in pending {
        match sight.shows(&action).await? {
            Some(true) => (action.outcome, action.error) = (ActionOutcome::Applied, None),
            _ if since(action.at, runner.now()) < LATE => continue,
            Some(false) => {
                action.outcome = ActionOutcome::Failed;
                let interrupted = || "it was interrupted, and the cluster does not show it".to_owned();
                action.error.get_or_insert_with(interrupted);
            }
            None => action.outcome = ActionOutcome::Unknown,
        }
        settled.push(action);
    }
    if !settled.is_empty() {
        run.commit(runner, vec![Write::Actions(run.id, settled)]).await.map_err(unjournaled)?;
    }
    Ok(())
}
