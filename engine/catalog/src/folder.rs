//! The policy folder, in which `NAME.wasm` is the policy `NAME`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kastellan_input::Bytes;

use crate::CatalogError;

pub const MAX_COMPONENT_BYTES: usize = 64 << 20;
const MAX_NAME_BYTES: usize = 64;

/// Changes whenever a file is written or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    pub bytes: u64,
    changed: (i64, i64),
}

#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.wasm"))
    }

    pub fn stamp(&self, name: &str) -> Option<Stamp> {
        let file = fs::metadata(self.path(name)).ok()?;
        Some(Stamp { inode: file.ino(), bytes: file.len(), changed: (file.ctime(), file.ctime_nsec()) })
    }

    /// The stems of its `.wasm` files, whether or not they are valid names. A missing folder has none.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).inspect_err(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!("cannot list the policy folder {}: {error}", self.0.display());
            }
        });
        let files = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
        let stems = files.filter_map(|file| file.to_string_lossy().strip_suffix(".wasm").map(str::to_owned));
        stems.filter(|stem| !stem.starts_with('.')).collect()
    }

    /// Leaves the old file or the new one, whenever the process dies.
    pub fn write(&self, name: &str, component: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let mut draft = tempfile::Builder::new().prefix(".upload-").tempfile_in(&self.0)?;
        draft.write_all(component)?;
        draft.as_file().sync_all()?;
        draft.persist(self.path(name))?;
        File::open(&self.0)?.sync_all()
    }
}

/// Reads a component's file, or says what is wrong with it, without naming it.
pub fn read_component(path: &Path) -> Result<Arc<[u8]>, String> {
    let read = || {
        // Opening a pipe would wait for a writer.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_COMPONENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().map_err(|error: io::Error| format!("it cannot be read: {error}"))?;
    check_size(&bytes)?;
    Ok(bytes.into())
}

pub fn check_size(component: &[u8]) -> Result<(), String> {
    if component.len() > MAX_COMPONENT_BYTES {
        return Err(format!("it is larger than the limit of {}", Bytes(MAX_COMPONENT_BYTES as u64)));
    }
    Ok(())
}

/// A policy's name is safe in a path, a URL and a shell.
pub fn check_name(name: &str) -> Result<(), CatalogError> {
    let valid = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if valid {
        return Ok(());
    }
    let shown: String = name.chars().take(2 * MAX_NAME_BYTES).collect();
    Err(CatalogError::BadName(format!(
        "{shown:?} cannot name a policy: use up to {MAX_NAME_BYTES} letters, digits, `-` and `_`, starting with a \
         letter or digit"
    )))
}
