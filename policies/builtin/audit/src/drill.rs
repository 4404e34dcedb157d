//! What would go offline or stop taking writes if some brokers were lost now.

use std::collections::BTreeSet;

use kastellan_sdk::{BrokerId, Code, Error, Partition, Result, bail};
use serde::Serialize;

use crate::cluster::Cluster;
use crate::finding::{brokers_named, counted, named};
use crate::settings::Loss;

/// How many partitions each list in the report names.
const MAX_LISTED: usize = 1_000;

#[derive(Debug, Default, Serialize)]
pub struct Drill {
    pub summary: String,
    pub brokers: BTreeSet<BrokerId>,
    /// No harm would follow, and nothing that bears on that is unknown.
    pub safe: bool,
    /// Half of the KRaft voters or more would be down or behind.
    pub loses_quorum: bool,
    /// Would have no replica in sync.
    pub offline: Harmed,
    /// Would stay readable, with fewer replicas in sync than Kafka needs to take writes.
    pub unwritable: Harmed,
    /// Would stay writable, but have another replica that is out of sync already.
    pub out_of_sync: Harmed,
    /// The topics that ACLs hide and that have a log on one of the brokers.
    pub hidden_topics: Vec<String>,
    /// Partitions that would lose an in-sync replica and whose `min.insync.replicas` is unknown, so taken as 1.
    pub unknown_min_isr: usize,
    /// What Kastellan cannot see on this kind of cluster.
    pub not_checked: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Harmed {
    pub count: usize,
    pub partitions: Vec<String>,
}

impl Harmed {
    fn add(&mut self, partition: Partition<'_>) {
        self.count += 1;
        if self.partitions.len() < MAX_LISTED {
            self.partitions.push(partition.to_string());
        }
    }
}

pub fn run(cluster: &Cluster, loss: &Loss) -> Result<Drill> {
    let mut drill = Drill { brokers: lost_brokers(cluster, loss)?, ..Drill::default() };
    let silent = &cluster.silent() - &drill.brokers;
    let gone = &silent | &drill.brokers;
    let mut harms = Vec::from_iter(drill.judge_quorum(cluster, &gone));
    harms.extend(drill.judge_partitions(cluster, &gone));
    harms.extend(drill.judge_down(cluster));
    harms.extend(drill.judge_hidden(cluster));

    drill.safe = harms.is_empty();
    let outcome = if drill.safe {
        "no partition would go offline or stop taking writes".to_owned()
    } else {
        harms.join(", and ")
    };
    let (brokers, controllers): (Vec<_>, Vec<_>) =
        drill.brokers.iter().partition(|&&id| cluster.broker(id).is_some());
    let mut without = Vec::from_iter((!brokers.is_empty()).then(|| brokers_named(brokers)));
    without.extend(controllers.iter().map(|id| format!("controller {id}")));
    without.extend((!silent.is_empty()).then(|| format!("with no answer from {}", brokers_named(silent))));
    drill.summary = format!("Without {}, {outcome}.", without.join(" and "));
    Ok(drill)
}

/// Each of these answers with the harms that it finds, in words. `gone` adds the silent brokers to the lost ones.
impl Drill {
    /// Stopping any broker takes a working quorum, which must move its leaders away.
    fn judge_quorum(&mut self, cluster: &Cluster, gone: &BTreeSet<BrokerId>) -> Option<String> {
        let voters = match &cluster.voters {
            Ok(voters) => voters,
            Err(error) => {
                self.not_checked.push(match error.code {
                    Code::Unsupported => "the ZooKeeper ensemble, of which Kafka tells nothing".to_owned(),
                    // Only a snapshot that was written without a quorum answers so.
                    Code::Unknown => format!("the controller quorum: {error}"),
                    _ => return Some(format!("the controller quorum might not hold ({error})")),
                });
                return None;
            }
        };
        let (left, behind): (Vec<_>, Vec<_>) = (voters.iter())
            .filter(|voter| !gone.contains(&voter.id) && cluster.broker(voter.id).is_none_or(|it| it.alive))
            .partition::<Vec<&_>, _>(|voter| voter.caught_up == Some(true));
        self.loses_quorum = !voters.is_empty() && left.len() * 2 <= voters.len();
        if self.loses_quorum {
            let behind = match behind.len() {
                0 => String::new(),
                _ => format!(" (not known to be caught up: {})", named(behind.iter().map(|voter| voter.id))),
            };
            let (left, all) = (left.len(), voters.len());
            return Some(format!("the controller quorum would have only {left} of its {all} voters{behind}"));
        }
        let leaderless = "no partition could get a new leader, since there is no controller";
        cluster.has_no_controller().then(|| leaderless.to_owned())
    }

    /// Judges the partitions that would lose a working replica. The loss makes no other worse, and a broker with
    /// a failed disk has to be stopped for its repair.
    fn judge_partitions(&mut self, cluster: &Cluster, gone: &BTreeSet<BrokerId>) -> Vec<String> {
        let mut unreadable = 0;
        for topic in cluster.topics() {
            let min_isr = cluster.min_isr(topic);
            for partition in topic.partitions() {
                let is_stopped = |id: BrokerId| self.brokers.contains(&id);
                if !partition.replicas().iter().any(|&id| is_stopped(id) && !cluster.is_lost(partition, id)) {
                    continue;
                }
                let shrinks = cluster.in_sync(partition).any(is_stopped);
                let left = cluster.in_sync(partition).filter(|id| !gone.contains(id)).count();
                let is_silent = |id: &BrokerId| gone.contains(id) && !is_stopped(*id);
                let mut behind =
                    cluster.out_of_sync(partition).chain(partition.originals().filter(is_silent));
                if shrinks && left == 0 {
                    self.offline.add(partition);
                } else if shrinks && left < partition.effective_min_isr(min_isr.unwrap_or(1)) {
                    self.unwritable.add(partition);
                } else if left == 0 || behind.any(|id| !is_stopped(id)) {
                    self.out_of_sync.add(partition);
                } else if shrinks && min_isr.is_none() {
                    self.unknown_min_isr += 1;
                    unreadable += usize::from(cluster.configs_error(topic).is_some());
                }
            }
        }
        if self.unknown_min_isr > unreadable {
            let count = counted(self.unknown_min_isr - unreadable, "partition");
            self.not_checked
                .push(format!("min.insync.replicas of {count}, which is taken as Kafka's default of 1"));
        }
        let fates = [
            (self.offline.count, "would go offline"),
            (self.unwritable.count, "would stop taking writes"),
            (self.out_of_sync.count, "would lose a replica while not fully in sync"),
            (unreadable, "with unreadable configs might stop taking writes"),
        ];
        let fates = fates.into_iter().filter(|&(count, _)| count > 0);
        fates.map(|(count, fate)| format!("{} {fate}", counted(count, "partition"))).collect()
    }

    /// A broker that is down already is not safe to give up while partitions wait for it.
    fn judge_down(&mut self, cluster: &Cluster) -> Option<String> {
        let down: Vec<BrokerId> = self.brokers.iter().copied().filter(|&id| !cluster.is_alive(id)).collect();
        let mut holders: BTreeSet<BrokerId> = BTreeSet::new();
        let before = self.offline.count;
        for partition in cluster.topics().flat_map(|topic| topic.partitions()) {
            let mut held = partition.originals().filter(|id| down.contains(id)).peekable();
            if held.peek().is_some() && cluster.in_sync(partition).next().is_none() {
                holders.extend(held);
                self.offline.add(partition);
            }
        }
        if holders.is_empty() {
            return None;
        }
        let count = counted(self.offline.count - before, "partition");
        Some(format!("{count} would stay offline (already down: {})", brokers_named(holders)))
    }

    fn judge_hidden(&mut self, cluster: &Cluster) -> Vec<String> {
        let might = "topics that ACLs hide might go offline";
        let disks = match &cluster.disks {
            Ok(disks) => disks,
            Err(_) if self.brokers.iter().all(|&id| cluster.broker(id).is_none()) => return Vec::new(),
            Err(error) => return vec![format!("{might} (the log directories could not be read: {error})")],
        };
        let hidden = disks.hidden.iter().filter(|log| self.brokers.contains(&log.broker));
        let hidden: BTreeSet<&String> = hidden.map(|log| &log.partition.topic).collect();
        self.hidden_topics = hidden.iter().take(MAX_LISTED).map(|&name| name.clone()).collect();
        let mut harms = Vec::new();
        if !hidden.is_empty() {
            let count = counted(hidden.len(), "topic");
            harms.push(format!("{count} that ACLs hide might go offline ({})", named(hidden.iter())));
        }
        let silent = cluster.silent();
        let unread = self.brokers.iter().filter(|id| disks.unread.contains(id) || silent.contains(id));
        // A broker that is down serves nothing, so stopping it is harmless unless it is to be retired.
        let (unread, down): (Vec<BrokerId>, Vec<BrokerId>) =
            unread.partition(|&&id| cluster.is_alive(id) || !disks.hidden.is_empty());
        if !unread.is_empty() {
            harms.push(format!(
                "{might} (the log directories of {} could not be read)",
                brokers_named(unread)
            ));
        }
        self.not_checked
            .extend(down.iter().map(|id| format!("the log directories of broker {id}, which is down")));
        harms
    }
}

fn lost_brokers(cluster: &Cluster, loss: &Loss) -> Result<BTreeSet<BrokerId>> {
    let mut lost: BTreeSet<BrokerId> = loss.brokers.iter().copied().chain(loss.broker).collect();
    let voters = cluster.voters.iter().flatten().map(|voter| voter.id);
    let controllers: Vec<BrokerId> = voters.filter(|&id| cluster.broker(id).is_none()).collect();
    if let Some(id) = lost.iter().find(|&&id| cluster.broker(id).is_none() && !controllers.contains(&id)) {
        let besides = match &cluster.voters {
            Err(error) if !matches!(error.code, Code::Unsupported | Code::Unknown) => {
                bail!("{id} is no broker, and the controllers could not be read: {error}")
            }
            _ if controllers.is_empty() => String::new(),
            _ => format!(", and the controllers are {}", named(controllers.iter())),
        };
        let brokers = named(cluster.brokers.iter().map(|it| it.id));
        return Err(Error::bad_request(format_args!(
            "there is no broker {id}; the brokers are {brokers}{besides}"
        )));
    }
    if let Some(rack) = &loss.rack {
        let racks: BTreeSet<&String> =
            cluster.brokers.iter().filter_map(|broker| broker.rack.as_ref()).collect();
        if racks.is_empty() {
            return Err(Error::bad_request("drill.rack: no broker has a rack"));
        } else if !racks.contains(rack) {
            let racks = named(racks.iter());
            return Err(Error::bad_request(format_args!(
                "drill.rack: no broker is in rack {rack:?}; the racks are {racks}"
            )));
        }
        lost.extend(
            cluster.brokers.iter().filter(|broker| broker.rack.as_ref() == Some(rack)).map(|it| it.id),
        );
    }
    Ok(lost)
}
