//! What the audit finds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kastellan_sdk::BrokerId;
pub use kastellan_sdk::input::text::count as counted;
pub use kastellan_sdk::run::CLUSTER;
use kastellan_sdk::run::{self, Severity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One fault in a template can mark every topic. Past this many findings of one code, one speaks for the rest.
const MAX_PER_CODE: usize = 50;
/// How many partitions or topics a message names.
const MAX_NAMED: usize = 5;

/// The subject of the finding that counts those past [`MAX_PER_CODE`].
pub const OTHERS: &str = "others";

macro_rules! codes {
    ($($code:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        pub enum Code {
            $(#[serde(rename = $name)] $code,)*
        }

        impl Code {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$code => $name,)*
                }
            }
        }
    };
}

codes! {
    NoController = "no-controller",
    Offline = "offline-partitions",
    UnderMinIsr = "under-min-isr",
    FailedLogDir = "failed-log-dir",
    BrokerDown = "broker-down",
    HiddenTopics = "hidden-topics",
    UnderReplicated = "under-replicated",
    LowReplicationFactor = "low-replication-factor",
    LowMinIsr = "low-min-isr",
    NoIsrSlack = "no-isr-slack",
    UncleanElection = "unclean-election",
    RackViolation = "rack-violation",
    NoRack = "no-rack",
    LeftoverThrottle = "leftover-throttle",
    StaleCordon = "stale-cordon",
    FrequentElections = "frequent-elections",
    FrequentControllerChanges = "frequent-controller-changes",
    FrequentIsrShrinks = "frequent-isr-shrinks",
}

impl AsRef<str> for Code {
    fn as_ref(&self) -> &str {
        self.name()
    }
}

pub type Finding = run::Finding<Code>;

#[derive(Debug, Serialize)]
pub struct Counts {
    critical: usize,
    warnings: usize,
    notices: usize,
}

impl Counts {
    pub fn of(findings: &[Finding]) -> Self {
        let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
        Self {
            critical: count(Severity::Critical),
            warnings: count(Severity::Warning),
            notices: count(Severity::Info),
        }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.critical + self.warnings + self.notices {
            0 => f.write_str("No findings."),
            all => write!(f, "{}, {} critical.", counted(all, "finding"), self.critical),
        }
    }
}

/// The gravest first, and no more than [`MAX_PER_CODE`] and one of each code; then those that are left out.
pub fn bounded(findings: Vec<Finding>) -> (Vec<Finding>, Vec<Finding>) {
    let mut by_code: BTreeMap<Code, Vec<Finding>> = BTreeMap::new();
    findings.into_iter().for_each(|finding| by_code.entry(finding.code).or_default().push(finding));
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    for (code, mut findings) in by_code {
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        let rest = findings.split_off(findings.len().min(MAX_PER_CODE));
        kept.append(&mut findings);
        if let Some(first) = rest.first() {
            let message = format!(
                "The problem {} also affects {} more: {}.",
                code.name(),
                rest.len(),
                named(rest.iter().map(|it| &it.subject))
            );
            let remedy = format!(
                "An audit lists at most {MAX_PER_CODE} findings per code. Fix those, and the next audit lists the rest."
            );
            kept.push(Finding::new(code, OTHERS, first.severity, message, remedy));
        }
        left_out.extend(rest);
    }
    kept.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    (kept, left_out)
}

pub fn topic_subject(name: &str) -> String {
    format!("topic {name}")
}

/// `None` stands for the default of all brokers.
pub fn broker_subject(id: Option<BrokerId>) -> String {
    id.map_or_else(|| "all brokers".to_owned(), |id| format!("broker {id}"))
}

/// `broker 1`, or `brokers 1, 2`.
pub fn brokers_named(ids: impl IntoIterator<Item = BrokerId>) -> String {
    let ids: BTreeSet<BrokerId> = ids.into_iter().collect();
    format!("{} {}", if ids.len() == 1 { "broker" } else { "brokers" }, named(ids.iter()))
}

/// The first few, and how many more there are.
pub fn named(items: impl ExactSizeIterator<Item = impl ToString>) -> String {
    let more = items.len().saturating_sub(MAX_NAMED);
    let first = items.take(MAX_NAMED).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}
