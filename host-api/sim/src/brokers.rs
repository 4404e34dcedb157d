//! Brokers as they die, return and are unregistered.

use kastellan_model::{BrokerId, ClusterResult};

use crate::state::{Seconds, State, Timer};

/// How long the replicas of a broker that has returned take to be in sync.
const CATCH_UP: Seconds = 2.0;

/// How long a node that is restarted stays away.
const RESTART: Seconds = 30.0;

impl State {
    /// Takes a broker or a dedicated controller.
    pub fn restart(&mut self, node: BrokerId) -> ClusterResult<()> {
        match self.node(node) {
            Some(_) => self.kill(node),
            None => self.set_caught_up(node, false)?,
        }
        self.set_timer(self.now + RESTART, Timer::Return(node));
        Ok(())
    }

    pub fn end_restart(&mut self, node: BrokerId) {
        if self.revive(node).is_err() {
            self.note_voter(node, true);
        }
    }

    pub fn kill(&mut self, broker: BrokerId) {
        let Ok(at) = self.live_node_index(broker) else { return };
        self.nodes[at].broker.alive = false;
        // A broker keeps these only in memory.
        self.asked_dirs.retain(|(_, on), _| *on != broker);
        self.review_replicas(broker);
        self.elect_controller();
    }

    pub fn revive(&mut self, broker: BrokerId) -> ClusterResult<()> {
        let at = self.node_index(broker)?;
        self.nodes[at].broker.alive = true;
        self.nodes[at].registered = true;
        self.review_replicas(broker);
        self.catch_up_soon();
        self.note_voter(broker, true);
        Ok(())
    }

    /// The broker stays in the replica lists that name it.
    pub fn unregister(&mut self, broker: BrokerId) -> ClusterResult<()> {
        self.needs_kraft("unregister a broker")?;
        self.kill(broker);
        if let Ok(at) = self.node_index(broker) {
            self.nodes[at].registered = false;
        }
        Ok(())
    }

    /// Call after any of the broker's replicas may have gone offline, or come back.
    pub fn review_replicas(&mut self, broker: BrokerId) {
        for id in self.partition_ids(|partition| partition.replicas.contains(&broker)) {
            self.change(&id, |_| {});
        }
    }

    pub fn catch_up_soon(&mut self) {
        self.set_timer(self.now + CATCH_UP, Timer::CatchUp);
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
                    && !partition.offline.contains(&broker)
                    && !self.held_back.contains(&(id.clone(), broker))
                    && self.copying.replica(topic.serial, id.partition, broker).is_none()
            });
            joining.extend(ready.map(|&broker| (id.clone(), broker)));
        }
        joining.iter().for_each(|(id, broker)| self.join_isr(id, *broker));
    }
}
