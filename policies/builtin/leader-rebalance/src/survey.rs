//! One pass over the partitions in scope: who leads what, and which partitions are led by the wrong broker.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::{BrokerId, Layout, Partition, Topic};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::settings::{PartitionName, Settings};

/// One broker's share of the partitions in scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub leaders: u32,
    /// Partitions at rest that prefer it.
    pub preferred: u32,
    /// Those of them that it does not lead.
    pub led_elsewhere: u32,
}

impl Share {
    pub fn imbalance_percent(self) -> f64 {
        f64::from(self.led_elsewhere) * 100.0 / f64::from(self.preferred.max(1))
    }
}

#[derive(Debug, Default)]
pub struct Survey<'a> {
    pub shares: BTreeMap<BrokerId, Share>,
    /// At rest, and not led by their preferred replica.
    pub misled: Vec<Partition<'a>>,
    pub moving: u32,
}

impl<'a> Survey<'a> {
    pub fn of(layout: &'a Layout, settings: &Settings) -> Self {
        let scope = Scope::of(settings);
        let mut survey = Self::default();
        for topic in layout.topics().filter(|topic| scope.has_topic(*topic)) {
            for partition in topic.partitions().filter(|partition| scope.has_partition(*partition)) {
                survey.count(partition);
            }
        }
        survey
    }

    fn count(&mut self, partition: Partition<'a>) {
        let (leader, moving) = (partition.leader(), partition.is_moving());
        self.moving += u32::from(moving);
        let preferred = partition.preferred().filter(|_| !moving);
        if let Some(preferred) = preferred {
            let share = self.shares.entry(preferred).or_default();
            share.preferred += 1;
            if leader == Some(preferred) {
                share.leaders += 1;
                return;
            }
            share.led_elsewhere += 1;
            self.misled.push(partition);
        }
        if let Some(leader) = leader {
            self.shares.entry(leader).or_default().leaders += 1;
        }
    }
}

/// Every limit that is given applies.
struct Scope<'a> {
    topics: Vec<WildMatch>,
    brokers: &'a [BrokerId],
    /// A number with no topic stands for that partition of every topic.
    partitions: BTreeSet<(Option<&'a str>, i32)>,
}

impl<'a> Scope<'a> {
    fn of(settings: &'a Settings) -> Self {
        let name = |name: &'a PartitionName| (name.topic.as_deref(), name.partition);
        Self {
            topics: settings.topics.iter().map(|pattern| WildMatch::new(pattern)).collect(),
            brokers: &settings.brokers,
            partitions: settings.partitions.iter().map(name).collect(),
        }
    }

    fn has_topic(&self, topic: Topic) -> bool {
        let hosted = |partition: Partition| partition.replicas().iter().any(|it| self.brokers.contains(it));
        !topic.is_off_limits()
            && (self.topics.is_empty() || self.topics.iter().any(|pattern| pattern.matches(topic.name())))
            && (self.brokers.is_empty() || topic.partitions().any(hosted))
    }

    fn has_partition(&self, partition: Partition) -> bool {
        let named = |topic| self.partitions.contains(&(topic, partition.number()));
        self.partitions.is_empty() || named(None) || named(Some(partition.topic().name()))
    }
}

/// What the settings name that the cluster does not have.
pub fn unknown_names(layout: &Layout, brokers: &BTreeSet<BrokerId>, settings: &Settings) -> Vec<String> {
    let topics =
        settings.topics.iter().filter(|name| !name.contains(['*', '?']) && layout.topic(name).is_none());
    let partitions = settings.partitions.iter().filter_map(|name| {
        let topic = name.topic.as_ref()?;
        let found = layout.topic(topic).and_then(|topic| topic.partition(name.partition));
        found.is_none().then(|| format!("partitions: there is no partition {topic}-{}", name.partition))
    });
    let strangers = settings.brokers.iter().filter(|broker| !brokers.contains(broker));
    let topics = topics.map(|name| format!("topics: there is no topic {name:?}"));
    topics.chain(partitions).chain(strangers.map(|id| format!("brokers: there is no broker {id}"))).collect()
}
