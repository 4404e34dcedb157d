//! The journal of actions: the intent is committed, the change is sent, the outcome is marked.

use std::time::Duration;

use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{ClusterResult, OffsetSpec, Outcomes, PartitionId, Scope, Timestamp};
use kastellan_records::{
    Action, ActionKind, ActionOutcome, ClusterRecord, Setting, StoreError, StoreResult, Target, Write,
};
use serde_json::{Value, json};

use crate::cluster::{ManagedCluster, address_of};
use crate::runs::ActiveRun;
use crate::{Runner, settings, since};

/// How long after it was sent a write may still show up, or a read may still miss it.
pub(crate) const LATE: Duration = Duration::from_secs(10);

/// How long an address is trusted to lead to the same cluster without another look.
const IDENTITY_LASTS: Duration = Duration::from_secs(2);

pub(crate) const RESTORED: &str = "this data folder was restored from a backup, and nothing is changed until an operator runs `kastellan unfreeze`";

/// A change that is about to be journaled.
#[derive(Clone, Debug)]
pub(crate) struct Intent {
    pub kind: ActionKind,
    pub target: Target,
    pub before: Value,
    pub after: Value,
}

impl Intent {
    pub fn into_action(self, seq: u64, at: Timestamp, reason: Option<&str>) -> Action {
        let Self { kind, target, before, after } = self;
        let (subject, reason) = (target.to_string(), reason.map(str::to_owned));
        Action {
            seq,
            at,
            kind,
            subject,
            target,
            before,
            after,
            reason,
            outcome: ActionOutcome::Pending,
            error: None,
        }
    }

    pub fn setting(kind: ActionKind, setting: &Setting, before: Option<&str>, after: Option<&str>) -> Self {
        Self { kind, target: Target::Setting(setting.clone()), before: json!(before), after: json!(after) }
    }
}

/// The right to change a cluster: one holder at a time, so that what was judged is what is changed.
pub(crate) struct Acting<'a> {
    pub runner: &'a Runner,
    pub cluster: &'a ManagedCluster,
    _turn: tokio::sync::MutexGuard<'a, ()>,
}

/// Nothing is sent that is not journaled, so a store that fails blocks the run until it works again.
pub(crate) fn unjournaled(error: StoreError) -> HostError {
    HostError::new(ErrorCode::Blocked, error.to_string())
}

/// A call that failed as a whole failed for each of its items.
pub(crate) fn each(result: ClusterResult<Outcomes>, count: usize) -> Outcomes {
    result.unwrap_or_else(|error| vec![Err(error); count])
}

impl Runner {
    /// Waits for the cluster's other actions, and makes sure that it is the right cluster.
    pub(crate) async fn act<'a>(&'a self, cluster: &'a ManagedCluster) -> HostResult<Acting<'a>> {
        if self.is_restored() {
            return Err(HostError::new(ErrorCode::Blocked, RESTORED));
        }
        // Before the lock, so that runs on a dead cluster do not wait out each other's timeouts.
        self.identify(cluster).await?;
        Ok(self.act_locally(cluster).await)
    }

    /// For a change to the engine's own records, which needs no answer from the cluster.
    pub(crate) async fn act_locally<'a>(&'a self, cluster: &'a ManagedCluster) -> Acting<'a> {
        Acting { runner: self, cluster, _turn: cluster.acting.lock().await }
    }

    pub(crate) async fn identify(&self, cluster: &ManagedCluster) -> HostResult<()> {
        let identified_at = cluster.state().identified_at;
        if identified_at.is_some_and(|at| self.simulated || since(at, self.now()) < IDENTITY_LASTS) {
            return Ok(());
        }
        let id = cluster.metadata(Scope::Nothing).await?.cluster_id;
        let address = cluster.state().config.as_deref().and_then(address_of);
        let remember = cluster
            .update(&*self.journal, |record| (record.id, record.address) = (Some(id.clone()), address));
        remember.await.map_err(unjournaled)?;
        self.inherit(cluster, &id).await.map_err(unjournaled)?;
        cluster.state().identified_at = Some(self.now());
        Ok(())
    }

    /// Marks and a freeze are the cluster's, so they move here from any name for it that is no longer configured.
    async fn inherit(&self, cluster: &ManagedCluster, id: &str) -> StoreResult<()> {
        if !cluster.state().configured {
            return Ok(());
        }
        for other in self.all_clusters() {
            let (marks, frozen) = {
                let state = other.state();
                if state.configured || state.record.id.as_deref() != Some(id) {
                    continue;
                }
                (state.record.marks.clone(), state.record.frozen.clone())
            };
            let take = |record: &mut ClusterRecord| {
                marks.into_iter().for_each(|(id, marks)| record.marks.entry(id).or_default().extend(marks));
                record.frozen = record.frozen.take().or(frozen);
            };
            cluster.update(&*self.journal, take).await?;
            other.update(&*self.journal, |record| (record.marks, record.frozen) = Default::default()).await?;
        }
        Ok(())
    }

    /// Settles by reading the cluster the intents that have no outcome.
    pub(crate) async fn settle_actions(&self, run: &ActiveRun) -> HostResult<()> {
        let pending: Vec<Action> = run.memory().pending.values().cloned().collect();
        if pending.is_empty() {
            return Ok(());
        }
        let (mut partitions, mut keys): (Vec<PartitionId>, Vec<Setting>) = Default::default();
        for action in &pending {
            match &action.target {
                Target::Partition(partition)
                | Target::Replica { partition, .. }
                | Target::Log { partition, .. } => partitions.push(partition.clone()),
                Target::Setting(setting) => keys.push(setting.clone()),
                Target::Broker(_) => {}
            }
        }
        let metadata = run.cluster.metadata(Scope::Partitions(&partitions)).await?;
        let kafka = run.cluster.kafka()?;
        let values = settings::read(&*kafka, &metadata, keys.iter()).await?;
        let starts = if pending.iter().any(|action| matches!(action.target, Target::Log { .. })) {
            kafka.offsets(Scope::Partitions(&partitions), OffsetSpec::Earliest).await?
        } else {
            Default::default()
        };
        let mut settled = Vec::new();
        for mut action in pending {
            let applied = match &action.target {
                Target::Partition(id) => metadata.partition(id).is_some_and(|now| match action.kind {
                    ActionKind::Elect => json!(now.leader) == action.after,
                    ActionKind::Cancel => !now.is_moving() && json!(now.replicas) == action.after,
                    _ => json!(now.target()) == action.after,
                }),
                Target::Replica { partition, broker } => {
                    let storage = kafka.storage(Scope::Partitions(std::slice::from_ref(partition))).await?;
                    let logs = storage.logs(partition).iter().filter(|log| log.broker == *broker);
                    logs.filter_map(|log| storage.dirs.get(log.dir as usize))
                        .any(|dir| json!(dir.path) == action.after)
                }
                Target::Log { partition, topic_id } => {
                    let same_topic = metadata.topic(&partition.topic).is_some_and(|it| it.id == *topic_id);
                    match starts.get(partition).filter(|_| same_topic) {
                        Some(&start) => Some(start) >= action.after.as_i64(),
                        None if since(action.at, self.now()) < LATE => continue,
                        None => {
                            action.outcome = ActionOutcome::Unknown;
                            settled.push(action);
                            continue;
                        }
                    }
                }
                Target::Setting(setting) => {
                    matches!(values.get(setting), Some(Ok(now)) if json!(now) == action.after)
                }
                Target::Broker(_) => true,
            };
            if applied {
                (action.outcome, action.error) = (ActionOutcome::Applied, None);
            } else if since(action.at, self.now()) >= LATE {
                action.outcome = ActionOutcome::Failed;
                action
                    .error
                    .get_or_insert_with(|| "it was interrupted, and the cluster does not show it".to_owned());
            } else {
                continue;
            }
            settled.push(action);
        }
        if !settled.is_empty() {
            run.commit(self, vec![Write::Actions(run.id, settled)]).await.map_err(unjournaled)?;
        }
        Ok(())
    }
}

impl Acting<'_> {
    /// Numbers the intents. The caller commits them, with whatever else must be durable before it sends.
    pub fn draft(&self, run: &ActiveRun, intents: Vec<Intent>, reason: Option<&str>) -> Vec<Action> {
        let at = self.runner.now();
        let mut memory = run.memory();
        let number = |intent: Intent| {
            memory.last_action += 1;
            intent.into_action(memory.last_action, at, reason)
        };
        intents.into_iter().map(number).collect()
    }

    pub async fn commit(&self, run: Option<&ActiveRun>, writes: Vec<Write>) -> HostResult<()> {
        self.runner.commit(self.cluster, run, writes).await.map_err(unjournaled)
    }

    /// Journals the intents, sends them and marks them, for changes that need no other record.
    pub async fn perform(
        &self,
        run: &ActiveRun,
        intents: Vec<Intent>,
        send: impl Future<Output = ClusterResult<Outcomes>>,
    ) -> HostResult<Outcomes> {
        let actions = self.draft(run, intents, None);
        self.commit(Some(run), vec![Write::Actions(run.id, actions.clone())]).await?;
        let outcomes = each(send.await, actions.len());
        self.commit(Some(run), vec![marked(run, actions, &outcomes)]).await?;
        Ok(outcomes)
    }
}

/// An action whose outcome is unknown stays pending, and is settled later.
pub(crate) fn marked(run: &ActiveRun, mut actions: Vec<Action>, outcomes: &Outcomes) -> Write {
    for (action, outcome) in actions.iter_mut().zip(outcomes) {
        action.error = outcome.as_ref().err().map(ToString::to_string);
        action.outcome = match outcome {
            Ok(()) => ActionOutcome::Applied,
            Err(error) if error.outcome_unknown() => ActionOutcome::Pending,
            Err(_) => ActionOutcome::Failed,
        };
    }
    Write::Actions(run.id, actions)
}
