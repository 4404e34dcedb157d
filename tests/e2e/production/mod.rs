//! What needs a cluster like production. `scripts/test production` runs these on one shared cluster, which each
//! test takes with `TestCluster::production()`.

mod audit;
mod moves;
mod plans;
mod profile;
mod snapshots;
