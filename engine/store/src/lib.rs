//! The traits of `kastellan_records` on SQLite. All SQL is in this crate, and no rule about what a record means.

mod error;
mod findings;
mod history;
mod journal;
mod open;
mod outbox;
mod reserve;
mod samples;
mod upkeep;
mod write;

pub use open::{FILE_NAME, SqliteStore};
