//! What a plan could not reach, and why.

use std::collections::BTreeMap;

use crate::Cluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoteKind {
    TooFewBrokers,
    NotReplaced,
    KafkaCordon,
    NoRoom,
    NoCapacity,
    NoSource,
    AlreadyMoving,
    Capped,
    ExcludedStays,
    RackSpread,
    RackLost,
    DiskOverLimit,
    OverCapacity,
    CpuOverLimit,
    NoOtherLeader,
    ReceivesNothing,
    BelowMinIsr,
    MinIsrUnknown,
    CopiedBelowMinIsr,
    PartitionTooBig,
    PartitionTooBusy,
    Cramped,
    Limited,
    OutOfSync,
    Uneven,
}

impl NoteKind {
    pub fn code(self) -> &'static str {
        match self {
            Self::TooFewBrokers => "too-few-brokers",
            Self::NotReplaced => "not-replaced",
            Self::KafkaCordon => "kafka-cordon",
            Self::NoRoom => "no-room",
            Self::NoCapacity => "no-capacity",
            Self::NoSource => "no-source",
            Self::AlreadyMoving => "already-moving",
            Self::Capped => "capped",
            Self::ExcludedStays => "excluded-stays",
            Self::RackSpread => "rack-spread",
            Self::RackLost => "rack-lost",
            Self::DiskOverLimit => "disk-over-limit",
            Self::OverCapacity => "over-capacity",
            Self::CpuOverLimit => "cpu-over-limit",
            Self::NoOtherLeader => "no-other-leader",
            Self::ReceivesNothing => "receives-nothing",
            Self::BelowMinIsr => "below-min-isr",
            Self::MinIsrUnknown => "min-isr-unknown",
            Self::CopiedBelowMinIsr => "copied-below-min-isr",
            Self::PartitionTooBig => "partition-too-big",
            Self::PartitionTooBusy => "partition-too-busy",
            Self::Cramped => "cramped",
            Self::Limited => "limited",
            Self::OutOfSync => "out-of-sync",
            Self::Uneven => "uneven",
        }
    }

    /// Whether a replica stays where the goal forbids it, or a partition lacks the replicas asked for.
    pub fn defeats_goal(self) -> bool {
        matches!(
            self,
            Self::TooFewBrokers
                | Self::NotReplaced
                | Self::KafkaCordon
                | Self::NoRoom
                | Self::NoCapacity
                | Self::NoSource
                | Self::AlreadyMoving
        )
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::TooFewBrokers => "Add or restore brokers, or lower the replication factor.",
            Self::NotReplaced => "Repair the broker or its disk, or add a broker.",
            Self::KafkaCordon => "Clear that broker's cordoned.log.dirs, or add a broker.",
            Self::NoRoom | Self::RackSpread | Self::DiskOverLimit | Self::Cramped => {
                "Add disk space or brokers, delete data, or raise max_disk_percent."
            }
            Self::NoCapacity | Self::OverCapacity => {
                "Add brokers, or declare a higher capacity if they have it."
            }
            Self::CpuOverLimit => "Add brokers, or raise max_cpu_percent.",
            Self::Limited => "Add brokers, or raise those limits if the brokers have room.",
            Self::NoSource => "Bring back a broker that holds an in-sync replica.",
            Self::AlreadyMoving => "Plan again when those moves have finished.",
            Self::Capped => "Run again for the rest, or raise max_bytes.",
            Self::ExcludedStays => "Include those topics if they should move too.",
            Self::RackLost => "Add a broker to that rack, and then run rebalance.",
            Self::NoOtherLeader => "Give those partitions an in-sync replica on a broker that may lead.",
            Self::ReceivesNothing => "Start or restore those brokers if they should get replicas.",
            Self::BelowMinIsr => "Raise their replication factor, or lower their min.insync.replicas.",
            Self::MinIsrUnknown => "Allow DescribeConfigs on those topics.",
            Self::CopiedBelowMinIsr => "Carry the plan out with Kastellan, which keeps them writable.",
            Self::PartitionTooBig | Self::PartitionTooBusy => "Spread that data over more partitions.",
            Self::OutOfSync => "Plan again when they have caught up.",
            Self::Uneven => "Nothing is needed: no further move is worth its cost.",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub kind: NoteKind,
    pub message: String,
}

/// Partitions, gathered by what is wrong with them, so that a thousand make one note.
#[derive(Clone, Debug, Default)]
pub(crate) struct Troubles(BTreeMap<(NoteKind, &'static str), Vec<usize>>);

impl Troubles {
    const NAMED: usize = 5;

    /// Partitions must come one after another.
    pub fn add(&mut self, kind: NoteKind, cause: &'static str, partition: usize) {
        let partitions = self.0.entry((kind, cause)).or_default();
        if partitions.last() != Some(&partition) {
            partitions.push(partition);
        }
    }

    pub fn has(&self, kind: NoteKind) -> bool {
        self.0.keys().any(|&(other, _)| other == kind)
    }

    pub fn into_notes(self, cluster: &Cluster) -> Vec<Note> {
        let notes = self.0.into_iter().map(|((kind, cause), mut partitions)| {
            partitions.sort_unstable();
            let names: Vec<_> = partitions.iter().take(Self::NAMED).map(|&p| cluster.name_of(p)).collect();
            let more = match partitions.len() - names.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            Note { kind, message: format!("{}{more}: {cause}", names.join(", ")) }
        });
        notes.collect()
    }
}
