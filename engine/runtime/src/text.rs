//! Makes text from a policy safe to keep and to show.

use kastellan_input::text::printable_lines;
pub(crate) use kastellan_model::some_of;
use serde_json::Value;

/// Cuts `text` to about `max_bytes`, and spells out what a terminal would obey. It keeps its lines, as a traceback
/// needs: the log and the command line spell those out where they show it.
pub fn printable(text: &str, max_bytes: usize) -> String {
    let kept = &text[..text.ceil_char_boundary(max_bytes)];
    let clean = printable_lines(kept);
    let end = clean.ceil_char_boundary(max_bytes);
    let whole = kept.len() == text.len() && end == clean.len();
    format!("{}{}", &clean[..end], if whole { "" } else { "…" })
}

/// Parses a policy's JSON, and makes each string in it printable.
pub(crate) fn printable_json(json: &str) -> serde_json::Result<Value> {
    fn clean(value: Value) -> Value {
        match value {
            Value::String(text) => printable_lines(&text).into(),
            Value::Array(items) => items.into_iter().map(clean).collect(),
            Value::Object(map) => map
                .into_iter()
                .map(|(key, value)| (printable_lines(&key).into_owned(), clean(value)))
                .collect(),
            other => other,
        }
    }
    serde_json::from_str(json).map(clean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out_and_long_text_is_cut() {
        assert_eq!(printable("a\x1b[2J\r\nb\u{202e}", 100), "a\\u001b[2J\\r\nb\\u202e");
        assert_eq!(printable("ééé", 3), "éé…");
    }

    #[test]
    fn keys_and_values_of_a_report_are_cleaned() {
        let report = printable_json(r#"{"\u009b": ["\u001b"]}"#).unwrap();
        assert_eq!(report, serde_json::json!({"\\u009b": ["\\u001b"]}));
    }
}
