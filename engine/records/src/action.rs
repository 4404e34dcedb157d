//! What a run did and said.

use std::fmt;
use std::sync::Arc;

use kastellan_model::host::Level;
use kastellan_model::{BrokerId, PartitionId, Replicas, Timestamp, TopicName};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::Setting;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ActionKind {
    Elect,
    Reassign,
    Cancel,
    LogDir,
    Cordon,
    Throttle,
    Config,
    Retention,
    Quota,
    QuotaOverride,
    Unregister,
    Probe,
    Hook,
    Leaders,
    Voter,
    Finalize,
    Approval,
}

impl ActionKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Elect => "elect",
            Self::Reassign => "reassign",
            Self::Cancel => "cancel",
            Self::LogDir => "log-dir",
            Self::Cordon => "cordon",
            Self::Throttle => "throttle",
            Self::Config => "config",
            Self::Retention => "retention",
            Self::Quota => "quota",
            Self::QuotaOverride => "quota-override",
            Self::Unregister => "unregister",
            Self::Probe => "probe",
            Self::Hook => "hook",
            Self::Leaders => "leaders",
            Self::Voter => "voter",
            Self::Finalize => "finalize",
            Self::Approval => "approval",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ActionOutcome {
    /// Journaled, and not yet known to be applied or not.
    Pending,
    Applied,
    Failed,
    /// It was interrupted, and the cluster could not be read to learn what became of it.
    Unknown,
    /// Part of a dry run.
    Simulated,
}

impl ActionOutcome {
    /// Recovery has nothing to find out about an action that is settled.
    pub fn is_settled(self) -> bool {
        self != Self::Pending
    }
}

/// What an action changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    Partition(PartitionId),
    Replica {
        partition: PartitionId,
        broker: BrokerId,
    },
    /// A partition's records. A topic that is created again under the same name is another target.
    Log {
        partition: PartitionId,
        topic_id: Option<Arc<str>>,
    },
    Topic(TopicName),
    Broker(BrokerId),
    Setting(Setting),
    /// A call, under the id that its policy gave it.
    Hook {
        hook: String,
        id: String,
    },
    Controller(BrokerId),
    MetadataVersion,
    /// What an operator is asked.
    Question(String),
}

impl Target {
    pub fn topic(&self) -> Option<&TopicName> {
        match self {
            Self::Partition(partition) | Self::Replica { partition, .. } | Self::Log { partition, .. } => {
                Some(&partition.topic)
            }
            Self::Topic(topic) => Some(topic),
            Self::Setting(setting) => setting.topic(),
            _ => None,
        }
    }

    pub fn partition(&self) -> Option<&PartitionId> {
        match self {
            Self::Partition(partition) | Self::Replica { partition, .. } | Self::Log { partition, .. } => {
                Some(partition)
            }
            _ => None,
        }
    }

    pub fn setting(&self) -> Option<&Setting> {
        if let Self::Setting(setting) = self { Some(setting) } else { None }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Partition(id) => id.fmt(f),
            Self::Replica { partition, broker } => write!(f, "{partition} on broker {broker}"),
            Self::Log { partition, .. } => write!(f, "first offset of {partition}"),
            Self::Topic(topic) => write!(f, "topic {topic}"),
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::Setting(setting) => setting.fmt(f),
            Self::Hook { hook, id } => write!(f, "{hook} ({id})"),
            Self::Controller(id) => write!(f, "controller {id}"),
            Self::MetadataVersion => f.write_str("metadata.version"),
            Self::Question(question) => f.write_str(question),
        }
    }
}

/// One change to a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Action {
    pub seq: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub kind: ActionKind,
    /// The target, in words.
    pub subject: String,
    #[schema(value_type = Object)]
    pub target: Target,
    /// A leader, a replica list, an offset or a config's text. Null for no leader, or for an inherited value.
    pub before: Value,
    pub after: Value,
    pub reason: Option<String>,
    /// It takes a lease or undoes one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leased: bool,
    /// How long the lease lasts, unless it ends with its run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lasts_secs: Option<u64>,
    pub outcome: ActionOutcome,
    pub error: Option<String>,
}

/// A line of a run's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub seq: u64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub level: Level,
    /// False for what the host says, which a policy cannot forge.
    pub from_policy: bool,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MoveState {
    /// Journaled, and not yet seen in the cluster.
    Starting,
    Copying,
    Cancelling,
    Done,
    /// On its original replicas.
    Cancelled,
    /// Its topic was deleted, or another tool sent it elsewhere.
    Lost,
}

impl MoveState {
    pub fn in_flight(self) -> bool {
        matches!(self, Self::Starting | Self::Copying | Self::Cancelling)
    }
}

/// A change of replicas that a run made. Kafka forgets the original order, so it is kept here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Move {
    /// That of the action which started it.
    pub seq: u64,
    #[serde(flatten)]
    pub partition: PartitionId,
    #[schema(value_type = Option<String>)]
    pub topic_id: Option<Arc<str>>,
    #[schema(value_type = Vec<BrokerId>)]
    pub original: Replicas,
    #[schema(value_type = Vec<BrokerId>)]
    pub target: Replicas,
    /// Of one replica, when the move started.
    pub size_bytes: Option<u64>,
    pub state: MoveState,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// Set if the move is between two directories of one broker. Its replicas then stay the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub between_dirs: Option<DirChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DirChange {
    pub broker: BrokerId,
    pub from: String,
    pub to: String,
}

impl Move {
    /// A move between brokers that has no number yet.
    pub fn starting(partition: PartitionId, original: Replicas, target: Replicas, now: Timestamp) -> Self {
        Self {
            seq: 0,
            partition,
            topic_id: None,
            original,
            target,
            size_bytes: None,
            state: MoveState::Starting,
            started_at: now,
            finished_at: None,
            between_dirs: None,
        }
    }

    pub fn with_state(&self, state: MoveState, now: Timestamp) -> Self {
        Self { state, finished_at: (!state.in_flight()).then_some(now), ..self.clone() }
    }

    /// The brokers that get a copy.
    pub fn destinations(&self) -> impl Iterator<Item = BrokerId> {
        self.target.iter().copied().filter(|broker| !self.original.contains(broker))
    }
}
