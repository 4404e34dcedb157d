//! The last sample's brokers in trouble, by cause, each with the partitions that it harms.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_model::{BrokerId, Mark, Marks, Partition, Topic, TopicName};

use super::partitions::misses;
use crate::sample::Sample;
use crate::trouble::{all_partitions, missing};
use crate::{BrokerView, PartitionCounts, PartitionState, Sampler};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Down,
    Silent,
    FailedDisk,
    /// Up, with replicas that are out of sync.
    Behind,
    /// Partitions that have all their replicas, and yet have no leader or refuse writes.
    NoBroker,
    /// Down or behind, since a run is restarting them.
    Restart,
    /// Down, and with no replicas.
    Retired,
    /// Up, with no replicas and no mark.
    Empty,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub brokers: Vec<BrokerView>,
    /// Of the partitions that miss their replica on one of the brokers.
    pub partitions: PartitionCounts,
    /// The topics of those. For silent brokers it is all their topics, which Kafka may have failed over since.
    pub topics: BTreeSet<TopicName>,
    /// Whether one of those has a leader to copy from, and another broker to copy to.
    pub is_replaceable: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Faults {
    pub faults: Vec<Fault>,
    pub has_no_controller: bool,
    /// The partitions that their preferred replica could lead now, and does not.
    pub electable: usize,
}

/// The brokers that runs are restarting.
#[derive(Clone, Copy)]
pub struct Restarts<'a> {
    pub away: &'a BTreeSet<BrokerId>,
    /// Those, and the ones that may still be catching up.
    pub behind: &'a BTreeSet<BrokerId>,
}

impl Sampler {
    /// Never waits: before the first sample, there are none.
    pub fn faults(&self, marks: &Marks, restarts: Restarts<'_>) -> Faults {
        let Some(sample) = self.state.read().last.clone() else { return Faults::default() };
        let is_harmed = |&(topic, partition): &(&Topic, &Partition)| {
            partition.leader.is_none()
                || missing(partition).next().is_some()
                || sample.min_isr.is(PartitionState::UnderMinIsr, topic, partition) == Some(true)
        };
        let harmed: Vec<_> = all_partitions(&sample.metadata).filter(is_harmed).collect();
        let behind: BTreeSet<BrokerId> = harmed.iter().flat_map(|it| missing(it.1)).collect();

        let mut by_cause: BTreeMap<Cause, Vec<BrokerView>> = BTreeMap::new();
        if harmed.iter().any(|it| misses(it.1, &[])) {
            by_cause.insert(Cause::NoBroker, Vec::new());
        }
        for broker in self.broker_views(&sample, marks) {
            let cause = cause_of(&broker, behind.contains(&broker.id), restarts);
            if let Some(cause) = cause.filter(|&cause| cause != Cause::Empty || !sample.topics.is_empty()) {
                by_cause.entry(cause).or_default().push(broker);
            }
        }
        let is_demoted = |id: &BrokerId| marks.get(id).is_some_and(|marks| marks.contains(&Mark::Demoted));
        let is_electable = |partition: &Partition| {
            partition.replicas.first().is_some_and(|first| {
                partition.leader.is_some_and(|leader| leader != *first)
                    && partition.isr.contains(first)
                    && !(partition.is_moving() || is_demoted(first) || restarts.behind.contains(first))
            })
        };
        Faults {
            faults: by_cause.into_iter().map(|(cause, all)| fault(&sample, cause, all, &harmed)).collect(),
            has_no_controller: sample.quorum.as_ref().is_some_and(|quorum| quorum.leader.is_none()),
            electable: all_partitions(&sample.metadata).filter(|it| is_electable(it.1)).count(),
        }
    }
}

fn cause_of(broker: &BrokerView, is_behind: bool, restarts: Restarts<'_>) -> Option<Cause> {
    Some(if (!broker.alive || broker.silent) && restarts.away.contains(&broker.id) {
        Cause::Restart
    } else if !broker.alive {
        if broker.replicas == 0 { Cause::Retired } else { Cause::Down }
    } else if broker.silent {
        Cause::Silent
    } else if broker.failed_dirs().next().is_some() {
        Cause::FailedDisk
    } else if is_behind {
        if restarts.behind.contains(&broker.id) { Cause::Restart } else { Cause::Behind }
    } else {
        return (broker.replicas == 0 && broker.marks.is_empty()).then_some(Cause::Empty);
    })
}

fn fault(sample: &Sample, cause: Cause, brokers: Vec<BrokerView>, harmed: &[(&Topic, &Partition)]) -> Fault {
    let ids: Vec<BrokerId> = brokers.iter().map(|broker| broker.id).collect();
    let own: Vec<_> = harmed.iter().copied().filter(|it| misses(it.1, &ids)).collect();
    let has_spare =
        |partition: &Partition| sample.live_brokers().any(|it| !partition.replicas.contains(&it.id));
    let is_held = |it: &(&Topic, &Partition)| it.1.replicas.iter().any(|id| ids.contains(id));
    let topics = match cause {
        Cause::Silent => {
            all_partitions(&sample.metadata).filter(is_held).map(|it| it.0.name.clone()).collect()
        }
        _ => own.iter().map(|it| it.0.name.clone()).collect(),
    };
    Fault {
        cause,
        brokers,
        partitions: PartitionCounts::of(sample, &own),
        topics,
        is_replaceable: own.iter().any(|it| it.1.leader.is_some() && has_spare(it.1)),
    }
}
