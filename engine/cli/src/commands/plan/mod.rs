//! `kastellan plan`: runs `rebalance` as far as its plan, in a dry run, and prints that.

mod report;

use std::collections::HashMap;

use anyhow::{Context, anyhow};
use kastellan_input::kafka::parse_broker_list;
use kastellan_input::text::split_list;
use kastellan_input::{InputError, Reassignment};
use kastellan_model::Guardrail;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::report::{Report, describe};
use crate::exit::{Exit, bad_input};
use crate::launch::{self, Followed, Request};
use crate::output;
use crate::target::Target;

/// Each field but `relax` is the `rebalance` setting of the same name.
#[derive(Debug, Default, Serialize, clap::Args)]
pub struct Args {
    /// Spread the topics over these brokers, such as 1,2,3 or 1-12 [default: all]
    #[arg(long, value_name = "IDS", value_parser = Ids::parse, alias = "broker-list")]
    brokers: Option<Ids>,
    /// Move all replicas off these brokers
    #[arg(long, value_name = "IDS", value_parser = Ids::parse)]
    remove_brokers: Option<Ids>,
    /// Move leadership off these brokers. With no other flag, no data is copied
    #[arg(long, value_name = "IDS", value_parser = Ids::parse)]
    demote_brokers: Option<Ids>,
    /// Move only the topics whose whole name matches. Repeat it, or separate several with commas
    #[arg(long, value_name = "REGEX")]
    #[serde(serialize_with = "patterns")]
    topics: Vec<String>,
    /// Do not move the topics whose whole name matches
    #[arg(long, value_name = "REGEX")]
    #[serde(serialize_with = "patterns")]
    exclude_topics: Vec<String>,
    /// Move the topics to this region: a named set of brokers in the config
    #[arg(long, value_name = "NAME", requires = "topics")]
    region: Option<String>,
    /// Give each partition of the topics this many replicas
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    replication_factor: Option<u16>,
    /// Only change which replica leads, and copy no data
    #[arg(long)]
    leaders_only: bool,
    /// Even out the log directories of each broker. With no other flag, no replica moves to another broker
    #[arg(long)]
    disks: bool,
    /// Empty these log directories, such as 1:/data/b. Repeat it, or separate several with commas
    #[arg(long, value_name = "BROKER:PATH", value_delimiter = ',')]
    remove_disks: Vec<String>,
    /// Plan as if no broker had a rack
    #[arg(long, alias = "disable-rack-aware")]
    ignore_racks: bool,
    /// Fill no disk past this percentage [default: 85]
    #[arg(long, value_name = "PERCENT")]
    max_disk_percent: Option<u8>,
    /// Raise no broker's CPU use past this percentage. It needs the brokers' metrics [default: 80]
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(1..=100))]
    max_cpu_percent: Option<u8>,
    /// How long to measure the traffic, if no server has sampled it. 0s plans without traffic [default: 5s]
    #[arg(long, value_name = "DURATION")]
    measure: Option<String>,
    /// Copy at most this much data, such as 500GB
    #[arg(long, value_name = "SIZE")]
    max_bytes: Option<String>,
    /// Turn off one safety check, such as rack-spread. The run that carries out the plan needs the same flag
    #[arg(long, value_name = "GUARDRAIL", value_delimiter = ',')]
    #[serde(skip)]
    relax: Vec<Guardrail>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Ids(Vec<i32>);

impl Ids {
    fn parse(text: &str) -> Result<Self, InputError> {
        parse_broker_list(text).map(Self)
    }
}

fn patterns<S: serde::Serializer>(given: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(given.iter().flat_map(|text| split_list(text)))
}

pub async fn run(target: &Target, args: Args) -> anyhow::Result<Exit> {
    let (run, report) = plan(target, &args).await?;
    let plan = file(&run, "plan.json")?;
    if target.json {
        // Kafka's tool and `migrate` ignore the extra key, so this is still a plan.
        let mut both: Map<String, Value> = serde_json::from_slice(plan)?;
        both.insert("report".to_owned(), run.report().clone());
        output::json(&both)?;
    } else {
        output::line(std::str::from_utf8(plan)?)?;
    }
    describe(&report);
    if !report.complete {
        output::note("error: this plan is safe, but does only part of what was asked");
    }
    Ok(if report.complete { Exit::Success } else { Exit::Failure })
}

pub struct Generate {
    pub topics: Vec<String>,
    pub brokers: Vec<i32>,
    pub ignore_racks: bool,
    pub relax: Vec<Guardrail>,
}

/// Reassignment files of one line each, with every partition of the topics that Kafka would accept.
pub struct Generated {
    pub current: String,
    pub proposed: String,
}

/// The plan for `reassign --generate`. Its summary goes to standard error.
pub async fn generate(target: &Target, request: Generate) -> anyhow::Result<Generated> {
    let legal = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if let Some(name) = request.topics.iter().find(|name| !legal(name)) {
        return Err(bad_input(format_args!("{name:?} cannot be a topic's name")));
    }
    if request.topics.is_empty() {
        return Err(bad_input("the file names no topic to move"));
    }
    let args = Args {
        topics: request.topics.iter().map(|name| name.replace('.', "\\.")).collect(),
        brokers: Some(Ids(request.brokers)),
        ignore_racks: request.ignore_racks,
        relax: request.relax,
        // Kafka's tool answers at once, and so does this.
        measure: Some("0s".to_owned()),
        ..Args::default()
    };
    let (run, report) = plan(target, &args).await?;
    describe(&report);
    anyhow::ensure!(
        report.complete,
        "not every replica can move to those brokers; `kastellan plan` gives the part that can"
    );

    let read = |name| anyhow::Ok(std::str::from_utf8(file(&run, name)?)?.parse::<Reassignment>()?);
    let (mut all, changed) = (read("current.json")?, read("plan.json")?);
    if target.snapshot.is_some() {
        // The simulator makes this directory up for a broker whose snapshot names none.
        all.partitions.iter_mut().for_each(|it| it.dirs.retain(|(_, dir)| dir != kastellan_sim::DEFAULT_DIR));
    }
    let current = all.to_kafka_json()?;
    let changed: HashMap<_, _> =
        changed.partitions.iter().map(|it| ((&it.topic, it.partition), it)).collect();
    for entry in &mut all.partitions {
        match changed.get(&(&entry.topic, entry.partition)).copied() {
            Some(change) => entry.clone_from(change),
            None => entry.dirs.clear(),
        }
    }
    // Kafka refuses a list that names a broker which it has cordoned, even if that is the list of today.
    all.partitions.retain(|entry| entry.replicas.iter().all(|id| !report.cordoned_in_kafka.contains(id)));
    Ok(Generated { current, proposed: all.to_kafka_json()? })
}

async fn plan(target: &Target, args: &Args) -> anyhow::Result<(Followed, Report)> {
    let mut settings: Map<String, Value> = serde_json::from_value(serde_json::to_value(args)?)?;
    settings.retain(|_, value| !value.is_null());
    settings.insert("plan_only".to_owned(), true.into());
    let request = Request {
        policy: "rebalance".to_owned(),
        settings,
        dry_run: true,
        relax: args.relax.clone(),
        ..Request::default()
    };
    let run = launch::run(target, request).await?;
    if let Some(message) = run.error() {
        return Err(if run.report()["bad_request"] == true {
            bad_input(message)
        } else {
            anyhow!("{message}")
        });
    }
    let report = Report::deserialize(run.report()).context("the run ended without a plan")?;
    Ok((run, report))
}

fn file<'a>(run: &'a Followed, name: &str) -> anyhow::Result<&'a [u8]> {
    run.files.get(name).map(Vec::as_slice).with_context(|| format!("the run stored no {name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brokers_are_listed_as_people_write_them() {
        assert_eq!(Ids::parse(" [1, 2 5-7,] "), Ok(Ids(vec![1, 2, 5, 6, 7])));
        for bad in ["", "one", "-1", "3-1", "1-2-3", "1.5", "0-2147483647", "99999999999"] {
            assert!(Ids::parse(bad).is_err(), "{bad}");
        }
    }
}
