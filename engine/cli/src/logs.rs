//! Sets up the process's own log, on standard error. `KASTELLAN_LOG` filters it.

use std::io::{self, Write};

use kastellan_input::text::printable;
use tracing_subscriber::EnvFilter;

use crate::output::BARS;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Plain text
    #[default]
    Text,
    /// One JSON object per line
    Json,
}

/// The client libraries log every lost connection as an error, which our own errors say better.
const LIBRARIES: &str = "warn,aws=off,krafka=off,rdkafka=off,librdkafka=off,sqlx=error";

/// `level` is that of Kastellan's own crates.
pub fn start(level: &str, format: Format) {
    let asked = std::env::var("KASTELLAN_LOG").unwrap_or_default();
    let asked = if asked.trim().parse::<tracing::Level>().is_ok() {
        format!("kastellan={}", asked.trim())
    } else {
        asked
    };
    let filter = EnvFilter::builder().parse_lossy(format!("{LIBRARIES},kastellan={level},{asked}"));
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| Stderr).log_internal_errors(false);
    match format {
        Format::Text => logs.with_ansi(false).with_target(false).init(),
        Format::Json => logs.json().flatten_event(true).init(),
    }
}

/// Is given one whole event at a time, and keeps it to one line whatever its message and fields hold.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = format!("{}\n", printable(String::from_utf8_lossy(event).trim_end_matches('\n')));
        BARS.suspend(|| io::stderr().write_all(line.as_bytes())).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
