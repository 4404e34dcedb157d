//! What the controller does: reassignments, elections, and in-sync sets as brokers die and return.

use std::sync::Arc;

use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, ConfigResource, Partition, PartitionId, Replicas, keys,
    show_brokers,
};

use crate::state::{Seconds, State, Timer};

/// How long the replicas of a broker that has returned take to be in sync.
const CATCH_UP: Seconds = 2.0;

impl State {
    /// The one way to change a partition: it ends a move that is complete, keeps a leader, and keeps disks,
    /// copies and indexes in step.
    pub fn change(&mut self, id: &PartitionId, edit: impl FnOnce(&mut Partition)) {
        let Ok((topic, at)) = self.find(id) else { return };
        let (serial, size_bytes) = (topic.serial, topic.logs[at].bytes_to_copy());
        let before = topic.layout.partitions[at].clone();
        let mut after = before.clone();
        edit(&mut after);
        if self.move_is_complete(&after) {
            after.replicas = after.target();
            after.adding.clear();
            after.removing.clear();
        }
        after.isr.retain(|broker| after.replicas.contains(broker));
        let can_lead = |broker: &BrokerId| after.isr.contains(broker) && self.is_alive(*broker);
        after.leader =
            after.leader.filter(can_lead).or_else(|| after.replicas.iter().copied().find(can_lead));
        if after.leader != before.leader {
            after.leader_epoch = after.leader_epoch.saturating_add(1);
        }

        for &broker in before.replicas.iter().filter(|broker| !after.replicas.contains(broker)) {
            self.delete_replica(id, broker, size_bytes);
        }
        self.index(id, &after);
        let added: Replicas =
            after.replicas.iter().copied().filter(|broker| !before.replicas.contains(broker)).collect();
        self.charge(id, -1.0);
        if let Some(topic) = self.topics.get_mut(&id.topic).filter(|_| after != before) {
            Arc::make_mut(&mut topic.layout).partitions[at] = after;
        }
        self.charge(id, 1.0);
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
        if self.rest.moves_wait_for_all_replicas || partition.removing.len() > partition.adding.len() {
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

    pub fn delete_replica(&mut self, id: &PartitionId, broker: BrokerId, size_bytes: f64) {
        self.abort_copy(id, broker, true);
        if !self.abort_copy(id, broker, false)
            && let Some(dir) = self.dir_of(id, broker)
        {
            self.grow_dir(dir, -size_bytes);
        }
        let replica = (id.clone(), broker);
        self.placed.remove(&replica);
        self.held_back.remove(&replica);
    }

    pub fn join_isr(&mut self, id: &PartitionId, broker: BrokerId) {
        self.change(id, |partition| {
            if !partition.isr.contains(&broker) {
                partition.isr.push(broker);
            }
        });
    }

    /// As KRaft does it: over a running move, the new one is worked out from the long list.
    pub fn reassign(&mut self, id: &PartitionId, target: &Replicas) -> ClusterResult<()> {
        let current = &self.partition(id)?.replicas;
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
            if self.node(*broker).is_none() {
                return refuse(format!("broker {broker} is not registered"));
            }
        }
        let without = |list: &Replicas, other: &Replicas| {
            let mut rest: Replicas = list.iter().copied().filter(|broker| !other.contains(broker)).collect();
            rest.sort_unstable();
            rest
        };
        let (adding, removing) = (without(target, current), without(current, target));
        self.change(id, |partition| {
            partition.replicas = target.iter().chain(&removing).copied().collect();
            if !adding.is_empty() {
                partition.adding = adding;
            }
            if !removing.is_empty() {
                partition.removing = removing;
            }
        });
        Ok(())
    }

    pub fn cancel(&mut self, id: &PartitionId) -> ClusterResult<()> {
        let partition = self.partition(id)?;
        if !partition.is_moving() {
            return Ok(());
        }
        let originals = partition.originals();
        let mut unclean_leader = None;
        if !originals.iter().any(|broker| partition.isr.contains(broker)) {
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
        if !partition.isr.contains(&preferred) || !self.is_alive(preferred) {
            return Err(ClusterError::Refused(format!(
                "the preferred replica of {id}, on broker {preferred}, is not in sync"
            )));
        }
        if partition.leader != Some(preferred) {
            self.change(id, |partition| partition.leader = Some(preferred));
        }
        Ok(())
    }

    pub fn set_log_dir(&mut self, id: &PartitionId, broker: BrokerId, path: &str) -> ClusterResult<()> {
        let (topic, at) = self.find(id)?;
        let (serial, holds_it) = (topic.serial, topic.layout.partitions[at].replicas.contains(&broker));
        let dirs = &self.nodes[self.live_node_index(broker)?].dirs;
        let wanted = |&dir: &usize| self.dirs[dir].path.trim_end_matches('/') == path.trim_end_matches('/');
        let Some(dir) = dirs.iter().copied().find(wanted).filter(|&dir| !self.dirs[dir].offline) else {
            return Err(ClusterError::Refused(format!("broker {broker} has no log directory {path} online")));
        };
        let under_way =
            |(of, on, future, copy): (&PartitionId, BrokerId, bool, &crate::copying::Transfer)| {
                future && of == id && on == broker && copy.dir == dir
            };
        if self.copying.all().any(under_way) {
            return Ok(());
        }
        self.abort_copy(id, broker, true);
        let partial = self.copying.replica(serial, id.partition, broker).map(|copy| copy.copied_bytes);
        if !holds_it {
            self.placed.insert((id.clone(), broker), dir);
        } else if self.dir_of(id, broker) != Some(dir) {
            match partial {
                Some(copied_bytes) => {
                    self.abort_copy(id, broker, false);
                    self.placed.insert((id.clone(), broker), dir);
                    self.start_replica_copy(id, broker, copied_bytes);
                }
                None => self.start_copy(id, broker, dir, true, 0.0),
            }
        }
        Ok(())
    }

    /// The last replica in sync stays in the set, so that it can lead again when it returns.
    pub fn kill(&mut self, broker: BrokerId) {
        let Ok(at) = self.live_node_index(broker) else { return };
        self.nodes[at].broker.alive = false;
        for id in self.partition_ids(|partition| partition.replicas.contains(&broker)) {
            self.change(&id, |partition| {
                if partition.isr.len() > 1 {
                    partition.isr.retain(|member| *member != broker);
                }
            });
        }
        self.elect_controller();
    }

    pub fn revive(&mut self, broker: BrokerId) -> ClusterResult<()> {
        let at = self.node_index(broker)?;
        self.nodes[at].broker.alive = true;
        for id in self.partition_ids(|partition| partition.replicas.contains(&broker)) {
            self.change(&id, |_| {});
        }
        self.set_timer(self.now + CATCH_UP, Timer::CatchUp);
        self.elect_controller();
        Ok(())
    }

    /// Puts each whole replica that nothing holds back in sync.
    pub fn catch_up(&mut self) {
        let mut joining = Vec::new();
        for id in self.out_of_sync.union(&self.moving) {
            let Ok((topic, at)) = self.find(id) else { continue };
            let partition = &topic.layout.partitions[at];
            let ready = partition.replicas.iter().filter(|&&broker| {
                partition.leader.is_some()
                    && !partition.isr.contains(&broker)
                    && self.is_alive(broker)
                    && !self.held_back.contains(&(id.clone(), broker))
                    && self.copying.replica(topic.serial, id.partition, broker).is_none()
            });
            joining.extend(ready.map(|&broker| (id.clone(), broker)));
        }
        joining.iter().for_each(|(id, broker)| self.join_isr(id, *broker));
    }

    /// Voters that are not brokers never die here.
    fn elect_controller(&mut self) {
        let Some(quorum) = &self.rest.quorum else { return };
        let is_up = |voter: &BrokerId| self.node(*voter).is_none_or(|node| node.broker.alive);
        let up: Vec<BrokerId> = quorum.voters.iter().copied().filter(is_up).collect();
        let has_majority = quorum.voters.is_empty() || up.len() * 2 > quorum.voters.len();
        let leader = quorum.leader.filter(is_up).or(up.first().copied()).filter(|_| has_majority);
        if let Some(quorum) = self.rest.quorum.as_mut().filter(|quorum| quorum.leader != leader) {
            quorum.leader = leader;
            quorum.epoch = quorum.epoch.saturating_add(1);
        }
    }
}
