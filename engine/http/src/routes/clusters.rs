//! Clusters as the engine knows them: freezes, marks and leases.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use kastellan_config::{ClusterSource, Role};
use kastellan_model::{BrokerId, Mark};
use kastellan_records::Severity;
use kastellan_runtime::{ClusterView, EngineError, LeaseChoice, Released};
use kastellan_sampler::ClusterSummary;
use utoipa::IntoResponses;
use utoipa_axum::routes;

use super::Routes;
use super::samples::sampler;
use crate::extract::{Asked, Body, Path};
use crate::problem::{Answer, Problem};
use crate::{Api, Caller, Cluster, FindingCounts, Freeze, Leases, List, Release};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_clusters))
        .routes(routes!(get_cluster))
        .routes(routes!(get_snapshot))
        .routes(routes!(list_leases))
        .routes(routes!(release_leases))
        .routes(routes!(freeze_cluster))
        .routes(routes!(unfreeze_cluster))
        .routes(routes!(forget_cluster))
        .routes(routes!(cordon_broker))
        .routes(routes!(demote_broker))
        .routes(routes!(uncordon_broker))
        .routes(routes!(undemote_broker))
        .routes(routes!(restore_broker))
        .routes(routes!(forget_broker))
        .routes(routes!(unregister_broker))
}

/// The cluster as it is now
#[derive(IntoResponses)]
#[response(status = OK)]
#[expect(dead_code, reason = "it documents the answer")]
struct Shown(Cluster);

pub(super) fn visible_cluster(api: &Api, caller: &Caller, name: &str) -> Answer<ClusterView> {
    caller.needs_cluster(name)?;
    Ok(api.engine().cluster(Some(name))?)
}

/// A change to a cluster reaches all its jobs, so a caller who is limited to some may make none.
pub(super) fn needs_control(caller: &Caller, role: Role, cluster: &str) -> Answer<()> {
    caller.needs(role)?.needs_job(None)?.needs_cluster(cluster)
}

fn show(api: &Api, view: ClusterView) -> Cluster {
    let ClusterView {
        name,
        id,
        simulated,
        frozen,
        frozen_by_key,
        restored,
        needs_approval,
        marks,
        mover,
        leases,
        pending_leases,
    } = view;
    let bootstrap_servers =
        api.engine().config().clusters.get(&name).and_then(|config| match &config.source {
            ClusterSource::Kafka { bootstrap_servers, .. } => Some(bootstrap_servers.clone()),
            ClusterSource::Snapshot(_) => None,
        });
    let summary = api.sampler(&name).map(|sampler| sampler.summary()).unwrap_or_default();
    let summary = ClusterSummary { name, ..summary };
    Cluster {
        summary,
        id,
        bootstrap_servers,
        simulated,
        frozen,
        frozen_by_key,
        restored,
        marks,
        mover,
        leases,
        pending_leases,
        needs_approval,
        open_findings: None,
    }
}

/// List the clusters
#[utoipa::path(get, path = "/v1/clusters", tag = "clusters",
    responses((status = OK, description = "By name", body = List<Cluster>)))]
async fn list_clusters(State(api): State<Api>, caller: Caller) -> Answer<Json<List<Cluster>>> {
    api.engine().match_names().await;
    let visible = api.engine().clusters().into_iter().filter(|view| caller.sees_cluster(&view.name));
    let counts = api.engine().store().finding_counts().await?;
    let with_findings = |view: ClusterView| {
        let count =
            |severity| counts.iter().find(|it| it.0 == view.name && it.1 == severity).map_or(0, |it| it.2);
        let [critical, warning, info] = [Severity::Critical, Severity::Warning, Severity::Info].map(count);
        let open_findings =
            caller.jobs_on(&view.name).is_none().then_some(FindingCounts { critical, warning, info });
        Cluster { open_findings, ..show(&api, view) }
    };
    Ok(Json(visible.map(with_findings).collect()))
}

/// Show a cluster
#[utoipa::path(get, path = "/v1/clusters/{cluster}", tag = "clusters", responses(Shown))]
async fn get_cluster(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<Json<Cluster>> {
    Ok(Json(show(&api, visible_cluster(&api, &caller, &cluster)?)))
}

/// Take a snapshot of a cluster
#[utoipa::path(get, path = "/v1/clusters/{cluster}/snapshot", tag = "clusters",
    responses((status = OK, description = "As `--snapshot` reads it", body = Object)))]
async fn get_snapshot(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<impl IntoResponse> {
    caller.needs_cluster(&cluster)?;
    let snapshot = api.engine().snapshot(Some(&cluster)).await?;
    let text = tokio::task::block_in_place(|| snapshot.to_lines()).map_err(Problem::internal)?;
    // Freeing a large cluster piece by piece takes a while, and nobody need wait for it.
    tokio::task::spawn_blocking(move || drop(snapshot));
    Ok(([(header::CONTENT_TYPE, "application/json")], text))
}

/// List a cluster's leases, with any that another Kastellan has left in its ledger
#[utoipa::path(get, path = "/v1/clusters/{cluster}/leases", tag = "clusters",
    responses((status = OK, description = "The leases", body = Leases)))]
async fn list_leases(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<Json<Leases>> {
    caller.needs_cluster(&cluster)?;
    Ok(Json(Leases { list: api.engine().leases(Some(&cluster)).await?, next: None }))
}

/// Undo leases now
#[utoipa::path(post, path = "/v1/clusters/{cluster}/leases/release", tag = "clusters", request_body = Option<Release>,
    responses((status = OK, description = "What was undone, and what remains", body = Released)))]
async fn release_leases(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Body(Release { all, run, take_over, foreign_overrides, abandon }): Body<Release>,
) -> Answer<Json<Released>> {
    needs_control(&caller, Role::Admin, &cluster)?;
    let choice = LeaseChoice { all, run, take_over, foreign_overrides, abandon };
    let released = api.engine().release_leases(Some(&cluster), choice).await?;
    tracing::info!(
        cluster,
        all,
        take_over,
        foreign_overrides,
        abandon,
        by = caller.name(),
        "released leases"
    );
    Ok(Json(released))
}

/// Refuse all new changes to a cluster
#[utoipa::path(post, path = "/v1/clusters/{cluster}/freeze", tag = "clusters", request_body = Option<Freeze>, responses(Shown))]
async fn freeze_cluster(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Body(Freeze { reason }): Body<Freeze>,
) -> Answer<Json<Cluster>> {
    needs_control(&caller, Role::Operator, &cluster)?;
    let reason = match reason.filter(|reason| !reason.trim().is_empty()) {
        Some(reason) => format!("by {}: {reason}", caller.name()),
        None => format!("by {}", caller.name()),
    };
    let view = api.engine().freeze(&cluster, Some(reason)).await?;
    tracing::info!(cluster, by = caller.name(), "froze a cluster");
    Ok(Json(show(&api, view)))
}

/// Allow changes to a cluster again
///
/// It also lets a server that was started from a backup act on that cluster. It is refused, and changes nothing,
/// while the config freezes the cluster.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/unfreeze", tag = "clusters", responses(Shown))]
async fn unfreeze_cluster(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<Json<Cluster>> {
    needs_control(&caller, Role::Admin, &cluster)?;
    visible_cluster(&api, &caller, &cluster)?;
    if api.engine().cluster(Some(&cluster))?.restored {
        caller.needs(Role::Admin)?.needs_everything()?;
    }
    let view = api.engine().freeze(&cluster, None).await?;
    tracing::info!(cluster, by = caller.name(), "unfroze a cluster");
    Ok(Json(show(&api, view)))
}

/// Let a cluster's name mean whichever cluster its address now leads to
#[utoipa::path(post, path = "/v1/clusters/{cluster}/forget", tag = "clusters", responses(Shown))]
async fn forget_cluster(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<Json<Cluster>> {
    needs_control(&caller, Role::Admin, &cluster)?;
    let view = api.engine().forget_cluster(&cluster).await?;
    tracing::info!(cluster, by = caller.name(), "forgot a cluster");
    Ok(Json(show(&api, view)))
}

async fn mark(api: &Api, caller: &Caller, cluster: &str, id: BrokerId, mark: Mark) -> Answer<Json<Cluster>> {
    needs_control(caller, Role::Operator, cluster)?;
    let view = api.engine().mark(cluster, id, mark.clone()).await?;
    tracing::info!(cluster, broker = id.0, ?mark, by = caller.name(), "marked a broker");
    Ok(Json(show(api, view)))
}

async fn clear_marks(api: &Api, caller: &Caller, cluster: &str, id: BrokerId) -> Answer<Json<Cluster>> {
    let view = api.engine().clear_marks(cluster, id).await?;
    tracing::info!(cluster, broker = id.0, by = caller.name(), "removed all of a broker's marks");
    Ok(Json(show(api, view)))
}

/// Mark a broker to get no new replicas
#[utoipa::path(post, path = "/v1/clusters/{cluster}/brokers/{id}/cordon", tag = "clusters", responses(Shown))]
async fn cordon_broker(
    State(api): State<Api>,
    caller: Caller,
    Path((cluster, id)): Path<(String, BrokerId)>,
) -> Answer<Json<Cluster>> {
    mark(&api, &caller, &cluster, id, Mark::Cordoned).await
}

/// Mark a broker to get no new leaders
///
/// This moves no leader. A `rebalance` run with `leaders_only` does that.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/brokers/{id}/demote", tag = "clusters", responses(Shown))]
async fn demote_broker(
    State(api): State<Api>,
    caller: Caller,
    Path((cluster, id)): Path<(String, BrokerId)>,
) -> Answer<Json<Cluster>> {
    mark(&api, &caller, &cluster, id, Mark::Demoted).await
}

async fn unmark(
    api: &Api,
    caller: &Caller,
    cluster: &str,
    id: BrokerId,
    mark: Mark,
) -> Answer<Json<Cluster>> {
    needs_control(caller, Role::Operator, cluster)?;
    let view = api.engine().unmark(cluster, id, mark.clone()).await?;
    tracing::info!(cluster, broker = id.0, ?mark, by = caller.name(), "removed a broker's mark");
    Ok(Json(show(api, view)))
}

/// Let a cordoned broker get replicas again, and keep its other marks
#[utoipa::path(
    post,
    path = "/v1/clusters/{cluster}/brokers/{id}/uncordon",
    tag = "clusters",
    responses(Shown)
)]
async fn uncordon_broker(
    State(api): State<Api>,
    caller: Caller,
    Path((cluster, id)): Path<(String, BrokerId)>,
) -> Answer<Json<Cluster>> {
    unmark(&api, &caller, &cluster, id, Mark::Cordoned).await
}

/// Let a demoted broker get leaders again, and keep its other marks
#[utoipa::path(
    post,
    path = "/v1/clusters/{cluster}/brokers/{id}/undemote",
    tag = "clusters",
    responses(Shown)
)]
async fn undemote_broker(
    State(api): State<Api>,
    caller: Caller,
    Path((cluster, id)): Path<(String, BrokerId)>,
) -> Answer<Json<Cluster>> {
    unmark(&api, &caller, &cluster, id, Mark::Demoted).await
}

/// Remove all of a broker's marks
#[utoipa::path(
    post,
    path = "/v1/clusters/{cluster}/brokers/{id}/restore",
    tag = "clusters",
    responses(Shown)
)]
async fn restore_broker(
    State(api): State<Api>,
    caller: Caller,
    Asked(origin): Asked,
    Path((cluster, id)): Path<(String, BrokerId)>,
) -> Answer<Json<Cluster>> {
    needs_control(&caller, Role::Operator, &cluster)?;
    api.engine().restore_log_dirs(&cluster, id, origin).await?;
    clear_marks(&api, &caller, &cluster, id).await
}

/// Stop expecting a broker that is gone for good
#[utoipa::path(post, path = "/v1/clusters/{cluster}/brokers/{id}/forget", tag = "clusters", responses(Shown))]
async fn forget_broker(
    State(api): State<Api>,
    caller: Caller,
    Path((cluster, id)): Path<(String, BrokerId)>,
) -> Answer<Json<Cluster>> {
    needs_control(&caller, Role::Admin, &cluster)?;
    sampler(&api, &caller, &cluster)?.forget(id).await?;
    clear_marks(&api, &caller, &cluster, id).await
}

/// Unregister from Kafka, and forget, a broker that is gone for good
///
/// It must be down and hold no replica, and the cluster must not be frozen. The history shows the change as a run.
#[utoipa::path(
    post,
    path = "/v1/clusters/{cluster}/brokers/{id}/unregister",
    tag = "clusters",
    responses(Shown)
)]
async fn unregister_broker(
    State(api): State<Api>,
    caller: Caller,
    Asked(origin): Asked,
    Path((cluster, id)): Path<(String, BrokerId)>,
) -> Answer<Json<Cluster>> {
    needs_control(&caller, Role::Operator, &cluster)?;
    let sampler = sampler(&api, &caller, &cluster)?;
    // Afterwards Kafka has no trace of the broker, so the sampler must have seen it first.
    sampler.sample().await.map_err(EngineError::from)?;
    let run = api.engine().unregister_broker(&cluster, id, origin).await?;
    tracing::info!(cluster, broker = id.0, %run, by = caller.name(), "unregistered a broker");
    sampler.forget(id).await?;
    clear_marks(&api, &caller, &cluster, id).await
}
