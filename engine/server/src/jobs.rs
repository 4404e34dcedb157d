//! Checks a config's jobs against their policies, and decides which faults keep a server from taking the config.

use kastellan_catalog::Catalog;
use kastellan_config::{Config, EngineConfig, JobConfig, JobEvents};
use kastellan_model::policy::Limits;

use crate::{Database, Lock, bad_input};

pub struct JobFault {
    pub job: String,
    pub message: String,
    /// The fault may be in the policy folder, which can be mended while a server runs.
    pub of_policy: bool,
}

pub async fn job_faults(config: &EngineConfig, catalog: &Catalog) -> Vec<JobFault> {
    let checks = config.jobs.iter().map(|(name, job)| check_job(name, job, catalog, config.limits));
    futures::future::join_all(checks).await.into_iter().filter_map(Result::err).collect()
}

async fn check_job(name: &str, job: &JobConfig, catalog: &Catalog, limits: Limits) -> Result<(), JobFault> {
    let fault = |key: &str, cause: String, of_policy| JobFault {
        job: name.to_owned(),
        message: format!("jobs.{name}.{key}: {cause}"),
        of_policy,
    };
    let entry = catalog.get(&job.policy).await.map_err(|error| fault("policy", error.to_string(), true))?;
    if !job.digests.is_empty() && !job.digests.contains(&entry.digest) {
        return Err(fault("digest", format!("policy {} has the digest {}", job.policy, entry.digest), true));
    }
    let settings = match job.events {
        Some(_) => JobEvents::fill(&job.settings, &[kastellan_model::BrokerId(i32::MAX)]),
        None => job.settings.clone(),
    };
    let checked = match entry.check_settings(settings, Some(&job.base_dir), limits).await {
        Ok(settings) => catalog.check_handovers(&entry, &settings, limits).await,
        Err(error) => Err(error),
    };
    match checked {
        // A job that only a trigger starts may leave settings, such as its plan, for the trigger to give.
        Err(error)
            if job.schedule.is_some()
                || job.events.is_some()
                || job.trigger_settings.is_empty()
                || !is_missing(&error.to_string(), job) =>
        {
            let file = job.settings_file.as_ref().map(|file| format!(" (see also {})", file.display()));
            Err(fault("settings", format!("{error}{}", file.unwrap_or_default()), !entry.builtin))
        }
        _ => Ok(()),
    }
}

/// Whether the complaint is about a setting that the job lacks and a trigger may give.
fn is_missing(complaint: &str, job: &JobConfig) -> bool {
    let key = complaint.split([':', '.', '[', ' ']).next().unwrap_or_default();
    let given_by_trigger =
        job.trigger_settings.iter().any(|path| path == "*" || path.split('.').next() == Some(key));
    given_by_trigger && !job.settings.contains_key(key)
}

/// Refuses a faulty job, unless the database has unfinished work: no job's fault is worth leaving a throttle on for.
pub async fn check_jobs_at_start(
    config: &Config,
    catalog: &Catalog,
    database: &Database,
    lock: &Lock,
) -> anyhow::Result<()> {
    if let Some(shared) = &database.shared {
        catalog.keep_uploads_in(shared.uploads.path().to_owned());
        shared.uploads.update(&*shared.reader).await?;
    }
    let faults = job_faults(&config.engine, catalog).await;
    let must_start = !faults.is_empty() && {
        let stored = database.recover(lock).await?;
        !stored.runs.is_empty() || !stored.leases.is_empty()
    };
    refuse_or_warn(faults, |_| !must_start)
}

/// A custom policy that is missing or broken, or that refuses its settings, stops only its own jobs.
pub(crate) fn refuse_or_warn(faults: Vec<JobFault>, may_refuse: impl Fn(&str) -> bool) -> anyhow::Result<()> {
    let (refused, borne): (Vec<_>, Vec<_>) =
        faults.into_iter().partition(|fault| !fault.of_policy && may_refuse(&fault.job));
    if !refused.is_empty() {
        return Err(bad_input(refused.into_iter().map(|fault| fault.message).collect::<Vec<_>>().join("; ")));
    }
    borne.iter().for_each(|fault| tracing::warn!("{}", fault.message));
    Ok(())
}
