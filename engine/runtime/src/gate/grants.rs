//! Whether a run has the grants that a request needs.

use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{GrantKind, TopicPatterns};

use crate::runs::ActiveRun;

#[derive(Clone, Copy)]
pub(crate) enum Need<'a> {
    /// Any grant of the kind will do.
    Any(GrantKind),
    Topic(GrantKind, &'a str),
    /// For a change that reaches every topic.
    Everywhere(GrantKind),
    Hook(&'a str),
}

impl<'a> Need<'a> {
    /// The grant itself, even if there are no topics.
    pub fn topics(kind: GrantKind, topics: impl IntoIterator<Item = &'a str>) -> Vec<Self> {
        std::iter::once(Self::Any(kind))
            .chain(topics.into_iter().map(|topic| Self::Topic(kind, topic)))
            .collect()
    }
}

pub(crate) fn authorize(run: &ActiveRun, needs: &[Need<'_>]) -> HostResult<()> {
    let grants = &run.spec.grants;
    needs.iter().try_for_each(|&need| match need {
        Need::Any(kind) | Need::Topic(kind, _) | Need::Everywhere(kind) if !grants.has(kind) => {
            Err(denial(run, kind, format!("this run has no {kind} grant"), None))
        }
        Need::Topic(kind, topic) if !grants.covers(kind, topic) => {
            Err(denial(run, kind, format!("its {kind} grant does not cover topic {topic}"), Some(topic)))
        }
        Need::Everywhere(kind) if !grants.covers_all(kind) => {
            Err(denial(run, kind, format!("its {kind} grant is limited to some topics"), None))
        }
        Need::Hook(name) if !grants.hooks().iter().any(|granted| granted == name) => {
            Err(denial(run, GrantKind::Hooks, format!("this run is not granted hook {name}"), Some(name)))
        }
        _ => Ok(()),
    })
}

/// Ends with the line that would allow the call.
fn denial(run: &ActiveRun, kind: GrantKind, cause: String, topic: Option<&str>) -> HostError {
    let mut wanted = run.spec.grants.clone();
    match topic {
        Some(topic) => wanted.0.entry(kind).or_default().0.push(topic.to_owned()),
        None => drop(wanted.0.insert(kind, TopicPatterns::all())),
    }
    let flag =
        topic.filter(|_| kind == GrantKind::Hooks).map_or(kind.to_string(), |it| format!("hooks={it}"));
    let line = if wanted.0.values().all(|topics| topics.is_all()) {
        let kinds = wanted.0.keys().map(|kind| format!("\"{kind}\""));
        format!("grants = [{}]", kinds.collect::<Vec<_>>().join(", "))
    } else {
        let entries = wanted.0.iter().map(|(kind, topics)| format!("{kind} = {:?}", topics.0));
        format!("grants = {{ {} }}", entries.collect::<Vec<_>>().join(", "))
    };
    let remedy = match &run.spec.job {
        Some(job) => format!("To allow it, write under [jobs.{job}]: {line}"),
        None => format!("To allow it, pass --grant {flag}, or write in its job: {line}"),
    };
    HostError::new(ErrorCode::Denied, format!("{cause}. {remedy}"))
}
