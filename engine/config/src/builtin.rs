//! What the built-in policies are used for, as `policies/builtin/roles.toml` declares it.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct Roles {
    default_jobs: Vec<DefaultJob>,
    rollback: Rollback,
}

static ROLES: LazyLock<Roles> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../policies/builtin/roles.toml")).expect("roles.toml is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct DefaultJob {
    pub policy: String,
    pub schedule: String,
    #[serde(default)]
    pub on_region_change: bool,
}

pub(crate) fn default_jobs() -> &'static [DefaultJob] {
    &ROLES.default_jobs
}

/// The policy that carries out the moves of a rollback.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Rollback {
    pub policy: String,
    plan: String,
    settings: Map<String, Value>,
    keeps: Vec<String>,
}

pub fn rollback() -> &'static Rollback {
    &ROLES.rollback
}

impl Rollback {
    /// What a rollback keeps of these settings of `policy`; `None` if that is another policy.
    pub fn kept_settings(&self, policy: &str, settings: &Map<String, Value>) -> Option<Map<String, Value>> {
        let kept = settings.iter().filter(|(key, _)| self.keeps.contains(key));
        (policy == self.policy).then(|| kept.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    pub fn settings(&self, mut kept: Map<String, Value>, plan: Value) -> Map<String, Value> {
        kept.extend(self.settings.clone());
        kept.insert(self.plan.clone(), plan);
        kept
    }
}
