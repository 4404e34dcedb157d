//! The engine: scheduler, runs, journal and leases.
//!
//! Its logic never sleeps or spawns: it is asked to advance a run, and answers when to ask again. The [`Engine`]
//! drives it in real time over the store, and a [`Simulation`](simulation::Simulation) drives it on a virtual clock
//! over a journal in memory.

mod api;
mod changes;
mod clusters;
mod commands;
mod engine;
mod events;
mod gate;
mod health;
mod hooks;
mod host;
mod identity;
mod journal;
mod leases;
mod moves;
mod nodes;
mod rollback;
mod runner;
mod runs;
mod scheduler;
mod settings;
#[cfg(test)]
mod tests;
mod text;
mod trim;

pub mod simulation;

pub use api::*;
pub use clusters::{Connection, Connector, Reader};
pub use commands::{Command, ReplicaId};
pub use engine::{Engine, IDENTIFY_PATIENCE, Mode};
pub use health::{HealthCounts, Planned, Symptoms, broker_of};
pub use hooks::{FakeHooks, HookFault, HookProgress, HookReader, Hooks, Invocation, Launch};
pub use runner::Parts;
pub(crate) use runner::Runner;
pub use text::printable;

/// Adds to a time, and stops at the end of time instead of overflowing.
pub(crate) fn later(
    from: kastellan_model::Timestamp,
    delay: std::time::Duration,
) -> kastellan_model::Timestamp {
    let delay = chrono::TimeDelta::from_std(delay).ok();
    delay.and_then(|delay| from.checked_add_signed(delay)).unwrap_or(kastellan_model::Timestamp::MAX_UTC)
}

/// How long after `earlier` it is `now`; zero if the clock has gone back.
pub(crate) fn since(
    earlier: kastellan_model::Timestamp,
    now: kastellan_model::Timestamp,
) -> std::time::Duration {
    (now - earlier).to_std().unwrap_or_default()
}
