//! The groups that read the cluster's topics.

use kastellan_model::{ClusterResult, Group, PartitionId};

use crate::snapshot::{self, ReadError};
use crate::state::State;

fn has_members(group: &snapshot::Group) -> bool {
    group.members.is_some_and(|members| members > 0)
}

impl State {
    /// How far steady traffic has moved a group's commit: one with members keeps its lag, and any other stays.
    fn read_since_snapshot(&self, group: &snapshot::Group, id: &PartitionId) -> ClusterResult<i64> {
        let (topic, at) = self.find(id)?;
        Ok(if has_members(group) { topic.logs[at].records_written(self.now) } else { 0 })
    }

    pub fn groups(&self) -> ClusterResult<Vec<Group>> {
        let missing = || ReadError::replay(self.rest.groups_error.as_ref(), "groups");
        let groups = self.rest.groups.as_ref().ok_or_else(missing)?;
        let group = |group: &snapshot::Group| {
            let committed = group.committed.iter().filter_map(|commit| {
                let id = PartitionId::new(commit.topic.clone(), commit.partition);
                self.check_visible(&id.topic).ok()?;
                let read = self.read_since_snapshot(group, &id).ok()?;
                Some((id, commit.offset.saturating_add(read)))
            });
            let state = if has_members(group) { "Stable" } else { "Empty" };
            Group {
                id: group.id.clone(),
                protocol: group.protocol.clone().unwrap_or_else(|| "classic".to_owned()),
                state: group.state.clone().unwrap_or_else(|| state.to_owned()),
                members: group.members,
                committed: committed.collect(),
                assigned: group.assigned.iter().cloned().collect(),
                subscribed: group.subscribed.iter().cloned().collect(),
                topics_unknown: group.topics_unknown,
            }
        };
        Ok(groups.iter().map(group).collect())
    }

    /// Adds the group, or replaces the one with its id.
    pub fn set_group(&mut self, given: &snapshot::Group) -> ClusterResult<()> {
        let mut group = given.clone();
        for commit in &mut group.committed {
            let id = PartitionId::new(commit.topic.clone(), commit.partition);
            commit.offset = commit.offset.saturating_sub(self.read_since_snapshot(given, &id)?);
        }
        let groups = self.rest.groups.get_or_insert_default();
        groups.retain(|other| other.id != group.id);
        groups.push(group);
        Ok(())
    }

    /// A deleted topic takes its commits with it.
    pub fn forget_commits(&mut self, topic: &str) {
        for group in self.rest.groups.iter_mut().flatten() {
            group.committed.retain(|commit| *commit.topic != *topic);
            group.assigned.retain(|id| *id.topic != *topic);
        }
    }
}
