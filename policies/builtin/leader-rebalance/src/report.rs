//! What the run did, and what it left.

use std::collections::BTreeMap;

use kastellan_input::text::count;
use kastellan_sdk::{Broker, BrokerId, PartitionId};
use serde::Serialize;

use crate::decide::{Obstacle, State, demoted};
use crate::survey::Survey;

const MAX_NAMED: usize = 100;

#[derive(Debug, Serialize)]
pub struct Report {
    pub summary: String,
    pub elected: u32,
    pub brokers: Vec<BrokerReport>,
    /// How many partitions are still led elsewhere, by reason.
    pub skipped: BTreeMap<Obstacle, u32>,
    /// Those that nothing but the run's end kept from their election.
    pub not_reached: u32,
    pub moving: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    pub automatic_balancing: bool,
}

#[derive(Debug, Serialize)]
pub struct BrokerReport {
    pub broker: BrokerId,
    pub preferred: u32,
    pub leaders_before: u32,
    pub leaders_after: u32,
    pub imbalance_percent_before: f64,
    pub imbalance_percent_after: f64,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    #[serde(flatten)]
    pub id: PartitionId,
    pub reason: String,
}

impl Report {
    pub fn new(state: &State, survey: &Survey, brokers: &[Broker], now_ms: u64) -> Self {
        let row = |broker: &Broker| {
            let [before, after] =
                [&state.before, &survey.shares].map(|it| it.get(&broker.id).copied().unwrap_or_default());
            BrokerReport {
                broker: broker.id,
                preferred: after.preferred,
                leaders_before: before.leaders,
                leaders_after: after.leaders,
                imbalance_percent_before: (before.imbalance_percent() * 10.0).round() / 10.0,
                imbalance_percent_after: (after.imbalance_percent() * 10.0).round() / 10.0,
            }
        };
        let mut report = Self {
            summary: String::new(),
            elected: state.elected,
            brokers: brokers.iter().map(row).collect(),
            skipped: BTreeMap::new(),
            not_reached: 0,
            moving: survey.moving,
            failures: Vec::new(),
            automatic_balancing: state.automatic_balancing,
        };
        let demoted = demoted(brokers);
        for &partition in &survey.misled {
            let Some(obstacle) = state.obstacle(partition, &demoted, now_ms) else {
                report.not_reached += 1;
                continue;
            };
            *report.skipped.entry(obstacle).or_default() += 1;
            if obstacle == Obstacle::Refused && report.failures.len() < MAX_NAMED {
                let reason = state.refused.get(&partition.to_string()).cloned().unwrap_or_default();
                report.failures.push(Failure { id: partition.id(), reason });
            }
        }
        report
    }

    pub fn summarised(self, window_closed: bool, is_dry_run: bool) -> Self {
        let [elect, leave, miss, skip, stop] = match is_dry_run {
            true => ["would elect", "would leave", "would not reach", "would skip", "would stop"],
            false => ["elected", "left", "did not reach", "skipped", "stopped"],
        };
        let mut parts = vec![match self.elected {
            0 if self.skipped.is_empty() && self.not_reached == 0 => {
                "every partition has its preferred leader".into()
            }
            elected => format!("{elect} {}", count(elected, "leader")),
        }];
        for (obstacle, &left) in &self.skipped {
            let why = match obstacle {
                Obstacle::BelowThreshold => "within imbalance_percent",
                Obstacle::Demoted => "whose preferred broker is demoted",
                Obstacle::OutOfSync => "whose preferred replica is not in sync",
                Obstacle::Settling => "whose preferred replica has not been in sync for long enough",
                Obstacle::Refused => "whose election was refused",
            };
            parts.push(format!("{leave} {} {why}", count(left, "partition")));
        }
        parts.extend(
            (self.not_reached > 0).then(|| format!("{miss} {}", count(self.not_reached, "partition"))),
        );
        parts.extend((self.moving > 0).then(|| format!("{skip} {}", count(self.moving, "moving partition"))));
        parts.extend(window_closed.then(|| format!("{stop} because the window is closed")));
        parts.extend(self.failures.first().map(|failure| format!("{}: {}", failure.id, failure.reason)));
        Self { summary: parts.join("; "), ..self }
    }
}
