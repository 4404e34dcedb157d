//! How far each consumer group is behind.

use std::collections::BTreeSet;

use kastellan_model::{Group, PartitionId, TopicName};

use crate::observe::Observation;
use crate::{GroupTopic, GroupView, PartialLag};

type Commit<'a> = (&'a PartitionId, i64);

pub(crate) fn group_view(group: &Group, seen: &Observation) -> GroupView {
    // A commit can outlive its topic for a moment.
    let commits: Vec<Commit> = (group.committed.iter())
        .filter(|&(id, &offset)| offset >= 0 && seen.metadata.partition(id).is_some())
        .map(|(id, &offset)| (id, offset))
        .collect();
    // A member reads a topic before its first commit.
    let held = commits.iter().map(|&(id, _)| id).chain(&group.assigned).map(|id| &id.topic);
    let names: BTreeSet<&TopicName> = held.chain(&group.subscribed).collect();
    let (mut topics, mut all_partitions) = (Vec::new(), 0);
    for topic in names.into_iter().filter_map(|name| seen.metadata.topic(name)) {
        let commits = &commits[commits.partition_point(|(id, _)| id.topic < topic.name)..];
        let commits = &commits[..commits.partition_point(|(id, _)| id.topic == topic.name)];
        let (lag, lost, partial) = totals(commits, topic.partitions.len(), seen);
        topics.push(GroupTopic { topic: topic.name.to_string(), lag, lost, partial });
        all_partitions += topic.partitions.len();
    }
    let (lag, lost, partial) = totals(&commits, all_partitions, seen);
    GroupView {
        id: group.id.clone(),
        protocol: group.protocol.clone(),
        state: group.state.clone(),
        members: group.members,
        lag,
        lost,
        partial,
        topics,
    }
}

/// The lag and the lost records, each only if it is known for every commit, and what is known of them otherwise.
fn totals(
    commits: &[Commit],
    partitions: usize,
    seen: &Observation,
) -> (Option<u64>, Option<u64>, PartialLag) {
    let [(lag_at_least, unknown_ends), (lost_at_least, unknown_starts)] =
        [&seen.ends, &seen.starts].map(|offsets| {
            let known =
                commits.iter().filter_map(|&(id, commit)| Some(records_between(commit, *offsets.get(id)?)));
            known.fold((None::<u64>, commits.len()), |(sum, unknown), records| {
                (Some(sum.unwrap_or(0).saturating_add(records)), unknown - 1)
            })
        });
    let partial = PartialLag {
        lag_at_least,
        lost_at_least,
        unknown_partitions: unknown_ends,
        uncommitted_partitions: partitions.saturating_sub(commits.len()),
    };
    (lag_at_least.filter(|_| unknown_ends == 0), lost_at_least.filter(|_| unknown_starts == 0), partial)
}

/// None where the commit is ahead.
pub(crate) fn records_between(commit: i64, offset: i64) -> u64 {
    u64::try_from(offset.saturating_sub(commit)).unwrap_or(0)
}
