//! `configs` and `retention`.

use std::time::Duration;

use kastellan_model::host::{HostResult, RetentionLimit};
use kastellan_model::{BrokerId, ConfigChange, ConfigResource, Configs};

use super::{Answer, invalid};
use crate::bindings::wit::{configs, retention, types};
use crate::guest::Guest;

/// One resource's configs are about 30 kB, so this bounds an answer to a few hundred megabytes.
const MAX_TARGETS_WITH_ALL_KEYS: usize = 10_000;

fn resource(target: configs::Target) -> HostResult<ConfigResource> {
    let configs::Target { kind, name } = target;
    match kind.as_str() {
        "topic" => Ok(ConfigResource::Topic(name.into())),
        "broker" => match name.parse() {
            Ok(id) => Ok(ConfigResource::Broker(BrokerId(id))),
            Err(_) => Err(invalid(format!("{name:?} is not a broker's id"))),
        },
        "cluster" if name.is_empty() => Ok(ConfigResource::Cluster),
        "cluster" => Err(invalid(format!("the cluster's configs have no name, but {name:?} was given"))),
        _ => Err(invalid(format!("configs belong to a topic, broker or cluster, not to {kind:?}"))),
    }
}

fn entries(configs: Configs) -> Vec<configs::Entry> {
    let entries = configs.0.into_iter();
    entries
        .map(|(key, it)| configs::Entry { key, value: it.value, source: it.source.name().to_owned() })
        .collect()
}

/// The answer is built outside the guest's memory, and so needs a bound of its own.
const MAX_ENTRIES: usize = 1_000_000;

impl configs::Host for Guest {
    async fn get(
        &mut self,
        targets: Vec<configs::Target>,
        keys: Vec<String>,
    ) -> Answer<Vec<Result<Vec<configs::Entry>, types::Error>>> {
        let host = self.host()?;
        let read = async {
            if keys.is_empty() && targets.len() > MAX_TARGETS_WITH_ALL_KEYS {
                return Err(invalid(format!(
                    "name the keys to read of more than {MAX_TARGETS_WITH_ALL_KEYS} targets"
                )));
            }
            if targets.len().saturating_mul(keys.len()) > MAX_ENTRIES {
                return Err(invalid(format!("one call may read {MAX_ENTRIES} configs")));
            }
            let resources = targets.into_iter().map(resource).collect::<HostResult<Vec<_>>>()?;
            let keys: Vec<_> = keys.iter().map(String::as_str).collect();
            let answers = host.configs(&resources, &keys).await?.into_iter();
            Ok(answers.map(|answer| answer.map(entries).map_err(Into::into)).collect())
        };
        self.answer(read).await
    }

    async fn set(&mut self, target: configs::Target, changes: Vec<configs::Change>) -> Answer<()> {
        let host = self.host()?;
        let write = async {
            let mut change = ConfigChange { resource: resource(target)?, values: Default::default() };
            for configs::Change { key, value } in changes {
                if change.values.insert(key.clone(), value).is_some() {
                    return Err(invalid(format!("{key} is changed twice in one call")));
                }
            }
            host.set_configs(change).await
        };
        self.answer(write).await
    }
}

impl From<retention::Limit> for RetentionLimit {
    fn from(limit: retention::Limit) -> Self {
        Self { ms: limit.ms, bytes: limit.bytes }
    }
}

impl retention::Host for Guest {
    async fn estimate(&mut self, topic: String, limit: retention::Limit) -> Answer<Option<u64>> {
        let host = self.host()?;
        self.answer(host.estimate_retention(&topic, limit.into())).await
    }

    async fn lower(&mut self, topic: String, limit: retention::Limit, for_ms: u64) -> Answer<bool> {
        let host = self.host()?;
        self.answer(host.lower_retention(&topic, limit.into(), Duration::from_millis(for_ms))).await
    }

    async fn restore(&mut self, topic: String) -> Answer<()> {
        let host = self.host()?;
        self.answer(host.restore_retention(&topic)).await
    }
}
