//! The checks, each a pure function of what was read.

use std::collections::BTreeSet;

use kastellan_sdk::configs::Configs;
use kastellan_sdk::run::Severity::{Critical, Info, Warning};
use kastellan_sdk::{BrokerId, Partition, Topic};

use crate::cluster::{
    CORDONED_DIRS, Cluster, LOG_DIRS, MIN_ISR, THROTTLED_RATES, THROTTLED_REPLICAS, UNCLEAN_ELECTION,
};
use crate::finding::{CLUSTER, Code, Finding, broker_subject, brokers_named, counted, named, topic_subject};
use crate::gaps::Gaps;
use crate::settings::Settings;

/// In a small cluster, a few elections are a high rate for each partition and still no trouble.
const MIN_FREQUENT_ELECTIONS: f64 = 10.0;

pub fn no_controller() -> Finding {
    let message = "The cluster has no active controller, so no partition can get a new leader.";
    let remedy = "Start the controllers that are down, and read their logs. Kafka needs a majority of them.";
    Finding::new(Code::NoController, CLUSTER, Critical, message, remedy)
}

/// Adds to `gaps` the checks that it has to skip.
pub fn all(cluster: &Cluster, settings: &Settings, gaps: &mut Gaps) -> Vec<Finding> {
    let mut found = Vec::from_iter(cluster.has_no_controller().then(no_controller));
    brokers(cluster, &mut found);
    log_dirs(cluster, &mut found);
    found.extend(cluster.broker_configs.iter().filter_map(|(&id, it)| stale_cordon(id?, it.as_ref().ok()?)));
    let is_judged = settings.judged_topics();
    found.extend(hidden_topics(cluster, &is_judged));
    let all_racks: BTreeSet<&str> =
        cluster.brokers.iter().filter_map(|broker| broker.rack.as_deref()).collect();
    for topic in cluster.topics() {
        availability(cluster, topic, &mut found);
        if is_judged(topic.name()) {
            durability(cluster, topic, settings, &mut found);
            found.extend(racks(cluster, topic, all_racks.len(), gaps));
        }
    }
    throttles(cluster, &mut found, gaps);
    churn(cluster, settings, &mut found);
    found.retain(|finding| !settings.ignore.contains(&finding.code));
    found
}

fn subject(topic: Topic<'_>) -> String {
    topic_subject(topic.name())
}

/// `Topic orders has 2 partitions offline (0, 3)`.
fn has(topic: Topic<'_>, partitions: &[Partition<'_>], state: &str) -> String {
    let numbers = named(partitions.iter().map(|partition| partition.number()));
    format!("Topic {} has {} {state} ({numbers})", topic.name(), counted(partitions.len(), "partition"))
}

fn brokers(cluster: &Cluster, found: &mut Vec<Finding>) {
    let some_have_racks = cluster.brokers.iter().any(|broker| broker.rack.is_some());
    for broker in &cluster.brokers {
        let (id, subject) = (broker.id, broker_subject(Some(broker.id)));
        if !broker.alive {
            let replicas = cluster.layout.columns().replicas.iter().filter(|&&replica| replica == id).count();
            let some_hidden = !cluster.hidden_topics().is_empty();
            let (severity, remedy) = match replicas {
                0 if some_hidden => (
                    Warning,
                    format!("Start broker {id} again. It may hold replicas of topics that ACLs hide."),
                ),
                0 => (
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
            let of = if some_hidden { " of the topics that Kastellan can see" } else { "" };
            let message = format!("Broker {id} is down. It holds {}{of}.", counted(replicas, "replica"));
            found.push(Finding::new(Code::BrokerDown, subject, severity, message, remedy));
        } else if some_have_racks && broker.rack.is_none() {
            let message = format!(
                "Broker {id} has no rack, but other brokers do. Its replicas cannot be spread over racks."
            );
            found.push(Finding::new(
                Code::NoRack,
                subject,
                Warning,
                message,
                "Set broker.rack in the broker's config, and restart the broker.",
            ));
        }
    }
}

fn log_dirs(cluster: &Cluster, found: &mut Vec<Finding>) {
    for dir in cluster.disks.iter().flat_map(|disks| &disks.failed) {
        let (id, path) = (dir.broker, &dir.path);
        let is_lost_there = |it: &Partition<'_>| it.replicas().contains(&id) && cluster.is_lost(*it, id);
        let lost: Vec<Partition<'_>> = cluster.layout.partitions().filter(is_lost_there).collect();
        let sole: Vec<_> = lost.iter().filter(|&&it| cluster.in_sync(it).next().is_none()).collect();
        let which = if lost.is_empty() { String::new() } else { format!(": {}", named(lost.iter())) };
        let message = format!(
            "The log directory {path} of broker {id} has failed, and the broker has lost {}{which}.",
            counted(lost.len(), "replica")
        );
        let remedy = if sole.is_empty() {
            format!(
                "Copy the lost replicas to other brokers with `kastellan run rebalance --set heal_only=true`. Or \
                 replace the disk, and restart the broker once `kastellan brokers safe-to-stop {id}` says it is safe."
            )
        } else {
            format!(
                "Do not wipe the disk: no other replica of {} is in sync. Repair the disk, and restart the broker.",
                named(sole.iter())
            )
        };
        found.push(Finding::new(
            Code::FailedLogDir,
            format!("broker {id}:{path}"),
            Critical,
            message,
            remedy,
        ));
    }
}

fn stale_cordon(id: BrokerId, configs: &Configs) -> Option<Finding> {
    let paths = |key| Some(configs.value(key)?.split(',').map(str::trim).filter(|path| !path.is_empty()));
    let own: Vec<_> = paths(LOG_DIRS)?.collect();
    let stale = paths(CORDONED_DIRS)?.find(|path| *path != "*" && !own.contains(path))?;
    let message = format!(
        "Broker {id} ignores its dynamic configs and refuses throttles. The cause is that its {CORDONED_DIRS} \
         names {stale}, which is not in its {LOG_DIRS}."
    );
    let remedy =
        format!("Run `kastellan brokers restore {id}`. That also ends any cordon or demotion of the broker.");
    Some(Finding::new(Code::StaleCordon, broker_subject(Some(id)), Warning, message, remedy))
}

fn hidden_topics(cluster: &Cluster, is_judged: impl Fn(&str) -> bool) -> Option<Finding> {
    let hidden: Vec<&str> = cluster.hidden_topics().into_iter().filter(|name| is_judged(name)).collect();
    (!hidden.is_empty()).then(|| {
        let (count, names) = (counted(hidden.len(), "topic"), named(hidden.iter()));
        let message = format!(
            "ACLs hide {count} from Kastellan ({names}). It can neither check nor move a hidden topic."
        );
        let remedy = "Give Kastellan's user the ACLs Describe and DescribeConfigs on every topic.";
        Finding::new(Code::HiddenTopics, CLUSTER, Warning, message, remedy)
    })
}

/// Each partition is reported under the gravest of the three codes alone.
fn availability(cluster: &Cluster, topic: Topic<'_>, found: &mut Vec<Finding>) {
    let min_isr = cluster.min_isr(topic).unwrap_or(1);
    let (mut offline, mut under_min, mut under) = (Vec::new(), Vec::new(), Vec::new());
    for partition in topic.partitions() {
        let in_sync = cluster.in_sync(partition).count();
        if partition.leader().is_none() || in_sync == 0 {
            offline.push(partition);
        } else if in_sync < partition.effective_min_isr(min_isr) {
            under_min.push(partition);
        } else if cluster.out_of_sync(partition).next().is_some() {
            under.push(partition);
        }
    }
    if !offline.is_empty() {
        let message = format!("{}, so reads and writes fail there.", has(topic, &offline, "offline"));
        let remedy = format!(
            "Bring back {} without losing any data on disk. Until then, do not set {MIN_ISR}: Kafka would \
             forget which replicas are safe to elect. An unclean leader election would lose records.",
            brokers_named(offline.iter().flat_map(|&partition| may_lead(partition)))
        );
        found.push(Finding::new(Code::Offline, subject(topic), Critical, message, remedy));
    }
    let lagging = [
        (Critical, Code::UnderMinIsr, "under min ISR", ", so writes with acks=all fail there", under_min),
        (Warning, Code::UnderReplicated, "with a replica out of sync", "", under),
    ];
    for (severity, code, state, effect, partitions) in lagging.into_iter().filter(|(.., all)| !all.is_empty())
    {
        let behind: Vec<_> =
            partitions.iter().flat_map(|&partition| cluster.out_of_sync(partition)).collect();
        let message = format!("{}{effect}.", has(topic, &partitions, state));
        let remedy = if behind.is_empty() {
            "A reassignment is adding replicas, and Kafka already requires them to be in sync. Raise its throttle, \
             or cancel it."
                .to_owned()
        } else {
            format!(
                "Check {} for an outage, a failed or slow disk, or a leftover replication throttle.",
                brokers_named(behind)
            )
        };
        found.push(Finding::new(code, subject(topic), severity, message, remedy));
    }
}

/// The replicas that can end an outage with no loss. If Kafka names none, any may be the best.
fn may_lead(partition: Partition<'_>) -> Vec<BrokerId> {
    let known: Vec<BrokerId> = partition.isr().chain(partition.eligible()).collect();
    if known.is_empty() { partition.originals().collect() } else { known }
}

fn durability(cluster: &Cluster, topic: Topic<'_>, settings: &Settings, found: &mut Vec<Finding>) {
    let Some(factor) = topic.partitions().map(|partition| partition.target().count()).min() else { return };
    let name = topic.name();
    let mut report = |severity, code, message: String, remedy: String| {
        found.push(Finding::new(code, subject(topic), severity, message, remedy));
    };
    // A run keeps the partitions writable while they move. Kafka's own tool, given the same plan, does not.
    let raise_factor = |to: usize| {
        let missing = to.saturating_sub(cluster.brokers.iter().filter(|broker| broker.alive).count());
        let first = if missing > 0 {
            format!("Add {}, then", counted(missing, "broker"))
        } else {
            "To add replicas,".into()
        };
        let pattern = name.replace('.', "[.]");
        format!(
            "{first} run `kastellan run rebalance --set 'topics={pattern}' --set replication_factor={to}`."
        )
    };
    // Any write of it clears the eligible leader replicas, which only a partition that is out of sync needs.
    let set_min_isr = |when: &str, to: usize| {
        format!("{when} all of its replicas are in sync, set {MIN_ISR}={to} on the topic.")
    };
    let wanted = settings.min_replication_factor;
    if factor < wanted {
        let message =
            format!("Topic {name} has a replication factor of {factor}. It should be at least {wanted}.");
        report(Warning, Code::LowReplicationFactor, message, raise_factor(wanted));
    }
    if let Some(configured) = cluster.min_isr(topic) {
        let (effective, wanted) = (configured.min(factor), settings.min_insync_replicas);
        let has = format!("Topic {name} has {MIN_ISR}={configured} and {}", counted(factor, "replica"));
        if effective == factor && factor > 1 {
            let message = format!("{has}, so stopping any one of its brokers stops writes with acks=all.");
            let remedy =
                if factor > wanted { set_min_isr("While", factor - 1) } else { raise_factor(configured + 1) };
            report(Warning, Code::NoIsrSlack, message, remedy);
        } else if effective < wanted {
            let message = format!(
                "{has}, so Kafka may acknowledge a write with acks=all that is on only {}.",
                counted(effective, "broker")
            );
            let more_replicas = raise_factor(wanted.max(configured) + 1);
            let remedy = match (factor > wanted, configured < wanted) {
                (true, _) => set_min_isr("While", wanted),
                (false, true) => format!("{more_replicas} {}", set_min_isr("Later, while", wanted)),
                (false, false) => more_replicas,
            };
            report(Warning, Code::LowMinIsr, message, remedy);
        }
    }
    let unclean = cluster.configs(topic).and_then(|configs| configs.value(UNCLEAN_ELECTION));
    if unclean.is_some_and(|on| on.trim().eq_ignore_ascii_case("true")) {
        let message =
            format!("Topic {name} allows unclean leader elections, which can lose acknowledged records.");
        report(
            Warning,
            Code::UncleanElection,
            message,
            format!("Set {UNCLEAN_ELECTION}=false on the topic."),
        );
    }
}

fn racks(cluster: &Cluster, topic: Topic<'_>, all_racks: usize, gaps: &mut Gaps) -> Option<Finding> {
    let (mut racks, mut skipped) = (Vec::new(), false);
    let crowded = topic.partitions().filter(|partition| {
        racks.clear();
        for id in partition.target() {
            let Some(rack) = cluster.broker(id).and_then(|broker| broker.rack.as_deref()) else {
                skipped = true;
                return false;
            };
            if !racks.contains(&rack) {
                racks.push(rack);
            }
        }
        racks.len() < partition.target().count().min(all_racks)
    });
    let crowded: Vec<Partition<'_>> = crowded.collect();
    if skipped && all_racks > 0 {
        gaps.skip(&[Code::RackViolation], Some(&subject(topic)));
    }
    (!crowded.is_empty()).then(|| {
        let message = format!(
            "{}, so the loss of one rack takes more replicas than it needs to.",
            has(topic, &crowded, "with several replicas in one rack")
        );
        let remedy = "Spread the replicas over the racks with `kastellan run rebalance`.";
        Finding::new(Code::RackViolation, subject(topic), Warning, message, remedy)
    })
}

fn throttles(cluster: &Cluster, found: &mut Vec<Finding>, gaps: &mut Gaps) {
    let moving: Vec<Partition<'_>> =
        cluster.layout.partitions().filter(|partition| partition.is_moving()).collect();
    let busy_topics: BTreeSet<usize> = moving.iter().map(|partition| partition.topic().index()).collect();
    let mut report = |subject: String, entity: String, keys: Vec<&str>, in_use: bool| {
        if !keys.is_empty() && in_use {
            // Whether it is a leftover shows only once the moves have ended.
            gaps.skip(&[Code::LeftoverThrottle], Some(&subject));
        } else if !keys.is_empty() {
            let message = format!(
                "A replication throttle is set on {subject}, but no reassignment needs it. It slows down replicas \
                 that catch up after a restart."
            );
            let remedy = format!(
                "If `kastellan leases list` shows it, Kastellan will remove it. Otherwise run \
                 `kafka-configs --alter {entity} --delete-config {}`.",
                keys.join(",")
            );
            found.push(Finding::new(Code::LeftoverThrottle, subject, Warning, message, remedy));
        }
    };
    // A mover sets its rates on every broker of its plan, and reaches some of them only later.
    for (&id, configs) in &cluster.broker_configs {
        let Ok(configs) = configs else { continue };
        let (source, entity) = match id {
            Some(id) => ("broker", format!("--entity-type brokers --entity-name {id}")),
            None => ("cluster", "--entity-type brokers --entity-default".to_owned()),
        };
        report(broker_subject(id), entity, set_at(source, configs, THROTTLED_RATES), !moving.is_empty());
    }
    for topic in cluster.layout.topics() {
        let Some(configs) = cluster.configs(topic) else { continue };
        let entity = format!("--entity-type topics --entity-name {}", topic.name());
        let keys = set_at("topic", configs, THROTTLED_REPLICAS);
        report(subject(topic), entity, keys, busy_topics.contains(&topic.index()));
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
    let Some(events) = &cluster.last_hour else { return };
    let partitions = cluster.layout.len();
    let allowed = (settings.max_leader_changes_per_partition * partitions as f64).max(MIN_FREQUENT_ELECTIONS);
    if events.leader_changes > allowed {
        let among = counted(partitions, "partition");
        let message = format!(
            "Partition leaders changed {:.0} times in the last hour, in a cluster of {among}.",
            events.leader_changes
        );
        let remedy =
            "Look for a broker that keeps restarting, has long garbage collections, or loses its network.";
        found.push(Finding::new(Code::FrequentElections, CLUSTER, Warning, message, remedy));
    }
    if events.controller_changes > settings.max_controller_changes.into() {
        let message =
            format!("The controllers held {:.0} elections in the last hour.", events.controller_changes);
        let remedy =
            "Check the controllers for long garbage collections, a slow metadata disk or a bad network.";
        found.push(Finding::new(Code::FrequentControllerChanges, CLUSTER, Warning, message, remedy));
    }
    for (id, times) in
        events.isr_shrinks.iter().filter(|(_, times)| *times > settings.max_isr_shrinks as usize)
    {
        let message = format!(
            "Replicas on broker {id} dropped out of the ISR {} in the last hour.",
            counted(*times, "time")
        );
        let remedy = "Check the broker's disks, network and garbage collection. It may need more num.replica.fetchers.";
        found.push(Finding::new(Code::FrequentIsrShrinks, format!("broker {id}"), Warning, message, remedy));
    }
}
