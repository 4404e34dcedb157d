//! The log directories that are to stay empty. Each is a mark in Kastellan's record of the cluster and, once it is
//! empty, also an entry in its broker's `cordoned.log.dirs` if Kafka has that. It is not cordoned earlier, since
//! Kafka cannot cancel a move out of a cordoned directory.
//!
//! A broker that starts with a cordon on a path that is not in its `log.dirs`, letter for letter, applies none of its own
//! dynamic configs, and refuses new ones. So no change keeps such a path.

use std::collections::BTreeSet;

use async_trait::async_trait;
use kastellan_model::host::{ErrorCode, HostError, HostResult};
use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, ConfigResource, Configs, GrantKind, Mark, Marks, Outcomes, Scope,
    Storage, entries, keys,
};
use kastellan_records::{Action, ActionKind, ClusterRecord, Resource, Setting, Target};
use serde::{Deserialize, Serialize};

use super::config::configs_of;
use super::{invalid, values};
use crate::clusters::ManagedCluster;
use crate::gate::{self, Change, Entry, Gate, Need, Request, Sight, Stop, Verdict, Wire};
use crate::runs::ActiveRun;
use crate::text::some_of;
use crate::{Runner, settings};

const DIR_KEYS: [&str; 2] = [keys::CORDONED_DIRS, keys::LOG_DIRS];

pub(crate) enum SetRemovedDirs {
    Add(BrokerId, String),
    Exactly(BrokerId, BTreeSet<String>),
}

/// Whether the broker lists its directories, and this is not among them.
fn is_dropped(storage: &Storage, broker: BrokerId, path: &str) -> bool {
    let mut own = storage.dirs.iter().filter(|dir| dir.broker == broker).peekable();
    own.peek().is_some() && own.all(|dir| dir.path != path)
}

fn paths<'a>(configs: &'a Configs, key: &str) -> BTreeSet<&'a str> {
    entries(configs.value(key)).collect()
}

/// Whether the broker would accept the path in its cordon.
fn accepts(configs: &Configs, storage: &Storage, broker: BrokerId, path: &str) -> bool {
    let written = paths(configs, keys::LOG_DIRS);
    path == "*"
        || if written.is_empty() { !is_dropped(storage, broker, path) } else { written.contains(path) }
}

/// Whether a mark or Kafka's cordon names a directory that the broker no longer has.
pub(crate) async fn names_a_dropped_dir(cluster: &ManagedCluster, broker: BrokerId) -> HostResult<bool> {
    let configs = configs_of(cluster, &ConfigResource::Broker(broker), &DIR_KEYS).await?;
    let storage = cluster.kafka()?.storage(Scope::Nothing).await?;
    Ok(removed_dirs(&cluster.marks(), broker).iter().any(|path| is_dropped(&storage, broker, path))
        || paths(&configs, keys::CORDONED_DIRS).iter().any(|path| !accepts(&configs, &storage, broker, path)))
}

pub(crate) fn removed_dirs(marks: &Marks, broker: BrokerId) -> BTreeSet<String> {
    marks.get(&broker).into_iter().flatten().filter_map(Mark::removed_dir).map(str::to_owned).collect()
}

/// The directory as its broker spells it, if another one is left to take its replicas.
fn removable(
    storage: &Storage,
    broker: BrokerId,
    path: &str,
    removed: &BTreeSet<String>,
) -> HostResult<String> {
    let own = || storage.dirs.iter().filter(|dir| dir.broker == broker);
    let Some(dir) = own().find(|dir| dir.path.trim_end_matches('/') == path.trim_end_matches('/')) else {
        return Err(match own().next() {
            None => HostError::new(
                ErrorCode::Busy,
                format!("broker {broker} is down, or does not answer for its disks"),
            ),
            _ => invalid(format!(
                "broker {broker} has no log directory {path}; it has: {}",
                some_of(own().map(|it| &it.path))
            )),
        });
    };
    if !own().any(|it| it.path != dir.path && !it.offline && !it.cordoned && !removed.contains(&it.path)) {
        return Err(invalid(format!(
            "{path} is the last log directory of broker {broker} that takes replicas"
        )));
    }
    Ok(dir.path.clone())
}

#[async_trait]
impl Request for SetRemovedDirs {
    type Change = RemovedDirs;

    fn needs(&self) -> Vec<Need<'_>> {
        vec![Need::Everywhere(GrantKind::Reassign)]
    }

    async fn judge(&mut self, gate: &Gate<'_>, _: &ActiveRun) -> HostResult<Verdict<RemovedDirs>> {
        let (Self::Add(broker, _) | Self::Exactly(broker, _)) = *self;
        let old = removed_dirs(&gate.cluster.marks(), broker);
        let storage = gate.cluster.kafka()?.storage(Scope::All).await?;
        let mut new = match self {
            Self::Add(_, path) => &old | &BTreeSet::from([removable(&storage, broker, path, &old)?]),
            Self::Exactly(_, paths) => paths.clone(),
        };
        new.retain(|path| !is_dropped(&storage, broker, path));
        let resource = ConfigResource::Broker(broker);
        let configs = configs_of(gate.cluster, &resource, &[]).await?;
        let own = configs.overridden(&resource, keys::CORDONED_DIRS).map(str::to_owned);
        let mut cordon = own.clone();
        if configs.0.contains_key(keys::CORDONED_DIRS) {
            let listed = paths(&configs, keys::CORDONED_DIRS);
            let used: BTreeSet<_> = storage.topics.values().flatten().map(|log| log.dir).collect();
            let empty = (0..)
                .zip(&storage.dirs)
                .filter(|(at, dir)| dir.broker == broker && !dir.offline && !used.contains(at));
            let mut wanted: BTreeSet<_> =
                empty.map(|(_, dir)| &*dir.path).filter(|&path| new.contains(path)).collect();
            wanted.extend(listed.iter().filter(|&&path| new.contains(path) || !old.contains(path)));
            wanted.retain(|path| accepts(&configs, &storage, broker, path));
            if wanted != listed && !listed.contains("*") {
                cordon = (!wanted.is_empty()).then(|| Vec::from_iter(wanted).join(","));
            }
        }
        let (before, after) =
            (Removal { removed: old, in_kafka: own }, Removal { removed: new, in_kafka: cordon });
        Ok(Vec::from_iter((before != after).then_some(RemovedDirs { broker, before, after })).into())
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Removal {
    removed: BTreeSet<String>,
    /// The broker's own `cordoned.log.dirs`.
    in_kafka: Option<String>,
}

pub(crate) struct RemovedDirs {
    broker: BrokerId,
    before: Removal,
    after: Removal,
}

impl RemovedDirs {
    fn setting(&self) -> Setting {
        Setting::config(ConfigResource::Broker(self.broker), keys::CORDONED_DIRS)
    }
}

#[async_trait]
impl Change for RemovedDirs {
    fn entry(&self) -> Entry {
        Entry::new(ActionKind::Cordon, Target::Setting(self.setting()), &self.before, &self.after)
    }

    fn read(action: &Action) -> Option<Self> {
        let Resource::Config(ConfigResource::Broker(broker)) = action.target.setting()?.resource else {
            return None;
        };
        values(action).map(|(before, after)| Self { broker, before, after })
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let mut outcomes = Vec::new();
        for change @ Self { broker, before, after } in changes.iter() {
            let mut outcome = Ok(());
            if before.in_kafka != after.in_kafka {
                let written =
                    settings::write(wire.kafka, &[(change.setting(), after.in_kafka.clone())]).await;
                outcome = written.into_iter().collect();
            }
            let mark = |record: &mut ClusterRecord| {
                let marks = record.marks.entry(*broker).or_default();
                marks.retain(|mark| mark.removed_dir().is_none());
                marks.extend(after.removed.iter().cloned().map(Mark::RemovedDir));
                record.marks.retain(|_, marks| !marks.is_empty());
            };
            if outcome.is_ok() {
                let stored = wire.gate.state.record.update(&*wire.gate.runner.journal, mark).await;
                stored.map_err(|error| ClusterError::Unreachable(error.to_string()))?;
            }
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        if self.before.removed == self.after.removed {
            return Ok(sight.has(&self.setting(), self.after.in_kafka.as_deref()));
        }
        // The marks are written last. One may have gone with its directory since.
        let marked = removed_dirs(&sight.cluster.marks(), self.broker);
        let storage = sight.cluster.kafka()?.storage(Scope::Nothing).await?;
        let is_gone = |path: &String| is_dropped(&storage, self.broker, path);
        Ok(Some(marked.is_subset(&self.after.removed) && self.after.removed.difference(&marked).all(is_gone)))
    }

    fn is_revertible(&self) -> bool {
        true
    }

    async fn revert(&self, runner: &Runner, run: &ActiveRun) -> Result<(), Stop> {
        let storage = run.cluster.kafka()?.storage(Scope::Nothing).await.map_err(HostError::from)?;
        let mut lifted = self.before.removed.difference(&self.after.removed);
        if let Some(path) = lifted.find(|path| is_dropped(&storage, self.broker, path)) {
            return Err(
                invalid(format!("broker {} no longer has the log directory {path}", self.broker)).into()
            );
        }
        let request = SetRemovedDirs::Exactly(self.broker, self.before.removed.clone());
        Ok(gate::apply(runner, run, request).await?.whole()?)
    }
}
