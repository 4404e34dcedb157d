//! Reads every group that reads records, from each coordinator in bulk.

mod commits;
mod members;
mod positions;

use std::collections::{BTreeMap, BTreeSet};

use kastellan_model::{BrokerId, ClusterError, ClusterResult, Group, Partition};
use krafka::__private::protocol::{DescribeClusterRequest, ListGroupsRequest};

use super::metadata;
use crate::link::{Acl, BROKER_ENDPOINTS, Link, check, each_broker};

const GROUPS_PER_REQUEST: usize = 200;
/// The leader of each of its partitions coordinates a share of the groups.
const OFFSETS_TOPIC: &str = "__consumer_offsets";
const ACTION: &str = "list every group";

/// A group's protocol, which decides the calls that describe it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Classic,
    Consumer,
    Streams,
    Share,
    /// Of a Kafka that is newer than this code.
    Unknown,
}

impl Kind {
    fn named(protocol: &str) -> Self {
        match protocol {
            "classic" => Self::Classic,
            "consumer" => Self::Consumer,
            "streams" => Self::Streams,
            "share" => Self::Share,
            _ => Self::Unknown,
        }
    }
}

pub async fn read(link: &Link) -> ClusterResult<Vec<Group>> {
    link.read(|view| async move {
        may_list_all(link, &view.home).await?;
        let shares = offsets_partitions(link, &view.home).await?;
        let mut listed = BTreeSet::new();
        let mut groups = BTreeMap::new();
        for (_, found) in each_broker(&view, |broker, address| coordinated_by(link, broker, address)).await {
            let found = found?;
            listed.extend(found.partitions);
            groups.extend(found.groups.into_iter().map(|group| (group.id.clone(), group)));
        }
        // The groups of a partition that has no leader, or is changing it, are on no broker's list.
        if let Some(Partition { index, .. }) = shares.iter().find(|share| !listed.contains(&share.index)) {
            return Err(ClusterError::Unreachable(format!(
                "cannot {ACTION}: {OFFSETS_TOPIC}-{index} has no leader"
            )));
        }
        Ok(groups.into_values().collect())
    })
    .await
}

/// Without Describe on the cluster, Kafka lists only the groups that the user may describe, with no error.
async fn may_list_all(link: &Link, address: &str) -> ClusterResult<()> {
    const DESCRIBE: i32 = 1 << 8;
    let acl = Acl::Cluster("Describe");
    let request = DescribeClusterRequest {
        include_cluster_authorized_operations: true,
        endpoint_type: BROKER_ENDPOINTS,
        include_fenced_brokers: false,
    };
    let answer = link.send(address, &request).await?;
    check(answer.error_code, answer.error_message.as_deref(), acl, || ACTION.into())?;
    if answer.cluster_authorized_operations & DESCRIBE == 0 {
        return Err(acl.missing(ACTION));
    }
    Ok(())
}

/// None until the cluster has had a group.
async fn offsets_partitions(link: &Link, address: &str) -> ClusterResult<Vec<Partition>> {
    let known = metadata::ask(link, address, Some(&BTreeSet::from([OFFSETS_TOPIC]))).await?;
    Ok(known.topic(OFFSETS_TOPIC).map(|topic| topic.partitions.clone()).unwrap_or_default())
}

struct Coordinated {
    /// The partitions of the offsets topic that the broker led all the while it listed its groups.
    partitions: Vec<i32>,
    groups: Vec<Group>,
}

async fn coordinated_by(link: &Link, broker: BrokerId, address: &str) -> ClusterResult<Coordinated> {
    let led = || async {
        let all = offsets_partitions(link, address).await?.into_iter();
        let own = all.filter(|partition| partition.leader == Some(broker));
        ClusterResult::Ok(
            own.map(|partition| (partition.index, partition.leader_epoch)).collect::<BTreeSet<_>>(),
        )
    };
    let before = led().await?;
    let request = ListGroupsRequest { states_filter: Vec::new(), types_filter: Vec::new() };
    let answer = link.send(address, &request).await?;
    check(answer.error_code, None, Acl::Cluster("Describe"), || {
        format!("list the groups on broker {broker}")
    })?;
    let partitions = led().await?.intersection(&before).map(|(index, _)| *index).collect();

    let mut by_kind: BTreeMap<Kind, Vec<Group>> = BTreeMap::new();
    let mut foreign = BTreeSet::new();
    for listed in answer.groups {
        let protocol = listed.group_type.filter(|kind| !kind.is_empty());
        let protocol = protocol.map_or("classic".to_owned(), |kind| kind.to_ascii_lowercase());
        let kind = Kind::named(&protocol);
        // A group that only ever committed has no protocol type.
        if kind == Kind::Classic && !["", "consumer"].contains(&&*listed.protocol_type) {
            foreign.insert(listed.group_id.clone());
        }
        let state = listed.group_state.unwrap_or_default();
        by_kind.entry(kind).or_default().push(Group {
            id: listed.group_id,
            protocol,
            state,
            ..Group::default()
        });
    }
    let mut groups = Vec::new();
    for (kind, mut found) in by_kind {
        for batch in found.chunks_mut(GROUPS_PER_REQUEST) {
            members::add(link, address, kind, batch).await?;
            positions::add(link, address, kind, batch).await?;
        }
        groups.append(&mut found);
    }
    // Connect's workers and schema registries form groups too, and read nothing through them.
    groups.retain(|group| !group.committed.is_empty() || !foreign.contains(&group.id));
    Ok(Coordinated { partitions, groups })
}
