//! The engine on a simulated cluster and a virtual clock. The migrations run the real `migrate` component.

mod approval;
mod availability;
mod commands;
mod crashes;
mod disks;
mod faults;
mod findings;
mod gates;
mod handovers;
mod health;
mod leases;
mod ledger;
mod metrics;
mod names;
mod overrides;
mod rig;
mod rollback;
mod rollouts;
mod rolls;
mod schedule;
mod steering;
mod stored;
mod stores;
mod trims;
mod voters;
mod world;
