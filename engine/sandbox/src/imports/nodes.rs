//! `nodes` and `quorum`.

use kastellan_model::{BrokerId, Node, Voter};

use super::{Answer, invalid};
use crate::bindings::wit::{nodes, quorum, types};
use crate::guest::Guest;

fn count(leaders: usize) -> u32 {
    leaders.try_into().unwrap_or(u32::MAX)
}

impl nodes::Host for Guest {
    async fn all(&mut self) -> Answer<Vec<nodes::Node>> {
        let host = self.host()?;
        let lower = |node: Node| nodes::Node {
            id: node.id.0,
            broker: node.is_broker,
            voter: node.is_voter,
            active: node.is_active,
            state: node.state.name().to_owned(),
        };
        Ok(self.answer(host.nodes()).await?.map(|nodes| nodes.0.into_values().map(lower).collect()))
    }

    async fn check_stop(&mut self, groups: Vec<Vec<i32>>) -> Answer<Vec<Option<types::Error>>> {
        let host = self.host()?;
        let groups = groups.into_iter().map(|group| group.into_iter().map(BrokerId).collect()).collect();
        let verdicts = self.answer(host.check_stops(groups)).await?;
        Ok(verdicts.map(|all| all.into_iter().map(|verdict| verdict.err().map(Into::into)).collect()))
    }

    async fn move_leaders_away(&mut self, broker: i32) -> Answer<u32> {
        let host = self.host()?;
        Ok(self.answer(host.move_leaders_away(BrokerId(broker))).await?.map(count))
    }

    async fn give_leaders_back(&mut self, broker: i32) -> Answer<u32> {
        let host = self.host()?;
        Ok(self.answer(host.give_leaders_back(BrokerId(broker))).await?.map(count))
    }
}

impl quorum::Host for Guest {
    async fn describe(&mut self) -> Answer<quorum::Membership> {
        let host = self.host()?;
        let lower = |member: &Voter, voter| quorum::Member {
            id: member.id.0,
            voter,
            caught_up: member.caught_up == Some(true),
            endpoints: member.endpoints.iter().map(ToString::to_string).collect(),
        };
        Ok(self.answer(host.quorum()).await?.map(|it| {
            let voters = it.voters.iter().map(|voter| lower(voter, true));
            let members = voters.chain(it.observers.iter().map(|observer| lower(observer, false))).collect();
            quorum::Membership { dynamic: it.is_dynamic(), leader: it.leader.map(|id| id.0), members }
        }))
    }

    async fn add_voter(&mut self, id: i32, endpoints: Vec<String>) -> Answer<()> {
        let host = self.host()?;
        let endpoints: Result<_, _> = endpoints.iter().map(|text| text.parse().map_err(invalid)).collect();
        self.answer(async { host.add_voter(BrokerId(id), endpoints?).await }).await
    }

    async fn remove_voter(&mut self, id: i32) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.remove_voter(BrokerId(id))).await
    }

    async fn metadata_version(&mut self) -> Answer<quorum::Levels> {
        let host = self.host()?;
        let levels = self.answer(host.metadata_version()).await?;
        Ok(levels.map(|it| quorum::Levels { finalized: it.finalized, supported: it.supported }))
    }

    async fn finalize(&mut self, level: i16) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.finalize_metadata_version(level)).await
    }
}
