//! The built-in policies, as they are shipped, on the engine and its simulated cluster. These need no Kafka.

mod blocked;
mod layout;
mod migrate;
mod trial;

use serde_json::Value;

#[track_caller]
fn assert_has(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "{part:?} is not in {text}");
}
