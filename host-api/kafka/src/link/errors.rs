//! Turns Kafka's error codes into messages that say what failed and what to do.

use std::fmt;

use kastellan_model::{ClusterError, ClusterResult};
use krafka::__private::protocol::ApiKey;
use krafka::KrafkaError;
use krafka::error::ErrorCode;

/// The permission that a request needs, with the operation as `kafka-acls` spells it.
#[derive(Clone, Copy)]
pub enum Acl<'a> {
    Cluster(&'static str),
    Topic(&'static str, &'a str),
    Group(&'static str, &'a str),
}

impl fmt::Display for Acl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster(operation) => write!(f, "{operation} on the cluster"),
            Self::Topic(operation, name) => write!(f, "{operation} on topic {}", printable(name)),
            Self::Group(operation, name) => write!(f, "{operation} on group {}", printable(name)),
        }
    }
}

impl Acl<'_> {
    pub fn missing(self, action: &str) -> ClusterError {
        ClusterError::Unauthorized(format!("not allowed to {action}: Kastellan's user lacks the ACL {self}"))
    }
}

/// Text from a broker ends up on terminals and in logs.
pub fn printable(text: &str) -> String {
    const MOST_CHARS: usize = 500;
    text.chars().take(MOST_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// `action` completes "cannot ...".
pub fn check(
    code: ErrorCode,
    message: Option<&str>,
    acl: Acl<'_>,
    action: impl FnOnce() -> String,
) -> ClusterResult<()> {
    use ErrorCode as E;
    let kind = match code {
        E::None => return Ok(()),
        E::ClusterAuthorizationFailed | E::TopicAuthorizationFailed | E::GroupAuthorizationFailed => {
            return Err(acl.missing(&printable(&action())));
        }
        E::UnknownTopicOrPartition | E::UnknownTopicId => {
            return Err(ClusterError::NotFound(printable(&format!(
                "cannot {}: there is no such topic or partition",
                action()
            ))));
        }
        E::UnsupportedVersion => ClusterError::Unsupported,
        // These are retriable to Kafka, but they are the cluster's considered answer.
        E::PreferredLeaderNotAvailable | E::EligibleLeadersNotAvailable | E::KafkaStorageException => {
            ClusterError::Refused
        }
        E::UnknownServerError | E::BrokerNotAvailable => ClusterError::Unreachable,
        code if code.is_retriable() => ClusterError::Unreachable,
        _ => ClusterError::Refused,
    };
    let cause = match (code, message.filter(|message| !message.is_empty())) {
        (E::PreferredLeaderNotAvailable, _) => "the preferred replica is down or out of sync".to_owned(),
        (E::LogDirNotFound, _) => "the broker has no such log directory".to_owned(),
        (E::RequestTimedOut, _) => "Kafka timed out; check that the controllers have a quorum".to_owned(),
        (_, Some(message)) => format!("{} ({code:?})", printable(message)),
        (_, None) => format!("Kafka answered {code:?}"),
    };
    Err(kind(format!("cannot {}: {cause}", printable(&action()))))
}

pub fn lacks_call(address: &str, call: ApiKey) -> ClusterError {
    ClusterError::Unsupported(format!("the Kafka at {address} does not offer the {call:?} call"))
}

pub fn unanswered(address: &str, call: ApiKey, error: &KrafkaError) -> ClusterError {
    ClusterError::Unreachable(match error {
        KrafkaError::Timeout { .. } => format!("{address} did not answer a {call:?} request in time"),
        KrafkaError::Network(error) => {
            format!("lost the connection to {address} in a {call:?} request: {error}")
        }
        error => format!("a {call:?} request to {address} failed: {}", printable(&error.to_string())),
    })
}

/// One error for many addresses. A broker that answered and said no explains more than those that were silent.
pub fn summary(what: &str, advice: &str, mut failures: Vec<ClusterError>) -> ClusterError {
    const MOST_SHOWN: usize = 3;
    if let Some(at) = failures.iter().position(|failure| !failure.outcome_unknown()) {
        return failures.swap_remove(at);
    }
    let mut causes: Vec<String> = failures.iter().map(ToString::to_string).collect();
    causes.sort();
    causes.dedup();
    if causes.len() > MOST_SHOWN {
        let rest = causes.len() - MOST_SHOWN;
        causes.truncate(MOST_SHOWN);
        causes.push(format!("and {rest} more"));
    }
    ClusterError::Unreachable(format!("{what}: {}{advice}", causes.join("; ")))
}
