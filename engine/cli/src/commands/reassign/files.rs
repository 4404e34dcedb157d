//! Reads the files and values that Kafka's tools take, and names the file in any error.

use std::collections::BTreeMap;
use std::path::Path;

use kastellan_input::{Assignment, InputError, Rate, Reassignment, kafka, text};
use kastellan_model::PartitionId;

use crate::exit::bad_input;
use crate::target::read_file;

/// A reassignment's entries by partition, in the order in which Kafka's tool prints them.
pub type Plan = BTreeMap<PartitionId, Assignment>;

/// In bytes a second. Kafka's tool takes a negative number for no limit.
#[derive(Clone, Copy, Debug)]
pub struct Throttle(pub Option<u64>);

pub fn throttle(text: &str) -> Result<Throttle, InputError> {
    if text.trim().parse::<i64>().is_ok_and(i64::is_negative) {
        return Ok(Throttle(None));
    }
    match text.parse::<Rate>()? {
        Rate(0) => Err(InputError("Kafka does not stop at a rate of 0; for no limit, give -1".to_owned())),
        Rate(rate) => Ok(Throttle(Some(rate))),
    }
}

fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, InputError>) -> anyhow::Result<T> {
    let parsed = text::decode(&read_file(path)?).and_then(|text| parse(&text));
    parsed.map_err(|error| bad_input(format_args!("{}: {error}", path.display())))
}

pub fn reassignment(path: &Path) -> anyhow::Result<Plan> {
    read(path, parse_reassignment)
}

pub fn parse_reassignment(text: &str) -> Result<Plan, InputError> {
    let entries = text.parse::<Reassignment>()?.partitions.into_iter();
    let plan: Plan = entries.map(|it| (PartitionId::new(&*it.topic, it.partition), it)).collect();
    if plan.is_empty() { Err(InputError("partitions: the list is empty".to_owned())) } else { Ok(plan) }
}

pub fn to_json(plan: &Plan) -> serde_json::Result<String> {
    Reassignment::from_iter(plan.values().cloned()).to_kafka_json()
}

pub fn topics(path: &Path) -> anyhow::Result<Vec<String>> {
    // To the planner, no topics would mean all of them.
    read(path, |text| {
        let topics = Some(kafka::parse_topics_to_move(text)?).filter(|topics| !topics.is_empty());
        topics.ok_or_else(|| InputError("topics: the list is empty".to_owned()))
    })
}

pub fn election(path: &Path) -> anyhow::Result<Vec<PartitionId>> {
    let partitions = read(path, kafka::parse_election)?;
    Ok(partitions.into_iter().map(|(topic, partition)| PartitionId::new(topic, partition)).collect())
}

pub fn brokers(list: &str) -> anyhow::Result<Vec<i32>> {
    kafka::parse_broker_list(list).map_err(|error| bad_input(format_args!("--broker-list: {error}")))
}

pub fn names_dirs(plan: &Plan) -> bool {
    plan.values().any(|wanted| !wanted.dirs.is_empty())
}
