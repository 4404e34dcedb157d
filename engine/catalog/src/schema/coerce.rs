//! Turns what a person typed into the type that the schema wants, where that has only one meaning.

use kastellan_input::json::weigh;
use kastellan_input::text::split_list;
use serde_json::Value;

use super::MAX_VALUES;
use super::shape::Shape;

/// `values_left` is how many more values may be made out of text.
pub fn coerce(shape: &Shape<'_>, value: &mut Value, values_left: &mut usize) -> Result<(), String> {
    if shape.is_unknown() {
        return Ok(());
    }
    match value {
        Value::Object(members) => members
            .iter_mut()
            .try_for_each(|(key, member)| coerce(&shape.member(key), member, values_left))?,
        Value::Array(items) => {
            let item = shape.item();
            items.iter_mut().try_for_each(|value| coerce(&item, value, values_left))?;
        }
        Value::Null => {}
        _ if fits(shape, value) => {}
        _ => {
            if let Some(text) = value.as_str().filter(|_| shape.allows("array")) {
                *values_left =
                    values_left.checked_sub(text.matches([',', '[', '{']).count()).ok_or_else(|| {
                        format!("the settings' lists are over the limit of {MAX_VALUES} values")
                    })?;
            }
            if let Some(converted) = scalar(shape, value).or_else(|| list(shape, value)) {
                *value = converted;
            }
        }
    }
    Ok(())
}

fn fits(shape: &Shape<'_>, value: &Value) -> bool {
    let typed = match value {
        Value::String(_) => shape.allows("string"),
        Value::Bool(_) => shape.allows("boolean"),
        Value::Number(number) => shape.allows("number") || shape.allows("integer") && !number.is_f64(),
        _ => false,
    };
    typed || shape.choices().any(|choice| choice == value)
}

fn scalar(shape: &Shape<'_>, value: &Value) -> Option<Value> {
    let converted = match value {
        Value::String(text) if weigh(text).values > 0 => return None,
        Value::String(text) => serde_json::from_str(&text.trim().to_ascii_lowercase()).ok()?,
        Value::Number(number) if number.is_f64() && shape.allows("integer") => {
            // Beyond this a float no longer holds every whole number.
            let whole = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 9e15);
            whole.map_or_else(|| Value::String(value.to_string()), |whole| Value::from(whole as i64))
        }
        _ => Value::String(value.to_string()),
    };
    let is_scalar =
        converted.is_number() || converted.is_boolean() || converted.is_string() && !value.is_string();
    (is_scalar && fits(shape, &converted)).then_some(converted)
}

/// A lone value, or several between commas, where a list is wanted.
fn list(shape: &Shape<'_>, value: &Value) -> Option<Value> {
    if !shape.allows("array") {
        return None;
    }
    let items = match value.as_str().map(str::trim) {
        // An empty list of topics or brokers often means all of them, which an unset shell variable must not.
        Some("") => return None,
        Some(text) if text.starts_with('[') && text.ends_with(']') => serde_json::from_str(text).ok()?,
        Some(text) => split_list(text).map(Value::from).collect(),
        None => vec![value.clone()],
    };
    let item = shape.item();
    let convert =
        |value: Value| if fits(&item, &value) { value } else { scalar(&item, &value).unwrap_or(value) };
    Some(items.into_iter().map(convert).collect())
}
