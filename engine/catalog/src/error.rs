//! Why a policy cannot be had, stored or given these settings.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CatalogError {
    #[error("{0}")]
    NotFound(String),
    /// Its file is in the policy folder, and is broken.
    #[error("policy {name} is quarantined: {reason}")]
    Quarantined { name: String, reason: String },
    #[error("the policy cannot be loaded: {0}")]
    BadComponent(String),
    #[error("{0}")]
    BadName(String),
    /// Starts with the path of the bad key, where there is one.
    #[error("{0}")]
    BadSettings(String),
    /// The name is a built-in policy's, or there is no policy folder to change.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Io(String),
}
