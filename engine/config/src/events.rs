//! The keys that start a job on an event.

use std::time::Duration;

use kastellan_model::BrokerId;
use serde_json::{Map, Value};

/// A setting with this value gets the brokers that the event is about.
const BROKERS: &str = "{brokers}";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobEvents {
    /// The codes of the findings that start the job when they open, and of those that do when they are resolved.
    pub findings: Vec<String>,
    pub resolved: Vec<String>,
    pub new_broker: bool,
    /// How long an event must last.
    pub hold: Duration,
    /// The least time between two starts.
    pub cool_down: Duration,
}

impl JobEvents {
    pub const DEFAULT_HOLD: Duration = Duration::from_secs(5 * 60);
    pub const DEFAULT_COOL_DOWN: Duration = Duration::from_secs(15 * 60);

    pub fn fill(settings: &Map<String, Value>, brokers: &[BrokerId]) -> Map<String, Value> {
        let fill = |value: &Value| match value {
            Value::Object(inner) => Self::fill(inner, brokers).into(),
            _ if *value == BROKERS || value.as_array().is_some_and(|items| *items == [BROKERS]) => {
                brokers.iter().map(|broker| broker.0).collect()
            }
            _ => value.clone(),
        };
        settings.iter().map(|(key, value)| (key.clone(), fill(value))).collect()
    }
}
