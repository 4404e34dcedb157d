//! Whom a quota applies to, and which of Kafka's limits it is.

use std::collections::BTreeMap;
use std::fmt;

pub use kastellan_precedence::{CLIENT_ID, USER};
use kastellan_sdk::quotas::EntityPart;
use serde::{Deserialize, Serialize, Serializer};

pub const IP: &str = "ip";

pub const PRODUCER_BYTE_RATE: &str = "producer_byte_rate";
pub const CONSUMER_BYTE_RATE: &str = "consumer_byte_rate";
pub const REQUEST_PERCENTAGE: &str = "request_percentage";
pub const CONTROLLER_MUTATION_RATE: &str = "controller_mutation_rate";
pub const CONNECTION_CREATION_RATE: &str = "connection_creation_rate";

/// How settings name the default entity, as `kafka-configs` does.
const DEFAULT: &str = "<default>";
/// How they name an entity that someone really called that.
const ESCAPED_DEFAULT: &str = "\\<default>";

/// Names by kind; `None` is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entity(pub BTreeMap<String, Option<String>>);

impl Entity {
    /// Takes each kind with its name as settings write it, if it has one.
    pub fn from_settings<'a>(parts: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Self {
        let name = |written: &str| match written {
            DEFAULT => None,
            ESCAPED_DEFAULT => Some(DEFAULT.to_owned()),
            name => Some(name.to_owned()),
        };
        Self(
            parts.into_iter().filter_map(|(kind, written)| Some((kind.to_owned(), name(written?)))).collect(),
        )
    }

    /// Each part's key and value in settings.
    pub fn to_settings(&self) -> impl Iterator<Item = (String, &str)> {
        self.0.iter().map(|(kind, name)| {
            let written = match name.as_deref() {
                None => DEFAULT,
                Some(DEFAULT) => ESCAPED_DEFAULT,
                Some(name) => name,
            };
            (kind.replace('-', "_"), written)
        })
    }

    pub fn from_host(parts: Vec<EntityPart>) -> Self {
        Self(parts.into_iter().map(|part| (part.kind, part.name)).collect())
    }

    pub fn for_host(&self) -> Vec<EntityPart> {
        self.0.iter().map(|(kind, name)| EntityPart { kind: kind.clone(), name: name.clone() }).collect()
    }

    /// `None` for an address, which outranks no user or client id.
    pub fn ranked(&self) -> Option<kastellan_precedence::Entity> {
        kastellan_precedence::Entity::from_parts(self.0.iter().map(|(kind, name)| (&**kind, name.as_deref())))
    }

    pub fn from_ranked(entity: &kastellan_precedence::Entity) -> Self {
        Self(entity.parts().map(|(kind, name)| (kind.to_owned(), name.map(str::to_owned))).collect())
    }

    /// `Some(None)` for the default of that kind.
    pub fn part(&self, kind: &str) -> Option<Option<&str>> {
        self.0.get(kind).map(Option::as_deref)
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().rev().map(|(kind, name)| match name {
            Some(name) => format!("{kind} {name}"),
            None => format!("default {kind}"),
        });
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}

/// A place that holds one value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub entity: Entity,
    pub key: String,
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.key, self.entity)
    }
}

impl Slot {
    /// For reports, which people read.
    pub fn in_words<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map([("entity", self.entity.to_string()), ("key", self.key.clone())])
    }
}

pub type Values = BTreeMap<Slot, f64>;
