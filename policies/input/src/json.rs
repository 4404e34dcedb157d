//! JSON as people leave it: with comments, trailing commas and odd spaces.

use serde::de::DeserializeOwned;

use crate::InputError;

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

/// An error names the path, the line and the column. Clean JSON is read once, at full speed.
pub fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, InputError> {
    if let Ok(value) = serde_json::from_str(text) {
        return Ok(value);
    }
    if text.trim().is_empty() {
        return Err(InputError("it is empty, where JSON was expected".to_owned()));
    }
    let tidy = tidy(text);
    let mut json = serde_json::Deserializer::from_slice(&tidy);
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let curly = error.inner().is_syntax() && text.contains(['“', '”']);
        let hint = if curly { "; it has curly quotes, and JSON needs straight ones" } else { "" };
        match error.path().to_string().trim_end_matches(".?") {
            "." | "?" => InputError(format!("{}{hint}", error.inner())),
            path => InputError(format!("{path}: {}{hint}", error.inner())),
        }
    })?;
    json.end().map_err(|error| InputError(format!("there is more after the JSON: {error}")))?;
    Ok(value)
}

/// Blanks what is not JSON, and keeps every other byte in its line and column.
fn tidy(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let (mut at, mut comma) = (0, None);
    while let Some(character) = text[at..].chars().next() {
        let rest = &text[at..];
        let (length, blank) = match character {
            '"' => (string_length(rest), false),
            '/' if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), true),
            '/' if rest.starts_with("/*") => {
                (rest[2..].find("*/").map_or(1, |end| end + 4), rest[2..].contains("*/"))
            }
            _ => (
                character.len_utf8(),
                character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}' | '\u{1a}'),
            ),
        };
        if blank {
            bytes[at..at + length].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        } else {
            if let (Some(comma), ']' | '}') = (comma, character) {
                bytes[comma] = b' ';
            }
            comma = (character == ',').then_some(at);
        }
        at += length;
    }
    bytes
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
