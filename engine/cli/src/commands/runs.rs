//! `kastellan runs`: the history, and the controls of a run.

use kastellan_http::List;
use kastellan_input::Rate;
use kastellan_records::{Action, Event, RunId};
use kastellan_runtime::{RunSummary, RunView};
use serde_json::{Value, json};

use super::policy::export;
use crate::exit::{Exit, bad_input};
use crate::launch::{self, Followed, Stance};
use crate::output::run::{details, log_line};
use crate::output::{self, actions};
use crate::session::{self, Session, escape};
use crate::signals::Signals;
use crate::target::Target;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List runs, newest first
    List(Filter),
    /// Show a run: its outcome, settings, changes and log
    Show(Show),
    /// Pause a run. It starts nothing new, and its moves in flight finish
    Pause {
        /// The run's id, as `kastellan runs list` shows it
        id: RunId,
    },
    /// Continue a run that is paused, or whose process was killed
    Resume(Steer),
    /// Stop a run: cancel its unfinished moves and remove its throttles. Finished moves stay
    Cancel(Steer),
    /// Approve the changes of a run that awaits approval
    Approve {
        #[command(flatten)]
        run: Steer,
        /// A note to keep with the approval, such as a ticket number
        #[arg(long, value_name = "TEXT")]
        comment: Option<String>,
    },
    /// Tell a run with a manual hook that you have restarted the node that it waits for
    Restarted {
        #[command(flatten)]
        run: Steer,
        /// The id of the broker or the dedicated controller
        broker: i32,
        /// Report instead that the node could not be restarted, and why
        #[arg(long, value_name = "REASON")]
        failed: Option<String>,
    },
    /// Start a new run with the same settings: to finish a failed or cancelled run, or to run a dry run for real
    Retry(FollowUp),
    /// Start a new run that moves back the partitions that this run has moved
    Rollback(FollowUp),
    /// Change a run's replication throttle, whatever rate its policy asks for
    Throttle(Throttle),
    /// Save a failed run as a test scenario, so that `kastellan policy test` can repeat the failure
    Export(export::Args),
}

#[derive(Debug, clap::Args)]
pub struct Filter {
    /// List only runs in this state: queued, running, waiting, awaiting-approval, paused, cleaning-up, succeeded, failed,
    /// cancelled or skipped
    #[arg(long)]
    state: Option<String>,
    /// List only this job's runs
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// List only this policy's runs
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// List at most this many runs
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

#[derive(Debug, clap::Args)]
pub struct Show {
    /// The run's id, as `kastellan runs list` shows it
    id: RunId,
    /// Wait for the run to end, and show its log meanwhile. Exit with 0 only if it succeeds
    #[arg(long, short, group = "part")]
    follow: bool,
    /// List every change that the run has made, and nothing else
    #[arg(long, group = "part")]
    actions: bool,
    /// Print the run's whole log, and nothing else
    #[arg(long, group = "part")]
    log: bool,
    /// Print a file that the run has stored, such as plan.json or rollback.json
    #[arg(long, value_name = "NAME", group = "part")]
    file: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Steer {
    /// The run's id, as `kastellan runs list` shows it
    id: RunId,
    /// Wait for the run to end. With no server, the command always waits
    #[arg(long)]
    wait: bool,
}

#[derive(Debug, clap::Args)]
pub struct FollowUp {
    #[command(flatten)]
    run: Steer,
    /// Show what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("bounds").required(true).multiple(true))]
pub struct Throttle {
    /// The run's id, as `kastellan runs list` shows it
    id: RunId,
    /// A fixed rate per broker, such as 20MB/s
    #[arg(group = "bounds", conflicts_with_all = ["min", "max", "clear"])]
    rate: Option<Rate>,
    /// Never throttle below this rate per broker
    #[arg(long, value_name = "RATE", group = "bounds")]
    min: Option<Rate>,
    /// Never copy faster than this rate per broker
    #[arg(long, value_name = "RATE", group = "bounds")]
    max: Option<Rate>,
    /// Remove these limits, so that the policy chooses the rate again
    #[arg(long, group = "bounds", conflicts_with_all = ["min", "max"])]
    clear: bool,
}

pub async fn run(target: &Target, command: Command) -> anyhow::Result<Exit> {
    use session::with;
    match command {
        Command::List(args) => with(target, async |session| list(target, session, &args).await).await,
        Command::Show(args) => with(target, async |session| show(target, session, &args).await).await,
        Command::Pause { id } => {
            with(target, async |session| tell(target, session, id, "pause", &json!({})).await).await
        }
        Command::Resume(args) => {
            with(target, async |session| steer(target, session, &args, "resume", json!({})).await).await
        }
        Command::Cancel(args) => {
            with(target, async |session| steer(target, session, &args, "cancel", json!({})).await).await
        }
        Command::Approve { run, comment } => {
            let body = json!({ "comment": comment });
            with(target, async |session| steer(target, session, &run, "approve", body).await).await
        }
        Command::Restarted { run, broker, failed } => {
            let body = json!({ "broker": broker, "failure": failed });
            with(target, async |session| steer(target, session, &run, "restarted", body).await).await
        }
        Command::Retry(args) => follow_up(target, args, "retry").await,
        Command::Rollback(args) => follow_up(target, args, "rollback").await,
        Command::Throttle(Throttle { id, rate, min, max, clear }) => {
            let [min, max] = [min, max].map(|bound| bound.or(rate));
            let bounds = json!({ "min": min, "max": max, "clear": clear });
            with(target, async |session| tell(target, session, id, "throttle", &bounds).await).await
        }
        Command::Export(args) => export::run(target, args).await,
    }
}

async fn follow_up(target: &Target, args: FollowUp, verb: &str) -> anyhow::Result<Exit> {
    let FollowUp { run: Steer { id, wait }, dry_run } = args;
    let (path, body, wait) =
        (format!("/v1/runs/{id}/{verb}"), json!({ "dry_run": dry_run }), wait || dry_run);
    let run = session::with(target, async |session| launch::start(session, &path, &body, wait).await).await?;
    launch::print_started(target, &run, wait)
}

async fn list(target: &Target, session: &Session, args: &Filter) -> anyhow::Result<Exit> {
    const PAGE: u32 = 200;
    if target.has_cluster_pattern() {
        return Err(bad_input(
            "runs are listed for one cluster or for all; give a name with --cluster, not a pattern",
        ));
    }
    let state = args.state.as_ref().map(|state| state.trim().to_lowercase().replace(['_', ' '], "-"));
    let filters =
        [("state", &state), ("job", &args.job), ("policy", &args.policy), ("cluster", &target.cluster)];
    let filter: String = filters
        .iter()
        .filter_map(|(key, value)| Some(format!("&{key}={}", escape(value.as_ref()?))))
        .collect();
    let (mut runs, mut next) = (Vec::<RunSummary>::new(), None::<String>);
    while let left @ 1.. = args.limit.saturating_sub(runs.len() as u32) {
        let cursor = next.map_or(String::new(), |cursor| format!("&cursor={}", escape(&cursor)));
        let page: List<RunSummary> =
            session.get(&format!("/v1/runs?limit={}{filter}{cursor}", left.min(PAGE))).await?;
        next = page.next.filter(|_| !page.items.is_empty());
        runs.extend(page.items);
        if next.is_none() {
            break;
        }
    }
    if target.json {
        output::json(&json!({ "items": runs, "next": next }))?;
    } else if runs.is_empty() {
        output::note(if filter.is_empty() { "There are no runs yet." } else { "No run matches." });
    } else {
        output::line(output::run_table(&runs))?;
        next.inspect(|_| output::note("There are older runs; raise --limit to see them."));
    }
    Ok(Exit::Success)
}

async fn show(target: &Target, session: &Session, args: &Show) -> anyhow::Result<Exit> {
    let path = format!("/v1/runs/{}", args.id);
    if let Some(name) = &args.file {
        let content = session.download(&format!("{path}/files/{}", escape(name))).await?;
        if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
            output::line(String::from_utf8_lossy(&content).trim_end())?;
        } else {
            output::write(|out| out.write_all(&content))?;
        }
    } else if args.actions {
        let items: Vec<Action> = session.list(&format!("{path}/actions")).await?;
        if target.json { output::json(&json!({ "items": items })) } else { output::line(actions(&items)) }?;
    } else if args.log {
        let items: Vec<Event> = session.list(&format!("{path}/events")).await?;
        let text = || items.iter().map(log_line).collect::<Vec<_>>().join("\n");
        if target.json { output::json(&json!({ "items": items })) } else { output::line(text()) }?;
    } else if args.follow {
        launch::follow(session, args.id, Stance::Watches, &mut Signals::catch()?).await?;
        return launch::print(target, &Followed::fetch(session, args.id).await?);
    } else {
        let run: RunView = match target.verbose {
            true => Followed::fetch(session, args.id).await?.view,
            false => session.get(&path).await?,
        };
        if target.json {
            output::json(&run)?;
        } else {
            let left = launch::left_by(session, &run.summary).await?;
            output::line(details(&run, left.as_ref(), target.detail()))?;
        }
    }
    Ok(Exit::Success)
}

/// For what takes effect at once.
async fn tell(
    target: &Target,
    session: &Session,
    id: RunId,
    verb: &str,
    body: &Value,
) -> anyhow::Result<Exit> {
    let answer: Value = session.post(&format!("/v1/runs/{id}/{verb}"), body).await?;
    // It says so if the cluster has not taken new bounds yet.
    answer["reason"]
        .as_str()
        .filter(|_| verb == "throttle")
        .inspect(|reason| output::note(output::one_line(reason)));
    let run: RunView = session.get(&format!("/v1/runs/{id}")).await?;
    let [min, max] = [run.throttle_bounds.min_bytes_per_sec, run.throttle_bounds.max_bytes_per_sec]
        .map(|bound| bound.map(Rate));
    match (verb, min, max) {
        _ if target.json => output::json(&run),
        ("pause", ..) => output::line(format_args!(
            "Run {id} is paused: it starts nothing new, and moves in flight finish. `kastellan runs resume {id}` continues it."
        )),
        (_, None, None) => output::line(format_args!("The policy of run {id} chooses the throttle again.")),
        (_, Some(min), Some(max)) if min == max => {
            output::line(format_args!("Run {id} copies at {max} on each broker."))
        }
        (_, Some(min), Some(max)) => {
            output::line(format_args!("Run {id} copies at {min} to {max} on each broker."))
        }
        (_, Some(min), None) => {
            output::line(format_args!("Run {id} copies at {min} or more on each broker."))
        }
        (_, None, Some(max)) => {
            output::line(format_args!("Run {id} copies at {max} or less on each broker."))
        }
    }?;
    Ok(Exit::Success)
}

/// For what leaves the run with work to do, which with no other process falls to this one.
async fn steer(
    target: &Target,
    session: &Session,
    args: &Steer,
    verb: &str,
    body: Value,
) -> anyhow::Result<Exit> {
    let (id, mut signals) = (args.id, Signals::catch()?);
    session.post::<Value>(&format!("/v1/runs/{id}/{verb}"), &body).await?;
    let waits = args.wait || !session.is_looked_after(id);
    if waits {
        launch::follow(session, id, Stance::CarriesOn, &mut signals).await?;
    }
    let run = Followed::fetch(session, id).await?;
    launch::see_out(session, &run.view, &mut signals).await?;
    let exit = launch::print_started(target, &run, waits)?;
    Ok(if verb == "cancel" && run.view.summary.state.is_final() { Exit::Success } else { exit })
}
