//! `kastellan plan` and the `rebalance` policy.

mod faults;
mod guardrails;
mod kafka;
mod snapshots;
