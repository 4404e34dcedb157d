//! Client quotas.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Written as the name, or as `null` for the default.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum QuotaName {
    Default,
    Named(String),
}

/// Whom a quota applies to: parts by kind (`user`, `client-id` or `ip`).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct QuotaEntity(pub std::collections::BTreeMap<String, QuotaName>);

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Backwards, so that the user comes before the client id, as in Kafka's documentation.
        for (at, (kind, name)) in self.0.iter().rev().enumerate() {
            let comma = if at == 0 { "" } else { ", " };
            match name {
                QuotaName::Default => write!(f, "{comma}default {kind}")?,
                QuotaName::Named(name) => write!(f, "{comma}{kind} {name}")?,
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub entity: QuotaEntity,
    pub key: String,
    pub value: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaChange {
    pub entity: QuotaEntity,
    pub key: String,
    /// `None` removes the quota.
    pub value: Option<f64>,
}
