//! A run from its creation to its final state.

mod active;
mod advance;
mod alarm;
mod approval;
mod cleanup;
mod control;
mod dry_run;
mod findings;
mod handover;
mod logs;
mod pace;
mod phase;
mod program;
mod registry;
mod rest;
mod rollout;
mod step;
mod submit;
mod watch;

pub(crate) use active::ActiveRun;
pub(crate) use advance::{advance, due};
pub(crate) use approval::{approve, retime};
pub(crate) use cleanup::{fail, notice};
pub(crate) use control::{apply_bounds, bound_rates, cancel, hold, pause, resume};
pub(crate) use dry_run::DryRunQueues;
pub(crate) use findings::{StepFindings, sweep_findings};
pub(crate) use program::{Components, json_part, read_part};
pub(crate) use registry::Runs;
#[cfg(test)]
pub(crate) use submit::submit;
pub(crate) use submit::{Checked, check, create, grants_of, spec_of};
pub(crate) use watch::WAKE_EVENTS;
