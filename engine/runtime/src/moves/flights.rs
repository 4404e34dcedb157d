//! The moves that one run has in flight.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kastellan_model::{BrokerId, PartitionId, Timestamp};
use kastellan_records::Move;
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Flights(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// A move between directories has its broker in the key.
    moves: BTreeMap<(PartitionId, Option<BrokerId>), Move>,
    // The rest is lost in a restart, harmlessly.
    /// By number, the moves that Kafka has ended but still shows on both replica lists, and since when.
    on_both_lists: BTreeMap<u64, Timestamp>,
    /// The directories that the policy has chosen for replicas that do not exist yet.
    placed: HashMap<(PartitionId, BrokerId), String>,
    expects_copies: bool,
}

impl Flights {
    /// For moves that have been journaled.
    pub fn follow(&self, moves: Vec<Move>) {
        let table = &mut self.0.lock().moves;
        for known in moves {
            let key = (known.partition.clone(), known.between_dirs.as_ref().map(|change| change.broker));
            if known.state.in_flight() {
                table.insert(key, known)
            } else {
                table.remove(&key)
            };
        }
    }

    pub fn all(&self) -> Vec<Move> {
        self.0.lock().moves.values().cloned().collect()
    }

    pub fn between_brokers(&self) -> Vec<Move> {
        self.0.lock().moves.values().filter(|known| known.between_dirs.is_none()).cloned().collect()
    }

    pub fn has_between_brokers(&self, id: &PartitionId) -> bool {
        self.0.lock().moves.contains_key(&(id.clone(), None))
    }

    /// Its move between two directories.
    pub fn of_replica(&self, id: &PartitionId, broker: BrokerId) -> Option<Move> {
        self.0.lock().moves.get(&(id.clone(), Some(broker))).cloned()
    }

    pub fn partitions(&self) -> BTreeSet<PartitionId> {
        self.0.lock().moves.keys().map(|(id, _)| id.clone()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().moves.is_empty()
    }

    pub fn is_copying(&self) -> bool {
        self.0.lock().moves.values().any(|it| it.between_dirs.is_some() || it.destinations().next().is_some())
    }

    pub(super) fn on_both_lists(&self) -> BTreeMap<u64, Timestamp> {
        self.0.lock().on_both_lists.clone()
    }

    pub(super) fn set_on_both_lists(&self, since: BTreeMap<u64, Timestamp>) {
        self.0.lock().on_both_lists = since;
    }

    pub(super) fn placements(&self) -> HashMap<(PartitionId, BrokerId), String> {
        self.0.lock().placed.clone()
    }

    pub fn note_placement(&self, id: PartitionId, broker: BrokerId, dir: String) {
        self.0.lock().placed.insert((id, broker), dir);
    }

    pub fn forget_placements(&self, started: &BTreeSet<&PartitionId>) {
        self.0.lock().placed.retain(|(id, _), _| !started.contains(id));
    }

    /// The run has had a plan checked that copies data.
    pub fn expect_copies(&self) {
        self.0.lock().expects_copies = true;
    }

    pub fn expects_copies(&self) -> bool {
        self.0.lock().expects_copies
    }
}
