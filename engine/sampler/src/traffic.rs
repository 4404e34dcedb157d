//! Estimates the bytes produced to a partition from its size and offsets.
//!
//! While nothing is deleted, a replica grows by exactly the bytes that were produced. Such intervals also teach
//! the size of a record, which prices the new offsets of an interval in which something was deleted.

/// What a partition did between two samples.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    pub records: Option<u64>,
    /// Of one replica that was in sync at both ends.
    pub growth_bytes: Option<i64>,
    pub start_moved: bool,
    /// The topic is neither compacted nor tiered.
    pub plain: bool,
    /// The log's size over its span of offsets.
    pub mean_record_bytes: Option<f64>,
}

/// What a partition's earlier intervals have taught.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimator {
    /// Sums in which each interval counts half as much as the next.
    bytes: f64,
    records: f64,
    intervals_since_lesson: u8,
    /// A deletion just after the sizes were read moves the start one sample before it lowers the size.
    start_just_moved: bool,
    /// The record size that the last intervals implied but were not believed on, and how many agreed.
    doubted: Option<(f64, u8)>,
}

/// Growth this far short of the learned record size may hide a deletion.
const DOUBT_BELOW: f64 = 0.9;
/// This many doubted intervals that agree mean that the records really have become smaller.
const AGREEING_INTERVALS: u8 = 3;
/// After this many intervals, the log's own mean is a better guide than what was learned.
const LESSON_LIFETIME: u8 = 10;
/// With no other guide, a lesson prices at most this many times the records that it saw.
const MAX_EXTRAPOLATION: f64 = 5.0;

impl Estimator {
    /// The bytes produced in the interval, if they can be told.
    pub fn advance(&mut self, interval: Interval) -> Option<f64> {
        let may_hide_deletion = !interval.plain || self.start_just_moved;
        self.start_just_moved = interval.start_moved;
        let growth = interval.growth_bytes.filter(|&bytes| bytes >= 0).map(|bytes| bytes as f64);
        let undisturbed = growth.filter(|_| !interval.start_moved);
        let records = match interval.records {
            None => return undisturbed.filter(|&bytes| bytes > 0.0),
            Some(0) => return Some(undisturbed.unwrap_or(0.0)),
            Some(records) => records as f64,
        };

        let expected = self.record_bytes(&interval, records);
        if let Some(bytes) = undisturbed.filter(|&bytes| bytes > 0.0)
            && (!may_hide_deletion || self.believes(bytes / records, expected))
        {
            self.learn(bytes, records);
            return Some(bytes);
        }
        self.intervals_since_lesson = self.intervals_since_lesson.saturating_add(1);
        // Whatever was deleted, no less was written than the log grew by.
        expected.map(|record_bytes| (records * record_bytes).max(growth.unwrap_or(0.0)))
    }

    pub fn learned_record_bytes(&self) -> Option<f64> {
        (self.records > 0.0).then(|| self.bytes / self.records)
    }

    fn record_bytes(&self, interval: &Interval, records: f64) -> Option<f64> {
        let learned = self.learned_record_bytes();
        // The offsets of a compacted or tiered log count records that are not on the disk.
        let mean = interval.mean_record_bytes.filter(|_| interval.plain);
        // Sizes and offsets are read a moment apart, which can ruin a lesson from a few records, as when a
        // producer has just started. So a lesson prices only as many records as it saw.
        let trust = if self.intervals_since_lesson < LESSON_LIFETIME {
            (self.records / records).min(1.0)
        } else {
            0.0
        };
        match (learned, mean) {
            (Some(learned), Some(mean)) => Some(learned * trust + mean * (1.0 - trust)),
            _ => mean.or(learned.filter(|_| self.records * MAX_EXTRAPOLATION >= records)),
        }
    }

    fn believes(&mut self, implied: f64, expected: Option<f64>) -> bool {
        if expected.is_none_or(|expected| implied >= expected * DOUBT_BELOW) {
            return true;
        }
        let agreeing = match self.doubted {
            Some((last, count)) if implied.min(last) >= implied.max(last) * DOUBT_BELOW => count + 1,
            _ => 1,
        };
        self.doubted = Some((implied, agreeing));
        if agreeing >= AGREEING_INTERVALS {
            (self.bytes, self.records) = (0.0, 0.0);
        }
        agreeing >= AGREEING_INTERVALS
    }

    fn learn(&mut self, bytes: f64, records: f64) {
        self.bytes = self.bytes / 2.0 + bytes;
        self.records = self.records / 2.0 + records;
        self.intervals_since_lesson = 0;
        self.doubted = None;
    }
}

/// A sum of rates, some of which may be unknown.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    sum: f64,
    known: u32,
    unknown: u32,
}

impl Tally {
    pub fn add(&mut self, rate: Option<f64>) {
        match rate {
            Some(rate) => (self.sum, self.known) = (self.sum + rate, self.known + 1),
            None => self.unknown += 1,
        }
    }

    /// Unknown if over a tenth of the parts are. One partition in an election should not blank its broker.
    pub fn total(self) -> Option<f64> {
        (self.unknown * 9 <= self.known).then_some(self.sum)
    }

    pub fn is_whole(self) -> bool {
        self.unknown == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(records: u64, growth_bytes: i64) -> Interval {
        Interval {
            records: Some(records),
            growth_bytes: Some(growth_bytes),
            start_moved: false,
            plain: true,
            mean_record_bytes: None,
        }
    }

    fn compacted(records: u64, growth_bytes: i64) -> Interval {
        Interval { plain: false, mean_record_bytes: Some(1.0), ..plain(records, growth_bytes) }
    }

    fn estimates<const N: usize>(intervals: [Interval; N]) -> [Option<f64>; N] {
        let mut estimator = Estimator::default();
        intervals.map(|interval| estimator.advance(interval))
    }

    #[test]
    fn growth_is_the_traffic_while_nothing_is_deleted() {
        assert_eq!(estimates([plain(10, 1000), plain(10, 50), plain(0, 0)]), [1000.0, 50.0, 0.0].map(Some));
    }

    #[test]
    fn retention_does_not_lower_the_estimate() {
        let deleted = |growth| Interval { start_moved: true, ..plain(20, growth) };
        assert_eq!(
            estimates([plain(10, 1000), deleted(-9000), deleted(500)]),
            [1000.0, 2000.0, 2000.0].map(Some)
        );
    }

    #[test]
    fn a_log_that_is_trimmed_in_every_interval_is_priced_by_its_mean_record() {
        let trimmed = Interval { start_moved: true, mean_record_bytes: Some(100.0), ..plain(20, 0) };
        assert_eq!(estimates([trimmed]), [Some(2000.0)]);
    }

    #[test]
    fn a_deletion_that_shows_in_the_size_a_sample_late_is_not_believed() {
        let early = Interval { start_moved: true, ..plain(10, 1000) };
        assert_eq!(estimates([plain(10, 1000), early, plain(10, 300)]), [Some(1000.0); 3]);
    }

    #[test]
    fn a_skewed_lesson_from_a_few_records_does_not_inflate_a_busy_interval() {
        let trimmed = Interval { start_moved: true, mean_record_bytes: Some(100.0), ..plain(1024, 0) };
        assert_eq!(estimates([plain(1, 5000), trimmed]), [5000.0, 107_300.0].map(Some));
        assert_eq!(estimates([compacted(1, 5000), compacted(1000, 100_000)]), [5000.0, 100_000.0].map(Some));
    }

    #[test]
    fn compaction_does_not_lower_the_estimate() {
        let intervals = [compacted(10, 1000), compacted(10, -5000), compacted(10, 200), compacted(10, 1000)];
        assert_eq!(estimates(intervals), [Some(1000.0); 4]);
    }

    #[test]
    fn a_compacted_topic_whose_records_shrink_is_believed_after_three_samples() {
        let small = compacted(10, 200);
        assert_eq!(
            estimates([compacted(10, 1000), small, small, small, small]),
            [1000.0, 1000.0, 1000.0, 200.0, 200.0].map(Some)
        );
    }

    #[test]
    fn traffic_is_unknown_when_nothing_tells_the_size_of_a_record() {
        assert_eq!(estimates([compacted(10, -5000)]), [None]);
    }

    #[test]
    fn a_partition_that_moved_to_all_new_brokers_keeps_its_estimate() {
        let moved = Interval { growth_bytes: None, ..plain(30, 0) };
        assert_eq!(estimates([plain(10, 1000), moved]), [1000.0, 3000.0].map(Some));
    }

    #[test]
    fn a_sum_is_unknown_once_over_a_tenth_of_its_parts_are() {
        let mut tally = Tally::default();
        (0..9).for_each(|_| tally.add(Some(2.0)));
        tally.add(None);
        assert_eq!(tally.total(), Some(18.0));
        tally.add(None);
        assert_eq!(tally.total(), None);
    }
}
