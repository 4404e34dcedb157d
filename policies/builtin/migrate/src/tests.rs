//! Settings, good and bad.

use serde_json::{Value, json};

use crate::Migrate;
use crate::context::Context;
use crate::settings::Settings;

const MIB: u64 = 1 << 20;

fn validate(mut settings: Value) -> Result<(), String> {
    if settings.get("plan").is_none() {
        settings["plan"] = json!({ "partitions": [{ "topic": "a", "partition": 0, "replicas": [1] }] });
    }
    kastellan_sdk::validate::<Migrate>(&settings.to_string()).map_err(|error| error.message)
}

#[test]
fn rates_that_are_not_given_follow_from_those_that_are() {
    for (throttle, expected) in [
        (json!({}), (5, 20, 80)),
        (json!("10MiB/s"), (10, 10, 10)),
        (json!({ "initial": "10MiB/s" }), (10, 10, 10)),
        (json!({ "initial": "10MiB/s", "max": "30MiB/s" }), (1, 10, 30)),
        (json!({ "initial": "10MiB/s", "min": "2MiB/s" }), (2, 10, 10)),
        (json!({ "max": "8MiB/s" }), (2, 8, 8)),
        (json!({ "min": "100MiB/s" }), (100, 100, 100)),
    ] {
        let written = kastellan_sdk::parse_settings(&json!({ "throttle": throttle }).to_string()).unwrap();
        let settings = Settings::new(&written).unwrap();
        let bounds = settings.bounds(&Context::default()).unwrap();
        assert_eq!(
            (bounds.min / MIB, settings.initial_rate().unwrap() / MIB, bounds.max / MIB),
            expected,
            "{throttle}"
        );
    }
}

#[test]
fn a_bad_setting_is_named_with_its_cause() {
    for (settings, expected) in [
        (json!({ "throttle": { "initial": "9MiB/s", "max": "2MiB/s" } }), "is above throttle.max"),
        (json!({ "throttle": { "inital": "9MiB/s" } }), "unknown field `inital`"),
        (json!({ "throttle": { "initial": "fast" } }), "throttle.initial: "),
        (json!({ "throttle": 0 }), "Kafka does not stop at a rate of 0"),
        (
            json!({ "throttle": { "schedule": [{ "window": "25:00-26:00", "max": "1MB/s" }] } }),
            "throttle.schedule[0].window: ",
        ),
        (json!({ "throttle": "none", "max_produce_latency": "1s" }), "there is no rate to cut"),
        (json!({ "retention": { "deadline": "1m" } }), "retention: give a time or a size"),
        (json!({ "adjust_every": "0s" }), "adjust_every: it must be at least 1s"),
        (json!({ "max_moves_per_broker": 0 }), "max_moves_per_broker: 0 is not between"),
        (json!({ "plan": null }), "plan: it is missing"),
        (
            json!({ "plan": { "partitions": [{ "topic": "a", "partition": 0, "replicas": [1, 1] }] } }),
            "plan: ",
        ),
    ] {
        let message = validate(settings).unwrap_err();
        assert!(message.contains(expected), "{expected:?} is not in {message:?}");
    }
}

#[test]
fn a_plan_may_be_the_text_of_a_file() {
    let text =
        "\u{feff}{\"version\":1,\r\n\"partitions\":[{\"topic\":\"a\",\"partition\":\"0\",\"replicas\":[1]}]}";
    assert_eq!(validate(json!({ "plan": text })), Ok(()));
}
