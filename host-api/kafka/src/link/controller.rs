//! Gets a request to the controller, in KRaft and in ZooKeeper mode.

use kastellan_model::{ClusterError, ClusterResult};
use krafka::__private::protocol as wire;
use krafka::error::ErrorCode::NotController;

use super::{Link, Pauses, RETRY_TIME, Request, View};

/// A request that only the controller serves. Sending it to another broker changes nothing.
pub trait ControllerRequest: Request {
    /// Whether the answer says that it came to another broker.
    fn misdirected(answer: &Self::Response) -> bool;
}

impl Link {
    /// A KRaft broker forwards the request, and names a random broker as the controller, which may be a silent
    /// one. So the broker that has just answered is asked first, and the named one only if that one declines.
    pub async fn send_to_controller<R: ControllerRequest>(
        &self,
        view: &View,
        request: &R,
    ) -> ClusterResult<R::Response> {
        let mut answer = self.send(&view.home, request).await?;
        let mut pauses = Pauses::within(RETRY_TIME);
        while R::misdirected(&answer) {
            let view = self.locate().await?;
            if let Ok(controller) = view.address(view.controller) {
                answer = self.send(controller, request).await?;
            }
            if R::misdirected(&answer) && !pauses.next().await {
                return Err(ClusterError::Unreachable(format!(
                    "no broker takes a {:?} request as the controller; check that the cluster has one",
                    R::KEY
                )));
            }
        }
        Ok(answer)
    }
}

impl ControllerRequest for wire::AlterPartitionReassignmentsRequest {
    fn misdirected(answer: &Self::Response) -> bool {
        answer.error_code == NotController
    }
}

impl ControllerRequest for wire::ListPartitionReassignmentsRequest {
    fn misdirected(answer: &Self::Response) -> bool {
        answer.error_code == NotController
    }
}

impl ControllerRequest for wire::ElectLeadersRequest {
    fn misdirected(answer: &Self::Response) -> bool {
        let mut results = answer.replica_election_results.iter().flat_map(|topic| &topic.partition_results);
        answer.error_code == NotController || results.any(|result| result.error_code == NotController)
    }
}

impl ControllerRequest for wire::CreateTopicsRequest {
    fn misdirected(answer: &Self::Response) -> bool {
        answer.topics.iter().any(|topic| topic.error_code == NotController)
    }
}

impl ControllerRequest for wire::DeleteTopicsRequest {
    fn misdirected(answer: &Self::Response) -> bool {
        answer.responses.iter().any(|topic| topic.error_code == NotController)
    }
}
