//! One reading of the brokers and partitions, cut down to what is in trouble.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kastellan_model::host::HostResult;
use kastellan_model::{Broker, BrokerId, Metadata, PROBE_TOPIC, Partition, Scope, TopicName};

use super::HealthCounts;
use super::planned::Planned;
use crate::Runner;
use crate::clusters::ManagedCluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trouble {
    Offline,
    UnderMinIsr,
    UnderReplicated,
}

impl Trouble {
    /// As the audit has it.
    pub fn code(self) -> &'static str {
        match self {
            Self::Offline => "offline-partitions",
            Self::UnderMinIsr => "under-min-isr",
            Self::UnderReplicated => "under-replicated",
        }
    }

    pub fn is_code(code: &str) -> bool {
        [Self::Offline, Self::UnderMinIsr, Self::UnderReplicated].iter().any(|it| it.code() == code)
    }

    /// The gravest that holds.
    pub fn of(partition: &Partition, min_isr: usize) -> Option<Self> {
        let in_sync = partition.isr.iter().filter(|id| !partition.offline.contains(id)).count();
        if partition.leader.is_none() || in_sync == 0 {
            Some(Self::Offline)
        } else if in_sync < min_isr.min(partition.replicas.len()) {
            Some(Self::UnderMinIsr)
        } else {
            (partition.lagging().next().is_some() || !partition.offline.is_empty())
                .then_some(Self::UnderReplicated)
        }
    }
}

/// The partitions of one topic that have one trouble.
#[derive(Default)]
pub(super) struct Troubled {
    /// Without those that a planned restart explains.
    pub partitions: Vec<i32>,
    /// The brokers that those lack.
    pub missing: BTreeSet<BrokerId>,
    /// The reading before had it too. An election or a new topic shows in one reading alone.
    pub is_confirmed: bool,
}

pub(super) struct Layout {
    pub brokers: Vec<Broker>,
    /// How many each dead broker holds.
    pub replicas_of_dead: BTreeMap<BrokerId, usize>,
    pub topics: HashSet<TopicName>,
    pub troubled: BTreeMap<(TopicName, Trouble), Troubled>,
    /// False if `min.insync.replicas` could not be read.
    pub knows_min_isr: bool,
    pub planned: Planned,
}

impl Layout {
    pub async fn read(runner: &Runner, cluster: &ManagedCluster) -> HostResult<Self> {
        // From both ends of the reading, since a restart may begin, or its run end, meanwhile.
        let mut planned = Planned::now(runner, cluster);
        let Metadata { brokers, topics, .. } = cluster.all_brokers(Scope::All).await?;
        let Planned { away, behind } = Planned::now(runner, cluster);
        planned.away.extend(away);
        planned.behind.extend(behind);

        let dead = brokers.iter().filter(|broker| !broker.alive);
        let mut replicas_of_dead: BTreeMap<_, _> = dead.map(|broker| (broker.id, 0)).collect();
        let names = topics.iter().map(|topic| topic.name.clone()).collect();
        let is_short = |it: &Partition| it.is_moving() || Trouble::of(it, 1).is_some();
        let short =
            topics.into_iter().filter(|it| &*it.name != PROBE_TOPIC && it.partitions.iter().any(is_short));
        let short = Metadata { topics: short.collect(), ..Metadata::default() };
        let min_isr = match short.topics.is_empty() {
            true => Some(Default::default()),
            false => cluster.kafka()?.min_isr(&short).await.ok(),
        };
        let mut troubled: BTreeMap<_, Troubled> = BTreeMap::new();
        for (id, partition) in short.partitions() {
            for broker in &partition.replicas {
                replicas_of_dead.entry(*broker).and_modify(|count| *count += 1);
            }
            let needed = min_isr.as_ref().and_then(|all| all.get(&id.topic)).copied().unwrap_or(1);
            let Some(trouble) = Trouble::of(partition, needed) else { continue };
            let own = troubled.entry((id.topic, trouble)).or_default();
            if !planned.explains(partition) {
                own.partitions.push(id.partition);
                own.missing.extend(partition.lagging().chain(partition.offline.iter().copied()));
            }
        }
        Ok(Self {
            brokers,
            replicas_of_dead,
            topics: names,
            troubled,
            knows_min_isr: min_isr.is_some(),
            planned,
        })
    }

    pub fn confirm_by(&mut self, before: Option<&Self>) {
        for (key, own) in &mut self.troubled {
            own.is_confirmed =
                before.and_then(|it| it.troubled.get(key)).is_some_and(|it| !it.partitions.is_empty());
        }
    }

    pub fn is_alive(&self, id: BrokerId) -> bool {
        self.brokers.iter().any(|broker| broker.id == id && broker.alive)
    }

    pub fn counts(&self) -> HealthCounts {
        let under_min = self.troubled.iter().filter(|((_, trouble), _)| *trouble == Trouble::UnderMinIsr);
        HealthCounts {
            dead_brokers: self.replicas_of_dead.keys().filter(|id| !self.planned.away.contains(id)).count(),
            under_min_isr_partitions: self
                .knows_min_isr
                .then(|| under_min.map(|(_, it)| it.partitions.len()).sum()),
            restarting_nodes: self.planned.behind.len(),
        }
    }
}
