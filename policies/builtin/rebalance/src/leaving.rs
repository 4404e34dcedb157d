//! The brokers and log directories that a run is to clear, and what is still on them, seen or unseen.

use std::collections::BTreeSet;

use kastellan_input::text::some_of;
use kastellan_planner::Plan;
use kastellan_sdk::metadata::{self, Hidden};
use kastellan_sdk::run::Severity;
use kastellan_sdk::{BrokerId, Partition, Result, metrics};
use serde::{Deserialize, Serialize};

use crate::dirs::UNREAD_REMEDY;
use crate::removal::{self, Places};
use crate::report::{Note, brokers, count, note};
use crate::settings::Settings;
use crate::survey::Survey;

pub const ACL_REMEDY: &str = "Give Kastellan's user the ACLs for those topics, and run again.";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Leaving {
    pub drained: BTreeSet<BrokerId>,
    pub healed: BTreeSet<BrokerId>,
    /// The log directories that it was asked to empty.
    #[serde(default)]
    pub dirs: Places,
}

impl Leaving {
    /// With a critical note for whatever may be on them that no plan can move.
    pub fn read(
        settings: &Settings,
        survey: &Survey,
        healed: &BTreeSet<BrokerId>,
        dirs: Places,
    ) -> Result<(Self, Vec<Note>)> {
        let unlisted = survey.brokers.iter().any(|broker| settings.leaves_out(broker.id));
        let mut leaving = Self { drained: survey.drained(settings), healed: healed.clone(), dirs };
        let mut unseen = removal::unseen(&leaving.dirs)?;
        if !settings.topics.is_empty() || leaving.brokers().is_empty() && !unlisted {
            return Ok((leaving, unseen));
        }
        let hidden = metadata::hidden_logs()?;
        leaving
            .drained
            .extend(hidden.logs.iter().map(|log| log.broker).filter(|&id| settings.leaves_out(id)));
        unseen.extend(leaving.judge(survey, &hidden));
        Ok((leaving, unseen))
    }

    pub fn is_empty(&self) -> bool {
        self.drained.is_empty() && self.healed.is_empty() && self.dirs.is_empty()
    }

    pub fn brokers(&self) -> BTreeSet<BrokerId> {
        &self.drained | &self.healed
    }

    /// A critical note, if replicas would still be on a drained broker, or in a removed directory, after this plan.
    pub fn left_by(&self, plan: &Plan) -> Option<Note> {
        let holders = plan.summary.brokers.iter();
        let holders = holders.filter(|it| it.after.replicas > 0 && self.drained.contains(&it.id.0));
        let replicas: u64 = holders.clone().map(|it| it.after.replicas).sum();
        let dirs = plan
            .summary
            .brokers
            .iter()
            .flat_map(|it| it.dirs.iter().map(|dir| ((it.id.0, dir.path.clone()), dir.replicas_after)));
        let (dirs, in_dirs): (Places, Vec<u64>) =
            dirs.filter(|(place, left)| *left > 0 && self.dirs.contains(place)).unzip();
        let left = match replicas {
            0 if dirs.is_empty() => return None,
            0 => format!("{} in {}", count(in_dirs.iter().sum::<u64>(), "replica"), removal::words(&dirs)),
            _ => {
                format!("{} on {}", count(replicas, "replica"), brokers(&holders.map(|it| it.id.0).collect()))
            }
        };
        Some(note("not-empty", Severity::Critical, format!("the plan leaves {left}"), ""))
    }

    /// The partitions that are on these brokers, have a lost replica that the run is to replace, or lack the
    /// replication factor that it is to give them.
    pub fn partitions<'a>(&self, settings: &Settings, survey: &'a Survey) -> Vec<Partition<'a>> {
        let has_no_work =
            self.is_empty() && survey.dirs.failed.is_empty() && settings.replication_factors.is_empty();
        if settings.moves_no_replicas() || has_no_work {
            return Vec::new();
        }
        let is_left = |partition: &Partition<'_>| {
            let is_on =
                |brokers: &BTreeSet<BrokerId>| partition.replicas().iter().any(|id| brokers.contains(id));
            let included = survey.includes(partition.topic());
            let to_heal = included || settings.topics.is_empty();
            is_on(&self.drained)
                || settings.misses_factor(*partition)
                || removal::holds(&self.dirs, survey, *partition)
                || to_heal && is_on(&self.healed) && partition.topic().name() != metrics::PROBE_TOPIC
                || included && survey.lost(*partition).next().is_some()
        };
        survey.layout.partitions().filter(is_left).collect()
    }

    /// As the notes of [`Self::read`], from a fresh look.
    pub fn unseen(&self, settings: &Settings, survey: &Survey) -> Result<Vec<Note>> {
        let mut notes = removal::unseen(&self.dirs)?;
        if !self.brokers().is_empty() && settings.topics.is_empty() {
            notes.extend(self.judge(survey, &metadata::hidden_logs()?));
        }
        Ok(notes)
    }

    fn judge(&self, survey: &Survey, hidden: &Hidden) -> Vec<Note> {
        let critical = |code, message, remedy| note(code, Severity::Critical, message, remedy);
        let mut notes = Vec::new();
        let all = self.brokers();
        let held = || hidden.logs.iter().filter(|log| all.contains(&log.broker));
        if held().next().is_some() {
            let message = format!(
                "{}: on {}, and cannot be moved, since ACLs hide the topic",
                some_of(held().map(|log| &log.partition).collect::<BTreeSet<_>>(), ", "),
                brokers(&held().map(|log| log.broker).collect())
            );
            notes.push(critical("hidden-topics", message, ACL_REMEDY));
        }
        let gone: BTreeSet<_> = all.iter().copied().filter(|&id| survey.has_lost_logs(id)).collect();
        if !gone.is_empty() && !hidden.logs.is_empty() {
            let topics: BTreeSet<_> = hidden.logs.iter().map(|log| &log.partition.topic).collect();
            let message = format!(
                "{}: hidden by ACLs, and may have replicas on {}, whose disks cannot all be read",
                some_of(topics, ", "),
                brokers(&gone)
            );
            notes.push(critical("hidden-topics", message, ACL_REMEDY));
        }
        let silent = hidden.unread.iter().copied().filter(|&id| all.contains(&id) && survey.is_alive(id));
        let silent: BTreeSet<_> = silent.collect();
        if !silent.is_empty() {
            let message =
                format!("{}: the log directories could not be read, and may hold more", brokers(&silent));
            notes.push(critical("unread-log-dirs", message, UNREAD_REMEDY));
        }
        notes
    }

    /// For a run that has left nothing on them. Only a broker whose disks were all read is called empty.
    pub fn verdict(&self, survey: &Survey, is_kept_empty: bool, is_dry_run: bool) -> Vec<String> {
        let (unread, empty): (BTreeSet<_>, BTreeSet<_>) =
            self.drained.iter().partition(|&&id| survey.has_lost_logs(id));
        let states = match is_kept_empty {
            true => [
                (
                    unread,
                    "cordoned, with no replica that Kafka lists, though not every disk could be checked",
                ),
                (empty, "empty and cordoned"),
            ],
            false => [
                (unread, "left with no replica that Kafka lists, though not every disk could be checked"),
                (empty, "empty"),
            ],
        };
        let phrase = |(ids, state): (BTreeSet<BrokerId>, &str)| {
            let verb = match ids.len() {
                _ if is_dry_run => "would be",
                1 => "is",
                _ => "are",
            };
            (!ids.is_empty()).then(|| format!("{} {verb} {state}", brokers(&ids)))
        };
        let (failed, empty): (Places, Places) =
            self.dirs.iter().cloned().partition(|(broker, path)| survey.dirs.number(*broker, path).is_none());
        let emptied = match (is_dry_run, is_kept_empty) {
            (true, true) => "would have no replicas, and get none",
            (true, false) => "would have no replicas",
            (false, true) => "has no replicas, and gets none",
            (false, false) => "has no replicas",
        };
        let dirs = [(failed, "has failed, and no known replica is lost there"), (empty, emptied)];
        let dirs = dirs.into_iter().flat_map(|(places, state)| {
            places.into_iter().map(move |(broker, path)| format!("{path} of broker {broker} {state}"))
        });
        let restore = (is_kept_empty && !is_dry_run && !self.dirs.is_empty()).then(|| {
            "unless a Kastellan server is running, run `kastellan brokers restore` once a directory is dropped from \
             log.dirs"
                .to_owned()
        });
        states.into_iter().filter_map(phrase).chain(dirs).chain(restore).collect()
    }
}
