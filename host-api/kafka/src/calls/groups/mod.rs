//! Reads consumer groups and their commits, from each coordinator in bulk.

mod commits;

use std::collections::{BTreeMap, BTreeSet};

use kastellan_model::{BrokerId, ClusterError, ClusterResult, Group};
use krafka::__private::protocol::{ConsumerGroupDescribeRequest, DescribeGroupsRequest, ListGroupsRequest};
use krafka::error::ErrorCode;

use super::{left_out, metadata};
use crate::link::{Acl, Link, check, each_broker};
use commits::CommitsRequest;

const GROUPS_PER_REQUEST: usize = 200;
const CLASSIC: &str = "classic";
const CONSUMER: &str = "consumer";
const STREAMS: &str = "streams";

pub async fn read(link: &Link) -> ClusterResult<Vec<Group>> {
    link.read(|view| async move {
        // The groups of a partition with no leader are on no broker's list.
        let offsets = metadata::ask(link, &view.home, Some(&BTreeSet::from(["__consumer_offsets"]))).await;
        if let Some((id, _)) =
            offsets.iter().flat_map(|known| known.partitions()).find(|(_, p)| p.leader.is_none())
        {
            return Err(ClusterError::Unreachable(format!("cannot list every group: {id} has no leader")));
        }
        let mut groups = BTreeMap::new();
        for (_, found) in each_broker(&view, |broker, address| coordinated_by(link, broker, address)).await {
            groups.extend(found?.into_iter().map(|group| (group.id.clone(), group)));
        }
        Ok(groups.into_values().collect())
    })
    .await
}

async fn coordinated_by(link: &Link, broker: BrokerId, address: &str) -> ClusterResult<Vec<Group>> {
    let request = ListGroupsRequest { states_filter: Vec::new(), types_filter: Vec::new() };
    let answer = link.send(address, &request).await?;
    check(answer.error_code, None, Acl::Cluster("Describe"), || {
        format!("list the groups on broker {broker}")
    })?;
    let mut groups = Vec::new();
    for listed in answer.groups {
        let protocol = listed.group_type.filter(|kind| !kind.is_empty());
        let protocol = protocol.map_or(CLASSIC.to_owned(), |kind| kind.to_ascii_lowercase());
        // A group that only ever committed has no protocol type. Connect's workers and share groups have others.
        if [CLASSIC, CONSUMER, STREAMS].contains(&&*protocol)
            && ["", CONSUMER, STREAMS].contains(&&*listed.protocol_type)
        {
            let state = listed.group_state.unwrap_or_default();
            groups.push(Group { id: listed.group_id, protocol, state, ..Group::default() });
        }
    }
    for batch in groups.chunks_mut(GROUPS_PER_REQUEST) {
        let members = count_members(link, address, batch).await?;
        let request = CommitsRequest(batch.iter().map(|group| group.id.clone()).collect());
        let mut commits = link.send(address, &request).await?.0;
        for group in batch {
            let id = &group.id;
            let (code, committed) = commits.remove(id).ok_or_else(|| left_out("a group"))?;
            // It may have been deleted since it was listed.
            if code != ErrorCode::GroupIdNotFound {
                check(code, None, Acl::Group("Describe", id), || format!("read the commits of group {id}"))?;
            }
            group.members = members.get(id).copied();
            group.committed = committed;
        }
    }
    Ok(groups)
}

/// Each protocol has its own call: the classic one reports a healthy group of the other kind as dead.
async fn count_members(link: &Link, address: &str, groups: &[Group]) -> ClusterResult<BTreeMap<String, u32>> {
    let speaking = |protocol: &str| -> Vec<String> {
        groups.iter().filter(|group| group.protocol == protocol).map(|group| group.id.clone()).collect()
    };
    let (classic, consumer) = (speaking(CLASSIC), speaking(CONSUMER));
    let mut members = BTreeMap::new();
    if !classic.is_empty() {
        let request = DescribeGroupsRequest { groups: classic, include_authorized_operations: false };
        let described = link.send(address, &request).await?.groups.into_iter();
        let described = described.filter(|group| group.error_code.is_ok() && group.group_state != "Dead");
        members.extend(described.map(|group| (group.group_id, group.members.len() as u32)));
    }
    if !consumer.is_empty() {
        let described =
            link.send(address, &ConsumerGroupDescribeRequest::new(consumer)).await?.groups.into_iter();
        let described = described.filter(|group| group.error_code.is_ok());
        members.extend(described.map(|group| (group.group_id, group.members.len() as u32)));
    }
    Ok(members)
}
