//! The bodies of requests and answers. The engine's and the sampler's own views are used as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chrono::{DateTime, Utc};
use kastellan_config::{ApprovalRule, Role};
use kastellan_model::{GrantKind, Grants, Guardrail, Mark};
use kastellan_records::RunId;
use kastellan_runtime::{LeaseList, SavedStep};
use kastellan_sampler::ClusterSummary;
use serde::{Deserialize, Deserializer, Serialize};
use serde_untagged::UntaggedEnumVisitor;
use utoipa::ToSchema;

use crate::WrittenSettings;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page; null on the last.
    pub next: Option<String>,
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self { items: items.into_iter().collect(), next: None }
    }
}

/// A run that is not a job's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRun {
    /// A policy's name. Give this or `component`.
    #[schema(example = "leader-rebalance")]
    pub policy: Option<String>,
    /// A component for this run alone, in base64. It needs the admin role.
    pub component: Option<String>,
    /// May be left out where there is only one.
    pub cluster: Option<String>,
    /// A setting that takes a file is given its contents.
    #[schema(value_type = Object)]
    pub settings: WrittenSettings,
    pub dry_run: bool,
    pub start_at: Option<DateTime<Utc>>,
    pub grants: AskedGrants,
    /// Only for the command line on the server's own machine.
    #[schema(value_type = Vec<Guardrail>)]
    pub relax: BTreeSet<Guardrail>,
    /// The topics that a restart may take offline. Only for the command line on the server's own machine.
    pub accept_offline: Vec<String>,
    /// Such as `Mon-Fri 02:00-05:00`.
    pub windows: Vec<String>,
    /// That of the windows; UTC by default.
    pub timezone: Option<String>,
    /// Makes the run that is moving data give way to this one.
    pub preempt: bool,
    pub approval: Approval,
    /// How long moves in flight may go on after the run has ended; `1h` by default.
    pub cleanup_deadline: Option<String>,
}

/// On top of a built-in policy's own: kinds on every topic, or topic patterns by kind.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(untagged)]
pub enum AskedGrants {
    Kinds(Vec<GrantKind>),
    Topics(Grants),
}

impl Default for AskedGrants {
    fn default() -> Self {
        Self::Kinds(Vec::new())
    }
}

impl From<AskedGrants> for Grants {
    fn from(asked: AskedGrants) -> Self {
        match asked {
            AskedGrants::Kinds(kinds) => Self::of(kinds),
            AskedGrants::Topics(grants) => grants,
        }
    }
}

// An untagged derive would hide which word was misspelt.
impl<'de> Deserialize<'de> for AskedGrants {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting(r#"a list such as ["elect"], or an object such as {"elect": ["orders-*"]}"#)
            .seq(|kinds| kinds.deserialize().map(Self::Kinds))
            .map(|topics| topics.deserialize().map(Self::Topics))
            .deserialize(deserializer)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Approval {
    #[default]
    None,
    Manual,
    /// Manual, by someone other than who asked.
    SecondPerson,
}

impl From<Approval> for ApprovalRule {
    fn from(approval: Approval) -> Self {
        match approval {
            Approval::None => Self::None,
            Approval::Manual => Self::Manual,
            Approval::SecondPerson => Self::SecondPerson,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewJobRun {
    /// Only this one of the job's clusters.
    pub cluster: Option<String>,
    /// Merged over the job's own; only those in its `trigger_settings`.
    #[schema(value_type = Object)]
    pub settings: WrittenSettings,
    pub dry_run: bool,
    pub start_at: Option<DateTime<Utc>>,
    /// Makes the run that is moving data give way to this one.
    pub preempt: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollback {
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRetry {
    pub dry_run: bool,
    /// Wait for approval, even if the ended run did not. A rollback waits only if its run did.
    pub needs_approval: bool,
}

/// Replaces the operator's bounds on a run's rates.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Throttle {
    /// Both bounds at once.
    pub rate: Option<WrittenRate>,
    pub min: Option<WrittenRate>,
    pub max: Option<WrittenRate>,
    /// Lifts both bounds.
    pub clear: bool,
}

/// Bytes a second, or text such as `50MB/s`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a whole number of bytes a second, or text such as \"50MB/s\"")]
pub enum WrittenRate {
    BytesPerSec(u64),
    Text(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Freeze {
    pub reason: Option<String>,
}

/// Which leases to undo, beside the pending ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Release {
    /// Those of unfinished runs too, which are paused, and quota overrides that have not yet ended.
    pub all: bool,
    /// Only this run's.
    pub run: Option<RunId>,
    /// Takes the cluster, and its leases, from the Kastellan that holds it.
    pub take_over: bool,
    /// Ends the quota overrides that other Kastellans have made, as `all` with `take_over` does.
    pub foreign_overrides: bool,
    /// Forgets those that cannot be undone, such as the leases of a broker that is gone for good.
    pub abandon: bool,
}

/// What a run's next step would start from. All but the settings is in base64.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub settings: serde_json::Value,
    pub state: Option<String>,
    pub files: BTreeMap<String, String>,
    pub job_values: BTreeMap<String, String>,
}

impl From<SavedStep> for Step {
    fn from(SavedStep { settings, state, files, job_values }: SavedStep) -> Self {
        let encode = |values: BTreeMap<String, Vec<u8>>| {
            values.into_iter().map(|(name, bytes)| (name, BASE64_STANDARD.encode(bytes))).collect()
        };
        let state = state.map(|state| BASE64_STANDARD.encode(state));
        Self { settings, state, files: encode(files), job_values: encode(job_values) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Leases {
    #[serde(flatten)]
    pub list: LeaseList,
    /// Always null: leases come on one page.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    #[serde(flatten)]
    pub summary: ClusterSummary,
    /// The Kafka cluster id that the name is bound to.
    pub id: Option<String>,
    pub bootstrap_servers: Option<String>,
    pub simulated: bool,
    /// Why new changes are refused, if they are.
    pub frozen: Option<String>,
    /// The key of the config that freezes it, if one does. Unfreezing is then refused.
    pub frozen_by_key: Option<String>,
    /// The server was started from a backup, and changes nothing on this cluster until it is unfrozen.
    pub restored: bool,
    /// By broker id.
    pub marks: BTreeMap<String, Vec<Mark>>,
    /// The run whose turn it is to move data.
    pub mover: Option<RunId>,
    pub leases: usize,
    pub pending_leases: usize,
    /// Every run needs approval for its changes.
    #[serde(default)]
    pub needs_approval: bool,
    /// Only in the list of clusters, and not for a token that is limited to some jobs.
    #[serde(default)]
    pub open_findings: Option<FindingCounts>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct FindingCounts {
    pub critical: u64,
    pub warning: u64,
    pub info: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approve {
    /// Kept in the run's log; up to 2,000 bytes.
    pub comment: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Standby {
    /// Null while no server leads.
    pub leader: Option<Leader>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Leader {
    pub host: String,
    /// False for a command that leads until its own work is done.
    pub is_server: bool,
    /// Null if it cannot be reached from another machine.
    pub url: Option<String>,
    /// Counts the leaders that the database has had.
    pub epoch: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Me {
    /// A person's begins with `sso:`.
    pub name: String,
    /// The highest in `roles`. `jobs` and `clusters` are that role's.
    pub role: RoleName,
    /// The only jobs that the caller may use; null for all.
    pub jobs: Option<Vec<String>>,
    /// The only clusters that the caller may use; null for all.
    pub clusters: Option<Vec<String>>,
    /// One for a token, and for a person one for each rule that they match.
    #[serde(default)]
    #[schema(required)]
    pub roles: Vec<RoleScope>,
    /// False where the server has neither tokens nor single sign-on.
    pub authenticated: bool,
    /// The server's.
    pub version: String,
    /// Null on the leader.
    #[serde(default)]
    pub standby: Option<Standby>,
    /// Null unless the last reload was refused, so that an older config is in use.
    #[serde(default)]
    pub config_refusal: Option<crate::ConfigRefusal>,
}

/// A role, and where it holds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RoleScope {
    pub role: RoleName,
    /// Null for all.
    pub jobs: Option<Vec<String>>,
    /// Null for all.
    pub clusters: Option<Vec<String>>,
    /// The most that the caller's ad-hoc runs may have. `anonymous` also has a built-in policy's own. Null for no limit.
    #[serde(default)]
    pub grants: Option<Grants>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SignIn {
    /// Whether the config has tokens.
    pub tokens: bool,
    /// Where a browser starts a single sign-on; null if the server has none.
    pub sso_url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = Role)]
pub enum RoleName {
    Viewer,
    Operator,
    Admin,
}

impl From<Role> for RoleName {
    fn from(role: Role) -> Self {
        match role {
            Role::Viewer => Self::Viewer,
            Role::Operator => Self::Operator,
            Role::Admin => Self::Admin,
        }
    }
}

impl fmt::Display for RoleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    #[schema(example = "ok")]
    pub status: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Checked {
    /// Empty if every job could start a run.
    pub faults: Vec<String>,
}

/// An operator's word on a restart that a run has asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Restarted {
    /// The broker, or the dedicated controller.
    #[schema(required, value_type = i32)]
    pub broker: Option<kastellan_model::BrokerId>,
    /// Why it could not be restarted. With this, the hook counts as failed.
    #[serde(default)]
    pub failure: Option<String>,
}
