//! Clusters as their samplers last saw them.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use kastellan_config::Role;
use kastellan_input::Rate;
use kastellan_model::{BrokerId, Marks};
use kastellan_sampler::{
    BrokerDetail, BrokerView, ClientView, ClusterSummary, ControllerChange, GroupDetail, GroupView,
    ListQuery, Page, PartitionView, QuotaView, RegionView, Sampler, SeriesQuery, SeriesView,
    ThrottledClients, TopicView,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use super::clusters::{needs_control, visible_cluster};
use crate::extract::{Path, Query};
use crate::problem::{Answer, Problem};
use crate::{Api, Caller};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(take_sample))
        .routes(routes!(list_brokers))
        .routes(routes!(get_broker))
        .routes(routes!(list_topics))
        .routes(routes!(list_partitions))
        .routes(routes!(list_topic_groups))
        .routes(routes!(list_groups))
        .routes(routes!(get_group_lag))
        .routes(routes!(list_regions))
        .routes(routes!(list_quotas))
        .routes(routes!(list_clients))
        .routes(routes!(list_throttled_clients))
        .routes(routes!(list_controllers))
        .routes(routes!(list_series))
}

pub(super) fn sampler(api: &Api, caller: &Caller, cluster: &str) -> Answer<Arc<Sampler>> {
    visible_cluster(api, caller, cluster)?;
    api.sampler(cluster).ok_or_else(|| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("cluster {cluster} is not being sampled"))
    })
}

/// The `broker_capacity` that the cluster's `capacity` job sets; the least, if it has several such jobs.
pub(crate) fn job_capacity(api: &Api, cluster: &str) -> Option<u64> {
    let config = api.engine().config();
    let jobs = config.jobs.values().filter(|job| job.policy == "capacity" && job.covers(cluster));
    jobs.filter_map(|job| Rate::deserialize(job.settings.get("broker_capacity")?).ok())
        .map(|rate| rate.0)
        .min()
}

pub(super) fn marks(api: &Api, caller: &Caller, cluster: &str) -> Answer<Marks> {
    let marks = visible_cluster(api, caller, cluster)?.marks.into_iter();
    Ok(marks
        .filter_map(|(id, marks)| Some((BrokerId(id.parse().ok()?), marks.into_iter().collect())))
        .collect())
}

/// Sample the cluster now
///
/// It needs an operator, since policies then read rates that span less time than usual.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/sample", tag = "samples",
    responses((status = OK, description = "The cluster in the new sample", body = ClusterSummary)))]
async fn take_sample(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<Json<ClusterSummary>> {
    needs_control(&caller, Role::Operator, &cluster)?;
    let sampler = sampler(&api, &caller, &cluster)?;
    // In a task of its own, so that a caller who goes away cannot leave a sample half taken.
    let sampled = tokio::spawn(async move { sampler.refresh().await.map(|()| sampler.summary()) });
    Ok(Json(sampled.await.map_err(Problem::internal)??))
}

/// List the brokers
#[utoipa::path(get, path = "/v1/clusters/{cluster}/brokers", tag = "samples", params(ListQuery),
    responses((status = OK, description = "A page of them", body = Page<BrokerView>)))]
async fn list_brokers(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<Page<BrokerView>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.brokers(&query, &marks(&api, &caller, &cluster)?).await?))
}

/// Show a broker, with its topics and its last day
#[utoipa::path(get, path = "/v1/clusters/{cluster}/brokers/{id}", tag = "samples",
    responses((status = OK, description = "The broker", body = BrokerDetail)))]
async fn get_broker(
    State(api): State<Api>,
    caller: Caller,
    Path((cluster, id)): Path<(String, BrokerId)>,
) -> Answer<Json<BrokerDetail>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.broker(id, &marks(&api, &caller, &cluster)?).await?))
}

/// List the topics
#[utoipa::path(get, path = "/v1/clusters/{cluster}/topics", tag = "samples", params(ListQuery),
    responses((status = OK, description = "A page of them", body = Page<TopicView>)))]
async fn list_topics(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<Page<TopicView>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.topics(&query).await?))
}

/// List a topic's partitions
#[utoipa::path(get, path = "/v1/clusters/{cluster}/topics/{topic}/partitions", tag = "samples", params(ListQuery),
    responses((status = OK, description = "A page of them", body = Page<PartitionView>)))]
async fn list_partitions(
    State(api): State<Api>,
    caller: Caller,
    Path((cluster, topic)): Path<(String, String)>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<Page<PartitionView>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.partitions(&topic, &query).await?))
}

/// List the consumer groups that read a topic, with their lag on it
#[utoipa::path(get, path = "/v1/clusters/{cluster}/topics/{topic}/groups", tag = "samples", params(ListQuery),
    responses((status = OK, description = "A page of them", body = Page<GroupView>)))]
async fn list_topic_groups(
    State(api): State<Api>,
    caller: Caller,
    Path((cluster, topic)): Path<(String, String)>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<Page<GroupView>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.groups_of(&topic, &query).await?))
}

// A group's id can be any text, such as `..`, which a path could not carry.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OfGroup {
    /// The group's id.
    group: String,
}

/// Show one consumer group's lag on each partition
///
/// Without `sort`, the partitions whose end offset is unknown come first, and then those furthest behind.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/lag", tag = "samples", params(OfGroup, ListQuery),
    responses((status = OK, description = "The group, and a page of its partitions", body = GroupDetail)))]
async fn get_group_lag(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(OfGroup { group }): Query<OfGroup>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<GroupDetail>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.group(&group, &query).await?))
}

/// List the consumer groups, with their lag
#[utoipa::path(get, path = "/v1/clusters/{cluster}/groups", tag = "samples", params(ListQuery),
    responses((status = OK, description = "A page of them", body = Page<GroupView>)))]
async fn list_groups(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<Page<GroupView>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.groups(&query).await?))
}

/// List the regions, with their traffic and capacity
#[utoipa::path(get, path = "/v1/clusters/{cluster}/regions", tag = "samples", params(ListQuery),
    responses((status = OK, description = "A page of them", body = Page<RegionView>)))]
async fn list_regions(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<Page<RegionView>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.regions(&query, job_capacity(&api, &cluster)).await?))
}

/// List the client quotas
#[utoipa::path(get, path = "/v1/clusters/{cluster}/quotas", tag = "samples", params(ListQuery),
    responses((status = OK, description = "A page of them", body = Page<QuotaView>)))]
async fn list_quotas(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<Page<QuotaView>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.quotas(&query).await?))
}

/// List the clients that the brokers' metrics name, busiest first
#[utoipa::path(get, path = "/v1/clusters/{cluster}/clients", tag = "samples", params(ListQuery),
    responses((status = OK, description = "A page of them", body = Page<ClientView>)))]
async fn list_clients(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<Page<ClientView>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.clients(&query).await?))
}

/// List the clients that a quota is holding back
#[utoipa::path(get, path = "/v1/clusters/{cluster}/throttled", tag = "samples",
    responses((status = OK, description = "The clients", body = ThrottledClients)))]
async fn list_throttled_clients(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<Json<ThrottledClients>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.throttled().await?))
}

/// List the changes of controller, newest first
#[utoipa::path(get, path = "/v1/clusters/{cluster}/controllers", tag = "samples", params(ListQuery),
    responses((status = OK, description = "A page of them", body = Page<ControllerChange>)))]
async fn list_controllers(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<Page<ControllerChange>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.controllers(&query).await?))
}

/// Read a metric's history
#[utoipa::path(get, path = "/v1/clusters/{cluster}/series", tag = "samples", params(SeriesQuery),
    responses((status = OK, description = "One series for each subject", body = Page<SeriesView>)))]
async fn list_series(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<SeriesQuery>,
) -> Answer<Json<Page<SeriesView>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.series(&query).await?))
}
