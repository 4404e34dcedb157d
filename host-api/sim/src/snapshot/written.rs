//! Reads a snapshot's values as people and scripts write them.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use kastellan_input::lenient::{self, Number};
use kastellan_model::{BrokerId, Capacities, Capacity, Replicas};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use smallvec::SmallVec;

use super::{ConfigValues, NO_LEADER};

type Ids = SmallVec<[Number<i32>; 4]>;

fn ids<T: FromIterator<BrokerId>>(ids: Ids) -> T {
    ids.into_iter().map(|Number(id)| BrokerId(id)).collect()
}

pub fn broker<'de, D: Deserializer<'de>>(from: D) -> Result<BrokerId, D::Error> {
    lenient::number(from).map(BrokerId)
}

pub fn brokers<'de, D: Deserializer<'de>, T: FromIterator<BrokerId>>(from: D) -> Result<T, D::Error> {
    Ids::deserialize(from).map(ids)
}

pub fn optional_replicas<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Replicas>, D::Error> {
    Ok(Option::deserialize(from)?.map(ids))
}

/// `null` is no leader, whereas a missing key is the default one.
pub fn leader<'de, D: Deserializer<'de>>(from: D) -> Result<Option<BrokerId>, D::Error> {
    Ok(Some(lenient::optional_number(from)?.map_or(NO_LEADER, BrokerId)))
}

/// A stray space must not make another rack.
pub fn rack<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(from)? {
        Value::Null => Ok(None),
        Value::String(name) => Ok(Some(name.trim().to_owned()).filter(|name| !name.is_empty())),
        Value::Number(number) => Ok(Some(number.to_string())),
        other => Err(serde::de::Error::custom(format!("{other} is not a rack's name"))),
    }
}

/// A mistyped key must not lift a limit.
pub fn capacities<'de, D: Deserializer<'de>>(from: D) -> Result<Capacities, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "an object")]
    struct Written {
        produce_bytes_per_sec: Option<Number<NonZeroU64>>,
        network_bytes_per_sec: Option<Number<NonZeroU64>>,
    }
    let read = |(broker, written): (BrokerId, Written)| {
        let capacity = Capacity {
            produce_bytes_per_sec: written.produce_bytes_per_sec.map(|it| it.0),
            network_bytes_per_sec: written.network_bytes_per_sec.map(|it| it.0),
        };
        (broker, capacity)
    };
    Ok(Option::<BTreeMap<_, _>>::deserialize(from)?.into_iter().flatten().map(read).collect())
}

/// Kafka's configs are text, but people write `"min.insync.replicas": 2`.
pub fn config_values<'de, D: Deserializer<'de>>(from: D) -> Result<ConfigValues, D::Error> {
    let values = Option::<BTreeMap<String, Value>>::deserialize(from)?.unwrap_or_default();
    let as_text = |(key, value): (String, Value)| match value {
        Value::Null => None,
        Value::String(text) => Some(Ok((key, text))),
        Value::Bool(_) | Value::Number(_) => Some(Ok((key, value.to_string()))),
        Value::Array(_) | Value::Object(_) => Some(Err(serde::de::Error::custom(format!(
            "config {key:?} must be text, a number, true or false"
        )))),
    };
    values.into_iter().filter_map(as_text).collect()
}
