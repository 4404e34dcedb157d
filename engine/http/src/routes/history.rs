//! Reading runs, and what they did.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use bytes::Bytes;
use kastellan_config::Role;
use kastellan_records::{
    Action, ActionKind, Event, FileInfo, Move, Run, RunFilter, RunId, RunState, Store, StoreResult,
};
use kastellan_runtime::{RunSummary, RunView};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use crate::extract::{Paging, Path, Query};
use crate::problem::{Answer, Problem};
use crate::{Api, Caller, List, Step};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_runs))
        .routes(routes!(get_run))
        .routes(routes!(get_run_summary))
        .routes(routes!(list_events))
        .routes(routes!(list_actions))
        .routes(routes!(list_moves))
        .routes(routes!(list_files))
        .routes(routes!(get_file))
        .routes(routes!(get_saved_step))
}

pub(super) async fn visible_run(api: &Api, caller: &Caller, id: RunId) -> Answer<Run> {
    let run = api.engine().store().run(id).await?;
    let run = run.ok_or_else(|| Problem::not_found(format!("there is no run {id}")))?;
    caller.needs_job(run.spec.job.as_deref())?.needs_cluster(&run.spec.cluster)?;
    Ok(run)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Filter {
    job: Option<String>,
    cluster: Option<String>,
    policy: Option<String>,
    state: Option<RunState>,
    /// Only the runs that have not ended.
    live: Option<bool>,
    // `Paging` reads these. Any other key is refused, since a misspelt filter would list every run.
    #[param(ignore)]
    #[serde(rename = "cursor")]
    _cursor: Option<String>,
    #[param(ignore)]
    #[serde(rename = "limit")]
    _limit: Option<String>,
}

/// List runs, newest first
#[utoipa::path(get, path = "/v1/runs", tag = "runs", params(Filter, Paging),
    responses((status = OK, description = "A page of runs", body = List<RunSummary>)))]
async fn list_runs(
    State(api): State<Api>,
    caller: Caller,
    Query(Filter { job, cluster, policy, state, live, .. }): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Json<List<RunSummary>>> {
    let filter = RunFilter {
        job,
        cluster,
        policy,
        state,
        live: live.unwrap_or_default(),
        among_jobs: None,
        among_clusters: None,
        before: paging.cursor.map(|id| RunId(id.try_into().unwrap_or(i64::MAX))),
    };
    let page = paging
        .page(|limit| newest(api.engine().store(), &caller, filter, limit), |_, run| run.id.to_string())
        .await?;
    Ok(Json(List { items: page.items.iter().map(Into::into).collect(), next: page.next }))
}

async fn newest(store: &dyn Store, caller: &Caller, filter: RunFilter, limit: u32) -> StoreResult<Vec<Run>> {
    if caller.needs_everything().is_ok() {
        return store.runs(&filter, limit).await;
    }
    let mut runs = BTreeMap::new();
    for rights in caller.rights() {
        let (among_jobs, among_clusters) = (rights.jobs.clone(), rights.clusters.clone());
        for part in &indexed_parts(RunFilter { among_jobs, among_clusters, ..filter.clone() }) {
            runs.extend(store.runs(part, limit).await?.into_iter().map(|run| (run.id, run)));
        }
    }
    Ok(runs.into_values().rev().take(limit as usize).collect())
}

/// One for each of a limited caller's jobs or clusters. Each has an index, whereas one query for all
/// would read the whole history to find a job that seldom runs.
fn indexed_parts(filter: RunFilter) -> Vec<RunFilter> {
    match (&filter.job, &filter.among_jobs, &filter.cluster, &filter.among_clusters) {
        (None, Some(jobs), ..) => {
            jobs.iter().map(|job| RunFilter { job: Some(job.clone()), ..filter.clone() }).collect()
        }
        (None, None, None, Some(clusters)) => clusters
            .iter()
            .map(|cluster| RunFilter { cluster: Some(cluster.clone()), ..filter.clone() })
            .collect(),
        _ => vec![filter],
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Detail {
    /// How many of its first actions to include; 10,000 by default.
    #[param(maximum = 10_000)]
    actions: Option<u32>,
}

/// Show a run, with its settings, report, first actions and last log lines
#[utoipa::path(get, path = "/v1/runs/{id}", tag = "runs", params(("id" = RunId, Path), Detail),
    responses((status = OK, description = "The run", body = RunView)))]
async fn get_run(
    State(api): State<Api>,
    caller: Caller,
    Path(id): Path<RunId>,
    Query(detail): Query<Detail>,
) -> Answer<Json<RunView>> {
    let actions = detail.actions.unwrap_or(Paging::MAX_LIMIT);
    if actions > Paging::MAX_LIMIT {
        let most = Paging::MAX_LIMIT;
        return Err(Problem::invalid(format!(
            "in the query: actions is at most {most}; /v1/runs/{id}/actions has all"
        )));
    }
    visible_run(&api, &caller, id).await?;
    Ok(Json(api.engine().run(id, actions).await?))
}

/// Show a run as lists do, which is cheap enough to poll
#[utoipa::path(get, path = "/v1/runs/{id}/summary", tag = "runs", params(("id" = RunId, Path)),
    responses((status = OK, description = "The run", body = RunSummary)))]
async fn get_run_summary(
    State(api): State<Api>,
    caller: Caller,
    Path(id): Path<RunId>,
) -> Answer<Json<RunSummary>> {
    Ok(Json((&visible_run(&api, &caller, id).await?).into()))
}

/// List a run's log, oldest first
///
/// To follow it, give the last `seq` that you have seen as the cursor.
#[utoipa::path(get, path = "/v1/runs/{id}/events", tag = "runs", params(("id" = RunId, Path), Paging),
    responses((status = OK, description = "A page of the log", body = List<Event>)))]
async fn list_events(
    State(api): State<Api>,
    caller: Caller,
    Path(id): Path<RunId>,
    Query(paging): Query<Paging>,
) -> Answer<Json<List<Event>>> {
    visible_run(&api, &caller, id).await?;
    let fetch = |limit| api.engine().store().events(id, paging.cursor.unwrap_or(0), limit);
    paging.page(fetch, |_, last| last.seq.to_string()).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ActionFilter {
    /// Leaves out this kind, such as `throttle`.
    without: Option<ActionKind>,
}

/// List a run's actions, oldest first
#[utoipa::path(get, path = "/v1/runs/{id}/actions", tag = "runs", params(("id" = RunId, Path), ActionFilter, Paging),
    responses((status = OK, description = "A page of actions", body = List<Action>)))]
async fn list_actions(
    State(api): State<Api>,
    caller: Caller,
    Path(id): Path<RunId>,
    Query(ActionFilter { without }): Query<ActionFilter>,
    Query(paging): Query<Paging>,
) -> Answer<Json<List<Action>>> {
    visible_run(&api, &caller, id).await?;
    let fetch = async |limit: u32| {
        let (mut kept, mut after) = (Vec::new(), paging.cursor.unwrap_or(0));
        let batch = if without.is_some() { limit.max(1_000) } else { limit };
        while kept.len() < limit as usize {
            let actions = api.engine().store().actions(id, after, batch).await?;
            let Some(last) = actions.last() else { break };
            after = last.seq;
            kept.extend(actions.into_iter().filter(|action| Some(action.kind) != without));
        }
        StoreResult::Ok(kept)
    };
    paging.page(fetch, |_, last| last.seq.to_string()).await.map(Json)
}

/// List a run's moves, oldest first
#[utoipa::path(get, path = "/v1/runs/{id}/moves", tag = "runs", params(("id" = RunId, Path), Paging),
    responses((status = OK, description = "A page of moves", body = List<Move>)))]
async fn list_moves(
    State(api): State<Api>,
    caller: Caller,
    Path(id): Path<RunId>,
    Query(paging): Query<Paging>,
) -> Answer<Json<List<Move>>> {
    visible_run(&api, &caller, id).await?;
    let fetch = |limit| api.engine().store().moves(id, paging.cursor.unwrap_or(0), limit);
    paging.page(fetch, |_, last| last.seq.to_string()).await.map(Json)
}

/// List the files that a run's policy has stored
#[utoipa::path(get, path = "/v1/runs/{id}/files", tag = "runs", params(("id" = RunId, Path)),
    responses((status = OK, description = "By name", body = List<FileInfo>)))]
async fn list_files(
    State(api): State<Api>,
    caller: Caller,
    Path(id): Path<RunId>,
) -> Answer<Json<List<FileInfo>>> {
    visible_run(&api, &caller, id).await?;
    Ok(Json(api.engine().store().files(id).await?.into_iter().collect()))
}

/// Download one of a run's files
#[utoipa::path(get, path = "/v1/runs/{id}/files/{name}", tag = "runs",
    responses((status = OK, description = "Its bytes", content_type = "application/octet-stream")))]
async fn get_file(
    State(api): State<Api>,
    caller: Caller,
    Path((id, name)): Path<(RunId, String)>,
) -> Answer<impl IntoResponse> {
    visible_run(&api, &caller, id).await?;
    Ok((
        [(header::CONTENT_DISPOSITION, "attachment")],
        Bytes::from_owner(api.engine().file(id, &name).await?),
    ))
}

/// Show what a run's next step, or its failed one, starts from
#[utoipa::path(get, path = "/v1/runs/{id}/step", tag = "runs", params(("id" = RunId, Path)),
    responses((status = OK, description = "The saved step", body = Step)))]
async fn get_saved_step(State(api): State<Api>, caller: Caller, Path(id): Path<RunId>) -> Answer<Json<Step>> {
    visible_run(&api, &caller.needs(Role::Operator)?, id).await?;
    Ok(Json(api.engine().saved_step(id).await?.into()))
}
