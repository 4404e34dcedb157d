//! Kills, stops, pauses and slows brokers. Brokers 1 to 3 are also the controllers: take one of them at a time.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use kastellan_model::{BrokerId, Cluster, Scope};
use rustix::process::{Pid, Signal, kill_process};

use crate::wait::clean_up;
use crate::{TestCluster, block_on, wait_until};

/// A broker that is down. Dropping this starts it, and waits until all replicas are in sync.
#[must_use = "the broker starts again when this is dropped"]
pub struct Outage<'a> {
    cluster: &'a TestCluster,
    broker: i32,
}

/// A broker whose process is suspended, for good or by turns. Dropping this lets it run.
#[must_use = "the broker runs again when this is dropped"]
pub struct Pause {
    stop: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl TestCluster {
    /// SIGKILL. The cluster takes some 9 s to notice: see [`Outage::noticed`].
    pub fn kill(&self, broker: i32) -> Outage<'_> {
        self.script(&["kill", &broker.to_string()]).success();
        Outage { cluster: self, broker }
    }

    /// A clean shutdown, which the cluster has noticed on return. Quicker than a kill.
    pub fn stop(&self, broker: i32) -> Outage<'_> {
        self.script(&["stop", &broker.to_string()]).success();
        Outage { cluster: self, broker }.noticed()
    }

    /// On return the broker is in sync, and leads nothing that another replica could lead.
    pub fn restart(&self, broker: i32) {
        drop(self.stop(broker));
    }

    /// SIGSTOP.
    pub fn pause(&self, broker: i32) -> Pause {
        self.slow(broker, Duration::from_secs(3_600), Duration::ZERO)
    }

    /// Alternates SIGSTOP and SIGCONT. 300 ms and 200 ms raise the broker's latency and keep it in sync.
    pub fn slow(&self, broker: i32, stopped: Duration, running: Duration) -> Pause {
        let pid = self.script(&["pid", &broker.to_string()]).success().stdout.trim().parse().unwrap();
        let pid = Pid::from_raw(pid).unwrap();
        let (stop, stopping) = mpsc::channel();
        kill_process(pid, Signal::STOP).unwrap();
        let thread = std::thread::spawn(move || {
            let goes_on = |time| stopping.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            while goes_on(stopped) && kill_process(pid, Signal::CONT).is_ok() && goes_on(running) {
                let _ = kill_process(pid, Signal::STOP);
            }
            let _ = kill_process(pid, Signal::CONT);
        });
        Pause { stop: Some(stop), thread: Some(thread) }
    }
}

impl Outage<'_> {
    /// Waits until the cluster counts the broker as dead.
    pub fn noticed(self) -> Self {
        wait_until("the cluster to notice a dead broker", || {
            let metadata = block_on(self.cluster.admin().metadata(Scope::Nothing));
            metadata.is_ok_and(|metadata| !metadata.is_alive(BrokerId(self.broker)))
        });
        self
    }

    /// Starts the broker without waiting for its replicas to catch up.
    pub fn start(self) {
        self.cluster.script(&["start", &self.broker.to_string()]).success();
        std::mem::forget(self);
    }
}

impl Drop for Outage<'_> {
    fn drop(&mut self) {
        clean_up(|| {
            self.cluster.script(&["start", &self.broker.to_string()]).success();
            self.cluster.wait_until_healthy();
        });
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.stop.take();
        self.thread.take().map(JoinHandle::join);
    }
}
