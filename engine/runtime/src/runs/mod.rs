//! A run from its creation to its final state.

mod active;
mod advance;
mod approval;
mod cleanup;
mod control;
mod dry_run;
mod findings;
mod pace;
mod program;
mod step;
mod submit;
mod turn;
mod watch;

pub(crate) use active::ActiveRun;
pub(crate) use approval::Changes;
pub(crate) use dry_run::DryRunQueues;
pub(crate) use findings::Gaps;
pub(crate) use program::{Program, json_part, read_part};
pub(crate) use submit::Checked;
pub(crate) use watch::WAKE_EVENTS;
