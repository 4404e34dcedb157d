//! `kastellan check`: all that can be known of a config without asking a cluster.

use kastellan_config::{JobConfig, Secrets};
use kastellan_model::{Clock, SystemClock};
use kastellan_runtime::JobView;
use kastellan_server::{Link, job_faults};
use serde_json::json;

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
