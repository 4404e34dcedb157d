//! The moves that are in flight in a cluster, whoever has started them.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use kastellan_model::{BrokerId, Cluster, PartitionId, Replicas, Scope, Storage};
use kastellan_records::RunId;
use kastellan_runtime::EngineResult;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use super::placement::reader;
use crate::extract::Path;
use crate::problem::Answer;
use crate::{Api, Caller};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_moves_in_flight))
}

#[derive(Serialize, ToSchema)]
struct MovesInFlight {
    between_brokers: Vec<BrokerMove>,
    between_dirs: Vec<DirMove>,
    /// The live brokers that did not describe their directories, and so may have more moves between them.
    unread_brokers: Vec<BrokerId>,
}

#[derive(Serialize, ToSchema)]
struct BrokerMove {
    #[serde(flatten)]
    id: PartitionId,
    /// In no certain order: Kafka does not keep it.
    #[schema(value_type = Vec<BrokerId>)]
    from: Replicas,
    #[schema(value_type = Vec<BrokerId>)]
    to: Replicas,
    /// Null if no run of this Kastellan has started it.
    run: Option<RunId>,
}

#[derive(Serialize, ToSchema)]
struct DirMove {
    #[serde(flatten)]
    id: PartitionId,
    broker: BrokerId,
    from: Option<String>,
    to: Option<String>,
    /// Null if no run of this Kastellan has started it.
    run: Option<RunId>,
}

/// Ask the cluster which moves are in flight now
#[utoipa::path(get, path = "/v1/clusters/{cluster}/moves", tag = "reassignments",
    responses((status = OK, description = "By topic and number", body = MovesInFlight)))]
async fn list_moves_in_flight(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<Json<MovesInFlight>> {
    Ok(Json(read(&api, &cluster, &*reader(&api, &caller, &cluster)?.cluster).await?))
}

async fn read(api: &Api, name: &str, cluster: &dyn Cluster) -> EngineResult<MovesInFlight> {
    // Before and after, so that a run's move which starts or ends meanwhile does not pass for another tool's.
    let mut owners = api.engine().own_moves(name)?;
    let (metadata, storage) = tokio::join!(cluster.metadata(Scope::Moving), cluster.storage(Scope::All));
    owners.extend(api.engine().own_moves(name)?);
    // A managed service may hide the directories, which leaves every broker unread.
    let (metadata, storage): (_, Storage) = (metadata?, storage.unwrap_or_default());

    let between_brokers = metadata.partitions().map(|(id, partition)| BrokerMove {
        from: partition.originals(),
        to: partition.target(),
        run: owners.get(&id).copied(),
        id,
    });
    let copies = storage.topics.iter().flat_map(|(topic, logs)| {
        let copies = logs.iter().filter(|log| log.future);
        copies.map(|log| (PartitionId { topic: topic.clone(), partition: log.partition }, log.broker))
    });
    let between_dirs = BTreeSet::from_iter(copies).into_iter().map(|(id, broker)| {
        let [from, to] = [false, true].map(|future| storage.dir_of(&id, broker, future).map(str::to_owned));
        DirMove { broker, from, to, run: owners.get(&id).copied(), id }
    });
    let live = metadata.brokers.iter().filter(|broker| broker.alive).map(|broker| broker.id);
    Ok(MovesInFlight {
        between_brokers: between_brokers.collect(),
        between_dirs: between_dirs.collect(),
        unread_brokers: live.filter(|&id| storage.dirs.iter().all(|dir| dir.broker != id)).collect(),
    })
}
