//! What the controller does: reassignments and elections.

use std::sync::Arc;

use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, ConfigResource, Partition, PartitionId, Replicas, keys,
    show_brokers,
};

use crate::dirs::CORDONED_DIRS;
use crate::state::State;

impl State {
    /// The one way to change a partition: it ends a move that is complete, keeps a leader, and keeps disks,
    /// copies and indexes in step.
    pub fn change(&mut self, id: &PartitionId, edit: impl FnOnce(&mut Partition)) {
        let Ok((topic, at)) = self.find(id) else { return };
        let (serial, before) = (topic.serial, topic.layout.partitions[at].clone());
        let mut after = before.clone();
        edit(&mut after);
        if self.move_is_complete(&after) {
            after.replicas = after.target();
            after.adding.clear();
            after.removing.clear();
        }
        for &broker in before.replicas.iter().filter(|broker| !after.replicas.contains(broker)) {
            self.delete_replica(id, broker);
        }
        let added: Replicas =
            after.replicas.iter().copied().filter(|broker| !before.replicas.contains(broker)).collect();
        for &broker in &added {
            if let Some(dir) = self.dir_for_new_replica(id, broker) {
                self.place(id, dir);
            }
        }
        self.settle(&self.topics[&id.topic], &before, &mut after);
        self.index(id, &after);
        self.charge(id, -1.0);
        if let Some(topic) = self.topics.get_mut(&id.topic).filter(|_| after != before) {
            Arc::make_mut(&mut topic.layout).partitions[at] = after;
        }
        self.charge(id, 1.0);
        self.review_writes(&id.topic, Some(at));
        self.reroute(serial, Some(id.partition));
        added.into_iter().for_each(|broker| self.start_replica_copy(id, broker, 0.0));
    }

    /// No version of Kafka looks at `min.insync.replicas` here.
    fn move_is_complete(&self, partition: &Partition) -> bool {
        if !partition.is_moving() {
            return false;
        }
        let in_sync = |broker: &BrokerId| partition.isr.contains(broker);
        let target = partition.target();
        let waits_for_all = self.rest.moves_wait_for_all_replicas || self.rest.zookeeper;
        if waits_for_all || partition.removing.len() > partition.adding.len() {
            return target.iter().all(in_sync);
        }
        partition.adding.iter().all(|broker| in_sync(broker) && target.contains(broker))
            && target.iter().any(in_sync)
    }

    pub fn index(&mut self, id: &PartitionId, partition: &Partition) {
        let lags = partition.lagging().next().is_some();
        for (set, belongs) in [(&mut self.moving, partition.is_moving()), (&mut self.out_of_sync, lags)] {
            if belongs {
                set.insert(id.clone());
            } else {
                set.remove(id);
            }
        }
    }

    pub fn delete_replica(&mut self, id: &PartitionId, broker: BrokerId) {
        self.abort_copy(id, broker, true);
        let bytes = if self.abort_copy(id, broker, false) { 0.0 } else { self.replica_bytes(id, broker) };
        if let Some(dir) = self.unplace(id, broker) {
            self.grow_dir(dir, -bytes);
        }
        let replica = (id.clone(), broker);
        self.lacking.remove(&replica);
        self.lost.remove(&replica);
        self.held_back.remove(&replica);
    }

    pub fn join_isr(&mut self, id: &PartitionId, broker: BrokerId) {
        self.change(id, |partition| {
            if !partition.isr.contains(&broker) {
                partition.isr.push(broker);
            }
        });
    }

    /// Over a running move, KRaft works out the new one from the long list, and ZooKeeper from the original.
    pub fn reassign(&mut self, id: &PartitionId, target: &Replicas) -> ClusterResult<()> {
        let (partition, zookeeper) = (self.partition(id)?, self.rest.zookeeper);
        let current = &if zookeeper { partition.originals() } else { partition.replicas.clone() };
        let refuse = |cause: String| {
            Err(ClusterError::Refused(format!("cannot move {id} to {}: {cause}", show_brokers(target))))
        };
        if target.is_empty() {
            return refuse("the list is empty".to_owned());
        }
        for (at, broker) in target.iter().enumerate() {
            if target[..at].contains(broker) {
                return refuse(format!("it names broker {broker} twice"));
            }
            let Some(node) = self.node(*broker).filter(|node| node.registered || zookeeper) else {
                return refuse(format!("broker {broker} is not registered"));
            };
            if zookeeper && !node.broker.alive && !current.contains(broker) {
                return refuse(format!("broker {broker} is down"));
            }
            if self.is_cordoned(node) {
                return refuse(format!("all log directories of broker {broker} are in its {CORDONED_DIRS}"));
            }
        }
        let without = |list: &Replicas, other: &Replicas| {
            let mut rest: Replicas = list.iter().copied().filter(|broker| !other.contains(broker)).collect();
            if !zookeeper {
                rest.sort_unstable();
            }
            rest
        };
        let (adding, removing) = (without(target, current), without(current, target));
        self.change(id, |partition| {
            partition.replicas = target.iter().chain(&removing).copied().collect();
            if zookeeper || !adding.is_empty() {
                partition.adding = adding;
            }
            if zookeeper || !removing.is_empty() {
                partition.removing = removing;
            }
        });
        Ok(())
    }

    /// Drops the replicas being added, even those that have caught up, whatever that leaves of the ISR.
    pub fn cancel(&mut self, id: &PartitionId) -> ClusterResult<()> {
        let partition = self.partition(id)?;
        if !partition.is_moving() {
            return Ok(());
        }
        let originals = partition.originals();
        let mut unclean_leader = None;
        if !self.rest.zookeeper && !originals.iter().any(|broker| partition.isr.contains(broker)) {
            let configs = self.configs(&ConfigResource::Topic(id.topic.clone()), &[keys::UNCLEAN_ELECTION]);
            let allowed = configs.is_ok_and(|configs| configs.value(keys::UNCLEAN_ELECTION) == Some("true"));
            unclean_leader = originals.first().copied().filter(|_| allowed);
            if unclean_leader.is_none() {
                let originals = show_brokers(&originals);
                return Err(ClusterError::Refused(format!(
                    "cannot cancel the move of {id}: none of its original replicas {originals} is in sync"
                )));
            }
        }
        self.change(id, |partition| {
            partition.replicas = originals;
            partition.isr.extend(unclean_leader);
            partition.adding.clear();
            partition.removing.clear();
        });
        Ok(())
    }

    pub fn elect(&mut self, id: &PartitionId) -> ClusterResult<()> {
        let partition = self.partition(id)?;
        let Some(&preferred) = partition.replicas.first() else { return Ok(()) };
        if !partition.isr.contains(&preferred) || partition.offline.contains(&preferred) {
            return Err(ClusterError::Refused(format!(
                "the preferred replica of {id}, on broker {preferred}, is not in sync"
            )));
        }
        if partition.leader != Some(preferred) {
            self.change(id, |partition| partition.leader = Some(preferred));
        }
        Ok(())
    }
}
