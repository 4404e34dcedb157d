//! JSON as people leave it: with comments and trailing commas.

use serde::de::DeserializeOwned;
use serde_json_lenient::{Deserializer, Error};

use crate::InputError;
use crate::text::look_alike_hint;

/// No name, path or pattern is longer. A parser's complaint quotes a text whole, and is copied on its way out.
pub const MAX_TEXT_BYTES: usize = 64 << 10;

/// What it will take to parse some JSON, learnt without allocating.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub depth: usize,
    /// The members of its objects and the items of its lists. An empty one counts as having one.
    pub values: usize,
    /// Of its keys and strings, as they are written.
    pub longest_text_bytes: usize,
}

pub fn weigh(json: &str) -> Weight {
    let (mut weight, mut depth, mut at) = (Weight::default(), 0_usize, 0);
    while let Some(byte) = json.as_bytes().get(at) {
        match byte {
            b'"' => {
                let length = string_length(&json[at..]);
                weight.longest_text_bytes = weight.longest_text_bytes.max(length.saturating_sub(2));
                at += length - 1;
            }
            b'{' | b'[' => {
                depth += 1;
                (weight.depth, weight.values) = (weight.depth.max(depth), weight.values + 1);
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => weight.values += 1,
            _ => {}
        }
        at += 1;
    }
    weight
}

/// An error names the path, the line and the column.
pub fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, InputError> {
    // A client that sends a file's text in a request may have left its byte-order mark on.
    let text = text.trim_start_matches('\u{feff}');
    serde_json_lenient::from_str(text).map_err(|error| InputError(explain::<T>(text, &error)))
}

/// Tracking the path allocates for every key, so only a text that has been refused is read that way.
fn explain<T: DeserializeOwned>(text: &str, error: &Error) -> String {
    if text.trim().is_empty() {
        return "it is empty, where JSON was expected".to_owned();
    }
    let hint = if error.is_syntax() { look_alike_hint(text, error.line(), "JSON") } else { String::new() };
    let Err(tracked) = serde_path_to_error::deserialize::<_, T>(&mut Deserializer::from_str(text)) else {
        return format!("there is more after the JSON: {error}{hint}");
    };
    match tracked.path().to_string().trim_end_matches(".?") {
        "." | "?" => format!("{error}{hint}"),
        path => format!("{path}: {error}{hint}"),
    }
}

/// Of the string that `text` starts with, quotes included.
fn string_length(text: &str) -> usize {
    let mut escaped = false;
    let closes = |&(_, byte): &(usize, u8)| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    };
    text.bytes().enumerate().skip(1).find(closes).map_or(text.len(), |(at, _)| at + 1)
}
