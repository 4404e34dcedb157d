//! The controller quorum: its voters, its leader and the format of its log.

use std::time::Duration;

use kastellan_model::{BrokerId, ClusterError, ClusterResult, Endpoint, MetadataVersion, Quorum, Voter};

use crate::snapshot::{self, ReadError};
use crate::state::State;

impl State {
    pub fn needs_kraft(&self, action: &str) -> ClusterResult<()> {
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
        let member = |id: BrokerId, up: bool, directory: Option<u8>| Voter {
            id,
            caught_up: (!up || !quorum.caught_up_unknown.contains(&id)).then_some(up),
            last_fetch: up.then_some(Duration::ZERO),
            lag: None,
            directory: directory.map(|byte| [byte; 16]),
            endpoints: Vec::new(),
        };
        let voter = |&id: &BrokerId| Voter {
            endpoints: quorum.endpoints.get(&id.to_string()).cloned().unwrap_or_default(),
            ..member(id, self.voter_is_up(id), quorum.dynamic.then_some(1))
        };
        let observer = |&id: &BrokerId| member(id, self.node(id).is_none_or(|it| it.broker.alive), Some(2));
        let sorted = |mut members: Vec<Voter>| {
            members.sort_by_key(|member| member.id);
            members
        };
        Ok(Quorum {
            leader: quorum.leader,
            epoch: quorum.epoch,
            voters: sorted(quorum.voters.iter().map(voter).collect()),
            observers: sorted(quorum.observers.iter().map(observer).collect()),
        })
    }

    fn dynamic_quorum(&mut self) -> ClusterResult<&mut snapshot::Quorum> {
        let quorum = self.rest.quorum.as_mut().filter(|quorum| quorum.dynamic);
        quorum.ok_or_else(|| ClusterError::Unsupported("the quorum is static".to_owned()))
    }

    pub fn add_voter(&mut self, id: BrokerId, endpoints: &[Endpoint]) -> ClusterResult<()> {
        let quorum = self.dynamic_quorum()?;
        if quorum.voters.contains(&id) || !quorum.observers.contains(&id) {
            return Err(ClusterError::Refused(format!("{id} is a voter already, or is no observer")));
        }
        quorum.observers.retain(|observer| *observer != id);
        quorum.voters.push(id);
        quorum.endpoints.insert(id.to_string(), endpoints.to_vec());
        self.note_voter(id, true);
        Ok(())
    }

    /// One that is running goes on as an observer.
    pub fn remove_voter(&mut self, id: BrokerId) -> ClusterResult<()> {
        let is_up = self.voter_is_up(id);
        let quorum = self.dynamic_quorum()?;
        if !quorum.voters.contains(&id) {
            return Err(ClusterError::Refused(format!("{id} is not a voter")));
        }
        quorum.voters.retain(|voter| *voter != id);
        quorum.observers.extend(is_up.then_some(id));
        quorum.endpoints.remove(&id.to_string());
        quorum.leader.take_if(|leader| *leader == id);
        self.note_voter(id, true);
        Ok(())
    }

    pub fn metadata_version(&self) -> ClusterResult<MetadataVersion> {
        self.needs_kraft("read metadata.version")?;
        self.rest.metadata_version.ok_or_else(|| ReadError::replay(None, "metadata_version"))
    }

    pub fn finalize(&mut self, level: i16) -> ClusterResult<()> {
        let now = self.metadata_version()?;
        if !(now.finalized..=now.supported).contains(&level) {
            return Err(ClusterError::Refused(format!("metadata.version cannot go to {level}")));
        }
        self.rest.metadata_version = Some(MetadataVersion { finalized: level, ..now });
        Ok(())
    }

    pub fn set_caught_up(&mut self, voter: BrokerId, caught_up: bool) -> ClusterResult<()> {
        if !self.quorum()?.voters.iter().any(|it| it.id == voter) {
            return Err(ClusterError::NotFound(format!("{voter} is not a voter of the controller quorum")));
        }
        self.note_voter(voter, caught_up);
        Ok(())
    }

    pub fn note_voter(&mut self, voter: BrokerId, caught_up: bool) {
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

    pub fn elect_controller(&mut self) {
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
