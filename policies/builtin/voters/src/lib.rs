//! Brings the voters of a dynamic KRaft quorum to those that the settings declare, one change at a time. The host
//! judges each change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kastellan_input::Span;
use kastellan_sdk::quorum::{self, Member, Membership};
use kastellan_sdk::{
    BrokerId, Code, Error, Grant, Outcome, Policy, Result, again, bail, done, info, json, run,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Also between two changes, so that the next is judged on a quorum that has taken in the last.
const POLL: Duration = Duration::from_secs(2);

struct Voters;
kastellan_sdk::export!(Voters);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The ids of all the nodes that should vote.
    voters: Vec<BrokerId>,
    /// By id, where each new voter listens: host:port, or LISTENER://host:port.
    #[serde(default)]
    endpoints: BTreeMap<String, String>,
    /// How long a change may stay unsafe, or keep failing, before the run fails. Default: 10m.
    timeout: Option<Span>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// Of the voters that the run found. One whose disk is replaced is added again with its own.
    endpoints: BTreeMap<BrokerId, Vec<String>>,
    waiting_since_ms: Option<u64>,
    changes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Add(BrokerId),
    Remove(BrokerId),
}

fn voters(quorum: &Membership) -> impl Iterator<Item = &Member> {
    quorum.members.iter().filter(|member| member.voter)
}

/// Adding comes before removing, but for a replaced disk: Kafka gives an id one vote, so the lost disk's must go first.
fn next_change(quorum: &Membership, wanted: &[BrokerId]) -> Option<Change> {
    let is_ready = |id: BrokerId| quorum.members.iter().any(|it| it.id == id && !it.voter && it.caught_up);
    let missing: Vec<BrokerId> =
        wanted.iter().copied().filter(|&id| voters(quorum).all(|it| it.id != id)).collect();
    let replaced = voters(quorum).find(|it| wanted.contains(&it.id) && !it.caught_up && is_ready(it.id));
    let surplus = voters(quorum).filter(|it| !wanted.contains(&it.id));
    // The leader goes last, so that there is one election at most.
    let surplus = surplus.min_by_key(|it| (it.caught_up, quorum.leader == Some(it.id)));
    let ready = missing.iter().copied().find(|&id| is_ready(id));
    (ready.map(Change::Add))
        .or(replaced.map(|it| Change::Remove(it.id)))
        .or(missing.first().copied().map(Change::Add))
        .or(surplus.map(|it| Change::Remove(it.id)))
}

impl Settings {
    /// With the listener's name of the present voters, if it has none.
    fn endpoints(&self, id: BrokerId, state: &State) -> Result<Vec<String>> {
        let given = self.endpoints.iter().find(|(key, _)| key.trim().parse() == Ok(id));
        let Some((_, given)) = given else {
            return state.endpoints.get(&id).cloned().ok_or_else(|| {
                Error::bad_request(format_args!(
                    "endpoints: Kafka does not say where node {id} listens; give it, as in endpoints.{id}=host:9093"
                ))
            });
        };
        let known = state.endpoints.values().flatten().find_map(|it| it.split_once("://"));
        let name = known.map_or("CONTROLLER", |(name, _)| name);
        let named = |it: &str| if it.contains("://") { it.to_owned() } else { format!("{name}://{it}") };
        Ok(given.split(',').map(|it| named(it.trim())).collect())
    }
}

fn begin(settings: &Settings, quorum: &Membership) -> Result<State> {
    let endpoints = voters(quorum).map(|it| (it.id, it.endpoints.clone())).collect();
    let state = State { endpoints, ..State::default() };
    // On a static quorum, the host's refusal of the first change says more.
    for &id in settings.voters.iter().filter(|_| quorum.dynamic) {
        settings.endpoints(id, &state)?;
    }
    Ok(state)
}

impl Policy for Voters {
    const NAME: &str = "voters";
    const DESCRIPTION: &str =
        "Adds and removes the voters of a dynamic KRaft quorum, and never risks its majority";
    const GRANTS: &[Grant] = &[Grant::Voters];
    type Settings = Settings;
    type State = State;

    fn validate(settings: &Settings) -> Result<()> {
        if settings.voters.is_empty() {
            bail!("voters: the list is empty");
        } else if settings.voters.iter().collect::<BTreeSet<_>>().len() < settings.voters.len() {
            bail!("voters: an id is listed twice");
        }
        for (key, endpoints) in &settings.endpoints {
            let has_port =
                |it: &str| it.rsplit_once(':').is_some_and(|(_, port)| port.trim().parse::<u16>().is_ok());
            if !key.trim().parse().is_ok_and(|id| settings.voters.contains(&id)) {
                bail!("endpoints: {key:?} is not among the voters");
            } else if !endpoints.split(',').all(has_port) {
                bail!("endpoints.{key}: {endpoints:?} is not a host and a port, such as controller-4:9093");
            }
        }
        Ok(())
    }

    fn step(settings: Settings, state: Option<State>) -> Result<Outcome<State>> {
        let quorum = quorum::describe()?;
        // The endpoints are saved before any voter is removed.
        let Some(mut state) = state else { return again(Duration::ZERO, begin(&settings, &quorum)?) };
        let (made, words) = match next_change(&quorum, &settings.voters) {
            Some(Change::Add(id)) => {
                let endpoints = if quorum.dynamic { settings.endpoints(id, &state)? } else { Vec::new() };
                (quorum::add_voter(id, &endpoints), format!("add voter {id}"))
            }
            Some(Change::Remove(id)) => (quorum::remove_voter(id), format!("remove voter {id}")),
            None => {
                let list =
                    |ids: Vec<BrokerId>| ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
                let behind: Vec<_> = voters(&quorum).filter(|it| !it.caught_up).map(|it| it.id).collect();
                let verb = if run::is_dry_run() { "would be" } else { "are" };
                let mut summary =
                    format!("The voters {verb} {}.", list(voters(&quorum).map(|it| it.id).collect()));
                if !behind.is_empty() {
                    summary += &format!(" Down or behind: {}.", list(behind));
                }
                return done(json!({ "summary": summary, "changes": state.changes }));
            }
        };
        match made {
            Ok(()) => {
                info!("done: {words}");
                state.changes.push(words);
                state.waiting_since_ms = None;
            }
            // The quorum has just been read, so the cluster itself answers.
            Err(error) if matches!(error.code, Code::Busy | Code::Unreachable) => {
                let now_ms = run::now_ms();
                let waited = Duration::from_millis(
                    now_ms.saturating_sub(*state.waiting_since_ms.get_or_insert(now_ms)),
                );
                let timeout = settings.timeout.unwrap_or(Span(Duration::from_secs(600)));
                if waited >= timeout.0 {
                    let error = Error::incomplete(format!("after {timeout}: {error}"));
                    return Err(error.with_report(json!({ "changes": state.changes })));
                }
                run::progress(json!({ "message": error.message }));
            }
            Err(error) => return Err(error),
        }
        again(POLL, state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Voter 1 leads. A negative id is down.
    fn next(voters: &[BrokerId], observers: &[BrokerId], wanted: &[BrokerId]) -> Option<Change> {
        let member = |voter| {
            move |&id: &BrokerId| Member { id: id.abs(), voter, caught_up: id > 0, endpoints: vec![] }
        };
        let members = voters.iter().map(member(true)).chain(observers.iter().map(member(false))).collect();
        next_change(&Membership { dynamic: true, leader: Some(1), members }, wanted)
    }

    #[test]
    fn nothing_is_removed_until_all_are_added() {
        assert_eq!(next(&[1, 2, -3], &[], &[1, 2, 4]), Some(Change::Add(4)));
        assert_eq!(next(&[1, 2, 3], &[5], &[1, 4, 5]), Some(Change::Add(5)));
    }

    #[test]
    fn the_dead_are_removed_first_and_the_leader_last() {
        assert_eq!(next(&[1, 2, -3, 4], &[], &[4]), Some(Change::Remove(3)));
        assert_eq!(next(&[1, 2, 4], &[], &[4]), Some(Change::Remove(2)));
    }

    #[test]
    fn a_voter_that_is_down_loses_its_vote_only_to_its_new_disk() {
        assert_eq!(next(&[1, 2, -3], &[], &[1, 2, 3]), None);
        assert_eq!(next(&[1, 2, -3], &[3], &[1, 2, 3]), Some(Change::Remove(3)));
        assert_eq!(next(&[1, 2], &[3], &[1, 2, 3]), Some(Change::Add(3)));
    }
}
