//! A policy's settings by the dotted names that `--set` takes: those that it offers, and those that a run was given.

use comfy_table::ContentArrangement;
use kastellan_input::{Bytes, Rate, Span};
use kastellan_model::policy::Description;
use serde_json::Value;

use super::{count, one_line, report};

/// Of tables inside tables.
const MAX_DEPTH: usize = 4;
const WIDTH: u16 = 110;
/// More choices than this follow the description.
const MAX_CHOICES_IN_TYPE: usize = 4;
const MAX_VALUE_CHARS: usize = 400;

/// Each setting that is `wanted`, with its type and default, and its description below. Required ones come first.
pub fn described(policy: &Description, wanted: impl Fn(&str) -> bool) -> String {
    let mut all = Vec::new();
    policy.settings.iter().for_each(|schema| collect(schema, "", MAX_DEPTH, &mut all));
    let mut lines = Vec::new();
    for Setting { name, schema, is_required } in all.into_iter().filter(|it| wanted(&it.name)) {
        let mut about = words(schema["description"].as_str().unwrap_or_default());
        // A schema cannot hold the default of an optional field, so the built-in policies end their text with it.
        let stated = about.rsplit_once("Default: ").filter(|(_, rest)| !rest.contains(". "));
        let default = match (stated, &schema["default"]) {
            _ if is_required => None,
            (Some((text, default)), _) => {
                let default = default.trim_end_matches('.').to_owned();
                about = text.trim_end().to_owned();
                Some(default)
            }
            (None, Value::Null | Value::Object(_)) => None,
            (None, Value::Bool(value)) => Some(value.to_string()),
            (None, value) => Some(report::cell("", value)).filter(|text| !text.is_empty()),
        };
        let need = match name.rsplit_once('.') {
            Some((table, _)) => format!("required if {} is set", table.trim_end_matches("[]")),
            None => "required".to_owned(),
        };
        let kind = if policy.files.contains(&name) { "file".to_owned() } else { kind(schema) };
        let facts = [Some(kind), is_required.then_some(need), default.map(|it| format!("default: {it}"))];
        let facts: Vec<String> = facts.into_iter().flatten().collect();
        lines.push(one_line(&format!("  {name}  ({})", facts.join("; "))));
        about += &explained_choices(schema);
        lines.extend((!about.is_empty()).then(|| wrapped(about.trim())));
    }
    lines.join("\n")
}

/// One line for each value. A plan is too long to read, so it is only counted.
pub fn given(settings: &Value) -> Vec<String> {
    fn flatten(name: String, value: &Value, depth: usize, rows: &mut Vec<(String, String)>) {
        let written = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
        let parsed = written.and_then(|text| kastellan_input::json::from_str::<Value>(text).ok());
        let value = parsed.as_ref().filter(|it| !it.is_array() || it[0].is_object()).unwrap_or(value);
        let shown = match value {
            Value::Null => return,
            Value::Object(_) if value["partitions"].is_array() && !name.is_empty() => {
                format!(
                    "a plan for {}",
                    count(value["partitions"].as_array().map_or(0, Vec::len), "partition")
                )
            }
            Value::Object(fields) if depth > 0 => {
                let below =
                    |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
                return fields.iter().for_each(|(key, value)| flatten(below(key), value, depth - 1, rows));
            }
            Value::Array(items) if items.iter().any(Value::is_object) => count(items.len(), "item"),
            Value::Bool(value) => value.to_string(),
            value => super::shorten(&report::cell("", value), MAX_VALUE_CHARS),
        };
        rows.extend((!shown.is_empty()).then(|| (one_line(&name), shown)));
    }
    let mut rows = Vec::new();
    flatten(String::new(), settings, MAX_DEPTH, &mut rows);
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(WIDTH.into());
    rows.iter().map(|(name, value)| format!("{name:width$}  {value}")).collect()
}

pub fn first_paragraph(text: &str) -> String {
    words(text.split("\n\n").next().unwrap_or_default())
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn wrapped(text: &str) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).add_row([one_line(text)]);
    table.set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((6, 0)));
    table.trim_fmt()
}

struct Setting<'a> {
    name: String,
    schema: &'a Value,
    is_required: bool,
}

fn collect<'a>(schema: &'a Value, prefix: &str, depth: usize, all: &mut Vec<Setting<'a>>) {
    for table in branches(schema).into_iter().filter(|_| depth > 0) {
        let is_required =
            |key: &str| table["required"].as_array().is_some_and(|keys| keys.iter().any(|it| it == key));
        let mut members: Vec<_> = table["properties"].as_object().into_iter().flatten().collect();
        members.sort_by_key(|&(key, _)| (!is_required(key), key));
        for (key, schema) in members {
            let name = format!("{prefix}{key}");
            all.push(Setting { name: name.clone(), schema, is_required: is_required(key) });
            collect(schema, &format!("{name}."), depth - 1, all);
            for branch in branches(schema) {
                collect(&branch["items"], &format!("{name}[]."), depth - 1, all);
            }
        }
    }
}

/// A schema, and the alternatives that it offers.
fn branches(schema: &Value) -> Vec<&Value> {
    let alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    std::iter::once(schema).chain(alternatives.flat_map(branches)).collect()
}

fn one_or_many(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter(|it| !it.is_null())
}

fn choices_of(branch: &Value) -> impl Iterator<Item = String> {
    one_or_many(&branch["enum"]).chain(one_or_many(&branch["const"])).map(|it| report::cell("", it))
}

fn choices(schema: &Value) -> Vec<String> {
    branches(schema).into_iter().flat_map(choices_of).collect()
}

fn explained_choices(schema: &Value) -> String {
    let of_items = branches(schema).into_iter().flat_map(|branch| choices(&branch["items"]));
    let all: Vec<String> = choices(schema).into_iter().chain(of_items).collect();
    if all.len() > MAX_CHOICES_IN_TYPE {
        return format!(" The names are: {}.", all.join(", "));
    }
    let explained = |branch: &Value| {
        Some(format!(" {}: {}", branch["const"].as_str()?, words(branch["description"].as_str()?)))
    };
    branches(schema).into_iter().skip(1).filter_map(explained).collect()
}

fn kind(schema: &Value) -> String {
    let mut names = choices(schema);
    if names.len() > MAX_CHOICES_IN_TYPE {
        names = vec!["name".to_owned()];
    }
    for branch in branches(schema).into_iter().filter(|&branch| choices_of(branch).next().is_none()) {
        let types = one_or_many(&branch["type"]).filter_map(Value::as_str).filter(|&name| name != "null");
        let kinds = types.map(|name| match (name, unit(branch)) {
            ("string" | "number", Some(unit)) => unit,
            ("array", _) => match kind(&branch["items"]).as_str() {
                "any value" => "list".to_owned(),
                item @ ("integer" | "number" | "table" | "name") => format!("list of {item}s"),
                item => format!("list of {item}"),
            },
            ("object", _) => "table".to_owned(),
            ("string", _) => "text".to_owned(),
            ("boolean", _) => "true or false".to_owned(),
            (name, _) => name.to_owned(),
        });
        for kind in kinds {
            if !names.contains(&kind) {
                names.push(kind);
            }
        }
    }
    if names.is_empty() { "any value".to_owned() } else { names.join(" or ") }
}

/// The SDKs mark a duration, a size or a rate by its example.
fn unit(schema: &Value) -> Option<String> {
    let example = schema["examples"][0].as_str()?;
    let name = match () {
        () if example.parse::<Span>().is_ok() => "duration",
        () if example.ends_with("/s") && example.parse::<Rate>().is_ok() => "rate",
        () if example.ends_with('B') && example.parse::<Bytes>().is_ok() => "size",
        () => return None,
    };
    Some(name.to_owned())
}
