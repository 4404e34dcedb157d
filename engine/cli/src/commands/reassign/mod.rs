//! `kastellan reassign`: the flags, files and lines of `kafka-reassign-partitions`.

mod cancel;
mod execute;
pub mod files;
pub mod live;
mod runs;
mod throttles;
mod verify;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use clap::{ArgAction, ArgGroup};
use kastellan_model::Guardrail;
use serde_json::json;

use self::live::Live;
use super::plan::{self, Generate};
use crate::exit::{Exit, bad_input};
use crate::output;
use crate::target::Target;

const ACTIONS: [&str; 5] = ["generate", "execute", "verify", "cancel", "list"];

/// The actions that refuse a flag. Clap's `requires` would not do: it is waived once a rival action is given.
fn only_with(actions: &[&str]) -> Vec<&'static str> {
    ACTIONS.into_iter().filter(|action| !actions.contains(action)).collect()
}

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("action").args(ACTIONS))]
pub struct Args {
    /// Propose an assignment of the topics to the brokers, and change nothing
    #[arg(long)]
    generate: bool,
    /// Carry out the reassignment, wait for it to finish, and remove its throttle
    #[arg(long)]
    execute: bool,
    /// Say whether the reassignment is done and, if no move is running, clear the throttles
    #[arg(long)]
    verify: bool,
    /// Cancel the reassignment's unfinished moves
    #[arg(long)]
    cancel: bool,
    /// List the moves that are running, whichever tool started them
    #[arg(long)]
    list: bool,

    /// The reassignment, for --execute, --verify and --cancel. It may be the whole output of --generate
    #[arg(long, value_name = "FILE", conflicts_with_all = only_with(&["execute", "verify", "cancel"]))]
    reassignment_json_file: Option<PathBuf>,
    /// The topics to move, for --generate, written as {"version": 1, "topics": [{"topic": "orders"}]}
    #[arg(long, value_name = "FILE", conflicts_with_all = only_with(&["generate"]))]
    topics_to_move_json_file: Option<PathBuf>,
    /// The brokers to move them to, for --generate, such as 1,2,3
    #[arg(long, value_name = "IDS", num_args = 1.., action = ArgAction::Set, conflicts_with_all = only_with(&["generate"]))]
    broker_list: Vec<String>,
    /// Let --generate ignore racks
    #[arg(long, conflicts_with_all = only_with(&["generate"]))]
    disable_rack_aware: bool,
    /// Leave the throttles as they are after --verify or --cancel
    #[arg(long, conflicts_with_all = only_with(&["verify", "cancel"]))]
    preserve_throttles: bool,
    #[command(flatten)]
    how: execute::Options,
    /// Turn off one safety check for --generate or --execute, such as rack-spread
    #[arg(long, value_name = "GUARDRAIL", value_delimiter = ',', conflicts_with_all = only_with(&["generate", "execute"]))]
    relax: Vec<Guardrail>,
    /// Accepted for Kafka's sake; every call has a time limit of its own
    #[arg(long, value_name = "MS", hide = true, conflicts_with_all = only_with(&["execute", "cancel"]))]
    timeout: Option<u64>,
    #[command(flatten)]
    unsupported: Unsupported,
}

/// The ways to name a cluster that Kafka's tools have, or had, and Kastellan has not.
#[derive(Debug, clap::Args)]
pub struct Unsupported {
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    zookeeper: Option<String>,
    #[arg(long, hide = true)]
    bootstrap_controller: Option<String>,
}

impl Unsupported {
    pub fn refuse(&self) -> anyhow::Result<()> {
        let (flag, what) = match (&self.zookeeper, &self.bootstrap_controller) {
            (Some(_), _) => ("--zookeeper", "ZooKeeper"),
            (_, Some(_)) => ("--bootstrap-controller", "the controllers"),
            (None, None) => return Ok(()),
        };
        Err(bad_input(format_args!(
            "{flag} is not supported, since Kastellan talks to the brokers and never to {what}; \
             use --bootstrap-server HOST:PORT"
        )))
    }
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    args.unsupported.refuse()?;
    if args.generate {
        return generate(target, &args).await;
    }
    if args.list {
        return list(target).await;
    }
    if !(args.execute || args.verify || args.cancel) {
        return Err(bad_input("give one of --generate, --execute, --verify, --cancel and --list"));
    }
    let plan = files::reassignment(required(&args.reassignment_json_file, "--reassignment-json-file")?)?;
    if args.execute {
        execute::run(target, &plan, args.how, args.relax).await
    } else if args.verify {
        verify::run(target, &plan, args.preserve_throttles).await
    } else {
        cancel::run(target, &plan, args.preserve_throttles).await
    }
}

fn required<'a>(path: &'a Option<PathBuf>, flag: &str) -> anyhow::Result<&'a Path> {
    path.as_deref().ok_or_else(|| bad_input(format_args!("this action needs {flag} FILE")))
}

async fn generate(target: &Target, args: &Args) -> anyhow::Result<Exit> {
    let topics = files::topics(required(&args.topics_to_move_json_file, "--topics-to-move-json-file")?)?;
    let brokers = files::brokers(&args.broker_list.join(" "))?;
    let request =
        Generate { topics, brokers, ignore_racks: args.disable_rack_aware, relax: args.relax.clone() };
    let plans = plan::generate(target, request).await?;
    let (current, proposed) = (plans.current.trim_end(), plans.proposed.trim_end());
    if target.json {
        output::line(format_args!(r#"{{"current":{current},"proposed":{proposed}}}"#))?;
    } else {
        output::line(format_args!("Current partition replica assignment\n{current}\n"))?;
        output::line(format_args!("Proposed partition reassignment configuration\n{proposed}"))?;
    }
    Ok(Exit::Success)
}

async fn list(target: &Target) -> anyhow::Result<Exit> {
    let moving = Live::open(target).await?.moving().await?;
    if target.json {
        let items = moving.iter().map(|(id, it)| {
            json!({
                "topic": id.topic, "partition": id.partition,
                "replicas": it.replicas, "adding": it.adding, "removing": it.removing,
            })
        });
        output::json(&json!({ "items": items.collect::<Vec<_>>() }))?;
        return Ok(Exit::Success);
    }
    let mut lines = Vec::new();
    for (id, partition) in &moving {
        let lists = [
            ("replicas", &partition.replicas),
            ("adding", &partition.adding),
            ("removing", &partition.removing),
        ];
        let lists = lists.iter().filter(|(_, brokers)| !brokers.is_empty());
        let lists = lists.map(|(name, brokers)| format!("{name}: {}.", join(brokers.iter(), ",")));
        lines.push(format!("{id}: {}", join(lists, " ")));
    }
    if lines.is_empty() {
        output::line("No partition reassignments found.")?;
    } else {
        output::line(format_args!("Current partition reassignments:\n{}", lines.join("\n")))?;
    }
    Ok(Exit::Success)
}

/// One of Kafka's lines. Under `--json` it goes to standard error, so that the result stays JSON.
pub fn say(target: &Target, line: impl Display) -> anyhow::Result<()> {
    if !target.json {
        return output::line(line);
    }
    output::note(line);
    Ok(())
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}
