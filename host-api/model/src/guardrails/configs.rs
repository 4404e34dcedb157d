//! Judges lasting config changes, which must not be a way around a grant or another guardrail.

use crate::host::{ErrorCode, HostError, HostResult};
use crate::{ConfigResource, Configs, Guardrail, Guardrails, Metadata, Topic, keys};

/// Whether a change to this key can make Kafka delete records, on a topic or as a broker's default.
pub fn deletes_data(key: &str) -> bool {
    ["retention", "cleanup.policy", "compaction.lag", "remote.storage", "remote.log"]
        .iter()
        .any(|part| key.contains(part))
}

/// Any write of `min.insync.replicas`, even of the same value, makes Kafka forget which replicas outside the ISR
/// it may still elect. Says so if a partition of the topic depends on them.
pub fn why_min_isr_is_fixed(topic: &Topic) -> Option<String> {
    let partition = topic.partitions.iter().find(|it| it.leader.is_none() || !it.eligible.is_empty())?;
    Some(format!(
        "a write of min.insync.replicas would clear the eligible leader replicas of {}-{}, which could leave it \
         offline for good",
        topic.name, partition.index
    ))
}

/// `affected` holds the partitions that the resource governs; only `min.insync.replicas` needs it.
pub fn judge_config(
    rules: &Guardrails,
    resource: &ConfigResource,
    (key, value): (&str, Option<&str>),
    current: &Configs,
    affected: &Metadata,
) -> HostResult<()> {
    let subject = format!("{key} of {resource}");
    let denied = |cause: &str| Err(HostError::new(ErrorCode::Denied, format!("{subject}: {cause}")));
    if keys::THROTTLES.contains(&key) {
        return denied("throttles are set only through the throttle interface, which undoes them");
    }
    if ["password", "secret", "jaas", "keystore", "truststore"].iter().any(|part| key.contains(part)) {
        return denied("a secret can be neither journaled nor read back, so no policy may set it");
    }
    if let ConfigResource::Topic(topic) = resource {
        if topic.starts_with(crate::OWN_TOPICS) {
            return denied("the topic is Kastellan's own");
        }
        if topic.starts_with("__") && deletes_data(key) {
            return denied("the topic is internal, and the key can delete its data");
        }
        rules.judge_topic(topic)?;
    } else if !rules.protected_topics.0.is_empty() && (deletes_data(key) || key == keys::MIN_ISR) {
        rules.refuse(Guardrail::ProtectedTopic, &subject, "protected topics may inherit it")?;
    }
    match key {
        keys::MIN_ISR => judge_min_isr(rules, resource, &subject, value, current, affected),
        "log.retention.ms"
        | "log.retention.bytes"
        | "log.cleaner.delete.retention.ms"
        | "log.cleaner.min.compaction.lag.ms" => {
            let keeps_all =
                |new: i64| new < 0 || current.number(key).is_some_and(|old| (0..=new).contains(&old));
            if value.and_then(|value| value.trim().parse().ok()).is_some_and(keeps_all) {
                return Ok(());
            }
            let cause = "it may lower the retention of every topic that inherits it, whether read or not";
            rules.refuse(Guardrail::UnreadData, &subject, cause)
        }
        keys::CLEANUP_POLICY | "log.cleanup.policy" => {
            // What a removed override uncovers is unknown, and so is what brokers have in their own files.
            let adds = |policy: &str| {
                value.is_none_or(|new| new.contains(policy))
                    && !current.value(key).is_some_and(|old| old.contains(policy))
            };
            let cause = match (adds("delete"), adds("compact")) {
                (true, _) => "retention may delete keys that compaction keeps",
                (_, true) => "compaction may delete all but the last record of each key, whether read or not",
                _ => return Ok(()),
            };
            rules.refuse(Guardrail::UnreadData, &subject, cause)
        }
        "remote.log.delete.on.disable" if value.is_some_and(is_on) && !current.is_true(key) => rules.refuse(
            Guardrail::UnreadData,
            &subject,
            "turning tiering off would then delete all remote data",
        ),
        keys::REMOTE_STORAGE if current.is_true(key) && !value.is_some_and(is_on) => {
            rules.refuse(Guardrail::UnreadData, &subject, "turning tiering off deletes all remote data")
        }
        keys::UNCLEAN_ELECTION => {
            // What a removed override uncovers is unknown, so it counts as on.
            if value.is_none_or(is_on) && !current.value(key).is_some_and(is_on) {
                rules.refuse(Guardrail::UncleanElection, &subject, "an unclean election loses data")?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn is_on(value: &str) -> bool {
    !value.trim().eq_ignore_ascii_case("false")
}

fn judge_min_isr(
    rules: &Guardrails,
    resource: &ConfigResource,
    subject: &str,
    value: Option<&str>,
    current: &Configs,
    affected: &Metadata,
) -> HostResult<()> {
    if let Some(why) = affected.topics.iter().find_map(|topic| why_min_isr_is_fixed(topic)) {
        rules.refuse(Guardrail::MinIsr, subject, why)?;
    }
    let Some(value) = value else {
        return rules.refuse(Guardrail::MinIsr, subject, "removing it may lower it");
    };
    let invalid =
        |_| HostError::new(ErrorCode::Invalid, format!("{subject}: {value:?} is not a whole number"));
    let new: i64 = value.trim().parse().map_err(invalid)?;
    let old = match current.number(keys::MIN_ISR) {
        Some(old) => old,
        // With no default set, what the brokers have in their own files is not shown.
        None if *resource == ConfigResource::Cluster => {
            return rules.refuse(Guardrail::MinIsr, subject, "it may lower what the brokers have");
        }
        None => 1,
    };
    if new < old {
        return rules.refuse(
            Guardrail::MinIsr,
            subject,
            format_args!("it would be lowered from {old} to {new}"),
        );
    }
    match affected.partitions().find(|(_, partition)| new > old && (partition.isr.len() as i64) < new) {
        Some((id, partition)) => {
            let cause =
                format!("{id} has {} in-sync replicas, and would stop taking writes", partition.isr.len());
            rules.refuse(Guardrail::MinIsr, subject, cause)
        }
        None => Ok(()),
    }
}
