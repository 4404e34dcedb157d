//! Text as people write it, whichever editor or shell saved it.

use std::borrow::Cow;
use std::fmt::Display;

use crate::InputError;

/// Reads UTF-8, and UTF-16 or UTF-32 of either order, with or without a byte-order mark. Lines end in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, InputError> {
    decode_cow(bytes).map(Cow::into_owned)
}

/// As [`decode`], with no copy of a file that is clean.
pub fn decode_cow(bytes: &[u8]) -> Result<Cow<'_, str>, InputError> {
    let text = match bytes {
        [0xFF, 0xFE, 0, 0, rest @ ..] => wide(rest, u32::from_le_bytes)?.into(),
        [0, 0, 0xFE, 0xFF, rest @ ..] => wide(rest, u32::from_be_bytes)?.into(),
        [0xFF, 0xFE, rest @ ..] | rest @ [1..=255, 0, ..] => utf16(rest, u16::from_le_bytes)?.into(),
        [0xFE, 0xFF, rest @ ..] | rest @ [0, 1..=255, ..] => utf16(rest, u16::from_be_bytes)?.into(),
        _ => Cow::Borrowed(utf8(bytes)?.trim_start_matches('\u{feff}')),
    };
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text })
}

fn utf8(bytes: &[u8]) -> Result<&str, InputError> {
    std::str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        InputError(format!("line {line} is not UTF-8 or UTF-16 text; save the file as UTF-8"))
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, InputError> {
    let (units, rest) = bytes.as_chunks();
    let text = char::decode_utf16(units.iter().copied().map(unit)).collect::<Result<String, _>>().ok();
    text.filter(|_| rest.is_empty()).ok_or_else(|| damaged("UTF-16"))
}

fn wide(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, InputError> {
    let (units, rest) = bytes.as_chunks();
    let text = units.iter().copied().map(unit).map(char::from_u32).collect::<Option<String>>();
    text.filter(|_| rest.is_empty()).ok_or_else(|| damaged("UTF-32"))
}

fn damaged(encoding: &str) -> InputError {
    InputError(format!("the file starts as {encoding} but is damaged; save it as UTF-8"))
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
