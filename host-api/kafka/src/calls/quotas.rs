//! Reads and changes client quotas.

use std::collections::{BTreeMap, HashMap};

use kastellan_model::{ClusterResult, Outcomes, Quota, QuotaChange, QuotaEntity, QuotaName};
use krafka::__private::protocol::{
    AlterClientQuotasRequest, AlterQuotaEntity, AlterQuotaEntry, AlterQuotaOp, DescribeClientQuotasRequest,
};

use super::{in_batches, left_out};
use crate::link::{Acl, Link, check, confirm};

pub async fn read(link: &Link) -> ClusterResult<Vec<Quota>> {
    link.read(|view| async move { describe(link, &view.home).await }).await
}

async fn describe(link: &Link, address: &str) -> ClusterResult<Vec<Quota>> {
    let answer =
        link.send(address, &DescribeClientQuotasRequest { components: Vec::new(), strict: false }).await?;
    check(answer.error_code, answer.error_message.as_deref(), Acl::Cluster("DescribeConfigs"), || {
        "read the client quotas".into()
    })?;
    let mut quotas = Vec::new();
    for entry in answer.entries.unwrap_or_default() {
        let entity = entity(entry.entity.into_iter().map(|part| (part.entity_type, part.entity_name)));
        let values = entry.values.into_iter();
        quotas.extend(values.map(|quota| Quota {
            entity: entity.clone(),
            key: quota.key,
            value: quota.value,
        }));
    }
    quotas.sort_unstable_by(|a, b| (&a.entity, &a.key).cmp(&(&b.entity, &b.key)));
    Ok(quotas)
}

fn entity(parts: impl Iterator<Item = (String, Option<String>)>) -> QuotaEntity {
    QuotaEntity(parts.map(|(kind, name)| (kind, name.map_or(QuotaName::Default, QuotaName::Named))).collect())
}

pub async fn alter(link: &Link, changes: &[QuotaChange]) -> ClusterResult<Outcomes> {
    in_batches(changes, |batch| alter_batch(link, batch)).await
}

async fn alter_batch(link: &Link, changes: &[QuotaChange]) -> ClusterResult<Outcomes> {
    // Kafka takes each entity once in a request, so its changes stand or fall together. The last for a key counts.
    let mut wanted: BTreeMap<&QuotaEntity, BTreeMap<&str, Option<f64>>> = BTreeMap::new();
    for change in changes {
        wanted.entry(&change.entity).or_default().insert(&change.key, change.value);
    }
    let entries = wanted.iter().map(|(entity, values)| entry(entity, values)).collect();
    let view = link.locate().await?;
    let answer = link.send(&view.home, &AlterClientQuotasRequest { entries, validate_only: false }).await?;
    let mut answers = HashMap::new();
    for result in answer.entries {
        let entity = entity(result.entity.into_iter().map(|part| (part.entity_type, part.entity_name)));
        let outcome =
            check(result.error_code, result.error_message.as_deref(), Acl::Cluster("AlterConfigs"), || {
                format!("change the quotas of {entity}")
            });
        answers.insert(entity, outcome);
    }
    let mut outcomes = Outcomes::new();
    for QuotaChange { entity, .. } in changes {
        outcomes.push(answers.get(entity).cloned().unwrap_or_else(|| Err(left_out(entity))));
    }
    let wanted = &wanted;
    let name = |at: usize| format!("the quota for {}", changes[at].entity);
    confirm(view.addresses(), &mut outcomes, name, |address| async move {
        let quotas = describe(link, address).await?;
        let known: HashMap<_, _> =
            quotas.iter().map(|quota| ((&quota.entity, &*quota.key), quota.value)).collect();
        let shown = changes.iter().map(|QuotaChange { entity, key, .. }| {
            known.get(&(entity, key.as_str())).copied() == wanted[entity][key.as_str()]
        });
        Ok(shown.collect())
    })
    .await;
    Ok(outcomes)
}

fn entry(entity: &QuotaEntity, values: &BTreeMap<&str, Option<f64>>) -> AlterQuotaEntry {
    let parts = entity.0.iter().map(|(kind, name)| AlterQuotaEntity {
        entity_type: kind.clone(),
        entity_name: match name {
            QuotaName::Default => None,
            QuotaName::Named(name) => Some(name.clone()),
        },
    });
    let ops = values.iter().map(|(&key, value)| AlterQuotaOp {
        key: key.to_owned(),
        value: value.unwrap_or_default(),
        remove: value.is_none(),
    });
    AlterQuotaEntry { entity: parts.collect(), ops: ops.collect() }
}
