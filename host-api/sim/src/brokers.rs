//! Brokers and controllers as they die, return and are unregistered.

use kastellan_model::{BrokerId, ClusterError, ClusterResult, Quorum, Voter};

use crate::snapshot::ReadError;
use crate::state::{Seconds, State, Timer};

/// How long the replicas of a broker that has returned take to be in sync.
const CATCH_UP: Seconds = 2.0;

impl State {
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

    fn needs_kraft(&self, action: &str) -> ClusterResult<()> {
        if self.rest.zookeeper {
            return Err(ClusterError::Unsupported(format!(
                "cannot {action}: the cluster is in ZooKeeper mode"
            )));
        }
        Ok(())
    }

    pub fn quorum(&self) -> ClusterResult<Quorum> {
        self.needs_kraft("describe the controller quorum")?;
        let missing = || ReadError::replay(self.rest.quorum_error.as_ref(), "quorum");
        let quorum = self.rest.quorum.as_ref().ok_or_else(missing)?;
        let voter = |&id: &BrokerId| {
            let up = self.voter_is_up(id);
            Voter { id, caught_up: (!up || !quorum.caught_up_unknown.contains(&id)).then_some(up) }
        };
        let mut voters: Vec<Voter> = quorum.voters.iter().map(voter).collect();
        voters.sort_by_key(|voter| voter.id);
        Ok(Quorum { leader: quorum.leader, epoch: quorum.epoch, voters })
    }

    pub fn set_caught_up(&mut self, voter: BrokerId, caught_up: bool) -> ClusterResult<()> {
        if !self.quorum()?.voters.iter().any(|it| it.id == voter) {
            return Err(ClusterError::NotFound(format!("{voter} is not a voter of the controller quorum")));
        }
        self.note_voter(voter, caught_up);
        Ok(())
    }

    fn note_voter(&mut self, voter: BrokerId, caught_up: bool) {
        if let Some(quorum) = &mut self.rest.quorum {
            quorum.caught_up_unknown.retain(|id| *id != voter);
            quorum.lagging.retain(|id| *id != voter);
            quorum.lagging.extend((!caught_up).then_some(voter));
        }
        self.elect_controller();
    }

    fn voter_is_up(&self, voter: BrokerId) -> bool {
        self.node(voter).is_none_or(|node| node.broker.alive)
            && self.rest.quorum.as_ref().is_some_and(|quorum| !quorum.lagging.contains(&voter))
    }

    fn elect_controller(&mut self) {
        let Some(quorum) = &self.rest.quorum else { return };
        let is_up = |voter: &BrokerId| self.voter_is_up(*voter);
        let up: Vec<BrokerId> = quorum.voters.iter().copied().filter(is_up).collect();
        let has_majority = quorum.voters.is_empty() || up.len() * 2 > quorum.voters.len();
        let leader = quorum.leader.filter(is_up).or(up.first().copied()).filter(|_| has_majority);
        if let Some(quorum) = self.rest.quorum.as_mut().filter(|quorum| quorum.leader != leader) {
            quorum.leader = leader;
            quorum.epoch = quorum.epoch.saturating_add(1);
        }
    }
}
