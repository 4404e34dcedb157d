//! A cluster's findings, one by one and grouped by cause.

use axum::Json;
use axum::extract::State;
use kastellan_records::{Finding, Severity};
use kastellan_sampler::Restarts;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use super::clusters::visible_cluster;
use super::samples::marks;
use crate::diagnosis::{Evidence, Grouped, group};
use crate::extract::{Paging, Path, Query};
use crate::problem::{Answer, Problem};
use crate::{Api, Caller, Diagnosis, List};

/// There may be months of resolved findings, and no index serves a filter.
const MOST_RESOLVED_SEARCHED: u32 = 10_000;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_findings)).routes(routes!(get_diagnosis))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Which {
    /// The resolved findings instead of the open ones. A filter looks through the latest 10,000 of them.
    resolved: Option<bool>,
    /// Only those of exactly this severity.
    severity: Option<Severity>,
    /// Only those with this code.
    code: Option<String>,
    /// Only the open findings of the group that has this id in the cluster's diagnosis.
    group: Option<String>,
}

/// List a cluster's findings, most severe first
#[utoipa::path(get, path = "/v1/clusters/{cluster}/findings", tag = "clusters", params(Which, Paging),
    responses((status = OK, description = "A page of findings", body = List<Finding>)))]
async fn list_findings(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(Which { resolved, severity, code, group }): Query<Which>,
    Query(paging): Query<Paging>,
) -> Answer<Json<List<Finding>>> {
    visible_cluster(&api, &caller, &cluster)?;
    let (skip, jobs, resolved) =
        (paging.cursor.unwrap_or(0), caller.jobs_on(&cluster), resolved == Some(true));
    let stored =
        |skip, limit| api.engine().store().findings(&cluster, jobs.as_deref(), resolved, skip, limit);
    let next = |items: &[Finding], _: &Finding| skip.saturating_add(items.len() as u64).to_string();
    let mut all = match group {
        None if severity.is_none() && code.is_none() => {
            return paging.page(|limit| stored(skip, limit), next).await.map(Json);
        }
        None => stored(0, if resolved { MOST_RESOLVED_SEARCHED } else { u32::MAX }).await?,
        Some(_) if resolved => return Err(Problem::invalid("in the query: only open findings have a group")),
        Some(id) => {
            let groups = grouped(&api, &caller, &cluster).await?.into_iter();
            groups.filter(|it| it.group.id == id).flat_map(|it| it.findings).collect()
        }
    };
    all.retain(|it| {
        severity.is_none_or(|own| own == it.severity) && code.as_ref().is_none_or(|own| *own == it.code)
    });
    let rest = all.into_iter().skip(skip.try_into().unwrap_or(usize::MAX));
    let fetch = |limit: u32| std::future::ready(Answer::Ok(rest.take(limit as usize).collect()));
    paging.page(fetch, next).await.map(Json)
}

/// Say what is broken, what is at risk and what to do
///
/// It joins the last sample with the open findings, and groups both by cause.
#[utoipa::path(get, path = "/v1/clusters/{cluster}/diagnosis", tag = "clusters",
    responses((status = OK, description = "The groups, most urgent first", body = Diagnosis)))]
async fn get_diagnosis(
    State(api): State<Api>,
    caller: Caller,
    Path(cluster): Path<String>,
) -> Answer<Json<Diagnosis>> {
    let groups = grouped(&api, &caller, &cluster).await?.into_iter().map(|it| it.group).collect();
    Ok(Json(Diagnosis { groups, only_jobs: caller.jobs_on(&cluster) }))
}

async fn grouped(api: &Api, caller: &Caller, cluster: &str) -> Answer<Vec<Grouped>> {
    let (engine, view) = (api.engine(), visible_cluster(api, caller, cluster)?);
    let findings =
        engine.store().findings(cluster, caller.jobs_on(cluster).as_deref(), false, 0, u32::MAX).await?;
    let (marks, planned) = (marks(api, caller, cluster)?, engine.restarts(cluster)?);
    let restarts = Restarts { away: &planned.away, behind: &planned.behind };
    let sampled = api.sampler(cluster).map(|sampler| (sampler.summary(), sampler.faults(&marks, restarts)));
    let (summary, faults) = sampled.unwrap_or_default();
    let can_restart =
        engine.config().hooks.values().any(|hook| !hook.read_only && hook.restarts != Some(false));
    Ok(group(&Evidence { summary, faults, pending_leases: view.pending_leases, can_restart }, findings))
}
