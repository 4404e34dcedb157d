//! Preferred elections.

use async_trait::async_trait;
use kastellan_model::host::HostResult;
use kastellan_model::{BrokerId, ClusterResult, GrantKind, Outcomes, Partition, PartitionId, Scope};
use kastellan_records::{Action, ActionKind, Target};

use super::{no_such_partition, values};
use crate::gate::{Change, Entry, Gate, Need, Request, Sight, Verdict, Wire};
use crate::runs::ActiveRun;

pub(crate) struct Elections(pub Vec<PartitionId>);

#[async_trait]
impl Request for Elections {
    type Change = Elect;

    fn needs(&self) -> Vec<Need<'_>> {
        Need::topics(GrantKind::Elect, self.0.iter().map(|id| &*id.topic))
    }

    async fn judge(&mut self, gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Verdict<Elect>> {
        self.0.sort();
        self.0.dedup();
        let metadata = gate.cluster.metadata(Scope::Partitions(&self.0)).await?;
        let (rules, marks) = (run.guardrails(), gate.cluster.marks());
        let mut verdict = Verdict::from(Vec::new());
        for id in self.0.drain(..) {
            let Some(partition) = metadata.partition(&id) else {
                verdict.refused.push((id.clone(), no_such_partition(&id)));
                continue;
            };
            let Some(change) = Elect::of(&id, partition) else { continue };
            match rules.judge_election(&marks, &id, partition) {
                Ok(()) => verdict.changes.push(change),
                Err(error) => verdict.refused.push((id, error)),
            }
        }
        Ok(verdict)
    }
}

pub(crate) struct Elect {
    pub partition: PartitionId,
    pub leader: Option<BrokerId>,
    pub preferred: Option<BrokerId>,
}

impl Elect {
    /// `None` if its preferred replica leads it already.
    pub fn of(id: &PartitionId, partition: &Partition) -> Option<Self> {
        let (leader, preferred) = (partition.leader, partition.replicas.first().copied());
        (leader != preferred).then(|| Self { partition: id.clone(), leader, preferred })
    }
}

#[async_trait]
impl Change for Elect {
    fn entry(&self) -> Entry {
        Entry::new(ActionKind::Elect, Target::Partition(self.partition.clone()), self.leader, self.preferred)
    }

    fn read(action: &Action) -> Option<Self> {
        let (leader, preferred) = values(action)?;
        Some(Self { partition: action.target.partition()?.clone(), leader, preferred })
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        wire.kafka.elect(&changes.iter().map(|it| it.partition.clone()).collect::<Vec<_>>()).await
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(Some(sight.metadata.partition(&self.partition).is_some_and(|now| now.leader == self.preferred)))
    }

    /// Kafka elects only a partition's first replica, so its leader follows the order of its replicas.
    fn is_revertible(&self) -> bool {
        false
    }
}
