//! `kastellan jobs`: the config's jobs.

use kastellan_runtime::JobView;
use serde_json::json;

use super::run::Start;
use crate::exit::{Exit, bad_input};
use crate::launch::{self, settings};
use crate::output::{self, Table, known};
use crate::session::{self, Session, escape};
use crate::target::Target;

const MAX_CLUSTERS_CHARS: usize = 50;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the jobs, with the next start and the last run of each
    List,
    /// Start a run of a job now
    Run(Run),
}

#[derive(Debug, clap::Args)]
pub struct Run {
    /// The job's name. With --help after it, lists the settings that --set may change
    pub name: String,
    /// Wait for the run to end. With no server, the command always waits
    #[arg(long)]
    wait: bool,
    /// Show what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    settings: settings::Args,
    #[command(flatten)]
    start: Start,
}

pub async fn run(target: &Target, command: Command) -> anyhow::Result<Exit> {
    session::with(target, async |session| match command {
        Command::List => list(target, session).await,
        Command::Run(args) => trigger(target, session, args).await,
    })
    .await
}

async fn list(target: &Target, session: &Session) -> anyhow::Result<Exit> {
    let mut jobs: Vec<JobView> = session.list("/v1/jobs").await?;
    jobs.retain(|job| job.clusters.iter().chain([&job.cluster]).any(|name| target.means_cluster(name)));
    if target.json {
        return output::json(&json!({ "items": jobs })).map(|()| Exit::Success);
    }
    if jobs.is_empty() {
        output::note("There are no jobs. Declare one as [jobs.NAME] in the config.");
        return Ok(Exit::Success);
    }
    let mut table = Table::new(["JOB", "POLICY", "CLUSTER", "SCHEDULE", "WINDOW", "NEXT START", "LAST RUN"]);
    for job in &jobs {
        let last = job.recent_runs.first();
        table.row([
            job.name.clone(),
            job.policy.clone(),
            output::shorten(&output::clusters_of(job), MAX_CLUSTERS_CHARS),
            known(job.schedule.as_ref(), |schedule| format!("{schedule} ({})", job.timezone)),
            if job.window_open { "open" } else { "closed" }.to_owned(),
            known(job.next_starts.first().copied(), output::ago),
            known(last, |run| format!("{} {}, {}", run.id, run.state, output::ago(run.created_at))),
        ]);
    }
    output::line(table)?;
    if !session.is_served() {
        output::note(
            "No server is running, so no job starts by itself. `kastellan serve` starts the server.",
        );
    }
    Ok(Exit::Success)
}

async fn trigger(target: &Target, session: &Session, args: Run) -> anyhow::Result<Exit> {
    let path = format!("/v1/jobs/{}", escape(&args.name));
    let job: JobView = session.get(&path).await?;
    let (meant, own) = (session.clusters().await?, job.clusters.len().max(1));
    let mut meant: Vec<String> = meant.into_iter().map(|cluster| cluster.summary.name).collect();
    meant.retain(|name| *name == job.cluster || job.clusters.contains(name));
    let only = match meant.len() {
        0 => {
            return Err(bad_input(format_args!(
                "job {} is for another cluster: {}",
                job.name,
                output::clusters_of(&job)
            )));
        }
        // A limited token sees only its own clusters, so the one that it names may seem to be all.
        all if all == own && (all > 1 || target.cluster.is_none()) => None,
        1 => meant.pop(),
        _ => {
            return Err(bad_input(format_args!(
                "job {} can be run on all of its clusters, or on one",
                job.name
            )));
        }
    };
    let mut settings = args.settings.read()?;
    launch::read_files_for(session, &job.policy, &mut settings).await?;
    let start_at = args.start.time()?;
    let mut body = json!({ "settings": settings, "dry_run": args.dry_run, "start_at": start_at, "preempt": args.start.preempt });
    let wait = args.wait || args.dry_run || !session.is_served();
    only.into_iter().for_each(|cluster| body["cluster"] = cluster.into());
    let first = launch::start(session, &format!("{path}/runs"), &body, wait).await?;
    match first.view.summary.rollout {
        Some(rollout) => launch::see_rollout_out(target, session, rollout, first, wait).await,
        None => launch::print_started(target, &first, wait),
    }
}
