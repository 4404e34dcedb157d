//! Writes to the terminal: results to standard output, all else to standard error.
//!
//! Text from policies, topics and clients passes through here, so nothing written can hold a terminal escape.

mod report;
pub mod run;
mod table;
mod units;

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::LazyLock;

use anyhow::Context;
use indicatif::MultiProgress;
use serde::Serialize;

pub use report::report;
pub use table::Table;
pub use units::{ago, bytes, count, duration, known, rate, time};

/// Progress bars belong to this, so that a note never tears one.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A result, and a line end.
pub fn line(text: impl Display) -> anyhow::Result<()> {
    write(|out| writeln!(out, "{}", clean(&text.to_string())))
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

/// For a result too large to hold twice. The caller answers for what is in it.
///
/// A closed pipe is not an error, and does not end the command: `kastellan run … | head` still cleans up.
pub fn write(result: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let written = BARS.suspend(|| {
        let mut out = BufWriter::new(io::stdout().lock());
        result(&mut out).and_then(|()| out.flush())
    });
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Progress, a warning or a hint.
pub fn note(text: impl Display) {
    // With standard error gone, there is nowhere to say so.
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{}", clean(&text.to_string())));
}

/// Spells out what could move the cursor or reorder the line, in the form that JSON also reads.
pub fn clean(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let spell = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    text.chars().map(spell).collect()
}

/// For text that must not pass for more than one line of ours.
pub fn one_line(text: &str) -> String {
    clean(text).replace(['\n', '\t'], " ")
}

pub fn shorten(text: &str, max_chars: usize) -> String {
    text.char_indices()
        .nth(max_chars)
        .map_or_else(|| text.to_owned(), |(cut, _)| format!("{}...", &text[..cut]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelt_out_and_json_keeps_its_meaning() {
        let hostile = "a\u{1b}[2J\r\u{9b}\u{202e}é";
        assert_eq!(clean(hostile), "a\\u001b[2J\\u000d\\u009b\\u202eé");
        let printed = serde_json::to_string(hostile).unwrap();
        assert_eq!(serde_json::from_str::<String>(&clean(&printed)).unwrap(), hostile);
    }
}
