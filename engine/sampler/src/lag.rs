//! How far each consumer group is behind.

use std::collections::BTreeSet;

use kastellan_model::{Group, PartitionId, TopicName};

use crate::observe::Observation;
use crate::{GroupTopic, GroupView};

pub(crate) fn group_view(group: &Group, seen: &Observation) -> GroupView {
    // A commit can outlive its topic for a moment.
    let commits: Vec<(&PartitionId, i64)> = (group.committed.iter())
        .filter(|&(id, &offset)| offset >= 0 && seen.metadata.partition(id).is_some())
        .map(|(id, &offset)| (id, offset))
        .collect();
    // A member reads a topic before its first commit.
    let held = commits.iter().map(|&(id, _)| id).chain(&group.assigned).map(|id| &id.topic);
    let names: BTreeSet<&TopicName> =
        held.chain(&group.subscribed).filter(|name| seen.metadata.topic(name).is_some()).collect();
    let topics = names.into_iter().map(|name| {
        let commits = &commits[commits.partition_point(|(id, _)| id.topic < *name)..];
        let commits = &commits[..commits.partition_point(|(id, _)| id.topic == *name)];
        let partitions = seen.metadata.topic(name).map_or(0, |topic| topic.partitions.len());
        GroupTopic {
            topic: name.to_string(),
            lag: records_until(commits, &seen.ends),
            uncommitted_partitions: partitions.saturating_sub(commits.len()),
        }
    });
    let topics: Vec<GroupTopic> = topics.collect();
    GroupView {
        id: group.id.clone(),
        protocol: group.protocol.clone(),
        state: group.state.clone(),
        members: group.members,
        lag: records_until(&commits, &seen.ends),
        lost: records_until(&commits, &seen.starts),
        topics,
    }
}

/// The records between each commit and its partition's offset in `offsets`; none where the commit is ahead.
fn records_until(commits: &[(&PartitionId, i64)], offsets: &crate::observe::Offsets) -> Option<u64> {
    if commits.is_empty() {
        return None;
    }
    commits.iter().try_fold(0u64, |sum, &(id, commit)| {
        let behind = u64::try_from(offsets.get(id)?.saturating_sub(commit)).unwrap_or(0);
        Some(sum.saturating_add(behind))
    })
}
