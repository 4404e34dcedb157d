//! Reads the files and values that Kafka's tools take, and names the file in any error.

use std::collections::BTreeMap;
use std::path::Path;

use kastellan_input::kafka::{self, Assignment, Reassignment};
use kastellan_input::{InputError, Rate, text};
use kastellan_model::{BrokerId, PartitionId, Replicas};

use crate::exit::bad_input;
use crate::target::read_file;

const ANY_DIR: &str = "any";

/// In the order in which Kafka's tool prints partitions.
pub type Plan = BTreeMap<PartitionId, Wanted>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub replicas: Replicas,
    /// For the replicas whose directory is not `any`.
    pub dirs: Vec<(BrokerId, String)>,
}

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
    let entry = |entry: Assignment| {
        let replicas: Replicas = entry.replicas.into_iter().map(BrokerId).collect();
        let dirs = replicas.iter().copied().zip(entry.log_dirs.into_iter().flatten());
        let dirs = dirs.filter(|(_, dir)| dir != ANY_DIR).collect();
        (PartitionId::new(entry.topic, entry.partition), Wanted { replicas, dirs })
    };
    let plan: Plan = kafka::parse_reassignment(text)?.partitions.into_iter().map(entry).collect();
    if plan.is_empty() { Err(InputError("partitions: the list is empty".to_owned())) } else { Ok(plan) }
}

/// On one line, and always with `log_dirs`, as Kafka's tool prints it.
pub fn to_json(plan: &Plan) -> serde_json::Result<String> {
    let entry = |(id, wanted): (&PartitionId, &Wanted)| {
        let dir =
            |broker| wanted.dirs.iter().find(|(other, _)| other == broker).map_or(ANY_DIR, |(_, dir)| dir);
        Assignment {
            topic: id.topic.to_string(),
            partition: id.partition,
            replicas: wanted.replicas.iter().map(|broker| broker.0).collect(),
            log_dirs: Some(wanted.replicas.iter().map(|broker| dir(broker).to_owned()).collect()),
        }
    };
    serde_json::to_string(&Reassignment::new(plan.iter().map(entry).collect()))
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
