//! What brings a run's next turn forward, or holds it back. A restart loses it, harmlessly.

use kastellan_model::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Alarm {
    settings: Mutex<Settings>,
    bell: Notify,
}

#[derive(Default)]
struct Settings {
    step_now: bool,
    /// Why the run was blocked at its last step.
    last_block: Option<&'static str>,
    not_before: Option<Timestamp>,
    failing_since: Option<Timestamp>,
}

impl Alarm {
    /// Has the task that drives the run look at it again.
    pub fn wake(&self) {
        self.bell.notify_one();
    }

    pub async fn woken(&self) {
        self.bell.notified().await;
    }

    /// Makes the next step due, without cutting short a wait after a failure.
    pub fn step_soon(&self) {
        self.settings.lock().step_now = true;
    }

    /// Makes the next step due now.
    pub fn nudge(&self) {
        let mut settings = self.settings.lock();
        (settings.step_now, settings.not_before) = (true, None);
        self.wake();
    }

    /// Whether something has happened that the policy has not seen.
    pub(super) fn has_news(&self, block: Option<&'static str>) -> bool {
        let settings = self.settings.lock();
        settings.step_now || settings.last_block != block
    }

    pub(super) fn begin_step(&self, block: Option<&'static str>) {
        let mut settings = self.settings.lock();
        (settings.step_now, settings.last_block) = (false, block);
    }

    pub fn not_before(&self) -> Option<Timestamp> {
        self.settings.lock().not_before
    }

    /// Nothing is tried before this time.
    pub fn hold_until(&self, at: Option<Timestamp>) {
        self.settings.lock().not_before = at;
    }

    /// Gives the time of the first failure in a row.
    pub(super) fn failed(&self, now: Timestamp) -> Timestamp {
        *self.settings.lock().failing_since.get_or_insert(now)
    }

    pub(super) fn succeeded(&self) {
        self.settings.lock().failing_since = None;
    }
}
