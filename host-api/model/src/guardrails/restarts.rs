//! Judges whether nodes may be stopped.

use std::collections::{BTreeSet, HashMap};

use crate::host::{ErrorCode, HostError, HostResult};
use crate::{
    BrokerId, Guardrail, Guardrails, Hidden, Metadata, NodeState, Nodes, OWN_TOPICS, PROBE_TOPIC,
    PartitionId, TopicName, TopicPatterns, some_of,
};

/// The cluster as it was read just before.
pub struct StopFacts {
    pub nodes: Nodes,
    /// Of every partition.
    pub metadata: Metadata,
    pub min_isr: HashMap<TopicName, usize>,
    /// The nodes that a hook is restarting. They count as down, whatever Kafka says of them.
    pub restarting: BTreeSet<BrokerId>,
    /// The topics that may go offline, or stop taking writes, where that cannot be avoided.
    pub accepted: TopicPatterns,
}

/// The partitions that a stop would harm.
#[derive(Default)]
struct Harm {
    /// However healthy the cluster is.
    always_offline: Vec<PartitionId>,
    always_unwritable: Vec<PartitionId>,
    /// Only while other replicas are out of sync.
    unwritable: Vec<PartitionId>,
    weakened: Vec<PartitionId>,
    behind: BTreeSet<BrokerId>,
}

impl StopFacts {
    /// Refuses as `Guardrail` what no waiting can make safe, and as `Busy` what may be safe later.
    pub fn judge(&self, rules: &Guardrails, group: &[BrokerId]) -> HostResult<()> {
        if let Some(id) = group.iter().find(|id| !self.nodes.0.contains_key(id)) {
            let known = self.nodes.0.keys().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let message = format!("there is no broker or controller {id}; the nodes are {known}");
            return Err(HostError::new(ErrorCode::NotFound, message));
        }
        let (subject, harm) = (self.subject(group), self.harm(group));
        for (partitions, fate) in [
            (&harm.always_offline, "would go offline, having no other replica"),
            (
                &harm.always_unwritable,
                "would stop taking writes, needing every replica for min.insync.replicas",
            ),
        ] {
            if !partitions.is_empty() {
                let topics: BTreeSet<&str> = partitions.iter().map(|id| &*id.topic).collect();
                let cause = format!(
                    "{} {fate}. Add replicas, or accept it: list {} in the job's accept_offline, or pass \
                     --accept-offline",
                    some_of(partitions),
                    some_of(topics)
                );
                rules.refuse(Guardrail::Availability, &subject, cause)?;
            }
        }
        self.judge_quorum(rules, group, &subject)?;
        for node in group.iter().map(|id| &self.nodes.0[id]) {
            let busy = |cause| Err(HostError::new(ErrorCode::Busy, format!("{node} {cause}")));
            if self.restarting.contains(&node.id) {
                return busy("is being restarted already");
            } else if node.state == NodeState::Starting {
                return busy("is starting, or recovering its logs, which a restart would begin again");
            }
        }
        let behind = some_of(harm.behind.iter().map(|&id| self.nodes.name(id)));
        if !harm.unwritable.is_empty() {
            let cause = format!(
                "{} would stop taking writes while {behind} is out of sync",
                some_of(&harm.unwritable)
            );
            rules.delay(Guardrail::Availability, &subject, cause)?;
        }
        if !harm.weakened.is_empty() {
            let cause = format!("{behind} is out of sync for {}", some_of(&harm.weakened));
            rules.delay(Guardrail::InSync, &subject, cause)?;
        }
        Ok(())
    }

    /// Nothing is known of a hidden topic's other replicas.
    pub fn judge_hidden(&self, rules: &Guardrails, group: &[BrokerId], hidden: &Hidden) -> HostResult<()> {
        let is_at_risk = |broker| group.contains(&broker);
        let is_unread = group.iter().any(|id| hidden.unread.contains(id) && self.metadata.is_alive(*id));
        let topics = hidden.storage.topics.iter().filter(|(name, logs)| {
            !self.accepted.matches(name) && (is_unread || logs.iter().any(|log| is_at_risk(log.broker)))
        });
        let topics: BTreeSet<&TopicName> = topics.map(|(name, _)| name).collect();
        if topics.is_empty() {
            return Ok(());
        }
        let cause = format!(
            "topics that ACLs hide might go offline ({}); give Kastellan's user the ACLs Describe and \
             DescribeConfigs on every topic",
            some_of(topics)
        );
        rules.refuse(Guardrail::Availability, self.subject(group), cause)
    }

    fn subject(&self, group: &[BrokerId]) -> String {
        format!("restarting {}", some_of(group.iter().map(|&id| self.nodes.name(id))))
    }

    fn works(&self, id: BrokerId) -> bool {
        self.nodes.is_up(id) && !self.restarting.contains(&id)
    }

    /// Stopping any broker takes an active controller, which must move its leaders away.
    fn judge_quorum(&self, rules: &Guardrails, group: &[BrokerId], subject: &str) -> HostResult<()> {
        let voters: Vec<_> = self.nodes.0.values().filter(|node| node.is_voter).collect();
        let (all, others) = (voters.len(), voters.iter().filter(|voter| !group.contains(&voter.id)));
        let (left, behind): (Vec<BrokerId>, Vec<BrokerId>) =
            others.map(|voter| voter.id).partition(|&id| self.works(id));
        if all == 0 {
            Ok(())
        } else if (left.len() + behind.len()) * 2 <= all {
            let cause =
                format!("the controller quorum has too few voters ({all}) to keep a majority without it");
            rules.refuse(Guardrail::Quorum, subject, cause)
        } else if left.len() * 2 <= all {
            let cause = format!(
                "the controller quorum would have {} of its {all} voters, since {} is down or behind",
                left.len(),
                some_of(behind.iter().map(|&id| self.nodes.name(id)))
            );
            rules.delay(Guardrail::Quorum, subject, cause)
        } else if !voters.iter().any(|voter| voter.is_active) {
            rules.delay(Guardrail::Quorum, subject, "there is no active controller")
        } else {
            Ok(())
        }
    }

    /// Only a partition that loses an in-sync replica is harmed: a broker with a failed disk has to be stopped.
    fn harm(&self, group: &[BrokerId]) -> Harm {
        let mut harm = Harm::default();
        for topic in self.metadata.topics.iter().filter(|topic| &*topic.name != PROBE_TOPIC) {
            let configured = self.min_isr.get(&topic.name).copied().unwrap_or(1);
            let is_accepted = self.accepted.matches(&topic.name) || topic.name.starts_with(OWN_TOPICS);
            for partition in &topic.partitions {
                let in_sync = |id: &BrokerId| partition.isr.contains(id) && !partition.offline.contains(id);
                let stopped = group.iter().filter(|&id| in_sync(id) && self.metadata.is_alive(*id)).count();
                if stopped == 0 {
                    continue;
                }
                let id = || PartitionId::new(topic.name.clone(), partition.index);
                let others = partition.replicas.iter().filter(|id| !group.contains(id));
                let (left, behind): (Vec<BrokerId>, Vec<BrokerId>) =
                    others.partition(|&id| in_sync(id) && self.works(*id));
                let (needed, most) = (configured.min(partition.replicas.len()), left.len() + behind.len());
                // An accepted topic is excused only from what the stop of a single node cannot avoid.
                let is_excused = is_accepted && stopped == 1 && most < needed;
                match most {
                    _ if is_excused && behind.is_empty() => continue,
                    _ if is_excused => harm.weakened.push(id()),
                    0 => harm.always_offline.push(id()),
                    _ if most < needed && !partition.is_moving() => harm.always_unwritable.push(id()),
                    _ if left.len() < needed => harm.unwritable.push(id()),
                    _ if !behind.is_empty() || stopped > 1 => harm.weakened.push(id()),
                    _ => continue,
                }
                harm.behind.extend(behind);
                harm.behind.extend(group.iter().filter(|&id| stopped > 1 && in_sync(id)).skip(1));
            }
        }
        harm
    }
}
