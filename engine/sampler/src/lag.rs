//! How far each consumer group is behind.

use kastellan_model::{Group, PartitionId};

use crate::observe::Observation;
use crate::{GroupTopic, GroupView};

pub(crate) fn group_view(group: &Group, seen: &Observation) -> GroupView {
    // A commit can outlive its topic for a moment.
    let commits: Vec<(&PartitionId, i64)> = (group.committed.iter())
        .filter(|&(id, &offset)| offset >= 0 && seen.metadata.partition(id).is_some())
        .map(|(id, &offset)| (id, offset))
        .collect();
    let topics = commits.chunk_by(|a, b| a.0.topic == b.0.topic).map(|commits| {
        let name = &commits[0].0.topic;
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
