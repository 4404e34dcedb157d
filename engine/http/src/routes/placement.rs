//! What `kafka-reassign-partitions` asks of a cluster: reads as it is now, and two changes, each of them a run.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use kastellan_config::Role;
use kastellan_model::{ClusterError, ConfigResource, GrantKind, Scope, Storage, TopicName, keys};
use kastellan_runtime::{Command, EngineError, EngineResult, Reader};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use super::clusters::needs_control;
use super::start::{Accepted, IdempotencyKey, beyond_ceiling};
use crate::extract::{Asked, Body, Path, Query};
use crate::problem::{Answer, Problem};
use crate::{
    Api, Caller, ForeignMoves, List, PartitionCondition, Placement, ThrottleScope, ThrottleValue, Throttles,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_placements))
        .routes(routes!(list_throttles))
        .routes(routes!(clear_throttles))
        .routes(routes!(cancel_moves))
}

pub(super) fn reader(api: &Api, caller: &Caller, cluster: &str) -> Answer<Reader> {
    caller.needs_cluster(cluster)?;
    Ok(api.engine().reader(Some(cluster))?)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct PartitionQuery {
    /// Names, separated by commas; all by default. Unknown ones are left out.
    topics: Option<String>,
    #[param(inline)]
    only: Option<PartitionCondition>,
    /// Also asks the brokers which directory holds each replica.
    log_dirs: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct ThrottleQuery {
    /// The topics to read beside the brokers, separated by commas.
    topics: Option<String>,
    /// Reads every topic, and the default for all brokers.
    all: Option<bool>,
}

/// Each name once, as Kafka wants it.
fn names(list: &str) -> Vec<TopicName> {
    BTreeSet::from_iter(list.split(',').filter(|name| !name.is_empty())).into_iter().map(Into::into).collect()
}

/// Ask the cluster where partitions are now
#[utoipa::path(get, path = "/v1/clusters/{cluster}/placements", tag = "reassignments", params(PartitionQuery),
    responses((status = OK, description = "By topic and number, on one page", body = List<Placement>)))]
async fn list_placements(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<PartitionQuery>,
) -> Answer<Json<List<Placement>>> {
    Ok(Json(placements(&reader(&api, &caller, &cluster)?, &query).await?))
}

async fn placements(
    Reader { cluster, .. }: &Reader,
    query: &PartitionQuery,
) -> EngineResult<List<Placement>> {
    let topics = query.topics.as_deref().map(names);
    let scope = match (&topics, query.only) {
        (Some(topics), _) => Scope::Topics(topics),
        (None, Some(PartitionCondition::Moving)) => Scope::Moving,
        (None, _) => Scope::All,
    };
    let metadata = cluster.metadata(scope).await?;
    let storage =
        if query.log_dirs == Some(true) { cluster.storage(scope).await? } else { Storage::default() };
    let all = metadata.partitions().map(|(id, partition)| Placement::new(id, partition, &storage));
    let is_wanted = |placement: &Placement| match query.only {
        Some(PartitionCondition::Moving) => placement.is_moving(),
        Some(PartitionCondition::NotPreferred) => !placement.is_preferred(),
        None => true,
    };
    Ok(all.filter(is_wanted).collect())
}

/// Ask the cluster which replication throttles are set now
#[utoipa::path(get, path = "/v1/clusters/{cluster}/throttles", tag = "reassignments", params(ThrottleQuery),
    responses((status = OK, description = "Whoever set them", body = Throttles)))]
async fn list_throttles(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<ThrottleQuery>,
) -> Answer<Json<Throttles>> {
    Ok(Json(throttles(&reader(&api, &caller, &cluster)?, query).await?))
}

async fn throttles(Reader { cluster, .. }: &Reader, query: ThrottleQuery) -> EngineResult<Throttles> {
    let (topics, default) = match query.all {
        Some(true) => {
            let topics = cluster.metadata(Scope::All).await?.topics;
            (topics.iter().map(|it| it.name.clone()).collect(), Some(ConfigResource::Cluster))
        }
        _ => (names(&query.topics.unwrap_or_default()), None),
    };
    let metadata = cluster.metadata(Scope::Moving).await?;
    let (brokers, down): (Vec<_>, Vec<_>) =
        metadata.brokers.iter().map(|broker| broker.id).partition(|&id| metadata.is_alive(id));
    let topics = topics.into_iter().map(ConfigResource::Topic);
    let resources: Vec<_> =
        brokers.iter().copied().map(ConfigResource::Broker).chain(default).chain(topics).collect();
    let mut items = Vec::new();
    for (resource, configs) in resources.iter().zip(cluster.configs(&resources, &keys::THROTTLES).await?) {
        let configs = match configs {
            Ok(configs) => configs,
            Err(ClusterError::NotFound(_)) => continue,
            Err(error) => {
                return Err(EngineError::Cluster(format!(
                    "cannot read the throttles of {resource}: {error}"
                )));
            }
        };
        let set = |key| Some(ThrottleValue::new(resource, key, configs.overridden(resource, key)?));
        items.extend(keys::THROTTLES.into_iter().filter_map(set));
    }
    let mut moving = metadata.partitions().next().is_some();
    // Reading every log of every broker is worth it only if there is a throttle that a copy may need.
    if !moving && !items.is_empty() {
        moving = cluster.storage(Scope::All).await?.topics.values().flatten().any(|log| log.future);
    }
    Ok(Throttles { items, moving, brokers, down })
}

/// A token or a person needs the grant that an ad-hoc run would need for the same change.
fn needs_grant<'a>(
    caller: &Caller,
    cluster: &str,
    kind: GrantKind,
    topics: impl IntoIterator<Item = &'a str>,
) -> Answer<()> {
    let Some(grants) = caller.needs(Role::Operator)?.needs_job(None)?.grants_on(cluster) else {
        return Ok(());
    };
    let Some(allowed) = grants.0.get(&kind) else {
        return Err(beyond_ceiling(caller, &format!("this needs the grant {kind}")));
    };
    match topics.into_iter().find(|topic| !allowed.matches(topic)) {
        Some(topic) => Err(beyond_ceiling(caller, &format!("this needs the grant {kind} for topic {topic}"))),
        None => Ok(()),
    }
}

/// Remove the throttles that another tool has left
///
/// The run changes nothing while any move is running, and never removes a lease of this Kastellan.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/throttles/clear", tag = "reassignments", params(IdempotencyKey),
    request_body = Option<ThrottleScope>, responses(Accepted))]
async fn clear_throttles(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Asked(origin): Asked,
    Body(ThrottleScope { topics }): Body<ThrottleScope>,
) -> Answer<Accepted> {
    needs_control(&caller, Role::Operator, &cluster)?;
    needs_grant(&caller, &cluster, GrantKind::Throttle, [])?;
    Ok(Accepted(api.engine().command(&cluster, Command::ClearThrottles { topics }, origin).await?))
}

/// Cancel moves that another tool has started
///
/// The run's report lists those that go on, since cancelling them would lose data.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/moves/cancel", tag = "reassignments", params(IdempotencyKey),
    request_body = ForeignMoves, responses(Accepted))]
async fn cancel_moves(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Asked(origin): Asked,
    Body(ForeignMoves { partitions, replicas }): Body<ForeignMoves>,
) -> Answer<Accepted> {
    needs_control(&caller, Role::Operator, &cluster)?;
    let ids = partitions.iter().chain(replicas.iter().map(|replica| &replica.partition));
    needs_grant(&caller, &cluster, GrantKind::Reassign, ids.map(|id| &*id.topic))?;
    if partitions.is_empty() && replicas.is_empty() {
        return Err(Problem::invalid("in the body: name the moves to cancel, in partitions or replicas"));
    }
    Ok(Accepted(api.engine().command(&cluster, Command::CancelMoves { partitions, replicas }, origin).await?))
}
