//! Judges lasting config changes, which must not be a way around a grant or another guardrail.

use crate::host::{ErrorCode, HostError, HostResult};
use crate::{ConfigResource, Configs, Guardrail, Guardrails, Metadata, keys};

/// Whether a change to this key can make Kafka delete records, on a topic or as a broker's default.
pub fn deletes_data(key: &str) -> bool {
    ["retention", "cleanup.policy", "compaction.lag", "remote.storage", "remote.log"]
        .iter()
        .any(|part| key.contains(part))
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
        if topic.starts_with("__kastellan") {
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
        "log.retention.ms" | "log.retention.bytes" => {
            let keeps_all =
                |new: i64| new < 0 || current.number(key).is_some_and(|old| (0..=new).contains(&old));
            if value.and_then(|value| value.trim().parse().ok()).is_some_and(keeps_all) {
                return Ok(());
            }
            let cause = "it may lower the retention of every topic that inherits it, whether read or not";
            rules.refuse(Guardrail::UnreadData, &subject, cause)
        }
        keys::CLEANUP_POLICY | "log.cleanup.policy" => {
            let deletes = |policy: Option<&str>| policy.is_none_or(|policy| policy.contains("delete"));
            if deletes(value) && !deletes(current.value(key)) {
                rules.refuse(
                    Guardrail::UnreadData,
                    &subject,
                    "retention would delete keys that compaction keeps",
                )?;
            }
            Ok(())
        }
        keys::UNCLEAN_ELECTION => {
            let is_on = |value: &str| !value.trim().eq_ignore_ascii_case("false");
            // What a removed override uncovers is unknown, so it counts as on.
            if value.is_none_or(is_on) && !current.value(key).is_some_and(is_on) {
                rules.refuse(Guardrail::UncleanElection, &subject, "an unclean election loses data")?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn judge_min_isr(
    rules: &Guardrails,
    resource: &ConfigResource,
    subject: &str,
    value: Option<&str>,
    current: &Configs,
    affected: &Metadata,
) -> HostResult<()> {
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
