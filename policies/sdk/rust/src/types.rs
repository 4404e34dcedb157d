//! The names that several interfaces share.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, host};

pub type BrokerId = i32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct PartitionId {
    pub topic: String,
    pub partition: i32,
}

impl PartitionId {
    pub fn new(topic: impl Into<String>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// One partition that a call left as it was. The call's other partitions went ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub partition: PartitionId,
    pub error: Error,
}

pub(crate) fn refusals(
    answer: Result<Vec<host::types::Refusal>, host::types::Error>,
) -> Result<Vec<Refusal>> {
    let refused = answer.map_err(Error::host)?.into_iter();
    Ok(refused.map(|it| Refusal { partition: it.partition, error: Error::host(it.error) }).collect())
}

pub(crate) fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn strings(items: &[impl AsRef<str>]) -> Vec<String> {
    items.iter().map(|item| item.as_ref().to_owned()).collect()
}
