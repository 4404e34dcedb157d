//! Starting and steering runs. `by` names who asks, for the run's log.

use std::sync::Arc;
use std::time::Duration;

use kastellan_config::ApprovalRule;
use kastellan_model::host::{Level, RateBounds};
use kastellan_records::{Part, Run, RunId, RunSpec, StoreError};

use super::{Engine, Mode};
use crate::clusters::identify;
use crate::rollback::{self, History};
use crate::runs::{self, ActiveRun, Checked, read_part};
use crate::{EngineError, EngineResult, Origin, RunRequest, RunSummary, Runner, Settings};

/// How long a change of bounds waits for the cluster before it answers that the bounds are not in force yet.
const BOUNDS_PATIENCE: Duration = Duration::from_secs(10);

impl Engine {
    /// Checks the request, stores its run and starts it.
    pub async fn submit(&self, request: RunRequest) -> EngineResult<RunSummary> {
        let checked = runs::check(self.runner(), request).await?;
        self.catch_up(&checked.spec).await;
        self.start_once(checked).await
    }

    /// Does what a server would have done by now: a broker with a cordon on a dropped log directory would refuse
    /// to set or remove the run's throttles.
    pub(super) async fn catch_up(&self, spec: &RunSpec) {
        if self.0.mode == Mode::Foreground
            && !spec.dry_run
            && !spec.grants.0.is_empty()
            && let Ok(cluster) = self.find(Some(&spec.cluster))
            && (cluster.id().is_some() || identify(self.runner(), &cluster).await.is_ok())
        {
            self.forget_dropped_dirs(&cluster).await;
        }
    }

    /// A repeated idempotency key gives the run that it made before.
    pub(super) async fn start_once(&self, checked: Checked) -> EngineResult<RunSummary> {
        self.unbroken(async move |engine| {
            let Some(key) = checked.spec.idempotency_key.clone() else { return engine.start(checked).await };
            let asked = (checked.spec.clone(), checked.settings.clone(), checked.fleet.is_some());
            if let Some(earlier) = engine.store().run_by_idempotency_key(&key).await? {
                return engine.repeated(&earlier, &asked).await;
            }
            match engine.start(checked).await {
                Err(EngineError::Store(StoreError::Duplicate)) => {
                    let earlier =
                        engine.store().run_by_idempotency_key(&key).await?.ok_or(StoreError::Duplicate)?;
                    engine.repeated(&earlier, &asked).await
                }
                started => started,
            }
        })
        .await
    }

    async fn start(&self, checked: Checked) -> EngineResult<RunSummary> {
        if !checked.spec.dry_run || !checked.spec.grants.0.is_empty() {
            // Another name's guardrails may hold for the run's cluster.
            self.match_names().await;
        }
        let run = runs::create(self.runner(), checked, Vec::new()).await?;
        let summary = (&run.record()).into();
        self.drive(&run);
        Ok(summary)
    }

    async fn repeated(&self, earlier: &Run, asked: &(RunSpec, Settings, bool)) -> EngineResult<RunSummary> {
        let (old, (new, settings, is_rollout)) = (&earlier.spec, asked);
        let same = (&old.policy, &old.cluster, old.dry_run, old.start_at, old.rollout.is_some())
            == (&new.policy, &new.cluster, new.dry_run, new.start_at, *is_rollout);
        if same && read_part(self.store(), earlier.id, Part::Settings).await?.as_ref() == Some(settings) {
            return Ok(earlier.into());
        }
        Err(EngineError::Conflict(format!(
            "this idempotency key made run {}, for a different request",
            earlier.id
        )))
    }

    /// Undoes what run `id` changed, as a new run. What has been deleted, or changed again since, is left alone.
    pub async fn rollback(&self, id: RunId, dry_run: bool, origin: Origin) -> EngineResult<RunSummary> {
        self.roll_back(id, dry_run, origin, None).await
    }

    /// Rolls back again the run that `earlier` was rolling back, within the bounds that `earlier` was given.
    pub async fn retry_rollback(
        &self,
        earlier: &Run,
        dry_run: bool,
        origin: Origin,
    ) -> EngineResult<RunSummary> {
        let not_one = || format!("run {} is not a rollback", earlier.id);
        match (super::retry::obstacle(earlier), earlier.spec.rollback_of) {
            (None, Some(id)) => self.roll_back(id, dry_run, origin, Some(earlier.status.bounds)).await,
            (why, _) => Err(EngineError::Conflict(why.unwrap_or_else(not_one))),
        }
    }

    async fn roll_back(
        &self,
        id: RunId,
        dry_run: bool,
        origin: Origin,
        bounds: Option<RateBounds>,
    ) -> EngineResult<RunSummary> {
        self.unbroken(async move |engine| {
            let (store, _alone) = (engine.store(), engine.0.following_up.lock().await);
            // Before the plan is built, which would differ once the first rollback is under way.
            if let Some(key) = origin.stored_key(None)
                && let Some(earlier) = store.run_by_idempotency_key(&key).await?
                && (earlier.spec.rollback_of, earlier.spec.dry_run) == (Some(id), dry_run)
            {
                return Ok((&earlier).into());
            }
            engine.match_names().await;
            let history = History {
                run: engine.stored(id).await?,
                actions: store.actions(id, 0, u32::MAX).await?,
                moves: store.moves(id, 0, u32::MAX).await?,
            };
            let mut checked = rollback::plan(engine.runner(), history, dry_run, origin).await?;
            checked.bounds = bounds.unwrap_or(checked.bounds);
            engine.catch_up(&checked.spec).await;
            engine.start_once(checked).await
        })
        .await
    }

    async fn steer<F>(
        &self,
        id: RunId,
        by: &str,
        change: impl FnOnce(Arc<Runner>, Arc<ActiveRun>, String) -> F + Send + 'static,
    ) -> EngineResult<RunSummary>
    where
        F: Future<Output = EngineResult<()>> + Send + 'static,
    {
        let Some(run) = self.runner().runs.get(id).filter(|run| !run.has_ended()) else {
            return Err(EngineError::Conflict(format!(
                "run {id} has ended: it is {}",
                self.summary(id).await?.state
            )));
        };
        let by = crate::printable(by, 200);
        self.unbroken(async move |engine| {
            change(engine.runner().clone(), run.clone(), by).await?;
            if !engine.0.driven.lock().contains(&id) {
                engine.catch_up(&run.spec).await;
            }
            engine.drive(&run);
            Ok((&run.record()).into())
        })
        .await
    }

    /// No new change is made; moves in flight finish.
    pub async fn pause(&self, id: RunId, by: &str) -> EngineResult<RunSummary> {
        self.steer(id, by, async |runner, run, by| runs::pause(&runner, &run, &by).await).await
    }

    /// In the foreground, also carries on with a run that a kill has interrupted.
    pub async fn resume(&self, id: RunId, by: &str) -> EngineResult<RunSummary> {
        self.steer(id, by, async |runner, run, by| runs::resume(&runner, &run, &by).await).await
    }

    /// The run is `cancelled` once it has cleaned up.
    pub async fn cancel(&self, id: RunId, by: &str) -> EngineResult<RunSummary> {
        self.steer(id, by, async |runner, run, by| runs::cancel(&runner, &run, &by).await).await
    }

    pub async fn approve(&self, id: RunId, by: &str, comment: Option<String>) -> EngineResult<RunSummary> {
        self.steer(id, by, async |runner, run, by| runs::approve(&runner, &run, &by, comment).await).await
    }

    /// By its job's rule, or by its cluster's.
    pub fn needs_second_person(&self, id: RunId) -> bool {
        self.runner().runs.get(id).is_some_and(|run| run.approval_rule() == ApprovalRule::SecondPerson)
    }

    /// For a run that waits for a manual hook, or cannot tell whether its hook has worked.
    pub async fn report_restart(
        &self,
        id: RunId,
        node: kastellan_model::BrokerId,
        failure: Option<String>,
        by: &str,
    ) -> EngineResult<RunSummary> {
        self.steer(id, by, async move |runner, run, by| {
            crate::hooks::report_restart(&runner, &run, node, failure, &by).await
        })
        .await
    }

    /// Replaces the operator's bounds on the run's rates. Equal bounds fix the rate, and none lift them. An error
    /// means that nothing was stored; the summary's reason tells of bounds that the cluster has not taken yet.
    pub async fn throttle(&self, id: RunId, bounds: RateBounds, by: &str) -> EngineResult<RunSummary> {
        let (answer, answered) = tokio::sync::oneshot::channel();
        let tasks = self.0.tasks.clone();
        let bound = async move |runner: Arc<Runner>, run: Arc<ActiveRun>, by: String| {
            let reason = runs::bound_rates(&runner, &run, bounds, &by).await?;
            tasks.spawn(async move {
                let applied = runs::apply_bounds(&runner, &run, &reason).await;
                if let Err(error) = runs::retime(&runner, &run).await {
                    let message = format!("the duration under the new bounds is unknown: {}", error.message);
                    run.note(runner.now(), Level::Warn, message);
                }
                answer.send(applied)
            });
            Ok(())
        };
        let summary = self.steer(id, by, bound).await?;
        let cause = match tokio::time::timeout(BOUNDS_PATIENCE, answered).await {
            Ok(Ok(Ok(()))) => return Ok(summary),
            Ok(Ok(Err(error))) => error.message,
            _ => "the cluster has not answered".to_owned(),
        };
        let reason = format!("the bounds are stored, and take effect as soon as they can be set: {cause}");
        Ok(RunSummary { reason: Some(reason), ..summary })
    }
}
