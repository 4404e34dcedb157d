//! The run's own context: its clock, window, log, progress and findings.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

pub use crate::finding::{CLUSTER, Finding, Severity};
use crate::host::run as host;
pub use crate::host::run::{
    Block, Level, Unchecked, blocked, info, now_ms, utc_offset_secs, window_closes_ms,
};
use crate::policy::parse_at;
use crate::{Error, Result};

/// One top-level setting, such as one of [`Policy::ON_DEMAND`](crate::Policy::ON_DEMAND).
pub fn setting<T: DeserializeOwned>(key: &str) -> Result<Option<T>> {
    let all = host::settings(&[]);
    let settings: BTreeMap<String, &RawValue> = serde_json::from_str(&all)?;
    settings.get(key).map_or(Ok(None), |value| parse_at(key, value.get()))
}

/// Whether a schedule started the run.
pub fn is_scheduled() -> bool {
    info("trigger").as_deref() == Some("schedule")
}

/// Whether a schedule or an event started the run, so that nobody may be watching it.
pub fn is_unattended() -> bool {
    matches!(info("trigger").as_deref(), Some("schedule" | "event"))
}

/// Succeeds once an operator has approved this question, whether or not the job needs approvals. Until then the step
/// ends here, and is repeated afterwards.
pub fn await_approval(question: &str) -> Result<()> {
    host::await_approval(question).map_err(Error::host)
}

pub fn is_dry_run() -> bool {
    info("dry-run").as_deref() == Some("true")
}

impl Block {
    /// Whether the run is outside its windows. A pause or a freeze hides that.
    pub fn is_window(&self) -> bool {
        self.reason == "window"
    }

    /// Whether an urgent run waits for this run's moves to end.
    pub fn is_preemption(&self) -> bool {
        self.reason == "preempted"
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A replica that is not being added leaves the in-sync set.
    OutOfSync,
    /// A broker dies or returns.
    Brokers,
}

/// Asks for the next step before its delay is over if `event` happens.
pub fn wake_on(event: Event) {
    host::wake_on(match event {
        Event::OutOfSync => "out-of-sync",
        Event::Brokers => "brokers",
    });
}

/// Writes to the run's log, as [`debug!`](crate::debug), [`info!`](crate::info), [`warn!`](crate::warn) and
/// [`error!`](crate::error) do.
pub fn log(level: Level, message: &str) {
    if cfg!(target_arch = "wasm32") {
        host::log(level, message);
    } else {
        eprintln!("{level:?}: {message}");
    }
}

/// Replaces the run's progress. Operators are shown `stage`, `message`, `done`, `total`, `bytes_done`,
/// `bytes_total`, `bytes_per_sec`, `seconds_left` and `partitions`.
pub fn progress(progress: impl Serialize) {
    match serde_json::to_string(&progress) {
        Ok(json) => host::progress(&json),
        Err(error) => log(Level::Warn, &format!("the progress is not JSON: {error}")),
    }
}

/// Reports a problem, which stays open until later successful runs check it and omit it.
pub fn finding(code: &str, subject: &str, severity: Severity, message: &str, remedy: &str) {
    let severity = match severity {
        Severity::Info => "info",
        Severity::Warning => "warning",
        Severity::Critical => "critical",
    };
    host::finding(code, subject, severity, message, remedy);
}

impl Unchecked {
    /// `None` stands for any.
    pub fn new(code: Option<&str>, subject: Option<&str>) -> Self {
        Self { code: code.map(str::to_owned), subject: subject.map(str::to_owned) }
    }
}

/// Keeps these findings open, though the run does not report them. A step that goes on after a failed read keeps
/// all of the job's findings open, unless it calls this, even with none.
pub fn not_checked(findings: &[Unchecked]) {
    host::not_checked(findings);
}

/// Logs a line, formatted like `format!`.
#[macro_export]
macro_rules! debug {
    ($($message:tt)+) => { $crate::run::log($crate::run::Level::Debug, &format!($($message)+)) };
}

/// Logs a line, formatted like `format!`.
#[macro_export]
macro_rules! info {
    ($($message:tt)+) => { $crate::run::log($crate::run::Level::Info, &format!($($message)+)) };
}

/// Logs a line, formatted like `format!`.
#[macro_export]
macro_rules! warn {
    ($($message:tt)+) => { $crate::run::log($crate::run::Level::Warn, &format!($($message)+)) };
}

/// Logs a line, formatted like `format!`.
#[macro_export]
macro_rules! error {
    ($($message:tt)+) => { $crate::run::log($crate::run::Level::Error, &format!($($message)+)) };
}
