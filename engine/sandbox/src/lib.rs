//! The sandbox that policies run in, and the only crate that knows wasmtime.

mod bindings;
mod compile;
mod guest;
mod imports;
mod meter;
mod policy;
mod pool;
mod wasi;

pub use compile::{API_VERSION, NO_NETWORK, Sandbox, componentize};
