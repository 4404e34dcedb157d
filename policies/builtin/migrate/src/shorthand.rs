//! A setting that is either a table or one value, with the errors of whichever was written.

use std::collections::BTreeMap;

use kastellan_sdk::{Context, Result, Value, json, parse_settings};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

#[derive(Debug, JsonSchema)]
#[schemars(untagged)]
pub enum OrShort<Table, Short> {
    Table(Table),
    Short(Short),
}

impl<Table: DeserializeOwned, Short: DeserializeOwned> OrShort<Table, Short> {
    pub fn read(key: &str, written: Option<&Value>) -> Result<Option<Self>> {
        Ok(match written {
            None => None,
            Some(table @ Value::Object(_)) => Some(Self::Table(setting(key, table)?)),
            Some(short) => Some(Self::Short(setting(key, short)?)),
        })
    }
}

/// Under its key, so that an error has the whole path.
fn setting<T: DeserializeOwned>(key: &str, value: &Value) -> Result<T> {
    parse_settings::<BTreeMap<String, T>>(&json!({ key: value }).to_string())?.remove(key).context(key)
}
