//! What all guests share: their places, the processor and the clock tick that interrupts them.

use std::num::NonZero;
use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore};
use wasmtime::Engine;

/// Instances alive at once. Most are waiting for a cluster, so there are enough that a dead one holds up no other.
pub const MAX_LIVE_GUESTS: u32 = 512;
/// Guests whose memory may be above [`LARGE_GUEST_BYTES`] at once.
const MAX_LARGE_GUESTS: usize = 8;
pub const LARGE_GUEST_BYTES: usize = 48 << 20;
/// The longest that a guest keeps one of the executor's threads.
pub const TICK: Duration = Duration::from_millis(5);

pub struct Pool {
    pub engine: Engine,
    /// Taken in turn, a tick at a time, by guests that compute for longer than one.
    pub processors: Arc<Semaphore>,
    pub large: Arc<Semaphore>,
    places: Arc<Semaphore>,
    ticker: Thread,
}

impl Pool {
    pub fn new(engine: Engine) -> std::io::Result<Self> {
        let places = Arc::new(Semaphore::new(MAX_LIVE_GUESTS as usize));
        let (watched, ticked) = (Arc::downgrade(&places), engine.clone());
        let ticker =
            thread::Builder::new().name("policy-ticker".to_owned()).spawn(move || tick(&ticked, &watched))?;
        // One core is left for the API, the scheduler and short steps.
        let processors = thread::available_parallelism().map_or(1, NonZero::get).saturating_sub(1).max(1);
        Ok(Self {
            engine,
            processors: Arc::new(Semaphore::new(processors)),
            large: Arc::new(Semaphore::new(MAX_LARGE_GUESTS)),
            places,
            ticker: ticker.thread().clone(),
        })
    }

    /// Waits for a place. The clock ticks for as long as any is taken.
    pub async fn enter(&self) -> Result<OwnedSemaphorePermit, AcquireError> {
        let place = self.places.clone().acquire_owned().await?;
        self.ticker.unpark();
        Ok(place)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.places.close();
        self.ticker.unpark();
    }
}

fn tick(engine: &Engine, places: &Weak<Semaphore>) {
    while let Some(places) = places.upgrade().filter(|places| !places.is_closed()) {
        if places.available_permits() == MAX_LIVE_GUESTS as usize {
            thread::park();
        }
        thread::sleep(TICK);
        engine.increment_epoch();
    }
}
