//! `[jobs.NAME]`, and the jobs that every cluster gets.

use std::collections::BTreeMap;
use std::path::Path;

use kastellan_input::Span;
use kastellan_model::GrantKind;
use kastellan_schedule::{Windows, parse_start, parse_timezone};
use serde::Deserialize;
use serde_json::Value;

use crate::builtin::{DefaultJob, default_jobs};
use crate::settings::{to_json, to_object};
use crate::values::{Fault, Flag, List, Within, WrittenGrants, among, choose, grants, one_of, positive};
use crate::{ApprovalRule, EngineConfig, JobConfig, JobEvents};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct WrittenJob {
    policy: String,
    #[serde(default)]
    digest: List<String>,
    cluster: Option<String>,
    schedule: Option<String>,
    start_at: Option<toml::Value>,
    timezone: Option<String>,
    #[serde(default)]
    windows: List<String>,
    on_region_change: Option<Flag>,
    #[serde(default)]
    on_finding: List<String>,
    #[serde(default)]
    on_resolved: List<String>,
    on_new_broker: Option<Flag>,
    hold: Option<Span>,
    cool_down: Option<Span>,
    #[serde(default)]
    settings: toml::Table,
    #[serde(default)]
    trigger_settings: List<String>,
    grants: Option<WrittenGrants>,
    #[serde(default)]
    relax: List<String>,
    #[serde(default)]
    accept_offline: List<String>,
    approval: Option<String>,
    cleanup_deadline: Option<Span>,
}

/// A cluster that has a job of its own for one of these policies does not get the default one.
pub(crate) fn add_default_jobs(jobs: &mut BTreeMap<String, JobConfig>, cluster: &str) {
    for DefaultJob { policy, schedule, on_region_change } in default_jobs() {
        if !jobs.values().any(|job| job.cluster == cluster && job.policy == *policy) {
            let name = if cluster == "default" { policy.to_owned() } else { format!("{cluster}-{policy}") };
            let (schedule, on_region_change) = (schedule.parse().ok(), *on_region_change);
            jobs.entry(name).or_insert(JobConfig {
                schedule,
                on_region_change,
                ..JobConfig::new(policy, cluster)
            });
        }
    }
}

fn digest(written: &str) -> Result<String, Fault> {
    let hex = written.trim().to_lowercase().trim_start_matches("sha256:").to_owned();
    if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(hex);
    }
    Err("it is the 64 hexadecimal digits that `kastellan policy inspect` shows".into())
}

impl WrittenJob {
    fn events(&mut self) -> Result<Option<JobEvents>, Fault> {
        let codes = |list: &mut List<String>| std::mem::take(list).topics().0;
        let cool_down = positive(self.cool_down).within("cool_down")?;
        let events = JobEvents {
            findings: codes(&mut self.on_finding),
            resolved: codes(&mut self.on_resolved),
            new_broker: self.on_new_broker.is_some_and(|flag| flag.0),
            hold: self.hold.map_or(JobEvents::DEFAULT_HOLD, |span| span.0),
            cool_down: cool_down.map_or(JobEvents::DEFAULT_COOL_DOWN, |span| span.0),
        };
        if events.new_broker || !events.findings.is_empty() || !events.resolved.is_empty() {
            return Ok(Some(events));
        }
        let stray = self.hold.map(|_| "hold").or(cool_down.map(|_| "cool_down"));
        stray.map_or(Ok(None), |key| Err("it needs on_finding, on_resolved or on_new_broker").within(key))
    }

    pub fn resolve(mut self, engine: &EngineConfig, folder: &Path) -> Result<JobConfig, Fault> {
        let (clusters, events) = (&engine.clusters, self.events()?);
        let mut grants = grants(self.grants)?;
        if let Some(hooks) = grants.0.get_mut(&GrantKind::Hooks) {
            hooks.0 = among("hook", Some(List(hooks.0.clone())), &engine.hooks)
                .within("grants")?
                .unwrap_or_default();
        }
        let names = clusters.keys().map(String::as_str);
        let cluster = match (&self.cluster, names.clone().next()) {
            (Some(name), _) => one_of("cluster", name, names).within("cluster")?,
            (None, Some(only)) if clusters.len() == 1 => only,
            (None, _) => return Err("the key cluster is missing".into()),
        };
        let zone =
            self.timezone.as_deref().map(parse_timezone).transpose().within("timezone")?.unwrap_or_default();
        let start_at = self.start_at.map(|written| match to_json(written)? {
            Value::String(text) => Ok(parse_start(&text, zone)?),
            _ => Err(Fault::from("it is a date and a time, such as 2030-01-31T02:00:00Z")),
        });
        let approvals = [
            ("none", ApprovalRule::None),
            ("manual", ApprovalRule::Manual),
            ("second-person", ApprovalRule::SecondPerson),
        ];
        let policy = self.policy.trim();
        let follows_regions = default_jobs().iter().any(|job| job.policy == policy && job.on_region_change);
        Ok(JobConfig {
            digests: self.digest.0.iter().map(|it| digest(it)).collect::<Result<_, _>>().within("digest")?,
            schedule: self.schedule.as_deref().map(str::parse).transpose().within("schedule")?,
            start_at: start_at.transpose().within("start_at")?,
            windows: Windows::parse(&self.windows.0, zone).within("windows")?,
            on_region_change: self.on_region_change.map_or(follows_regions, |flag| flag.0),
            settings: to_object(self.settings).within("settings")?,
            base_dir: folder.to_owned(),
            trigger_settings: self.trigger_settings.trimmed(),
            grants,
            events,
            accept_offline: self.accept_offline.topics(),
            relax: self
                .relax
                .0
                .iter()
                .map(|name| name.parse())
                .collect::<Result<_, String>>()
                .within("relax")?,
            approval: choose("approval", self.approval.as_deref().unwrap_or("none"), &approvals)
                .within("approval")?,
            cleanup_deadline: self
                .cleanup_deadline
                .map_or(JobConfig::DEFAULT_CLEANUP_DEADLINE, |span| span.0),
            ..JobConfig::new(policy, cluster)
        })
    }
}
