//! Words a schema's complaint for the person who wrote the settings.

use std::collections::BTreeSet;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use kastellan_input::suggest;
use serde_json::Value;

use super::shape::Shape;

const MAX_SHOWN_CHARS: usize = 80;

pub fn explain(schema: &Value, settings: &Value, error: &ValidationError<'_>) -> String {
    let error = most_telling(error);
    let (path, shape) = locate(schema, settings, error);
    let below = |key: &str| if path.is_empty() { shorten(key) } else { format!("{path}.{}", shorten(key)) };
    let found = shorten(&error.instance().to_string());
    let cause = match error.kind() {
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let key = unexpected.first().map_or("", String::as_str);
            return format!("{}: {}", below(key), unknown_key(key, &shape));
        }
        Kind::FalseSchema if error.instance().is_object() && shape.keys().next().is_none() => {
            return format!(
                "{}: the policy takes no settings here",
                below(error.instance().as_object().and_then(|it| it.keys().next()).map_or("", |key| key))
            );
        }
        Kind::Required { property } => {
            return format!("{}: this setting is required", below(property.as_str().unwrap_or_default()));
        }
        Kind::Enum { .. } | Kind::Constant { .. } | Kind::AnyOf { .. } | Kind::OneOfNotValid { .. }
            if shape.choices().next().is_some() =>
        {
            not_a_choice(error.instance(), &found, &shape)
        }
        Kind::Type { .. } | Kind::AnyOf { .. } | Kind::OneOfNotValid { .. }
            if shape.types().next().is_some() =>
        {
            format!("expected {}, found {found}", expected(&shape))
        }
        _ => error.masked_with(found.as_str()).to_string(),
    };
    if path.is_empty() { cause } else { format!("{path}: {cause}") }
}

/// Of a value that fits none of several alternatives, the complaint of the one that it was meant for.
pub fn most_telling<'a, 'i>(error: &'a ValidationError<'i>) -> &'a ValidationError<'i> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = error.kind() else { return error };
    let meant = context.iter().filter(|complaints| {
        !complaints
            .iter()
            .any(|it| it.instance_path() == error.instance_path() && matches!(it.kind(), Kind::Type { .. }))
    });
    meant.min_by_key(|complaints| complaints.len()).and_then(|it| it.first()).map_or(error, most_telling)
}

fn locate<'a>(schema: &'a Value, settings: &Value, error: &ValidationError<'_>) -> (String, Shape<'a>) {
    let (mut path, mut shape, mut value) = (String::new(), Shape::of(schema), settings);
    for segment in error.instance_path().as_str().split('/').skip(1) {
        let key = segment.replace("~1", "/").replace("~0", "~");
        if let (Value::Array(items), Ok(index)) = (value, key.parse::<usize>()) {
            path = format!("{path}[{index}]");
            (shape, value) = (shape.item(), items.get(index).unwrap_or(&Value::Null));
        } else {
            path = if path.is_empty() { shorten(&key) } else { format!("{path}.{}", shorten(&key)) };
            (shape, value) = (shape.member(&key), &value[&key]);
        }
    }
    (path, shape)
}

fn unknown_key(key: &str, shape: &Shape<'_>) -> String {
    let known: Vec<_> = shape.keys().collect::<BTreeSet<_>>().into_iter().collect();
    let table = known.iter().find(|table| shape.member(table).keys().any(|inner| inner == key));
    let nested = table.map(|table| format!("{table}.{key}"));
    match nested.as_deref().or_else(|| suggest(key, known.iter().copied())) {
        Some(closest) => format!("there is no such setting; did you mean {closest}?"),
        None if known.is_empty() => "the policy takes no settings here".to_owned(),
        None => {
            let handed_over =
                known.iter().find_map(|table| Some((table, shape.member(table).continues_as()?)));
            let hint = handed_over.map(|(table, policy)| {
                format!("if it is one of {policy}'s, write {table}.{}; ", shorten(key))
            });
            format!(
                "there is no such setting; {}the settings here are {}",
                hint.unwrap_or_default(),
                known.join(", ")
            )
        }
    }
}

fn not_a_choice(value: &Value, found: &str, shape: &Shape<'_>) -> String {
    let name = |choice: &Value| choice.as_str().map_or_else(|| choice.to_string(), str::to_owned);
    let choices: Vec<_> = shape.choices().filter(|choice| !choice.is_null()).map(name).collect();
    let closest = value.as_str().and_then(|text| suggest(text, choices.iter().map(String::as_str)));
    let hint = closest.map(|closest| format!("; did you mean {closest}?")).unwrap_or_default();
    format!("{found} is not one of {}{hint}", choices.join(", "))
}

fn expected(shape: &Shape<'_>) -> String {
    let names = shape.types().filter_map(|kind| match kind {
        "string" => Some("text"),
        "integer" => Some("a whole number"),
        "number" => Some("a number"),
        "boolean" => Some("true or false"),
        "array" => Some("a list"),
        "object" => Some("a table"),
        _ => None,
    });
    let names: Vec<_> = names.collect::<BTreeSet<_>>().into_iter().collect();
    if names.is_empty() { "nothing".to_owned() } else { names.join(" or ") }
}

fn shorten(text: &str) -> String {
    match text.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
