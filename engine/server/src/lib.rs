//! Puts the parts together: the data folder, the clusters and their samplers, the engine and its API.
//!
//! It knows no flags and no terminal. The command line gives it a config, and speaks the HTTP API to it.

mod clusters;
mod error;
mod folder;
mod jobs;
mod node;

pub use clusters::{Clusters, Link, read_snapshot};
pub use error::{BadInput, UnusableFolder, bad_input, refusal};
pub use folder::{Folder, Holder, Lock};
pub use jobs::{JobFault, check_jobs_at_start, job_faults};
pub use node::{Node, USER_HEADER};
