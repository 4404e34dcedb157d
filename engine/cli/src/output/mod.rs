//! Writes to the terminal: results to standard output, all else to standard error.
//!
//! Text from policies, topics and clients passes through here, so nothing written can hold a terminal escape.

mod actions;
mod gist;
mod loads;
mod plan;
pub mod preview;
mod report;
pub mod run;
mod run_table;
pub mod settings;
mod table;
mod units;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::LazyLock;

use anyhow::Context;
use indicatif::MultiProgress;
use kastellan_input::text::printable;
use serde::Serialize;

pub use actions::actions;
pub use kastellan_input::text::printable_lines as clean;
pub use plan::Figures;
pub use report::report;
pub use run_table::run_table;
pub use table::Table;
pub use units::{ago, bytes, count, duration, known, rate, time};

/// How much of a run is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Brief,
    Full,
}

/// Progress bars belong to this, so that a note never tears one.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A result, and a line end. It may be laid out in lines, so text that is not ours passes [`one_line`] first.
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

/// Progress, a warning, a hint or an error, on one line.
pub fn note(text: impl Display) {
    notes(one_line(&text.to_string()));
}

/// As [`note`], for text that is laid out in lines, such as a table.
pub fn notes(text: impl Display) {
    // With standard error gone, there is nowhere to say so.
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{}", clean(&text.to_string())));
}

/// For text that must not pass for more than one line of ours.
pub fn one_line(text: &str) -> String {
    printable(text).into_owned()
}

pub fn shorten(text: &str, max_chars: usize) -> String {
    text.char_indices()
        .nth(max_chars)
        .map_or_else(|| text.to_owned(), |(cut, _)| format!("{}...", &text[..cut]))
}

/// For a config's value. Paths and lists that begin alike differ at their ends, so those are kept.
pub fn shorten_value(text: &str) -> String {
    const KEPT_CHARS: usize = 20;
    let chars: Vec<char> = text.chars().collect();
    if text.starts_with('/') || chars.len() <= 2 * KEPT_CHARS + 3 {
        return text.to_owned();
    }
    let [start, end] = [&chars[..KEPT_CHARS], &chars[chars.len() - KEPT_CHARS..]].map(String::from_iter);
    format!("{start}...{end}")
}

/// As one word of a shell command.
pub fn quoted(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=,:@+".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

fn paragraphs(parts: Vec<String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn titled(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines: Vec<String> = lines.into_iter().map(|line| indent(&line)).collect();
    if lines.is_empty() { String::new() } else { format!("{title}\n{}", lines.join("\n")) }
}

fn indent(text: &str) -> String {
    text.split('\n').map(|line| format!("  {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// A job's clusters, in the order of their runs.
pub fn clusters_of(job: &kastellan_runtime::JobView) -> String {
    let stage = |names: &Vec<String>| match names.len().min(job.max_parallel_clusters) {
        0 | 1 => names.join(", "),
        at_once => format!("{} ({at_once} at a time)", names.join(", ")),
    };
    let stages: Vec<String> = job.stages.iter().map(stage).collect();
    if stages.is_empty() { job.cluster.clone() } else { stages.join(", then ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_value_keeps_its_end_and_a_path_is_never_cut() {
        let path = "/var/lib/kafka/volumes/a-long-name/disk-1/and/a/long/way/below/that/one";
        assert_eq!(shorten_value(path), path);
        let list = |last| format!("{}{last}", "10:1,".repeat(20));
        assert_eq!(shorten_value(&list("11:2")), "10:1,10:1,10:1,10:1,...,10:1,10:1,10:1,11:2");
    }
}
