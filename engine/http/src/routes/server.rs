//! The server itself: its health, its metrics, and who it takes the caller for.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use kastellan_config::Role;
use kastellan_records::RunFilter;
use utoipa_axum::routes;

use super::Routes;
use crate::problem::{Answer, Problem};
use crate::{Api, Caller, ConfigRefusal, Me, Standby, Status, metrics};

pub(super) fn public() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(readiness))
}

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_metrics)).routes(routes!(get_me))
}

/// Whether the process answers
#[utoipa::path(get, path = "/healthz", tag = "server", responses((status = OK, description = "It does", body = Status)))]
async fn health() -> Json<Status> {
    Json(Status { status: "ok".to_owned() })
}

/// Whether the server leads, its store answers, and its disk has room
///
/// A cluster that is down does not make the server unready: its other clusters and its history still work.
#[utoipa::path(get, path = "/readyz", tag = "server", responses((status = OK, description = "It does", body = Status)))]
async fn readiness(State(api): State<Api>) -> Answer<Json<Status>> {
    if !api.installation().is_leader() {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this server is a standby"));
    }
    let store = api.engine().store();
    match store.runs(&RunFilter::default(), 1).await.and(store.check_room().await) {
        Ok(_) => Ok(health().await),
        Err(error) => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, error)),
    }
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "server",
    responses((status = OK, description = "The metrics", body = String, content_type = "application/openmetrics-text")))]
async fn get_metrics(State(api): State<Api>, caller: Caller) -> Answer<impl IntoResponse> {
    caller.needs_everything()?;
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, media_type)], metrics::render(&api).await?))
}

/// Who the caller is, and what they may do
#[utoipa::path(get, path = "/v1/me", tag = "server", responses((status = OK, description = "The caller", body = Me)))]
async fn get_me(State(api): State<Api>, caller: Caller, standby: Option<Extension<Standby>>) -> Json<Me> {
    // The cause may quote any value of the config.
    let may_know = caller.needs(Role::Admin).and_then(|admin| admin.needs_everything()).is_ok();
    let config_refusal =
        api.config_refusal().map(|it| ConfigRefusal { cause: it.cause.filter(|_| may_know), ..it });
    Json(Me {
        standby: standby.map(|it| it.0),
        config_refusal,
        ..caller.describe(&api.access().config.grants)
    })
}
