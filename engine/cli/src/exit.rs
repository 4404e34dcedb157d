//! Exit codes: 0 for success, 1 for a failure, 2 for bad input.

use std::process::ExitCode;

pub use kastellan_server::bad_input;
use kastellan_server::{BadInput, UnusableFolder};

use crate::output;

/// How a command ends when it has said all that there is to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    Failure,
}

pub fn code(result: anyhow::Result<Exit>) -> ExitCode {
    match result {
        Ok(Exit::Success) => ExitCode::SUCCESS,
        Ok(Exit::Failure) => ExitCode::FAILURE,
        Err(error) if error.is::<UnusableFolder>() => {
            output::note(format_args!("error: {error:#}; choose one with --data-dir"));
            ExitCode::from(2)
        }
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
        }
    }
}
