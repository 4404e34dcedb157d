//! Samples a cluster through its admin API, keeps the history, and shows both to policies and operators.

mod disks;
mod error;
mod history;
mod lag;
mod memory;
mod observe;
mod outflow;
mod prometheus;
mod sample;
mod sampler;
mod sustained;
mod topic;
mod traffic;
mod trouble;
mod views;

pub mod metric;

pub use error::{SamplerError, SamplerResult};
pub use sampler::Sampler;
pub use trouble::PartitionState;
pub use views::faults::{Cause, Fault, Faults, Restarts};
pub use views::page::{ListQuery, MAX_LIMIT, Page};
pub use views::partitions::{NO_BROKER, PartitionCounts, WhichPartitions};
pub use views::series::SeriesQuery;
pub use views::types::*;
