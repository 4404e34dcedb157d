//! `kastellan check`: all that can be known of a config without asking a cluster.

use kastellan_catalog::Catalog;
use kastellan_config::{Config, JobConfig, Secrets};
use kastellan_model::policy::Limits;
use kastellan_model::{Clock, SystemClock};
use kastellan_runtime::JobView;
use serde_json::json;

use crate::clusters::Link;
use crate::exit::{Exit, bad_input};
use crate::output::{self, count};
use crate::target::Target;

pub async fn run(target: &Target) -> anyhow::Result<Exit> {
    let target = &target.or_local_config();
    let config = target.load_config_with(Secrets::Read)?;
    if target.config.is_none() && config.engine.clusters.is_empty() {
        return Err(bad_input("there is no kastellan.toml here; name the config with --config"));
    }
    let name = target.config.as_ref().map_or("The config".to_owned(), |path| path.display().to_string());
    let catalog = target.catalog(&config);
    let links = config.engine.clusters.iter().map(|(name, cluster)| (name, Link::new(&cluster.source)));
    let mut faults: Vec<String> =
        links.filter_map(|(name, link)| Some(format!("clusters.{name}: {}", link.err()?))).collect();
    faults.extend(job_faults(&config, &catalog).await.into_iter().map(|fault| fault.message));
    if !faults.is_empty() {
        return Err(bad_input(format_args!("{name}: {}", faults.join("; and "))));
    }
    catalog.rescan().await;
    for listing in catalog.list().await {
        listing.quarantined.inspect(|reason| {
            output::note(format_args!("warning: policy {} is quarantined: {reason}", listing.name))
        });
    }

    let now = SystemClock.now();
    let jobs: Vec<JobView> =
        config.engine.jobs.iter().map(|(name, job)| JobView::new(name, job, now)).collect();
    for job in jobs.iter().filter(|job| job.schedule.is_some() && job.next_starts.is_empty()) {
        output::note(format_args!(
            "warning: job {} never starts: its schedule does not meet its windows",
            job.name
        ));
    }
    if target.json {
        output::json(
            &json!({ "clusters": config.engine.clusters.keys().collect::<Vec<_>>(), "jobs": jobs }),
        )?;
        return Ok(Exit::Success);
    }
    output::line(format_args!(
        "{name} is valid: {}, {}.",
        count(config.engine.clusters.len(), "cluster"),
        count(jobs.len(), "job")
    ))?;
    for (view, job) in jobs.iter().zip(config.engine.jobs.values()) {
        output::line(format_args!("\n{}", describe(view, job)))?;
    }
    Ok(Exit::Success)
}

fn describe(view: &JobView, job: &JobConfig) -> String {
    let mut lines = vec![format!("{}: {} on {}", view.name, view.policy, view.cluster)];
    lines.extend(view.schedule.iter().map(|schedule| format!("  schedule  {schedule} ({})", view.timezone)));
    lines.extend((!job.windows.is_empty()).then(|| format!("  windows   {}", view.windows)));
    lines.extend(view.needs_approval.then(|| "  approval  needed before its first action".to_owned()));
    for (at, start) in view.next_starts.iter().enumerate() {
        let local = start.with_timezone(&job.windows.timezone()).format("%a %Y-%m-%d %H:%M:%S %:z");
        lines.push(format!("  {:8}  {local}  {}", if at == 0 { "starts" } else { "" }, output::ago(*start)));
    }
    lines.extend(view.next_starts.is_empty().then(|| "  starts    only when it is triggered".to_owned()));
    lines.join("\n")
}

pub struct JobFault {
    pub job: String,
    pub message: String,
    /// The fault may be in the policy folder, which can be mended while a server runs.
    pub of_policy: bool,
}

pub async fn job_faults(config: &Config, catalog: &Catalog) -> Vec<JobFault> {
    let checks =
        config.engine.jobs.iter().map(|(name, job)| check_job(name, job, catalog, config.engine.limits));
    futures::future::join_all(checks).await.into_iter().filter_map(Result::err).collect()
}

async fn check_job(name: &str, job: &JobConfig, catalog: &Catalog, limits: Limits) -> Result<(), JobFault> {
    let fault = |key: &str, cause: String, of_policy| JobFault {
        job: name.to_owned(),
        message: format!("jobs.{name}.{key}: {cause}"),
        of_policy,
    };
    let entry = catalog.get(&job.policy).await.map_err(|error| fault("policy", error.to_string(), true))?;
    if job.digest.as_ref().is_some_and(|digest| *digest != entry.digest) {
        return Err(fault("digest", format!("policy {} has the digest {}", job.policy, entry.digest), true));
    }
    let checked = match entry.check_settings(job.settings.clone(), Some(&job.base_dir), limits).await {
        Ok(settings) => catalog.check_handovers(&entry, &settings, limits).await,
        Err(error) => Err(error),
    };
    match checked {
        // A job that only a trigger starts may leave settings, such as its plan, for the trigger to give.
        Err(error)
            if job.schedule.is_some()
                || job.trigger_settings.is_empty()
                || !is_missing(&error.to_string(), job) =>
        {
            Err(fault("settings", error.to_string(), !entry.builtin))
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
