//! `kastellan check`: all that can be known of a config without asking a cluster.

use kastellan_catalog::Listing;
use kastellan_config::Secrets;
use kastellan_http::Checked;
use kastellan_model::{Clock, SystemClock};
use kastellan_runtime::JobView;
use kastellan_schedule::{Windows, parse_timezone};
use kastellan_server::{check_source, job_faults};
use serde_json::json;

use crate::exit::{Exit, bad_input};
use crate::output::{self, count};
use crate::session::{self, Session};
use crate::target::Target;

/// What has been found out about a config.
struct Verdict {
    /// Of the config.
    name: String,
    faults: Vec<String>,
    clusters: Vec<String>,
    jobs: Vec<JobView>,
    policies: Vec<Listing>,
}

pub async fn run(target: &Target) -> anyhow::Result<Exit> {
    let local = target.or_local_config();
    let asks_server =
        target.server.is_some() && target.is_bare() && (target.server_is_flag || local.is_bare());
    let found = match asks_server {
        true => session::with(target, async |session| of_server(session).await).await?,
        false => of_file(&local).await?,
    };
    print(target, found)
}

async fn of_server(session: &Session) -> anyhow::Result<Verdict> {
    let Checked { faults } = session.get("/v1/check").await?;
    Ok(Verdict {
        name: "The server's config".to_owned(),
        faults,
        clusters: session.clusters().await?.into_iter().map(|cluster| cluster.summary.name).collect(),
        jobs: session.list("/v1/jobs").await?,
        policies: session.list("/v1/policies").await?,
    })
}

async fn of_file(target: &Target) -> anyhow::Result<Verdict> {
    if target.snapshot.is_none() {
        target.note_unused_server("the config to check is on this machine");
    }
    let config = target.load_config_with(Secrets::Read)?;
    let (engine, catalog) = (&config.engine, target.catalog(&config));
    if target.config.is_none() && engine.clusters.is_empty() {
        return Err(bad_input("there is no kastellan.toml here; name the config with --config"));
    }
    let sources = engine.clusters.iter().map(|(name, cluster)| (name, check_source(&cluster.source)));
    let mut faults: Vec<String> =
        sources.filter_map(|(name, checked)| Some(format!("clusters.{name}: {}", checked.err()?))).collect();
    faults.extend(job_faults(engine, &catalog).await.into_iter().map(|fault| fault.message));
    let mut policies = Vec::new();
    if faults.is_empty() {
        catalog.rescan().await;
        policies = catalog.list().await;
    }
    Ok(Verdict {
        name: target.config.as_ref().map_or("The config".to_owned(), |path| path.display().to_string()),
        faults,
        clusters: engine.clusters.keys().cloned().collect(),
        jobs: engine.jobs.iter().map(|(name, job)| JobView::new(name, job, SystemClock.now())).collect(),
        policies,
    })
}

fn print(
    target: &Target,
    Verdict { name, faults, clusters, jobs, policies }: Verdict,
) -> anyhow::Result<Exit> {
    if !faults.is_empty() {
        return Err(bad_input(format_args!("{name}: {}", faults.join("; and "))));
    }
    for listing in policies {
        listing.quarantined.inspect(|reason| {
            output::note(format_args!("warning: policy {} is quarantined: {reason}", listing.name))
        });
    }
    for job in jobs.iter().filter(|job| job.schedule.is_some() && job.next_starts.is_empty()) {
        output::note(format_args!(
            "warning: job {} never starts: its schedule does not meet its windows",
            job.name
        ));
    }
    if target.json {
        output::json(&json!({ "clusters": clusters, "jobs": jobs }))?;
        return Ok(Exit::Success);
    }
    output::line(format_args!(
        "{name} is valid: {}, {}.",
        count(clusters.len(), "cluster"),
        count(jobs.len(), "job")
    ))?;
    for job in &jobs {
        output::line(format_args!("\n{}", describe(job)?))?;
    }
    Ok(Exit::Success)
}

fn describe(view: &JobView) -> anyhow::Result<String> {
    let (zone, has_windows) =
        (parse_timezone(&view.timezone)?, view.windows != Windows::default().to_string());
    let mut lines = vec![format!("{}: {} on {}", view.name, view.policy, view.cluster)];
    lines.extend(view.schedule.iter().map(|schedule| format!("  schedule  {schedule} ({})", view.timezone)));
    lines.extend(has_windows.then(|| format!("  windows   {}", view.windows)));
    lines.extend(view.needs_approval.then(|| "  approval  needed before its first action".to_owned()));
    for (at, start) in view.next_starts.iter().enumerate() {
        let local = start.with_timezone(&zone).format("%a %Y-%m-%d %H:%M:%S %:z");
        lines.push(format!("  {:8}  {local}  {}", if at == 0 { "starts" } else { "" }, output::ago(*start)));
    }
    lines.extend(view.events.iter().map(|event| format!("  starts    on {event}")));
    lines.extend(
        (view.next_starts.is_empty() && view.events.is_empty())
            .then(|| "  starts    only when it is triggered".to_owned()),
    );
    Ok(lines.join("\n"))
}
