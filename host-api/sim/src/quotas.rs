//! Client quotas, and what Kafka refuses of them.

use std::collections::BTreeMap;

use kastellan_model::{ClusterError, ClusterResult, Quota, QuotaChange, QuotaEntity, QuotaName};

/// Unknown until the snapshot or a write gives some.
pub(crate) struct Quotas(Option<BTreeMap<(QuotaEntity, String), f64>>);

impl Quotas {
    pub fn new(quotas: Option<Vec<Quota>>) -> Self {
        Self(
            quotas.map(|quotas| {
                quotas.into_iter().map(|quota| ((quota.entity, quota.key), quota.value)).collect()
            }),
        )
    }

    pub fn list(&self) -> ClusterResult<Vec<Quota>> {
        let quotas = self
            .0
            .as_ref()
            .ok_or_else(|| ClusterError::Unknown("the snapshot has no quotas key".to_owned()))?;
        Ok(quotas
            .iter()
            .map(|((entity, key), &value)| Quota { entity: entity.clone(), key: key.clone(), value })
            .collect())
    }

    pub fn alter(&mut self, change: &QuotaChange) -> ClusterResult<()> {
        let QuotaChange { entity, key, value } = change;
        check(change).map_err(|cause| ClusterError::Refused(format!("quota {key} of {entity}: {cause}")))?;
        let (quotas, place) = (self.0.get_or_insert_default(), (entity.clone(), key.clone()));
        match value {
            Some(value) => quotas.insert(place, *value),
            None => quotas.remove(&place),
        };
        Ok(())
    }
}

fn check(change: &QuotaChange) -> Result<(), &'static str> {
    let kinds: Vec<&str> = change.entity.0.keys().map(String::as_str).collect();
    let whole_numbers = match (kinds.as_slice(), change.key.as_str()) {
        (["ip"], "connection_creation_rate") => true,
        (["ip"], _) => return Err("an ip takes only connection_creation_rate"),
        (["user"] | ["client-id"] | ["client-id", "user"], key) => match key {
            "producer_byte_rate" | "consumer_byte_rate" => true,
            "request_percentage" | "controller_mutation_rate" => false,
            _ => return Err("users and client ids have no such quota"),
        },
        _ => return Err("a quota is for a user, a client-id, both, or an ip alone"),
    };
    if change.entity.0.values().any(|name| matches!(name, QuotaName::Named(name) if name.is_empty())) {
        return Err("a name cannot be empty");
    }
    match change.value {
        Some(value) if !(value.is_finite() && value > 0.0) => Err("it must be above 0"),
        Some(value) if whole_numbers && value.fract() != 0.0 => Err("it must be a whole number"),
        _ => Ok(()),
    }
}
