//! The KRaft controllers, as the cluster describes them now.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use kastellan_model::{BrokerId, ClusterError, Voter};
use kastellan_runtime::EngineError;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use super::placement::reader;
use crate::extract::Path;
use crate::problem::{Answer, Problem};
use crate::{Api, Caller};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_quorum)).routes(routes!(get_metadata_version))
}

#[derive(Serialize, ToSchema)]
struct QuorumView {
    /// The active controller; null while there is none.
    leader: Option<BrokerId>,
    epoch: i32,
    /// The voters can change while the cluster runs.
    dynamic: bool,
    voters: Vec<QuorumMember>,
    /// The brokers and controllers that copy the metadata log, and have no vote.
    observers: Vec<QuorumMember>,
}

#[derive(Serialize, ToSchema)]
struct QuorumMember {
    id: BrokerId,
    /// It had all of the leader's log within the last two seconds. Null if Kafka does not tell.
    caught_up: Option<bool>,
    /// How many of the leader's records it lacks; null if that is unknown.
    lag: Option<u64>,
    /// Null if it has never fetched from this leader, or Kafka does not tell.
    secs_since_fetch: Option<f64>,
    /// Only a voter's are known, and only from Kafka 3.9.
    endpoints: Vec<String>,
}

impl From<&Voter> for QuorumMember {
    fn from(voter: &Voter) -> Self {
        Self {
            id: voter.id,
            caught_up: voter.caught_up,
            lag: voter.lag,
            secs_since_fetch: voter.last_fetch.map(|ago| ago.as_secs_f64()),
            endpoints: voter.endpoints.iter().map(ToString::to_string).collect(),
        }
    }
}

/// Levels of the feature `metadata.version`.
#[derive(Serialize, ToSchema)]
struct MetadataLevels {
    /// The one that the cluster uses.
    finalized: i16,
    /// The highest that every live broker supports.
    supported: i16,
}

/// Asking again will not help on a cluster that has no such thing, or hides it.
fn unavailable(error: ClusterError) -> Problem {
    match error {
        ClusterError::Unsupported(_) | ClusterError::Refused(_) | ClusterError::Unknown(_) => {
            Problem::new(StatusCode::CONFLICT, error)
        }
        _ => EngineError::from(error).into(),
    }
}

/// Ask the cluster for its controller quorum now
#[utoipa::path(get, path = "/v1/clusters/{cluster}/quorum", tag = "clusters",
    responses((status = OK, description = "Its members, by id", body = QuorumView)))]
async fn get_quorum(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<Json<QuorumView>> {
    let quorum = reader(&api, &caller, &cluster)?.cluster.quorum().await.map_err(unavailable)?;
    Ok(Json(QuorumView {
        leader: quorum.leader,
        epoch: quorum.epoch,
        dynamic: quorum.is_dynamic(),
        voters: quorum.voters.iter().map(Into::into).collect(),
        observers: quorum.observers.iter().map(Into::into).collect(),
    }))
}

/// Ask the brokers for their `metadata.version` now
#[utoipa::path(get, path = "/v1/clusters/{cluster}/metadata-version", tag = "clusters",
    responses((status = OK, description = "Its levels", body = MetadataLevels)))]
async fn get_metadata_version(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<Json<MetadataLevels>> {
    let levels = reader(&api, &caller, &cluster)?.cluster.metadata_version().await.map_err(unavailable)?;
    Ok(Json(MetadataLevels { finalized: levels.finalized, supported: levels.supported }))
}
