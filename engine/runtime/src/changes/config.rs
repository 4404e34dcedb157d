//! Lasting config changes.

use async_trait::async_trait;
use kastellan_model::guardrails::{deletes_data, judge_config};
use kastellan_model::host::{ErrorCode, HostError, HostResult, RetentionLimit};
use kastellan_model::{
    ClusterResult, ConfigChange, ConfigResource, Configs, GrantKind, Guardrail, Outcomes, Scope, TopicName,
    keys,
};
use kastellan_records::{Action, ActionKind, Resource, Setting, Target};

use super::trim::{refuse_unread, topic_named};
use super::{invalid, values};
use crate::clusters::ManagedCluster;
use crate::gate::{self, Change, Entry, Gate, Need, Request, Sight, Stop, Verdict, Wire};
use crate::runs::ActiveRun;
use crate::trim::{Bias, Logs};
use crate::{Runner, settings};

const VALUE_BYTES: usize = 32_767;

/// With no `keys`, all of them.
pub(super) async fn configs_of(
    cluster: &ManagedCluster,
    resource: &ConfigResource,
    keys: &[&str],
) -> HostResult<Configs> {
    let mut answers = cluster.kafka()?.configs(std::slice::from_ref(resource), keys).await?;
    Ok(answers.pop().transpose()?.unwrap_or_default())
}

#[async_trait]
impl Request for ConfigChange {
    type Change = SetConfig;

    fn needs(&self) -> Vec<Need<'_>> {
        let need = |kind| match &self.resource {
            ConfigResource::Topic(topic) => Need::Topic(kind, topic),
            _ => Need::Everywhere(kind),
        };
        let deleting = self.values.keys().any(|key| deletes_data(key)).then_some(GrantKind::Retention);
        [GrantKind::Configs].into_iter().chain(deleting).map(need).collect()
    }

    fn check(&self, _: &ActiveRun) -> HostResult<bool> {
        for (key, value) in &self.values {
            // The guardrails go by the key's exact text, so no other spelling may reach Kafka.
            let plain = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || b"._-".contains(&it);
            if key.is_empty() || !key.bytes().all(plain) {
                return Err(invalid(format!("{key:?} is not a config key")));
            }
            if value.as_ref().is_some_and(|it| it.len() > VALUE_BYTES || it.contains(char::is_control)) {
                return Err(invalid(format!("the value for {key} is too long, or is not printable text")));
            }
        }
        Ok(true)
    }

    async fn judge(&mut self, gate: &Gate<'_>, run: &ActiveRun) -> HostResult<Verdict<SetConfig>> {
        let (resource, mut values) = (&self.resource, std::mem::take(&mut self.values));
        let current = configs_of(gate.cluster, resource, &[]).await?;
        values.retain(|key, value| {
            current.overridden(resource, key) != value.as_deref() || keys::THROTTLES.contains(&&**key)
        });
        let scope = match resource {
            _ if !values.contains_key(keys::MIN_ISR) => Scope::Nothing,
            ConfigResource::Topic(topic) => Scope::Topics(std::slice::from_ref(topic)),
            _ => Scope::All,
        };
        let (affected, rules) = (gate.cluster.metadata(scope).await?, run.guardrails());
        let mut changes = Vec::new();
        for (key, after) in values {
            judge_config(&rules, resource, (&key, after.as_deref()), &current, &affected)?;
            if let ConfigResource::Topic(topic) = resource {
                judge_retention(gate, run, topic, (&key, after.as_deref()), &current).await?;
            } else if key == keys::MIN_ISR {
                judge_hidden_topics(run, resource).await?;
            }
            let setting = Setting::config(resource.clone(), &key);
            if gate.state.leases.get(&setting).is_some() {
                return Err(HostError::new(ErrorCode::Busy, format!("{setting} is leased for now")));
            }
            let before = current.overridden(resource, &key).map(str::to_owned);
            changes.push(SetConfig { setting, before, after });
        }
        Ok(changes.into())
    }
}

/// A limit that is lowered for good must spare unread data as much as a trim does.
async fn judge_retention(
    gate: &Gate<'_>,
    run: &ActiveRun,
    topic: &TopicName,
    (key, value): (&str, Option<&str>),
    configs: &Configs,
) -> HostResult<()> {
    // What a removed override uncovers is unknown, so it counts as keeping nothing.
    let new = value.unwrap_or("0").trim().parse::<i64>().ok();
    let lowered = new.filter(|&new| configs.number(key).is_none_or(|old| old < 0 || new < old));
    let Some(lowered) = lowered.and_then(|new| u64::try_from(new).ok()) else { return Ok(()) };
    let compacted = configs.value(keys::CLEANUP_POLICY).is_some_and(|policy| policy.contains("compact"));
    let by_age = RetentionLimit { ms: Some(lowered), bytes: None };
    let limit = match key {
        keys::RETENTION_BYTES => RetentionLimit { ms: None, bytes: Some(lowered) },
        keys::RETENTION_MS => by_age,
        "delete.retention.ms" | "min.compaction.lag.ms" if compacted => by_age,
        _ => return Ok(()),
    };
    let (kafka, topic) = (gate.cluster.kafka()?, topic_named(gate.cluster, topic).await?);
    let logs = Logs::read(&*kafka, &topic, configs.is_true(keys::REMOTE_STORAGE)).await?;
    let readers = logs.readers().await?;
    if readers.is_empty() {
        return Ok(());
    }
    for cut in logs.cuts(limit, gate.runner.now(), Bias::KeepLess).await? {
        if let Some((_, group)) = logs.first_unread(&cut, &readers).await? {
            refuse_unread(&run.guardrails(), &cut.id, group)?;
        }
    }
    Ok(())
}

/// A default reaches the topics that ACLs hide, whose replicas cannot be judged.
async fn judge_hidden_topics(run: &ActiveRun, resource: &ConfigResource) -> HostResult<()> {
    let Some(topic) = run.cluster.hidden().await?.storage.topics.into_keys().min() else { return Ok(()) };
    let cause = format!("ACLs hide topic {topic}, whose partitions it may stop or leave offline");
    run.guardrails().refuse(Guardrail::MinIsr, format_args!("{} of {resource}", keys::MIN_ISR), cause)
}

pub(crate) struct SetConfig {
    pub setting: Setting,
    /// `None` where the value is inherited.
    pub before: Option<String>,
    pub after: Option<String>,
}

#[async_trait]
impl Change for SetConfig {
    fn entry(&self) -> Entry {
        let is_throttle = keys::THROTTLES.contains(&&*self.setting.key);
        let kind = if is_throttle { ActionKind::Throttle } else { ActionKind::Config };
        Entry::new(kind, Target::Setting(self.setting.clone()), &self.before, &self.after)
    }

    fn read(action: &Action) -> Option<Self> {
        let (before, after) = values(action)?;
        Some(Self { setting: action.target.setting()?.clone(), before, after })
    }

    async fn send(changes: &mut [Self], wire: &Wire<'_>) -> ClusterResult<Outcomes> {
        let values: Vec<_> = changes.iter().map(|it| (it.setting.clone(), it.after.clone())).collect();
        Ok(settings::write(wire.kafka, &values).await)
    }

    async fn is_applied(&self, sight: &Sight<'_>) -> HostResult<Option<bool>> {
        Ok(sight.has(&self.setting, self.after.as_deref()))
    }

    fn is_revertible(&self) -> bool {
        true
    }

    async fn revert(&self, runner: &Runner, run: &ActiveRun) -> Result<(), Stop> {
        let Resource::Config(resource) = self.setting.resource.clone() else { return Ok(()) };
        let values = [(self.setting.key.clone(), self.before.clone())].into();
        Ok(gate::apply(runner, run, ConfigChange { resource, values }).await?.whole()?)
    }

    fn loss(&self) -> Option<String> {
        let value = serde_json::json!(self.after);
        deletes_data(&self.setting.key)
            .then(|| format!("may delete data for good: {} becomes {value}", self.setting))
    }
}
