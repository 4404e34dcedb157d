//! What the brokers' log directories mean for a plan.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_planner::Volume;
use kastellan_sdk::metadata::LogDir;
use kastellan_sdk::run::Severity;
use kastellan_sdk::{Broker, BrokerId};

use crate::report::{Note, brokers, note, some_of};

#[derive(Debug, Default)]
pub struct Dirs {
    /// The brokers with a failed directory, and its path.
    pub failed: BTreeMap<BrokerId, Vec<String>>,
    /// The brokers whose working directories are all in their `cordoned.log.dirs`.
    pub cordoned: BTreeSet<BrokerId>,
    /// The live brokers that did not answer, though others did.
    silent: BTreeSet<BrokerId>,
    volumes: BTreeMap<BrokerId, BTreeMap<u32, Volume>>,
    /// For each volume that takes replicas, a directory that does.
    open: BTreeMap<u32, String>,
}

impl Dirs {
    pub fn new(brokers: &[Broker], all: &[LogDir]) -> Self {
        let mut dirs = Self::default();
        for broker in brokers.iter().filter(|broker| broker.alive && !all.is_empty()) {
            let own = all.iter().filter(|dir| dir.broker == broker.id);
            let (failed, working): (Vec<_>, Vec<_>) = own.partition(|dir| dir.offline);
            if !failed.is_empty() {
                dirs.failed.insert(broker.id, failed.iter().map(|dir| dir.path.clone()).collect());
            } else if working.is_empty() {
                dirs.silent.insert(broker.id);
            }
            if !working.is_empty() && working.iter().all(|dir| dir.cordoned) {
                dirs.cordoned.insert(broker.id);
            }
            for dir in working {
                if let (Some(volume), Some(total_bytes), Some(used_bytes)) =
                    (dir.volume, dir.total_bytes, dir.used_bytes)
                {
                    if !dir.cordoned {
                        dirs.open.entry(volume).or_insert_with(|| dir.path.clone());
                    }
                    let volume = dirs.volumes.entry(broker.id).or_default().entry(volume);
                    volume.or_insert(Volume { total_bytes, used_bytes, cordoned: true }).cordoned &=
                        dir.cordoned;
                }
            }
        }
        dirs
    }

    /// Those whose space is known.
    pub fn volumes(&self, broker: BrokerId) -> Vec<Volume> {
        self.volumes.get(&broker).into_iter().flat_map(BTreeMap::values).copied().collect()
    }

    /// A directory on each volume that takes replicas, and the bytes that it may take.
    pub fn rooms(&self, broker: BrokerId, max_percent: f64) -> Vec<(&str, f64)> {
        let room = |it: &Volume| it.total_bytes as f64 * max_percent / 100.0 - it.used_bytes as f64;
        let volumes = self.volumes.get(&broker).into_iter().flatten();
        volumes.filter_map(|(id, volume)| Some((self.open.get(id)?.as_str(), room(volume)))).collect()
    }

    pub fn is_faulty(&self, broker: BrokerId) -> bool {
        self.failed.contains_key(&broker) || self.silent.contains(&broker)
    }

    /// Which brokers get no replicas, and why.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        if !self.failed.is_empty() {
            let failed =
                self.failed.iter().map(|(id, paths)| format!("{} of broker {id}", paths.join(" and ")));
            let message = format!(
                "{}: the replicas in a failed log directory are lost, and its broker gets no more",
                some_of(failed, ", ")
            );
            let remedy = "Replace the disk, and restart the broker.";
            notes.push(note("failed-log-dir", Severity::Warning, message, remedy));
        }
        if !self.cordoned.is_empty() {
            let message = format!(
                "{}: cordoned in Kafka, so given no replicas. A partition with a replica there is not balanced, \
                 and if it must change, that replica moves too",
                brokers(&self.cordoned)
            );
            let remedy = "Drain the broker, or clear its cordoned.log.dirs.";
            notes.push(note("cordoned-in-kafka", Severity::Warning, message, remedy));
        }
        if !self.silent.is_empty() {
            let message = format!(
                "{}: the log directories could not be read, so given no replicas",
                brokers(&self.silent)
            );
            notes.push(note("unread-log-dirs", Severity::Warning, message, UNREAD_REMEDY));
        }
        notes
    }
}

pub const UNREAD_REMEDY: &str = "Check that Kastellan can reach the broker, and run again.";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_or_a_broker_is_cordoned_only_if_all_its_working_directories_are() {
        let dir = |broker, volume, cordoned| LogDir {
            volume: Some(volume),
            total_bytes: Some(100),
            used_bytes: Some(10),
            cordoned,
            ..LogDir::new(broker, "/data")
        };
        let failed = LogDir { offline: true, ..LogDir::new(2, "/failed") };
        let brokers = [1, 2, 3].map(|id| Broker::new(id, None));
        let dirs = Dirs::new(
            &brokers,
            &[dir(1, 0, true), dir(1, 0, false), dir(1, 1, true), dir(2, 2, true), failed],
        );
        assert_eq!(dirs.volumes(1).iter().map(|volume| volume.cordoned).collect::<Vec<_>>(), [false, true]);
        assert_eq!(dirs.cordoned, [2].into());
        assert_eq!([1, 2, 3].map(|id| dirs.is_faulty(id)), [false, true, true]);
    }
}
