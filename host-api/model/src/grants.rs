//! What an operator allows a job: its grants, and the limits of its guardrails.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wildmatch::WildMatch;

/// An enum whose cases users write by name.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident, $what:literal, $($(#[$case_doc:meta])* $case:ident = $text:literal,)+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name {
            $($(#[$case_doc])* $case,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$case),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$case => $text,)+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.name())
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|case| case.name().eq_ignore_ascii_case(text.trim()));
                found.copied().ok_or_else(|| {
                    format!("there is no {} {text:?}; choose from {}", $what, [$($text),+].join(", "))
                })
            }
        }
    };
}

named! {
    /// A kind of action.
    GrantKind, "grant",
    Elect = "elect",
    Reassign = "reassign",
    Throttle = "throttle",
    Configs = "configs",
    Retention = "retention",
    Quotas = "quotas",
    /// It lists the names of hooks, in place of topics.
    Hooks = "hooks",
    Voters = "voters",
    Features = "features",
}

impl GrantKind {
    /// Whether it can be limited to some topics.
    pub fn is_by_topic(self) -> bool {
        matches!(self, Self::Elect | Self::Reassign | Self::Configs | Self::Retention)
    }

    /// Whether a built-in policy has it merely by declaring it.
    pub fn is_implied(self) -> bool {
        !matches!(self, Self::Retention | Self::Hooks)
    }
}

named! {
    /// A rule that the host checks on every action, and that an operator can relax for a job.
    Guardrail, "guardrail",
    /// No dead broker as a destination.
    DeadBroker = "dead-broker",
    /// No cordoned broker as a destination.
    Cordoned = "cordoned",
    /// No demoted broker as a leader.
    Demoted = "demoted",
    /// No change of replication factor unless asked.
    ReplicationFactor = "replication-factor",
    /// No change that leaves fewer in-sync replicas than `min.insync.replicas`, or lowers that.
    MinIsr = "min-isr",
    /// No loss of rack spread.
    RackSpread = "rack-spread",
    /// No disk filled past the limit.
    Disk = "disk",
    /// A cap on concurrent moves.
    MaxMoves = "max-moves",
    /// No change to a protected topic.
    ProtectedTopic = "protected-topic",
    /// No turning on of unclean elections.
    UncleanElection = "unclean-election",
    /// No lowering of retention under a consumer group that has yet to read what would go.
    UnreadData = "unread-data",
    /// No restart that takes a partition offline or stops its writes.
    Availability = "availability",
    /// No restart while another replica of one of the node's partitions is out of sync.
    InSync = "in-sync",
    /// No restart that leaves the controllers without a majority.
    Quorum = "quorum",
}

/// Topic names, in which `*` stands for any text and `?` for one character.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct TopicPatterns(pub Vec<String>);

impl TopicPatterns {
    pub fn all() -> Self {
        Self(vec!["*".to_owned()])
    }

    pub fn is_all(&self) -> bool {
        self.0.iter().any(|pattern| pattern == "*")
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.is_all() || self.0.iter().any(|pattern| WildMatch::new(pattern).matches(topic))
    }
}

/// The kinds of action that a job may take, each on some topics.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Grants(pub BTreeMap<GrantKind, TopicPatterns>);

impl Grants {
    /// These kinds, on every topic.
    pub fn of(kinds: impl IntoIterator<Item = GrantKind>) -> Self {
        Self(kinds.into_iter().map(|kind| (kind, TopicPatterns::all())).collect())
    }

    /// Refuses patterns that would limit nothing.
    pub fn check(&self) -> Result<(), String> {
        if self.hooks().iter().any(|name| name.contains(['*', '?'])) {
            return Err(r#"hooks are granted by name, as in { hooks = ["restart"] }"#.to_owned());
        }
        let is_whole = |kind: GrantKind| !kind.is_by_topic() && kind != GrantKind::Hooks;
        match self.0.iter().find(|(kind, topics)| is_whole(**kind) && **topics != TopicPatterns::all()) {
            Some((kind, topics)) => Err(format!(
                "the {kind} grant cannot be limited to {:?}, since it acts on {} and not on topics; give it [\"*\"], \
                 or leave it out",
                topics.0,
                if *kind == GrantKind::Quotas { "clients" } else { "brokers" },
            )),
            None => Ok(()),
        }
    }

    /// The names of the hooks that are granted.
    pub fn hooks(&self) -> &[String] {
        self.0.get(&GrantKind::Hooks).map_or(&[], |names| &names.0)
    }

    pub fn has(&self, kind: GrantKind) -> bool {
        self.0.contains_key(&kind)
    }

    pub fn covers(&self, kind: GrantKind, topic: &str) -> bool {
        self.0.get(&kind).is_some_and(|topics| topics.matches(topic))
    }

    /// Whether the grant is not limited to some topics, as a change to a broker or the cluster needs.
    pub fn covers_all(&self, kind: GrantKind) -> bool {
        self.0.get(&kind).is_some_and(TopicPatterns::is_all)
    }
}

/// A cluster's limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Guardrails {
    pub max_disk_percent: f64,
    /// In the whole cluster, whichever tool started them.
    pub max_moves: usize,
    pub protected_topics: TopicPatterns,
    pub relaxed: BTreeSet<Guardrail>,
}

impl Default for Guardrails {
    fn default() -> Self {
        Self {
            max_disk_percent: 85.0,
            max_moves: 1_000,
            protected_topics: TopicPatterns::default(),
            relaxed: BTreeSet::new(),
        }
    }
}

/// Each is stricter than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovalRule {
    #[default]
    None,
    Manual,
    /// Manual, by someone other than who asked.
    SecondPerson,
}
