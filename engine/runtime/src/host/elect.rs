//! Preferred elections.

use kastellan_model::host::{ErrorCode, HostError, HostResult, Refusals};
use kastellan_model::{GrantKind, PartitionId, Scope};
use kastellan_records::{ActionKind, Target};
use serde_json::json;

use super::StepHost;
use crate::actions::Intent;

impl StepHost {
    pub(super) async fn elect_preferred(&self, mut ids: Vec<PartitionId>) -> HostResult<Refusals> {
        ids.sort();
        ids.dedup();
        self.granted(GrantKind::Elect, ids.iter().map(|id| &*id.topic))?;
        let acting = self.begin_change().await?;
        let metadata = self.run.cluster.metadata(Scope::Partitions(&ids)).await?;
        let (rules, marks) = (self.guardrails(), self.run.cluster.state().record.marks.clone());
        let (mut refusals, mut intents, mut needed) = (Refusals::new(), Vec::new(), Vec::new());
        for id in ids {
            let Some(partition) = metadata.partition(&id) else {
                refusals.push((
                    id.clone(),
                    HostError::new(ErrorCode::NotFound, format!("{id}: there is no such partition")),
                ));
                continue;
            };
            let preferred = partition.replicas.first().copied();
            if partition.leader == preferred {
                continue;
            }
            if let Err(error) = rules.judge_election(&marks, &id, partition) {
                refusals.push((id, error));
                continue;
            }
            let (before, after) = (json!(partition.leader), json!(preferred));
            intents.push(Intent {
                kind: ActionKind::Elect,
                target: Target::Partition(id.clone()),
                before,
                after,
            });
            needed.push(id);
        }
        if !needed.is_empty() {
            self.approved(&intents).await?;
            let outcomes =
                acting.perform(&self.run, intents, self.run.cluster.kafka()?.elect(&needed)).await?;
            refusals.extend(
                needed
                    .into_iter()
                    .zip(outcomes)
                    .filter_map(|(id, outcome)| Some((id, outcome.err()?.into()))),
            );
        }
        Ok(refusals)
    }
}
