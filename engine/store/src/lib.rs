//! The traits of `kastellan_records` on SQLite and on PostgreSQL. All SQL is in this crate, and no rule about what a
//! record means.
//!
//! Each statement is written once, in the SQL that both speak. `sqlite` and `postgres` hold what differs.

mod copy;
mod database;
mod error;
mod findings;
mod history;
mod journal;
mod outbox;
mod postgres;
mod samples;
mod sql;
mod sqlite;
mod upkeep;
mod write;

pub use postgres::{Candidate, HookRecord, Leader, Postgres, Seat, Term, TermId};
pub use sqlite::{FILE_NAME, SqliteStore};
