//! Moves a broker's leaders away for a restart, and gives them back.
//!
//! Kafka elects only a partition's first replica, and keeps the leader when a list is reordered. So each list is
//! reordered, its election is held, and the list is put back, all in one change. However a run ends, it leaves no
//! list reordered.

use std::collections::BTreeSet;

use async_trait::async_trait;
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{
    BrokerId, ClusterResult, GrantKind, Mark, Outcomes, PROBE_TOPIC, Partition, PartitionId, Replicas, Scope,
};
use kastellan_records::{Action, ActionKind, Part, Target};
use serde::{Deserialize, Serialize};

use crate::gate::{Admitted, Batch, Change, Entry, Gate, LATE, Need, Request, Sight, Upkeep, Verdict, Wire};
use crate::journal::unjournaled;
use crate::runs::{ActiveRun, json_part, read_part};
use crate::{Runner, moves, nodes, since};

/// So that clients do not all look for new leaders at once.
const ELECTIONS_AT_ONCE: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Way {
    #[serde(rename = "moved away")]
    Away,
    #[serde(rename = "given back")]
    Back,
    /// Ends a move that was interrupted.
    #[serde(rename = "replica order restored")]
    Repair,
}

#[derive(Clone, Serialize, Deserialize)]
struct Election {
    partition: PartitionId,
    usual: Replicas,
    /// With the new leader first.
    meanwhile: Replicas,
}

impl Election {
    fn of(partition: PartitionId, now: &Partition, leader: BrokerId) -> Self {
        let rest = now.replicas.iter().copied().filter(|&id| id != leader);
        Self {
            partition,
            usual: now.replicas.clone(),
            meanwhile: std::iter::once(leader).chain(rest).collect(),
        }
    }

    fn reorders(&self) -> bool {
        self.usual != self.meanwhile
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Leaders {
    broker: BrokerId,
    way: Way,
    elections: Vec<Election>,
    /// How many of them have been held.
    #[serde(skip)]
    pub moved: usize,
}

impl Leaders {
    pub fn away(broker: BrokerId) -> Self {
        Self { broker, way: Way::Away, elections: Vec::new(), moved: 0 }
    }

    pub fn back(broker: BrokerId) -> Self {
        Self { way: Way::Back, ..Self::away(broker) }
    }

    async fn hold_elections(&mut self, wire: &Wire<'_>) -> ClusterResult<()> {
        for elections in self.elections.chunks(ELECTIONS_AT_ONCE) {
            let reordered = || elections.iter().filter(|it| it.reorders());
            let mut outcomes = Vec::new();
            if reordered().next().is_some() {
                let lists: Vec<_> =
                    reordered().map(|it| (it.partition.clone(), it.meanwhile.clone())).collect();
                outcomes = wire.kafka.reassign(&lists).await?;
            }
            // A list that Kafka refuses keeps its leader, until the broker's own shutdown moves it.
            let refused = reordered().zip(&outcomes).filter(|(_, outcome)| outcome.is_err());
            let refused: BTreeSet<_> = refused.map(|(it, _)| &it.partition).collect();
            let ids = elections.iter().map(|it| it.partition.clone()).filter(|id| !refused.contains(id));
            let elected = wire.kafka.elect(&ids.collect::<Vec<_>>()).await;
            restore(elections, wire).await?;
            self.moved += elected?.iter().filter(|outcome| outcome.is_ok()).count();
            outcomes
                .into_iter()
                .filter_map(Result::err)
                .find(|it| it.outcome_unknown())
                .map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}

/// The lists that are still reordered, each with its usual order.
async fn disordered(
    elections: &[Election],
    kafka: &dyn kastellan_model::Cluster,
) -> ClusterResult<Vec<(PartitionId, Replicas)>> {
    let reordered = elections.iter().filter(|it| it.reorders());
    let ids: Vec<_> = reordered.clone().map(|it| it.partition.clone()).collect();
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let metadata = kafka.metadata(Scope::Partitions(&ids)).await?;
    let stands =
        |it: &&Election| metadata.partition(&it.partition).is_some_and(|now| now.target() == it.meanwhile);
    Ok(reordered.filter(stands).map(|it| (it.partition.clone(), it.usual.clone())).collect())
}

async fn restore(elections: &[Election], wire: &Wire<'_>) -> ClusterResult<()> {
    let lists = disordered(elections, wire.kafka).await?;
    if lists.is_empty() { Ok(()) } else { wire.kafka.reassign(&lists).await?.into_iter().collect() }
}

/// Puts back the lists that an interrupted move has left reordered, and watches for a write that lands late.
pub(crate) async fn repair(runner: &Runner, run: &ActiveRun) -> HostResult<()> {
    if !run.status().reordered {
        return Ok(());
    }
    let began = run.repairing_since.get().unwrap_or(runner.now());
    run.repairing_since.set(began);
    let gate = Gate::enter(runner, &run.cluster).await?;
    let moved: Option<Leaders> =
        read_part(&*runner.journal, run.id, Part::Reordered).await.map_err(unjournaled)?;
    if let Some(moved) = moved
        && !disordered(&moved.elections, &*run.cluster.kafka()?).await?.is_empty()
    {
        let sent = gate.upkeep(Some(run), vec![Leaders { way: Way::Repair, ..moved }]).await?;
        // The action has Kafka's refusal, which no repeat would change.
        let unanswered = sent.into_iter().filter_map(|it| it.outcome.err()).find(|it| it.outcome_unknown());
        unanswered.map_or(Ok(()), Err)?;
    }
    if since(began, runner.now()) >= LATE {
        run.update(runner, Vec::new(), |status| status.reordered = false).await.map_err(unjournaled)?;
        run.repairing_since.clear();
    }
    Ok(())
}

impl Upkeep for Leaders {}

#[async_trait]
impl Request for Leaders {
    type Change = Self;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Any(GrantKind::Elect)]
    }

    async fn judge(&mut self, gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Verdict<Self>> {
        if run.status().reordered {
            return Err(HostError::new(ErrorCode::Busy, "an interrupted move of leaders is being settled"));
        }
        let metadata = gate.cluster.metadata(Scope::All).await?;
        let (broker, rules, marks) = (self.broker, run.guardrails(), gate.cluster.marks());
        let restarting = nodes::restarting(gate.runner, gate.cluster);
        let may_lead = |partition: &Partition, id: BrokerId| {
            partition.isr.contains(&id)
                && metadata.is_alive(id)
                && !restarting.contains(&id)
                && !marks.get(&id).is_some_and(|marks| marks.contains(&Mark::Demoted))
        };
        let heir = |it: &Partition| match self.way {
            // On some versions of Kafka, a reorder does not finish while a replica is out of sync.
            Way::Away if it.leader == Some(broker) && it.lagging().next().is_none() => {
                it.replicas.iter().copied().find(|&id| id != broker && may_lead(it, id))
            }
            Way::Back if it.leader != Some(broker) && it.replicas.first() == Some(&broker) => {
                may_lead(it, broker).then_some(broker)
            }
            _ => None,
        };
        let is_in_reach = |topic: &str| {
            topic != PROBE_TOPIC && run.spec.grants.covers(GrantKind::Elect, topic) && !rules.protects(topic)
        };
        let partitions = metadata.partitions().filter(|(id, it)| !it.is_moving() && is_in_reach(&id.topic));
        let elections: Vec<_> =
            partitions.filter_map(|(id, it)| Some(Election::of(id, it, heir(it)?))).collect();
        Ok(Vec::from_iter((!elections.is_empty()).then(|| Self { elections, ..self.clone() })).into())
    }

    async fn prepare(&mut self, admitted: &Admitted<'_>, verdict: &mut Verdict<Self>) -> HostResult<()> {
        let Admitted { gate, run } = admitted;
        // Taking the turn takes a while, in which the lists may have changed.
        if self.way == Way::Away && moves::keep_turn(gate, run).await? {
            *verdict = self.judge(gate, run).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Change for Leaders {
    fn entry(&self) -> Entry {
        let count = kastellan_input::text::count(self.elections.len(), "partition");
        Entry::new(ActionKind::Leaders, Target::Broker(self.broker), count, self.way)
    }

    fn read(action: &Action) -> Option<Self> {
        let Target::Broker(broker) = action.target else { return None };
        Some(Self { way: Way::deserialize(&action.after).ok()?, ..Self::away(broker) })
    }

    fn before_send(&mut self, _: u64, batch: &mut Batch<'_>) {
        if self.way == Way::Away {
            batch.write_for_run(|_, run| json_part(run.id, Part::Reordered, self));
            batch.edit_status(|status| status.reordered = true);
        }
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let mut outcomes = Vec::new();
        for change in changes {
            outcomes.push(match change.way {
                Way::Repair => restore(&change.elections, wire).await,
                Way::Away | Way::Back => change.hold_elections(wire).await,
            });
        }
        Ok(outcomes)
    }

    fn after_send(&self, outcome: &ClusterResult<()>, batch: &mut Batch<'_>) {
        if self.way == Way::Away && outcome.is_ok() {
            batch.edit_status(|status| status.reordered = false);
        }
    }

    /// It may have been made in part. The policy asks again for what is left.
    async fn is_applied(&self, _: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(None)
    }

    fn is_revertible(&self) -> bool {
        false
    }
}
