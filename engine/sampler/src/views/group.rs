//! Consumer groups: all of them, those of one topic, and one group's partitions.

use kastellan_model::PartitionId;

use super::page::{Key, Sortable, row};
use crate::lag::records_between;
use crate::sample::Sample;
use crate::{
    GroupDetail, GroupPartition, GroupView, ListQuery, Page, PartialLag, Sampler, SamplerError, SamplerResult,
};

row! {
    GroupView,
    search(id),
    also(topic_names),
    sort(id, protocol, state, members),
    sort_by(lag: |row| lag_rank(&row.partial), lost: |row| row.partial.lost_at_least.key())
}
row! {
    GroupPartition,
    search(topic, partition),
    sort(topic, partition, leader, committed_offset, end_offset, lag, lost)
}

fn topic_names(group: &GroupView) -> impl Iterator<Item = &str> {
    group.topics.iter().map(|topic| topic.topic.as_str())
}

/// A group that cannot read a partition ranks above one with the same known lag, and so above all that keep up.
fn lag_rank(lag: &PartialLag) -> Option<Key<'static>> {
    let known = lag.lag_at_least.map(|records| records as f64);
    let rank = if lag.unknown_partitions > 0 { Some(known.unwrap_or(0.0) + 0.5) } else { known };
    rank.map(Key::Number)
}

impl Sampler {
    pub async fn groups(&self, query: &ListQuery) -> SamplerResult<Page<GroupView>> {
        let sample = self.last().await?;
        query.page(self.known_groups(&sample)?, Some(sample.at))
    }

    /// The groups that read the topic, each with the figures of that topic alone.
    pub async fn groups_of(&self, topic: &str, query: &ListQuery) -> SamplerResult<Page<GroupView>> {
        let sample = self.last().await?;
        sample.topic(topic).ok_or_else(|| self.no_topic(topic))?;
        let narrowed = |group: &GroupView| {
            let own = group.topics.iter().find(|read| read.topic == topic)?;
            let topics = vec![own.clone()];
            Some(GroupView { lag: own.lag, lost: own.lost, partial: own.partial, topics, ..group.clone() })
        };
        let readers: Vec<GroupView> = self.known_groups(&sample)?.iter().filter_map(narrowed).collect();
        query.page(&readers, Some(sample.at))
    }

    /// The partitions whose end is unknown come first, and then those furthest behind.
    pub async fn group(&self, id: &str, query: &ListQuery) -> SamplerResult<GroupDetail> {
        let sample = self.last().await?;
        let missing =
            || SamplerError::NotFound(format!("cluster {} has no consumer group {id:?}", self.name));
        let group = self.known_groups(&sample)?.iter().find(|group| group.id == id).ok_or_else(missing)?;
        let commits = sample.commits.as_ref().and_then(|all| all.get(id));
        let mut rows = Vec::new();
        for (topic, sampled) in topic_names(group).filter_map(|name| sample.topic(name)) {
            for (partition, figures) in topic.partitions.iter().zip(&sampled.partitions) {
                let place = PartitionId::new(topic.name.clone(), partition.index);
                let commit = commits.and_then(|all| all.get(&place)).copied().filter(|&offset| offset >= 0);
                let until = |offset: Option<i64>| Some(records_between(commit?, offset?));
                rows.push(GroupPartition {
                    topic: topic.name.to_string(),
                    partition: partition.index,
                    leader: partition.leader,
                    committed_offset: commit,
                    end_offset: figures.end,
                    lag: until(figures.end),
                    lost: until(figures.start),
                });
            }
        }
        // Many partitions may have no commit for a harmless reason, so those follow the ones that are behind.
        rows.sort_by_key(|row| (row.end_offset.is_some(), std::cmp::Reverse(row.lag.unwrap_or(0)), row.lag));
        let Page { items, next, total, .. } = query.page(&rows, None)?;
        Ok(GroupDetail { group: group.clone(), items, next, total, sampled_at: sample.at })
    }

    fn known_groups<'a>(&self, sample: &'a Sample) -> SamplerResult<&'a [GroupView]> {
        sample.groups.as_deref().ok_or_else(|| self.unknown_part(sample, "consumer groups"))
    }
}
