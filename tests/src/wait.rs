//! Waits on conditions and on futures.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

/// Long enough for a busy machine; a test that passes never waits it out.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// One runtime serves all tests, since a connection lives only as long as the runtime that opened it.
pub fn block_on<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());
    RUNTIME.block_on(future)
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn wait_for<T>(what: &str, found: impl FnMut() -> Option<T>) -> T {
    wait_for_within(what, PATIENCE, found)
}

#[track_caller]
pub fn wait_for_within<T>(what: &str, limit: Duration, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} in vain for: {what}");
        std::thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(250)),
        );
    }
}

/// Runs a clean-up, whose failure must not abort a test that is already failing.
pub(crate) fn clean_up(work: impl FnOnce()) {
    if std::thread::panicking() {
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    } else {
        work();
    }
}
