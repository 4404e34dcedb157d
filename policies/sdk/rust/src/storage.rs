//! Values that commit with the step's state: a step that crashes or fails has written nothing.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::storage as host;
pub use crate::host::storage::Scope;
use crate::{Context, Error, Result};

/// Reads a value that [`put`] stored.
pub fn get<T: DeserializeOwned>(scope: Scope, key: &str) -> Result<Option<T>> {
    let value = get_bytes(scope, key)?.map(|bytes| serde_json::from_slice(&bytes));
    value.transpose().context(format_args!("cannot read the stored value {key}"))
}

/// Stores a value as JSON.
pub fn put<T: Serialize + ?Sized>(scope: Scope, key: &str, value: &T) -> Result<()> {
    put_bytes(scope, key, &serde_json::to_vec(value).context(format_args!("cannot store {key}"))?)
}

pub fn get_bytes(scope: Scope, key: &str) -> Result<Option<Vec<u8>>> {
    host::get(scope, key).map_err(Error::host)
}

pub fn put_bytes(scope: Scope, key: &str, value: &[u8]) -> Result<()> {
    host::put(scope, key, value).map_err(Error::host)
}

pub fn delete(scope: Scope, key: &str) -> Result<()> {
    host::delete(scope, key).map_err(Error::host)
}

/// Reads a value that all of this policy's runs on the cluster share, whichever job starts them.
pub fn get_shared<T: DeserializeOwned>(key: &str) -> Result<Option<T>> {
    let value = host::get_shared(key).map_err(Error::host)?.map(|bytes| serde_json::from_slice(&bytes));
    value.transpose().context(format_args!("cannot read the stored value {key}"))
}

/// `None` deletes.
pub fn put_shared<T: Serialize + ?Sized>(key: &str, value: Option<&T>) -> Result<()> {
    let bytes = value.map(serde_json::to_vec).transpose().context(format_args!("cannot store {key}"))?;
    host::put_shared(key, bytes.as_deref()).map_err(Error::host)
}
