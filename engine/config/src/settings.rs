//! TOML as the JSON that policies are given. Serde would turn a date into an object, and `nan` into null.

use serde_json::{Map, Value};

use crate::syntax;
use crate::values::{Fault, Within};

/// An error names the line or the key.
pub fn toml_as_json(text: &str) -> Result<Map<String, Value>, String> {
    let table = text.parse().map_err(|error| syntax::explain(text, &error))?;
    to_object(table).map_err(|Fault { path, cause }| format!("{}: {cause}", path.join(".")))
}

pub(crate) fn to_json(value: toml::Value) -> Result<Value, Fault> {
    Ok(match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Float(number) => {
            return Err(format!("{number} is not a number that a setting can hold").into());
        }
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        toml::Value::Table(table) => Value::Object(to_object(table)?),
    })
}

pub(crate) fn to_object(table: toml::Table) -> Result<Map<String, Value>, Fault> {
    table.into_iter().map(|(key, value)| to_json(value).within(&key).map(|value| (key, value))).collect()
}
