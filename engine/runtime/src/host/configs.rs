//! Lasting config changes.

use kastellan_model::guardrails::{deletes_data, judge_config};
use kastellan_model::host::{ErrorCode, HostError, HostResult, RetentionLimit};
use kastellan_model::{ConfigChange, ConfigResource, Configs, GrantKind, Guardrail, Scope, TopicName, keys};
use kastellan_records::{ActionKind, Setting};

use super::retention::refuse_unread;
use super::{StepHost, invalid};
use crate::actions::Intent;
use crate::settings;
use crate::trim::{Bias, Logs};

const VALUE_BYTES: usize = 32_767;

impl StepHost {
    pub(super) async fn configs_of(&self, resource: &ConfigResource) -> HostResult<Configs> {
        let mut answers = self.run.cluster.kafka()?.configs(std::slice::from_ref(resource), &[]).await?;
        Ok(answers.pop().transpose()?.unwrap_or_default())
    }

    fn granted_on(&self, kind: GrantKind, resource: &ConfigResource) -> HostResult<()> {
        match resource {
            ConfigResource::Topic(topic) => self.granted(kind, [&**topic]),
            _ => self.granted_everywhere(kind),
        }
    }

    /// A limit that is lowered for good must spare unread data as much as a trim does.
    async fn judge_lasting_retention(
        &self,
        topic: &TopicName,
        key: &str,
        value: Option<&str>,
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
        let (kafka, topic) = (self.run.cluster.kafka()?, self.topic_named(topic).await?);
        let logs = Logs::read(&*kafka, &topic, configs.is_true(keys::REMOTE_STORAGE)).await?;
        let readers = logs.readers().await?;
        if readers.is_empty() {
            return Ok(());
        }
        for cut in logs.cuts(limit, self.runner.now(), Bias::KeepLess).await? {
            if let Some((_, group)) = logs.first_unread(&cut, &readers).await? {
                refuse_unread(&self.guardrails(), &cut.id, group)?;
            }
        }
        Ok(())
    }

    /// A default reaches the topics that ACLs hide, whose replicas cannot be judged.
    async fn judge_hidden_topics(&self, resource: &ConfigResource) -> HostResult<()> {
        let Some(topic) = self.run.cluster.hidden().await?.storage.topics.into_keys().min() else {
            return Ok(());
        };
        let cause = format!("ACLs hide topic {topic}, whose partitions it may stop or leave offline");
        self.guardrails().refuse(Guardrail::MinIsr, format_args!("{} of {resource}", keys::MIN_ISR), cause)
    }

    pub(super) async fn change_configs(
        &self,
        ConfigChange { resource, mut values }: ConfigChange,
    ) -> HostResult<()> {
        self.granted_on(GrantKind::Configs, &resource)?;
        for (key, value) in &values {
            // The guardrails go by the key's exact text, so no other spelling may reach Kafka.
            if key.is_empty()
                || !key
                    .bytes()
                    .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || b"._-".contains(&it))
            {
                return Err(invalid(format!("{key:?} is not a config key")));
            }
            if value
                .as_ref()
                .is_some_and(|value| value.len() > VALUE_BYTES || value.contains(char::is_control))
            {
                return Err(invalid(format!("the value for {key} is too long, or is not printable text")));
            }
            if deletes_data(key) {
                self.granted_on(GrantKind::Retention, &resource)?;
            }
        }
        let acting = self.begin_change().await?;
        let current = self.configs_of(&resource).await?;
        values.retain(|key, value| {
            current.overridden(&resource, key) != value.as_deref() || keys::THROTTLES.contains(&&**key)
        });
        let scope = match &resource {
            _ if !values.contains_key(keys::MIN_ISR) => Scope::Nothing,
            ConfigResource::Topic(topic) => Scope::Topics(std::slice::from_ref(topic)),
            _ => Scope::All,
        };
        let (affected, rules) = (self.run.cluster.metadata(scope).await?, self.guardrails());
        let (mut intents, mut changes) = (Vec::new(), Vec::new());
        for (key, value) in values {
            judge_config(&rules, &resource, (&key, value.as_deref()), &current, &affected)?;
            if let ConfigResource::Topic(topic) = &resource {
                self.judge_lasting_retention(topic, &key, value.as_deref(), &current).await?;
            } else if key == keys::MIN_ISR {
                self.judge_hidden_topics(&resource).await?;
            }
            let setting = Setting::config(resource.clone(), &key);
            if self.run.cluster.state().leases.contains_key(&setting) {
                return Err(HostError::new(ErrorCode::Busy, format!("{setting} is leased for now")));
            }
            intents.push(Intent::setting(
                ActionKind::Config,
                &setting,
                current.overridden(&resource, &key),
                value.as_deref(),
            ));
            changes.push((setting, value));
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.approved(&intents).await?;
        let kafka = self.run.cluster.kafka()?;
        let outcomes = acting
            .perform(&self.run, intents, async { Ok(settings::write(&*kafka, &changes).await) })
            .await?;
        Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
    }
}
