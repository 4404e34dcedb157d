//! Plans as Kafka's reassignment files.

use std::collections::BTreeMap;

use kastellan_planner::Change;
use kastellan_sdk::storage::{self, Scope};
use kastellan_sdk::{BrokerId, Result};
use serde::Serialize;

use crate::survey::Survey;

/// Leaves the directory to the broker.
const ANY: &str = "any";

pub fn store(name: &str, partitions: &[impl Serialize]) -> Result<()> {
    #[derive(Serialize)]
    struct File<'a, T> {
        version: u8,
        partitions: &'a [T],
    }
    storage::put(Scope::Run, name, &File { version: 1, partitions })
}

#[derive(Serialize)]
pub struct Entry<'a> {
    #[serde(flatten)]
    change: Change<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    log_dirs: Vec<&'a str>,
}

/// Names a directory for the new replicas of each broker whose own choice could overfill a volume, since it
/// picks the directory with the fewest logs. The host steers a run, but nothing steers Kafka's tool.
pub fn with_log_dirs<'a>(survey: &'a Survey, changes: &[Change<'a>], max_percent: f64) -> Vec<Entry<'a>> {
    let mut entries: Vec<_> = changes.iter().map(|&change| Entry { change, log_dirs: Vec::new() }).collect();
    let mut rooms: BTreeMap<_, _> =
        survey.brokers.iter().map(|broker| (broker.id, survey.dirs.rooms(broker.id, max_percent))).collect();
    rooms.retain(|_, rooms| rooms.len() > 1);
    if rooms.is_empty() {
        return entries;
    }
    // Each new replica's entry, its place in the list, and its size.
    let mut arrivals = BTreeMap::<BrokerId, Vec<(usize, usize, f64)>>::new();
    for (entry, change) in changes.iter().enumerate() {
        let Some(now) = survey.layout.topic(change.topic).and_then(|it| it.partition(change.partition))
        else {
            continue;
        };
        let size = now.size_bytes().ok().flatten().unwrap_or(0) as f64;
        for (at, id) in change.replicas.iter().enumerate().filter(|(_, id)| !now.replicas().contains(&id.0)) {
            arrivals.entry(id.0).or_default().push((entry, at, size));
        }
    }
    for (broker, mut rooms) in rooms {
        let arrivals = arrivals.remove(&broker).unwrap_or_default();
        let bytes: f64 = arrivals.iter().map(|&(_, _, size)| size).sum();
        if rooms.iter().all(|&(_, room)| bytes <= room) {
            continue;
        }
        for (entry, at, size) in arrivals {
            let Some((path, room)) = rooms.iter_mut().max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            *room -= size;
            let Entry { change, log_dirs } = &mut entries[entry];
            log_dirs.resize(change.replicas.len(), ANY);
            log_dirs[at] = *path;
        }
    }
    entries
}
