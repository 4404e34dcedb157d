//! Writes to the terminal: results to standard output, all else to standard error.
//!
//! Text from policies, topics and clients passes through here, so nothing written can hold a terminal escape.

mod loads;
mod plan;
mod report;
pub mod run;
mod run_table;
mod table;
mod units;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::LazyLock;

use anyhow::Context;
use indicatif::MultiProgress;
use kastellan_input::text::printable;
use serde::Serialize;

pub use kastellan_input::text::printable_lines as clean;
pub use plan::Figures;
pub use report::report;
pub use run_table::run_table;
pub use table::Table;
pub use units::{ago, bytes, count, duration, known, rate, time};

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

/// A job's clusters, in the order of their runs.
pub fn clusters_of(job: &kastellan_runtime::JobView) -> String {
    let stage = |names: &Vec<String>| match names.len().min(job.max_parallel_clusters) {
        0 | 1 => names.join(", "),
        at_once => format!("{} ({at_once} at a time)", names.join(", ")),
    };
    let stages: Vec<String> = job.stages.iter().map(stage).collect();
    if stages.is_empty() { job.cluster.clone() } else { stages.join(", then ") }
}
