//! A process's hold on a data folder: the lock, and the socket through which other commands reach its engine.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use kastellan_records::RunId;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Folder, Lock};

/// How long the requests of other commands may go on once this process is stopping.
const DRAIN: Duration = Duration::from_secs(5);

pub(crate) struct HeldFolder {
    folder: Arc<Folder>,
    lock: Mutex<Option<Lock>>,
    socket_task: TaskTracker,
    close_socket: CancellationToken,
}

impl HeldFolder {
    pub fn new(folder: Arc<Folder>, lock: Lock) -> Self {
        let (socket_task, close_socket) = Default::default();
        Self { folder, lock: Mutex::new(Some(lock)), socket_task, close_socket }
    }

    /// Tells other commands which run this one is seeing to its end.
    pub fn record(&self, run: RunId) {
        self.lock.lock().as_ref().inspect(|lock| lock.record(false, Some(run)));
    }

    /// Only the first call does anything.
    pub fn open_socket(&self, router: Router) {
        if !self.socket_task.close() {
            return;
        }
        match self.folder.listen() {
            Ok(listener) => {
                self.socket_task.spawn(kastellan_http::serve_socket(
                    listener,
                    router,
                    self.close_socket.clone(),
                ));
            }
            Err(error) => {
                tracing::warn!("{error:#}; other commands cannot reach this process through its data folder")
            }
        }
    }

    pub async fn close_socket(&self) {
        self.close_socket.cancel();
        self.socket_task.close();
        let _ = tokio::time::timeout(DRAIN, self.socket_task.wait()).await;
    }

    pub fn unlock(&self) {
        self.lock.lock().take();
    }
}
