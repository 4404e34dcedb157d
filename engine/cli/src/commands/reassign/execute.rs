//! `--execute`: a `migrate` run, followed to its end.

use kastellan_input::{Assignment, Rate};
use kastellan_model::{BrokerId, Guardrail, PartitionId};
use serde_json::{Map, json};

use super::files::{self, Plan};
use super::live::{Live, Placements, topics_of};
use super::{join, only_with, plural, runs, say, verify};
use crate::exit::{Exit, bad_input};
use crate::launch::{self, Request};
use crate::target::Target;
use crate::{output, session};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The replication throttle per broker, such as 50MB/s, or in bytes per second [default: no limit]
    #[arg(long, value_name = "RATE", allow_negative_numbers = true, value_parser = files::throttle, conflicts_with_all = only_with(&["execute"]))]
    throttle: Option<files::Throttle>,
    /// The throttle for copies between a broker's log directories. With --throttle too, the lower rate applies to both
    #[arg(long, value_name = "RATE", allow_negative_numbers = true, value_parser = files::throttle, conflicts_with_all = only_with(&["execute"]))]
    replica_alter_log_dirs_throttle: Option<files::Throttle>,
    /// Start although other moves are running. For a reassignment that is already running, change its throttle
    #[arg(long, conflicts_with_all = only_with(&["execute"]))]
    additional: bool,
    /// Refuse a reassignment that changes the number of a partition's replicas
    #[arg(long, conflicts_with_all = only_with(&["execute"]))]
    disallow_replication_factor_change: bool,
    /// The most moves that a broker sends or receives at once [default: 5]
    #[arg(long, value_name = "N", conflicts_with_all = only_with(&["execute"]))]
    max_moves_per_broker: Option<u32>,
    /// Show what --execute would do, and change nothing
    #[arg(long, conflicts_with_all = only_with(&["execute"]))]
    dry_run: bool,
}

pub async fn run(
    target: &Target,
    plan: &Plan,
    options: Options,
    relax: Vec<Guardrail>,
) -> anyhow::Result<Exit> {
    let between_brokers = options.throttle.and_then(|throttle| throttle.0);
    let names_dirs = files::names_dirs(plan);
    let between_dirs =
        options.replica_alter_log_dirs_throttle.and_then(|throttle| throttle.0).filter(|_| names_dirs);
    let rate = between_brokers.into_iter().chain(between_dirs).min();

    let mut settings = Map::new();
    settings.insert("plan".into(), serde_json::from_str(&files::to_json(plan)?)?);
    settings.insert("throttle".into(), rate.map_or(json!("none"), |rate| json!({ "initial": Rate(rate) })));
    settings.insert(
        "allow_replication_factor_change".into(),
        (!options.disallow_replication_factor_change).into(),
    );
    settings.extend(options.max_moves_per_broker.map(|most| ("max_moves_per_broker".into(), most.into())));
    let request =
        Request { policy: "migrate".into(), settings, dry_run: options.dry_run, relax, ..Request::default() };
    // A snapshot's cluster changes only inside the run, so there is nothing to verify afterwards.
    if options.dry_run || target.snapshot.is_some() {
        return launch::print(target, &launch::run(target, request).await?);
    }

    let cluster = Live::open(target).await?;
    if options.additional && rethrottle(target, plan, rate).await? {
        return Ok(Exit::Success);
    }
    if !options.additional && !cluster.moving().await?.is_empty() {
        let refusal = "Cannot execute because there is an existing partition assignment.";
        say(
            target,
            format_args!("{refusal}  Use --additional to run this one beside it, or to change its throttle."),
        )?;
        return Ok(Exit::Failure);
    }
    let before = cluster.of_topics(&topics_of(plan.keys()), true).await?;
    say(
        target,
        format_args!(
            "Current partition replica assignment\n\n{}\n\n\
             Save this to use as the --reassignment-json-file option during rollback",
            files::to_json(&current(plan, &before)?)?
        ),
    )?;

    let run = launch::run(target, request).await?;
    if target.json {
        return launch::print(target, &run);
    }
    // Kafka's tool returns once the moves have started, so scripts take these lines to mean that all is well.
    if run.exit() == Exit::Success {
        if let Some(rate) = rate.filter(|_| between_brokers.is_some()) {
            output::line(format_args!("The inter-broker throttle limit was set to {rate} B/s"))?;
        }
        if let Some(rate) = rate.filter(|_| between_dirs.is_some()) {
            output::line(format_args!("The replica-alter-dir throttle limit was set to {rate} B/s"))?;
        }
        let (s, partitions) = (plural(plan.len()), join(plan.keys(), ","));
        output::line(format_args!("Successfully started partition reassignment{s} for {partitions}"))?;
    }
    if run.report().is_object() {
        output::line(verify::Status::read(&cluster, plan, &[]).await?.text())?;
    }
    match run.error().filter(|_| run.exit() == Exit::Failure) {
        Some(error) => output::note(format_args!("error: {error}")),
        None => run.report()["summary"].as_str().into_iter().for_each(output::note),
    }
    Ok(run.exit())
}

/// Where the plan's partitions are now, or are heading.
fn current(plan: &Plan, placements: &Placements) -> anyhow::Result<Plan> {
    let place = |id: &PartitionId| {
        let now = placements.get(id).ok_or_else(|| bad_input(format_args!("there is no partition {id}")))?;
        let mut entry = Assignment::new(&*id.topic, id.partition, now.target().iter().map(|broker| broker.0));
        let dir = |&broker: &i32| Some((broker, now.dir_on(BrokerId(broker))?.dir.clone()));
        entry.dirs = entry.replicas.iter().filter_map(dir).collect();
        Ok((id.clone(), entry))
    };
    plan.keys().map(place).collect()
}

/// Kafka's way to change a throttle is to submit the running reassignment again.
async fn rethrottle(target: &Target, plan: &Plan, rate: Option<u64>) -> anyhow::Result<bool> {
    let runs = runs::live(target).await?;
    let Some(run) = runs.iter().find(|run| run.plan == *plan) else { return Ok(false) };
    output::note(format_args!("run {} is already carrying out this reassignment", run.id));
    if let Some(rate) = rate {
        let bounds = json!({ "rate": Rate(rate) });
        let path = format!("{}/throttle", run.path());
        let changed: serde_json::Value =
            session::with(target, async |session| session.post(&path, &bounds).await).await?;
        say(target, format_args!("The inter-broker throttle limit was set to {rate} B/s"))?;
        if target.json {
            output::json(&changed)?;
        }
    }
    Ok(true)
}
