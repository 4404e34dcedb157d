//! Temporary changes that the host undoes.

use std::fmt;
use std::sync::Arc;

use kastellan_model::{BrokerId, ConfigResource, QuotaEntity, Timestamp, TopicName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::RunId;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Quota(QuotaEntity),
    #[serde(untagged)]
    Config(ConfigResource),
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Config(resource) => resource.fmt(f),
            Self::Quota(entity) => entity.fmt(f),
        }
    }
}

/// One config or quota of one resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Setting {
    pub resource: Resource,
    pub key: String,
}

impl Setting {
    pub fn config(resource: ConfigResource, key: &str) -> Self {
        Self { resource: Resource::Config(resource), key: key.to_owned() }
    }

    pub fn quota(entity: QuotaEntity, key: &str) -> Self {
        Self { resource: Resource::Quota(entity), key: key.to_owned() }
    }

    pub fn topic(&self) -> Option<&TopicName> {
        match &self.resource {
            Resource::Config(ConfigResource::Topic(topic)) => Some(topic),
            _ => None,
        }
    }

    pub fn broker(&self) -> Option<BrokerId> {
        match self.resource {
            Resource::Config(ConfigResource::Broker(broker)) => Some(broker),
            _ => None,
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.key, self.resource)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LeaseKind {
    Throttle,
    Retention,
    Quota,
    /// Keeps partitions with fewer replicas than `min.insync.replicas` writable while they move.
    MinIsr,
}

impl LeaseKind {
    /// Whether such a lease must stay while its run's moves are in flight.
    pub fn serves_moves(self) -> bool {
        matches!(self, Self::Throttle | Self::MinIsr)
    }
}

/// Also the form of a lease in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub setting: Setting,
    pub kind: LeaseKind,
    /// `None` for a lease that was found in the ledger.
    pub run: Option<RunId>,
    /// What undoing puts back; `None` if the value was inherited.
    pub original: Option<String>,
    pub value: String,
    /// Earlier values of this lease that the cluster may still hold or show.
    pub earlier: Vec<String>,
    /// Whether the cluster has shown `value`. An unconfirmed lease is undone like any other.
    pub confirmed: bool,
    /// Someone else has set the value, which is now `original` and stands until the lease gets a new one.
    pub displaced: bool,
    /// `original` was written by someone else during the lease, and goes when they remove it.
    pub adopted: bool,
    /// Set once the lease is to be undone.
    pub released: bool,
    pub topic_id: Option<Arc<str>>,
    pub created_at: Timestamp,
    pub changed_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// The quota override that this lease is held for, which would not bind some of its clients without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serves: Option<Setting>,
    /// An override's own value, while a later override holds it lower.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<String>,
}

impl Lease {
    /// The lease as it is journaled before `value` is sent.
    pub fn with_value(mut self, value: String, now: Timestamp) -> Self {
        const REMEMBERED: usize = 16;
        if self.confirmed {
            self.earlier.clear();
        }
        let old = std::mem::replace(&mut self.value, value);
        if old != self.value && !self.earlier.contains(&old) {
            // The first is the last that was confirmed, and so the likeliest to be there still.
            self.earlier.push(old);
            if self.earlier.len() > REMEMBERED {
                self.earlier.remove(1);
            }
        }
        Self { confirmed: false, displaced: false, released: false, changed_at: now, ..self }
    }

    pub fn is_held_by(&self, run: RunId) -> bool {
        self.run == Some(run) && !self.released
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
    }

    /// The lease over a lasting value that Kastellan has changed.
    pub fn over(self, original: Option<String>) -> Self {
        Self { original, displaced: false, adopted: false, ..self }
    }

    /// Makes what someone else has left the value to put back.
    pub fn adopt(&mut self, theirs: Option<String>) {
        (self.adopted, self.original) = (theirs.is_some(), theirs);
    }

    /// Every value that this lease may have left in the cluster.
    pub fn own_values(&self) -> Vec<&str> {
        std::iter::once(&self.value).chain(&self.earlier).map(String::as_str).collect()
    }
}
