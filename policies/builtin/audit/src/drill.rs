//! What would go offline or stop taking writes if some brokers were lost now.

use std::collections::BTreeSet;

use kastellan_sdk::{BrokerId, Partition, Result, bail};
use serde::Serialize;

use crate::cluster::Cluster;
use crate::finding::{brokers_named, counted, named};
use crate::settings::Loss;

/// How many partitions each list in the report names.
const MAX_LISTED: usize = 1_000;

#[derive(Debug, Serialize)]
pub struct Drill {
    pub summary: String,
    pub brokers: BTreeSet<BrokerId>,
    /// Nothing would go offline or stop taking writes.
    pub safe: bool,
    /// Half of the KRaft voters or more would be down.
    pub loses_quorum: bool,
    /// Would have no replica in sync.
    pub offline: Harmed,
    /// Would stay readable, with fewer replicas in sync than `min.insync.replicas`.
    pub unwritable: Harmed,
    /// Partitions that would lose an in-sync replica and whose `min.insync.replicas` is unknown, so taken as 1.
    pub unknown_min_isr: usize,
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

/// Counts only the partitions that would lose an in-sync replica: the loss makes no other worse.
pub fn run(cluster: &Cluster, loss: &Loss) -> Result<Drill> {
    let brokers = lost_brokers(cluster, loss)?;
    let stays = |id: &BrokerId| !brokers.contains(id) && !cluster.silent.contains(id);
    let (mut offline, mut unwritable, mut unknown_min_isr) = (Harmed::default(), Harmed::default(), 0);
    for topic in cluster.topics() {
        let min_isr = cluster.min_isr(topic);
        for partition in topic.partitions().filter(|partition| partition.leader().is_some()) {
            let mut alive = partition.isr().filter(|&id| cluster.broker(id).is_some_and(|it| it.alive));
            let left = alive.clone().filter(stays).count();
            match min_isr {
                _ if !alive.any(|id| brokers.contains(&id)) => {}
                _ if left == 0 => offline.add(partition),
                Some(min_isr) if left < min_isr => unwritable.add(partition),
                Some(_) => {}
                None => unknown_min_isr += 1,
            }
        }
    }
    // A voter that is not a broker is a dedicated controller, which is taken to be up.
    let mut up = cluster.voters.iter().copied().filter(|&id| cluster.broker(id).is_none_or(|it| it.alive));
    let left = up.clone().filter(stays).count();
    let loses_quorum = up.any(|id| brokers.contains(&id)) && left * 2 <= cluster.voters.len();

    let mut harms = Vec::new();
    if loses_quorum {
        harms.push(format!(
            "the controller quorum would have only {left} of its {} voters",
            cluster.voters.len()
        ));
    } else if cluster.no_controller {
        harms.push("no partition could get a new leader, since there is no controller".to_owned());
    }
    for (harmed, fate) in [(&offline, "would go offline"), (&unwritable, "would stop taking writes")] {
        if harmed.count > 0 {
            harms.push(format!("{} {fate}", counted(harmed.count, "partition")));
        }
    }
    if unknown_min_isr > 0 && cluster.topic_configs_failed {
        harms.push(format!(
            "{} with unreadable configs might stop taking writes",
            counted(unknown_min_isr, "partition")
        ));
    }
    let safe = harms.is_empty();
    let outcome = if safe {
        "no partition would go offline or stop taking writes".to_owned()
    } else {
        harms.join(", and ")
    };
    let silent = &cluster.silent - &brokers;
    let besides = if silent.is_empty() {
        String::new()
    } else {
        format!(" and with no answer from {}", brokers_named(silent))
    };
    let summary = format!("Without {}{besides}, {outcome}.", brokers_named(brokers.iter().copied()));
    Ok(Drill { summary, brokers, safe, loses_quorum, offline, unwritable, unknown_min_isr })
}

fn lost_brokers(cluster: &Cluster, loss: &Loss) -> Result<BTreeSet<BrokerId>> {
    let mut lost: BTreeSet<BrokerId> = loss.brokers.iter().copied().chain(loss.broker).collect();
    if let Some(id) = lost.iter().find(|&&id| cluster.broker(id).is_none()) {
        bail!(
            "drill: there is no broker {id}; the brokers are {}",
            named(cluster.brokers.iter().map(|it| it.id))
        );
    }
    if let Some(rack) = &loss.rack {
        let racks: BTreeSet<&String> =
            cluster.brokers.iter().filter_map(|broker| broker.rack.as_ref()).collect();
        if racks.is_empty() {
            bail!("drill.rack: no broker has a rack");
        } else if !racks.contains(rack) {
            bail!("drill.rack: no broker is in rack {rack:?}; the racks are {}", named(racks.iter()));
        }
        lost.extend(
            cluster.brokers.iter().filter(|broker| broker.rack.as_ref() == Some(rack)).map(|it| it.id),
        );
    }
    Ok(lost)
}
