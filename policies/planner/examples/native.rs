//! Plans for a benchmark snapshot outside the sandbox, to show what the sandbox costs.
//!
//! Reads the snapshot, with its `goal`, from standard input. Prints the plan, and the time taken to standard error.

use std::error::Error;
use std::io::{Read, stdin};
use std::time::Instant;

use kastellan_input::{Assignment, Reassignment};
use kastellan_planner::{Broker, BrokerId, Change, Cluster, Goal, Partition, Scope, plan};
use serde::Deserialize;

#[derive(Deserialize)]
struct Snapshot {
    brokers: Vec<BrokerEntry>,
    topics: Vec<TopicEntry>,
    goal: GoalEntry,
}

#[derive(Deserialize)]
struct BrokerEntry {
    id: i32,
    rack: Option<String>,
    disk_bytes: Option<u64>,
}

#[derive(Deserialize)]
struct TopicEntry {
    name: String,
    partitions: Vec<PartitionEntry>,
}

#[derive(Deserialize)]
struct PartitionEntry {
    partition: i32,
    replicas: Vec<i32>,
    size_bytes: u64,
    bytes_in_per_sec: f64,
    bytes_out_per_sec: Option<f64>,
}

#[derive(Deserialize)]
struct GoalEntry {
    brokers: Vec<i32>,
    replication_factor: Option<u16>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut text = String::new();
    stdin().read_to_string(&mut text)?;
    let Snapshot { brokers, topics, goal } = serde_json::from_str(&text)?;
    let ids = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect::<Vec<_>>();
    let broker =
        |b: BrokerEntry| Broker { rack: b.rack, disk_bytes: b.disk_bytes, ..Broker::new(BrokerId(b.id)) };
    let mut cluster = Cluster::new(brokers.into_iter().map(broker).collect());
    for topic in topics {
        let mut partitions = cluster.add_topic(topic.name, Scope::Included);
        for entry in topic.partitions {
            partitions.add(Partition {
                number: entry.partition,
                replicas: &ids(&entry.replicas),
                min_isr: Some(1),
                size_bytes: Some(entry.size_bytes),
                bytes_in_per_sec: Some(entry.bytes_in_per_sec),
                bytes_out_per_sec: entry.bytes_out_per_sec,
                ..Partition::default()
            });
        }
    }
    let goal = Goal {
        brokers: Some(ids(&goal.brokers)),
        replication_factor: goal.replication_factor,
        ..Goal::default()
    };

    let started = Instant::now();
    let plan = plan(&cluster, &goal)?;
    let entry = |it: Change<'_>| Assignment::new(it.topic, it.partition, it.replicas.iter().map(|id| id.0));
    let text = serde_json::to_string(&Reassignment::from_iter(plan.changes(&cluster).map(entry)))?;
    println!("{text}");
    eprintln!("planned and printed in {} ms", started.elapsed().as_millis());
    Ok(())
}
