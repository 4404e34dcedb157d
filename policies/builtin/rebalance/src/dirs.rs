//! What the brokers' log directories mean for a plan.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_input::text::some_of;
use kastellan_planner::{Dir, DirState, Volume};
use kastellan_sdk::metadata::LogDir;
use kastellan_sdk::run::Severity;
use kastellan_sdk::{Broker, BrokerId};

use crate::removal::Places;
use crate::report::{Note, brokers, note};

#[derive(Debug, Default)]
pub struct Dirs {
    /// The brokers with a failed directory, and its path.
    pub failed: BTreeMap<BrokerId, Vec<String>>,
    /// The brokers whose working directories are all in their `cordoned.log.dirs`.
    pub cordoned: BTreeSet<BrokerId>,
    /// The live brokers that did not answer, though others did.
    silent: BTreeSet<BrokerId>,
    /// The directories that are to stay empty.
    pub removed: Places,
    /// Those of them that this run does not empty.
    spared: Places,
    pub all: Vec<LogDir>,
}

impl Dirs {
    /// `all` is by broker.
    pub fn new(brokers: &[Broker], all: &[LogDir], removed: Places) -> Self {
        let mut dirs = Self { removed, all: all.to_vec(), ..Self::default() };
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
        }
        dirs
    }

    /// The other removed directories keep what they hold, and still get nothing.
    pub fn empty_only(&mut self, places: &Places) {
        self.spared = &self.removed - places;
    }

    fn working(&self, broker: BrokerId) -> impl Iterator<Item = &LogDir> {
        let own = &self.all[self.all.partition_point(|dir| dir.broker < broker)..];
        own.iter().take_while(move |dir| dir.broker == broker).filter(|dir| !dir.offline)
    }

    /// A working directory's place among those of its broker.
    pub fn number(&self, broker: BrokerId, path: &str) -> Option<u16> {
        self.working(broker).position(|dir| dir.path == path)?.try_into().ok()
    }

    fn state(&self, dir: &LogDir) -> DirState {
        let place = (dir.broker, dir.path.clone());
        match self.removed.contains(&place) {
            true if self.spared.contains(&place) => DirState::Cordoned,
            true => DirState::Removed,
            false if dir.cordoned => DirState::Cordoned,
            false => DirState::Open,
        }
    }

    /// A broker's volumes whose space is known, and its working directories.
    pub fn of(&self, broker: BrokerId) -> (Vec<Volume>, Vec<Dir>) {
        let (mut numbers, mut volumes, mut dirs) = (Vec::new(), Vec::<Volume>::new(), Vec::new());
        for dir in self.working(broker) {
            let state = self.state(dir);
            let volume = dir.volume.zip(dir.total_bytes.zip(dir.used_bytes)).map(
                |(number, (total_bytes, used_bytes))| {
                    let at = numbers.iter().position(|&it| it == number).unwrap_or_else(|| {
                        numbers.push(number);
                        volumes.push(Volume { total_bytes, used_bytes, cordoned: true });
                        volumes.len() - 1
                    });
                    volumes[at].cordoned &= state != DirState::Open;
                    at
                },
            );
            dirs.push(Dir { path: dir.path.clone(), volume, state });
        }
        (volumes, dirs)
    }

    /// Whether its directories keep the broker from taking replicas.
    pub fn is_faulty(&self, broker: BrokerId) -> bool {
        let is_closed = |dir| self.state(dir) != DirState::Open;
        self.failed.contains_key(&broker)
            || self.silent.contains(&broker)
            || self.working(broker).next().is_some() && self.working(broker).all(is_closed)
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
            Places::new(),
        );
        assert_eq!(dirs.of(1).0.iter().map(|volume| volume.cordoned).collect::<Vec<_>>(), [false, true]);
        assert_eq!(dirs.cordoned, [2].into());
        assert_eq!([1, 2, 3].map(|id| dirs.is_faulty(id)), [false, true, true]);
    }
}
