//! The topic that the latency probe writes to, and the elections that give each broker a partition of it.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use kastellan_model::host::HostResult;
use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, GrantKind, Outcomes, PROBE_TOPIC, Replicas, Scope,
};
use kastellan_records::{Action, ActionKind, Target};

use super::elect::Elect;
use crate::gate::{self, Change, Consent, Entry, Gate, Need, Request, Sight, Stop, Verdict, Wire};
use crate::runs::ActiveRun;
use crate::{Runner, since};

/// A set-up that Kafka refuses would otherwise fill the journal, at one action for each step.
const SET_UP_AGAIN: Duration = Duration::from_secs(60);

/// Each live broker's slowest answer since the last call.
pub(crate) async fn latencies(
    runner: &Runner,
    run: &ActiveRun,
) -> Result<BTreeMap<BrokerId, Duration>, Stop> {
    gate::authorize(run, &SetUp.needs())?;
    // A run that is blocked goes on pacing its moves in flight, with the probe as it stands.
    let unblocked = gate::unblocked(runner, run);
    if !run.has_turn() {
        unblocked.clone()?;
    }
    gate::approved::<ProbeTopic>(runner, run, Vec::new()).await?;
    let mut refusal = None;
    if unblocked.is_ok() && run.probe_failed_at.get().is_none_or(|at| since(at, runner.now()) >= SET_UP_AGAIN)
    {
        let needs = run.cluster.kafka()?.probe_needs().await?;
        if needs.topic.is_some() || !needs.elections.is_empty() {
            refusal = gate::apply(runner, run, SetUp).await?.whole().err();
            refusal.as_ref().inspect(|_| run.probe_failed_at.set(runner.now()));
        }
    }
    match (run.cluster.line()?.produce_latency().await, refusal) {
        (Err(ClusterError::NotFound(_)), Some(refusal)) => Err(refusal.into()),
        (Err(ClusterError::NotFound(_)), None) if unblocked.is_err() => {
            Ok(unblocked.map(|()| BTreeMap::new())?)
        }
        (answer, _) => Ok(answer?),
    }
}

struct SetUp;

#[async_trait]
impl Request for SetUp {
    type Change = ProbeTopic;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Any(GrantKind::Throttle)]
    }

    async fn judge(&mut self, gate: &Gate<'_>, _: &ActiveRun) -> HostResult<Verdict<ProbeTopic>> {
        let needs = gate.cluster.kafka()?.probe_needs().await?;
        if let Some(assignment) = needs.topic {
            return Ok(vec![ProbeTopic::Make(assignment)].into());
        }
        let metadata = gate.cluster.metadata(Scope::Partitions(&needs.elections)).await?;
        let elections = metadata.partitions().filter_map(|(id, partition)| Elect::of(&id, partition));
        Ok(elections.map(ProbeTopic::Elect).collect::<Vec<_>>().into())
    }
}

pub(crate) enum ProbeTopic {
    /// In place of any earlier one, with a partition for each replica list.
    Make(Vec<Replicas>),
    Elect(Elect),
}

#[async_trait]
impl Change for ProbeTopic {
    fn entry(&self) -> Entry {
        let entry = match self {
            Self::Make(lists) => Entry::new(ActionKind::Probe, Target::Topic(PROBE_TOPIC.into()), (), lists),
            Self::Elect(election) => Entry { kind: ActionKind::Probe, ..election.entry() },
        };
        entry.because(Some("so that the latency probe can time every broker"))
    }

    fn read(action: &Action) -> Option<Self> {
        match action.target {
            Target::Topic(_) => serde_json::from_value(action.after.clone()).ok().map(Self::Make),
            _ => Elect::read(action).map(Self::Elect),
        }
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let mut outcomes = Vec::new();
        for change in changes {
            match change {
                Self::Make(lists) => outcomes.push(wire.kafka.make_probe_topic(lists).await),
                Self::Elect(it) => {
                    outcomes.extend(gate::each(Elect::send(std::slice::from_mut(it), wire).await, 1))
                }
            }
        }
        Ok(outcomes)
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        let lists = match self {
            Self::Make(lists) => lists,
            Self::Elect(election) => return election.is_applied(sight).await,
        };
        let metadata = sight.cluster.metadata(Scope::Topics(&[PROBE_TOPIC.into()])).await?;
        Ok(Some(metadata.partitions().map(|(_, partition)| &partition.replicas).eq(lists)))
    }

    /// It serves the pacing of moves, and touches no topic of a user's.
    fn consent(&self) -> Consent {
        Consent::Free
    }

    fn is_revertible(&self) -> bool {
        false
    }
}
