//! The copy rate that operators are shown: that of the last few seconds, and only since the throttle last changed.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// Kafka keeps to a throttle only on average over this long. Within it, a healthy copy can stand still.
const SPAN_MS: u64 = 11_000;

/// Each step's length and bytes, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Meter(VecDeque<(u64, u64)>);

impl Meter {
    pub fn add(&mut self, bytes: u64, elapsed_ms: u64) {
        self.0.push_back((elapsed_ms, bytes));
        while self.0.iter().skip(1).map(|(ms, _)| ms).sum::<u64>() >= SPAN_MS {
            self.0.pop_front();
        }
    }

    pub fn bytes_per_sec(&self) -> f64 {
        let (ms, bytes) =
            self.0.iter().fold((0, 0.0), |sum, &(ms, bytes)| (sum.0 + ms, sum.1 + bytes as f64));
        bytes * 1000.0 / ms.max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_rate_shows_in_full_after_kafkas_own_span() {
        let mut meter = Meter::default();
        (0..60).for_each(|_| meter.add(80_000_000, 1_000));
        assert_eq!(meter.bytes_per_sec(), 80e6);
        (0..11).for_each(|_| meter.add(3_000_000, 1_000));
        assert_eq!(meter.bytes_per_sec(), 3e6);
        meter.add(0, 12_000);
        assert_eq!(meter.bytes_per_sec(), 0.0);
    }
}
