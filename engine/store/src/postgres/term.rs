//! One leader's time in office, by its own clocks. It decides whether that leader may still commit, and send.
//!
//! ```text
//! renewal asked for    sends wait      the leader gives up   others may take over   they may send
//!        0 s ----------- 6 s ------------- 14 s -------------------- 15 s --------------- 18 s
//! ```

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use kastellan_model::{ClusterError, ClusterResult, Fence, Pass, REQUEST_TIME};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub(super) const RENEW_EVERY: Duration = Duration::from_secs(2);
const SENDS_FOR: Duration = Duration::from_secs(6);
/// Less than the database grants, since two clocks never run quite alike.
const HELD_FOR: Duration = Duration::from_secs(14);
pub(super) const GRANTED_FOR: Duration = Duration::from_secs(15);
pub(super) const QUIET_AFTER: Duration = SENDS_FOR.saturating_add(REQUEST_TIME);

const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TermId {
    /// Counts the leaders that the database has had.
    pub epoch: i64,
    pub(super) token: i64,
}

/// The monotonic clock stands still while a machine is suspended, and the wall clock can be set back.
#[derive(Clone, Copy)]
pub(super) struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn age(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

pub struct Term {
    pub id: TermId,
    own: Weak<Self>,
    /// When the last renewal that was granted was asked for.
    renewed: Mutex<Moment>,
    /// The last leader's requests are over by then.
    quiet_at: Instant,
    /// Each request under way holds a copy.
    under_way: Arc<()>,
    ended: CancellationToken,
    pub(super) wanted: CancellationToken,
}

impl Term {
    pub(super) fn new(id: TermId, asked: Moment, quiet_at: Instant) -> Arc<Self> {
        let (under_way, ended, wanted) = Default::default();
        Arc::new_cyclic(|own| Self {
            id,
            own: own.clone(),
            renewed: Mutex::new(asked),
            quiet_at,
            under_way,
            ended,
            wanted,
        })
    }

    pub(super) fn renew(&self, asked: Moment) {
        if self.is_held() {
            *self.renewed.lock() = asked;
        }
    }

    pub fn is_held(&self) -> bool {
        if self.renewed.lock().age() >= HELD_FOR {
            self.end("its term could not be renewed in time");
        }
        !self.ended.is_cancelled()
    }

    pub(super) fn end(&self, why: &str) {
        if !self.ended.is_cancelled() {
            tracing::warn!(epoch = self.id.epoch, "no longer the leader: {why}");
            self.ended.cancel();
        }
    }

    /// Nothing more is committed or sent. Gives how long a request that was sent may still take.
    pub(super) fn give_up(&self) -> Duration {
        self.ended.cancel();
        let own = QUIET_AFTER.saturating_sub(self.renewed.lock().age()).min(REQUEST_TIME);
        let inherited = self.quiet_at.saturating_duration_since(Instant::now());
        if Arc::strong_count(&self.under_way) > 1 { own.max(inherited) } else { inherited }
    }

    /// Waits until the last leader's requests are over.
    pub async fn quiet(&self) {
        tokio::time::sleep_until(self.quiet_at.into()).await;
    }

    /// Waits until a server asks for the lead.
    pub async fn wanted(&self) {
        self.wanted.cancelled().await;
    }

    pub async fn ended(&self) {
        while self.is_held() {
            let left = HELD_FOR.saturating_sub(self.renewed.lock().age());
            let _ = tokio::time::timeout(left, self.ended.cancelled()).await;
        }
    }
}

struct UnderWay {
    what: String,
    since: Moment,
    term: Arc<Term>,
    _counted: Arc<()>,
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        if self.since.age() > REQUEST_TIME + RENEW_EVERY && !self.term.is_held() {
            tracing::error!(
                "a request to Kafka ({}) took {} s, and another server may have become the leader meanwhile; if it \
                 arrived that late, `kastellan run audit` shows what it left",
                self.what,
                self.since.age().as_secs()
            );
        }
    }
}

#[async_trait]
impl Fence for Term {
    async fn pass(&self, what: &str) -> ClusterResult<Pass> {
        let lost = || ClusterError::Unreachable("this server is no longer the leader".to_owned());
        loop {
            // Counted first, so that a leader that gives up at this moment knows of it.
            let counted = self.under_way.clone();
            if !self.is_held() {
                return Err(lost());
            }
            if self.renewed.lock().age() < SENDS_FOR && Instant::now() >= self.quiet_at {
                let term = self.own.upgrade().ok_or_else(lost)?;
                return Ok(Box::new(UnderWay {
                    what: what.to_owned(),
                    since: Moment::now(),
                    term,
                    _counted: counted,
                }));
            }
            drop(counted);
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn ago(secs: u64) -> Moment {
        Moment(Instant::now(), SystemTime::now() - Duration::from_secs(secs))
    }

    fn term(renewed: Moment, quiet_in_secs: u64) -> Arc<Term> {
        Term::new(TermId { epoch: 1, token: 1 }, renewed, Instant::now() + Duration::from_secs(quiet_in_secs))
    }

    /// `None` if a send has to wait.
    fn may_send(term: &Term) -> Option<bool> {
        term.pass("test").now_or_never().map(|pass| pass.is_ok())
    }

    #[tokio::test]
    async fn a_leader_stops_sending_long_before_its_term_ends_and_no_late_renewal_revives_it() {
        let terms = [0, 5, 7, 13, 14].map(|secs| term(ago(secs), 0));
        assert_eq!(
            terms.each_ref().map(|it| may_send(it)),
            [Some(true), Some(true), None, None, Some(false)]
        );
        terms.iter().for_each(|term| term.renew(ago(0)));
        assert_eq!(terms.map(|it| may_send(&it)), [true, true, true, true, false].map(Some));
    }

    #[tokio::test]
    async fn the_next_leader_waits_only_for_requests_that_may_be_under_way() {
        assert_eq!(term(ago(0), 0).give_up(), Duration::ZERO);
        let (busy, waiting) = (term(ago(0), 0), term(ago(0), 9));
        let _pass = busy.pass("test").await.unwrap();
        assert_eq!((may_send(&waiting), busy.give_up(), may_send(&busy)), (None, REQUEST_TIME, Some(false)));
        assert!(waiting.give_up() > Duration::ZERO);
    }
}
