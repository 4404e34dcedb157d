//! How a request to the sampler fails.

pub type SamplerResult<T> = Result<T, SamplerError>;

/// Each message is whole: it names what failed, on what, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SamplerError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// The cluster has never answered.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Store(#[from] kastellan_records::StoreError),
}
