//! Who may lead a partition, and whether it takes writes: the ISR, its minimum, and eligible leader replicas.

use std::sync::Arc;

use kastellan_model::{BrokerId, Partition, PartitionId, Replicas, keys};

use crate::state::{State, TopicState};

/// Kafka asks for no more replicas than there are, but counts those that are being added.
fn is_short(partition: &Partition, min_isr: usize) -> bool {
    partition.isr.len() < min_isr.min(partition.replicas.len())
}

fn takes_writes(partition: &Partition, min_isr: usize) -> bool {
    partition.leader.is_some() && !is_short(partition, min_isr)
}

impl State {
    fn configured_min_isr(&self, topic: &TopicState) -> usize {
        let layers = [&topic.configs, &self.rest.cluster_configs, &self.rest.topic_defaults];
        layers.iter().find_map(|values| values.get(keys::MIN_ISR)?.trim().parse().ok()).unwrap_or(1)
    }

    pub fn takes_writes(&self, topic: &TopicState, partition: &Partition) -> bool {
        takes_writes(partition, self.configured_min_isr(topic))
    }

    /// Call after anything changes that decides whether a partition, or any of a topic's, takes writes.
    pub fn review_writes(&mut self, name: &str, only: Option<usize>) {
        let Some(topic) = self.topics.get(name) else { return };
        let positions = only.map_or(0..topic.logs.len(), |at| at..at + 1);
        let min_isr = self.configured_min_isr(topic);
        let Some(topic) = self.topics.get_mut(name) else { return };
        for at in positions {
            let halted = !takes_writes(&topic.layout.partitions[at], min_isr);
            topic.logs[at].set_halted(halted, self.now);
            if halted {
                self.refused_writes.insert(topic.id(at));
            }
        }
    }

    /// Any write of `min.insync.replicas` does this, even of the same value.
    pub fn min_isr_written(&mut self, name: &str) {
        if let Some(topic) = self.topics.get_mut(name)
            && topic.layout.partitions.iter().any(|partition| !partition.eligible.is_empty())
        {
            Arc::make_mut(&mut topic.layout).partitions.iter_mut().for_each(|it| it.eligible.clear());
        }
        self.review_writes(name, None);
    }

    /// On a dead broker, or in a failed log directory.
    pub fn is_offline(&self, id: &PartitionId, broker: BrokerId) -> bool {
        !self.is_alive(broker)
            || self.dir_of(id, broker).is_some_and(|dir| self.dirs[dir].offline)
            || (!self.lost.is_empty() && self.lost.contains(&(id.clone(), broker)))
    }

    /// Works out who is offline, in sync, eligible and the leader, once a partition has been changed.
    pub fn settle(&self, topic: &TopicState, before: &Partition, after: &mut Partition) {
        let id = PartitionId::new(topic.layout.name.clone(), after.index);
        let replicas = after.replicas.clone();
        let those =
            |keep: &dyn Fn(&BrokerId) -> bool| replicas.iter().copied().filter(keep).collect::<Replicas>();
        after.offline = those(&|&broker| self.is_offline(&id, broker));
        after.isr.retain(|broker| replicas.contains(broker));
        for broker in after.offline.iter().filter(|broker| !before.offline.contains(broker)) {
            // Without ELR the last replica in sync stays in the set, so that it can lead again when it returns.
            if self.rest.elr || after.isr.len() > 1 {
                after.isr.retain(|member| member != broker);
            }
        }
        let had_all = |broker: &BrokerId| before.isr.contains(broker) || before.eligible.contains(broker);
        if self.rest.elr && after.isr.is_empty() {
            after.isr.extend(replicas.iter().copied().find(|it| had_all(it) && !after.offline.contains(it)));
        }
        let short = self.rest.elr && is_short(after, self.configured_min_isr(topic));
        after.eligible = those(&|broker| short && had_all(broker) && !after.isr.contains(broker));
        let can_lead = |broker: &BrokerId| after.isr.contains(broker) && !after.offline.contains(broker);
        after.leader = after.leader.filter(can_lead).or_else(|| replicas.iter().copied().find(can_lead));
        if after.leader != before.leader {
            after.leader_epoch = after.leader_epoch.saturating_add(1);
        }
    }
}
