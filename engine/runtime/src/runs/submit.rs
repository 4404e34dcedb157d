//! Creating a run. It is checked first, and stored before anyone is told of it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use kastellan_catalog::Entry;
use kastellan_config::ApprovalRule;
use kastellan_model::{GrantKind, Grants};
use kastellan_records::{LiveRun, Part, Run, RunId, RunSpec, RunStatus, Write};

use super::{ActiveRun, json_part};
use crate::{EngineError, EngineResult, PolicySource, RunRequest, Runner, Settings};

/// A request that has passed every check.
pub(crate) struct Checked {
    pub entry: Arc<Entry>,
    pub settings: Settings,
    pub spec: RunSpec,
}

/// A built-in policy has the grants that it declares, except the one that deletes data.
fn grants_of(entry: &Entry, given: &Grants) -> Grants {
    let declared = entry.policy.description().grants.iter().filter_map(|name| name.parse().ok());
    let mut grants = Grants::of(declared.filter(|&kind| entry.builtin && kind != GrantKind::Retention));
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

impl Runner {
    pub(crate) fn spec_of(&self, request: &RunRequest, cluster: &str) -> RunSpec {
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
            requested_by: request.origin.requested_by.clone(),
            created_at: self.now(),
            slot: request.slot,
            start_at: request.start_at,
            idempotency_key: request.origin.idempotency_key.clone(),
            dry_run: request.dry_run,
            windows: request.windows.clone(),
            grants: request.grants.clone(),
            relax: request.relax.clone(),
            needs_approval: request.approval != ApprovalRule::None,
            second_person: request.approval == ApprovalRule::SecondPerson,
            cleanup_deadline_secs: request.cleanup_deadline.as_secs(),
            preempt: request.preempt,
            rollback_of: request.rollback_of,
        }
    }

    pub(crate) async fn check(&self, request: RunRequest) -> EngineResult<Checked> {
        let cluster = self.cluster(request.cluster.as_deref())?;
        // A rollback has the grants that its run was stored with.
        if request.rollback_of.is_none() {
            request.grants.check().map_err(|cause| EngineError::Invalid(format!("grants: {cause}")))?;
        }
        let mut spec = self.spec_of(&request, &cluster.name);
        let entry = match request.policy {
            PolicySource::Name(name) => self.parts.catalog.get(&name).await?,
            PolicySource::Component(component) => {
                let entry = self.parts.catalog.load(component).await?;
                spec.policy.clone_from(&entry.name);
                entry
            }
        };
        if let Some(pinned) = request.digest.filter(|pinned| *pinned != entry.digest) {
            let message = format!(
                "the job pins {} at digest {pinned}, but its digest is {}",
                spec.policy, entry.digest
            );
            return Err(EngineError::Invalid(message));
        }
        spec.digest.clone_from(&entry.digest);
        spec.grants = grants_of(&entry, &request.grants);
        if let Some(ceiling) = &request.grant_ceiling {
            spec.grants = within(spec.grants, ceiling, &spec.policy)?;
        }
        let settings =
            entry.check_settings(request.settings, request.base_dir.as_deref(), self.config().limits).await?;
        self.parts.catalog.check_handovers(&entry, &settings, self.config().limits).await?;
        Ok(Checked { entry, settings, spec })
    }

    /// Checks the request, and stores its run.
    pub async fn submit(&self, request: RunRequest) -> EngineResult<RunId> {
        Ok(self.create(self.check(request).await?, Vec::new()).await?.id)
    }

    pub(crate) async fn create(
        &self,
        checked: Checked,
        mut writes: Vec<Write>,
    ) -> EngineResult<Arc<ActiveRun>> {
        let most = self.config().max_live_runs;
        if self.runs.lock().len() >= most {
            return Err(EngineError::Overloaded(format!(
                "{most} runs are unfinished, which is the limit; try again later"
            )));
        }
        let cluster = self.cluster(Some(&checked.spec.cluster))?;
        // So that the run can be resumed by a command that names no cluster.
        let address = cluster.state().config.as_deref().and_then(crate::cluster::address_of);
        cluster.update(&*self.journal, |record| record.address = record.address.take().or(address)).await?;
        self.keep_component(&checked.entry).await?;
        let run = Run { id: self.next_id(), spec: Arc::new(checked.spec), status: RunStatus::default() };
        writes.extend([Write::CreateRun(run.clone()), json_part(run.id, Part::Settings, &checked.settings)]);
        self.journal.commit(writes).await?;
        let run = Arc::new(ActiveRun::new(LiveRun::new(run), cluster));
        self.runs.lock().insert(run.id, run.clone());
        Ok(run)
    }

    pub(crate) fn next_id(&self) -> RunId {
        RunId(self.last_run.fetch_add(1, Ordering::SeqCst) + 1)
    }
}
