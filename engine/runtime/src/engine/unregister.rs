//! Makes Kafka forget a broker that is gone for good. The history shows it as a run with one action.

use std::sync::Arc;

use kastellan_model::{BrokerId, ClusterError, Scope};
use kastellan_records::{
    ActionKind, ActionOutcome, FailureKind, Run, RunError, RunId, RunSpec, RunState, RunStatus, Target, Write,
};
use serde_json::json;

use super::Engine;
use crate::actions::{Acting, Intent};
use crate::text::some_of;
use crate::{EngineError, EngineResult, Origin};

/// What the history shows in place of a policy.
const NAME: &str = "unregister-broker";

impl Engine {
    /// Refused unless the broker is known to be down and to hold no replica. A repeat is harmless.
    pub async fn unregister_broker(
        &self,
        name: &str,
        broker: BrokerId,
        origin: Origin,
    ) -> EngineResult<RunId> {
        let cluster = self.runner().cluster(Some(name))?;
        self.unbroken(async move |engine| {
            let acting = engine.runner().act(&cluster).await?;
            acting.check_gone(broker).await?;
            if let Some(reason) = cluster.frozen() {
                return Err(EngineError::Conflict(format!("cluster {} is frozen: {reason}", cluster.name)));
            }
            acting.unregister(broker, origin).await
        })
        .await
    }
}

impl Acting<'_> {
    async fn check_gone(&self, broker: BrokerId) -> EngineResult<()> {
        let (name, connection) = (&self.cluster.name, self.cluster.connection()?);
        let hidden = self.cluster.hidden().await?.storage.topics;
        let metadata = self.cluster.metadata(Scope::All).await?;
        let remembered = connection.metrics.missing_brokers().iter().any(|it| it.id == broker)
            || connection.metrics.forgotten_brokers().contains(&broker);
        if metadata.broker(broker).is_none() && !remembered {
            return Err(EngineError::NotFound(format!("cluster {name} has no broker {broker}")));
        }
        let held = metadata.partitions().filter(|(_, partition)| partition.replicas.contains(&broker));
        let held: Vec<_> = held.map(|(id, _)| id).collect();
        let refusal = if metadata.is_alive(broker) {
            format!("broker {broker} is alive; stop it before you unregister it")
        } else if !held.is_empty() {
            format!(
                "broker {broker} still holds replicas ({}); `kastellan run rebalance --set remove_brokers={broker}` \
                 replaces them",
                some_of(&held)
            )
        } else if !hidden.is_empty() {
            format!(
                "broker {broker} may hold replicas of topics that ACLs hide ({}); give Kastellan's user the ACL \
                 Describe on every topic",
                some_of(std::collections::BTreeSet::from_iter(hidden.keys()))
            )
        } else if connection
            .cluster
            .quorum()
            .await
            .is_err_and(|it| matches!(it, ClusterError::Unsupported(_)))
        {
            format!(
                "cluster {name} is in ZooKeeper mode, where a stopped broker is not registered; only forget it"
            )
        } else {
            return Ok(());
        };
        Err(EngineError::Conflict(refusal))
    }

    /// The run is stored as it should read after a crash, so that no later start has anything to finish.
    async fn unregister(&self, broker: BrokerId, origin: Origin) -> EngineResult<RunId> {
        let (kafka, now) = (self.cluster.kafka()?, self.runner.now());
        let spec = RunSpec {
            cluster: self.cluster.name.clone(),
            policy: NAME.to_owned(),
            trigger: origin.trigger,
            requested_by: origin.requested_by,
            created_at: now,
            ..RunSpec::default()
        };
        let message = "Kafka has not answered; it is safe to ask again".to_owned();
        let status = RunStatus {
            state: RunState::Failed,
            started_at: Some(now),
            finished_at: Some(now),
            error: Some(RunError { kind: FailureKind::ClusterUnreachable, message }),
            ..RunStatus::default()
        };
        let mut run = Run { id: self.runner.next_id(), spec: Arc::new(spec), status };
        let (before, after) = (json!("registered"), json!("unregistered"));
        let intent = Intent { kind: ActionKind::Unregister, target: Target::Broker(broker), before, after };
        let mut action = intent.into_action(1, now, None);
        action.outcome = ActionOutcome::Unknown;
        let intended = vec![Write::CreateRun(run.clone()), Write::Actions(run.id, vec![action.clone()])];
        self.runner.journal.commit(intended).await?;

        let answer = kafka.unregister_broker(broker).await;
        action.error = answer.as_ref().err().map(ToString::to_string);
        match &answer {
            Ok(()) => {
                (action.outcome, run.status.state, run.status.error) =
                    (ActionOutcome::Applied, RunState::Succeeded, None);
            }
            Err(error) if error.outcome_unknown() => {}
            Err(error) => {
                action.outcome = ActionOutcome::Failed;
                run.status.error =
                    Some(RunError { kind: FailureKind::ClusterError, message: error.to_string() });
            }
        }
        run.status.finished_at = Some(self.runner.now());
        let marked = vec![Write::Actions(run.id, vec![action]), Write::Status(run.id, Box::new(run.status))];
        self.runner.journal.commit(marked).await?;
        answer?;
        Ok(run.id)
    }
}
