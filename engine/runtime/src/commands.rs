//! Work that the host does itself as a run's first step: an operator's command, or the undoing of an earlier run's
//! actions. It passes the gate like a policy's.

use kastellan_model::host::{ErrorCode, HostError, Level};
use kastellan_model::{BrokerId, GrantKind, Grants, PartitionId};
use kastellan_records::Action;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::changes::cancel::CancelOthers;
use crate::changes::removed_dirs::{SetRemovedDirs, removed_dirs};
use crate::changes::throttle_reset::ClearThrottles;
use crate::changes::unregister::Unregister;
use crate::gate::{self, Sight, Stop};
use crate::runs::ActiveRun;
use crate::{Runner, changes};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "command", rename_all = "kebab-case")]
pub enum Command {
    /// Removes the throttles of every live broker and of these topics, unless something is being copied. Kastellan's
    /// own leases stay.
    ClearThrottles { topics: Vec<String> },
    /// Cancels the moves that other tools have started: of these partitions between brokers, and of these replicas
    /// between directories.
    CancelMoves { partitions: Vec<PartitionId>, replicas: Vec<ReplicaId> },
    /// Makes Kafka forget a broker that is down and holds no replica.
    UnregisterBroker { broker: BrokerId },
    /// Lets a broker's removed log directories take replicas again.
    RestoreLogDirs { broker: BrokerId },
    /// Lifts the mark and the cordon of each removed log directory that the broker no longer has.
    ForgetLogDirs { broker: BrokerId },
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReplicaId {
    #[serde(flatten)]
    pub partition: PartitionId,
    pub broker: BrokerId,
}

impl Command {
    /// What the history shows in place of a policy.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::ClearThrottles { .. } => "clear-throttles",
            Self::CancelMoves { .. } => "cancel-moves",
            Self::UnregisterBroker { .. } => "unregister-broker",
            Self::RestoreLogDirs { .. } => "restore-log-dirs",
            Self::ForgetLogDirs { .. } => "forget-log-dirs",
        }
    }

    /// Those that its run has.
    pub fn grants(&self) -> Grants {
        Grants::of([match self {
            Self::ClearThrottles { .. } => GrantKind::Throttle,
            Self::CancelMoves { .. }
            | Self::UnregisterBroker { .. }
            | Self::RestoreLogDirs { .. }
            | Self::ForgetLogDirs { .. } => GrantKind::Reassign,
        }])
    }

    async fn perform(self, runner: &Runner, run: &ActiveRun) -> Result<Value, Stop> {
        let (mut refusals, mut clearing) = (Vec::new(), ClearThrottles::default());
        match self {
            Self::ClearThrottles { topics } => {
                clearing.topics = topics.into_iter().map(Into::into).collect();
                gate::apply(runner, run, &mut clearing).await?.whole()?;
            }
            Self::CancelMoves { partitions, replicas } => {
                let replicas = replicas.into_iter().map(|it| (it.partition, it.broker)).collect();
                refusals = gate::apply(runner, run, CancelOthers { partitions, replicas }).await?.refusals();
            }
            Self::RestoreLogDirs { broker } => {
                gate::apply(runner, run, SetRemovedDirs::Exactly(broker, Default::default()))
                    .await?
                    .whole()?;
                return Ok(json!({ "summary": format!("broker {broker} has no removed log directory") }));
            }
            Self::ForgetLogDirs { broker } => {
                let marked = removed_dirs(&run.cluster.marks(), broker);
                gate::apply(runner, run, SetRemovedDirs::Exactly(broker, marked)).await?.whole()?;
                let summary =
                    format!("broker {broker} has no cordon on a directory that is not in its log.dirs");
                return Ok(json!({ "summary": summary }));
            }
            Self::UnregisterBroker { broker } => {
                gate::apply(runner, run, Unregister(broker)).await?.whole()?
            }
        }
        let refused = refusals.iter().map(|(id, error)| {
            let reason = error.message.strip_prefix(&format!("{id}: ")).unwrap_or(&error.message);
            json!({ "topic": id.topic, "partition": id.partition, "reason": reason })
        });
        Ok(
            json!({ "refused": refused.collect::<Vec<_>>(), "moving": clearing.moving, "down": clearing.down }),
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Task {
    Command(Command),
    /// Applies the inverse of each action that still stands.
    Revert(Vec<Action>),
}

impl Task {
    /// Gives its report. It may be repeated.
    pub async fn perform(self, runner: &Runner, run: &ActiveRun) -> Result<Value, Stop> {
        match self {
            // Someone waits for the answer, and would not expect a command to act after an unfreeze.
            Self::Command(command) => command.perform(runner, run).await.map_err(|stop| match stop {
                Stop::Error(HostError { code: ErrorCode::Blocked | ErrorCode::Busy, message }) => {
                    HostError::new(ErrorCode::Denied, message).into()
                }
                other => other,
            }),
            Self::Revert(actions) => {
                gate::check_premises(runner, run).await?;
                revert(runner, run, &actions).await
            }
        }
    }
}

async fn revert(runner: &Runner, run: &ActiveRun, actions: &[Action]) -> Result<Value, Stop> {
    let sight = Sight::of(&run.cluster, actions).await?;
    let mut reverted = Vec::new();
    for action in actions {
        match (sight.shows(action).await?, changes::read(action)) {
            (Some(true), Some(change)) => {
                change.revert(runner, run).await?;
                reverted.push(&action.subject);
            }
            _ => {
                let message =
                    format!("{} is left alone: it has changed since, or cannot be read", action.subject);
                run.note(runner.now(), Level::Warn, message);
            }
        }
    }
    Ok(json!({ "reverted": reverted }))
}
