//! The config file: read as people write it, checked whole, and resolved into what the engine uses.

pub mod builtin;
mod clusters;
mod jobs;
mod load;
mod resolved;
mod server;
mod settings;
mod syntax;
mod values;

pub use load::{Config, ConfigError, Secrets};
pub use resolved::{
    ApprovalRule, ClusterConfig, ClusterSource, EngineConfig, JobConfig, share_an_address, strictest,
};
pub use server::{Role, ServerConfig, Tls, Token, Webhook, WebhookFormat};
pub use settings::parse_table;
pub use values::Secret;
