//! `kastellan check`: all that can be known of a config without asking a cluster.

use kastellan_catalog::{CatalogError, Listing};
use kastellan_config::{ClusterSource, Secrets};
use kastellan_http::{Checked, check_exposure};
use kastellan_model::{Clock, SystemClock};
use kastellan_runtime::JobView;
use kastellan_schedule::{Windows, parse_timezone};
use kastellan_server::{JobFault, check_database, check_source, job_faults};
use serde_json::json;

use crate::exit::{Exit, bad_input};
use crate::output::{self, count};
use crate::session::{self, Session};
use crate::target::Target;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Do not read secrets or client.properties files, as in a CI job that lacks them
    #[arg(long)]
    no_secrets: bool,
}

/// What has been found out about a config.
struct Verdict {
    /// Of the config.
    name: String,
    faults: Vec<String>,
    clusters: Vec<String>,
    jobs: Vec<JobView>,
    policies: Vec<Listing>,
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    let found = match target.server.is_some() && target.is_bare() {
        true => session::with(target, async |session| of_server(session).await).await?,
        false => of_file(target, if args.no_secrets { Secrets::Skip } else { Secrets::Read }).await?,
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

async fn of_file(target: &Target, secrets: Secrets) -> anyhow::Result<Verdict> {
    if target.snapshot.is_none() {
        target.note_unused_server("the config to check is on this machine");
    }
    let config = target.load_config_with(secrets)?;
    let (engine, catalog) = (&config.engine, target.catalog(&config));
    if target.config.is_none() && engine.clusters.is_empty() {
        return Err(bad_input("there is no kastellan.toml here; name the config with --config"));
    }
    config.database.iter().filter(|source| source.is_read(secrets)).try_for_each(check_database)?;
    // No fault, since `serve --listen` may name another address.
    if let Err(error) = check_exposure(config.server.listen, &config.server) {
        output::note(format_args!("warning: `kastellan serve` would not start: {error}"));
    }
    let sources = engine.clusters.iter().map(|(name, cluster)| {
        let mut source = cluster.source.clone();
        if let (ClusterSource::Kafka { command_config, .. }, Secrets::Skip) = (&mut source, secrets) {
            *command_config = None;
        }
        (name, check_source(&source))
    });
    let mut faults: Vec<String> =
        sources.filter_map(|(name, checked)| Some(format!("clusters.{name}: {}", checked.err()?))).collect();
    for JobFault { job, message, .. } in job_faults(engine, &catalog).await {
        let policy = &engine.jobs[&job].policy;
        match catalog.get(policy).await {
            Err(CatalogError::NotFound(_)) if config.database.is_some() && !is_like_a_builtin(policy) => {
                output::note(format_args!(
                    "warning: job {job} was not checked: its policy {policy} is not built in or in policy_dir. If it \
                     was uploaded, `kastellan check --server URL` checks it"
                ));
            }
            _ => faults.push(message),
        }
    }
    let mut policies = Vec::new();
    if faults.is_empty() {
        catalog.rescan().await;
        policies = catalog.list().await;
    }
    Ok(Verdict {
        name: target.config.as_ref().map_or("The config".to_owned(), |path| path.display().to_string()),
        faults,
        clusters: engine.clusters.keys().cloned().collect(),
        jobs: engine
            .jobs
            .iter()
            .map(|(name, job)| JobView::new(name, job, engine, SystemClock.now()))
            .collect(),
        policies,
    })
}

fn is_like_a_builtin(policy: &str) -> bool {
    kastellan_input::suggest(policy, kastellan_catalog::builtins().iter().map(|it| it.name)).is_some()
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
    let only_on = match view.approval_on.len() {
        some if 0 < some && some < view.clusters.len() => format!(" on {}", view.approval_on.join(", ")),
        _ => String::new(),
    };
    let mut lines = vec![format!("{}: {} on {}", view.name, view.policy, output::clusters_of(view))];
    lines.extend(view.schedule.iter().map(|schedule| format!("  schedule  {schedule} ({})", view.timezone)));
    lines.extend(has_windows.then(|| format!("  windows   {}", view.windows)));
    lines.extend(view.needs_approval.then(|| format!("  approval  needed before its first change{only_on}")));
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
