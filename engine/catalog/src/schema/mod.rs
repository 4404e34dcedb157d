//! Checks settings against a policy's JSON Schema.

mod coerce;
mod explain;
mod shape;

use jsonschema::{ValidationError, Validator};
use serde_json::{Map, Value};
use shape::Shape;

/// A schema's size with its references written out, which bounds the work of checking one value.
const MAX_EXPANDED_NODES: usize = 100_000;
const MAX_EXPANDED_DEPTH: usize = 200;
const MAX_ERRORS: usize = 5;

/// The most values that the settings of a request may hold. One of two bytes takes 72 once it is parsed.
pub const MAX_VALUES: usize = 100_000;
/// The validator builds all of its errors before it gives any, so larger settings are told only their first.
const MAX_VALUES_FOR_ALL_ERRORS: usize = 1_000;

/// Whether a policy's schema can be used.
pub fn accept(schema: &Value) -> Result<(), String> {
    measure(schema, schema, 0, &mut Vec::new(), &mut 0)?;
    compile(schema).map(drop)
}

/// Gives the settings with what was typed as text turned into what the schema wants.
pub fn check(schema: &Value, settings: Map<String, Value>) -> Result<Map<String, Value>, String> {
    let validator = compile(schema).map_err(|cause| format!("the policy's schema is not valid: {cause}"))?;
    let mut settings = Value::Object(settings);
    if !validator.is_valid(&settings) || has_whole_float(&settings) {
        coerce::coerce(&Shape::of(schema), &mut settings, &mut { MAX_VALUES })?;
        let mut errors: Vec<_> = if count(&settings) <= MAX_VALUES_FOR_ALL_ERRORS {
            let errors = validator.iter_errors(&settings).take(MAX_ERRORS);
            errors.map(|error| explain::explain(schema, &settings, &error)).collect()
        } else {
            Vec::from_iter(first_error(schema, &validator, &settings))
        };
        errors.dedup();
        if !errors.is_empty() {
            return Err(errors.join("; "));
        }
    }
    match settings {
        Value::Object(settings) => Ok(settings),
        _ => Err("the policy's schema does not describe an object".to_owned()),
    }
}

/// Even one error holds all those beneath an `anyOf`, so it is first looked for at the start of each list.
fn first_error(schema: &Value, validator: &Validator, settings: &Value) -> Option<String> {
    if validator.is_valid(settings) {
        return None;
    }
    let start = abridged(settings);
    let in_an_item = |error: &ValidationError<'_>| !explain::most_telling(error).instance().is_array();
    let early = validator.validate(&start).err().filter(in_an_item);
    early
        .or_else(|| validator.validate(settings).err())
        .map(|error| explain::explain(schema, settings, &error))
}

fn abridged(value: &Value) -> Value {
    const ITEMS: usize = 30;
    match value {
        Value::Array(items) => items.iter().take(ITEMS).map(abridged).collect(),
        Value::Object(members) => members.iter().map(|(key, it)| (key.clone(), abridged(it))).collect(),
        other => other.clone(),
    }
}

fn count(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(members) => members.values().map(count).sum(),
        _ => 0,
    }
}

/// To a schema `3.0` is an integer, but not to most policies' parsers.
fn has_whole_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(|it| it.fract() == 0.0),
        Value::Array(items) => items.iter().any(has_whole_float),
        Value::Object(members) => members.values().any(has_whole_float),
        _ => false,
    }
}

fn compile(schema: &Value) -> Result<Validator, String> {
    jsonschema::validator_for(schema).map_err(|error| error.to_string())
}

fn measure<'a>(
    root: &'a Value,
    node: &'a Value,
    depth: usize,
    open: &mut Vec<&'a str>,
    nodes: &mut usize,
) -> Result<(), String> {
    *nodes += 1;
    if *nodes > MAX_EXPANDED_NODES || depth > MAX_EXPANDED_DEPTH {
        return Err("it is too large or too deep once its references are written out".to_owned());
    }
    if let Some(reference) = node.get("$ref").and_then(Value::as_str).filter(|it| !open.contains(it)) {
        let target = shape::resolve(root, reference);
        let target =
            target.ok_or_else(|| format!("the reference {reference:?} does not point into the schema"))?;
        open.push(reference);
        measure(root, target, depth + 1, open, nodes)?;
        open.pop();
    }
    match node {
        Value::Object(members) => {
            members.values().try_for_each(|it| measure(root, it, depth + 1, open, nodes))
        }
        Value::Array(items) => items.iter().try_for_each(|it| measure(root, it, depth + 1, open, nodes)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn checked(settings: Value) -> Result<Value, String> {
        let schema = json!({
            "type": "object",
            "additionalProperties": false,
            "required": ["name"],
            "properties": {
                "name": {"type": "string"},
                "imbalance_percent": {"type": "number", "maximum": 100},
                "dry": {"type": ["boolean", "null"]},
                "size": {"type": ["string", "integer"]},
                "brokers": {"type": "array", "items": {"type": "integer"}},
                "topics": {"type": "array", "items": {"type": "string"}},
                "configs": {"type": "object", "additionalProperties": {"type": "string"}},
                "mode": {"oneOf": [{"const": "careful"}, {"enum": ["fast", "idle"]}]},
                "throttle": {"anyOf": [{"$ref": "#/$defs/throttle"}, {"type": "null"}]},
            },
            "$defs": {"throttle": {"type": "object", "additionalProperties": false, "properties": {"initial": {"type": "integer"}}}},
        });
        accept(&schema).unwrap();
        check(&schema, settings.as_object().unwrap().clone()).map(Value::Object)
    }

    #[test]
    fn what_was_typed_becomes_what_the_schema_wants() {
        let typed = json!({"name": 7, "imbalance_percent": " 2.5", "dry": "True", "size": "10", "brokers": "1, 2",
            "topics": "a{1,2}", "configs": {"retention.ms": 60000}, "throttle": {"initial": "5"}});
        let wanted = json!({"name": "7", "imbalance_percent": 2.5, "dry": true, "size": "10", "brokers": [1, 2],
            "topics": ["a{1,2}"], "configs": {"retention.ms": "60000"}, "throttle": {"initial": 5}});
        assert_eq!(checked(typed), Ok(wanted));
        assert_eq!(checked(json!({"name": "", "brokers": [3.0]})), Ok(json!({"name": "", "brokers": [3]})));
        assert_eq!(checked(json!({"name": "", "brokers": 3})), Ok(json!({"name": "", "brokers": [3]})));
    }

    #[test]
    fn an_error_names_the_path_and_suggests_a_fix() {
        for (settings, message) in [
            (json!({}), "name: this setting is required"),
            (
                json!({"name": "", "imbalance-percnt": 1}),
                "imbalance-percnt: there is no such setting; did you mean imbalance_percent?",
            ),
            (
                json!({"name": "", "throttle": {"inital": 1}}),
                "throttle.inital: there is no such setting; did you mean initial?",
            ),
            (
                json!({"name": "", "throttle": {"zzz": 1}}),
                "throttle.zzz: there is no such setting; the settings here are initial",
            ),
            (
                json!({"name": "", "initial": 1}),
                "initial: there is no such setting; did you mean throttle.initial?",
            ),
            (json!({"name": "", "throttle": 1}), "throttle: expected a table, found 1"),
            (json!({"name": "", "brokers": [1, "x"]}), r#"brokers[1]: expected a whole number, found "x""#),
            (
                json!({"name": "", "imbalance_percent": "NaN"}),
                r#"imbalance_percent: expected a number, found "NaN""#,
            ),
            (
                json!({"name": "", "imbalance_percent": 101}),
                "imbalance_percent: 101 is greater than the maximum of 100",
            ),
            (
                json!({"name": "", "mode": "carful"}),
                r#"mode: "carful" is not one of careful, fast, idle; did you mean careful?"#,
            ),
        ] {
            assert_eq!(checked(settings), Err(message.to_owned()));
        }
    }

    #[test]
    fn large_settings_get_one_error_and_text_makes_no_endless_list() {
        let wrong = checked(json!({"name": "", "brokers": vec!["x"; 2_000]}));
        assert_eq!(wrong, Err(r#"brokers[0]: expected a whole number, found "x""#.to_owned()));
        let late = checked(json!({"name": "", "brokers": format!("{}x", "1,".repeat(2_000))}));
        assert_eq!(late, Err(r#"brokers[2000]: expected a whole number, found "x""#.to_owned()));
        let half = "1,".repeat(MAX_VALUES / 2) + "1";
        assert!(checked(json!({"name": "", "brokers": half})).is_ok());
        let refusal = checked(json!({"name": "", "brokers": format!("[{half}]"), "topics": half}));
        assert!(refusal.unwrap_err().contains("limit of 100000 values"));
    }

    #[test]
    fn a_schema_that_explodes_or_points_outside_itself_is_refused() {
        let level = |n: usize| {
            let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
            (n.to_string(), if n == 40 { json!({}) } else { json!({"allOf": [next, next]}) })
        };
        let doubling = json!({"$ref": "#/$defs/0", "$defs": (0..=40).map(level).collect::<Map<_, _>>()});
        assert!(accept(&doubling).unwrap_err().contains("too large"));
        assert!(accept(&json!({"$ref": "other.json"})).unwrap_err().contains("does not point into"));
        assert!(accept(&json!({"type": "nonsense"})).is_err());
    }

    #[test]
    fn a_schema_that_refers_to_itself_ends() {
        for schema in [
            json!({"$ref": "#"}),
            json!({"properties": {"a": {"$ref": "#/$defs/l"}}, "$defs": {"l": {"type": "array", "items": {"$ref": "#/$defs/l"}}}}),
        ] {
            if accept(&schema).is_ok() {
                let result = check(&schema, json!({"a": 1}).as_object().unwrap().clone());
                assert_eq!(result.is_ok(), schema.get("$defs").is_none());
            }
        }
    }
}
