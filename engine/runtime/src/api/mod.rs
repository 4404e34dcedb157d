//! What callers hand to the engine, and what they get back.

mod error;
mod preview;
mod request;
mod view;

pub use error::{EngineError, EngineResult};
pub use preview::{BrokerChange, DirChange, Failure, Load, Preview};
pub use request::{Fleet, JobTrigger, LeaseChoice, Origin, PolicySource, Retry, RunRequest, Settings};
pub use view::{
    ClusterView, CopyPoint, JobView, LeaseList, LeaseState, LeaseView, Offer, Released, RunOutcome,
    RunSummary, RunView, SavedStep,
};

/// The run's file in which the engine keeps the cluster as it was when the run failed.
pub const FAILURE_SNAPSHOT: &str = "failure-snapshot.json";
