//! Tells silent and slow brokers from how they answer pings.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use kastellan_model::{BrokerId, Pings, Timestamp};

use crate::{later, since};

/// Longer than Kafka's default session, so that a crash is reported once, as a dead broker.
const SILENT_AFTER: Duration = Duration::from_secs(15);

/// Pages show a silence far sooner than webhooks are told of it. One lost answer is no silence.
const UNANSWERING_AFTER: Duration = Duration::from_secs(3);

/// A broker is slow once `SLOW` of its last `WINDOW` answers were late, and until at most one of the last `CALM` is.
pub(super) const WINDOW: usize = 20;
pub(super) const SLOW: usize = 5;
const CALM: usize = 15;

/// A broker that has just started is slow for a while.
const WARM_UP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Answers {
    /// Those that Kafka counts as alive.
    live: BTreeMap<BrokerId, OfBroker>,
    /// Those that it has ceased to count, and that have not answered since.
    gone: BTreeSet<BrokerId>,
}

#[derive(Default)]
struct OfBroker {
    /// What its distance alone costs.
    quickest: Option<Duration>,
    /// Whether each was late, newest first.
    recent: VecDeque<bool>,
    unanswered_since: Option<Timestamp>,
    excused_until: Option<Timestamp>,
    is_slow: Option<bool>,
}

impl Answers {
    pub fn add(&mut self, pings: &Pings, restarting: &BTreeSet<BrokerId>, slow: Duration, now: Timestamp) {
        self.gone.extend(self.live.extract_if(.., |id, _| !pings.contains_key(id)).map(|(id, _)| id));
        self.gone.retain(|id| !matches!(pings.get(id), Some(Some(_))));
        for &id in restarting {
            self.live
                .insert(id, OfBroker { excused_until: Some(later(now, WARM_UP)), ..OfBroker::default() });
        }
        let mut delays = BTreeMap::new();
        for (&id, time) in pings.iter().filter(|(id, _)| !restarting.contains(id)) {
            let own = self.live.entry(id).or_default();
            let Some(time) = *time else {
                own.unanswered_since.get_or_insert(now);
                continue;
            };
            let quickest = *own.quickest.insert(own.quickest.map_or(time, |quickest| quickest.min(time)));
            // A silence that ends was a pause.
            delays.insert(id, own.unanswered_since.take().map_or(time - quickest, |_| Duration::MAX));
        }
        for (id, delay) in &delays {
            // A delay that most brokers share is Kastellan's own, or the network's.
            let mut others: Vec<Duration> = delays.iter().filter(|it| it.0 != id).map(|it| *it.1).collect();
            others.sort_unstable();
            let shared = others.get(others.len().saturating_sub(1) / 2).copied().unwrap_or_default();
            if let Some(own) =
                self.live.get_mut(id).filter(|own| own.excused_until.is_none_or(|until| until <= now))
            {
                own.note(delay.saturating_sub(shared) > slow);
            }
        }
    }

    pub fn unanswering(&self, now: Timestamp) -> BTreeSet<BrokerId> {
        let is_quiet =
            |own: &OfBroker| own.unanswered_since.is_some_and(|at| since(at, now) >= UNANSWERING_AFTER);
        self.live.iter().filter(|it| is_quiet(it.1)).map(|it| it.0).chain(&self.gone).copied().collect()
    }

    /// `None` while it is too early to tell. So too for the next.
    pub fn is_silent(&self, id: BrokerId, now: Timestamp) -> Option<bool> {
        match self.live.get(&id)?.unanswered_since {
            None => Some(false),
            Some(at) => (since(at, now) >= SILENT_AFTER).then_some(true),
        }
    }

    pub fn is_slow(&self, id: BrokerId) -> Option<bool> {
        self.live.get(&id)?.is_slow
    }
}

impl OfBroker {
    fn note(&mut self, is_late: bool) {
        self.recent.push_front(is_late);
        self.recent.truncate(WINDOW);
        let late = |last: usize| self.recent.iter().take(last).filter(|&&late| late).count();
        if self.recent.len() >= CALM && late(CALM) <= 1 {
            self.is_slow = Some(false);
        } else if late(WINDOW) >= SLOW {
            self.is_slow = Some(true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One round a second. Gives which of three brokers end as slow.
    fn slow_after(rounds: i64, ms: impl Fn(i64, i32) -> u64) -> Vec<i32> {
        let mut answers = Answers::default();
        for round in 0..rounds {
            let pings =
                (1..=3).map(|id| (BrokerId(id), Some(Duration::from_millis(ms(round, id))))).collect();
            let now = Timestamp::from_timestamp(round, 0).unwrap();
            answers.add(&pings, &BTreeSet::new(), Duration::from_millis(100), now);
        }
        (1..=3).filter(|&id| answers.is_slow(BrokerId(id)) == Some(true)).collect()
    }

    #[test]
    fn a_broker_that_stutters_is_slow_until_it_stops() {
        let stutter = |round, id| if id == 2 && round % 3 == 1 && round < 30 { 250 } else { 2 };
        assert_eq!((slow_after(20, stutter), slow_after(45, stutter)), (vec![2], vec![]));
    }

    #[test]
    fn a_broker_is_unanswering_from_its_silence_through_its_fencing_until_it_answers() {
        let mut answers = Answers::default();
        let quick = Some(Duration::from_millis(2));
        // The second, and the answer of broker 2 if Kafka lists it.
        let rounds = [
            (0, Some(quick)),
            (1, Some(None)),
            (4, Some(None)),
            (9, None),
            (20, Some(None)),
            (21, Some(quick)),
        ];
        let seen = rounds.map(|(second, answer)| {
            let pings =
                [(BrokerId(1), quick)].into_iter().chain(answer.map(|it| (BrokerId(2), it))).collect();
            let now = Timestamp::from_timestamp(second, 0).unwrap();
            answers.add(&pings, &BTreeSet::new(), Duration::from_millis(100), now);
            answers.unanswering(now).len()
        });
        assert_eq!(seen, [0, 0, 1, 1, 1, 0]);
    }

    #[test]
    fn distance_and_a_delay_that_all_share_make_no_broker_slow() {
        assert_eq!(slow_after(30, |_, id| if id == 3 { 180 } else { 2 }), [0; 0]);
        assert_eq!(slow_after(30, |round, _| if round % 2 == 1 { 400 } else { 2 }), [0; 0]);
    }
}
