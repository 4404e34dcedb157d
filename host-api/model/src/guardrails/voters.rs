//! Judges changes of the quorum's voters. No operator can relax these rules: a quorum that has lost its majority
//! cannot change its voters again.

use crate::host::{ErrorCode, HostError, HostResult};
use crate::{BrokerId, Endpoint, Quorum, Voter, some_of};

fn refuse<T>(code: ErrorCode, message: String) -> HostResult<T> {
    Err(HostError::new(code, message))
}

fn check_dynamic(quorum: &Quorum) -> HostResult<()> {
    if quorum.is_dynamic() {
        return Ok(());
    }
    let message = "the quorum is static: its voters are fixed by controller.quorum.voters in every node's config, \
                   and Kafka cannot change them while it runs. From Kafka 4.1, `kafka-features.sh upgrade --feature \
                   kraft.version=1` makes it dynamic";
    refuse(ErrorCode::Unsupported, message.to_owned())
}

fn check_majority<'a>(change: &str, voters: impl Iterator<Item = &'a Voter>) -> HostResult<()> {
    let (ready, behind): (Vec<_>, Vec<_>) = voters.partition(|voter| voter.caught_up == Some(true));
    if ready.len() > behind.len() {
        return Ok(());
    }
    let (count, behind) = (ready.len() + behind.len(), some_of(behind.iter().map(|voter| voter.id)));
    let message =
        format!("{change}: only {} of {count} voters would be caught up (not: {behind})", ready.len());
    refuse(ErrorCode::Busy, message)
}

/// Gives the observer that is to get the vote.
pub fn judge_new_voter<'a>(
    quorum: &'a Quorum,
    id: BrokerId,
    endpoints: &[Endpoint],
) -> HostResult<&'a Voter> {
    check_dynamic(quorum)?;
    let change = format!("adding voter {id}");
    if endpoints.is_empty() {
        return refuse(ErrorCode::Invalid, format!("{change}: it has no endpoint"));
    }
    let is_taken =
        |own: &Endpoint| endpoints.iter().any(|new| (&new.host, new.port) == (&own.host, own.port));
    if let Some(owner) = quorum.voters.iter().find(|voter| voter.endpoints.iter().any(is_taken)) {
        return refuse(ErrorCode::Guardrail, format!("{change}: its endpoint is that of voter {}", owner.id));
    }
    let ready = quorum.observers.iter().filter(|it| it.id == id && it.caught_up == Some(true));
    match ready.collect::<Vec<_>>()[..] {
        [observer] => check_majority(&change, quorum.voters.iter().chain([observer])).map(|()| observer),
        [] => refuse(ErrorCode::Busy, format!("{change}: it is not running, or has not caught up yet")),
        _ => refuse(ErrorCode::Guardrail, format!("{change}: two running nodes have this id; stop one")),
    }
}

pub fn judge_voter_removal(quorum: &Quorum, voter: &Voter) -> HostResult<()> {
    check_dynamic(quorum)?;
    let change = format!("removing voter {}", voter.id);
    if quorum.voters.len() == 1 {
        return refuse(ErrorCode::Guardrail, format!("{change}: it is the only one"));
    }
    let rest = quorum.voters.iter().filter(|other| other.id != voter.id);
    check_majority(&change, rest.clone())?;
    // With a working voter gone and a broken one kept, one more failure could end the quorum.
    match rest.clone().find(|other| other.caught_up != Some(true)) {
        Some(behind) if voter.caught_up == Some(true) => {
            refuse(ErrorCode::Busy, format!("{change}: voter {} is down or behind", behind.id))
        }
        _ => Ok(()),
    }
}
