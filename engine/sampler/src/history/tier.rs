//! The resolutions at which history is kept, and for how long.

use std::time::Duration;

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;
const DAY_MS: i64 = 24 * HOUR_MS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keep {
    /// For topics and groups, which can be many.
    Week,
    /// For the cluster and its brokers.
    Year,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tier {
    /// Begins the name of each stored series.
    pub name: &'static str,
    pub step_ms: i64,
    pub keep_ms: i64,
}

/// At most a day, which keeps sums of times in range.
pub(crate) fn millis(duration: Duration) -> i64 {
    duration.as_millis().clamp(1, DAY_MS as u128) as i64
}

impl Tier {
    fn new(name: &'static str, step_ms: i64, keep_ms: i64, every: Duration) -> Self {
        Self { name, step_ms: step_ms.max(millis(every)), keep_ms }
    }

    /// Every sample, of a cluster that is sampled more than once a minute.
    fn raw(every: Duration) -> Self {
        Self::new("raw", 1_000, HOUR_MS + MINUTE_MS, every)
    }

    pub fn all(every: Duration) -> impl Iterator<Item = Self> {
        [Self::raw(every)].into_iter().chain(Keep::Week.rolled_up(every)).chain(Keep::Year.rolled_up(every))
    }
}

impl Keep {
    fn rolled_up(self, every: Duration) -> [Tier; 2] {
        match self {
            Self::Week => [
                Tier::new("recent", MINUTE_MS, 6 * HOUR_MS + MINUTE_MS, every),
                Tier::new("week", 10 * MINUTE_MS, 8 * DAY_MS, every),
            ],
            Self::Year => [
                Tier::new("minute", MINUTE_MS, 15 * DAY_MS, every),
                Tier::new("hour", HOUR_MS, 400 * DAY_MS, every),
            ],
        }
    }

    /// Finest first.
    pub(super) fn tiers(self, every: Duration) -> impl Iterator<Item = Tier> {
        (millis(every) < MINUTE_MS).then(|| Tier::raw(every)).into_iter().chain(self.rolled_up(every))
    }

    /// The finest tier that holds samples this old, or else the longest.
    pub(super) fn reaching(self, age_ms: i64, every: Duration) -> Tier {
        let [_, longest] = self.rolled_up(every);
        self.tiers(every).find(|tier| tier.keep_ms >= age_ms).unwrap_or(longest)
    }
}
