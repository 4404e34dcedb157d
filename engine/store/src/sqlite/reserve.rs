//! Disk space that is set aside, so that stopping and undoing can still be journaled once the disk is full.
//!
//! It is given up a little at a time, and taken back when it is not needed: whatever filled the disk is
//! probably still writing, and would take all that it is given.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kastellan_records::{StoreError, StoreResult};
use parking_lot::Mutex;

use super::PRIVATE;

const RESERVE_BYTES: u64 = 32 << 20;

/// A disk that cannot take this much beside the reserve is full.
const ROOM_BYTES: u64 = 1 << 20;

const PIECE_BYTES: u64 = 128 << 10;

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Reserve(Option<Arc<Inner>>);

struct Inner {
    file: Mutex<File>,
    /// Random, so that a file system that compresses must find room for all of it.
    piece: Vec<u8>,
    full: AtomicBool,
}

impl Reserve {
    /// It is filled by the first [`check`](Self::check).
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().create(true).truncate(false).write(true).mode(PRIVATE).open(path)?;
        let mut piece = vec![0; PIECE_BYTES as usize];
        fastrand::fill(&mut piece);
        Ok(Self(Some(Arc::new(Inner { file: Mutex::new(file), piece, full: AtomicBool::new(false) }))))
    }

    /// For a store that has no disk to fill.
    pub fn none() -> Self {
        Self(None)
    }

    /// As it was last found.
    pub fn is_full(&self) -> bool {
        self.0.as_ref().is_some_and(|inner| inner.full.load(Ordering::SeqCst))
    }

    /// Refills the reserve, and tries the room beyond it by writing there, which finds a quota's end too.
    pub async fn check(&self) -> StoreResult<()> {
        self.with_file(|inner, file| {
            let grow = || {
                for at in (file.metadata()?.len()..RESERVE_BYTES + ROOM_BYTES).step_by(inner.piece.len()) {
                    file.write_all_at(&inner.piece, at)?;
                }
                io::Result::Ok(())
            };
            let grown = grow();
            let room = grown.and(resize(file, |bytes| bytes.min(RESERVE_BYTES)));
            match (&room, inner.full.swap(room.is_err(), Ordering::SeqCst)) {
                (Err(cause), false) => tracing::error!(%cause, "{}", StoreError::Full),
                (Ok(()), true) => tracing::info!("the data folder's disk has room again"),
                _ => {}
            }
            room.map_err(|_| StoreError::Full)
        })
        .await
    }

    /// Costs nothing unless the disk was last found full.
    pub async fn require_room(&self) -> StoreResult<()> {
        if self.is_full() { self.check().await } else { Ok(()) }
    }

    /// For a write that must leave the reserve alone.
    pub async fn spare<T>(&self, write: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
        self.require_room().await?;
        self.diagnose(write.await).await
    }

    /// Repeats a write that finds the disk full, with twice as much of the reserve each time.
    pub async fn spend<T, F: Future<Output = StoreResult<T>>>(
        &self,
        write: impl Fn() -> F,
    ) -> StoreResult<T> {
        let mut given_bytes = PIECE_BYTES;
        loop {
            match self.diagnose(write().await).await {
                Err(StoreError::Full) if given_bytes <= RESERVE_BYTES => {}
                result => return result,
            }
            self.with_file(move |inner, file| {
                inner.full.store(true, Ordering::SeqCst);
                resize(file, |bytes| bytes.saturating_sub(given_bytes)).map_err(|_| StoreError::Full)
            })
            .await?;
            given_bytes *= 2;
        }
    }

    /// SQLite has many names for a lack of room, by the file and the call that met it.
    async fn diagnose<T>(&self, result: StoreResult<T>) -> StoreResult<T> {
        match result {
            Ok(_) | Err(StoreError::Duplicate) => result,
            Err(_) => self.check().await.and(result),
        }
    }

    async fn with_file(
        &self,
        work: impl FnOnce(&Inner, &File) -> StoreResult<()> + Send + 'static,
    ) -> StoreResult<()> {
        let Some(inner) = self.0.clone() else { return Ok(()) };
        let done = tokio::task::spawn_blocking(move || work(&inner, &inner.file.lock())).await;
        done.map_err(|error| StoreError::Failed(error.to_string()))?
    }
}

fn resize(file: &File, bytes: impl FnOnce(u64) -> u64) -> io::Result<()> {
    file.set_len(bytes(file.metadata()?.len()))
}
