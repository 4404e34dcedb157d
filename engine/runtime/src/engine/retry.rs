//! A new run with an ended run's settings: to finish what that one left, or to do what a dry run has shown.

use kastellan_config::ApprovalRule;
use kastellan_records::{Part, Run, RunId, RunState, Trigger};
use serde::Deserialize;

use super::Engine;
use super::jobs::allowed_part;
use crate::runs::{self, Checked, read_part};
use crate::{EngineError, EngineResult, JobTrigger, Retry, RunRequest, RunSummary, Settings};

/// In a policy's progress.
#[derive(Deserialize)]
struct Left {
    /// Laid over the run's settings, they make a new run do only what this one has not done.
    rest: Settings,
}

/// Why a new run with this one's settings makes no sense.
pub(super) fn obstacle(Run { id, spec, status }: &Run) -> Option<String> {
    if !status.state.is_final() {
        Some(format!("run {id} is {}; cancel it first, or let it end", status.state))
    } else if status.state == RunState::Succeeded && !spec.dry_run {
        Some(format!("run {id} has succeeded, so nothing is left to finish"))
    } else if spec.foreign_request.is_some() {
        Some(format!("run {id} came through the Cruise Control API; repeat that request"))
    } else if spec.has_task && spec.rollback_of.is_none() {
        Some(format!("run {id} was an operator's command; repeat that command"))
    } else {
        None
    }
}

/// The run that a retry of this one takes over from. A dry run of a retry only stands in for its own.
pub(super) fn predecessor(run: &Run) -> RunId {
    run.spec.retry_of.filter(|_| run.spec.dry_run).unwrap_or(run.id)
}

impl Engine {
    /// For a rollback, see [`retry_rollback`](Self::retry_rollback).
    pub async fn retry(&self, id: RunId, retry: Retry) -> EngineResult<RunSummary> {
        self.unbroken(async move |engine| {
            let _alone = engine.0.following_up.lock().await;
            let run = engine.stored(id).await?;
            if let Some(key) = retry.origin.stored_key(run.spec.job.as_deref())
                && let Some(earlier) = engine.store().run_by_idempotency_key(&key).await?
                && (earlier.spec.retry_of, earlier.spec.dry_run) == (Some(predecessor(&run)), retry.dry_run)
            {
                return Ok((&earlier).into());
            }
            let checked = engine.checked_retry(&run, retry).await?;
            engine.catch_up(&checked.spec).await;
            engine.start_once(checked).await
        })
        .await
    }

    /// Fails as [`retry`](Self::retry) would, and starts nothing.
    pub async fn check_retry(&self, run: &Run, retry: Retry) -> EngineResult<()> {
        self.checked_retry(run, retry).await.map(drop)
    }

    async fn checked_retry(&self, run: &Run, retry: Retry) -> EngineResult<Checked> {
        let (id, spec) = (run.id, &run.spec);
        let Retry { dry_run, needs_approval, grant_ceiling, origin } = retry;
        if let Some(why) = obstacle(run) {
            return Err(EngineError::Conflict(why));
        }
        let earlier = self.attempts(run).await?;
        let before = predecessor(run);
        let followers = self.followers(before, spec).await?;
        if let Some(later) = followers.iter().find(|it| it.retry_of.is_some() && !(dry_run && spec.dry_run)) {
            let message =
                format!("run {0} has taken over from run {before}; see `kastellan runs show {0}`", later.id);
            return Err(EngineError::Conflict(message));
        }
        if let Some(later) = followers.iter().find(|it| !it.state.is_final() && !dry_run) {
            return Err(EngineError::Conflict(format!("run {} is rolling back run {before}", later.id)));
        }
        let mut own: Settings = read_part(self.store(), id, Part::Settings).await?.unwrap_or_default();
        let mut request = match &spec.job {
            None => RunRequest { grant_ceiling, ..RunRequest::like(spec, &spec.policy, own.clone()) },
            Some(job) => {
                // The job as the config has it now, with what the first trigger changed.
                let allowed = self.job_config(job)?.trigger_settings;
                let changed = spec.altered_by_trigger.then(|| allowed_part(own.clone(), &allowed, ""));
                let (cluster, settings) = (Some(spec.cluster.clone()), changed.unwrap_or_default());
                let request =
                    self.triggered(job, JobTrigger { cluster, settings, ..JobTrigger::default() }).await?;
                // An event has filled in the job's settings, and is gone.
                match earlier.iter().any(|it| it.spec.trigger == Trigger::Event) {
                    true => RunRequest { settings: own.clone(), base_dir: None, ..request },
                    false => request,
                }
            }
        };
        let left = |it: &Run| serde_json::from_str::<Left>(it.status.progress.as_ref()?.get()).ok();
        let rest = earlier.iter().find_map(left).map(|left| left.rest).unwrap_or_default();
        request.settings.extend(rest.clone());
        own.extend(rest);
        if needs_approval {
            request.approval = request.approval.max(ApprovalRule::Manual);
        }
        let start_at = spec.start_at.filter(|&at| at > self.runner().now());
        let mut checked =
            runs::check(self.runner(), RunRequest { dry_run, start_at, origin, ..request }).await?;

        let changed = match &spec.job {
            _ if checked.spec.digest != spec.digest && (spec.dry_run || spec.job.is_none()) => {
                Some(format!("the policy {}", spec.policy))
            }
            Some(job) if checked.spec.policy != spec.policy || checked.settings != own => {
                Some(format!("the job {job}"))
            }
            _ => None,
        };
        if let Some(what) = changed {
            let message = format!("{what} is no longer what run {id} used; start a new run of it");
            return Err(EngineError::Conflict(message));
        }
        // The operator's bounds stay, as they do for a rollback.
        (checked.spec.retry_of, checked.bounds) = (Some(before), run.status.bounds);
        Ok(checked)
    }

    /// The run, and those before it of which it is a retry, newest first, as far as the history has them.
    async fn attempts(&self, run: &Run) -> EngineResult<Vec<Run>> {
        let (mut attempts, mut next) = (vec![run.clone()], run.spec.retry_of);
        while let Some(id) = next {
            let earlier = self.store().run(id).await?;
            next = earlier.as_ref().and_then(|it| it.spec.retry_of);
            attempts.extend(earlier);
        }
        Ok(attempts)
    }
}
