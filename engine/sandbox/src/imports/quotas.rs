//! `quotas`.

use std::time::Duration;

use kastellan_model::host::{HostResult, QuotaOverride};
use kastellan_model::{Quota, QuotaChange, QuotaEntity, QuotaName};

use super::{Answer, invalid, millis};
use crate::bindings::wit::quotas;
use crate::guest::Guest;

fn entity(parts: quotas::Entity) -> HostResult<QuotaEntity> {
    let mut entity = QuotaEntity::default();
    for quotas::EntityPart { kind, name } in parts {
        if entity.0.insert(kind.clone(), name.map_or(QuotaName::Default, QuotaName::Named)).is_some() {
            return Err(invalid(format!("a quota's entity names its {kind} twice")));
        }
    }
    Ok(entity)
}

fn lower(quota: Quota) -> quotas::Quota {
    let part = |(kind, name)| match name {
        QuotaName::Default => quotas::EntityPart { kind, name: None },
        QuotaName::Named(name) => quotas::EntityPart { kind, name: Some(name) },
    };
    quotas::Quota {
        entity: quota.entity.0.into_iter().map(part).collect(),
        key: quota.key,
        value: quota.value,
    }
}

impl quotas::Host for Guest {
    async fn current(&mut self) -> Answer<Vec<quotas::Quota>> {
        let host = self.host()?;
        Ok(self.answer(host.quotas()).await?.map(|quotas| quotas.into_iter().map(lower).collect()))
    }

    async fn overrides(&mut self) -> wasmtime::Result<Vec<quotas::ActiveOverride>> {
        let active = |it: QuotaOverride| quotas::ActiveOverride {
            quota: lower(it.quota),
            beneath: it.beneath,
            until_ms: millis(it.until),
        };
        self.ask(|host| host.quota_overrides().into_iter().map(active).collect())
    }

    async fn set(&mut self, changes: Vec<quotas::Change>) -> Answer<()> {
        let host = self.host()?;
        let lift =
            |it: quotas::Change| Ok(QuotaChange { entity: entity(it.entity)?, key: it.key, value: it.value });
        let changes: HostResult<_> = changes.into_iter().map(lift).collect();
        self.answer(async { host.set_quotas(changes?).await }).await
    }

    async fn set_override(&mut self, quota: quotas::Quota, for_ms: u64) -> Answer<()> {
        let host = self.host()?;
        let quota = entity(quota.entity).map(|entity| Quota { entity, key: quota.key, value: quota.value });
        self.answer(async { host.override_quota(quota?, Duration::from_millis(for_ms)).await }).await
    }
}
