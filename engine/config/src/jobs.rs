//! `[jobs.NAME]`, and the jobs that every cluster gets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kastellan_input::Span;
use kastellan_input::lenient::Number;
use kastellan_model::GrantKind;
use kastellan_schedule::{Windows, parse_start, parse_timezone};
use serde::Deserialize;
use serde_json::Value;

use crate::builtin::{DefaultJob, default_jobs};
use crate::settings::{lay_over, read_settings, to_json, to_object};
use crate::values::{Fault, Flag, List, Within, WrittenGrants, among, approval, grants, positive};
use crate::{EngineConfig, JobConfig, JobEvents, fleet};

/// With more, the default jobs are spread over the seconds of their minute.
const CLUSTERS_AT_ONCE: usize = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct WrittenJob {
    policy: String,
    #[serde(default)]
    digest: List<String>,
    cluster: Option<String>,
    clusters: Option<List<List<String>>>,
    max_parallel_clusters: Option<Number<usize>>,
    stop_on_failure: Option<Flag>,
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
    settings_file: Option<PathBuf>,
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
pub(crate) fn add_default_jobs(jobs: &mut BTreeMap<String, JobConfig>, cluster: &str, clusters: usize) {
    // From the name alone, so that another cluster's coming or going changes no schedule.
    let second = cluster.bytes().fold(0, |sum, byte| (sum * 31 + u32::from(byte)) % 59);
    let second = if clusters > CLUSTERS_AT_ONCE { format!("{second} ") } else { String::new() };
    for DefaultJob { policy, schedule, on_region_change } in default_jobs() {
        if !jobs.values().any(|job| job.covers(cluster) && job.policy == *policy) {
            let name = if cluster == "default" { policy.to_owned() } else { format!("{cluster}-{policy}") };
            let (schedule, on_region_change) =
                (format!("{second}{schedule}").parse().ok(), *on_region_change);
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
        let is_for_several = self.clusters.as_ref().is_some_and(|entries| {
            entries.0.iter().any(|stage| stage.0.len() > 1 || stage.0.iter().any(|it| fleet::is_pattern(it)))
        });
        let stages = fleet::stages(self.cluster.as_deref(), self.clusters, clusters)?;
        let at_once =
            positive(self.max_parallel_clusters).within("max_parallel_clusters")?.map_or(1, |it| it.0);
        if at_once > 1 && !is_for_several {
            let cause = "each entry of clusters waits for the one before, so it has no effect; put those that may go \
                         together in a list of their own, as in clusters = [\"staging\", [\"eu\", \"us\"]]";
            return Err(cause).within("max_parallel_clusters");
        }
        let mut settings = match &self.settings_file {
            Some(file) => read_settings(&folder.join(file)).within("settings_file")?,
            None => Default::default(),
        };
        lay_over(&mut settings, to_object(self.settings).within("settings")?);
        let zone =
            self.timezone.as_deref().map(parse_timezone).transpose().within("timezone")?.unwrap_or_default();
        let start_at = self.start_at.map(|written| match to_json(written)? {
            Value::String(text) => Ok(parse_start(&text, zone)?),
            _ => Err(Fault::from("it is a date and a time, such as 2030-01-31T02:00:00Z")),
        });
        let policy = self.policy.trim();
        let follows_regions = default_jobs().iter().any(|job| job.policy == policy && job.on_region_change);
        Ok(JobConfig {
            digests: self.digest.0.iter().map(|it| digest(it)).collect::<Result<_, _>>().within("digest")?,
            schedule: self.schedule.as_deref().map(str::parse).transpose().within("schedule")?,
            start_at: start_at.transpose().within("start_at")?,
            windows: Windows::parse(&self.windows.0, zone).within("windows")?,
            on_region_change: self.on_region_change.map_or(follows_regions, |flag| flag.0),
            settings,
            stages,
            max_parallel_clusters: at_once,
            stop_on_failure: self.stop_on_failure.is_none_or(|flag| flag.0),
            base_dir: folder.to_owned(),
            settings_file: self.settings_file,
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
            approval: approval(self.approval.as_deref())?,
            cleanup_deadline: self
                .cleanup_deadline
                .map_or(JobConfig::DEFAULT_CLEANUP_DEADLINE, |span| span.0),
            ..JobConfig::new(policy, "")
        })
    }
}
