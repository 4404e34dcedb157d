//! A simulated Kafka cluster, seeded from a snapshot: what dry runs, scenarios and the demo act on.
//!
//! Nothing runs in the background. Each call first works out what has happened since the last one, and costs
//! only as much as its scope and the moves in flight.

mod availability;
mod brokers;
mod cluster;
mod configs;
mod copying;
mod dirs;
mod event;
mod export;
mod groups;
mod ledger;
mod logs;
mod metrics;
mod partitions;
mod quorum;
mod quotas;
mod reads;
mod records;
mod retention;
mod seed;
pub mod snapshot;
mod state;

pub use cluster::Sim;
pub use event::Event;
pub use ledger::MemoryLedger;
pub use seed::DEFAULT_DIR;
pub use snapshot::{Snapshot, SnapshotError};
