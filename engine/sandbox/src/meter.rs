//! Counts one call's time and host calls, and ends it at its limits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kastellan_model::host::Host;
use kastellan_model::policy::{Fault, Limits};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::pool::TICK;

pub struct Meter {
    pub limits: Limits,
    /// Absent while the policy describes itself or validates settings.
    pub host: Option<Arc<dyn Host>>,
    counts: Mutex<Counts>,
}

struct Counts {
    started: Instant,
    guest_time: Duration,
    computing_since: Option<Instant>,
    processor: Option<OwnedSemaphorePermit>,
    host_calls: usize,
    abandoned: bool,
}

impl Meter {
    pub fn new(limits: Limits, host: Option<Arc<dyn Host>>) -> Self {
        let counts = Counts {
            started: Instant::now(),
            guest_time: Duration::ZERO,
            computing_since: None,
            processor: None,
            host_calls: 0,
            abandoned: false,
        };
        Self { limits, host, counts: Mutex::new(counts) }
    }

    /// Starts the wall clock again, so that the wait for a place is not held against the guest.
    pub fn start(&self) {
        self.counts.lock().started = Instant::now();
        self.resume(None);
    }

    /// Ends the call at its next tick or host call.
    pub fn abandon(&self) {
        self.counts.lock().abandoned = true;
    }

    pub fn check(&self) -> Result<(), Fault> {
        let abandoned = self.host.as_ref().is_some_and(|host| host.abandoned());
        let counts = self.counts.lock();
        let (now, Limits { guest_time, wall_time, .. }) = (Instant::now(), self.limits);
        if abandoned || counts.abandoned {
            Err(Fault::Abandoned)
        } else if counts.guest_time + counts.computing_since.map_or(Duration::ZERO, |since| now - since)
            > guest_time
        {
            Err(Fault::TimeLimit(format!(
                "the policy computed for longer than its time limit of {guest_time:?}"
            )))
        } else if now - counts.started > wall_time {
            Err(self.out_of_wall_time())
        } else {
            Ok(())
        }
    }

    pub fn count_call(&self) -> Result<(), Fault> {
        let mut counts = self.counts.lock();
        counts.host_calls += 1;
        if counts.host_calls > self.limits.host_calls {
            let limit = self.limits.host_calls;
            return Err(Fault::Limit(format!(
                "the policy made more than its limit of {limit} host calls in one step"
            )));
        }
        Ok(())
    }

    /// Awaits the host, which costs the guest neither its own time nor a processor.
    pub async fn wait<T>(&self, answer: impl Future<Output = T>) -> Result<T, Fault> {
        self.pause();
        let answer = answer.await;
        self.resume(None);
        self.check().map(|()| answer)
    }

    /// Awaits a permit for no longer than the call has left.
    pub async fn wait_for(&self, semaphore: Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Fault> {
        let left = self.limits.wall_time.saturating_sub(self.counts.lock().started.elapsed());
        match self.wait(tokio::time::timeout(left, semaphore.acquire_owned())).await? {
            Ok(Ok(permit)) => Ok(permit),
            _ => Err(self.out_of_wall_time()),
        }
    }

    /// Lets the executor's other tasks run. A guest that has computed for a whole tick then queues for a
    /// processor; one that has mostly waited for its host does not.
    pub async fn give_way(self: Arc<Self>, processors: Arc<Semaphore>) {
        self.pause();
        tokio::task::yield_now().await;
        let must_queue = self.counts.lock().guest_time >= TICK;
        self.resume(if must_queue { processors.acquire_owned().await.ok() } else { None });
    }

    pub fn pause(&self) {
        let mut counts = self.counts.lock();
        if let Some(since) = counts.computing_since.take() {
            counts.guest_time += since.elapsed();
        }
        counts.processor = None;
    }

    fn resume(&self, processor: Option<OwnedSemaphorePermit>) {
        let mut counts = self.counts.lock();
        counts.computing_since = Some(Instant::now());
        counts.processor = processor;
    }

    fn out_of_wall_time(&self) -> Fault {
        let limit = self.limits.wall_time;
        Fault::TimeLimit(format!(
            "the step, with its host calls, took longer than its time limit of {limit:?}"
        ))
    }
}
