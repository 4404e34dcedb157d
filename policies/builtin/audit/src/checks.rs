//! The checks, each a pure function of what was read.

use std::collections::BTreeSet;

use kastellan_sdk::configs::Configs;
use kastellan_sdk::run::Severity::{Critical, Info, Warning};
use kastellan_sdk::{Partition, Topic};
use wildmatch::WildMatch;

use crate::cluster::{Cluster, MIN_ISR, THROTTLED_RATES, THROTTLED_REPLICAS, UNCLEAN_ELECTION};
use crate::finding::{Code, Finding, brokers_named, counted, named};
use crate::settings::Settings;

/// In a small cluster, a few elections are a high rate for each partition and still no trouble.
const MIN_FREQUENT_ELECTIONS: f64 = 10.0;

pub fn no_controller() -> Finding {
    let message = "The KRaft quorum has no leader, so no partition can get a new one.";
    let remedy = "Bring a majority of the controllers back, and read their logs.";
    Finding::new(Critical, Code::NoController, "cluster", message, remedy)
}

pub fn all(cluster: &Cluster, settings: &Settings) -> Vec<Finding> {
    let mut found = Vec::from_iter(cluster.no_controller.then(no_controller));
    brokers(cluster, &mut found);
    let ignored: Vec<WildMatch> =
        settings.ignore_topics.iter().map(|pattern| WildMatch::new(pattern)).collect();
    let all_racks: BTreeSet<&str> =
        cluster.brokers.iter().filter_map(|broker| broker.rack.as_deref()).collect();
    for topic in cluster.topics() {
        availability(cluster, topic, &mut found);
        if !ignored.iter().any(|pattern| pattern.matches(topic.name())) {
            durability(cluster, topic, settings, &mut found);
            found.extend(racks(cluster, topic, all_racks.len()));
        }
    }
    throttles(cluster, &mut found);
    churn(cluster, settings, &mut found);
    found.retain(|finding| !settings.ignore.contains(&finding.code));
    found
}

fn subject(topic: Topic<'_>) -> String {
    format!("topic {}", topic.name())
}

/// `2 partitions of orders (0, 3)`.
fn some_of(topic: Topic<'_>, partitions: &[Partition<'_>]) -> String {
    let numbers = named(partitions.iter().map(|partition| partition.number()));
    format!("{} of {} ({numbers})", counted(partitions.len(), "partition"), topic.name())
}

fn brokers(cluster: &Cluster, found: &mut Vec<Finding>) {
    let some_have_racks = cluster.brokers.iter().any(|broker| broker.rack.is_some());
    for broker in &cluster.brokers {
        let (id, subject) = (broker.id, format!("broker {}", broker.id));
        if !broker.alive {
            let replicas = cluster.layout.columns().replicas.iter().filter(|&&replica| replica == id).count();
            let (severity, remedy) = match replicas {
                0 => {
                    (Info, format!("Start it. If it is gone for good, run `kastellan brokers forget {id}`."))
                }
                _ => (
                    Warning,
                    format!("Start it, or plan their move with `kastellan plan --remove-brokers {id}`."),
                ),
            };
            let message = format!("Broker {id} is down, and holds {}.", counted(replicas, "replica"));
            found.push(Finding::new(severity, Code::BrokerDown, subject, message, remedy));
        } else if some_have_racks && broker.rack.is_none() {
            let message =
                format!("Broker {id} has no rack while others do, so its replicas' spread is unknown.");
            found.push(Finding::new(
                Warning,
                Code::NoRack,
                subject,
                message,
                "Set broker.rack, and restart it.",
            ));
        }
    }
}

/// Each partition is reported under the gravest of the three codes alone.
fn availability(cluster: &Cluster, topic: Topic<'_>, found: &mut Vec<Finding>) {
    let min_isr = cluster.min_isr(topic).unwrap_or(1);
    let (mut offline, mut under_min, mut under) = (Vec::new(), Vec::new(), Vec::new());
    for partition in topic.partitions() {
        if partition.leader().is_none() {
            offline.push(partition);
        } else if partition.lagging().next().is_some() {
            if partition.isr().count() < min_isr { &mut under_min } else { &mut under }.push(partition);
        }
    }
    if !offline.is_empty() {
        let holders = brokers_named(offline.iter().flat_map(|partition| partition.originals()));
        let message = format!("No leader, so no reads or writes: {}.", some_of(topic, &offline));
        let remedy = format!("Bring back {holders}. An unclean election would lose data.");
        found.push(Finding::new(Critical, Code::Offline, subject(topic), message, remedy));
    }
    let too_few = format!("Fewer than {min_isr} replicas in sync, so writes with acks=all fail");
    let lagging = [
        (Critical, Code::UnderMinIsr, too_few.as_str(), under_min),
        (Warning, Code::UnderReplicated, "A replica is out of sync", under),
    ];
    for (severity, code, what, partitions) in lagging.into_iter().filter(|(.., all)| !all.is_empty()) {
        let behind = brokers_named(partitions.iter().flat_map(|partition| partition.lagging()));
        let message = format!("{what}: {}.", some_of(topic, &partitions));
        let remedy = format!("Check {behind} for an outage, a slow disk or a leftover throttle.");
        found.push(Finding::new(severity, code, subject(topic), message, remedy));
    }
}

fn durability(cluster: &Cluster, topic: Topic<'_>, settings: &Settings, found: &mut Vec<Finding>) {
    let Some(factor) = topic.partitions().map(|partition| partition.target().count()).min() else { return };
    let name = topic.name();
    let mut report = |severity, code, message: String, remedy: String| {
        found.push(Finding::new(severity, code, subject(topic), message, remedy));
    };
    let raise_factor = |to: usize| {
        format!(
            "Plan more replicas with `kastellan plan --topics '^{}$' --replication-factor {to}`",
            name.replace('.', "\\.")
        )
    };
    let wanted = settings.min_replication_factor;
    if factor < wanted {
        let message = format!("{name} has a replication factor of {factor}, which is under {wanted}.");
        report(Warning, Code::LowReplicationFactor, message, format!("{}.", raise_factor(wanted)));
    }
    match cluster.min_isr(topic) {
        Some(min_isr) if min_isr > factor || (min_isr == factor && factor > 1) => {
            let (severity, effect) = if min_isr > factor {
                (Critical, "which can never be met, and Kafka may refuse every write with acks=all")
            } else {
                (Warning, "so stopping any one of its brokers stops writes with acks=all")
            };
            let message =
                format!("{name} has {MIN_ISR}={min_isr} and {}, {effect}.", counted(factor, "replica"));
            report(
                severity,
                Code::NoIsrSlack,
                message,
                format!("{}, or lower {MIN_ISR}.", raise_factor(min_isr + 1)),
            );
        }
        Some(min_isr) if min_isr < settings.min_insync_replicas => {
            let wanted = settings.min_insync_replicas;
            let message = format!(
                "{name} has {MIN_ISR}={min_isr}, so a write can be acknowledged with only {}.",
                counted(min_isr, "replica")
            );
            let first = if factor <= wanted {
                format!(", once it has {} replicas", wanted + 1)
            } else {
                String::new()
            };
            report(Warning, Code::LowMinIsr, message, format!("Set {MIN_ISR}={wanted} on the topic{first}."));
        }
        _ => {}
    }
    if cluster.configs(topic).value(UNCLEAN_ELECTION).is_some_and(|on| on.trim().eq_ignore_ascii_case("true"))
    {
        let message = format!("{name} lets a replica that is out of sync become leader, which loses data.");
        report(
            Warning,
            Code::UncleanElection,
            message,
            format!("Set {UNCLEAN_ELECTION}=false on the topic."),
        );
    }
}

fn racks(cluster: &Cluster, topic: Topic<'_>, all_racks: usize) -> Option<Finding> {
    let mut racks = Vec::new();
    let crowded = topic.partitions().filter(|partition| {
        racks.clear();
        for id in partition.target() {
            let Some(rack) = cluster.broker(id).and_then(|broker| broker.rack.as_deref()) else {
                return false;
            };
            if !racks.contains(&rack) {
                racks.push(rack);
            }
        }
        racks.len() < partition.target().count().min(all_racks)
    });
    let crowded: Vec<Partition<'_>> = crowded.collect();
    (!crowded.is_empty()).then(|| {
        let message = format!("Replicas share a rack while another has none: {}.", some_of(topic, &crowded));
        Finding::new(Warning, Code::RackViolation, subject(topic), message, "Run `kastellan run rebalance`.")
    })
}

fn throttles(cluster: &Cluster, found: &mut Vec<Finding>) {
    let moving: Vec<Partition<'_>> =
        cluster.layout.partitions().filter(|partition| partition.is_moving()).collect();
    let busy_topics: BTreeSet<usize> = moving.iter().map(|partition| partition.topic().index()).collect();
    let mut report = |subject: String, entity: String, keys: Vec<&str>| {
        if !keys.is_empty() {
            let message =
                format!("No move needs the throttle on {subject}. It will slow recovery after a restart.");
            let remedy = format!(
                "Unless `kastellan leases list` shows it, run `kafka-configs --alter {entity} --delete-config {}`.",
                keys.join(",")
            );
            found.push(Finding::new(Warning, Code::LeftoverThrottle, subject, message, remedy));
        }
    };
    // A mover sets its rates on every broker of its plan, and reaches some of them only later.
    for (id, configs) in cluster.broker_configs.iter().filter(|_| moving.is_empty()) {
        match id {
            Some(id) => {
                let entity = format!("--entity-type brokers --entity-name {id}");
                report(format!("broker {id}"), entity, set_at("broker", configs, THROTTLED_RATES));
            }
            None => {
                let entity = "--entity-type brokers --entity-default".to_owned();
                report("all brokers".to_owned(), entity, set_at("cluster", configs, THROTTLED_RATES));
            }
        }
    }
    for topic in cluster.layout.topics().filter(|topic| !busy_topics.contains(&topic.index())) {
        let keys = set_at("topic", cluster.configs(topic), THROTTLED_REPLICAS);
        report(subject(topic), format!("--entity-type topics --entity-name {}", topic.name()), keys);
    }
}

/// The keys with a value of the resource's own. Taking the last entry from a list leaves an empty one.
fn set_at(source: &str, configs: &Configs, keys: [&'static str; 2]) -> Vec<&'static str> {
    let is_set = |key: &&str| {
        configs.0.get(*key).is_some_and(|entry| entry.source == source)
            && configs.value(key).is_some_and(|value| !value.trim().is_empty())
    };
    keys.into_iter().filter(is_set).collect()
}

fn churn(cluster: &Cluster, settings: &Settings, found: &mut Vec<Finding>) {
    let events = &cluster.last_hour;
    let partitions = cluster.layout.len();
    let allowed = (settings.max_leader_changes_per_partition * partitions as f64).max(MIN_FREQUENT_ELECTIONS);
    if events.leader_changes > allowed {
        let among = counted(partitions, "partition");
        let message =
            format!("Leaders changed {:.0} times in the last hour, among {among}.", events.leader_changes);
        let remedy =
            "Look for a broker that keeps losing its session: long pauses, restarts or a bad network.";
        found.push(Finding::new(Warning, Code::FrequentElections, "cluster", message, remedy));
    }
    if events.controller_changes > settings.max_controller_changes.into() {
        let message =
            format!("A controller was elected {:.0} times in the last hour.", events.controller_changes);
        let remedy = "Check the controllers for long pauses, a slow metadata disk or a bad network.";
        found.push(Finding::new(Warning, Code::FrequentControllerChanges, "cluster", message, remedy));
    }
    for (id, times) in
        events.isr_shrinks.iter().filter(|(_, times)| *times > settings.max_isr_shrinks as usize)
    {
        let message = format!("Broker {id} fell out of sync {} in the last hour.", counted(*times, "time"));
        let remedy = "Check its disk, network and pauses, and whether num.replica.fetchers is enough.";
        found.push(Finding::new(Warning, Code::FrequentIsrShrinks, format!("broker {id}"), message, remedy));
    }
}
