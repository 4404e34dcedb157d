//! How a call to the engine fails.

use kastellan_catalog::CatalogError;
use kastellan_model::ClusterError;
use kastellan_model::host::{ErrorCode, HostError};
use kastellan_records::StoreError;

pub type EngineResult<T> = Result<T, EngineError>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum EngineError {
    #[error("{0}")]
    NotFound(String),
    /// Bad input. Nothing was changed.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    /// Not in the state that the run or the cluster is in.
    #[error("{0}")]
    Conflict(String),
    /// The queue is full.
    #[error("{0}")]
    Overloaded(String),
    /// The cluster did not answer, or refused.
    #[error("{0}")]
    Cluster(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<CatalogError> for EngineError {
    fn from(error: CatalogError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<ClusterError> for EngineError {
    fn from(error: ClusterError) -> Self {
        Self::Cluster(error.to_string())
    }
}

impl From<HostError> for EngineError {
    fn from(error: HostError) -> Self {
        match error.code {
            ErrorCode::Denied | ErrorCode::Blocked | ErrorCode::Busy => Self::Conflict(error.message),
            _ => Self::Cluster(error.message),
        }
    }
}
