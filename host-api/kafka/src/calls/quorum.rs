//! Reads who leads the KRaft controllers, and which of them keep up.

use std::time::Duration;

use kastellan_model::{BrokerId, ClusterResult, Endpoint, Quorum, Voter};
use krafka::__private::protocol::{
    DescribeQuorumPartitionRequest, DescribeQuorumRequest, DescribeQuorumTopicRequest, QuorumNode,
    QuorumReplicaState,
};

use super::{left_out, needs_kraft};
use crate::link::{Acl, Link, check, printable};

/// The default of `controller.quorum.fetch.timeout.ms`, which brokers do not show.
const MOST_LAG_MS: i64 = 2_000;

pub async fn read(link: &Link) -> ClusterResult<Quorum> {
    const ACTION: &str = "describe the controller quorum";
    let request = &DescribeQuorumRequest {
        topics: vec![DescribeQuorumTopicRequest {
            topic_name: "__cluster_metadata".into(),
            partitions: vec![DescribeQuorumPartitionRequest { partition_index: 0 }],
        }],
    };
    link.read(|view| async move {
        let checked = |code| check(code, None, Acl::Cluster("Describe"), || ACTION.into());
        let answer = async {
            let answer = link.send(&view.home, request).await?;
            checked(answer.error_code).map(|()| answer)
        };
        let answer = needs_kraft(link, &view.home, ACTION, answer.await).await?;
        let quorum = answer.topics.iter().flat_map(|topic| &topic.partitions).next();
        let quorum = quorum.ok_or_else(|| left_out("the controller quorum"))?;
        checked(quorum.error_code)?;
        let leader = quorum.current_voters.iter().find(|voter| voter.replica_id == quorum.leader_id);
        let members = |replicas: &[QuorumReplicaState], nodes: &[QuorumNode]| {
            let mut members: Vec<Voter> = replicas.iter().map(|it| member(it, nodes, leader)).collect();
            members.sort_unstable_by_key(|member| member.id);
            members
        };
        Ok(Quorum {
            leader: (quorum.leader_id >= 0).then_some(BrokerId(quorum.leader_id)),
            epoch: quorum.leader_epoch,
            voters: members(&quorum.current_voters, &answer.nodes),
            observers: members(&quorum.observers, &[]),
        })
    })
    .await
}

fn member(replica: &QuorumReplicaState, nodes: &[QuorumNode], leader: Option<&QuorumReplicaState>) -> Voter {
    let leader_ms = leader.map_or(-1, |leader| leader.last_caught_up_timestamp);
    let fetched_ms = Some(replica.last_fetch_timestamp).filter(|&at| at >= 0 && leader_ms >= 0);
    let listeners =
        nodes.iter().filter(|node| node.node_id == replica.replica_id).flat_map(|it| &it.listeners);
    Voter {
        id: BrokerId(replica.replica_id),
        caught_up: caught_up(replica.last_caught_up_timestamp, leader_ms),
        last_fetch: fetched_ms.map(|at| Duration::from_millis((leader_ms - at).try_into().unwrap_or(0))),
        lag: leader.and_then(|leader| lag(replica.log_end_offset, leader.log_end_offset)),
        directory: replica.replica_directory_id.filter(|id| *id != [0; 16]),
        endpoints: listeners
            .map(|it| Endpoint { listener: printable(&it.name), host: printable(&it.host), port: it.port })
            .collect(),
    }
}

/// Both times are by the leader's clock. A voter has none until it has caught up with this leader, and the
/// leader has none before Kafka 3.3.
fn caught_up(voter_ms: i64, leader_ms: i64) -> Option<bool> {
    (leader_ms >= 0).then(|| voter_ms >= 0 && leader_ms - voter_ms < MOST_LAG_MS)
}

/// Kafka gives -1 for a log end that it does not know.
fn lag(voter_end: i64, leader_end: i64) -> Option<u64> {
    (voter_end >= 0 && leader_end >= 0).then(|| (leader_end - voter_end).try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::{caught_up, lag};

    #[test]
    fn a_voter_that_the_leader_has_not_heard_from_has_no_known_lag() {
        assert_eq!([100, 93, -1].map(|end| lag(end, 100)), [Some(0), Some(7), None]);
    }

    #[test]
    fn a_voter_is_caught_up_within_two_seconds_of_the_leader() {
        let judged = [10_000, 8_001, 8_000, -1].map(|voter_ms| caught_up(voter_ms, 10_000));
        assert_eq!(judged, [true, true, false, false].map(Some));
        assert_eq!(caught_up(-1, -1), None);
    }
}
