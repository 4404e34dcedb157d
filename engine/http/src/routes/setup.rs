//! What the config in force has set up, beside clusters and jobs.

use axum::Json;
use axum::extract::State;
use kastellan_config::{EngineConfig, HookAction, HookConfig, Webhook};
use kastellan_records::Backlog;
use utoipa_axum::routes;

use super::Routes;
use crate::problem::Answer;
use crate::{Api, Caller, HookMeans, HookView, Setup, WebhookView};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_setup))
}

/// Show the server's database, hooks and webhooks
#[utoipa::path(get, path = "/v1/server", tag = "server",
    responses((status = OK, description = "With no URL, header or command", body = Setup)))]
async fn get_setup(State(api): State<Api>, caller: Caller) -> Answer<Json<Setup>> {
    caller.needs_everything()?;
    let backlogs = api.engine().store().backlogs().await?;
    let (config, access) = (api.engine().config(), api.access());
    Ok(Json(Setup {
        database: api.installation().database(),
        epoch: api.installation().epoch(),
        hooks: config.hooks.iter().map(|(name, hook)| show_hook(name, hook, &config)).collect(),
        webhooks: access.config.webhooks.iter().map(|it| show_webhook(it, &config, &backlogs)).collect(),
        cruise_control_cluster: access.config.cruise_control.as_ref().map(|it| it.cluster.clone()),
    }))
}

fn show_hook(name: &String, hook: &HookConfig, config: &EngineConfig) -> HookView {
    let granted = config.jobs.iter().filter(|(_, job)| job.grants.hooks().contains(name));
    HookView {
        name: name.clone(),
        kind: match hook.action {
            HookAction::Command { .. } => HookMeans::Command,
            HookAction::Http { .. } => HookMeans::Http,
            HookAction::Manual => HookMeans::Manual,
        },
        read_only: hook.read_only,
        jobs: granted.map(|(job, _)| job.clone()).collect(),
    }
}

fn show_webhook(webhook: &Webhook, config: &EngineConfig, backlogs: &[Backlog]) -> WebhookView {
    let subscribed = config.subscribers.iter().filter(|(_, names)| names.contains(&webhook.name));
    let backlog = backlogs.iter().find(|backlog| backlog.webhook == webhook.name);
    WebhookView {
        name: webhook.name.clone(),
        events: subscribed.map(|(event, _)| event.clone()).collect(),
        min_severity: webhook.min_severity.to_owned(),
        clusters: webhook.clusters.clone(),
        jobs: webhook.jobs.clone(),
        undelivered: backlog.map_or(0, |it| it.notices),
        failed_attempts: backlog.map_or(0, |it| it.failed_attempts),
    }
}
