//! Bounds a listener's connections, so that idle ones can use up neither the process's files nor its places.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

const MAX_CONNECTIONS: u64 = 512;

/// How long a connection may stay silent. Above the 90 s for which clients commonly keep an idle one.
pub(crate) const IDLE: Duration = Duration::from_secs(120);

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Connections {
    most: usize,
    open: Arc<Mutex<Vec<Weak<State>>>>,
}

struct State {
    /// Those that have passed the guards and await their answer.
    requests: AtomicUsize,
    active_at: Mutex<Instant>,
    close: CancellationToken,
}

/// The connection that a request came on.
#[derive(Clone)]
pub(crate) struct Connection(Arc<State>);

/// Keeps a connection from being taken for an idle one.
pub(crate) struct Busy(Arc<State>);

/// A stream that fails once its place is needed, or it has been silent for too long.
pub(crate) struct Watched<S> {
    stream: S,
    state: Arc<State>,
    closed: Pin<Box<WaitForCancellationFutureOwned>>,
    silence: Pin<Box<Sleep>>,
}

impl Connections {
    /// There are two listeners, and half of the files are left for the brokers and the database.
    pub fn within_file_limit() -> Self {
        let share = getrlimit(Resource::Nofile).current.map_or(u64::MAX, |files| files / 4);
        Self::new(share.min(MAX_CONNECTIONS) as usize)
    }

    fn new(most: usize) -> Self {
        Self { most, open: Arc::default() }
    }

    /// A new connection is never turned away, since it may bring a freeze: the one idle for longest is closed.
    pub fn admit<S>(&self, stream: S) -> Watched<S> {
        let mut open = self.open.lock();
        open.retain(|state| state.upgrade().is_some_and(|state| !state.close.is_cancelled()));
        if open.len() >= self.most {
            let states = open.iter().filter_map(Weak::upgrade);
            let idlest = states.min_by_key(|state| (state.is_busy(), *state.active_at.lock()));
            idlest.inspect(|state| state.close.cancel());
        }
        let (requests, close) = Default::default();
        let state = Arc::new(State { requests, active_at: Mutex::new(Instant::now()), close });
        open.push(Arc::downgrade(&state));
        let closed = Box::pin(state.close.clone().cancelled_owned());
        Watched { stream, state, closed, silence: Box::pin(sleep(IDLE)) }
    }
}

impl State {
    fn is_busy(&self) -> bool {
        self.requests.load(Ordering::Relaxed) > 0
    }

    fn touch(&self) {
        *self.active_at.lock() = Instant::now();
    }
}

impl Connection {
    pub fn busy(&self) -> Busy {
        self.0.requests.fetch_add(1, Ordering::Relaxed);
        Busy(self.0.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.touch();
        self.0.requests.fetch_sub(1, Ordering::Relaxed);
    }
}

impl<S: Unpin> Watched<S> {
    pub fn connection(&self) -> Connection {
        Connection(self.state.clone())
    }

    fn watch<T>(
        &mut self,
        cx: &mut Context<'_>,
        transfer: impl FnOnce(Pin<&mut S>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.closed.as_mut().poll(cx).is_ready() {
            return Poll::Ready(Err(ErrorKind::ConnectionAborted.into()));
        }
        if let Poll::Ready(result) = transfer(Pin::new(&mut self.stream), cx) {
            self.state.touch();
            return Poll::Ready(result);
        }
        loop {
            ready!(self.silence.as_mut().poll(cx));
            let now = Instant::now();
            let silent_since = if self.state.is_busy() { now } else { *self.state.active_at.lock() };
            if silent_since + IDLE <= now {
                return Poll::Ready(Err(ErrorKind::TimedOut.into()));
            }
            self.silence.as_mut().reset(silent_since + IDLE);
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.watch(cx, |stream, cx| stream.poll_read(cx, into))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.watch(cx, |stream, cx| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.watch(cx, |stream, cx| stream.poll_write_vectored(cx, parts))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, sink};

    use super::*;

    #[tokio::test]
    async fn an_idle_connection_gives_way_before_an_older_one_that_awaits_its_answer() {
        let connections = Connections::new(2);
        let (mut asking, mut idle) = (connections.admit(sink()), connections.admit(sink()));
        let _busy = asking.connection().busy();
        let mut newest = connections.admit(sink());
        assert_eq!(idle.write(b".").await.unwrap_err().kind(), ErrorKind::ConnectionAborted);
        assert!(asking.write(b".").await.is_ok() && newest.write(b".").await.is_ok());
    }
}
