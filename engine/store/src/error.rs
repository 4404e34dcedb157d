//! SQLite's errors as the store's.

use kastellan_records::StoreError;

pub(crate) fn failed(error: sqlx::Error) -> StoreError {
    const SQLITE_FULL: &str = "13";
    match error.as_database_error() {
        Some(cause) if cause.is_unique_violation() => StoreError::Duplicate,
        Some(cause) if cause.code().as_deref() == Some(SQLITE_FULL) => StoreError::Full,
        Some(cause) => StoreError::Failed(cause.message().to_owned()),
        None => StoreError::Failed(error.to_string()),
    }
}
