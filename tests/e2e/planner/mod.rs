//! `kastellan plan` and the `rebalance` policy.

mod kafka;
mod snapshots;
