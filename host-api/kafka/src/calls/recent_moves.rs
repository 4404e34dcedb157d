//! Remembers moves for a while after they end.
//!
//! Moves come from the controller, and the rest from a broker, which learns of their end later: on a busy
//! cluster, by seconds. Until then it shows the long replica list, which only the memory of the move can tell
//! from a real one.

use std::collections::HashMap;
use std::time::Duration;

use kastellan_model::{Metadata, Partition, PartitionId, Replicas};
use parking_lot::Mutex;
use tokio::time::Instant;

const KEPT_FOR: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub replicas: Replicas,
    pub adding: Replicas,
    pub removing: Replicas,
}

impl Move {
    fn is_unfinished_in(&self, shown: &Partition) -> bool {
        shown.replicas == self.replicas
            && (!self.removing.is_empty() || self.adding.iter().any(|new| !shown.isr.contains(new)))
    }

    /// The move was cancelled, or the broker has yet to learn that it began.
    fn is_unstarted_in(&self, shown: &Partition) -> bool {
        shown.replicas.len() + self.adding.len() == self.replicas.len()
            && shown.replicas.iter().all(|id| self.replicas.contains(id) && !self.adding.contains(id))
    }

    /// A move that only adds ends at its long list, and one that only removes is left at it by a cancel.
    fn may_end_at_its_long_list(&self) -> bool {
        self.adding.is_empty() || self.removing.is_empty()
    }
}

pub type Moves = HashMap<PartitionId, Move>;

struct Recent {
    listed: Move,
    listed_at: Instant,
    /// The leader epoch with which a broker has shown it as finished. Kafka raises the epoch when a replica
    /// leaves. The move is kept even then, since a slow broker's reads pass to another, which may trail further.
    finished_in: Option<i32>,
}

#[derive(Default)]
pub struct RecentMoves(Mutex<HashMap<PartitionId, Recent>>);

impl RecentMoves {
    pub fn note(&self, moves: &Moves) {
        let (mut recent, now) = (self.0.lock(), Instant::now());
        recent.retain(|_, it| now - it.listed_at < KEPT_FOR);
        let noted = |listed: &Move| Recent { listed: listed.clone(), listed_at: now, finished_in: None };
        recent.extend(moves.iter().map(|(id, listed)| (id.clone(), noted(listed))));
    }

    pub fn forget(&self, partition: &PartitionId) {
        self.0.lock().remove(partition);
    }

    /// The moves that are over, but whose partitions `metadata` shows as they were during them.
    pub fn unfinished_in(&self, metadata: &Metadata) -> Moves {
        let mut unfinished = Moves::new();
        for (id, Recent { listed, finished_in, .. }) in self.0.lock().iter_mut() {
            let Some(shown) = metadata.partition(id).filter(|shown| !shown.is_moving()) else { continue };
            if finished_in.is_some_and(|epoch| shown.leader_epoch >= epoch) {
                continue;
            }
            if listed.is_unfinished_in(shown) {
                unfinished.insert(id.clone(), listed.clone());
            } else if !listed.is_unstarted_in(shown) {
                *finished_in = Some(shown.leader_epoch);
            }
        }
        unfinished
    }

    /// Those of `unfinished` that the broker can only know as still running. Where the long list may be the real
    /// one, the broker is believed, and the move is forgotten.
    pub fn still_running(&self, mut unfinished: Moves) -> Moves {
        for (id, _) in unfinished.extract_if(|_, ended| ended.may_end_at_its_long_list()) {
            self.forget(&id);
        }
        unfinished
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calls::brokers;
    use crate::calls::tests::showing;

    fn remembering(replicas: &[i32], adding: &[i32], removing: &[i32]) -> RecentMoves {
        let ended =
            Move { replicas: brokers(replicas), adding: brokers(adding), removing: brokers(removing) };
        let recent = RecentMoves::default();
        recent.note(&Moves::from([(PartitionId::new("orders", 0), ended)]));
        recent
    }

    /// Whether the partition is given out as moving, if a broker goes on showing it like this.
    fn is_running(recent: &RecentMoves, leader_epoch: i32, replicas: &[i32], isr: &[i32]) -> bool {
        let metadata = showing(leader_epoch, replicas, isr);
        !recent.still_running(recent.unfinished_in(&metadata)).is_empty()
    }

    #[test]
    fn a_move_runs_for_as_long_as_a_broker_shows_it_with_its_long_list() {
        let recent = remembering(&[3, 4, 1, 2], &[3, 4], &[1, 2]);
        assert!(is_running(&recent, 1, &[3, 4, 1, 2], &[1, 2, 3]));
        assert!(is_running(&recent, 1, &[3, 4, 1, 2], &[1, 2, 3, 4]));
        assert!(!is_running(&recent, 2, &[3, 4], &[3, 4]));
        assert!(is_running(&recent, 1, &[3, 4, 1, 2], &[1, 2, 3]), "another broker trails further");
        assert!(!is_running(&recent, 2, &[3, 4, 1, 2], &[1, 2, 3, 4]), "the factor was raised afterwards");
    }

    #[test]
    fn a_broker_may_trail_by_the_whole_move() {
        let recent = remembering(&[3, 4, 1, 2], &[3, 4], &[1, 2]);
        assert!(!is_running(&recent, 0, &[2, 1], &[2, 1]));
        assert!(is_running(&recent, 0, &[3, 4, 1, 2], &[1, 2]));
    }

    #[test]
    fn a_long_list_that_may_be_real_is_believed() {
        let (raised, cancelled) = (remembering(&[1, 2, 3], &[3], &[]), remembering(&[1, 2, 3], &[], &[3]));
        assert!(!is_running(&raised, 0, &[1, 2, 3], &[1, 2]), "the new replica is out of sync");
        assert!(!is_running(&cancelled, 0, &[1, 2, 3], &[1, 2, 3]));
        assert!(raised.0.lock().is_empty() && cancelled.0.lock().is_empty(), "no later read waits for them");
    }
}
