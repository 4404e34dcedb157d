//! How the store fails.

use std::path::PathBuf;

pub type StoreResult<T> = Result<T, StoreError>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{path} cannot be used, and was left as it is: {cause}")]
    Unusable { path: PathBuf, cause: String },
    #[error("the data folder's disk is full; nothing new is started until there is room")]
    Full,
    /// A slot or an idempotency key that already has its run.
    #[error("the run exists already")]
    Duplicate,
    #[error("the database failed: {0}")]
    Failed(String),
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(format!("a record cannot be read: {error}"))
    }
}
