//! Quotas, and the clients that are being held to them.

use kastellan_config::MetricsEndpoints;
use kastellan_model::{Quota, QuotaName};

use super::page::row;
use crate::{
    ClientRequest, ClientView, ListQuery, Page, QuotaView, Sampler, SamplerError, SamplerResult,
    ThrottledClients,
};

row!(QuotaView, search(subject, key), also(entity_names), sort(subject, key, value, throttled));
row!(ClientView, search(subject, user, client_id), sort(subject, bytes_per_sec, throttle_ms));

fn entity_names(quota: &QuotaView) -> impl Iterator<Item = &str> {
    quota.entity.0.values().filter_map(|name| match name {
        QuotaName::Named(name) => Some(name.as_str()),
        QuotaName::Default => None,
    })
}

impl Sampler {
    pub async fn quotas(&self, query: &ListQuery) -> SamplerResult<Page<QuotaView>> {
        let sample = self.last().await?;
        let quotas = sample.quotas.as_ref().ok_or_else(|| self.unknown_part(&sample, "quotas"))?;
        let binding: Option<Vec<&Quota>> = sample.clients.as_ref().map(|clients| {
            let delayed = clients.iter().filter(|client| client.throttle_ms > 0.0);
            delayed.filter_map(|client| binding_quota(quotas, client)).collect()
        });
        let is_whole = sample.unscraped_brokers().next().is_none();
        let view = |quota: &Quota| QuotaView {
            entity: quota.entity.clone(),
            subject: quota.entity.to_string(),
            key: quota.key.clone(),
            value: quota.value,
            throttled: (request_of(quota).and(binding.as_ref()))
                .map(|binding| binding.contains(&quota))
                .filter(|&throttled| throttled || is_whole),
        };
        let mut views: Vec<QuotaView> = quotas.iter().map(view).collect();
        views.sort_by(|a, b| (&a.subject, &a.key).cmp(&(&b.subject, &b.key)));
        query.page(&views, Some(sample.at))
    }

    /// Busiest first.
    pub async fn clients(&self, query: &ListQuery) -> SamplerResult<Page<ClientView>> {
        let sample = self.last().await?;
        let mut clients = sample.clients.clone().ok_or_else(|| {
            SamplerError::Conflict(format!(
                "the clients of cluster {} are unknown: that takes the brokers' Prometheus endpoints, and Kafka \
                 counts clients only once some quota is set",
                self.name
            ))
        })?;
        clients.sort_by(|a, b| b.bytes_per_sec.unwrap_or(0.0).total_cmp(&a.bytes_per_sec.unwrap_or(0.0)));
        query.page(&clients, Some(sample.at))
    }

    pub async fn throttled(&self) -> SamplerResult<ThrottledClients> {
        let sample = self.last().await?;
        let mut items: Vec<ClientView> =
            sample.clients.iter().flatten().filter(|client| client.throttle_ms > 0.0).cloned().collect();
        items.sort_by(|a, b| b.throttle_ms.total_cmp(&a.throttle_ms));
        let has_endpoints = !matches!(&self.state.read().config.prometheus, MetricsEndpoints::ByBroker(urls) if urls.is_empty());
        let unread_brokers: Vec<_> = sample.unscraped_brokers().filter(|_| has_endpoints).collect();
        let known = !items.is_empty() || (sample.clients.is_some() && unread_brokers.is_empty());
        Ok(ThrottledClients { known, items, unread_brokers })
    }
}

fn request_of(quota: &Quota) -> Option<ClientRequest> {
    match quota.key.as_str() {
        "producer_byte_rate" => Some(ClientRequest::Produce),
        "consumer_byte_rate" => Some(ClientRequest::Fetch),
        _ => None,
    }
}

/// Kafka tags a client's metrics with just the parts that its quota has. Among those quotas a name beats a
/// default, and the user decides before the client id.
fn binding_quota<'a>(quotas: &'a [Quota], client: &ClientView) -> Option<&'a Quota> {
    let rank = |quota: &Quota, kind: &str, name: &Option<String>| match (quota.entity.0.get(kind), name) {
        (None, None) | (Some(QuotaName::Default), Some(_)) => Some(0),
        (Some(QuotaName::Named(named)), Some(name)) if named == name => Some(1),
        _ => None,
    };
    let fitting =
        quotas.iter().filter(|quota| request_of(quota) == Some(client.request)).filter_map(|quota| {
            Some(((rank(quota, "user", &client.user)?, rank(quota, "client-id", &client.client_id)?), quota))
        });
    fitting.max_by_key(|&(rank, _)| rank).map(|(_, quota)| quota)
}
