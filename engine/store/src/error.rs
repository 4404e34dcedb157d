//! A database's errors as the store's.

use kastellan_records::StoreError;

pub(crate) fn failed(error: sqlx::Error) -> StoreError {
    const SQLITE_FULL: &str = "13";
    // PostgreSQL's classes: a broken connection, and a server that is stopping or starting.
    let is_away = |code: &str| code.len() == 5 && (code.starts_with("08") || code.starts_with("57P"));
    match &error {
        sqlx::Error::Database(cause) => match cause.code().as_deref() {
            _ if cause.is_unique_violation() => StoreError::Duplicate,
            Some(SQLITE_FULL) => StoreError::Full,
            Some(code) if is_away(code) => StoreError::Unreachable(cause.message().to_owned()),
            _ => StoreError::Failed(cause.message().to_owned()),
        },
        sqlx::Error::Io(cause) => StoreError::Unreachable(cause.to_string()),
        sqlx::Error::PoolTimedOut => {
            StoreError::Unreachable("no connection could be made in time".to_owned())
        }
        _ => StoreError::Failed(error.to_string()),
    }
}
