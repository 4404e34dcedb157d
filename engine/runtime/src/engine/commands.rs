//! Starts an operator's commands as runs.

use std::time::Duration;

use kastellan_model::BrokerId;
use kastellan_model::host::ErrorCode;
use kastellan_records::{FailureKind, Part, RunId, Trigger};

use super::Engine;
use crate::changes::removed_dirs::{names_a_dropped_dir, removed_dirs};
use crate::changes::unregister::Unregister;
use crate::clusters::{ManagedCluster, identify};
use crate::commands::Task;
use crate::gate::{self, Gate};
use crate::runs::{Checked, read_part};
use crate::{Command, EngineError, EngineResult, Origin, RunSummary};

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

impl Engine {
    /// A command that is sure to be refused leaves no run. One that awaits approval already gives that run.
    pub async fn command(&self, cluster: &str, command: Command, origin: Origin) -> EngineResult<RunSummary> {
        if let Some(id) = self.awaiting_approval(cluster, &command).await? {
            return self.summary(id).await;
        }
        let (runner, cluster) = (self.runner(), self.find(Some(cluster))?);
        identify(runner, &cluster).await?;
        match command {
            Command::UnregisterBroker { broker } => {
                Unregister(broker).check_gone(&cluster).await.map_err(|error| match error.code {
                    ErrorCode::NotFound => EngineError::NotFound(error.message),
                    ErrorCode::Guardrail => EngineError::Conflict(error.message),
                    _ => error.into(),
                })?
            }
            Command::RestoreLogDirs { .. } | Command::ForgetLogDirs { .. } => {}
            _ => Gate::enter_locally(runner, &cluster).await.leases().refuse_if_held().await?,
        }
        if let Some(freeze) = gate::freeze(runner, &cluster) {
            return Err(EngineError::Conflict(freeze));
        }
        let mut checked = Checked::of_task(runner, &cluster.name, command.name(), origin);
        checked.spec.grants = command.grants();
        checked.settings = serde_json::from_value(serde_json::json!(command)).unwrap_or_default();
        self.start_once(checked.after(Task::Command(command))).await
    }

    /// Refused unless the broker is known to be down and to hold no replica. A repeat is harmless.
    pub async fn unregister_broker(
        &self,
        name: &str,
        broker: BrokerId,
        origin: Origin,
    ) -> EngineResult<RunId> {
        self.complete(name, Command::UnregisterBroker { broker }, origin).await
    }

    /// Starts a run only if the broker has a removed log directory, or a cordon on one that it no longer has.
    pub async fn restore_log_dirs(&self, name: &str, broker: BrokerId, origin: Origin) -> EngineResult<()> {
        let cluster = self.find_identified(Some(name)).await?;
        self.needs_broker_or_marks(&cluster, broker).await?;
        if !removed_dirs(&cluster.marks(), broker).is_empty()
            || names_a_dropped_dir(&cluster, broker).await.unwrap_or(false)
        {
            self.complete(name, Command::RestoreLogDirs { broker }, origin).await?;
        }
        Ok(())
    }

    /// Starts a run for each broker that has come up without a removed log directory. False if one of them fails.
    /// A frozen cluster is left as it is, and so is a broker that does not answer.
    pub(super) async fn forget_dropped_dirs(&self, cluster: &ManagedCluster) -> bool {
        let (marks, mut is_done) = (cluster.marks(), true);
        for &broker in marks.keys().filter(|&&broker| !removed_dirs(&marks, broker).is_empty()) {
            if gate::freeze(self.runner(), cluster).is_some()
                || !names_a_dropped_dir(cluster, broker).await.unwrap_or(false)
            {
                continue;
            }
            let origin = Origin { trigger: Trigger::Event, ..Origin::default() };
            if let Err(error) = self.complete(&cluster.name, Command::ForgetLogDirs { broker }, origin).await
            {
                tracing::warn!(
                    cluster = cluster.name, broker = broker.0, %error,
                    "a cordon on a dropped log directory could not be lifted, so the broker may ignore its dynamic configs"
                );
                is_done = false;
            }
        }
        is_done
    }

    /// The run of the same command that has asked already.
    async fn awaiting_approval(&self, name: &str, command: &Command) -> EngineResult<Option<RunId>> {
        let runs = self.runner().runs.on(&*self.find(Some(name))?);
        for run in runs.iter().filter(|run| run.awaits_approval() && run.spec.policy == command.name()) {
            if read_part(self.store(), run.id, Part::Settings).await? == Some(serde_json::json!(command)) {
                return Ok(Some(run.id));
            }
        }
        Ok(None)
    }

    async fn complete(&self, name: &str, command: Command, origin: Origin) -> EngineResult<RunId> {
        let id = self.command(name, command, origin).await?.id;
        let ended = async {
            while let Some(run) = self.runner().runs.get(id).filter(|run| !run.has_ended()) {
                if run.awaits_approval() {
                    return Err(EngineError::Conflict(format!(
                        "cluster {name} requires approval, which run {id} now awaits; run `kastellan runs approve {id}`, \
                         and then repeat this"
                    )));
                }
                tokio::time::sleep(POLL).await;
            }
            Ok(())
        };
        let late = |_| EngineError::Cluster(format!("Kafka has not answered yet; run {id} goes on trying"));
        tokio::time::timeout(PATIENCE, ended).await.map_err(late)??;
        match self.summary(id).await?.error {
            None => Ok(id),
            Some(error) if matches!(error.kind, FailureKind::Denied | FailureKind::Guardrail) => {
                Err(EngineError::Conflict(error.message))
            }
            Some(error) => Err(EngineError::Cluster(error.message)),
        }
    }
}
