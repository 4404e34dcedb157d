//! Reads and writes configs and quotas alike, as the values that are set on a resource itself.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_model::{
    Cluster, ClusterError, ClusterResult, ClusterWriter, ConfigChange, ConfigResource, Metadata, Outcomes,
    Quota, QuotaChange,
};
use kastellan_records::{Resource, Setting};

use crate::gate::each;

/// `None` where the value is inherited.
pub(crate) type Values = BTreeMap<Setting, ClusterResult<Option<String>>>;

/// A snapshot that was written without quotas has none to change.
pub(crate) async fn all_quotas(kafka: &dyn Cluster) -> ClusterResult<Vec<Quota>> {
    match kafka.quotas().await {
        Err(ClusterError::Unknown(_)) => Ok(Vec::new()),
        answer => answer,
    }
}

pub(crate) async fn read<'a>(
    kafka: &dyn Cluster,
    brokers: &Metadata,
    settings: impl Iterator<Item = &'a Setting>,
) -> ClusterResult<Values> {
    let mut values = Values::new();
    let mut by_resource: BTreeMap<&ConfigResource, Vec<&Setting>> = BTreeMap::new();
    let mut quotas = Vec::new();
    for setting in settings {
        match &setting.resource {
            Resource::Config(ConfigResource::Broker(broker)) if !brokers.is_alive(*broker) => {
                values.insert(
                    setting.clone(),
                    Err(ClusterError::Unreachable(format!("broker {broker} is down"))),
                );
            }
            Resource::Config(resource) => by_resource.entry(resource).or_default().push(setting),
            Resource::Quota(entity) => quotas.push((entity, setting)),
        }
    }
    if !by_resource.is_empty() {
        let keys: BTreeSet<&str> =
            by_resource.values().flatten().map(|setting| setting.key.as_str()).collect();
        let resources: Vec<ConfigResource> = by_resource.keys().map(|&resource| resource.clone()).collect();
        let answers = kafka.configs(&resources, &Vec::from_iter(keys)).await?;
        for ((resource, settings), answer) in by_resource.into_iter().zip(answers) {
            for setting in settings {
                let value = answer
                    .as_ref()
                    .map(|configs| configs.overridden(resource, &setting.key).map(str::to_owned));
                values.insert(setting.clone(), value.map_err(Clone::clone));
            }
        }
    }
    if !quotas.is_empty() {
        let current = all_quotas(kafka).await?;
        let current: BTreeMap<_, _> =
            current.iter().map(|quota| ((&quota.entity, &quota.key), quota.value)).collect();
        for (entity, setting) in quotas {
            values.insert(setting.clone(), Ok(current.get(&(entity, &setting.key)).map(f64::to_string)));
        }
    }
    Ok(values)
}

/// One outcome for each change; those to one resource's configs stand or fall together.
pub(crate) async fn write(kafka: &dyn ClusterWriter, changes: &[(Setting, Option<String>)]) -> Outcomes {
    let mut configs: BTreeMap<&ConfigResource, Vec<usize>> = BTreeMap::new();
    let (mut quota_places, mut quotas) = (Vec::new(), Vec::new());
    for (at, (setting, value)) in changes.iter().enumerate() {
        match &setting.resource {
            Resource::Config(resource) => configs.entry(resource).or_default().push(at),
            Resource::Quota(entity) => {
                let value = value.as_deref().and_then(|value| value.parse().ok());
                quota_places.push(at);
                quotas.push(QuotaChange { entity: entity.clone(), key: setting.key.clone(), value });
            }
        }
    }
    let mut outcomes: Outcomes = vec![Ok(()); changes.len()];
    if !configs.is_empty() {
        let change = |(&resource, places): (&&ConfigResource, &Vec<usize>)| ConfigChange {
            resource: resource.clone(),
            values: places.iter().map(|&at| (changes[at].0.key.clone(), changes[at].1.clone())).collect(),
        };
        let request: Vec<ConfigChange> = configs.iter().map(change).collect();
        for (places, outcome) in
            configs.values().zip(each(kafka.alter_configs(&request).await, request.len()))
        {
            places.iter().for_each(|&at| outcomes[at] = outcome.clone());
        }
    }
    if !quotas.is_empty() {
        for (at, outcome) in
            quota_places.into_iter().zip(each(kafka.alter_quotas(&quotas).await, quotas.len()))
        {
            outcomes[at] = outcome;
        }
    }
    outcomes
}
