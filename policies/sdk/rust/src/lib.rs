//! Write a Kastellan policy in Rust: implement [`Policy`] and name the type to [`export!`].
//!
//! ```
//! use kastellan_sdk::{Grant, Outcome, Policy, Result, done, elect, json, metadata};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! #[serde(deny_unknown_fields)]
//! struct Settings {
//!     topics: Vec<String>,
//! }
//!
//! struct RestoreLeaders;
//! kastellan_sdk::export!(RestoreLeaders);
//!
//! impl Policy for RestoreLeaders {
//!     const NAME: &str = "restore-leaders";
//!     const GRANTS: &[Grant] = &[Grant::Elect];
//!     type Settings = Settings;
//!     type State = ();
//!
//!     fn step(settings: Settings, _: Option<()>) -> Result<Outcome> {
//!         let layout = metadata::of_topics(&settings.topics)?;
//!         let misled = layout.partitions().filter(|partition| partition.leader() != partition.preferred());
//!         let wanted: Vec<_> = misled.map(|partition| partition.id()).collect();
//!         let refused = elect::preferred(&wanted)?;
//!         done(json!({ "elected": wanted.len() - refused.len() }))
//!     }
//! }
//! ```
//!
//! The crate also compiles natively, so that a policy's decisions can be unit-tested on a [`Layout`] collected
//! from [`PartitionSpec`]s. There, logs go to standard error and every other host call panics.

mod error;
mod finding;
mod layout;
mod outcome;
mod policy;
mod types;

pub mod configs;
pub mod elect;
pub mod hooks;
pub mod metadata;
pub mod metrics;
pub mod nodes;
pub mod quorum;
pub mod quotas;
pub mod reassign;
pub mod retention;
pub mod run;
pub mod storage;
pub mod throttle;

/// The bindings generated from the WIT, for whatever the rest of this crate does not cover.
#[allow(unsafe_code, reason = "the canonical ABI passes raw pointers")]
#[doc(hidden)]
pub mod raw {
    wit_bindgen::generate!({
        path: "../../../wit",
        world: "policy",
        pub_export_macro: true,
        export_macro_name: "export_lifecycle",
        default_bindings_module: "::kastellan_sdk::raw",
        additional_derives: [PartialEq],
        with: { "kastellan:policy/types@1.0.0/partition-id": crate::PartitionId },
    });
}

use raw::kastellan::policy as host;

pub use error::{Code, Context, Error, Result};
pub use kastellan_input as input;
pub use layout::{Columns, Layout, Partition, PartitionSpec, Topic};
pub use metadata::{Broker, Region};
pub use outcome::{
    Outcome, again, again_when_unblocked, continue_as, done, migrate, migrate_with, rebalance,
};
#[doc(hidden)]
pub use policy::Exported;
pub use policy::{Grant, NoSettings, Policy, describe, parse_settings, validate};
pub use reassign::Target;
pub use serde_json::{Value, json};
pub use types::{BrokerId, PartitionId, Refusal};
