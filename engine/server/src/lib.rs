//! Puts the parts together: the data folder, the clusters and their samplers, the engine and its API.
//!
//! It knows no flags and no terminal. The command line gives it a config, and speaks the HTTP API to it.

mod assembly;
mod clusters;
mod database;
mod error;
mod folder;
mod held_folder;
mod hooks;
mod jobs;
mod leadership;
mod link;
mod node;
mod transient;
mod uploads;

pub use database::{Database, check_database};
pub use error::{BadInput, UnusableFolder, bad_input};
pub use folder::{Folder, Holder, Lock};
pub use hooks::{SUPERVISOR_COMMAND, supervise};
pub use jobs::{JobFault, check_jobs_at_start, job_faults};
pub use link::{check_source, cluster_id};
pub use node::{Node, USER_HEADER};
pub use transient::Transient;
