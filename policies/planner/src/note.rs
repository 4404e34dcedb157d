//! What a plan could not reach, and why.

use std::collections::BTreeMap;

use crate::Cluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoteKind {
    TooFewBrokers,
    NoRoom,
    NoSource,
    AlreadyMoving,
    Capped,
    ExcludedStays,
    RackSpread,
    RackLost,
    DiskOverLimit,
    NoOtherLeader,
    ReceivesNothing,
    PartitionTooBig,
    PartitionTooBusy,
    Cramped,
    OutOfSync,
    Uneven,
}

impl NoteKind {
    pub fn code(self) -> &'static str {
        match self {
            Self::TooFewBrokers => "too-few-brokers",
            Self::NoRoom => "no-room",
            Self::NoSource => "no-source",
            Self::AlreadyMoving => "already-moving",
            Self::Capped => "capped",
            Self::ExcludedStays => "excluded-stays",
            Self::RackSpread => "rack-spread",
            Self::RackLost => "rack-lost",
            Self::DiskOverLimit => "disk-over-limit",
            Self::NoOtherLeader => "no-other-leader",
            Self::ReceivesNothing => "receives-nothing",
            Self::PartitionTooBig => "partition-too-big",
            Self::PartitionTooBusy => "partition-too-busy",
            Self::Cramped => "cramped",
            Self::OutOfSync => "out-of-sync",
            Self::Uneven => "uneven",
        }
    }

    /// Whether a replica stays where the goal forbids it, or a partition lacks the replicas asked for.
    pub fn defeats_goal(self) -> bool {
        matches!(self, Self::TooFewBrokers | Self::NoRoom | Self::NoSource | Self::AlreadyMoving)
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::TooFewBrokers => "Add or restore brokers, or lower the replication factor.",
            Self::NoRoom | Self::RackSpread | Self::DiskOverLimit | Self::Cramped => {
                "Add disk space or brokers, delete data, or raise max_disk_percent."
            }
            Self::NoSource => "Bring back a broker that holds an in-sync replica.",
            Self::AlreadyMoving => "Plan again when those moves have finished.",
            Self::Capped => "Run again for the rest, or raise max_bytes.",
            Self::ExcludedStays => "Include those topics if they should move too.",
            Self::RackLost => "Keep a broker in every rack, or relax the rack guardrail for this job.",
            Self::NoOtherLeader => "Give those partitions an in-sync replica on a broker that may lead.",
            Self::ReceivesNothing => "Start or restore those brokers if they should get replicas.",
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
#[derive(Debug, Default)]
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
