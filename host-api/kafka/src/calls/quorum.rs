//! Reads who leads the KRaft controllers, and which of them keep up.

use kastellan_model::{BrokerId, ClusterResult, Quorum, Voter};
use krafka::__private::protocol::{
    DescribeQuorumPartitionRequest, DescribeQuorumRequest, DescribeQuorumTopicRequest,
};

use super::{left_out, needs_kraft};
use crate::link::{Acl, Link, check};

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
        let answer = link.send(&view.home, request).await.map_err(|error| needs_kraft(error, ACTION))?;
        checked(answer.error_code)?;
        let quorum = answer.topics.iter().flat_map(|topic| &topic.partitions).next();
        let quorum = quorum.ok_or_else(|| left_out("the controller quorum"))?;
        checked(quorum.error_code)?;
        let leader = quorum.current_voters.iter().find(|voter| voter.replica_id == quorum.leader_id);
        let leader_ms = leader.map_or(-1, |leader| leader.last_caught_up_timestamp);
        let voters = quorum.current_voters.iter().map(|voter| Voter {
            id: BrokerId(voter.replica_id),
            caught_up: caught_up(voter.last_caught_up_timestamp, leader_ms),
        });
        let mut voters: Vec<Voter> = voters.collect();
        voters.sort_unstable_by_key(|voter| voter.id);
        let leader = (quorum.leader_id >= 0).then_some(BrokerId(quorum.leader_id));
        Ok(Quorum { leader, epoch: quorum.leader_epoch, voters })
    })
    .await
}

/// Both times are by the leader's clock. A voter has none until it has caught up with this leader, and the
/// leader has none before Kafka 3.3.
fn caught_up(voter_ms: i64, leader_ms: i64) -> Option<bool> {
    (leader_ms >= 0).then(|| voter_ms >= 0 && leader_ms - voter_ms < MOST_LAG_MS)
}

#[cfg(test)]
mod tests {
    use super::caught_up;

    #[test]
    fn a_voter_is_caught_up_within_two_seconds_of_the_leader() {
        let judged = [10_000, 8_001, 8_000, -1].map(|voter_ms| caught_up(voter_ms, 10_000));
        assert_eq!(judged, [true, true, false, false].map(Some));
        assert_eq!(caught_up(-1, -1), None);
    }
}
