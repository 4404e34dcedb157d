//! Exit codes: 0 for success, 1 for a failure, 2 for bad input.

use std::fmt::Display;
use std::process::ExitCode;

use crate::output;

/// How a command ends when it has said all that there is to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    Failure,
}

/// A fault in what the user gave, found before anything was changed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

/// An error that exits with 2, whatever context is added to it. Any other exits with 1.
pub fn bad_input(message: impl Display) -> anyhow::Error {
    BadInput(message.to_string()).into()
}

pub fn code(result: anyhow::Result<Exit>) -> ExitCode {
    match result {
        Ok(Exit::Success) => ExitCode::SUCCESS,
        Ok(Exit::Failure) => ExitCode::FAILURE,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
        }
    }
}
