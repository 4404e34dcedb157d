//! What Kastellan remembers, the rules about it, and what it asks of a store. No SQL is in this crate.
//!
//! Records are on disk as JSON: a new field needs a default, and none may be renamed.

mod action;
mod cluster;
mod error;
mod finding;
mod journal;
mod lease;
mod memory;
mod notice;
mod run;
mod store;

pub use action::*;
pub use cluster::*;
pub use error::*;
pub use finding::*;
pub use journal::*;
pub use lease::*;
pub use memory::*;
pub use notice::*;
pub use run::*;
pub use store::*;
