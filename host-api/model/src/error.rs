//! How a call to a cluster fails.

pub type ClusterResult<T> = Result<T, ClusterError>;

/// Each message is whole: it names what failed, on what, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    /// No answer, or a broker that is down. A write may or may not have been applied.
    #[error("{0}")]
    Unreachable(String),
    /// A failed login, an untrusted certificate or a missing ACL.
    #[error("{0}")]
    Unauthorized(String),
    /// No such topic or partition.
    #[error("{0}")]
    NotFound(String),
    /// The cluster understood and said no. Nothing was applied.
    #[error("{0}")]
    Refused(String),
    /// This version of Kafka lacks the call.
    #[error("{0}")]
    Unsupported(String),
    /// The simulated cluster's snapshot lacks the data.
    #[error("{0}")]
    Unknown(String),
}

impl ClusterError {
    /// Whether a write that failed like this may have been applied all the same.
    pub fn outcome_unknown(&self) -> bool {
        matches!(self, Self::Unreachable(_))
    }
}
