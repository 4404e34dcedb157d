//! The data folder: the database, the lock that lets one process run the engine on it, and that process's socket.

use std::fs::{DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use kastellan_records::RunId;
use serde::{Deserialize, Serialize};
use tokio::net::{UnixListener, UnixSocket};

use crate::UnusableFolder;

const LOCK: &str = "lock";
const SOCKET: &str = "api.sock";
const SHARED: &str = "postgresql";
const BACKLOG: u32 = 4_096;

/// Long enough for a command such as `runs list` to let go of the data folder.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// The longest path that a socket can have on every Unix.
const MAX_SOCKET_PATH: usize = 100;

pub struct Folder {
    path: PathBuf,
    /// Gives the socket a short path when its own is too long.
    handle: File,
}

/// The process that runs the engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub pid: u32,
    /// False for a command that runs the engine only until its own work is done.
    pub serves: bool,
    /// The run that such a command is seeing to its end.
    pub run: Option<RunId>,
}

/// The operating system lets go of it however the process ends.
pub struct Lock(File);

impl Folder {
    /// Makes the folder if need be, for this user alone.
    pub fn create(path: &Path) -> anyhow::Result<Arc<Self>> {
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| unusable(path, error))?;
        Self::open(path)
    }

    /// `None` if no engine has ever run there.
    pub fn existing(path: &Path) -> anyhow::Result<Option<Arc<Self>>> {
        match path.join(kastellan_store::FILE_NAME).try_exists() {
            Ok(true) => Self::open(path).map(Some),
            Ok(false) if path.join(SHARED).exists() => Self::open(path).map(Some),
            Ok(false) => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => Ok(None),
            Err(error) => Err(unusable(path, error)),
        }
    }

    fn open(path: &Path) -> anyhow::Result<Arc<Self>> {
        let handle = File::open(path).map_err(|error| unusable(path, error))?;
        Ok(Arc::new(Self { path: std::path::absolute(path)?, handle }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn database(&self) -> PathBuf {
        self.path.join(kastellan_store::FILE_NAME)
    }

    pub fn socket(&self) -> PathBuf {
        let path = self.path.join(SOCKET);
        if path.as_os_str().len() > MAX_SOCKET_PATH && cfg!(target_os = "linux") {
            return format!("/proc/self/fd/{}/{SOCKET}", self.handle.as_raw_fd()).into();
        }
        path
    }

    /// `None` while another process has it.
    pub fn try_lock(&self, serves: bool) -> anyhow::Result<Option<Lock>> {
        let file = OpenOptions::new()
            .create(true)
            .truncate(false)
            .write(true)
            .mode(0o600)
            .open(self.path.join(LOCK));
        let file = file.map_err(|error| unusable(&self.path, error))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(unusable(&self.path, error)),
        }
        let lock = Lock(file);
        lock.record(serves, None);
        Ok(Some(lock))
    }

    /// For a server. `None` if another process keeps it for more than a moment.
    pub async fn lock_to_serve(&self) -> anyhow::Result<Option<Lock>> {
        let began = Instant::now();
        loop {
            let lock = self.try_lock(true)?;
            if lock.is_some() || began.elapsed() > LOCK_PATIENCE {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    /// The PostgreSQL that this folder's server uses, if it uses one.
    pub(crate) fn shared_database(&self) -> Option<String> {
        std::fs::read_to_string(self.path.join(SHARED)).ok().map(|place| place.trim().to_owned())
    }

    pub(crate) fn set_shared_database(&self, place: &str) -> anyhow::Result<()> {
        if self.shared_database().as_deref() == Some(place) {
            return Ok(());
        }
        std::fs::write(self.path.join(SHARED), format!("{place}\n"))
            .map_err(|error| unusable(&self.path, error))
    }

    /// Who has the lock, or had it last.
    pub fn holder(&self) -> Option<Holder> {
        serde_json::from_slice(&std::fs::read(self.path.join(LOCK)).ok()?).ok()
    }

    pub fn describe_holder(&self) -> String {
        match self.holder() {
            Some(Holder { pid, serves: true, .. }) => format!("`kastellan serve` (process {pid})"),
            Some(Holder { pid, serves: false, .. }) => format!("another kastellan command (process {pid})"),
            None => "another process".to_owned(),
        }
    }

    /// Only for the holder of the lock. Whoever can connect could as well write to the database, and is trusted as an admin.
    pub fn listen(&self) -> anyhow::Result<UnixListener> {
        let bind = || {
            let (socket, path) = (UnixSocket::new_stream()?, self.socket());
            let _ = std::fs::remove_file(&path);
            socket.bind(&path)?;
            // Nobody can connect before it listens, so it is never open to others, whatever the umask.
            std::fs::set_permissions(&path, Permissions::from_mode(0o600))?;
            socket.listen(BACKLOG)
        };
        bind().with_context(|| format!("cannot listen on {}", self.path.join(SOCKET).display()))
    }
}

impl Lock {
    /// Only a hint to other commands, so a full disk must not keep the engine from starting.
    pub fn record(&self, serves: bool, run: Option<RunId>) {
        let holder =
            serde_json::to_string(&Holder { pid: std::process::id(), serves, run }).unwrap_or_default();
        // Always of one length, so that a reader never finds the file empty or with an old tail.
        let _ = self.0.write_all_at(format!("{holder:79}\n").as_bytes(), 0);
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file is not enough while a child process that is being started shares it.
        let _ = self.0.unlock();
    }
}

fn unusable(path: &Path, cause: io::Error) -> anyhow::Error {
    UnusableFolder { path: path.to_owned(), cause }.into()
}
