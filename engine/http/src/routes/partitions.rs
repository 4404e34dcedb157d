//! The partitions behind each of a cluster's counts.

use axum::Json;
use axum::extract::State;
use kastellan_sampler::{ListQuery, Page, PartitionCounts, PartitionState, PartitionView, WhichPartitions};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use super::samples::sampler;
use crate::extract::{Path, Query};
use crate::problem::Answer;
use crate::{Api, Caller};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_all_partitions)).routes(routes!(count_partitions))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Only {
    /// Keeps the partitions that are known to be in this state.
    only: Option<PartitionState>,
}

/// List the partitions of all topics
#[utoipa::path(get, path = "/v1/clusters/{cluster}/partitions", tag = "samples", params(Only, WhichPartitions, ListQuery),
    responses((status = OK, description = "A page of them", body = Page<PartitionView>)))]
async fn list_all_partitions(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(Only { only }): Query<Only>,
    Query(which): Query<WhichPartitions>,
    Query(query): Query<ListQuery>,
) -> Answer<Json<Page<PartitionView>>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.partitions_in(only, &which, &query).await?))
}

/// Count the partitions in each state
#[utoipa::path(get, path = "/v1/clusters/{cluster}/partitions/counts", tag = "samples", params(WhichPartitions),
    responses((status = OK, description = "In the last sample", body = PartitionCounts)))]
async fn count_partitions(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(which): Query<WhichPartitions>,
) -> Answer<Json<PartitionCounts>> {
    Ok(Json(sampler(&api, &caller, &cluster)?.partition_counts(&which).await?))
}
