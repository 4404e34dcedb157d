//! JSON or TOML as the JSON that policies are given.

use std::path::Path;

use kastellan_input::json;
use serde_json::{Map, Value};

use crate::syntax;
use crate::values::{Fault, Within, read_text};

/// The file's extension names its format. Standard input and pipes have none, and no text is in both formats.
/// An error names the line or the key.
pub fn parse_table(file: &Path, text: &str) -> Result<Map<String, Value>, String> {
    match file.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json") => json::from_str(text).map_err(|error| error.0),
        Some("toml") => toml_as_json(text),
        _ => json::from_str(text).or_else(|json| {
            toml_as_json(text).map_err(|toml| format!("it is neither JSON ({json}) nor TOML ({toml})"))
        }),
    }
}

pub(crate) fn read_settings(file: &Path) -> Result<Map<String, Value>, String> {
    let read = read_text(file, kastellan_input::file::MAX_DATA_BYTES).and_then(|text| match text.trim() {
        // More likely a checkout that went wrong than a wish for the defaults.
        "" => Err("it is empty".to_owned()),
        _ => parse_table(file, &text),
    });
    read.map_err(|cause| format!("{}: {cause}", file.display()))
}

/// Tables are merged, and any other value is replaced.
pub(crate) fn lay_over(under: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (under.get_mut(&key), value) {
            (Some(Value::Object(under)), Value::Object(over)) => lay_over(under, over),
            (_, value) => drop(under.insert(key, value)),
        }
    }
}

/// Serde would turn a date into an object, and `nan` into null.
pub(crate) fn toml_as_json(text: &str) -> Result<Map<String, Value>, String> {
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
