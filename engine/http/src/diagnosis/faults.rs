//! The words and the remedies for each way in which brokers can be in trouble.

use kastellan_input::text::count;
use kastellan_model::some_of;
use kastellan_records::{Finding, Severity};
use kastellan_runtime::broker_of;
use kastellan_sampler::{Cause, Fault, NO_BROKER, PartitionState};

use super::{FindingGroup, Harm, Remedy, TOPIC_CODES};

/// The subject of the finding that counts the topics which have none of their own.
pub(super) const OTHER_TOPICS: &str = "others";

pub(super) fn explains(fault: &Fault, finding: &Finding) -> bool {
    let (code, subject) = (finding.code.as_str(), finding.subject.as_str());
    if TOPIC_CODES.contains(&code) {
        return match subject.strip_prefix("topic ") {
            Some(topic) => fault.topics.contains(topic),
            None => subject == OTHER_TOPICS && !fault.topics.is_empty(),
        };
    }
    let is_away = matches!(fault.cause, Cause::Down | Cause::Silent | Cause::Restart | Cause::Retired);
    let is_symptom = match code {
        "broker-down" | "silent-broker" | "slow-broker" => is_away,
        // While a broker is down, its failed disk is news of its own: starting the broker will not mend it.
        "failed-log-dir" => fault.cause == Cause::FailedDisk,
        _ => false,
    };
    is_symptom && fault.brokers.iter().any(|broker| Some(broker.id) == broker_of(subject))
}

/// `worst` is the most severe finding that the fault explains.
pub(super) fn describe(fault: &Fault, worst: Option<&Finding>, can_restart: bool) -> FindingGroup {
    // A silent broker holds up the next sample, so the health watch is the first to know what has become of it.
    let news = worst.filter(|_| fault.cause == Cause::Silent);
    let (id, title) = title(fault);
    let is_broken = fault.partitions.offline > 0 || fault.partitions.under_min_isr > Some(0);
    let severity = match fault.cause {
        _ if is_broken => Severity::Critical,
        Cause::FailedDisk => Severity::Critical,
        Cause::Restart | Cause::Retired | Cause::Empty => Severity::Info,
        _ => Severity::Warning,
    };
    let offers = match fault.cause {
        Cause::Down => vec![(Remedy::Restart, can_restart), (Remedy::Drain, fault.is_replaceable)],
        Cause::Silent => vec![(Remedy::Restart, can_restart)],
        Cause::FailedDisk => vec![(Remedy::ReplaceLostReplicas, fault.is_replaceable)],
        Cause::Retired => vec![(Remedy::Forget, true)],
        Cause::Empty => vec![(Remedy::Rebalance, true)],
        Cause::Behind | Cause::NoBroker | Cause::Restart => Vec::new(),
    };
    FindingGroup {
        // These make the cluster degraded, so the page must say why.
        urgent: fault.cause != Cause::Empty,
        detail: detail(fault, news),
        since: fault.brokers.iter().filter_map(|broker| broker.down_since).min(),
        brokers: fault.brokers.iter().map(|broker| broker.id).collect(),
        harms: harms(fault),
        remedies: offers.into_iter().filter_map(|(remedy, applies)| applies.then_some(remedy)).collect(),
        ..FindingGroup::new(id, news.map_or(severity, |it| it.severity.max(severity)), title, advice(fault))
    }
}

/// With the group's id.
fn title(fault: &Fault) -> (&'static str, String) {
    let ids = some_of(fault.brokers.iter().map(|broker| broker.id));
    let say = |one: &str, many: &str| match fault.brokers.len() {
        1 => format!("Broker {ids} {one}"),
        _ => format!("Brokers {ids} {many}"),
    };
    match fault.cause {
        Cause::Down => ("down", say("is down", "are down")),
        Cause::Silent => ("silent", say("does not answer", "do not answer")),
        Cause::FailedDisk => ("failed-disk", say("has a failed disk", "have failed disks")),
        Cause::Behind => ("behind", say("has replicas out of sync", "have replicas out of sync")),
        Cause::NoBroker => {
            ("partitions", "Some partitions fail, though no replica is out of sync".to_owned())
        }
        Cause::Restart => ("restart", say("is being restarted", "are being restarted")),
        Cause::Retired => {
            ("retired", say("is down, and holds no replicas", "are down, and hold no replicas"))
        }
        Cause::Empty => ("empty", say("holds no replicas", "hold no replicas")),
    }
}

fn detail(fault: &Fault, news: Option<&Finding>) -> Option<String> {
    let mut sentences = Vec::new();
    if fault.cause == Cause::Silent {
        let led: usize = fault.brokers.iter().map(|broker| broker.leaders).sum();
        let (them, lead) = if fault.brokers.len() == 1 { ("it", "it led") } else { ("them", "they led") };
        sentences.push(format!(
            "In the last sample, Kafka still counted {them} as alive, and {lead} {}. Clients may be waiting.",
            count(led, "partition")
        ));
    }
    sentences.extend(news.map(|finding| format!("Also reported: {}", finding.message)));
    let failed = fault.brokers.iter().flat_map(|it| it.failed_dirs().map(|dir| (&dir.path, it.id)));
    let failed: Vec<_> = failed.map(|(path, id)| format!("{path} of broker {id}")).collect();
    match failed.len() {
        0 => {}
        1 => sentences.push(format!("Log directory {} has failed.", failed[0])),
        _ => sentences.push(format!("These log directories have failed: {}.", some_of(&failed))),
    }
    if fault.partitions.under_min_isr.is_none() {
        sentences.push(
            "Kastellan cannot read min.insync.replicas, so it cannot tell whether writes fail.".to_owned(),
        );
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn harms(fault: &Fault) -> Vec<Harm> {
    let ids: Vec<String> = fault.brokers.iter().map(|broker| broker.id.to_string()).collect();
    let missing = if ids.is_empty() { NO_BROKER.to_owned() } else { ids.join(",") };
    let counts = [
        (PartitionState::Offline, Some(fault.partitions.offline)),
        (PartitionState::UnderMinIsr, fault.partitions.under_min_isr),
        (PartitionState::AtRisk, fault.partitions.at_risk),
        (PartitionState::UnderReplicated, Some(fault.partitions.under_replicated)),
    ];
    let harm = |(only, count): (_, Option<usize>)| {
        Some(Harm { only, missing: Some(missing.clone()), partitions: count.filter(|&count| count > 0)? })
    };
    counts.into_iter().filter_map(harm).collect()
}

fn advice(fault: &Fault) -> String {
    let (brokers, they_are, their) = match fault.brokers.len() {
        1 => ("the broker", "it is", "its"),
        _ => ("the brokers", "they are", "their"),
    };
    let has_offline = fault.partitions.offline > 0;
    match fault.cause {
        Cause::Down if has_offline => format!(
            "Start {brokers} again, and do not wipe {their} disks: the offline partitions have no in-sync copy \
             anywhere else."
        ),
        Cause::Down if fault.is_replaceable => {
            format!("Start {brokers} again. If {they_are} gone for good, move {their} replicas to other brokers.")
        }
        Cause::Down => format!("Start {brokers} again. No other broker is free to take {their} replicas."),
        Cause::Silent => format!(
            "Check {brokers} for a crash, a hang or a long garbage collection, and check the network from Kastellan."
        ),
        Cause::FailedDisk if has_offline => {
            "Repair the disk and do not wipe it: the offline partitions have no in-sync copy anywhere else. Then \
             restart the broker."
                .to_owned()
        }
        Cause::FailedDisk if fault.is_replaceable => {
            "Copy the lost replicas to other brokers. Or replace the disk, and restart the broker.".to_owned()
        }
        Cause::FailedDisk => "Replace the disk, and restart the broker.".to_owned(),
        Cause::Behind => format!(
            "After a restart, wait for {brokers} to catch up. Otherwise look for a slow disk, a bad network or a \
             leftover replication throttle."
        ),
        Cause::NoBroker if has_offline => {
            "Kafka may be electing leaders. If this lasts, read the active controller's log.".to_owned()
        }
        Cause::NoBroker => {
            "A reassignment is adding replicas, and Kafka already requires them to be in sync. Raise its throttle, \
             or cancel it."
                .to_owned()
        }
        Cause::Restart => "Wait for the run that is doing the restart. Do not stop another broker meanwhile.".to_owned(),
        Cause::Retired => format!("If {they_are} gone for good, let Kastellan forget {brokers}."),
        Cause::Empty => format!("If {they_are} new, rebalance the cluster to give {brokers} {their} share of the data."),
    }
}
