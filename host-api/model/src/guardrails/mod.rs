//! The rules that the host checks on every action. Each refuses only what makes matters worse, and none
//! shares code with a policy.

mod configs;
mod moves;

pub use configs::{deletes_data, judge_config};
pub use moves::{MoveFacts, MoveJudge};

use std::fmt::Display;

use crate::host::{ErrorCode, HostError, HostResult};
use crate::{BrokerId, Guardrail, Guardrails, Mark, Marks, Partition, PartitionId};

impl Guardrails {
    /// Refuses `subject` for the given cause, unless an operator has relaxed the rule.
    pub fn refuse(&self, rule: Guardrail, subject: impl Display, cause: impl Display) -> HostResult<()> {
        if self.relaxed.contains(&rule) {
            return Ok(());
        }
        let message = format!(
            "{subject}: {cause} (guardrail {rule}; an operator can set relax = [\"{rule}\"] on the job)"
        );
        Err(HostError::new(ErrorCode::Guardrail, message))
    }

    pub fn protects(&self, topic: &str) -> bool {
        !self.relaxed.contains(&Guardrail::ProtectedTopic) && self.protected_topics.matches(topic)
    }

    pub fn judge_topic(&self, topic: &str) -> HostResult<()> {
        if self.protects(topic) {
            self.refuse(Guardrail::ProtectedTopic, format_args!("topic {topic}"), "it is protected")?;
        }
        Ok(())
    }

    pub fn judge_election(&self, marks: &Marks, id: &PartitionId, partition: &Partition) -> HostResult<()> {
        self.judge_topic(&id.topic)?;
        match partition.replicas.first() {
            Some(&preferred) => self.judge_leader(marks, id, partition.leader, preferred),
            None => Ok(()),
        }
    }

    fn judge_leader(
        &self,
        marks: &Marks,
        id: &PartitionId,
        old: Option<BrokerId>,
        new: BrokerId,
    ) -> HostResult<()> {
        // A demoted leader is better than none, and no worse than another demoted one.
        if marked(marks, new, Mark::Demoted) && old.is_some_and(|old| !marked(marks, old, Mark::Demoted)) {
            self.refuse(Guardrail::Demoted, id, format_args!("broker {new} is demoted and may not lead"))?;
        }
        Ok(())
    }
}

fn marked(marks: &Marks, broker: BrokerId, mark: Mark) -> bool {
    marks.get(&broker).is_some_and(|marks| marks.contains(&mark))
}

/// No operator can relax this one: Kafka may go through with such a cancel, and lose data.
pub fn judge_cancel(id: &PartitionId, partition: &Partition) -> HostResult<()> {
    if partition.is_moving() && !partition.originals().iter().any(|broker| partition.isr.contains(broker)) {
        let message =
            format!("{id}: none of its original replicas is in sync, so cancelling its move could lose data");
        return Err(HostError::new(ErrorCode::Guardrail, message));
    }
    Ok(())
}
