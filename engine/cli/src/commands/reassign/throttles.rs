//! Clears the throttles that Kafka's own `--execute` leaves behind. A run of Kastellan's leaves none.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use kastellan_model::{ClusterError, ClusterWriter, ConfigChange, ConfigResource, Scope, keys};

use super::files::Plan;
use super::{join, plural, say};
use crate::output;
use crate::target::Target;

/// Gives false, and changes nothing, while any move is running.
pub async fn clear_if_idle(
    target: &Target,
    cluster: &dyn ClusterWriter,
    plan: &Plan,
) -> anyhow::Result<bool> {
    let metadata = cluster.metadata(Scope::Moving).await?;
    if metadata.partitions().next().is_some() {
        return Ok(false);
    }
    let (live, dead): (Vec<_>, Vec<_>) = metadata.brokers.iter().partition(|broker| broker.alive);
    let brokers: Vec<_> = live.iter().map(|broker| broker.id).collect();
    let (s, ids) = (plural(brokers.len()), join(&brokers, ","));
    say(target, format_args!("Clearing broker-level throttles on broker{s} {ids}"))?;
    clear(cluster, brokers.into_iter().map(ConfigResource::Broker).collect()).await?;
    for broker in dead {
        output::note(format_args!(
            "broker {} is down and keeps any throttle; verify again when it is back",
            broker.id
        ));
    }

    let topics: BTreeSet<_> = plan.keys().map(|id| id.topic.clone()).collect();
    let (s, names) = (plural(topics.len()), join(&topics, ","));
    say(target, format_args!("Clearing topic-level throttles on topic{s} {names}"))?;
    clear(cluster, topics.into_iter().map(ConfigResource::Topic).collect()).await?;
    Ok(true)
}

/// Names each value that it removes, since no journal keeps them.
async fn clear(cluster: &dyn ClusterWriter, resources: Vec<ConfigResource>) -> anyhow::Result<()> {
    let mut changes = Vec::new();
    let configs = cluster.configs(&resources, &keys::THROTTLES).await?;
    for (resource, configs) in resources.into_iter().zip(configs) {
        let configs = match configs {
            Err(ClusterError::NotFound(_)) => continue,
            configs => configs.with_context(|| format!("cannot read the throttles of {resource}"))?,
        };
        let mut values = BTreeMap::new();
        for key in keys::THROTTLES {
            if let Some(value) = configs.overridden(&resource, key) {
                output::note(format_args!("{resource}: removing {key}={}", output::one_line(value)));
                values.insert(key.to_owned(), None);
            }
        }
        changes.extend((!values.is_empty()).then_some(ConfigChange { resource, values }));
    }
    for (change, outcome) in changes.iter().zip(cluster.alter_configs(&changes).await?) {
        outcome.with_context(|| format!("cannot clear the throttles of {}", change.resource))?;
    }
    Ok(())
}
