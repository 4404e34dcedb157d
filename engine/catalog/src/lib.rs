//! The policies that can be run, and the checking of their settings.

mod catalog;
mod entry;
mod error;
mod folder;
mod handover;
mod schema;

pub use catalog::Catalog;
pub use entry::{Entry, Listing, digest, is_path};
pub use error::CatalogError;
pub use folder::{MAX_COMPONENT_BYTES, check_name, read_component};
pub use schema::MAX_VALUES;

/// Each built-in policy's name and component, by name.
static BUILTINS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/builtins.rs"));

pub fn is_builtin(name: &str) -> bool {
    BUILTINS.iter().any(|&(builtin, _)| builtin == name)
}

/// A policy's or a user's text, made safe to print on a terminal.
fn printable(text: &str) -> String {
    kastellan_input::text::printable(text).into_owned()
}
