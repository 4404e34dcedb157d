//! Reads and changes topic and broker configs.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::future::join_all;
use kastellan_model::keys::CORDONED_DIRS;
use kastellan_model::{
    BrokerId, ClusterError, ClusterResult, ConfigChange, ConfigEntry, ConfigResource, ConfigSource, Configs,
    Outcomes,
};
use krafka::__private::protocol::{
    AlterConfigOp, AlterableConfig, ConfigResourceType, DescribeConfigsEntry, DescribeConfigsRequest,
    DescribeConfigsResource, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource,
};
use krafka::error::ErrorCode;

use super::{BATCH, in_batches, left_out};
use crate::link::{Acl, Link, View, check, confirm};

/// A longer value can make an older controller resign.
const MOST_VALUE_BYTES: usize = i16::MAX as usize;

pub async fn read(
    link: &Link,
    resources: &[ConfigResource],
    keys: &[&str],
) -> ClusterResult<Outcomes<Configs>> {
    if resources.is_empty() {
        return Ok(Vec::new());
    }
    link.read(|view| async move {
        let view = &view;
        let reads = by_server(resources.iter()).into_iter().map(|(server, places)| async move {
            let wanted: Vec<&ConfigResource> = places.iter().map(|&at| &resources[at]).collect();
            let answers = async { describe(link, address(view, server)?, &wanted, keys).await }.await;
            (server, places, answers)
        });
        gather(resources.len(), join_all(reads.collect::<Vec<_>>()).await)
    })
    .await
}

pub async fn alter(link: &Link, changes: &[ConfigChange]) -> ClusterResult<Outcomes> {
    let mut named = HashSet::new();
    if let Some(twice) = changes.iter().find(|change| !named.insert(&change.resource)) {
        return Err(ClusterError::Refused(format!(
            "one call changes the configs of {} twice",
            twice.resource
        )));
    }
    in_batches(changes, |changes| async move {
        let view = &link.locate().await?;
        let groups = by_server(changes.iter().map(|change| &change.resource));
        let writes = groups.into_iter().map(|(server, places)| async move {
            let changes: Vec<&ConfigChange> = places.iter().map(|&at| &changes[at]).collect();
            (server, places, alter_at(link, view, server, &changes).await)
        });
        let mut written = join_all(writes.collect::<Vec<_>>()).await;
        // The brokers' own changes may have been applied, so a failure of the rest is not the whole call's.
        for (_, places, result) in &mut written {
            if let Err(error) = result {
                *result = Ok(vec![Err(error.clone()); places.len()]);
            }
        }
        gather(changes.len(), written)
    })
    .await
}

/// Only a broker itself can read or write its configs. `None` stands for any broker.
fn by_server<'a>(
    resources: impl Iterator<Item = &'a ConfigResource>,
) -> BTreeMap<Option<BrokerId>, Vec<usize>> {
    let mut servers: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (at, resource) in resources.enumerate() {
        let server = if let ConfigResource::Broker(id) = resource { Some(*id) } else { None };
        servers.entry(server).or_default().push(at);
    }
    servers
}

fn address(view: &View, server: Option<BrokerId>) -> ClusterResult<&str> {
    server.map_or(Ok(&view.home), |id| view.address(id))
}

type Served<T> = (Option<BrokerId>, Vec<usize>, ClusterResult<Outcomes<T>>);

/// Puts the servers' answers back in the call's order. One broker's silence fails only its own resource.
fn gather<T: Clone>(count: usize, served: Vec<Served<T>>) -> ClusterResult<Outcomes<T>> {
    let mut outcomes = vec![Err(left_out("a resource")); count];
    for (server, places, answers) in served {
        let answers = match answers {
            Err(error) if server.is_some() => vec![Err(error); places.len()],
            answers => answers?,
        };
        for (at, answer) in places.into_iter().zip(answers) {
            outcomes[at] = answer;
        }
    }
    Ok(outcomes)
}

fn on_wire(resource: &ConfigResource) -> (ConfigResourceType, String) {
    match resource {
        ConfigResource::Topic(name) => (ConfigResourceType::Topic, name.to_string()),
        ConfigResource::Broker(id) => (ConfigResourceType::Broker, id.to_string()),
        ConfigResource::Cluster => (ConfigResourceType::Broker, String::new()),
    }
}

/// The outcome for one resource, out of an answer that is keyed as on the wire.
fn outcome<T: Clone>(
    answers: &HashMap<(i8, String), (ErrorCode, Option<String>, T)>,
    resource: &ConfigResource,
    (verb, operation): (&str, &'static str),
) -> ClusterResult<T> {
    let (kind, name) = on_wire(resource);
    let (code, message, value) = answers.get(&(kind.to_i8(), name)).ok_or_else(|| left_out(resource))?;
    let (acl, code) = match resource {
        ConfigResource::Topic(name) if *code == ErrorCode::InvalidTopic => {
            (Acl::Topic(operation, name), ErrorCode::UnknownTopicOrPartition)
        }
        ConfigResource::Topic(name) => (Acl::Topic(operation, name), *code),
        _ => (Acl::Cluster(operation), *code),
    };
    check(code, message.as_deref(), acl, || format!("{verb} the configs of {resource}"))?;
    Ok(value.clone())
}

async fn describe(
    link: &Link,
    address: &str,
    resources: &[&ConfigResource],
    keys: &[&str],
) -> ClusterResult<Outcomes<Configs>> {
    let config_names = (!keys.is_empty()).then(|| keys.iter().map(|&key| key.to_owned()).collect());
    let has_cordon = keys.is_empty() || keys.contains(&CORDONED_DIRS);
    let mut outcomes = Vec::with_capacity(resources.len());
    for batch in resources.chunks(BATCH) {
        let mut request = DescribeConfigsRequest {
            resources: Vec::new(),
            include_synonyms: has_cordon && batch.iter().any(|it| matches!(it, ConfigResource::Broker(_))),
            include_documentation: false,
        };
        for (resource_type, resource_name) in batch.iter().copied().map(on_wire) {
            let config_names = config_names.clone();
            request.resources.push(DescribeConfigsResource { resource_type, resource_name, config_names });
        }
        let mut answers = HashMap::new();
        for result in link.send(address, &request).await?.results {
            // Kafka ignores the filter for the cluster's defaults.
            let wanted =
                result.configs.into_iter().filter(|found| keys.is_empty() || keys.contains(&&*found.name));
            let answer = (result.error_code, result.error_message, Configs(wanted.map(entry).collect()));
            answers.insert((result.resource_type.to_i8(), result.resource_name), answer);
        }
        outcomes
            .extend(batch.iter().map(|resource| outcome(&answers, resource, ("read", "DescribeConfigs"))));
    }
    Ok(outcomes)
}

fn entry(entry: DescribeConfigsEntry) -> (String, ConfigEntry) {
    let source = match entry.config_source {
        1 => ConfigSource::Topic,
        2 => ConfigSource::Broker,
        3 => ConfigSource::Cluster,
        4 => ConfigSource::Static,
        _ => ConfigSource::Default,
    };
    // A broker cannot apply a cordon on a directory that it no longer has. Only the synonyms show that it is set.
    let stored = entry.synonyms.into_iter().next().filter(|_| entry.name == CORDONED_DIRS);
    let value = stored.filter(|_| source == ConfigSource::Broker).map_or(entry.value, |it| it.value);
    (entry.name, ConfigEntry { value: value.filter(|_| !entry.is_sensitive), source })
}

async fn alter_at(
    link: &Link,
    view: &View,
    server: Option<BrokerId>,
    changes: &[&ConfigChange],
) -> ClusterResult<Outcomes> {
    let address = address(view, server)?;
    let mut request = IncrementalAlterConfigsRequest { resources: Vec::new(), validate_only: false };
    for change in changes.iter().filter(|change| fits(change).is_ok()) {
        let (resource_type, resource_name) = on_wire(&change.resource);
        let configs = change.values.iter().map(|(name, value)| AlterableConfig {
            name: name.clone(),
            config_operation: if value.is_some() { AlterConfigOp::Set } else { AlterConfigOp::Delete },
            value: value.clone(),
        });
        let configs = configs.collect();
        request.resources.push(IncrementalAlterConfigsResource { resource_type, resource_name, configs });
    }
    let mut answers = HashMap::new();
    for result in link.send(address, &request).await?.results {
        let answer = (result.error_code, result.error_message, ());
        answers.insert((result.resource_type.to_i8(), result.resource_name), answer);
    }
    let mut outcomes = Outcomes::new();
    for change in changes {
        outcomes.push(
            fits(change).and_then(|()| outcome(&answers, &change.resource, ("change", "AlterConfigs"))),
        );
    }

    let resources: &Vec<&ConfigResource> = &changes.iter().map(|change| &change.resource).collect();
    let mut keys: Vec<&str> =
        changes.iter().flat_map(|change| change.values.keys()).map(String::as_str).collect();
    keys.sort_unstable();
    keys.dedup();
    let keys = &keys;
    let witnesses = if server.is_some() { vec![address] } else { view.addresses() };
    let name = |at: usize| format!("the change to {}", resources[at]);
    confirm(witnesses, &mut outcomes, name, |address| async move {
        let mut shown = Vec::new();
        for (change, configs) in changes.iter().zip(describe(link, address, resources, keys).await?) {
            shown.push(match configs {
                Ok(configs) => shows(&configs, change),
                // Altering implies describing, so this resource was refused, or is new or deleted.
                Err(_) => false,
            });
        }
        Ok(shown)
    })
    .await;
    Ok(outcomes)
}

fn fits(change: &ConfigChange) -> ClusterResult<()> {
    for (key, value) in &change.values {
        let bytes = value.as_ref().map_or(0, String::len).max(key.len());
        if bytes > MOST_VALUE_BYTES {
            return Err(ClusterError::Refused(format!(
                "cannot set {key:.100} on {}: it takes {bytes} bytes, and Kafka allows {MOST_VALUE_BYTES}",
                change.resource
            )));
        }
    }
    Ok(())
}

fn shows(configs: &Configs, change: &ConfigChange) -> bool {
    change.values.iter().all(|(key, wanted)| {
        let own = configs.0.get(key).filter(|entry| entry.source == change.resource.own_source());
        match (wanted, own) {
            (Some(wanted), Some(entry)) => {
                entry.value.as_deref().is_none_or(|shown| same_value(shown, wanted))
            }
            (wanted, own) => wanted.is_none() && own.is_none(),
        }
    })
}

/// Kafka shows a value as it parsed it: `TRUE` as `true`, `a, b` as `a,b`, and `0.50` as `0.5`.
fn same_value(shown: &str, wanted: &str) -> bool {
    let same_item = |(a, b): (&str, &str)| match (a.parse::<i64>(), b.parse::<i64>()) {
        (Ok(a), Ok(b)) => a == b,
        _ => {
            a.eq_ignore_ascii_case(b)
                || matches!((a.parse::<f64>(), b.parse::<f64>()), (Ok(a), Ok(b)) if a == b)
        }
    };
    let (shown, wanted) = (items(shown), items(wanted));
    shown.len() == wanted.len() && shown.into_iter().zip(wanted).all(same_item)
}

/// Newer brokers also drop a list's repeated items.
fn items(list: &str) -> Vec<&str> {
    let mut seen = HashSet::new();
    list.split(',').map(str::trim).filter(|item| seen.insert(*item)).collect()
}

#[cfg(test)]
mod tests {
    use super::same_value;

    #[test]
    fn a_value_is_recognised_in_the_form_in_which_kafka_shows_it() {
        for (shown, wanted) in
            [("true", "TRUE"), ("a,b", "a, b,a"), ("0.5", "0.50"), ("1.0", "1"), ("7", " 07")]
        {
            assert!(same_value(shown, wanted), "{shown} and {wanted}");
        }
        for (shown, wanted) in [("0:1", "0:1,0:2"), ("9223372036854775807", "9223372036854775806"), ("", "1")]
        {
            assert!(!same_value(shown, wanted), "{shown} and {wanted}");
        }
    }
}
