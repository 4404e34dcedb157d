//! Jobs, and starting a run: from a job, or ad hoc.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use kastellan_config::Role;
use kastellan_model::{GrantKind, Grants};
use kastellan_runtime::{EngineError, JobTrigger, JobView, PolicySource, RunRequest, RunSummary};
use kastellan_schedule::Windows;
use utoipa::{IntoParams, IntoResponses};
use utoipa_axum::routes;

use super::Routes;
use crate::caller::Identity;
use crate::extract::{Asked, Body, Path};
use crate::problem::{Answer, Problem};
use crate::{Api, Caller, List, NewJobRun, NewRun};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_jobs))
        .routes(routes!(get_job))
        .routes(routes!(trigger_job))
        .routes(routes!(create_run))
}

/// The run is stored, and will survive a crash
#[derive(IntoResponses)]
#[response(status = ACCEPTED, headers(("Location" = String, description = "The run's path")))]
pub(super) struct Accepted(pub RunSummary);

impl IntoResponse for Accepted {
    fn into_response(self) -> Response {
        let location = [(header::LOCATION, format!("/v1/runs/{}", self.0.id))];
        (StatusCode::ACCEPTED, location, Json(self.0)).into_response()
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header, names("Idempotency-Key"))]
#[expect(dead_code, reason = "it documents the header that `Asked` reads")]
pub(super) struct IdempotencyKey(
    /// The same caller's same key gives the run that it made before.
    #[param(nullable = false, min_length = 1, max_length = 255)]
    Option<String>,
);

/// As much of the job as is about the caller's clusters.
fn visible_job(caller: &Caller, mut job: JobView) -> Answer<JobView> {
    let caller = caller.needs_job(Some(&job.name))?;
    job.clusters.retain(|cluster| caller.sees_cluster(cluster));
    job.stages.iter_mut().for_each(|stage| stage.retain(|cluster| caller.sees_cluster(cluster)));
    job.stages.retain(|stage| !stage.is_empty());
    job.approval_on.retain(|cluster| caller.sees_cluster(cluster));
    job.second_person_on.retain(|cluster| caller.sees_cluster(cluster));
    job.recent_runs.retain(|run| caller.sees_cluster(&run.cluster));
    job.cluster = job.clusters.first().cloned().unwrap_or(job.cluster);
    caller.needs_cluster(&job.cluster).map(|()| job)
}

/// List the jobs
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", responses((status = OK, description = "By name", body = List<JobView>)))]
async fn list_jobs(State(api): State<Api>, caller: Caller) -> Answer<Json<List<JobView>>> {
    let jobs = api.engine().jobs().await?.into_iter();
    Ok(Json(jobs.filter_map(|job| visible_job(&caller, job).ok()).collect()))
}

/// Show a job, with its next starts and recent runs
#[utoipa::path(get, path = "/v1/jobs/{job}", tag = "jobs", responses((status = OK, description = "The job", body = JobView)))]
async fn get_job(State(api): State<Api>, caller: Caller, Path(job): Path<String>) -> Answer<Json<JobView>> {
    let caller = caller.needs_job(Some(&job))?;
    visible_job(&caller, api.engine().job_with_grants(&job).await?).map(Json)
}

/// Trigger a job
///
/// For a job with several clusters it gives the first run, whose `rollout` names the others.
#[utoipa::path(post, path = "/v1/jobs/{job}/runs", tag = "jobs", params(IdempotencyKey),
    request_body = Option<NewJobRun>, responses(Accepted))]
async fn trigger_job(
    State(api): State<Api>,
    caller: Caller,
    Path(job): Path<String>,
    Asked(origin): Asked,
    Body(NewJobRun { cluster, settings, dry_run, start_at, preempt }): Body<NewJobRun>,
) -> Answer<Accepted> {
    let mut caller = caller.needs(Role::Operator)?.needs_job(Some(&job))?;
    if preempt {
        // It stops the runs of other jobs.
        caller = caller.needs_job(None)?;
    }
    let config = api.engine().config();
    let mut clusters = config.jobs.get(&job).into_iter().flat_map(|job| job.clusters());
    match &cluster {
        Some(only) => caller.needs_cluster(only)?,
        None => clusters.try_for_each(|cluster| caller.needs_cluster(cluster)).map_err(|refusal| {
            Problem { detail: format!("{}; name one of the job's clusters", refusal.detail), ..refusal }
        })?,
    }
    let files =
        async { file_settings(&api, &PolicySource::Name(api.engine().job(&job).await?.policy)).await };
    let settings = settings.resolve(files).await?;
    Ok(Accepted(
        api.engine()
            .trigger(&job, JobTrigger { cluster, settings, dry_run, start_at, preempt, origin })
            .await?,
    ))
}

/// Start an ad-hoc run
#[utoipa::path(post, path = "/v1/runs", tag = "runs", params(IdempotencyKey), request_body = NewRun, responses(Accepted))]
async fn create_run(
    State(api): State<Api>,
    caller: Caller,
    Asked(origin): Asked,
    Body(asked): Body<NewRun>,
) -> Answer<Accepted> {
    let role = if asked.component.is_some() { Role::Admin } else { Role::Operator };
    let caller = caller.needs(role)?.needs_job(None)?;
    if !(asked.relax.is_empty() && asked.accept_offline.is_empty()) {
        may_relax(&caller)?;
    }
    let mut request = RunRequest { origin, ..resolve(&api, asked).await? };
    let cluster = match request.cluster.take() {
        Some(name) => name,
        None => api.engine().cluster(None).map_err(Problem::invalid)?.name,
    };
    caller.needs_cluster(&cluster)?;
    // A dry run changes nothing, whatever its grants.
    if !request.dry_run {
        request.grant_ceiling = ceiling(&api, &caller, &cluster, &request.policy).await;
    }
    request.cluster = Some(cluster);
    match api.engine().submit(request).await {
        Err(EngineError::Forbidden(refusal)) => Err(beyond_ceiling(&caller, &refusal)),
        started => Ok(Accepted(started?)),
    }
}

pub(super) fn may_relax(caller: &Caller) -> Answer<()> {
    let refusal = "a request cannot relax a guardrail; a job in the config can, with relax or accept_offline";
    if caller.is_local() { Ok(()) } else { Err(Problem::forbidden(refusal)) }
}

/// The names of the policy's settings that take a file.
async fn file_settings(api: &Api, policy: &PolicySource) -> Answer<Vec<String>> {
    let entry = match policy {
        PolicySource::Name(name) => api.engine().catalog().get(name).await?,
        PolicySource::Component(component) => api.engine().catalog().load(component.clone()).await?,
    };
    Ok(entry.policy.description().files.clone())
}

async fn resolve(api: &Api, asked: NewRun) -> Answer<RunRequest> {
    let bad = |key: &str, cause: &dyn ToString| {
        Problem::invalid(format!("in the body: {key}: {}", cause.to_string()))
    };
    let policy = match (asked.policy, asked.component) {
        (Some(_), Some(_)) => return Err(bad("component", &"give either policy or component")),
        (None, Some(base64)) => {
            let component = BASE64_STANDARD.decode(base64);
            PolicySource::Component(
                component.map_err(|error| bad("component", &format!("not base64: {error}")))?.into(),
            )
        }
        (Some(name), None) => PolicySource::Name(name),
        (None, None) => return Err(bad("policy", &"it is missing; GET /v1/policies lists the names")),
    };
    let settings = asked.settings.resolve(file_settings(api, &policy)).await?;
    let timezone = kastellan_schedule::parse_timezone(asked.timezone.as_deref().unwrap_or("UTC"));
    let timezone = timezone.map_err(|cause| bad("timezone", &cause))?;
    let mut request = RunRequest {
        cluster: asked.cluster,
        grants: asked.grants.into(),
        relax: asked.relax,
        accept_offline: kastellan_model::TopicPatterns(asked.accept_offline),
        windows: Windows::parse(&asked.windows, timezone).map_err(|cause| bad("windows", &cause))?,
        approval: asked.approval.into(),
        dry_run: asked.dry_run,
        start_at: asked.start_at,
        preempt: asked.preempt,
        ..RunRequest::new(policy, settings)
    };
    if let Some(text) = asked.cleanup_deadline {
        let deadline = text.parse::<kastellan_input::Span>();
        request.cleanup_deadline = deadline.map_err(|cause| bad("cleanup_deadline", &cause))?.0;
    }
    Ok(request)
}

/// The most that the caller's ad-hoc run of this policy may have.
pub(super) async fn ceiling(
    api: &Api,
    caller: &Caller,
    cluster: &str,
    policy: &PolicySource,
) -> Option<Grants> {
    match caller.identity {
        Identity::Local | Identity::Token(_) | Identity::Person(_) => caller.grants_on(cluster),
        Identity::Anonymous => {
            let mut most = api.access().config.grants.clone();
            if let PolicySource::Name(name) = policy
                && let Ok(entry) = api.engine().catalog().get(name).await
                && entry.builtin
            {
                let declared = entry.policy.description().grants.iter().filter_map(|kind| kind.parse().ok());
                most.0.extend(Grants::of(declared.filter(|kind: &GrantKind| kind.is_implied())).0);
            }
            Some(most)
        }
    }
}

pub(super) fn beyond_ceiling(caller: &Caller, refusal: &str) -> Problem {
    let place = match &caller.identity {
        Identity::Local | Identity::Anonymous => "[api]".to_owned(),
        Identity::Token(name) => format!("token {name}"),
        Identity::Person(_) => format!("the rule in [sso] that lets {} do this", caller.name()),
    };
    Problem::forbidden(format!("{refusal}; to allow it, add it to the grants of {place} in the config"))
}
