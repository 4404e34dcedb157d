//! What follows an ended run: its outcome, a retry and a rollback.

use axum::Json;
use axum::extract::State;
use kastellan_config::Role;
use kastellan_model::GrantKind;
use kastellan_records::{Run, RunId};
use kastellan_runtime::{EngineError, Offer, PolicySource, Retry, RunOutcome};
use utoipa_axum::routes;

use super::Routes;
use super::history::visible_run;
use super::start::{Accepted, IdempotencyKey, beyond_ceiling, ceiling, may_relax};
use crate::extract::{Asked, Body, Path};
use crate::problem::{Answer, Problem};
use crate::{Api, Caller, NewRetry, Rollback};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_outcome)).routes(routes!(retry_run)).routes(routes!(roll_back_run))
}

/// Show what an ended run has done, and whether the caller can retry it or roll it back
#[utoipa::path(get, path = "/v1/runs/{id}/outcome", tag = "runs", params(("id" = RunId, Path)),
    responses((status = OK, description = "The outcome", body = RunOutcome)))]
async fn get_outcome(
    State(api): State<Api>,
    caller: Caller,
    Path(id): Path<RunId>,
) -> Answer<Json<RunOutcome>> {
    let run = visible_run(&api, &caller, id).await?;
    let mut outcome = api.engine().outcome(&run).await?;
    outcome.followed_by.retain(|later| {
        caller.needs_job(later.job.as_deref()).and_then(|it| it.needs_cluster(&later.cluster)).is_ok()
    });
    let offer = |[real, dry]: [Answer<()>; 2]| Offer {
        refused: real.err().map(|it| it.detail),
        dry_run_refused: dry.err().map(|it| it.detail),
    };
    if outcome.retry.is_some() {
        let real = may_retry(&api, &caller, &run, false).await;
        let dry = if real.is_ok() { Ok(()) } else { may_retry(&api, &caller, &run, true).await };
        outcome.retry = Some(offer([real, dry]));
    }
    if outcome.rollback.is_some() {
        outcome.rollback = Some(offer([false, true].map(|dry_run| may_roll_back(&caller, &run, dry_run))));
    }
    Ok(Json(outcome))
}

/// Finish the rest of a failed or cancelled run, or run a dry run for real
///
/// The new run has the ended run's settings, on that run's cluster.
#[utoipa::path(post, path = "/v1/runs/{id}/retry", tag = "runs", params(("id" = RunId, Path), IdempotencyKey),
    request_body = Option<NewRetry>, responses(Accepted))]
async fn retry_run(
    State(api): State<Api>,
    caller: Caller,
    Path(id): Path<RunId>,
    Asked(origin): Asked,
    Body(NewRetry { dry_run, needs_approval }): Body<NewRetry>,
) -> Answer<Accepted> {
    let caller = caller.needs(Role::Operator)?;
    let run = visible_run(&api, &caller, id).await?;
    if let Some(undone) = run.spec.rollback_of {
        may_roll_back(&caller, &visible_run(&api, &caller, undone).await?, dry_run)?;
        return Ok(Accepted(api.engine().retry_rollback(&run, dry_run, origin).await?));
    }
    let retry = Retry { needs_approval, origin, ..allowed_retry(&api, &caller, &run, dry_run).await? };
    api.engine().retry(id, retry).await.map(Accepted).map_err(|error| explained(&caller, &run, error))
}

async fn may_retry(api: &Api, caller: &Caller, run: &Run, dry_run: bool) -> Answer<()> {
    if let Some(undone) = run.spec.rollback_of {
        return may_roll_back(caller, &visible_run(api, caller, undone).await?, dry_run);
    }
    let retry = allowed_retry(api, caller, run, dry_run).await?;
    api.engine().check_retry(run, retry).await.map_err(|error| explained(caller, run, error))
}

/// A retry is judged like a first start by this caller, whoever started the ended run.
async fn allowed_retry(api: &Api, caller: &Caller, Run { spec, .. }: &Run, dry_run: bool) -> Answer<Retry> {
    let caller = caller.needs(Role::Operator)?.needs_job(spec.job.as_deref())?;
    caller.needs_cluster(&spec.cluster)?;
    let mut retry = Retry { dry_run, ..Retry::default() };
    if spec.job.is_none() {
        if !(spec.relax.is_empty() && spec.accept_offline.0.is_empty()) {
            may_relax(&caller)?;
        }
        if !dry_run {
            let policy = PolicySource::Name(spec.policy.clone());
            retry.grant_ceiling = ceiling(api, &caller, &spec.cluster, &policy).await;
        }
    }
    Ok(retry)
}

fn explained(caller: &Caller, run: &Run, error: EngineError) -> Problem {
    match error {
        EngineError::Forbidden(refusal) if run.spec.job.is_none() => beyond_ceiling(caller, &refusal),
        other => other.into(),
    }
}

/// Undo a run's moves, cordons, lasting configs and quotas
#[utoipa::path(post, path = "/v1/runs/{id}/rollback", tag = "runs", params(("id" = RunId, Path), IdempotencyKey),
    request_body = Option<Rollback>, responses(Accepted))]
async fn roll_back_run(
    State(api): State<Api>,
    caller: Caller,
    Path(id): Path<RunId>,
    Asked(origin): Asked,
    Body(Rollback { dry_run }): Body<Rollback>,
) -> Answer<Accepted> {
    let caller = caller.needs(Role::Operator)?;
    may_roll_back(&caller, &visible_run(&api, &caller, id).await?, dry_run)?;
    Ok(Accepted(api.engine().rollback(id, dry_run, origin).await?))
}

fn may_roll_back(caller: &Caller, Run { id, spec, .. }: &Run, dry_run: bool) -> Answer<()> {
    // A rollback belongs to no job, so a caller who is limited to some could not follow or stop it.
    let caller = caller.needs(Role::Operator)?.needs_job(None)?;
    caller.needs_cluster(&spec.cluster)?;
    // The rollback inherits the run's grants, and no job vouches for those of an ad-hoc run.
    if let (Some(own), None, false) = (caller.grants_on(&spec.cluster), &spec.job, dry_run) {
        let allowed = |kind: &GrantKind, pattern| {
            own.0.get(kind).is_some_and(|most| most.is_all() || most.0.contains(pattern))
        };
        let mut grants = spec.grants.0.iter();
        if let Some((kind, _)) = grants.find(|(kind, topics)| !topics.0.iter().all(|it| allowed(kind, it))) {
            return Err(beyond_ceiling(&caller, &format!("a rollback of run {id} needs the grant {kind}")));
        }
    }
    Ok(())
}
