//! Topic and broker configs.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{BrokerId, TopicName};

/// The entries of a config that is a list.
pub fn entries(list: Option<&str>) -> impl Iterator<Item = &str> {
    list.unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// The config keys that Kastellan itself reads or leases.
pub mod keys {
    pub const LEADER_RATE: &str = "leader.replication.throttled.rate";
    pub const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
    pub const LOG_DIR_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
    pub const LEADER_REPLICAS: &str = "leader.replication.throttled.replicas";
    pub const FOLLOWER_REPLICAS: &str = "follower.replication.throttled.replicas";
    pub const LOG_DIRS: &str = "log.dirs";
    pub const CORDONED_DIRS: &str = "cordoned.log.dirs";
    pub const MIN_ISR: &str = "min.insync.replicas";
    pub const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
    pub const CLEANUP_POLICY: &str = "cleanup.policy";
    pub const RETENTION_MS: &str = "retention.ms";
    pub const RETENTION_BYTES: &str = "retention.bytes";
    pub const LOCAL_RETENTION_MS: &str = "local.retention.ms";
    pub const LOCAL_RETENTION_BYTES: &str = "local.retention.bytes";
    pub const REMOTE_STORAGE: &str = "remote.storage.enable";
    pub const SEGMENT_BYTES: &str = "segment.bytes";

    pub const THROTTLES: [&str; 5] =
        [LEADER_RATE, FOLLOWER_RATE, LOG_DIR_RATE, LEADER_REPLICAS, FOLLOWER_REPLICAS];
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConfigResource {
    Topic(TopicName),
    Broker(BrokerId),
    /// The default for all brokers.
    Cluster,
}

impl ConfigResource {
    /// The source of a value that is set on this resource itself.
    pub fn own_source(&self) -> ConfigSource {
        match self {
            Self::Topic(_) => ConfigSource::Topic,
            Self::Broker(_) => ConfigSource::Broker,
            Self::Cluster => ConfigSource::Cluster,
        }
    }
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(f, "topic {name}"),
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::Cluster => f.write_str("cluster default"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigSource {
    Topic,
    Broker,
    Cluster,
    Static,
    Default,
}

impl ConfigSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Topic => "topic",
            Self::Broker => "broker",
            Self::Cluster => "cluster",
            Self::Static => "static",
            Self::Default => "default",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    /// `None` for a secret.
    pub value: Option<String>,
    pub source: ConfigSource,
}

/// One resource's effective configs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Configs(pub BTreeMap<String, ConfigEntry>);

impl Configs {
    pub fn value(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.value.as_deref()
    }

    pub fn number(&self, key: &str) -> Option<i64> {
        self.value(key)?.trim().parse().ok()
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.value(key).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    /// The value if it is set on `resource` itself, and `None` if it is inherited.
    pub fn overridden(&self, resource: &ConfigResource, key: &str) -> Option<&str> {
        self.0.get(key).filter(|entry| entry.source == resource.own_source())?.value.as_deref()
    }
}

/// Changes to one resource, applied together. `None` removes an override.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigChange {
    pub resource: ConfigResource,
    pub values: BTreeMap<String, Option<String>>,
}
