//! The HTTP API: routes over the engine, the guards before them, metrics and webhooks.

mod api;
mod body;
mod caller;
mod connections;
mod console;
mod cruise_control;
mod diagnosis;
mod extract;
mod guard;
mod listener;
mod metrics;
mod openapi;
mod outbound;
mod placement;
mod problem;
mod routes;
mod setup;
mod slack;
mod sso;
mod types;
mod webhooks;

pub(crate) use api::Api;
pub use api::{Front, Installation, Reload};
pub use body::WrittenSettings;
pub use caller::Caller;
pub use diagnosis::{Diagnosis, FindingGroup, Harm, Remedy};
pub use listener::{Listener, ServeError, check_exposure, serve_socket};
pub use outbound::{causes, client};
pub use placement::*;
pub use problem::Problem;
pub use setup::*;
pub use types::*;
