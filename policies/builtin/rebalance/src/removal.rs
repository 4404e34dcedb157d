//! The log directories that a run is to empty.

use std::collections::BTreeSet;

use kastellan_input::text::some_of;
use kastellan_sdk::configs::{self, Configs, Resource};
use kastellan_sdk::metadata::{self, LogDir};
use kastellan_sdk::run::Severity;
use kastellan_sdk::{BrokerId, Error, Partition, Result, reassign};

use crate::dirs::UNREAD_REMEDY;
use crate::report::{Note, note};
use crate::survey::Survey;

/// Each broker and path.
pub type Places = BTreeSet<(BrokerId, String)>;

/// Reads `BROKER:PATH`.
pub fn parse(text: &str) -> Result<(BrokerId, &str)> {
    let parts =
        text.split_once(':').and_then(|(broker, path)| Some((broker.trim().parse().ok()?, path.trim())));
    parts.filter(|&(broker, path)| broker >= 0 && !path.is_empty()).ok_or_else(|| {
        Error::bad_request(format_args!(
            "remove_disks: {text:?} is not a broker and a path, such as 1:/data/b"
        ))
    })
}

/// The directories of the setting, as their brokers spell them. `marked` are being emptied already.
pub fn resolve(texts: &[String], dirs: &[LogDir], marked: &Places) -> Result<Places> {
    let refuse = |cause: String| Err(Error::bad_request(format_args!("remove_disks: {cause}")));
    let mut places = Places::new();
    for text in texts {
        let (broker, path) = parse(text)?;
        let own = || dirs.iter().filter(|dir| dir.broker == broker);
        let Some(dir) = own().find(|dir| dir.path.trim_end_matches('/') == path.trim_end_matches('/')) else {
            return refuse(match own().next() {
                None => {
                    format!("broker {broker} is unknown, is down, or does not describe its log directories")
                }
                _ => format!(
                    "broker {broker} has no log directory {path}; it has {}",
                    some_of(own().map(|it| &it.path), ", ")
                ),
            });
        };
        places.insert((broker, dir.path.clone()));
        let is_left = |dir: &LogDir| {
            let place = (broker, dir.path.clone());
            !dir.offline && !dir.cordoned && !places.contains(&place) && !marked.contains(&place)
        };
        if !own().any(is_left) {
            return refuse(format!(
                "broker {broker} would have no log directory left; drain it with remove_brokers"
            ));
        }
    }
    Ok(places)
}

pub fn mark(places: &Places) -> Result<()> {
    places.iter().try_for_each(|(broker, path)| reassign::remove_log_dir(*broker, path))
}

/// "/data/b of broker 1", for each.
pub fn words(places: &Places) -> String {
    some_of(places.iter().map(|(broker, path)| format!("{path} of broker {broker}")), ", ")
}

/// Whether the partition has a replica in one of the directories, or is still moving out of one.
pub fn holds(places: &Places, survey: &Survey, partition: Partition<'_>) -> bool {
    let Some(placement) = survey.placement.as_ref().filter(|_| !places.is_empty()) else { return false };
    partition.slots().zip(partition.replicas()).any(|(slot, &broker)| {
        let dir = usize::try_from(placement.replica_dirs[slot]).ok().map(|at| &placement.dirs[at].path);
        let is_moving = || placement.moving.binary_search(&(slot as u32)).is_ok();
        places.iter().any(|(owner, path)| *owner == broker && (dir == Some(path) || is_moving()))
    })
}

/// A critical note for whatever may be in the directories that no plan can move.
pub fn unseen(places: &Places) -> Result<Vec<Note>> {
    if places.is_empty() {
        return Ok(Vec::new());
    }
    let hidden = metadata::hidden_logs()?;
    let held = hidden.logs.iter().filter(|log| places.contains(&(log.broker, log.dir.clone())));
    let held: BTreeSet<_> = held.map(|log| &log.partition).collect();
    let silent: Places =
        places.iter().filter(|(broker, _)| hidden.unread.contains(broker)).cloned().collect();
    let hides = (!held.is_empty()).then(|| {
        let message =
            format!("{}: in a directory that is being emptied, and ACLs hide the topic", some_of(held, ", "));
        note("hidden-topics", Severity::Critical, message, crate::leaving::ACL_REMEDY)
    });
    let unread = (!silent.is_empty()).then(|| {
        let message = format!("{}: could not be read, and may hold more", words(&silent));
        note("unread-log-dirs", Severity::Critical, message, UNREAD_REMEDY)
    });
    Ok(hides.into_iter().chain(unread).collect())
}

/// What the operator must know before the disks of these directories are taken out.
pub fn cautions(places: &Places) -> Vec<Note> {
    let (mut certain, mut possible) = (Places::new(), Places::new());
    for place @ (broker, path) in places {
        match configs::get(Resource::Broker(*broker), &["process.roles", "metadata.log.dir", "log.dirs"]) {
            Ok(configs) => certain.extend(has_metadata_log(&configs, path).then(|| place.clone())),
            Err(_) => possible.extend([place.clone()]),
        }
    }
    let remedy = "Before you take the disk out, stop the node, move __cluster_metadata-0 to another directory, and \
                  name that in metadata.log.dir.";
    let found = [(certain, "holds"), (possible, "may hold")].into_iter().filter(|(it, _)| !it.is_empty());
    let warn = |(places, holds)| {
        let message =
            format!("{}: also {holds} the node's KRaft metadata log, which no run moves", words(&places));
        note("metadata-log", Severity::Warning, message, remedy)
    };
    found.map(warn).collect()
}

/// Kafka keeps it in the first log directory, unless it is told another.
fn has_metadata_log(configs: &Configs, path: &str) -> bool {
    let first = |key| configs.value(key)?.split(',').map(str::trim).find(|it| !it.is_empty());
    first("process.roles").is_some()
        && (first("metadata.log.dir").or(first("log.dirs")))
            .is_some_and(|dir| dir.trim_end_matches('/') == path.trim_end_matches('/'))
}
