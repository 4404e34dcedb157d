//! Shows any policy's JSON report as text: figures in the units that their keys name, and lists as tables.

use std::time::Duration;

use kastellan_input::Percent;
use serde_json::{Map, Value};

use super::{Table, bytes, duration, one_line, rate};

/// `--json` has the rest.
const MAX_ROWS: usize = 30;
const MAX_WIDTH: usize = 120;
const MAX_DEPTH: usize = 4;
/// Of a table of numbers that is written on one line.
const MAX_PAIRS: usize = 5;

/// The lines of a report, without its `summary`.
pub fn report(report: &Value) -> Vec<String> {
    match report {
        Value::Null => Vec::new(),
        Value::Object(fields) => {
            // Beside a summary, counts of nothing are noise.
            let summed_up = fields.get("summary").is_some_and(Value::is_string);
            let rest = fields.iter().filter(|(key, value)| {
                // `bad_request` is for programs, and the run's error says the same.
                *key != "bad_request" && !(summed_up && (*key == "summary" || **value == 0))
            });
            object(rest, 0)
        }
        other => block("", other, 0),
    }
}

/// Single values first, lined up; then each list or object under its name.
fn object<'a>(fields: impl Iterator<Item = (&'a String, &'a Value)>, depth: usize) -> Vec<String> {
    let (short, long): (Vec<_>, Vec<_>) =
        fields.filter(|(_, value)| !is_empty(value)).partition(|(_, value)| fits_a_cell(value));
    let width = short.iter().map(|(key, _)| label(key).chars().count()).max().unwrap_or(0);
    let mut lines: Vec<String> =
        short.iter().map(|(key, value)| format!("{:width$}  {}", label(key), cell(key, value))).collect();
    for (key, value) in long {
        lines.extend((depth == 0 && !lines.is_empty()).then(String::new));
        lines.push(format!("{}:", label(key)));
        lines.extend(
            block(key, value, depth + 1).into_iter().map(|line| format!("  {line}").trim_end().to_owned()),
        );
    }
    lines
}

fn block(key: &str, value: &Value, depth: usize) -> Vec<String> {
    match value {
        Value::Object(fields) if depth < MAX_DEPTH => object(fields.iter(), depth),
        Value::Array(items) => {
            let shown = &items[..items.len().min(MAX_ROWS)];
            let mut lines = match shown.iter().map(Value::as_object).collect::<Option<Vec<_>>>() {
                Some(rows) => rows_of(&rows, depth),
                None => shown.iter().map(|item| cell(key, item)).collect(),
            };
            lines.extend(
                (items.len() > MAX_ROWS)
                    .then(|| format!("and {} more; --json has them all", items.len() - MAX_ROWS)),
            );
            lines
        }
        other => vec![cell(key, other)],
    }
}

/// A table if it fits a terminal, and otherwise one paragraph a row.
fn rows_of(rows: &[&Map<String, Value>], depth: usize) -> Vec<String> {
    let mut keys: Vec<&String> = Vec::new();
    for (key, value) in rows.iter().flat_map(|row| row.iter()) {
        if !keys.contains(&key) && !is_empty(value) {
            keys.push(key);
        }
    }
    let heading = |key: &&String| {
        let numeric = rows.iter().any(|row| row.get(*key).is_some_and(Value::is_number));
        format!("{}{}", if numeric { ">" } else { "" }, label(key).to_uppercase())
    };
    let headings: Vec<String> = keys.iter().map(heading).collect();
    let mut table = Table::new(headings.iter().map(String::as_str));
    for row in rows {
        // A quota's unit is in the name of its key.
        let is_rate = row.get("key").and_then(Value::as_str).is_some_and(|key| key.ends_with("_byte_rate"));
        table.row(keys.iter().map(|&key| {
            let value = row.get(key).unwrap_or(&Value::Null);
            cell(if is_rate && value.is_f64() { "bytes_per_sec" } else { key }, value)
        }));
    }
    let lines: Vec<String> = table.to_string().lines().map(str::to_owned).collect();
    if lines.iter().all(|line| line.chars().count() <= MAX_WIDTH) {
        return lines;
    }
    let paragraphs: Vec<Vec<String>> = rows.iter().map(|row| object(row.iter(), depth + 1)).collect();
    paragraphs.join(&String::new())
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

fn fits_a_cell(value: &Value) -> bool {
    let short = |item: &Value| item.is_number() || item.as_str().is_some_and(|text| !text.contains(' '));
    match value {
        Value::Array(items) => items.len() <= MAX_ROWS && items.iter().all(short),
        Value::Object(fields) => fields.len() <= MAX_PAIRS && fields.values().all(Value::is_number),
        _ => true,
    }
}

/// The key as words, less a unit that its value will show.
fn label(key: &str) -> String {
    let units = ["_bytes_per_sec", "_bytes", "_secs", "_ms"];
    one_line(&units.iter().find_map(|unit| key.strip_suffix(unit)).unwrap_or(key).replace('_', " "))
}

pub(super) fn cell(key: &str, value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.to_owned(),
        Value::String(text) => one_line(text),
        Value::Number(number) => match number.as_f64() {
            Some(figure) if number.is_f64() => figure_of(key, figure).unwrap_or_else(|| rounded(figure)),
            figure => figure.and_then(|figure| figure_of(key, figure)).unwrap_or_else(|| number.to_string()),
        },
        Value::Array(items) => items.iter().map(|item| cell(key, item)).collect::<Vec<_>>().join(","),
        Value::Object(fields) => {
            let pairs = fields.iter().filter(|(_, value)| !is_empty(value));
            pairs
                .map(|(key, value)| format!("{} {}", label(key), cell(key, value)))
                .collect::<Vec<_>>()
                .join(", ")
        }
    }
}

/// Never with an exponent. What is smaller than a millionth is the dust of floating-point sums.
fn rounded(figure: f64) -> String {
    let text = format!("{figure:.*}", if figure.abs() < 0.01 { 6 } else { 2 });
    match text.trim_end_matches('0').trim_end_matches('.') {
        "-0" => "0".to_owned(),
        digits => digits.to_owned(),
    }
}

fn figure_of(key: &str, figure: f64) -> Option<String> {
    let has = |word: &str| key.split('_').any(|part| part == word);
    let (sign, size) = (if figure <= -0.5 { "-" } else { "" }, figure.abs());
    let span = |secs: f64| {
        Duration::try_from_secs_f64(secs)
            .ok()
            .map(|span| if span.is_zero() { "0s".to_owned() } else { duration(span) })
    };
    let shown = match () {
        () if has("percent") || has("percentage") => return Some(Percent(figure).to_string()),
        () if has("bytes") && key.contains("per_sec") || key.ends_with("_byte_rate") => rate(size),
        () if has("bytes") => bytes(size as u64),
        () if key.ends_with("_secs") => span(size)?,
        // A time since 1970 is no span.
        () if key.ends_with("_ms") && size < 1e12 => span(size / 1e3)?,
        () => return None,
    };
    Some(format!("{sign}{shown}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_report_reads_as_figures_and_tables() {
        let given = json!({
            "summary": "shown by the caller", "bytes_copied": 1_500_000, "duration_secs": 302, "failures": [],
            "brokers": [{"id": 1, "used_percent": 41.26, "headroom_bytes_per_sec": -2e6}, {"id": 12, "rack": "a\nb"}],
        });
        let expected = "\
bytes copied  1.5 MB
duration      5m 2s

brokers:
  ID  USED PERCENT   HEADROOM  RACK
   1         41.3%  -2.0 MB/s  -
  12             -          -  a\\nb";
        assert_eq!(report(&given).join("\n"), expected);
    }

    #[test]
    fn no_figure_is_shown_raw() {
        for (key, value, shown) in [
            ("growth", json!(1.49e-14), "0"),
            ("growth", json!(-1.49e-14), "0"),
            ("growth_bytes_per_day", json!(-1.49e-14), "0 B"),
            ("share", json!(0.00321), "0.00321"),
            ("value", json!(2e7), "20000000"),
            ("days", json!(100.456), "100.46"),
            ("offset", json!(u64::MAX), "18446744073709551615"),
            ("used_percent", json!(160_000.0), "over 999%"),
            ("producer_byte_rate", json!(2e7), "20.0 MB/s"),
            ("call", json!({"restart": 3, "body": null}), "restart 3"),
        ] {
            assert_eq!(cell(key, &value), shown);
        }
    }
}
