//! Decides what one step does. It reads nothing and changes nothing itself.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::{Broker, BrokerId, Partition, PartitionId};
use serde::{Deserialize, Serialize};

use crate::settings::Settings;
use crate::survey::{Share, Survey};

/// With more replicas behind than this, the whole broker counts as catching up.
const MAX_LAGGING_EACH: usize = 50;
/// With this many remembered, the run stops electing, which keeps its state small.
const MAX_REFUSED: usize = 1_000;
const MAX_LAGGED: usize = 2_000;
/// How many times `settle` a run waits for replicas that keep falling behind.
const PATIENCE: u64 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub started_ms: u64,
    pub settle_ms: u64,
    pub before: BTreeMap<BrokerId, Share>,
    /// The brokers that were above the threshold, each with when it was last seen catching up as a whole.
    /// They get all of their partitions back, not just enough to fall below it.
    pub brokers: BTreeMap<BrokerId, u64>,
    /// When each preferred replica was last seen out of sync, by partition.
    lagged_ms: BTreeMap<String, u64>,
    /// Kafka's reason, by partition.
    pub refused: BTreeMap<String, String>,
    pub elected: u32,
    /// Keeps the run from going on for ever against something that moves the leaders away again.
    elections_left: u32,
    pub next_batch_ms: u64,
    pub automatic_balancing: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Elect(Vec<PartitionId>),
    Wait { until_ms: u64 },
    Finish,
}

/// Why a partition stays with its leader for now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    BelowThreshold,
    Demoted,
    OutOfSync,
    Settling,
    Refused,
}

impl State {
    pub fn new(survey: &Survey, settings: &Settings, now_ms: u64, scheduled: bool) -> Self {
        let above =
            survey.shares.iter().filter(|(_, share)| share.imbalance_percent() > settings.imbalance_percent);
        Self {
            started_ms: now_ms,
            settle_ms: if scheduled { settings.settle_ms() } else { 0 },
            before: survey.shares.clone(),
            brokers: above.map(|(broker, _)| (*broker, now_ms)).collect(),
            elections_left: (survey.misled.len() as u32).saturating_mul(2),
            ..Self::default()
        }
    }

    /// Restarts the clock of each preferred replica that is out of sync.
    pub fn watch(&mut self, survey: &Survey, now_ms: u64) {
        if self.settle_ms == 0 {
            return;
        }
        self.lagged_ms.retain(|_, seen_ms| seen_ms.saturating_add(self.settle_ms) > now_ms);
        let mut lagging: BTreeMap<BrokerId, Vec<Partition>> = BTreeMap::new();
        for &partition in &survey.misled {
            if let Some(preferred) = partition.preferred().filter(|broker| !partition.is_in_sync(*broker)) {
                lagging.entry(preferred).or_default().push(partition);
            }
        }
        for (broker, partitions) in lagging {
            let Some(since_ms) = self.brokers.get_mut(&broker) else { continue };
            if partitions.len() > MAX_LAGGING_EACH || self.lagged_ms.len() >= MAX_LAGGED {
                *since_ms = now_ms;
            } else {
                self.lagged_ms.extend(partitions.iter().map(|partition| (partition.to_string(), now_ms)));
            }
        }
    }

    pub fn decide(&self, survey: &Survey, brokers: &[Broker], settings: &Settings, now_ms: u64) -> Decision {
        if self.elections_left == 0 || self.refused.len() >= MAX_REFUSED {
            return Decision::Finish;
        }
        let demoted = demoted(brokers);
        let (mut batch, mut settling) = (Vec::new(), None);
        for &partition in &survey.misled {
            match self.obstacle(partition, &demoted, now_ms) {
                None if now_ms < self.next_batch_ms => {
                    return Decision::Wait { until_ms: self.next_batch_ms };
                }
                None => batch.push(partition.id()),
                Some(Obstacle::Settling) => {
                    settling = Some(self.settled_ms(partition).min(settling.unwrap_or(u64::MAX)));
                }
                Some(_) => {}
            }
            if batch.len() >= settings.batch_size as usize {
                break;
            }
        }
        let limit_ms = self.started_ms.saturating_add(self.settle_ms.saturating_mul(PATIENCE));
        match settling.filter(|until_ms| *until_ms <= limit_ms) {
            _ if !batch.is_empty() => Decision::Elect(batch),
            Some(until_ms) => Decision::Wait { until_ms },
            None => Decision::Finish,
        }
    }

    /// Whether it has asked for any election.
    pub fn has_tried(&self) -> bool {
        self.elected > 0 || !self.refused.is_empty()
    }

    pub fn record(&mut self, asked: usize, refused: impl ExactSizeIterator<Item = (PartitionId, String)>) {
        self.elected += asked.saturating_sub(refused.len()) as u32;
        self.elections_left = self.elections_left.saturating_sub(asked as u32);
        let room = MAX_REFUSED.saturating_sub(self.refused.len());
        self.refused.extend(refused.take(room).map(|(id, why)| (id.to_string(), why)));
    }

    pub fn obstacle(
        &self,
        partition: Partition,
        demoted: &BTreeSet<BrokerId>,
        now_ms: u64,
    ) -> Option<Obstacle> {
        let Some(preferred) = partition.preferred().filter(|broker| self.brokers.contains_key(broker)) else {
            return Some(Obstacle::BelowThreshold);
        };
        if demoted.contains(&preferred) {
            Some(Obstacle::Demoted)
        } else if !partition.is_in_sync(preferred) {
            Some(Obstacle::OutOfSync)
        } else if !self.refused.is_empty() && self.refused.contains_key(&partition.to_string()) {
            Some(Obstacle::Refused)
        } else {
            (self.settle_ms > 0 && now_ms < self.settled_ms(partition)).then_some(Obstacle::Settling)
        }
    }

    fn settled_ms(&self, partition: Partition) -> u64 {
        let broker = partition.preferred().and_then(|broker| self.brokers.get(&broker));
        let own = if self.lagged_ms.is_empty() { None } else { self.lagged_ms.get(&partition.to_string()) };
        broker.max(own).unwrap_or(&self.started_ms).saturating_add(self.settle_ms)
    }
}

pub fn demoted(brokers: &[Broker]) -> BTreeSet<BrokerId> {
    brokers.iter().filter(|broker| broker.demoted).map(|broker| broker.id).collect()
}
