//! Runs, the journal and leases in SQLite. All SQL is in this crate.

mod error;
mod journal;
mod memory;
mod open;
mod outbox;
mod read;
mod records;
mod recover;
mod reserve;
mod samples;
mod upkeep;
mod write;

pub use error::{StoreError, StoreResult};
pub use journal::{Journal, Key, LiveRun, Part, Recovered, Write};
pub use memory::MemoryJournal;
pub use open::{FILE_NAME, Store};
pub use outbox::Delivery;
pub use read::{FileInfo, RunFilter};
pub use records::*;
pub use samples::SampleBlock;
