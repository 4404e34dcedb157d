//! Gives a controller a vote in a dynamic quorum, or takes it away.

use async_trait::async_trait;
use kastellan_model::guardrails::{judge_new_voter, judge_voter_removal};
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{BrokerId, ClusterResult, ConfigResource, Endpoint, GrantKind, Outcomes, Scope, Voter};
use kastellan_records::{Action, ActionKind, Target};

use crate::gate::{Admitted, Change, Entry, Gate, Need, Request, Sight, Verdict, Wire};
use crate::runs::ActiveRun;
use crate::text::some_of;
use crate::{moves, nodes};

const ROLES: &str = "process.roles";

#[derive(Clone)]
pub(crate) struct SetVoter {
    id: BrokerId,
    /// `None` takes its vote away.
    endpoints: Option<Vec<Endpoint>>,
    /// From the judging.
    member: Option<Voter>,
}

impl SetVoter {
    pub fn new(id: BrokerId, endpoints: Option<Vec<Endpoint>>) -> Self {
        Self { id, endpoints, member: None }
    }

    /// Every broker is an observer too, and Kafka would give one a vote that it can never cast.
    async fn check_roles(&self, gate: &Gate<'_>) -> HostResult<()> {
        if gate.cluster.all_brokers(Scope::All).await?.broker(self.id).is_none() {
            return Ok(());
        }
        let answers = gate.cluster.kafka()?.configs(&[ConfigResource::Broker(self.id)], &[ROLES]).await?;
        let configs = answers.into_iter().next().transpose()?.unwrap_or_default();
        if configs.value(ROLES).is_some_and(|roles| roles.contains("controller")) {
            return Ok(());
        }
        let message =
            format!("adding voter {}: it is a broker, and controller is not in its {ROLES}", self.id);
        Err(HostError::new(ErrorCode::Guardrail, message))
    }
}

#[async_trait]
impl Request for SetVoter {
    type Change = Self;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Any(GrantKind::Voters)]
    }

    async fn judge(&mut self, gate: &Gate<'_>, _: &ActiveRun) -> HostResult<Verdict<Self>> {
        let restarting = nodes::restarting(gate.runner, gate.cluster);
        if !restarting.is_empty() {
            let message = format!("waiting for the restart of node {}", some_of(restarting));
            return Err(HostError::new(ErrorCode::Busy, message));
        }
        let quorum = gate.cluster.kafka()?.quorum().await?;
        let member = match (&self.endpoints, quorum.voter(self.id)) {
            (Some(_), Some(_)) | (None, None) => return Ok(Vec::new().into()),
            (Some(endpoints), None) => {
                let observer = judge_new_voter(&quorum, self.id, endpoints)?;
                self.check_roles(gate).await.map(|()| observer)?
            }
            (None, Some(voter)) => judge_voter_removal(&quorum, voter).map(|()| voter)?,
        };
        Ok(vec![Self { member: Some(member.clone()), ..self.clone() }].into())
    }

    async fn prepare(&mut self, admitted: &Admitted<'_>, verdict: &mut Verdict<Self>) -> HostResult<()> {
        // Taking the turn takes a while, in which a voter may have failed.
        if moves::keep_turn(admitted.gate, admitted.run).await? {
            *verdict = self.judge(admitted.gate, admitted.run).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Change for SetVoter {
    fn entry(&self) -> Entry {
        let target = Target::Controller(self.id);
        match &self.endpoints {
            Some(endpoints) => Entry::new(ActionKind::Voter, target, "observer", endpoints),
            None => Entry::new(ActionKind::Voter, target, "voter", "removed"),
        }
    }

    fn read(action: &Action) -> Option<Self> {
        let Target::Controller(id) = action.target else { return None };
        Some(Self::new(id, serde_json::from_value(action.after.clone()).ok()))
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let mut outcomes = Vec::new();
        for Self { endpoints, member, .. } in changes {
            let Some(member) = member else { continue };
            outcomes.push(match endpoints {
                Some(endpoints) => wire.kafka.add_voter(member, endpoints).await,
                None => wire.kafka.remove_voter(member).await,
            });
        }
        Ok(outcomes)
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        let quorum = sight.cluster.kafka()?.quorum().await?;
        Ok(Some(quorum.voter(self.id).is_some() == self.endpoints.is_some()))
    }

    /// The way back has an order of its own, which a run with the former voters finds.
    fn is_revertible(&self) -> bool {
        false
    }
}
