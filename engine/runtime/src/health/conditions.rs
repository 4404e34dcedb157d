//! What the readings amount to, as findings. Their codes and subjects are the audit's, so that each is listed once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kastellan_config::WatchConfig;
use kastellan_input::text::count;
use kastellan_model::{BrokerId, Storage, Timestamp};
use kastellan_records::Severity::{self, Critical, Info, Warning};
use kastellan_records::{FindingKey, Observation};

use super::answers::{Answers, SLOW, WINDOW};
use super::layout::{Layout, Trouble, Troubled};
use super::{Readings, servers};
use crate::leases::Contested;
use crate::text::some_of;
use crate::{printable, since};

const UNREACHABLE: &str = WatchConfig::CODES[0];
pub(super) const BROKER_DOWN: &str = WatchConfig::CODES[1];
const SILENT: &str = WatchConfig::CODES[2];
const SLOW_BROKER: &str = WatchConfig::CODES[3];
const FAILED_DIR: &str = WatchConfig::CODES[4];
const FILLING: &str = WatchConfig::CODES[5];
const SECOND_SERVER: &str = WatchConfig::CODES[8];
pub(super) const CONFLICT: &str = WatchConfig::CODES[9];

const UNREACHABLE_AFTER: Duration = Duration::from_secs(20);
const CRITICAL_DISK_PERCENT: f64 = 95.0;
/// A disk stays a finding until it is this far below the limit, so that it does not come and go.
const DISK_SLACK_PERCENT: f64 = 2.0;

/// Past this many topics with one code, one finding counts the rest.
const MOST_TOPICS: usize = 50;
const OTHERS: &str = "others";

/// Takes `broker 3` and `broker 3:/data`.
pub fn broker_of(subject: &str) -> Option<BrokerId> {
    subject.strip_prefix("broker ")?.split(':').next()?.parse().ok().map(BrokerId)
}

pub(super) fn topic_of(subject: &str) -> Option<&str> {
    subject.strip_prefix("topic ")
}

/// What may be so. One with no observation is not reported, and not disproved either.
#[derive(Default)]
pub(super) struct Conditions {
    all: BTreeMap<FindingKey, Option<Observation>>,
    /// The brokers whose disks have been read.
    disks_read: BTreeSet<BrokerId>,
    knows_servers: bool,
    /// `None` while the cluster cannot be read.
    layout: Option<Arc<Layout>>,
}

pub(super) type Outline = Vec<(FindingKey, Option<Severity>)>;

fn say(severity: Severity, message: String, remedy: impl Into<String>) -> Observation {
    Observation { severity, message, remedy: remedy.into() }
}

fn of_topic(topic: &str, trouble: Trouble, own: &Troubled) -> Observation {
    let has = format!("Topic {topic} has {}", count(own.partitions.len(), "partition"));
    let which = some_of(&own.partitions);
    let brokers =
        format!("broker{} {}", if own.missing.len() == 1 { "" } else { "s" }, some_of(&own.missing));
    if trouble == Trouble::Offline {
        let remedy = format!(
            "Bring back {brokers} without losing any data on disk. Until then, do not set min.insync.replicas: \
             Kafka would forget which replicas are safe to elect. An unclean leader election would lose records."
        );
        return say(Critical, format!("{has} offline ({which}), so reads and writes fail there."), remedy);
    }
    let remedy = match own.missing.is_empty() {
        true => {
            "A reassignment is adding replicas, and Kafka already requires them to be in sync. Raise its \
                 throttle, or cancel it."
                .to_owned()
        }
        false => format!(
            "Check {brokers} for an outage, a failed or slow disk, or a leftover replication throttle."
        ),
    };
    say(Critical, format!("{has} under min ISR ({which}), so writes with acks=all fail there."), remedy)
}

impl Conditions {
    pub fn of(readings: &Readings, max_disk_percent: f64, now: Timestamp) -> Self {
        let mut conditions = Self::default();
        if let Some((began, cause)) = &readings.failing {
            let is_planned =
                readings.layout.as_ref().is_some_and(|it| it.brokers.len() == it.planned.away.len());
            let said = (since(*began, now) >= UNREACHABLE_AFTER && !is_planned).then(|| {
                let message =
                    format!("Kastellan cannot read the cluster: {}.", printable(&cause.message, 1_000));
                let remedy = "Check that the brokers and a majority of the controllers are running, and that \
                              Kastellan can reach them over the network.";
                say(Critical, message, remedy)
            });
            conditions.add(UNREACHABLE, "cluster".to_owned(), said);
        } else if let Some(layout) = &readings.layout {
            conditions.add_brokers(layout, &readings.answers, now);
            conditions.add_partitions(layout);
            conditions.layout = Some(layout.clone());
            readings.storage.iter().for_each(|storage| conditions.add_disks(storage, max_disk_percent));
        }
        conditions.knows_servers = readings.other_servers.is_some();
        for (holder, said) in readings.other_servers.iter().flatten() {
            conditions.add(SECOND_SERVER, holder.clone(), Some(say(Warning, said.clone(), servers::REMEDY)));
        }
        conditions
    }

    pub fn with_conflicts(mut self, conflicts: Vec<(Contested, String)>) -> Self {
        for (kind, message) in conflicts {
            self.add(
                CONFLICT,
                kind.subject().to_owned(),
                Some(say(Warning, printable(&message, 2_000), kind.remedy())),
            );
        }
        self
    }

    fn add(&mut self, code: &str, subject: String, said: Option<Observation>) {
        self.all.insert(FindingKey { code: code.to_owned(), subject }, said);
    }

    fn add_brokers(&mut self, layout: &Layout, answers: &Answers, now: Timestamp) {
        for id in layout.brokers.iter().map(|broker| broker.id) {
            let is_planned = layout.planned.away.contains(&id);
            let mut add = |code, holds: Option<bool>, said: Observation| {
                if holds != Some(false) {
                    self.add(code, format!("broker {id}"), holds.filter(|_| !is_planned).map(|_| said));
                }
            };
            let held = layout.replicas_of_dead.get(&id).copied();
            let (severity, remedy) = match held {
                Some(0) => (
                    Info,
                    format!(
                        "Start broker {id} again. If it is gone for good, run `kastellan brokers forget {id}`."
                    ),
                ),
                _ => (
                    Warning,
                    format!(
                        "Start broker {id} again. If it is gone for good, move its replicas to other brokers with \
                         `kastellan run rebalance --set remove_brokers={id}`."
                    ),
                ),
            };
            let message = format!("Broker {id} is down. It holds {}.", count(held.unwrap_or(0), "replica"));
            add(BROKER_DOWN, Some(held.is_some()), say(severity, message, remedy));

            let message = format!("Broker {id} does not answer Kastellan, though Kafka counts it as alive.");
            let remedy = "Check whether the broker hangs or is in a long garbage collection, and whether Kastellan \
                          can reach it over the network.";
            add(
                SILENT,
                held.map_or(answers.is_silent(id, now), |_| Some(false)),
                say(Warning, message, remedy),
            );

            let message = format!(
                "Broker {id} is slow: it answered at least {SLOW} of Kastellan's last {WINDOW} requests late."
            );
            let remedy = format!(
                "Check the broker's CPU, network and garbage collection. To move its leaders to other brokers, run \
                 `kastellan run rebalance --set demote_brokers={id}`."
            );
            add(SLOW_BROKER, answers.is_slow(id).filter(|_| held.is_none()), say(Warning, message, remedy));
        }
    }

    fn add_partitions(&mut self, layout: &Layout) {
        let mut topics: BTreeMap<Trouble, Vec<&str>> = BTreeMap::new();
        for ((topic, trouble), own) in &layout.troubled {
            let is_due =
                own.is_confirmed && !own.partitions.is_empty() && *trouble != Trouble::UnderReplicated;
            let listed = topics.entry(*trouble).or_default();
            listed.extend(is_due.then_some(&**topic));
            let said = (is_due && listed.len() <= MOST_TOPICS).then(|| of_topic(topic, *trouble, own));
            self.add(trouble.code(), format!("topic {topic}"), said);
        }
        for (trouble, listed) in topics {
            let said = listed.get(MOST_TOPICS..).filter(|rest| !rest.is_empty()).map(|rest| {
                let message = format!(
                    "The problem {} also affects {}: {}.",
                    trouble.code(),
                    count(rest.len(), "more topic"),
                    some_of(rest)
                );
                let remedy = format!(
                    "Only {MOST_TOPICS} topics get a finding of their own. The console lists all affected partitions."
                );
                say(Critical, message, remedy)
            });
            self.add(trouble.code(), OTHERS.to_owned(), said);
        }
    }

    fn add_disks(&mut self, storage: &Storage, limit: f64) {
        self.disks_read = storage.dirs.iter().map(|dir| dir.broker).collect();
        for dir in storage.dirs.iter().filter(|dir| dir.offline) {
            let (id, path) = (dir.broker, printable(&dir.path, 400));
            let message = format!("The log directory {path} of broker {id} has failed.");
            let remedy = "Do not wipe the disk while a partition is offline: it may hold the only copy. To copy \
                          the lost replicas to other brokers, run `kastellan run rebalance --set heal_only=true`.";
            self.add(FAILED_DIR, format!("broker {id}:{path}"), Some(say(Critical, message, remedy)));
        }
        for volume in storage.volumes() {
            let (id, path) = (volume.broker, printable(&storage.dirs[volume.dirs[0] as usize].path, 400));
            let percent = 100.0 * volume.used_bytes as f64 / volume.total_bytes as f64;
            if percent > limit - DISK_SLACK_PERCENT {
                let severity = if percent >= CRITICAL_DISK_PERCENT { Critical } else { Warning };
                let message = format!(
                    "The disk that holds {path} on broker {id} is {percent:.0}% full. The limit is {limit}%."
                );
                let remedy = "Move data to other brokers with `kastellan run rebalance`, lower the retention of a \
                              large topic, or add disk space.";
                self.add(
                    FILLING,
                    format!("broker {id}:{path}"),
                    (percent > limit).then(|| say(severity, message, remedy)),
                );
            }
        }
    }

    pub fn reported(&self) -> BTreeMap<FindingKey, Observation> {
        self.all.iter().filter_map(|(key, said)| Some((key.clone(), said.clone()?))).collect()
    }

    /// Without the figures, which change all the time.
    pub fn outline(&self) -> Outline {
        let read = self
            .disks_read
            .iter()
            .map(|id| (FindingKey { code: String::new(), subject: id.to_string() }, None));
        self.all
            .iter()
            .map(|(key, said)| (key.clone(), said.as_ref().map(|it| it.severity)))
            .chain(read)
            .collect()
    }

    /// Whether an open finding is known to be over. Another reporter's must be about something that the watch sees.
    pub fn disproves(&self, key: &FindingKey, is_own: bool) -> bool {
        let Some(layout) = &self.layout else { return false };
        let broker = broker_of(&key.subject);
        let is_gone = is_own && !layout.brokers.iter().any(|it| Some(it.id) == broker);
        let is_seen = match key.code.as_str() {
            UNREACHABLE | CONFLICT => is_own,
            SECOND_SERVER => is_own && self.knows_servers,
            BROKER_DOWN | SILENT | SLOW_BROKER => is_own || broker.is_some_and(|id| layout.is_alive(id)),
            FAILED_DIR | FILLING => {
                is_gone || key.subject.contains(':') && broker.is_some_and(|id| self.disks_read.contains(&id))
            }
            code if Trouble::is_code(code) => {
                let is_visible = topic_of(&key.subject).is_some_and(|name| layout.topics.contains(name));
                (is_own || is_visible) && (layout.knows_min_isr || code == Trouble::Offline.code())
            }
            _ => false,
        };
        is_seen && !self.all.contains_key(key)
    }
}
