//! The rules that the host checks on every action. Each refuses only what makes matters worse, and none
//! shares code with a policy.

mod configs;
mod disks;
mod moves;
mod restarts;
mod voters;

pub use configs::{deletes_data, judge_config, why_min_isr_is_fixed};
pub use moves::{MoveFacts, MoveJudge};
pub use restarts::StopFacts;
pub use voters::{judge_new_voter, judge_voter_removal};

use std::fmt::Display;

use crate::host::{ErrorCode, HostError, HostResult};
use crate::{BrokerId, Guardrail, Guardrails, Mark, Marks, Partition, PartitionId, show_brokers};

impl Guardrails {
    /// Refuses `subject` for the given cause, unless an operator has relaxed the rule.
    pub fn refuse(&self, rule: Guardrail, subject: impl Display, cause: impl Display) -> HostResult<()> {
        if self.relaxed.contains(&rule) {
            return Ok(());
        }
        let message = format!(
            "{subject}: {cause} (guardrail {rule}; to accept the risk, use --relax {rule}, or relax in a job)"
        );
        Err(HostError::new(ErrorCode::Guardrail, message))
    }

    /// As [`refuse`](Self::refuse), for a cause that passes by itself.
    fn delay(&self, rule: Guardrail, subject: impl Display, cause: impl Display) -> HostResult<()> {
        self.refuse(rule, subject, cause).map_err(|error| HostError::new(ErrorCode::Busy, error.message))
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

/// No operator can relax this one: Kafka may go through with such a cancel, and lose data or refuse writes.
/// `min_isr` is the topic's `min.insync.replicas`.
pub fn judge_cancel(id: &PartitionId, partition: &Partition, min_isr: usize) -> HostResult<()> {
    let refuse = |cause: &str| Err(HostError::new(ErrorCode::Guardrail, format!("{id}: {cause}")));
    let left = partition.isr.iter().filter(|broker| !partition.adding.contains(broker)).count();
    let takes_writes = partition.isr.len() >= min_isr.min(partition.replicas.len());
    if partition.is_moving() && left == 0 {
        return refuse("none of its original replicas is in sync, so cancelling its move could lose data");
    }
    if takes_writes && left < partition.min_isr(min_isr) {
        return refuse(&format!(
            "cancelling its move would stop its writes: {left} replicas would stay in sync, min.insync.replicas is \
             {min_isr}, and its replicas on {} have not caught up",
            show_brokers(&partition.lagging().collect::<Vec<_>>())
        ));
    }
    Ok(())
}
