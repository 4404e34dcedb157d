//! `kastellan elect`: the flags, files and lines of `kafka-leader-election`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::ArgGroup;
use kastellan_http::Placement;
use kastellan_model::PartitionId;
use serde::Serialize;
use serde_json::{Map, json};

use super::reassign::live::{Live, Placements, topics_of};
use super::reassign::{Unsupported, files, join};
use crate::exit::{Exit, bad_input};
use crate::launch::{self, Followed, Request};
use crate::output;
use crate::target::Target;

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("which").args(["all_topic_partitions", "topic", "path_to_json_file"]))]
pub struct Args {
    /// Must be `preferred`. Kastellan never makes an unclean election
    #[arg(long, value_name = "TYPE", default_value = "preferred")]
    election_type: String,
    /// Elect for every partition that is not on its preferred leader
    #[arg(long)]
    all_topic_partitions: bool,
    /// Elect for this topic's partitions
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Elect only for this partition of --topic
    #[arg(long, value_name = "NUMBER", requires = "topic", conflicts_with_all = ["all_topic_partitions", "path_to_json_file"])]
    partition: Option<i32>,
    /// Elect for the partitions in this file, written as {"partitions": [{"topic": "orders", "partition": 0}]}
    #[arg(long, value_name = "FILE")]
    path_to_json_file: Option<PathBuf>,
    /// Show what would be elected, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    unsupported: Unsupported,
}

#[derive(Default, Serialize)]
struct Results {
    elected: Vec<PartitionId>,
    not_needed: Vec<PartitionId>,
    failed: Vec<Failure>,
}

#[derive(Serialize)]
struct Failure {
    #[serde(flatten)]
    id: PartitionId,
    reason: String,
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    args.unsupported.refuse()?;
    if !args.election_type.trim().eq_ignore_ascii_case("preferred") {
        return Err(bad_input(format_args!(
            "--election-type: {:?} is not supported; Kastellan elects only `preferred`, since an unclean election loses data",
            args.election_type
        )));
    }
    let named = match (&args.path_to_json_file, &args.topic, args.partition) {
        (Some(path), ..) => Some(files::election(path)?),
        (_, Some(topic), Some(partition)) => Some(vec![PartitionId::new(topic.as_str(), partition)]),
        (_, None, _) if !args.all_topic_partitions => {
            return Err(bad_input("give one of --all-topic-partitions, --topic and --path-to-json-file"));
        }
        _ => None,
    };
    let cluster = Live::open(target).await?;
    let before = match (&named, &args.topic) {
        (Some(named), _) => cluster.of_topics(&topics_of(named), false).await?,
        (None, Some(topic)) => cluster.of_topics(&[topic.as_str()].into(), false).await?,
        (None, None) => cluster.not_preferred().await?,
    };
    let asked: BTreeSet<_> = match (named, &args.topic) {
        (Some(named), _) => named.into_iter().collect(),
        (None, Some(topic)) if before.is_empty() => {
            return Err(bad_input(format_args!("--topic: there is no topic {topic:?}")));
        }
        (None, _) => before.keys().cloned().collect(),
    };

    let misled = asked.iter().filter(|id| before.get(id).is_some_and(|partition| !partition.is_preferred()));
    let misled: Vec<_> = misled.cloned().collect();
    let (mut run, mut after) = (None, Placements::new());
    let (simulated, mut exit) = (args.dry_run || target.snapshot.is_some(), Exit::Success);
    // A request holds only so many values.
    for batch in misled.chunks(kastellan_catalog::MAX_VALUES / 2) {
        let partitions: Vec<_> = batch.iter().map(ToString::to_string).collect();
        let settings =
            [("imbalance_percent", json!(0)), ("partitions", json!(partitions)), ("batch_size", json!(1000))];
        let settings: Map<_, _> = settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let request = Request {
            policy: "leader-rebalance".into(),
            settings,
            dry_run: args.dry_run,
            ..Request::default()
        };
        let followed = launch::run(target, request).await?;
        if simulated {
            launch::print(target, &followed)?;
        }
        exit = followed.exit();
        run = Some(followed);
        if exit == Exit::Failure {
            break;
        }
    }
    if run.is_some() {
        // A snapshot's cluster changes only inside the run.
        if simulated {
            return Ok(exit);
        }
        after = cluster.of_topics(&topics_of(&misled), false).await?;
    }

    let mut results = Results::default();
    for id in asked {
        match (before.get(&id), after.get(&id)) {
            (Some(partition), _) if partition.is_preferred() => results.not_needed.push(id),
            (_, Some(partition)) if partition.is_preferred() => results.elected.push(id),
            (_, partition) => {
                results.failed.push(Failure { reason: reason(&id, partition, run.as_ref()), id })
            }
        }
    }
    print(target, &results)?;
    Ok(if results.failed.is_empty() { Exit::Success } else { Exit::Failure })
}

fn reason(id: &PartitionId, partition: Option<&Placement>, run: Option<&Followed>) -> String {
    let Some(partition) = partition else {
        return "UnknownTopicOrPartitionException: there is no such partition".to_owned();
    };
    if let Some(broker) = partition.replicas.first().filter(|broker| !partition.isr.contains(broker)) {
        return format!(
            "PreferredLeaderNotAvailableException: the replica on broker {broker} is not in sync"
        );
    }
    if partition.is_moving() {
        return "it is being reassigned".to_owned();
    }
    let mut failures = run.and_then(|run| run.report()["failures"].as_array()).into_iter().flatten();
    let own = failures.find(|failure| failure["topic"] == *id.topic && failure["partition"] == id.partition);
    let reason = own.and_then(|failure| failure["reason"].as_str()).or(run.and_then(Followed::error));
    reason.unwrap_or("its topic is protected, or its preferred broker is demoted").to_owned()
}

fn print(target: &Target, results: &Results) -> anyhow::Result<()> {
    if target.json {
        return output::json(results);
    }
    if !results.elected.is_empty() {
        let ids = join(&results.elected, ", ");
        output::line(format_args!(
            "Successfully completed leader election (PREFERRED) for partitions {ids}"
        ))?;
    }
    if !results.not_needed.is_empty() {
        output::line(format_args!(
            "Valid replica already elected for partitions {}",
            join(&results.not_needed, ", ")
        ))?;
    }
    for Failure { id, reason } in &results.failed {
        output::line(format_args!(
            "Error completing leader election (PREFERRED) for partition: {id}: {reason}"
        ))?;
    }
    if !results.failed.is_empty() {
        output::note(format_args!("{} replica(s) could not be elected", results.failed.len()));
    } else if results.elected.is_empty() && results.not_needed.is_empty() {
        output::note("no partition needs an election");
    }
    Ok(())
}
