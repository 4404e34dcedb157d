//! Turns a cluster-wide budget into the rate that Kafka applies on each broker.

use std::collections::BTreeMap;

use kastellan_sdk::{BrokerId, Layout};
use serde::Serialize;

use crate::quota::Slot;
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
}

/// A topic with no leaders yet could appear on every broker, so its budget is split among them all.
pub fn shares(settings: &Settings, layout: &Layout, live_brokers: usize) -> Vec<Share> {
    let mut shares = Vec::new();
    for budget in settings.budgets() {
        let mut led: BTreeMap<BrokerId, usize> = BTreeMap::new();
        let partitions = layout.topic(&budget.topic).into_iter().flat_map(|topic| topic.partitions());
        partitions
            .filter_map(|partition| partition.leader())
            .for_each(|leader| *led.entry(leader).or_default() += 1);
        let (part, whole) = match (led.values().max(), budget.split) {
            (None, _) => (1, live_brokers.max(1)),
            (Some(_), Split::Brokers) => (1, led.len()),
            (Some(&most), Split::Partitions) => (most, led.values().sum()),
        };
        shares.extend(budget.quotas(&settings.client_id_pattern).into_iter().flatten().map(
            |(slot, rate)| Share {
                topic: budget.topic.clone(),
                slot,
                budget_bytes_per_sec: rate as u64,
                per_broker_bytes_per_sec: ((rate * part as f64 / whole as f64) as u64).max(1),
                leaders: led.keys().copied().collect(),
            },
        ));
    }
    shares
}
