//! Estimates what consumers read from a partition, from the advance of its groups' commits.

use std::collections::{BTreeMap, HashMap};

use kastellan_model::{Group, PartitionId, TopicName};

/// By group.
pub(crate) type Commits = HashMap<String, BTreeMap<PartitionId, i64>>;

/// One group's commits on one partition, at two samples.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Advance {
    pub partition: i32,
    from: i64,
    to: i64,
    has_members: bool,
}

/// By topic, and sorted by partition. A group's first commit says nothing of where it began, and is left out.
pub(crate) fn advances(old: &Commits, groups: &[Group]) -> HashMap<TopicName, Vec<Advance>> {
    let mut all: HashMap<TopicName, Vec<Advance>> = HashMap::new();
    for (group, old) in groups.iter().filter_map(|group| Some((group, old.get(&group.id)?))) {
        let has_members = group.members.is_some_and(|members| members > 0);
        for (id, &to) in &group.committed {
            if let Some(&from) = old.get(id).filter(|&&from| from >= 0) {
                all.entry(id.topic.clone()).or_default().push(Advance {
                    partition: id.partition,
                    from,
                    to,
                    has_members,
                });
            }
        }
    }
    all.values_mut().for_each(|advances| advances.sort_by_key(|advance| advance.partition));
    all
}

/// What a partition's log did between two samples.
pub(crate) struct Log {
    pub secs: f64,
    /// At the first.
    pub start: Option<i64>,
    pub ends: Option<(i64, i64)>,
    /// The size of a record that was just written, and of an older one.
    pub new_record_bytes: Option<f64>,
    pub old_record_bytes: Option<f64>,
}

/// Clients commit every 5 seconds by default, so a group that keeps up may seem this far behind.
const COMMIT_DELAY_SECS: f64 = 7.0;
/// No group reads one partition faster. A commit that jumps further was reset.
const MAX_BYTES_PER_SEC: f64 = 200e6;

/// The bytes that all the groups read, if they can be told.
pub(crate) fn bytes(advances: &[Advance], log: &Log) -> Option<f64> {
    let of_group = |&Advance { from, to, has_members, .. }: &Advance| {
        if let Some((old_end, new_end)) = log.ends {
            let written = new_end.saturating_sub(old_end) as f64;
            let keeps_up = |commit: i64, end: i64| {
                end.saturating_sub(commit) as f64 <= written / log.secs * COMMIT_DELAY_SECS
            };
            // Over a short time, its commits say less about what it read than the log does.
            if written > 0.0 && (to > from || has_members) && keeps_up(from, old_end) && keeps_up(to, new_end)
            {
                return Some(written * log.new_record_bytes?);
            }
        }
        match to.saturating_sub(from.max(log.start.unwrap_or(0))) {
            ..=0 => Some(0.0),
            records => Some((records as f64 * log.old_record_bytes?).min(MAX_BYTES_PER_SEC * log.secs)),
        }
    };
    advances.iter().try_fold(0.0, |sum, advance| Some(sum + of_group(advance)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Over 5 seconds, 500 records of 10 bytes were written after older ones of 100 bytes.
    fn read(commits: &[(i64, i64, bool)]) -> Option<f64> {
        let log = Log {
            secs: 5.0,
            start: Some(1_000),
            ends: Some((10_000, 10_500)),
            new_record_bytes: Some(10.0),
            old_record_bytes: Some(100.0),
        };
        let advance = |&(from, to, has_members)| Advance { partition: 0, from, to, has_members };
        bytes(&commits.iter().map(advance).collect::<Vec<_>>(), &log)
    }

    #[test]
    fn a_group_that_keeps_up_reads_what_was_written_whenever_it_commits() {
        assert_eq!(
            read(&[(9_990, 9_990, true), (9_500, 10_500, true), (9_900, 10_400, false)]),
            Some(15_000.0)
        );
    }

    #[test]
    fn a_group_that_is_behind_reads_old_records_and_none_that_were_deleted() {
        assert_eq!(read(&[(2_000, 2_010, true)]), Some(1_000.0));
        assert_eq!(read(&[(5, 1_020, false)]), Some(2_000.0));
    }

    #[test]
    fn a_group_that_has_stopped_or_gone_back_reads_nothing() {
        assert_eq!(read(&[(10_000, 10_000, false), (3_000, 3_000, true), (9_000, 2_000, true)]), Some(0.0));
        assert_eq!(read(&[]), Some(0.0));
    }

    #[test]
    fn a_reset_is_bounded_and_records_of_unknown_size_are_unknown() {
        assert_eq!(read(&[(2_000, i64::MAX, false)]), Some(1e9));
        let log = Log { secs: 5.0, start: None, ends: None, new_record_bytes: None, old_record_bytes: None };
        assert_eq!(bytes(&[Advance { partition: 0, from: 1, to: 2, has_members: true }], &log), None);
    }
}
