//! Delivers the notices in the store's outbox, each at least once.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use futures::future::join_all;
use kastellan_config::{Webhook, WebhookFormat};
use kastellan_records::{Delivery, Notice, NoticeKind, Severity, StoreResult};
use reqwest::Client;
use serde_json::json;

use crate::{Api, causes, slack};

const POLL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
const BATCH: u32 = 200;
const LONGEST_PAUSE_SECS: i64 = 600;

/// With the pauses between them, about a day.
const MAX_ATTEMPTS: u32 = 150;

pub(crate) async fn deliver(api: &Api) -> Infallible {
    // Made on first need: it reads the system's certificates, which an idle server has no use for.
    let mut client = None;
    loop {
        if api.installation().is_leader()
            && let Err(error) = deliver_due(api, &mut client).await
        {
            tracing::warn!(%error, "webhooks are waiting for the store");
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn deliver_due(api: &Api, client: &mut Option<Result<Client, String>>) -> StoreResult<()> {
    let mut by_webhook: BTreeMap<String, Vec<Delivery>> = BTreeMap::new();
    for delivery in api.engine().store().due_deliveries(Utc::now(), BATCH).await? {
        by_webhook.entry(delivery.webhook.clone()).or_default().push(delivery);
    }
    if by_webhook.is_empty() {
        return Ok(());
    }
    let client = client.get_or_insert_with(|| crate::client(TIMEOUT).map_err(causes));
    join_all(by_webhook.iter().map(|(name, due)| deliver_to(api, client, name, due)))
        .await
        .into_iter()
        .collect()
}

async fn deliver_to(
    api: &Api,
    client: &Result<Client, String>,
    name: &str,
    due: &[Delivery],
) -> StoreResult<()> {
    let (store, access) = (api.engine().store(), api.access());
    let webhook = access.config.webhooks.iter().find(|webhook| webhook.name == name);
    // A webhook that does not answer is tried once a round, so that it costs the others one timeout at most.
    let mut unreachable = None;
    let began = Instant::now();
    for delivery in due {
        // Nor may a slow one hold up the round: what is left is still due in the next.
        if (unreachable.is_none() && began.elapsed() > TIMEOUT) || !api.installation().is_leader() {
            break;
        }
        let Some(notice) = webhook.map_or(Some(delivery.notice.clone()), |it| filtered(it, &delivery.notice))
        else {
            store.end_delivery(delivery.id).await?;
            continue;
        };
        let link = api.console_url().map(|console| link(&console, &notice));
        let sent = match (webhook, client, &unreachable) {
            (None, ..) => Err("it is no longer in the config".to_owned()),
            (_, Err(cause), _) | (_, _, Some(cause)) => Err(String::clone(cause)),
            (Some(webhook), Ok(client), None) => {
                match send(client, webhook, delivery.id, &notice, link).await {
                    Ok(status) if status.is_success() => Ok(()),
                    Ok(status) => Err(format!("it answered {status}")),
                    Err(error) => Err(unreachable.insert(causes(error)).clone()),
                }
            }
        };
        let (run, attempts) = (notice.run.map(|run| run.0), delivery.attempts + 1);
        let outcome = match sent {
            Ok(()) => {
                store.end_delivery(delivery.id).await?;
                "delivered"
            }
            Err(cause) if webhook.is_none() || attempts >= MAX_ATTEMPTS => {
                tracing::error!(webhook = name, run, attempts, cause, "gave up on a notice");
                store.end_delivery(delivery.id).await?;
                "dropped"
            }
            Err(cause) => {
                tracing::warn!(webhook = name, run, attempts, cause, "a notice will be sent again");
                store.retry_delivery(delivery.id, Utc::now() + pause_after(attempts)).await?;
                "failed"
            }
        };
        api.metrics().count_delivery(name, outcome);
    }
    Ok(())
}

async fn send(
    client: &Client,
    webhook: &Webhook,
    id: i64,
    notice: &Notice,
    link: Option<String>,
) -> reqwest::Result<reqwest::StatusCode> {
    let body = match webhook.format {
        WebhookFormat::Json => {
            let mut body = json!(notice);
            body["link"] = json!(link);
            body
        }
        WebhookFormat::Slack => slack::message(notice, link),
    };
    // The id alone would repeat across data folders.
    let key = format!("{}-{}-{id}", notice.run.map_or(0, |run| run.0), notice.at.timestamp_millis());
    let request = client.post(webhook.url.expose()).header("Idempotency-Key", key);
    let request = webhook.headers.iter().fold(request, |it, (name, value)| it.header(name, value.expose()));
    Ok(request.json(&body).send().await?.status())
}

fn pause_after(attempts: u32) -> TimeDelta {
    TimeDelta::seconds(2_i64.saturating_pow(attempts).min(LONGEST_PAUSE_SECS))
}

/// As much of the notice as the webhook's filters let through.
fn filtered(webhook: &Webhook, notice: &Notice) -> Option<Notice> {
    let is_among = |names: &Option<Vec<String>>, name: Option<&String>| {
        names.as_ref().is_none_or(|names| name.is_some_and(|name| names.contains(name)))
    };
    let mut notice = notice.clone();
    let is_wanted = match notice.kind {
        NoticeKind::Finding | NoticeKind::Resolved => {
            notice.findings.retain(|finding| finding.severity >= Severity::from_name(webhook.min_severity));
            !notice.findings.is_empty()
        }
        NoticeKind::Freeze => true,
        _ => is_among(&webhook.jobs, notice.job.as_ref()),
    };
    (is_wanted && is_among(&webhook.clusters, Some(&notice.cluster))).then_some(notice)
}

/// To the run in the console. Findings lead to the cluster, whose page has their remedies.
fn link(console: &str, notice: &Notice) -> String {
    let run = notice.run.filter(|_| notice.findings.is_empty());
    let page = run.map_or("cluster".to_owned(), |run| format!("runs/{run}"));
    format!("{console}/#/{page}?cluster={}", notice.cluster)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_slow_down_and_last_about_a_day() {
        assert_eq!([1, 2, 3, 100].map(|attempts| pause_after(attempts).num_seconds()), [2, 4, 8, 600]);
        assert_eq!((1..MAX_ATTEMPTS).map(pause_after).sum::<TimeDelta>().num_hours(), 23);
    }
}
