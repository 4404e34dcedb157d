//! Reads how far groups have read: commits, or a share group's start offsets.

use kastellan_model::{ClusterResult, Group, PartitionId, TopicName};
use krafka::__private::protocol::{DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequestGroup};
use krafka::error::ErrorCode;

use super::Kind;
use super::commits::CommitsRequest;
use crate::calls::left_out;
use crate::link::{Acl, Link, check};

pub async fn add(link: &Link, address: &str, kind: Kind, groups: &mut [Group]) -> ClusterResult<()> {
    match kind {
        Kind::Share => add_start_offsets(link, address, groups).await,
        _ => add_commits(link, address, groups).await,
    }
}

fn checked(code: ErrorCode, message: Option<&str>, id: &str) -> ClusterResult<()> {
    // It may have been deleted since it was listed.
    if code == ErrorCode::GroupIdNotFound {
        return Ok(());
    }
    check(code, message, Acl::Group("Describe", id), || format!("read the offsets of group {id}"))
}

async fn add_commits(link: &Link, address: &str, groups: &mut [Group]) -> ClusterResult<()> {
    let request = CommitsRequest(groups.iter().map(|group| group.id.clone()).collect());
    let mut commits = link.send(address, &request).await?.0;
    for group in groups {
        let (code, committed) = commits.remove(&group.id).ok_or_else(|| left_out("a group"))?;
        checked(code, None, &group.id)?;
        group.committed = committed;
    }
    Ok(())
}

async fn add_start_offsets(link: &Link, address: &str, groups: &mut [Group]) -> ClusterResult<()> {
    let all_topics =
        |group: &Group| DescribeShareGroupOffsetsRequestGroup { group_id: group.id.clone(), topics: None };
    let request = DescribeShareGroupOffsetsRequest { groups: groups.iter().map(all_topics).collect() };
    let answer = link.send(address, &request).await?;
    for group in groups {
        let found = answer.groups.iter().find(|found| found.group_id == group.id);
        let found = found.ok_or_else(|| left_out("a share group"))?;
        checked(found.error_code, found.error_message.as_deref(), &group.id)?;
        for topic in &found.topics {
            let name: TopicName = topic.topic_name.as_str().into();
            for partition in &topic.partitions {
                if partition.error_code.is_ok() && partition.start_offset >= 0 {
                    let id = PartitionId::new(name.clone(), partition.partition_index);
                    group.committed.insert(id, partition.start_offset);
                } else {
                    // Kafka also says "no start offset" when it cannot read one, so the group stays a reader.
                    group.subscribed.insert(name.clone());
                }
            }
        }
    }
    Ok(())
}
