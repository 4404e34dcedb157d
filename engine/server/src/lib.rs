//! Puts the parts together: the data folder, the clusters and their samplers, the engine and its API.
//!
//! It knows no flags and no terminal. The command line gives it a config, and speaks the HTTP API to it.

mod clusters;
mod error;
mod folder;
mod held_folder;
mod hooks;
mod installation;
mod jobs;
mod link;
mod node;
mod transient;

pub use error::{BadInput, UnusableFolder, bad_input};
pub use folder::{Folder, Holder, Lock};
pub use hooks::{SUPERVISOR_COMMAND, supervise};
pub use jobs::{JobFault, check_jobs_at_start, job_faults};
pub use link::{check_source, cluster_id};
pub use node::{Node, USER_HEADER};
pub use transient::Transient;
