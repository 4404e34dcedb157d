//! Text as people write it, whichever editor or shell saved it.

use std::borrow::Cow;
use std::fmt::Display;

/// Reads UTF-8, or UTF-16 with a byte-order mark. Lines end in `\n`. A file that is clean is not copied.
#[cfg(feature = "host")]
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, crate::InputError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = with_newlines(text);
    // Without its mark, UTF-16 is well-formed UTF-8 with a NUL in each letter.
    let fault = if malformed { text.find(char::REPLACEMENT_CHARACTER) } else { text.find('\0') };
    let Some(at) = fault else { return Ok(text) };
    let line = text[..at].split('\n').count();
    Err(crate::InputError(format!("line {line} is not UTF-8 text; save the file as UTF-8")))
}

/// As [`decode`], with U+FFFD for what is malformed.
#[cfg(feature = "host")]
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    with_newlines(encoding_rs::UTF_8.decode(bytes).0)
}

#[cfg(feature = "host")]
fn with_newlines(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text }
}

/// The end of a syntax error in `format`, if its line, counted from 1, has a character that only looks right.
pub fn look_alike_hint(text: &str, line: usize, format: &str) -> String {
    let written = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    if written.contains(['“', '”', '‘', '’']) {
        format!("; it has curly quotes, and {format} needs straight ones")
    } else if written.contains('\u{a0}') {
        format!("; it has a no-break space, and {format} needs a plain one")
    } else if written.contains(['\u{200b}', '\u{feff}', '\u{1a}']) {
        "; it has an invisible character".to_owned()
    } else {
        String::new()
    }
}

/// Spells out what could end the line, move the cursor or reorder the text, in the form that JSON also reads.
pub fn printable(text: &str) -> Cow<'_, str> {
    spell_out(text, &[])
}

/// As [`printable`], for text whose lines and tabs are its own layout.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    spell_out(text, &['\n', '\t'])
}

fn spell_out<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && !kept.contains(&c))
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut spelt = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            _ if !is_unsafe(character) => spelt.push(character),
            '\n' | '\r' | '\t' => spelt.extend(character.escape_default()),
            _ => spelt.push_str(&format!("\\u{:04x}", u32::from(character))),
        }
    }
    spelt.into()
}

/// The items between commas. A comma inside brackets, as in `a{1,3}`, belongs to a pattern.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let items = text.split(move |c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        c == ',' && depth == 0
    });
    items.map(str::trim)
}

/// `1 partition`, `2 partitions`.
pub fn count<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut items = items.into_iter();
    let named = items.by_ref().take(5).map(|item| item.to_string()).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out_and_json_keeps_its_meaning() {
        let name = "a\u{1b}[2J\r\n\t\u{9b}\u{2028}\u{202e}é";
        assert_eq!(printable(name), r"a\u001b[2J\r\n\t\u009b\u2028\u202eé");
        assert_eq!(printable_lines("a\n\tb\r"), "a\n\tb\\r");
        let json = serde_json::to_string(name).unwrap();
        assert_eq!(serde_json::from_str::<String>(&printable(&json)).unwrap(), name);
    }

    #[test]
    fn a_comma_separates_items_except_inside_brackets() {
        assert_eq!(split_list("a-[0-9]+, b{1,3},c").collect::<Vec<_>>(), ["a-[0-9]+", "b{1,3}", "c"]);
    }
}
