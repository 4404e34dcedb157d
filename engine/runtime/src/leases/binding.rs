//! Works out every quota that overrides need, so that each binds all the clients that it names.

use std::collections::BTreeMap;

use kastellan_model::{Quota, QuotaEntity, QuotaName};
use kastellan_precedence::{Entity, Quotas};
use kastellan_records::{Lease, Resource, Setting};

pub(super) type BySetting = BTreeMap<Setting, Lease>;

/// A value that an override needs.
pub(super) struct Need<'a> {
    pub value: f64,
    pub of: &'a Lease,
}

#[derive(Default)]
pub(super) struct Binding<'a> {
    pub needs: BTreeMap<Setting, Need<'a>>,
    /// By override, the lower quotas that outrank it and stay.
    pub lower: BTreeMap<&'a Setting, Vec<Setting>>,
}

/// Whether someone asked for this lease, and it has not ended.
pub(super) fn is_override(lease: &Lease) -> bool {
    !lease.released && lease.serves.is_none()
}

pub(super) fn asked(lease: &Lease) -> &str {
    lease.asked.as_deref().unwrap_or(&lease.value)
}

fn ranked(entity: &QuotaEntity) -> Option<Entity> {
    Entity::from_parts(entity.0.iter().map(|(kind, name)| match name {
        QuotaName::Default => (kind.as_str(), None),
        QuotaName::Named(name) => (kind.as_str(), Some(name.as_str())),
    }))
}

fn entity_of(setting: &Setting) -> Option<Entity> {
    if let Resource::Quota(entity) = &setting.resource { ranked(entity) } else { None }
}

fn setting_of(entity: &Entity, key: &str) -> Setting {
    let name = |name: Option<&str>| name.map_or(QuotaName::Default, |name| QuotaName::Named(name.to_owned()));
    Setting::quota(QuotaEntity(entity.parts().map(|(kind, it)| (kind.to_owned(), name(it))).collect()), key)
}

/// The cluster's quotas as they would be with no lease, by key.
fn lasting<'a>(current: &'a [Quota], leases: &'a BySetting) -> BTreeMap<&'a str, Quotas> {
    let mut by_key: BTreeMap<&str, Quotas> = BTreeMap::new();
    for quota in current {
        by_key.entry(&quota.key).or_default().0.extend(ranked(&quota.entity).map(|it| (it, quota.value)));
    }
    for (setting, lease) in leases {
        let Some(entity) = entity_of(setting) else { continue };
        let quotas = &mut by_key.entry(&setting.key).or_default().0;
        match lease.original.as_ref().and_then(|value| value.parse().ok()) {
            Some(value) => quotas.insert(entity, value),
            None => quotas.remove(&entity),
        };
    }
    by_key
}

/// Lays the overrides over the lasting quotas, oldest first. Every Kastellan comes to the same answer.
pub(super) fn bind<'a>(current: &'a [Quota], leases: &'a BySetting) -> Binding<'a> {
    let (mut by_key, mut binding) = (lasting(current, leases), Binding::default());
    let mut overrides: Vec<&Lease> = leases.values().filter(|lease| is_override(lease)).collect();
    overrides.sort_by_key(|lease| lease.created_at);
    for of in overrides {
        let Ok(limit) = asked(of).parse() else { continue };
        binding.needs.insert(of.setting.clone(), Need { value: limit, of });
        let (Some(target), key) = (entity_of(&of.setting), of.setting.key.as_str()) else { continue };
        let quotas = by_key.entry(key).or_default();
        let lower = quotas.outranking(&target, |value| value < limit).into_iter();
        binding.lower.insert(&of.setting, lower.map(|rival| setting_of(&rival.entity, key)).collect());
        for (entity, value) in quotas.beside_override(&target, limit) {
            binding.needs.insert(setting_of(&entity, key), Need { value, of });
            quotas.0.insert(entity, value);
        }
        quotas.0.insert(target, limit);
    }
    binding
}
