//! Reads what groups' live members hold and ask for. Each protocol has a call of its own.

use std::collections::BTreeSet;

use kastellan_model::{ClusterResult, Group, PartitionId, Scope, TopicName};
use krafka::__private::protocol::{
    ConsumerGroupDescribeGroup, ConsumerGroupDescribeRequest, DescribeGroupsRequest, DescribedGroup,
    DescribedStreamsGroup, ShareGroupDescribeRequest, ShareGroupDescription, StreamsGroupDescribeRequest,
    decode_consumer_protocol_assignment, decode_consumer_protocol_subscription,
};
use krafka::error::ErrorCode;
use regex::Regex;

use super::Kind;
use crate::calls::{left_out, metadata};
use crate::link::{Acl, Link, check};

pub async fn add(link: &Link, address: &str, kind: Kind, groups: &mut [Group]) -> ClusterResult<()> {
    let ids = groups.iter().map(|group| group.id.clone()).collect();
    match kind {
        Kind::Classic => {
            let request = DescribeGroupsRequest { groups: ids, include_authorized_operations: false };
            fill(groups, &link.send(address, &request).await?.groups)
        }
        Kind::Consumer => {
            let described = link.send(address, &ConsumerGroupDescribeRequest::new(ids)).await?.groups;
            fill(groups, &described)?;
            add_patterns(link, groups, &described).await
        }
        Kind::Streams => {
            fill(groups, &link.send(address, &StreamsGroupDescribeRequest::new(ids)).await?.groups)
        }
        Kind::Share => {
            let request = ShareGroupDescribeRequest { group_ids: ids, include_authorized_operations: false };
            fill(groups, &link.send(address, &request).await?.groups)
        }
        Kind::Unknown => {
            groups.iter_mut().for_each(|group| group.topics_unknown = group.state != "Empty");
            Ok(())
        }
    }
}

/// Kafka matches a member's pattern against new topics only every so often, and the member reads them then.
async fn add_patterns(
    link: &Link,
    groups: &mut [Group],
    described: &[ConsumerGroupDescribeGroup],
) -> ClusterResult<()> {
    let mut patterns = BTreeSet::new();
    for found in described {
        let own = found.members.iter().filter_map(|member| member.subscribed_topic_regex.as_deref());
        patterns.extend(own.filter(|pattern| !pattern.is_empty()).map(|pattern| (&found.group_id, pattern)));
    }
    if patterns.is_empty() {
        return Ok(());
    }
    let view = link.locate().await?;
    let topics = metadata::layout(link, &view, Scope::All).await?.topics;
    for (id, pattern) in patterns {
        let Some(group) = groups.iter_mut().find(|group| group.id == *id) else { continue };
        match Regex::new(&format!("^(?:{pattern})$")) {
            Ok(pattern) => {
                let matching = topics.iter().filter(|topic| pattern.is_match(&topic.name));
                group.subscribed.extend(matching.map(|topic| topic.name.clone()));
            }
            Err(_) => group.topics_unknown = true,
        }
    }
    Ok(())
}

/// What every protocol's description starts with.
struct Head<'a> {
    id: &'a str,
    code: ErrorCode,
    state: &'a str,
    members: usize,
}

trait Description {
    fn head(&self) -> Head<'_>;
    fn add_topics(&self, group: &mut Group);
}

/// The descriptions share no type, only these fields' names.
macro_rules! head {
    () => {
        fn head(&self) -> Head<'_> {
            let members = self.members.len();
            Head { id: &self.group_id, code: self.error_code, state: &self.group_state, members }
        }
    };
}

fn fill(groups: &mut [Group], described: &[impl Description]) -> ClusterResult<()> {
    for group in groups {
        let found = described.iter().find(|found| found.head().id == group.id);
        let found = found.ok_or_else(|| left_out("a group"))?;
        let Head { id, code, state, members } = found.head();
        // Kafka withholds a group that holds a hidden topic. One that has changed its protocol since it was
        // listed looks like a deleted one.
        let withheld = matches!(code, ErrorCode::TopicAuthorizationFailed | ErrorCode::GroupIdNotFound);
        if withheld || (code.is_ok() && state == "Dead") {
            group.topics_unknown = true;
            continue;
        }
        check(code, None, Acl::Group("Describe", id), || format!("describe group {id}"))?;
        (group.state, group.members) = (state.to_owned(), Some(members as u32));
        found.add_topics(group);
    }
    Ok(())
}

fn assign(group: &mut Group, topic: &str, partitions: &[i32]) {
    let topic: TopicName = topic.into();
    group.assigned.extend(partitions.iter().map(|&index| PartitionId::new(topic.clone(), index)));
}

fn subscribe<'a>(group: &mut Group, topics: impl IntoIterator<Item = &'a String>) {
    for topic in topics {
        if !group.subscribed.contains(topic.as_str()) {
            group.subscribed.insert(topic.as_str().into());
        }
    }
}

impl Description for DescribedGroup {
    head!();

    fn add_topics(&self, group: &mut Group) {
        if self.protocol_type != "consumer" {
            return;
        }
        for member in &self.members {
            let asked = decode_consumer_protocol_subscription(&member.member_metadata).ok();
            let asked = asked.filter(|_| !member.member_metadata.is_empty());
            let assignment =
                decode_consumer_protocol_assignment(&member.member_assignment).unwrap_or_default();
            // Kafka shows neither until a rebalance is over.
            group.topics_unknown |= asked.is_none() && assignment.assigned_partitions.is_empty();
            subscribe(group, asked.iter().flat_map(|asked| &asked.topics));
            for held in &assignment.assigned_partitions {
                assign(group, &held.topic, &held.partitions);
            }
        }
    }
}

impl Description for ConsumerGroupDescribeGroup {
    head!();

    fn add_topics(&self, group: &mut Group) {
        for member in &self.members {
            subscribe(group, &member.subscribed_topic_names);
            subscribe(group, member.target_assignment.topic_partitions.iter().map(|due| &due.topic_name));
            for held in &member.assignment.topic_partitions {
                assign(group, &held.topic_name, &held.partitions);
            }
        }
    }
}

impl Description for ShareGroupDescription {
    head!();

    fn add_topics(&self, group: &mut Group) {
        for member in &self.members {
            subscribe(group, &member.subscribed_topic_names);
            for held in &member.assignment {
                assign(group, &held.topic_name, &held.partitions);
            }
        }
    }
}

impl Description for DescribedStreamsGroup {
    head!();

    /// A task is one partition number of every topic that its subtopology reads.
    fn add_topics(&self, group: &mut Group) {
        if self.members.is_empty() {
            return;
        }
        let subtopologies = self.topology.as_ref().and_then(|topology| topology.subtopologies.as_ref());
        group.topics_unknown = subtopologies.is_none();
        for part in subtopologies.into_iter().flatten() {
            let repartitioned = part.repartition_source_topics.iter().map(|topic| &topic.name);
            let sources: Vec<&String> = part.source_topics.iter().chain(repartitioned).collect();
            subscribe(group, sources.iter().copied());
            let tasks = self.members.iter().flat_map(|member| &member.assignment.active_tasks);
            for task in tasks.filter(|task| task.subtopology_id == part.subtopology_id) {
                sources.iter().for_each(|topic| assign(group, topic, &task.partitions));
            }
        }
    }
}
