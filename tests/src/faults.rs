//! Kills, stops, pauses and slows brokers and dedicated controllers. In a basic cluster, brokers 1 to 3 are also
//! the controllers: take one of them at a time.

use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use kastellan_model::{BrokerId, Cluster, Scope};
use rustix::process::{Pid, Signal, kill_process};

use crate::wait::clean_up;
use crate::{TestCluster, block_on, wait_for, wait_until};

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

/// A log directory that is gone from under its running broker. Dropping this puts it back, restarts the broker
/// and waits until all replicas are in sync.
#[must_use = "the directory comes back when this is dropped"]
pub struct FailedDir<'a> {
    cluster: &'a TestCluster,
    broker: i32,
    path: PathBuf,
}

impl TestCluster {
    /// The node that leads the metadata quorum. [`Self::stop`], [`Self::kill`] and [`Self::pause`] take it too.
    pub fn active_controller(&self) -> i32 {
        wait_for("an active controller", || Some(block_on(self.admin().quorum()).ok()?.leader?.0))
    }

    /// The path of a broker's first or second log directory, as the broker names it.
    pub fn log_dir(&self, broker: i32, number: u8) -> String {
        format!("{}/{broker}/data-{number}", self.dir().display())
    }

    /// On return the broker has taken the directory offline. The controller learns of it a moment later.
    pub fn fail_log_dir(&self, broker: i32, path: &str) -> FailedDir<'_> {
        let failed = FailedDir { cluster: self, broker, path: path.into() };
        std::fs::rename(path, failed.hidden()).unwrap();
        let log = self.dir().join(format!("{broker}/log"));
        wait_until("the broker to notice a failed directory", || {
            std::fs::read_to_string(&log).unwrap().contains(&format!("Stopping serving logs in dir {path}"))
        });
        failed
    }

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
        // On a busy machine, a process still answers requests for a moment after the signal is sent.
        wait_until("the process to be suspended", || {
            let state =
                Command::new("ps").args(["-o", "stat=", "-p", &pid.as_raw_nonzero().to_string()]).output();
            state.unwrap().stdout.trim_ascii().starts_with(b"T")
        });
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

impl FailedDir<'_> {
    fn hidden(&self) -> PathBuf {
        self.path.with_extension("failed")
    }
}

impl Drop for FailedDir<'_> {
    fn drop(&mut self) {
        clean_up(|| {
            // A broker with a failed directory can hang in an orderly shutdown.
            let _outage = self.cluster.kill(self.broker);
            std::fs::rename(self.hidden(), &self.path).unwrap();
        });
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.stop.take();
        self.thread.take().map(JoinHandle::join);
    }
}
