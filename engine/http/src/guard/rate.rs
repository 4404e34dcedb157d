//! A token bucket for each caller, which holds one second's requests.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;

pub(super) struct Limiter {
    per_sec: f64,
    /// Bounded by the config's tokens.
    buckets: Mutex<HashMap<Option<String>, Bucket>>,
}

struct Bucket {
    left: f64,
    at: Instant,
}

impl Limiter {
    pub fn new(per_sec: u32) -> Self {
        Self { per_sec: per_sec.into(), buckets: Mutex::default() }
    }

    pub fn allows(&self, caller: Option<&str>, now: Instant) -> bool {
        let mut buckets = self.buckets.lock();
        let bucket =
            buckets.entry(caller.map(str::to_owned)).or_insert(Bucket { left: self.per_sec, at: now });
        let earned = now.saturating_duration_since(bucket.at).as_secs_f64() * self.per_sec;
        *bucket = Bucket { left: (bucket.left + earned).min(self.per_sec), at: now.max(bucket.at) };
        let allowed = bucket.left >= 1.0;
        if allowed {
            bucket.left -= 1.0;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_caller_earns_its_own_requests_and_saves_one_second_of_them() {
        let (limiter, start) = (Limiter::new(10), Instant::now());
        let allowed = |caller, after_ms| {
            (0..100).filter(|_| limiter.allows(caller, start + Duration::from_millis(after_ms))).count()
        };
        assert_eq!(allowed(None, 0), 10);
        assert_eq!(allowed(Some("ci"), 0), 10);
        assert_eq!(allowed(Some("ci"), 500), 5);
        assert_eq!(allowed(Some("ci"), 60_000), 10);
    }
}
