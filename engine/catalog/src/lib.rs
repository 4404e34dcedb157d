//! The policies that can be run, and the checking of their settings.

mod catalog;
mod entry;
mod error;
mod folder;
mod handover;
mod schema;

use std::sync::{Arc, LazyLock};

pub use catalog::Catalog;
pub use entry::{Entry, Listing, digest, is_path};
pub use error::CatalogError;
pub use folder::{Folder as PolicyFolder, MAX_COMPONENT_BYTES, check_name, read_component};
pub use schema::MAX_VALUES;

/// Each built-in policy's name and component, by name.
static BUILTINS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/builtins.rs"));

pub struct Builtin {
    pub name: &'static str,
    pub digest: String,
    pub component: Arc<[u8]>,
}

pub fn builtins() -> &'static [Builtin] {
    static HASHED: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
        let hashed =
            |&(name, it): &(&'static str, &[u8])| Builtin { name, digest: digest(it), component: it.into() };
        BUILTINS.iter().map(hashed).collect()
    });
    &HASHED
}

pub fn is_builtin(name: &str) -> bool {
    BUILTINS.iter().any(|&(builtin, _)| builtin == name)
}

/// A policy's or a user's text, made safe to print on a terminal.
fn printable(text: &str) -> String {
    kastellan_input::text::printable(text).into_owned()
}
