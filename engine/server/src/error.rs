//! The errors that a caller tells from all others.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use kastellan_runtime::EngineError;

/// A fault in what the user gave, found before anything was changed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(String);

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as the data folder: {cause}", path.display())]
pub struct UnusableFolder {
    pub(crate) path: PathBuf,
    pub(crate) cause: io::Error,
}

/// An error that stays [`BadInput`], whatever context is added to it.
pub fn bad_input(message: impl Display) -> anyhow::Error {
    BadInput(message.to_string()).into()
}

/// Tells a fault in what the user asked for from a failure.
pub(crate) fn refusal(error: EngineError) -> anyhow::Error {
    match error {
        EngineError::Invalid(_) | EngineError::NotFound(_) | EngineError::Forbidden(_) => bad_input(error),
        other => other.into(),
    }
}
