//! What is stored. These shapes are on disk as JSON: a new field needs a default, and none may be renamed.

mod action;
mod cluster;
mod finding;
mod lease;
mod run;

pub use action::{Action, ActionKind, ActionOutcome, DirChange, Event, Move, MoveState, Target};
pub use cluster::{Address, Claim, ClusterRecord};
pub use finding::{Finding, Notice, NoticeKind, Severity};
pub use lease::{Lease, LeaseKind, Resource, Setting};
pub use run::{
    Approval, Ending, FailureKind, Run, RunError, RunId, RunSpec, RunState, RunStatus, Stage, Trigger,
};
