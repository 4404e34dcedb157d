//! Plans as Kafka's reassignment files.

use std::collections::BTreeMap;

use kastellan_input::{Assignment, Reassignment};
use kastellan_planner::Change;
use kastellan_sdk::storage::{self, Scope};
use kastellan_sdk::{BrokerId, PartitionId, Result, metadata};

use crate::survey::Survey;

/// Bounds the memory that one answer of the host takes.
const PARTITIONS_PER_CALL: usize = 10_000;

pub fn store(name: &str, partitions: Vec<Assignment>) -> Result<()> {
    storage::put(Scope::Run, name, &Reassignment { partitions })
}

pub fn assignment(change: Change<'_>) -> Assignment {
    Assignment::new(change.topic, change.partition, change.replicas.iter().map(|id| id.0))
}

/// Names the directory that each replica is in, where its broker lists it.
pub fn with_current_dirs(mut entries: Vec<Assignment>) -> Result<Vec<Assignment>> {
    for chunk in entries.chunks_mut(PARTITIONS_PER_CALL) {
        let ids: Vec<_> = chunk.iter().map(|it| PartitionId::new(&it.topic, it.partition)).collect();
        let mut by_id: BTreeMap<_, _> = ids.iter().zip(chunk).collect();
        for log in metadata::logs(&ids)?.into_iter().filter(|log| !log.future) {
            if let Some(entry) = by_id.get_mut(&log.partition).filter(|it| it.replicas.contains(&log.broker))
            {
                entry.dirs.push((log.broker, log.dir));
            }
        }
    }
    Ok(entries)
}

/// Names a directory for the new replicas of each broker whose own choice could overfill a volume, since it
/// picks the directory with the fewest logs. The host steers a run, but nothing steers Kafka's tool.
pub fn with_log_dirs(survey: &Survey, mut entries: Vec<Assignment>, max_percent: f64) -> Vec<Assignment> {
    let mut rooms: BTreeMap<_, _> =
        survey.brokers.iter().map(|broker| (broker.id, survey.dirs.rooms(broker.id, max_percent))).collect();
    rooms.retain(|_, rooms| rooms.len() > 1);
    if rooms.is_empty() {
        return entries;
    }
    // Each new replica's entry, and its size.
    let mut arrivals = BTreeMap::<BrokerId, Vec<(usize, f64)>>::new();
    for (entry, change) in entries.iter().enumerate() {
        let Some(now) = survey.layout.topic(&change.topic).and_then(|it| it.partition(change.partition))
        else {
            continue;
        };
        let size = now.size_bytes().ok().flatten().unwrap_or(0) as f64;
        for &id in change.replicas.iter().filter(|id| !now.replicas().contains(id)) {
            arrivals.entry(id).or_default().push((entry, size));
        }
    }
    for (broker, mut rooms) in rooms {
        let arrivals = arrivals.remove(&broker).unwrap_or_default();
        let bytes: f64 = arrivals.iter().map(|&(_, size)| size).sum();
        if rooms.iter().all(|&(_, room)| bytes <= room) {
            continue;
        }
        for (entry, size) in arrivals {
            let Some((path, room)) = rooms.iter_mut().max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            *room -= size;
            entries[entry].dirs.push((broker, (*path).to_owned()));
        }
    }
    entries
}
