//! The one error type of a policy, which keeps the host's code on its way up through `?`.

use std::fmt;

use serde::Serialize;

use crate::host;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. If a step ends with `Blocked` or `Busy`, the host repeats it later.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// The policy's own error.
    Policy,
    /// The settings do not fit this cluster.
    BadSettings,
    /// The policy has stopped short of its goal, through no fault of its own.
    Incomplete,
    Denied,
    Guardrail,
    /// A window, pause, freeze or preemption.
    Blocked,
    /// Another run or tool is moving data.
    Busy,
    Unreachable,
    NotFound,
    Invalid,
    Unsupported,
    /// The data is not to be had.
    Unknown,
    Limit,
    /// Kafka refused.
    Cluster,
    /// A code from a newer host.
    Other(String),
}

const CODES: [(Code, &str); 14] = [
    (Code::Policy, "policy"),
    (Code::BadSettings, "bad-settings"),
    (Code::Incomplete, "incomplete"),
    (Code::Denied, "denied"),
    (Code::Guardrail, "guardrail"),
    (Code::Blocked, "blocked"),
    (Code::Busy, "busy"),
    (Code::Unreachable, "unreachable"),
    (Code::NotFound, "not-found"),
    (Code::Invalid, "invalid"),
    (Code::Unsupported, "unsupported"),
    (Code::Unknown, "unknown"),
    (Code::Limit, "limit"),
    (Code::Cluster, "cluster"),
];

impl Code {
    pub fn name(&self) -> &str {
        match self {
            Self::Other(name) => name,
            known => CODES.iter().find(|(code, _)| code == known).map_or("policy", |&(_, name)| name),
        }
    }

    fn named(name: String) -> Self {
        CODES.into_iter().find(|&(_, known)| known == name).map_or(Self::Other(name), |(code, _)| code)
    }
}

/// Any error type, `String` or `&str` converts to this with `?` or `into`, under [`Code::Policy`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// JSON text, which becomes the failed run's report.
    pub report: Option<String>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self::coded(Code::Policy, message)
    }

    pub fn coded(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), report: None }
    }

    /// Settings that do not fit this cluster. The run's report is `{"bad_request": true}`, by which a caller tells
    /// its own mistake from a failure.
    pub fn bad_request(message: impl ToString) -> Self {
        Self::coded(Code::BadSettings, message.to_string())
            .with_report(serde_json::json!({ "bad_request": true }))
    }

    /// The run has stopped short of its goal, as after a stalled move. A new run may finish the rest.
    pub fn incomplete(message: impl Into<String>) -> Self {
        Self::coded(Code::Incomplete, message)
    }

    /// Gives the failed run a report, such as how far it got.
    #[must_use]
    pub fn with_report(self, report: impl Serialize) -> Self {
        Self { report: serde_json::to_string(&report).ok(), ..self }
    }

    /// Whether the same call may succeed later.
    pub fn is_temporary(&self) -> bool {
        matches!(self.code, Code::Blocked | Code::Busy | Code::Unreachable)
    }

    pub(crate) fn host(error: host::types::Error) -> Self {
        Self::coded(Code::named(error.code), error.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error.into().to_string())
    }
}

/// Says what was being done, and keeps the code.
pub trait Context<T> {
    fn context(self, doing: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error { message: format!("{doing}: {}", error.message), ..error }
        })
    }
}

impl<T> Context<T> for Option<T> {
    fn context(self, missing: impl fmt::Display) -> Result<T> {
        self.ok_or_else(|| Error::new(missing.to_string()))
    }
}

/// Returns the policy's own error, formatted like `format!`.
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => {
        return Err($crate::Error::new(format!($($message)+)))
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_code_survives_context_even_if_it_is_new() {
        for name in ["busy", "not-found", "from-the-future"] {
            let error = Error::host(host::types::Error { code: name.into(), message: "no".into() });
            let error = Err::<(), _>(error).context("moving").unwrap_err();
            assert_eq!((error.code.name(), error.message.as_str()), (name, "moving: no"));
        }
    }

    #[test]
    fn other_errors_become_the_policys_own() {
        assert_eq!(Error::from("x".parse::<u8>().unwrap_err()).code, Code::Policy);
        assert_eq!(Error::from("plain text").message, "plain text");
    }
}
