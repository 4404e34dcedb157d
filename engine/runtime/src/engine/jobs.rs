//! The config's jobs: showing them, and triggering one.

use kastellan_config::{ApprovalRule, EngineConfig, JobConfig};
use kastellan_model::Timestamp;
use kastellan_records::RunFilter;
use serde_json::Value;

use super::Engine;
use crate::scheduler::next_slot;
use crate::{EngineError, EngineResult, JobTrigger, JobView, RunRequest, RunSummary, Settings};

const RECENT_RUNS: u32 = 10;
const NEXT_STARTS: usize = 5;

/// A schedule may never meet its windows, so the search for a start is bounded.
const SLOTS_SEARCHED: usize = 2_000;

impl JobView {
    /// With no runs.
    pub fn new(name: &str, job: &JobConfig, config: &EngineConfig, now: Timestamp) -> Self {
        let rule = |name| config.clusters.get(name).and_then(|it| it.approval).max(Some(job.approval));
        let needing = |least| Vec::from_iter(job.clusters().filter(|&it| rule(it) >= Some(least)).cloned());
        let approval_on = needing(ApprovalRule::Manual);
        let windows = &job.windows;
        let next = |&slot: &Timestamp| match windows.is_open(slot) {
            true => next_slot(job, slot),
            false => next_slot(job, windows.next_open(slot)? - chrono::TimeDelta::milliseconds(1)),
        };
        let slots = std::iter::successors(next_slot(job, now), next).take(SLOTS_SEARCHED);
        Self {
            name: name.to_owned(),
            policy: job.policy.clone(),
            cluster: job.clusters().next().cloned().unwrap_or_default(),
            clusters: job.clusters().cloned().collect(),
            stages: job.stages.clone(),
            max_parallel_clusters: job.max_parallel_clusters,
            schedule: job.schedule.as_ref().map(ToString::to_string),
            events: job.events.iter().flat_map(crate::events::in_words).collect(),
            hold_secs: job.events.as_ref().map(|events| events.hold.as_secs_f64()),
            cool_down_secs: job.events.as_ref().map(|events| events.cool_down.as_secs_f64()),
            on_region_change: job.on_region_change,
            stop_on_failure: job.stop_on_failure,
            relax: job.relax.iter().copied().collect(),
            accept_offline: job.accept_offline.0.clone(),
            timezone: windows.timezone().to_string(),
            windows: windows.to_string(),
            window_open: windows.is_open(now),
            next_starts: slots.filter(|&slot| windows.is_open(slot)).take(NEXT_STARTS).collect(),
            settings: Value::Object(job.settings.clone()),
            trigger_settings: job.trigger_settings.clone(),
            grants: job.grants.clone(),
            effective_grants: None,
            needs_approval: !approval_on.is_empty(),
            approval_on,
            second_person_on: needing(ApprovalRule::SecondPerson),
            recent_runs: Vec::new(),
        }
    }
}

fn is_allowed(allowed: &[String], path: &str) -> bool {
    allowed.iter().any(|it| it == "*" || it == path || path.starts_with(&format!("{it}.")))
}

/// Those of the settings that are among `allowed`.
pub(super) fn allowed_part(settings: Settings, allowed: &[String], prefix: &str) -> Settings {
    let keep = |(key, value): (String, Value)| match (format!("{prefix}{key}"), value) {
        (path, value) if is_allowed(allowed, &path) => Some((key, value)),
        (path, Value::Object(inner)) => {
            let inner = allowed_part(inner, allowed, &format!("{path}."));
            (!inner.is_empty()).then_some((key, Value::Object(inner)))
        }
        _ => None,
    };
    settings.into_iter().filter_map(keep).collect()
}

/// Merges `given` over `settings`, and names the first path that is not among `allowed`.
fn merge(settings: &mut Settings, given: Settings, allowed: &[String], prefix: &str) -> Result<(), String> {
    for (key, value) in given {
        let path = format!("{prefix}{key}");
        let whole = is_allowed(allowed, &path);
        let partly = allowed.iter().any(|it| it.starts_with(&format!("{path}.")));
        match (settings.get_mut(&key), value) {
            (Some(own), value) if *own == value => {}
            (Some(Value::Object(own)), Value::Object(given)) => {
                merge(own, given, allowed, &format!("{path}."))?;
            }
            (_, value) if whole => drop(settings.insert(key, value)),
            (None, Value::Object(given)) if partly => {
                let mut own = Settings::new();
                merge(&mut own, given, allowed, &format!("{path}."))?;
                settings.insert(key, Value::Object(own));
            }
            _ => return Err(path),
        }
    }
    Ok(())
}

impl Engine {
    pub(super) fn job_config(&self, name: &str) -> EngineResult<JobConfig> {
        let config = self.config();
        config.jobs.get(name).cloned().ok_or_else(|| {
            let close = kastellan_input::suggest(name, config.jobs.keys().map(String::as_str));
            let hint = close.map_or(String::new(), |close| format!("; did you mean {close}?"));
            EngineError::NotFound(format!("there is no job {name:?}{hint}"))
        })
    }

    pub async fn job(&self, name: &str) -> EngineResult<JobView> {
        let view = JobView::new(name, &self.job_config(name)?, &self.config(), self.runner().now());
        let filter = RunFilter { job: Some(name.to_owned()), ..RunFilter::default() };
        Ok(JobView {
            recent_runs: self.store().runs(&filter, RECENT_RUNS).await?.iter().map(Into::into).collect(),
            ..view
        })
    }

    /// With the grants that its runs get, for which its policy may have to be compiled first.
    pub async fn job_with_grants(&self, name: &str) -> EngineResult<JobView> {
        let job = self.job(name).await?;
        let entry = self.catalog().get(&job.policy).await.ok();
        Ok(JobView {
            effective_grants: entry.map(|entry| crate::runs::grants_of(&entry, &job.grants)),
            ..job
        })
    }

    pub async fn jobs(&self) -> EngineResult<Vec<JobView>> {
        let mut jobs = Vec::new();
        for name in self.config().jobs.keys() {
            jobs.push(self.job(name).await?);
        }
        Ok(jobs)
    }

    /// Outside the job's windows, the run waits for the next one before it changes anything.
    pub async fn trigger(&self, name: &str, trigger: JobTrigger) -> EngineResult<RunSummary> {
        self.submit(self.triggered(name, trigger).await?).await
    }

    pub(super) async fn triggered(&self, name: &str, trigger: JobTrigger) -> EngineResult<RunRequest> {
        let JobTrigger { cluster, settings, dry_run, start_at, preempt, origin } = trigger;
        let job = match (self.job_config(name)?, cluster) {
            (job, None) => job,
            (job, Some(cluster)) if job.covers(&cluster) => job.on(&cluster),
            (job, Some(cluster)) => {
                let own = crate::text::some_of(job.clusters());
                return Err(EngineError::Invalid(format!(
                    "job {name} is for {own}, and not for {cluster:?}"
                )));
            }
        };
        let mut request =
            RunRequest { dry_run, start_at, preempt, origin, ..RunRequest::for_job(name, &job) };
        if !settings.is_empty() {
            // Only the config may name a file.
            let entry = self.catalog().get(&job.policy).await?;
            if entry
                .policy
                .description()
                .files
                .iter()
                .any(|key| settings.get(key).is_some_and(|it| job.settings.get(key) != Some(it)))
            {
                request.base_dir = None;
            }
            merge(&mut request.settings, settings, &job.trigger_settings, "").map_err(|path| {
                EngineError::Forbidden(format!(
                    "job {name} does not let a trigger set {path}. To allow it, write under [jobs.{name}]: \
                     trigger_settings = [{path:?}]"
                ))
            })?;
            request.altered_by_trigger = request.settings != job.settings;
        }
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(given: Value, allowed: &[&str]) -> Result<Value, String> {
        let (Value::Object(mut own), Value::Object(given)) =
            (json!({"a": 1, "throttle": {"min": 1, "max": 9}}), given)
        else {
            unreachable!()
        };
        merge(&mut own, given, &allowed.iter().map(|&it| it.to_owned()).collect::<Vec<_>>(), "")
            .map(|()| own.into())
    }

    #[test]
    fn a_trigger_sets_only_what_its_job_allows() {
        let raise = json!({"throttle": {"max": 20}});
        assert_eq!(
            merged(raise.clone(), &["throttle.max"]),
            Ok(json!({"a": 1, "throttle": {"min": 1, "max": 20}}))
        );
        assert_eq!(
            merged(raise.clone(), &["throttle"]),
            Ok(json!({"a": 1, "throttle": {"min": 1, "max": 20}}))
        );
        assert_eq!(merged(raise, &["throttle.min", "a"]), Err("throttle.max".to_owned()));
        assert_eq!(merged(json!({"throttle": null}), &["throttle.max"]), Err("throttle".to_owned()));
        assert_eq!(merged(json!({"b": {}}), &[]), Err("b".to_owned()));
    }

    #[test]
    fn repeating_the_jobs_own_value_needs_no_leave() {
        assert_eq!(merged(json!({"a": 1}), &[]), Ok(json!({"a": 1, "throttle": {"min": 1, "max": 9}})));
    }
}
