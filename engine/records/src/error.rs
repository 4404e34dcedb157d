//! How the store fails.

pub type StoreResult<T> = Result<T, StoreError>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("{place} cannot be used, and was left as it is: {cause}")]
    Unusable { place: String, cause: String },
    #[error("the data folder's disk is full; nothing new is started until there is room")]
    Full,
    /// A slot or an idempotency key that already has its run.
    #[error("the run exists already")]
    Duplicate,
    #[error("the database does not answer: {0}")]
    Unreachable(String),
    #[error("this server is not the leader now")]
    NotLeader,
    /// The server gives up the lead, so that the next leader starts from what the database has.
    #[error(
        "the database did not say whether it has stored this; a repeat with the same Idempotency-Key starts no second run"
    )]
    InDoubt,
    #[error("the database failed: {0}")]
    Failed(String),
}

impl StoreError {
    /// Whether the same request is likely to work within seconds, here or on another server.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::NotLeader | Self::InDoubt)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(format!("a record cannot be read: {error}"))
    }
}
