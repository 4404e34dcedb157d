//! Creating a run. It is checked first, and stored before anyone is told of it.

use std::sync::Arc;

use kastellan_catalog::{Entry, builtins, is_builtin};
use kastellan_config::ApprovalRule;
use kastellan_model::host::{Level, RateBounds};
use kastellan_model::{GrantKind, Grants};
use kastellan_records::{ActionKind, LiveRun, Part, Run, RunId, RunSpec, RunStatus, Target, Write};

use super::{ActiveRun, json_part, rollout};
use crate::commands::Task;
use crate::gate::Premise;
use crate::{EngineError, EngineResult, Fleet, Origin, PolicySource, RunRequest, Runner, Settings};

/// A request that has passed every check.
pub(crate) struct Checked {
    pub spec: RunSpec,
    pub settings: Settings,
    pub bounds: RateBounds,
    /// The first lines of its log.
    pub warnings: Vec<String>,
    pub premises: Vec<Premise>,
    pub fleet: Option<Fleet>,
    /// By digest, those that the store must keep for it.
    components: Vec<(String, Arc<[u8]>)>,
    task: Option<Task>,
}

impl Checked {
    /// With no policy.
    pub fn bare(spec: RunSpec) -> Self {
        let (settings, bounds, warnings, premises, fleet, components, task) = Default::default();
        Self { spec, settings, bounds, warnings, premises, fleet, components, task }
    }

    /// With no policy and no grant, shown under `name`.
    pub fn of_task(runner: &Runner, cluster: &str, name: &str, origin: Origin) -> Self {
        let request =
            RunRequest { origin, ..RunRequest::new(PolicySource::Name(name.to_owned()), Settings::new()) };
        Self::bare(spec_of(runner, &request, cluster))
    }

    /// The host performs the task before any step of a policy.
    pub fn after(self, task: Task) -> Self {
        Self { spec: RunSpec { has_task: true, ..self.spec }, task: Some(task), ..self }
    }
}

/// A built-in policy has the grants that it declares, except the one that deletes data, and hooks.
pub(crate) fn grants_of(entry: &Entry, given: &Grants) -> Grants {
    let declared = entry.policy.description().grants.iter().filter_map(|name| name.parse().ok());
    let mut grants = Grants::of(declared.filter(|kind: &GrantKind| entry.builtin && kind.is_implied()));
    // A job that limits one kind of change to some topics does not mean its others to reach further.
    let limits = given.0.iter().filter(|(kind, _)| matches!(kind, GrantKind::Elect | GrantKind::Reassign));
    if let Some((_, topics)) = limits.into_iter().find(|(_, topics)| !topics.is_all()) {
        grants.0.iter_mut().filter(|(kind, _)| kind.is_by_topic()).for_each(|(_, own)| *own = topics.clone());
    }
    grants.0.extend(given.0.clone());
    grants
}

/// Narrows what a built-in policy has on every topic to what the caller may have, and refuses the rest.
fn within(mut grants: Grants, ceiling: &Grants, policy: &str) -> EngineResult<Grants> {
    for (kind, topics) in &mut grants.0 {
        match ceiling.0.get(kind) {
            Some(most) if topics.is_all() => *topics = most.clone(),
            Some(most) if most.is_all() || topics.0.iter().all(|pattern| most.0.contains(pattern)) => {}
            _ => {
                let message = format!(
                    "this run of {policy} needs the grant {kind}, which is more than its caller may give"
                );
                return Err(EngineError::Forbidden(message));
            }
        }
    }
    Ok(grants)
}

pub(crate) fn spec_of(runner: &Runner, request: &RunRequest, cluster: &str) -> RunSpec {
    RunSpec {
        job: request.job.clone(),
        cluster: cluster.to_owned(),
        policy: match &request.policy {
            PolicySource::Name(name) => name.clone(),
            PolicySource::Component(_) => String::new(),
        },
        digest: String::new(),
        handovers: Default::default(),
        trigger: request.origin.trigger,
        event: request.event.clone(),
        altered_by_trigger: request.altered_by_trigger,
        requested_by: request.origin.requested_by.clone(),
        requester_subject: request.origin.subject.clone(),
        created_at: runner.now(),
        slot: request.slot,
        start_at: request.start_at,
        idempotency_key: request.origin.stored_key(request.job.as_deref()),
        dry_run: request.dry_run,
        windows: request.windows.clone(),
        grants: request.grants.clone(),
        relax: request.relax.clone(),
        accept_offline: request.accept_offline.clone(),
        approved_in_advance: false,
        needs_approval: request.approval != ApprovalRule::None,
        second_person: request.approval == ApprovalRule::SecondPerson,
        cleanup_deadline_secs: request.cleanup_deadline.as_secs(),
        preempt: request.preempt,
        rollback_of: request.rollback_of,
        retry_of: None,
        has_task: false,
        rollout: None,
        has_premises: !request.starts_from.is_empty(),
        foreign_request: request.foreign_request.clone(),
    }
}

pub(crate) async fn check(runner: &Runner, request: RunRequest) -> EngineResult<Checked> {
    let cluster = runner.clusters.find(request.cluster.as_deref(), &runner.runs)?;
    let (catalog, limits) = (&runner.parts.catalog, runner.config().limits);
    // A rollback has the grants that its run was stored with.
    if request.rollback_of.is_none() {
        request.grants.check().map_err(|cause| EngineError::Invalid(format!("grants: {cause}")))?;
    }
    let mut spec = spec_of(runner, &request, &cluster.name);
    let entry = match request.policy {
        PolicySource::Name(name) => catalog.get(&name).await?,
        PolicySource::Component(component) => {
            let entry = catalog.load(component).await?;
            spec.policy.clone_from(&entry.name);
            entry
        }
    };
    let is_listed = |digest: &String| request.digests.is_empty() || request.digests.contains(digest);
    let unlisted = |entry: &Entry| {
        let (name, listed, digest) = (&entry.name, request.digests.join(" or "), &entry.digest);
        EngineError::Invalid(format!("the job pins {name} at digest {listed}, but its digest is {digest}"))
    };
    if !is_listed(&entry.digest) {
        return Err(unlisted(&entry));
    }
    spec.digest.clone_from(&entry.digest);
    spec.grants = grants_of(&entry, &request.grants);
    if let Some(ceiling) = &request.grant_ceiling {
        spec.grants = within(spec.grants, ceiling, &spec.policy)?;
    }
    let settings = entry.check_settings(request.settings, request.base_dir.as_deref(), limits).await?;
    let named = catalog.check_handovers(&entry, &settings, limits).await?;
    if let Some(next) = named.iter().find(|next| !next.builtin && !is_listed(&next.digest)) {
        return Err(unlisted(next));
    }
    let mut components = vec![(entry.digest.clone(), entry.component.clone())];
    // Whatever it continues as inherits its grants, so every name is fixed at the version that it has now.
    if !request.digests.is_empty() || !(spec.dry_run || spec.grants.0.is_empty()) {
        spec.handovers = catalog.digests().await;
        spec.handovers.retain(|name, digest| is_builtin(name) || is_listed(digest));
        components.extend(named.iter().map(|next| (next.digest.clone(), next.component.clone())));
        components.extend(builtins().iter().map(|it| (it.digest.clone(), it.component.clone())));
    }
    let premise =
        |(id, replicas)| Premise(ActionKind::Reassign, Target::Partition(id), serde_json::json!(replicas));
    let premises = request.starts_from.into_iter().map(premise).collect();
    Ok(Checked { settings, components, premises, fleet: request.fleet, ..Checked::bare(spec) })
}

/// Checks the request, and stores its run.
#[cfg(test)]
pub(crate) async fn submit(runner: &Runner, request: RunRequest) -> EngineResult<RunId> {
    Ok(create(runner, check(runner, request).await?, Vec::new()).await?.id)
}

/// For several clusters, it stores all of the runs or none, and gives the first.
pub(crate) async fn create(
    runner: &Runner,
    checked: Checked,
    mut writes: Vec<Write>,
) -> EngineResult<Arc<ActiveRun>> {
    let Checked { spec, settings, bounds, warnings, premises, fleet, components, task } = checked;
    let names = fleet.as_ref().map_or_else(|| vec![spec.cluster.clone()], |fleet| fleet.stages.concat());
    let (most, journal) = (runner.config().max_live_runs, &*runner.journal);
    if runner.runs.count() + names.len() > most {
        let message = format!("{most} unfinished runs are the limit; try again later");
        return Err(EngineError::Overloaded(message));
    }
    let mut clusters = Vec::new();
    for name in &names {
        let cluster = runner.clusters.find(Some(name), &runner.runs)?;
        // So that the run can be resumed by a command that names no cluster.
        let address = cluster.address();
        cluster.record.update(journal, |record| record.address = record.address.take().or(address)).await?;
        clusters.push(cluster);
    }
    runner.components.keep(journal, components).await?;
    let first = runner.runs.next_ids(names.len());
    let specs = match &fleet {
        Some(fleet) => rollout::specs(&spec, fleet, first),
        None => vec![spec],
    };
    let mut runs = Vec::new();
    for ((id, mut spec), cluster) in (first.0..).map(RunId).zip(specs).zip(clusters) {
        // Stored too, since a later start may not have the cluster's config.
        spec.needs_approval |= cluster.approval() != ApprovalRule::None;
        spec.second_person |= cluster.approval() == ApprovalRule::SecondPerson;
        let status = RunStatus { bounds, reason: rollout::first_reason(&spec), ..RunStatus::default() };
        let run = Run { id, spec: Arc::new(spec), status };
        writes.extend([Write::CreateRun(run.clone()), json_part(id, Part::Settings, &settings)]);
        writes.extend(task.as_ref().map(|task| json_part(id, Part::Task, task)));
        writes.extend((!premises.is_empty()).then(|| json_part(id, Part::Premises, &premises)));
        runs.push((LiveRun::new(run), cluster));
    }
    journal.commit(writes).await?;
    let run = runner.runs.adopt_all(runs).swap_remove(0);
    warnings.into_iter().for_each(|warning| run.note(runner.now(), Level::Warn, warning));
    Ok(run)
}
