//! `kastellan plan` and the `rebalance` policy.

mod disks;
mod faults;
mod guardrails;
mod kafka;
mod loads;
mod snapshots;
