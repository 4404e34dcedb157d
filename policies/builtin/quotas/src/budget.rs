//! Turns a cluster-wide budget into the rate that Kafka applies on each broker.

use std::collections::BTreeMap;

use kastellan_sdk::{BrokerId, Layout};
use serde::Serialize;

use crate::quota::{CONSUMER_BYTE_RATE, Slot};
use crate::settings::{Settings, Split};

#[derive(Debug, Serialize)]
pub struct Share {
    pub topic: String,
    #[serde(flatten, serialize_with = "Slot::in_words")]
    pub slot: Slot,
    pub budget_bytes_per_sec: u64,
    pub per_broker_bytes_per_sec: u64,
    /// The brokers that lead the topic's partitions.
    pub leaders: Vec<BrokerId>,
    /// The brokers that can serve this kind of request, among which the budget is split.
    pub brokers: Vec<BrokerId>,
}

pub struct Brokers {
    pub alive: usize,
    /// Whether a leader may send a consumer to a follower.
    pub followers_serve: bool,
}

/// How often each broker comes up.
fn tally(servers: impl Iterator<Item = BrokerId>) -> BTreeMap<BrokerId, usize> {
    let mut counts = BTreeMap::new();
    servers.for_each(|broker| *counts.entry(broker).or_default() += 1);
    counts
}

/// A topic with no leaders yet could appear on every broker, so its budget is split among them all.
pub fn shares(settings: &Settings, layout: &Layout, brokers: &Brokers) -> Vec<Share> {
    let mut shares = Vec::new();
    for budget in settings.budgets() {
        let partitions = || layout.topic(&budget.topic).into_iter().flat_map(|topic| topic.partitions());
        let led = tally(partitions().filter_map(|partition| partition.leader()));
        let held = tally(partitions().flat_map(|partition| partition.replicas().iter().copied()));
        for (slot, rate) in budget.quotas(&settings.client_id_pattern).into_iter().flatten() {
            let (served, partitions) = if brokers.followers_serve && slot.key == CONSUMER_BYTE_RATE {
                (&held, partitions().count())
            } else {
                (&led, led.values().sum())
            };
            let (part, whole) = match (served.values().max(), budget.split) {
                (None, _) => (1, brokers.alive.max(1)),
                (Some(_), Split::Brokers) => (1, served.len()),
                (Some(&most), Split::Partitions) => (most, partitions),
            };
            shares.push(Share {
                topic: budget.topic.clone(),
                slot,
                budget_bytes_per_sec: rate as u64,
                per_broker_bytes_per_sec: ((rate * part as f64 / whole as f64) as u64).max(1),
                leaders: led.keys().copied().collect(),
                brokers: served.keys().copied().collect(),
            });
        }
    }
    shares
}
