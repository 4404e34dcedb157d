//! The KRaft quorum, and the format of its log.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::BrokerId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quorum {
    pub leader: Option<BrokerId>,
    pub epoch: i32,
    /// By id. A dedicated controller is no broker, and is absent from `Metadata`.
    pub voters: Vec<Voter>,
    /// By id: the brokers and controllers that copy the log and have no vote. A node with a new metadata disk is
    /// here, while its old disk may still be among the voters.
    pub observers: Vec<Voter>,
}

impl Quorum {
    pub fn voter(&self, id: BrokerId) -> Option<&Voter> {
        self.voters.iter().find(|voter| voter.id == id)
    }

    /// Whether its voters can change while it runs.
    pub fn is_dynamic(&self) -> bool {
        self.voters.iter().any(|voter| voter.directory.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Voter {
    pub id: BrokerId,
    /// Whether it had all of the leader's log a moment ago; `None` where that is not to be had.
    pub caught_up: Option<bool>,
    /// Since it last fetched from this leader; `None` if it never has, or Kafka does not tell.
    pub last_fetch: Option<Duration>,
    /// How many of the leader's records it lacks; `None` if the leader has not heard from it.
    pub lag: Option<u64>,
    /// The id of its metadata disk. The voters of a static quorum have none.
    pub directory: Option<[u8; 16]>,
    /// Only a voter's are known, and only from Kafka 3.9.
    pub endpoints: Vec<Endpoint>,
}

/// A controller's listener, written as `CONTROLLER://host:9093`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
}

/// Splits `host:port` or `[address]:port`.
pub(crate) fn split_address(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']), port.parse().ok()?))
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.trim().split_once("://").and_then(|(name, rest)| Some((name, split_address(rest)?)));
        match parts.filter(|(name, (host, _))| !name.is_empty() && !host.is_empty()) {
            Some((name, (host, port))) => Ok(Self { listener: name.to_owned(), host: host.to_owned(), port }),
            None => Err(format!("{text:?} is not a listener, such as CONTROLLER://controller-4:9093")),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { listener, host, port } = self;
        if host.contains(':') {
            write!(f, "{listener}://[{host}]:{port}")
        } else {
            write!(f, "{listener}://{host}:{port}")
        }
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.to_string()
    }
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Levels of the feature `metadata.version`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MetadataVersion {
    pub finalized: i16,
    /// The highest that every live broker supports.
    pub supported: i16,
}
