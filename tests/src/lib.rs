//! The harness of the end-to-end tests: a real cluster, load on it, and the `kastellan` binary.
//!
//! Everything here blocks, and panics when it fails, so a test is a plain `#[test]`. What a test sets up is undone
//! when the value that stands for it is dropped.

mod clients;
mod cluster;
mod faults;
mod http;
mod kastellan;
mod load;
mod receiver;
mod server;
mod topic;
mod user;
mod wait;

use std::path::{Path, PathBuf};

pub use cluster::{Overrides, Profile, TestCluster};
pub use faults::{FailedDir, Outage, Pause};
pub use http::{Http, Response};
pub use kastellan::{Kastellan, Output, Process};
pub use load::{Load, LoadReport};
pub use receiver::{Received, Receiver};
pub use server::Server;
pub use topic::{TestTopic, replicas};
pub use user::TestUser;
pub use wait::{PATIENCE, block_on, wait_for, wait_for_within, wait_until};

pub const MB: u64 = 1_000_000;

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}
